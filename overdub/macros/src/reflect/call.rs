//! Calls. Each gets a thunk, through which compiled code can make the call on the host.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, ExprCall, ExprMethodCall, UnOp};

use super::expr::{first_span, optional, unsupported};
use super::scope::{gate_name, slot_name, spelling, Part, Reflector};
use super::{Reflected, Refusal};
use crate::crate_text::{declarations, Takes};
use crate::tokens::{between, local, private, unwrapped};

/// The methods of iterators, `Option`, `Result`, `bool` and arrays that take a closure.
const TAKES_CLOSURE: &str = "map filter filter_map take_while fold reduce any all position find for_each and_then \
    or_else unwrap_or_else map_or map_or_else map_err ok_or_else is_some_and is_none_or then min_by max_by min_by_key \
    max_by_key then_with";

/// The methods that give an iterator, if the receiver is a slice or an iterator.
const GIVES_ITERATOR: &str = "iter iter_mut into_iter windows chunks chunks_mut chunks_exact chunks_exact_mut zip \
    enumerate rev step_by copied cloned";

/// Blanket traits have these on `&mut &T`, where a decoy would collide with them.
const NO_DECOY: &str = "clone_from borrow_mut as_mut clone into";

/// The methods of slices that have a decoy on `&mut [T]`, where other names may be taken by traits such as `Write`.
const OF_SLICES: &str = "len is_empty iter first last get windows chunks chunks_exact split_at to_vec contains";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Whether `expr` reads as a chain that begins with a range or a slice's iterator.
fn is_iterator(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Range(_) => true,
        Expr::MethodCall(call) => {
            let name = call.method.to_string();
            is_among(GIVES_ITERATOR, &name)
                || (is_among("map filter filter_map take skip take_while", &name) && is_iterator(&call.receiver))
        }
        _ => false,
    }
}

