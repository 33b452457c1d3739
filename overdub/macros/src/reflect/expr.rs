//! Expressions.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, ToTokens};
use syn::punctuated::Punctuated;
use syn::{BinOp, Expr, ExprMethodCall, ExprPath, ExprRange, Lit, RangeLimits, Token, UnOp};

use super::scope::{slot_name, Part, Reflector};
use super::{Reflected, Refusal};
use crate::tokens::{local, position, private, unwrapped};

/// The slot of the cast whose operand this is. A literal there takes its type from the cast, which a probe would
/// prevent.
pub type Hint = Option<usize>;

/// How deeply expressions may nest. rustc and lowering both recurse on the tree.
const MAX_DEPTH: usize = 256;

/// The methods of `Decoy`. On a reference, a trait's method of one of these names would come before std's.
const DECOYS: &str =
    "len is_empty iter exp ln sin cos tanh sqrt abs floor ceil trunc round round_ties_even recip is_nan";

pub fn optional(node: Option<TokenStream>) -> TokenStream {
    node.map_or(quote!(None), |node| quote!(Some(#node)))
}

impl Reflector<'_> {
    /// The part's node is a `&Expr`.
    pub fn expr(&mut self, expr: &Expr) -> Reflected<Part> {
        self.hinted(expr, None)
    }

    pub fn hinted(&mut self, expr: &Expr, hint: Hint) -> Reflected<Part> {
        if self.depth == MAX_DEPTH {
            return Err(Refusal::new(
                expr,
                format!("code that nests more than {MAX_DEPTH} deep"),
                "split it with `let` or into functions",
            ));
        }
        self.depth += 1;
        // A panic in a parenthesised expression is reported at the parenthesis, so the position is the outer one.
        let (Part { witness, node }, span) = (self.kind(expr, hint)?, position(expr));
        self.depth -= 1;
        Ok(Part { witness, node: quote!(&Expr(#span, Kind::#node)) })
    }

    /// The part's node is a variant of `Kind`.
    fn kind(&mut self, expr: &Expr, hint: Hint) -> Reflected<Part> {
        let part = |witness, node| Ok(Part { witness, node });
        if has_attributes(expr) {
            return Err(Refusal::new(expr, "an attribute inside the body", "put the attribute on the function"));
        }
        match expr {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                let Part { witness, node } = self.kind(expr, hint)?;
                part(quote!((#witness)), node)
            }
            Expr::Tuple(tuple) if tuple.elems.is_empty() => part(quote!(()), quote!(Block(&[], None))),
            Expr::Lit(literal) => self.literal(&literal.lit, false, hint),
            Expr::Path(path) => Ok(self.path(path)),
            Expr::Unary(unary) => match (unary.op, unwrapped(&unary.expr)) {
                (UnOp::Neg(_), Expr::Lit(literal)) => self.literal(&literal.lit, true, hint),
                (op, _) => {
                    let Part { witness, node } =
                        self.hinted(&unary.expr, hint.filter(|_| !matches!(op, UnOp::Deref(_))))?;
                    let kind = match op {
                        UnOp::Neg(_) => quote!(Neg),
                        UnOp::Not(_) => quote!(Not),
                        _ => quote!(Deref),
                    };
                    part(quote!(#op #witness), quote!(#kind(#node)))
                }
            },
            Expr::Binary(binary) => self.binary(&binary.left, binary.op, &binary.right),
            Expr::Assign(assign) => {
                let (Part { witness: target, node: place }, Part { witness, node }) =
                    (self.target(&assign.left)?, self.expr(&assign.right)?);
                part(quote!(#target = #witness), quote!(Assign(#place, None, #node)))
            }
            Expr::Cast(cast) => {
                let (slot, ty, private) = (self.slot(), &cast.ty, private());
                let (Part { witness, node }, name) = (self.hinted(&cast.expr, Some(slot))?, slot_name(slot));
                part(quote!(#private::probe(#name, #witness as #ty)), quote!(Cast(#node, #slot)))
            }
            Expr::Index(index) => {
                let Part { witness: base, node: base_node } = self.expr(&index.expr)?;
                match unwrapped(&index.index) {
                    Expr::Range(range) if matches!(range.limits, RangeLimits::HalfOpen(_)) => {
                        // rustc reports a bad range at the brackets.
                        let brackets = position(Ident::new("_", index.bracket_token.span.join()));
                        let Part { witness, node } = self.range(range)?;
                        part(quote!(#base[#witness]), quote!(Subslice(#base_node, #node, #brackets)))
                    }
                    _ => {
                        let Part { witness, node } = self.expr(&index.index)?;
                        part(quote!(#base[#witness]), quote!(Index(#base_node, #node)))
                    }
                }
            }
            Expr::Reference(reference) => {
                let (Part { witness, node }, mutability) = (self.expr(&reference.expr)?, reference.mutability);
                let is_mutable = mutability.is_some();
                part(quote!(&#mutability #witness), quote!(Borrow(#is_mutable, #node)))
            }
            Expr::Call(call) => {
                let Expr::Path(callee) = unwrapped(&call.func) else { return Err(unsupported(&call.func)) };
                if callee.path.get_ident().is_some_and(|name| !self.candidates(name).is_empty()) {
                    return Err(Refusal::new(
                        callee,
                        "a call through a variable",
                        "call an annotated function by its name",
                    ));
                }
                let ((slot, callee), Part { witness, node }) =
                    (self.probe(callee.to_token_stream()), self.arguments(&call.args)?);
                part(quote!(#callee(#witness)), quote!(Call(#slot, #node)))
            }
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Macro(invocation) => self.invocation(&invocation.mac),
            _ => self.control(expr, hint),
        }
    }

    fn method_call(&mut self, call: &ExprMethodCall) -> Reflected<Part> {
        let (Part { witness: receiver, node: receiver_node }, Part { witness, node }) =
            (self.expr(&call.receiver)?, self.arguments(&call.args)?);
        let (method, turbofish, name, private) = (&call.method, &call.turbofish, call.method.to_string(), private());
        let witness = quote!(#receiver.#method #turbofish(#witness));
        let has_decoy = DECOYS.split_whitespace().any(|decoy| decoy == name)
            && call.args.is_empty()
            && matches!(unwrapped(&call.receiver), Expr::Path(_));
        let (slot, witness) = match has_decoy
            .then(|| self.probe(quote!(#private::like(&#receiver).#method #turbofish())))
        {
            Some((slot, probe)) => (quote!(Some(#slot)), quote!(({ use #private::Decoy as _; #probe }, #witness).1)),
            None => (quote!(None), witness),
        };
        Ok(Part { witness, node: quote!(Method(#receiver_node, #name, #node, #slot)) })
    }

    fn literal(&mut self, literal: &Lit, is_negative: bool, hint: Hint) -> Reflected<Part> {
        let minus = is_negative.then(|| quote!(-));
        // A literal that came through a macro may carry a sign of its own.
        let signed = |digits: &str| match (is_negative, digits.strip_prefix('-')) {
            (true, Some(magnitude)) => magnitude.to_owned(),
            (true, None) => format!("-{digits}"),
            (false, _) => digits.to_owned(),
        };
        let float = |digits| {
            let text = signed(digits);
            quote!(Float(#text))
        };
        let value = match literal {
            Lit::Int(int) if int.suffix().starts_with('f') => float(int.base10_digits()),
            Lit::Float(number) => float(number.base10_digits()),
            Lit::Int(int) => {
                let value = signed(int.base10_digits()).parse::<i128>();
                let value =
                    value.map_err(|_| Refusal::new(literal, "an integer of over 64 bits", "use a narrower type"))?;
                quote!(Int(#value))
            }
            Lit::Bool(_) | Lit::Char(_) | Lit::Byte(_) => quote!(Int(#literal as i128)),
            _ => {
                return Err(Refusal::new(
                    literal,
                    "a string outside a print macro",
                    "put the text in the format string",
                ))
            }
        };
        let takes_hint = matches!(literal, Lit::Int(_) | Lit::Float(_)) && literal.suffix().is_empty();
        let (ty, witness) = match hint.filter(|_| takes_hint) {
            Some(cast) => (quote!(UnderCast(#cast)), quote!(#minus #literal)),
            None => {
                let (slot, witness) = self.probe(quote!(#minus #literal));
                (quote!(Probed(#slot)), witness)
            }
        };
        Ok(Part { witness, node: quote!(Literal(Number::#value, LiteralType::#ty)) })
    }

    fn path(&mut self, path: &ExprPath) -> Part {
        path.path.get_ident().filter(|_| path.qself.is_none()).and_then(|name| self.variable(name)).unwrap_or_else(
            || {
                let ((slot, probe), witness, see) =
                    (self.probe(path.to_token_stream()), local("witness"), local("see"));
                let name = slot_name(slot);
                self.records.push(quote!(#witness.constant(#slot, #name, |#see| #see(&#path));));
                // Through the tuple, a coercion applies after the probe and not before it.
                Part { witness: quote!((#probe,).0), node: quote!(Constant(#slot)) }
            },
        )
    }

    fn binary(&mut self, left: &Expr, op: BinOp, right: &Expr) -> Reflected<Part> {
        let spelling = op.to_token_stream().to_string();
        let is_comparison = matches!(op, BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Le(_) | BinOp::Ge(_));
        let assigning = spelling.strip_suffix('=').filter(|_| !is_comparison);
        let Part { witness: left, node: left_node } =
            if assigning.is_some() { self.target(left)? } else { self.expr(left)? };
        let Part { witness: right, node: right_node } = self.expr(right)?;
        let node = match assigning {
            Some(operator) => quote!(Assign(#left_node, Some(#operator), #right_node)),
            None => quote!(Binary(#left_node, #spelling, #right_node)),
        };
        Ok(Part { witness: quote!(#left #op #right), node })
    }

    /// The left side of an assignment.
    fn target(&mut self, target: &Expr) -> Reflected<Part> {
        if let Expr::Path(path) = unwrapped(target) {
            let candidates =
                path.path.get_ident().map(|name| self.candidates(name)).filter(|candidates| !candidates.is_empty());
            let candidates =
                candidates.ok_or_else(|| Refusal::new(target, "an assignment to a static", "use a local variable"))?;
            self.loops.iter_mut().for_each(|enclosing| enclosing.assigned.extend(&candidates));
        } else if !matches!(unwrapped(target), Expr::Index(_) | Expr::Unary(_)) {
            return Err(Refusal::new(
                target,
                "an assignment to this",
                "assign to one variable or slice element at a time",
            ));
        }
        self.expr(target)
    }

    /// The node is the two bounds, as `Option`s.
    pub fn range(&mut self, range: &ExprRange) -> Reflected<Part> {
        let mut bound = |bound: &Option<Box<Expr>>| {
            Ok(bound.as_ref().map(|bound| self.expr(bound)).transpose()?.map(|part| (part.witness, part.node)).unzip())
        };
        let ((start, start_node), (end, end_node)) = (bound(&range.start)?, bound(&range.end)?);
        let (limits, start_node, end_node) = (range.limits, optional(start_node), optional(end_node));
        Ok(Part { witness: quote!(#start #limits #end), node: quote!(#start_node, #end_node) })
    }

    fn arguments(&mut self, arguments: &Punctuated<Expr, Token![,]>) -> Reflected<Part> {
        let parts = arguments.iter().map(|argument| self.expr(argument)).collect::<Reflected<Vec<_>>>()?;
        let (witnesses, nodes): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.witness, part.node)).unzip();
        Ok(Part { witness: quote!(#(#witnesses),*), node: quote!(&[#(#nodes),*]) })
    }
}

fn has_attributes(expr: &Expr) -> bool {
    let first = expr.to_token_stream().into_iter().next();
    matches!(first, Some(proc_macro2::TokenTree::Punct(mark)) if mark.as_char() == '#')
}

pub fn unsupported(expr: &Expr) -> Refusal {
    let (what, remedy) = match expr {
        Expr::Match(_) | Expr::Let(_) => ("pattern matching", "write it with `if` and `else`"),
        Expr::Closure(_) => ("a closure", "write a `for` loop, or move the closure into an annotated function"),
        Expr::Tuple(_) | Expr::Struct(_) | Expr::Field(_) => {
            ("a tuple or struct", "keep each field in a variable or parameter of its own")
        }
        Expr::Array(_) | Expr::Repeat(_) => ("an array", "pass it in as a slice"),
        Expr::Range(_) => ("this range", "use `a..b` as an index, or `a..b` or `a..=b` directly in a `for`"),
        Expr::Unsafe(_) | Expr::RawAddr(_) => {
            ("unsafe code", "use safe indexing: compiled loops hoist the bounds checks")
        }
        Expr::Try(_) => ("`?`", "return a scalar that stands for the failure"),
        _ => ("this expression", "compute it outside the function, and pass the result in"),
    };
    Refusal::new(expr, what, remedy)
}