/// The `&[Namesake]` of the methods called `name`, and perhaps of the impls of `Deref`.
pub fn namesakes(name: &str, with_derefs: bool) -> TokenStream {
    declarations(|all| {
        let methods = all.methods(name).chain(all.derefs().filter(|_| with_derefs)).map(|method| {
            let owner = if all.declares("type", &method.owner) { "*" } else { &method.owner };
            let (of_trait, takes) = (&method.of_trait, format_ident!("{}", format!("{:?}", method.takes)));
            quote!(Namesake(#owner, #of_trait, Takes::#takes))
        });
        quote!(&[#(#methods),*])
    })
}

fn decoy_trait(method: &Ident, arity: usize) -> Ident {
    format_ident!("__OverdubDecoy_{}_{arity}", spelling(method))
}

/// The expressions that read these operands in a thunk.
pub fn takes(slots: &[usize]) -> Vec<TokenStream> {
    let call = local("call");
    slots.iter().map(|&slot| gate_name(slot)).map(|gate| quote!(#gate.take(#call)?)).collect()
}

impl Reflector<'_> {
    /// The site of a thunk that runs `body`, and is dead unless the types in `slots` can all cross to the host.
    pub fn thunk(&mut self, slots: impl IntoIterator<Item = usize>, body: TokenStream) -> usize {
        let (site, witness, call, gates) =
            (self.number(), local("witness"), local("call"), slots.into_iter().map(gate_name));
        self.records.push(quote!(#witness.thunk(#site, move |#call| { #(let _ = #gates.enter();)* #body });));
        site
    }

    /// The statements that give a thunk a slot for its result, whose lifetimes are its own.
    fn result_slot(result: usize, more_ties: TokenStream) -> TokenStream {
        let (private, tied, result) = (private(), local("tied"), slot_name(result));
        quote!(let #tied = #private::slot(); if false { #private::dead(); #private::tie(#tied, #result); #more_ties })
    }

    pub fn call(&mut self, call: &ExprCall) -> Reflected<Part> {
        let (private, path) = (private(), if let Expr::Path(path) = unwrapped(&call.func) { Some(path) } else { None });
        // These have no IR, and a probe would keep their arguments from coercing.
        if let Some(pointer) =
            path.and_then(|path| path.path.segments.iter().find(|part| is_among("Box Rc Arc", &part.ident.to_string())))
        {
            return Err(Refusal::new(
                call,
                format!("a `{}`", pointer.ident),
                "hold the value itself, or use it in an unannotated callee",
            ));
        }
        let name = path.and_then(|path| path.path.get_ident());
        let item = path.filter(|_| name.is_none_or(|name| self.candidates(name).is_empty()));
        let value = match (item, unwrapped(&call.func)) {
            (Some(_), _) => None,
            (None, Expr::Path(_) | Expr::Closure(_)) => Some(self.function_argument(&call.func)?),
            _ => return Err(unsupported(&call.func)),
        };
        let callee_slot = self.opaque_slot();
        let (callee_name, arguments) = (slot_name(callee_slot), call.args.iter().map(|argument| self.typed(argument)));
        let arguments = arguments.collect::<Reflected<Vec<_>>>()?;
        let callee = match value.as_ref().map(|value| &value.witness) {
            Some(value) if path.is_some() => quote!((*#private::look(#callee_name, &raw const #value))),
            Some(closure) => quote!(#private::probe(#callee_name, #closure)),
            None => quote!(#private::probe(#callee_name, #item)),
        };
        let (witnesses, nodes) = (arguments.iter().map(|part| &part.witness), arguments.iter().map(Part::node));
        let part = self.probe(Part::new(quote!(#callee(#(#witnesses),*)), TokenStream::new()));
        let is_constructor = |path: &&syn::ExprPath| {
            path.path.segments.last().is_some_and(|last| spelling(&last.ident).starts_with(char::is_uppercase))
        };
        let site = item.filter(|path| !is_constructor(path)).map(|path| {
            let slots: Vec<usize> = arguments.iter().map(Part::typed_slot).collect();
            let [function, tied, result, io] = ["function", "tied", "result", "call"].map(local);
            let ties = Self::result_slot(part.typed_slot(), quote!(#private::peek(#callee_name, #function);));
            let (takes, gate) = (takes(&slots), gate_name(part.typed_slot()));
            // A callee with `#[track_caller]` reports the position of the call.
            let made = quote_spanned!(first_span(&call.func)=> (*#function)(#(#takes),*));
            let body = quote! {
                let #function = &#path;
                #ties
                let #result = #private::probe(#tied, #made);
                #gate.give(#io, #result)
            };
            self.thunk(slots.into_iter().chain(part.slot), body)
        });
        let (value, site) = (optional(value.as_ref().map(Part::node)), optional(site.map(|site| quote!(#site))));
        Ok(Part { kind: quote!(Call(#callee_slot, #value, &[#(#nodes),*], #site)), ..part })
    }

    pub fn method_call(&mut self, call: &ExprMethodCall) -> Reflected<Part> {
        let (method, turbofish, name) = (&call.method, &call.turbofish, spelling(&call.method));
        let (receiver, is_chained) = (self.typed(&call.receiver)?, is_iterator(&call.receiver));
        // The crate's own method of that name might want a function pointer, which a closure with probes is not.
        let takes_closure = is_among(TAKES_CLOSURE, &name)
            && (is_chained || !declarations(|all| all.is_particular_about_closures(&name)));
        let mut arguments = Vec::new();
        for argument in &call.args {
            arguments.push(match unwrapped(argument) {
                Expr::Closure(_) if takes_closure => self.function_argument(argument)?,
                _ if !takes_closure && self.is_closure(argument) => {
                    let remedy = "write it as a loop, or move the call into an unannotated callee";
                    return Err(Refusal::new(method, format!("`{name}` with a closure"), remedy));
                }
                _ if takes_closure => self.function_argument(argument).map(|part| self.probe(part))?,
                _ => self.typed(argument)?,
            });
        }
        let (witness, witnesses) = (&receiver.witness, arguments.iter().map(|part| &part.witness));
        let part = self.probe(Part::new(quote!(#witness.#method #turbofish(#(#witnesses),*)), TokenStream::new()));
        let (receiver_slot, result) = (receiver.typed_slot(), part.typed_slot());
        let slots: Option<Vec<usize>> = arguments.iter().map(|part| part.slot).collect();
        let slots = slots.filter(|_| !is_chained);
        let returns_receiver = receiver.is_place && !self.is_immutable_variable(&call.receiver);
        let site = slots.as_ref().map(|slots| self.method_thunk(call, receiver_slot, slots, result, returns_receiver));
        let decoy = slots.as_ref().and_then(|slots| self.decoy(call, receiver_slot, slots, result));
        let failure =
            is_among("unwrap expect", &name).then(|| self.operator_site("Unwrap", receiver_slot, receiver_slot));
        self.record_nature(receiver_slot);
        let [site, decoy, failure] =
            [site, decoy, failure].map(|number| optional(number.map(|number| quote!(#number))));
        let (receiver, nodes, namesakes) = (receiver.node(), arguments.iter().map(Part::node), namesakes(&name, false));
        let (name_span, has_turbofish) = (between(method.span(), call.paren_token.span.join()), turbofish.is_some());
        let kind = quote!(Method(&Method {
            receiver: #receiver, name: #name, name_span: #name_span, arguments: &[#(#nodes),*],
            has_turbofish: #has_turbofish, site: #site, failure: #failure,
            decoy: #decoy, namesakes: #namesakes,
        }));
        Ok(Part { kind, ..part })
    }

    fn is_closure(&self, expr: &Expr) -> bool {
        match unwrapped(expr) {
            Expr::Path(path) if path.qself.is_none() => {
                path.path.get_ident().is_some_and(|name| self.names_closure(name))
            }
            expr => matches!(expr, Expr::Closure(_)),
        }
    }

    fn is_immutable_variable(&self, expr: &Expr) -> bool {
        let Expr::Path(path) = unwrapped(expr) else { return false };
        let candidates = path.path.get_ident().map(|name| self.candidates(name)).unwrap_or_default();
        candidates.iter().all(|&variable| !self.variables[variable].is_mutable)
    }

    fn method_thunk(
        &mut self,
        call: &ExprMethodCall,
        receiver: usize,
        arguments: &[usize],
        result: usize,
        returns_receiver: bool,
    ) -> usize {
        let (private, method, turbofish, takes) = (private(), &call.method, &call.turbofish, takes(arguments));
        let [io, tied, held, address, run] = ["call", "tied", "held", "address", "run"].map(local);
        let (receiver_gate, result_gate, ties) =
            (gate_name(receiver), gate_name(result), Self::result_slot(result, TokenStream::new()));
        let made = |receiver| quote!(#private::probe(#tied, #receiver.#method #turbofish(#(#takes),*)));
        let body = if returns_receiver {
            let made = made(quote!((*#held)));
            quote! {
                let mut #held = #receiver_gate.take_boxed(#io)?;
                let #address = &raw mut #held;
                let #run = #private::once(|#io| ::core::option::Option::Some(#made));
                let #address = unsafe { #private::Receiver::unless_moved(#address, &#run) };
                let #run = #run(#io)?;
                #result_gate.give(#io, #run)?;
                #receiver_gate.give_receiver(#io, #address)
            }
        } else {
            let made = made(quote!(#held));
            quote!(let mut #held = #receiver_gate.take(#io)?; let #run = #made; #result_gate.give(#io, #run))
        };
        let site = self.thunk([receiver, result].into_iter().chain(arguments.iter().copied()), quote!(#ties #body));
        if returns_receiver {
            let (witness, [receiver, result]) = (local("witness"), [receiver, result].map(slot_name));
            let arguments = arguments.iter().map(|&slot| slot_name(slot));
            self.records.push(quote!(#witness.watch(#site, |#address| {
                let mut #held = #private::watched(#receiver, #address);
                let _ = #private::probe(#result, (*(*#held)[::core::convert::identity::<::core::primitive::usize>(return)])
                    .#method #turbofish(#((#private::value_of(#arguments),).0),*));
            });));
        }
        site
    }

    /// The slot that tells whether, on a reference, a trait's method comes before the referent's own.
    fn decoy(&mut self, call: &ExprMethodCall, receiver: usize, arguments: &[usize], result: usize) -> Option<usize> {
        let name = spelling(&call.method);
        let is_no_reference = match unwrapped(&call.receiver) {
            Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)),
            receiver => {
                matches!(receiver, Expr::Lit(_) | Expr::Binary(_) | Expr::Cast(_) | Expr::Array(_) | Expr::Struct(_))
            }
        };
        let might_collide = declarations(|all| {
            all.methods(&name).any(|method| method.takes == Takes::Mutable && !method.of_trait.is_empty())
        });
        if is_no_reference || call.turbofish.is_some() || is_among(NO_DECOY, &name) || might_collide {
            return None;
        }
        self.decoys.insert((call.method.clone(), arguments.len()));
        let (private, slot, method, decoy) =
            (private(), self.opaque_slot(), &call.method, decoy_trait(&call.method, arguments.len()));
        let (seen, receiver, result, arguments) =
            (slot_name(slot), slot_name(receiver), slot_name(result), arguments.iter().map(|&slot| slot_name(slot)));
        self.late_probes.push(quote!({
            use __overdub_decoys::#decoy as _;
            let given = (*#private::place_of(#receiver)).#method(#((#private::value_of(#arguments),).0),*);
            #private::probe(#seen, (&#private::Seen(given, #result)).__overdub_seen());
        }));
        Some(slot)
    }

    pub fn decoy_traits(&self) -> Option<TokenStream> {
        let private = private();
        let traits = self.decoys.iter().map(|(method, arity)| {
            let (name, types) =
                (decoy_trait(method, *arity), (0..*arity).map(|place| format_ident!("A{place}")).collect::<Vec<_>>());
            let on_slices = is_among(OF_SLICES, &spelling(method)).then(|| quote!(impl<T> #name for &mut [T] {}));
            quote! {
                pub trait #name {
                    fn #method<#(#types),*>(&mut self, #(_: #types),*) -> #private::Unshadowed { #private::Unshadowed }
                }
                impl<T: #private::Referent> #name for &T {}
                impl<T: #private::Referent> #name for &mut T {}
                #on_slices
            }
        });
        (!self.decoys.is_empty()).then(|| quote!(mod __overdub_decoys { #(#traits)* }))
    }
}
