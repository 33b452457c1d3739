//! Expressions.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, ToTokens};
use syn::{BinOp, Expr, ExprPath, ExprStruct, Lit, Member, RangeLimits, Stmt, UnOp};

use super::scope::{gate_name, slot_name, spelling, Part, Reflector};
use super::statement::check_attributes;
use super::{Reflected, Refusal};
use crate::crate_text::declarations;
use crate::tokens::{between, local, position, private, unwrapped};

/// How deeply expressions may nest. rustc and lowering both recurse on the tree.
const MAX_DEPTH: usize = 512;

pub fn optional(node: Option<TokenStream>) -> TokenStream {
    node.map_or(quote!(None), |node| quote!(Some(#node)))
}

pub fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => spelling(name),
        Member::Unnamed(place) => place.index.to_string(),
    }
}

/// The name of the variant that `path` ends with, or nothing if an import may have renamed it.
pub fn variant_name(path: &syn::Path) -> String {
    let name = path.segments.last().map(|last| spelling(&last.ident)).unwrap_or_default();
    if declarations(|all| all.declares("as", &name)) {
        String::new()
    } else {
        name
    }
}

/// The `Number` that a literal is, unless it is text.
pub fn number(literal: &Lit, is_negative: bool) -> Reflected<Option<TokenStream>> {
    // A literal that came through a macro may carry a sign of its own.
    let signed = |digits: &str| match (is_negative, digits.strip_prefix('-')) {
        (true, Some(magnitude)) => magnitude.to_owned(),
        (true, None) => format!("-{digits}"),
        (false, _) => digits.to_owned(),
    };
    let float = |digits| {
        let text = signed(digits);
        quote!(Number::Float(#text))
    };
    Ok(Some(match literal {
        Lit::Int(int) if int.suffix().starts_with('f') => float(int.base10_digits()),
        Lit::Float(number) => float(number.base10_digits()),
        Lit::Int(int) => {
            let value = signed(int.base10_digits()).parse::<i128>();
            let value =
                value.map_err(|_| Refusal::new(literal, "an integer of over 64 bits", "use a narrower type"))?;
            quote!(Number::Int(#value))
        }
        Lit::Bool(_) | Lit::Char(_) | Lit::Byte(_) => quote!(Number::Int(#literal as i128)),
        _ => return Ok(None),
    }))
}

impl Reflector<'_> {
    pub fn expr(&mut self, expr: &Expr) -> Reflected<Part> {
        self.nested(expr, |reflector| reflector.kind(expr))
    }

    /// Runs `reflect` one level deeper, and gives its part the position of `expr`.
    pub fn nested(&mut self, expr: &Expr, reflect: impl FnOnce(&mut Self) -> Reflected<Part>) -> Reflected<Part> {
        if self.depth == MAX_DEPTH {
            let what = format!("code that nests more than {MAX_DEPTH} deep");
            return Err(Refusal::new(expr, what, "split it with `let` or into functions"));
        }
        self.depth += 1;
        let part = reflect(self)?;
        self.depth -= 1;
        // A panic in a parenthesised expression is reported at the parenthesis, so the position is the outer one.
        Ok(Part { span: between(first_span(expr), last_span(expr)), ..part })
    }

    /// `expr` with a slot for its type.
    pub fn typed(&mut self, expr: &Expr) -> Reflected<Part> {
        self.expr(expr).map(|part| self.probe(part))
    }

    /// The witness and the node of something that may be absent.
    pub fn maybe(&mut self, expr: Option<&Expr>) -> Reflected<(Option<TokenStream>, TokenStream)> {
        let part = expr.map(|expr| self.expr(expr)).transpose()?;
        let node = optional(part.as_ref().map(Part::node));
        Ok((part.map(|part| part.witness), node))
    }

    /// The witnesses, and the slice of nodes.
    pub fn list<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Reflected<(Vec<TokenStream>, TokenStream)> {
        let parts = exprs.into_iter().map(|expr| self.expr(expr)).collect::<Reflected<Vec<_>>>()?;
        let nodes = parts.iter().map(Part::node);
        let nodes = quote!(&[#(#nodes),*]);
        Ok((parts.into_iter().map(|part| part.witness).collect(), nodes))
    }

    /// `expr` as something whose fields and elements are places.
    fn base(&mut self, expr: &Expr, needs_type: bool) -> Reflected<(TokenStream, TokenStream)> {
        let part = if needs_type { self.typed(expr)? } else { self.expr(expr)? };
        let (node, witness) = (part.node(), part.witness);
        Ok((if part.is_place { witness } else { quote!((*&#witness)) }, node))
    }

    fn kind(&mut self, expr: &Expr) -> Reflected<Part> {
        check_attributes(expr)?;
        let part = |witness, kind| Ok(Part::new(witness, kind));
        match expr {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                let inner = self.kind(expr)?;
                let witness = inner.witness;
                Ok(Part { witness: quote!((#witness)), ..inner })
            }
            Expr::Lit(literal) => self.literal(&literal.lit, false, None),
            Expr::Path(path) => self.path(&ExprPath { attrs: Vec::new(), ..path.clone() }, false),
            Expr::Const(block) if self.mentions_no_variable(block) => {
                Ok(self.constant(syn::ExprConst { attrs: Vec::new(), ..block.clone() }))
            }
            Expr::Unary(unary) => self.unary(unary.op, &unary.expr),
            Expr::Binary(binary) => self.binary(&binary.left, binary.op, &binary.right),
            Expr::Assign(assign) => self.assign(&assign.left, &assign.right),
            Expr::Cast(cast) => {
                let (slot, ty, private) = (self.slot(), &cast.ty, private());
                let operand = match is_number(&cast.expr) {
                    true => self.number_under_cast(&cast.expr, slot)?,
                    false => self.expr(&cast.expr)?,
                };
                let (witness, node, name) = (&operand.witness, operand.node(), slot_name(slot));
                Ok(Part {
                    slot: Some(slot),
                    ..Part::new(quote!(#private::probe(#name, #witness as #ty)), quote!(Cast(#node)))
                })
            }
            Expr::Index(index) => {
                let ((base, base_node), inner) = (self.base(&index.expr, true)?, self.typed(&index.index)?);
                let (witness, node, brackets) = (&inner.witness, inner.node(), index.bracket_token.span.join());
                let brackets = between(brackets, brackets);
                Ok(Part::place(quote!(#base[#witness]), quote!(Index(#base_node, #node, #brackets))))
            }
            Expr::Field(field) => {
                let ((base, node), member, name) =
                    (self.base(&field.base, false)?, &field.member, member_name(&field.member));
                Ok(Part::place(quote!(#base.#member), quote!(Field(#node, #name))))
            }
            Expr::Reference(reference) => {
                let (place, mutability) = (self.borrowed(&reference.expr)?, reference.mutability);
                let (witness, node, is_mutable) = (&place.witness, place.node(), mutability.is_some());
                // The slot shows the coercion that is applied to it.
                Ok(self.probe(Part::new(quote!(&#mutability #witness), quote!(Borrow(#is_mutable, #node)))))
            }
            Expr::Tuple(tuple) => {
                self.list(&tuple.elems).map(|(items, nodes)| Part::new(quote!((#(#items,)*)), quote!(Tuple(#nodes))))
            }
            Expr::Array(array) => {
                let (items, nodes) = self.list(&array.elems)?;
                Ok(self.probe(Part::new(quote!([#(#items),*]), quote!(Array(#nodes)))))
            }
            Expr::Repeat(repeat) => {
                let (item, len) = (self.expr(&repeat.expr)?, &repeat.len);
                // Probed, a constant that isn't `Copy` could no longer be repeated in brackets.
                let (witness, node, private) = (&item.witness, item.node(), private());
                Ok(self.probe(Part::new(quote!(#private::repeat::<_, { #len }>(#witness)), quote!(Repeat(#node)))))
            }
            Expr::Struct(literal) => self.structure(literal),
            Expr::Range(range) => {
                let ((start, start_node), (end, end_node)) =
                    (self.maybe(range.start.as_deref())?, self.maybe(range.end.as_deref())?);
                let (limits, is_closed) = (range.limits, matches!(range.limits, RangeLimits::Closed(_)));
                part(quote!((#start #limits #end)), quote!(Range(#start_node, #end_node, #is_closed)))
            }
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Macro(invocation) => self.invocation(&invocation.mac),
            _ => self.control(expr),
        }
    }

    /// The operand of `&`. What the reference is expected to be is only a hint for it, which a probe would enforce.
    fn borrowed(&mut self, expr: &Expr) -> Reflected<Part> {
        match unwrapped(expr) {
            // The hint may be a slice, whose element type coerces the items. So the first item is probed instead.
            Expr::Array(array) if !array.elems.is_empty() => self.nested(expr, |reflector| {
                let mut items = array.elems.iter().map(|item| reflector.expr(item)).collect::<Reflected<Vec<_>>>()?;
                let (first, slot, private) = (items[0].witness.clone(), reflector.slot(), private());
                let (name, nodes) = (slot_name(slot), Vec::from_iter(items.iter().map(Part::node)));
                items[0].witness = quote!(#private::probe(#name, #first));
                let items = items.iter().map(|item| &item.witness);
                Ok(Part::new(quote!([#(#items),*]), quote!(ArrayOf(#slot, &[#(#nodes),*]))))
            }),
            Expr::Call(call)
                if !["Some", "Ok", "Err"].iter().any(|name| call.func.to_token_stream().to_string() == *name) =>
            {
                self.expr(expr).map(unhinted)
            }
            Expr::MethodCall(_)
            | Expr::Struct(_)
            | Expr::Reference(_)
            | Expr::Binary(_)
            | Expr::Unary(_)
            | Expr::Cast(_) => self.expr(expr).map(unhinted),
            _ => self.expr(expr),
        }
    }

    pub fn mentions_no_variable(&self, code: impl ToTokens) -> bool {
        code.into_token_stream().into_iter().all(|token| match token {
            proc_macro2::TokenTree::Ident(name) => self.candidates(&name).is_empty(),
            proc_macro2::TokenTree::Group(group) => self.mentions_no_variable(group.stream()),
            _ => true,
        })
    }

    /// A literal takes its type from the cast that it is under, which a probe around it would prevent.
    fn number_under_cast(&mut self, expr: &Expr, cast: usize) -> Reflected<Part> {
        self.nested(expr, |reflector| {
            let witness = expr.to_token_stream();
            let inner = match unwrapped(expr) {
                Expr::Lit(literal) => {
                    return reflector.literal(&literal.lit, false, Some(cast)).map(|part| Part { witness, ..part })
                }
                Expr::Unary(unary) => match (unary.op, unwrapped(&unary.expr)) {
                    (UnOp::Neg(_), Expr::Lit(literal)) => reflector.literal(&literal.lit, true, Some(cast))?.kind,
                    (op, _) => {
                        let (node, operator) =
                            (reflector.number_under_cast(&unary.expr, cast)?.node(), op.to_token_stream().to_string());
                        quote!(Unary(#operator, #node, None))
                    }
                },
                Expr::Block(block) => match block.block.stmts.last() {
                    Some(Stmt::Expr(tail, None)) if block.block.stmts.len() == 1 => {
                        reflector.number_under_cast(tail, cast)?.kind
                    }
                    _ => {
                        return Err(Refusal::new(
                            expr,
                            "a block that ends in a bare literal under `as`",
                            "give the literal a suffix",
                        ))
                    }
                },
                _ => unreachable!("it is a number"),
            };
            Ok(Part::new(witness, inner))
        })
    }

    fn literal(&mut self, literal: &Lit, is_negative: bool, cast: Option<usize>) -> Reflected<Part> {
        let Some(value) = number(literal, is_negative)? else { return Ok(self.constant(literal)) };
        let minus = is_negative.then(|| quote!(-));
        let witness = quote!(#minus #literal);
        Ok(match cast {
            Some(cast) => Part::new(witness, quote!(Literal(#value, #cast, true))),
            None => {
                let part = self.probe(Part::new(witness, TokenStream::new()));
                let slot = part.typed_slot();
                if matches!(literal, Lit::Int(_) | Lit::Float(_)) && literal.suffix().is_empty() {
                    self.open_literals.push(slot);
                }
                Part { kind: quote!(Literal(#value, #slot, false)), ..part }
            }
        })
    }

    pub fn names_closure(&self, name: &syn::Ident) -> bool {
        self.candidates(name).last().is_some_and(|&variable| self.variables[variable].is_closure)
    }

    /// `takes_closure` says that a closure may stand here, since nothing would coerce it to a function pointer.
    pub fn path(&mut self, path: &ExprPath, takes_closure: bool) -> Reflected<Part> {
        let Some(name) = path.path.get_ident().filter(|_| path.qself.is_none()) else { return Ok(self.constant(path)) };
        if !takes_closure && self.names_closure(name) {
            return Err(misplaced_closure(path));
        }
        Ok(self.variable(name).unwrap_or_else(|| self.constant(path)))
    }

    /// An expression that uses no variable, and that is evaluated when the IR is built.
    pub fn constant(&mut self, expr: impl ToTokens) -> Part {
        let (slot, evaluator) = (self.slot(), self.opaque_slot());
        let (private, witness, see, gate) = (private(), local("witness"), local("see"), gate_name(slot));
        let (name, evaluator) = (slot_name(slot), slot_name(evaluator));
        self.records.push(quote!(#gate.evaluate(#witness, #slot, #evaluator);));
        // Through the tuple, a coercion applies after the probe and not before it.
        let probe = quote!((#private::constant(#name, #evaluator, |#see| #see(&#expr)),).0);
        Part { slot: Some(slot), ..Part::new(probe, quote!(Constant)) }
    }

    /// The site of the thunk that applies the marker `operator` to the types in two slots.
    pub fn operator_site(&mut self, operator: &str, left: usize, right: usize) -> usize {
        let (private, witness, site) = (private(), local("witness"), self.number());
        let (operator, left, right) = (Ident::new(operator, Span::call_site()), slot_name(left), slot_name(right));
        self.records.push(quote! {
            #witness.operator(#site,
                (&#private::operands(#private::operators::#operator, #left, #right)).__overdub_thunk());
        });
        site
    }

    fn unary(&mut self, op: UnOp, operand: &Expr) -> Reflected<Part> {
        if let (UnOp::Neg(_), Expr::Lit(literal)) = (op, unwrapped(operand)) {
            return self.literal(&literal.lit, true, None);
        }
        if let UnOp::Deref(_) = op {
            let operand = self.expr(operand)?;
            let (witness, node) = (&operand.witness, operand.node());
            return Ok(Part::place(quote!(#op #witness), quote!(Deref(#node))));
        }
        let (operand, spelling) = (unhinted(self.typed(operand)?), op.to_token_stream().to_string());
        let site =
            self.operator_site(if spelling == "-" { "Neg" } else { "Not" }, operand.typed_slot(), operand.typed_slot());
        let (witness, node) = (&operand.witness, operand.node());
        Ok(self.probe(Part::new(quote!(#op #witness), quote!(Unary(#spelling, #node, Some(#site))))))
    }

    fn binary(&mut self, left: &Expr, op: BinOp, right: &Expr) -> Reflected<Part> {
        const TRAITS: [(&str, &str); 16] = [
            ("+", "Add"),
            ("-", "Sub"),
            ("*", "Mul"),
            ("/", "Div"),
            ("%", "Rem"),
            ("&", "BitAnd"),
            ("|", "BitOr"),
            ("^", "BitXor"),
            ("<<", "Shl"),
            (">>", "Shr"),
            ("==", "Eq"),
            ("!=", "Ne"),
            ("<", "Lt"),
            ("<=", "Le"),
            (">", "Gt"),
            (">=", "Ge"),
        ];
        if let BinOp::And(_) | BinOp::Or(_) = op {
            let (left, right) = (self.expr(left)?, self.expr(right)?);
            return Ok(logic(left, op, right));
        }
        let (left, right, spelling) = (self.typed(left)?, self.typed(right)?, op.to_token_stream().to_string());
        let known = |spelling: &str| TRAITS.into_iter().find(|known| known.0 == spelling);
        let (a, b, slots) = (&left.witness, &right.witness, (left.typed_slot(), right.typed_slot()));
        let (witness, left, right) = (quote!(#a #op #b), left.node(), right.node());
        if let Some((operator, name)) = known(&spelling) {
            let site = self.operator_site(name, slots.0, slots.1);
            let part = Part::new(witness, quote!(Binary(#left, #operator, #right, #site)));
            return Ok(if name.len() == 2 { part } else { self.probe(part) });
        }
        let unknown = || Refusal::new(op, "this operator", "compute it outside the function");
        let (operator, name) = spelling.strip_suffix('=').and_then(known).ok_or_else(unknown)?;
        let site = self.operator_site(&format!("{name}Assign"), slots.0, slots.1);
        self.record_nature(slots.0);
        Ok(Part::new(witness, quote!(Compound(#left, #operator, #right, #site))))
    }

    fn assign(&mut self, target: &Expr, value: &Expr) -> Reflected<Part> {
        let mut assignments = Vec::new();
        if let Some(pattern) = destructure(target, &mut assignments).filter(|_| !is_place(target)) {
            let (targets, values): (Vec<_>, Vec<_>) = assignments.into_iter().unzip();
            let block = syn::parse2(quote!({ let #pattern = #value; #(#targets = #values;)* }));
            return self.kind(&block.map_err(|_| unsupported(target))?);
        }
        if !is_place(target) {
            return Err(unsupported(target));
        }
        let (target, value) = (self.typed(target)?, self.expr(value)?);
        if !target.is_place {
            return Err(Refusal {
                position: target.span,
                what: "an assignment to a static".into(),
                remedy: "use a variable",
            });
        }
        let (place, witness, target, value) = (&target.witness, &value.witness, target.node(), value.node());
        Ok(Part::new(quote!(#place = #witness), quote!(Assign(#target, #value))))
    }

    fn structure(&mut self, literal: &ExprStruct) -> Reflected<Part> {
        if literal.qself.is_some() || literal.fields.iter().any(|field| !field.attrs.is_empty()) {
            return Err(Refusal::new(
                literal,
                "this struct literal",
                "write a plain path, and fields without attributes",
            ));
        }
        let parts = literal.fields.iter().map(|field| self.expr(&field.expr)).collect::<Reflected<Vec<_>>>()?;
        let (members, (rest, rest_node)) =
            (literal.fields.iter().map(|field| &field.member), self.maybe(literal.rest.as_deref())?);
        let (names, nodes) = (members.clone().map(member_name), parts.iter().map(Part::node));
        let (path, dots, witnesses, variant) =
            (&literal.path, literal.dot2_token, parts.iter().map(|part| &part.witness), variant_name(&literal.path));
        let kind = quote!(Struct(#variant, &[#((#names, #nodes)),*], #rest_node));
        Ok(self.probe(Part::new(quote!(#path { #(#members: #witnesses,)* #dots #rest }), kind)))
    }
}

/// `part`, kept from the type that is expected of it.
fn unhinted(part: Part) -> Part {
    let witness = &part.witness;
    if part.is_place {
        part
    } else {
        Part { witness: quote!((#witness,).0), ..part }
    }
}

pub fn logic(left: Part, op: BinOp, right: Part) -> Part {
    let (a, b, left, right, is_or) =
        (&left.witness, &right.witness, left.node(), right.node(), matches!(op, BinOp::Or(_)));
    Part::new(quote!(#a #op #b), quote!(Logic(#left, #is_or, #right)))
}

/// Whether `expr` is a literal without a suffix, under nothing but signs and brackets.
fn is_number(expr: &Expr) -> bool {
    match unwrapped(expr) {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_)) && literal.lit.suffix().is_empty(),
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && is_number(&unary.expr),
        Expr::Block(block) => matches!(block.block.stmts.last(), Some(Stmt::Expr(tail, None)) if is_number(tail)),
        _ => false,
    }
}

fn is_place(expr: &Expr) -> bool {
    matches!(unwrapped(expr), Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Unary(_))
}

/// The left side of a destructuring assignment as a pattern, whose variables are then assigned to their places.
fn destructure<'e>(target: &'e Expr, assignments: &mut Vec<(&'e Expr, Ident)>) -> Option<TokenStream> {
    let mut all = |items: &mut dyn Iterator<Item = &'e Expr>| {
        items.map(|item| destructure(item, assignments)).collect::<Option<Vec<_>>>()
    };
    Some(match unwrapped(target) {
        Expr::Tuple(tuple) => all(&mut tuple.elems.iter()).map(|items| quote!((#(#items,)*)))?,
        Expr::Array(array) => all(&mut array.elems.iter()).map(|items| quote!([#(#items),*]))?,
        Expr::Call(syn::ExprCall { func, args, .. }) => {
            all(&mut args.iter()).map(|items| quote!(#func(#(#items),*)))?
        }
        Expr::Struct(ExprStruct { path, fields, dot2_token, .. }) => {
            let (members, items) =
                (fields.iter().map(|field| &field.member), all(&mut fields.iter().map(|field| &field.expr))?);
            quote!(#path { #(#members: #items,)* #dot2_token })
        }
        Expr::Infer(_) => quote!(_),
        Expr::Range(_) => quote!(..),
        _ if is_place(target) => {
            let name = Ident::new(
                &format!("__overdub_part{}", assignments.len()),
                Span::mixed_site().located_at(first_span(target)),
            );
            assignments.push((target, name.clone()));
            quote!(#name)
        }
        _ => return None,
    })
}

/// The span of the first token. Going down the left edge saves printing the whole expression.
pub fn first_span(expr: &Expr) -> Span {
    use syn::*;
    match expr {
        Expr::Binary(ExprBinary { left: inner, .. })
        | Expr::Assign(ExprAssign { left: inner, .. })
        | Expr::MethodCall(ExprMethodCall { receiver: inner, .. })
        | Expr::Field(ExprField { base: inner, .. })
        | Expr::Index(ExprIndex { expr: inner, .. })
        | Expr::Cast(ExprCast { expr: inner, .. })
        | Expr::Call(ExprCall { func: inner, .. }) => first_span(inner),
        Expr::Paren(inner) => inner.paren_token.span.join(),
        Expr::If(inner) => inner.if_token.span,
        Expr::Match(inner) => inner.match_token.span,
        Expr::ForLoop(inner) => inner.for_token.span,
        Expr::While(inner) => inner.while_token.span,
        Expr::Block(inner) => inner.block.brace_token.span.join(),
        _ => expr.to_token_stream().into_iter().next().map_or_else(Span::call_site, |token| token.span()),
    }
}

fn last_span(expr: &Expr) -> Span {
    use syn::*;
    match expr {
        Expr::Binary(ExprBinary { right: inner, .. }) | Expr::Assign(ExprAssign { right: inner, .. }) => {
            last_span(inner)
        }
        Expr::MethodCall(ExprMethodCall { paren_token, .. })
        | Expr::Call(ExprCall { paren_token, .. })
        | Expr::Paren(ExprParen { paren_token, .. }) => paren_token.span.join(),
        Expr::If(ExprIf { then_branch: block, .. })
        | Expr::ForLoop(ExprForLoop { body: block, .. })
        | Expr::While(ExprWhile { body: block, .. })
        | Expr::Block(ExprBlock { block, .. }) => block.brace_token.span.join(),
        Expr::Match(inner) => inner.brace_token.span.join(),
        _ => expr.to_token_stream().into_iter().last().map_or_else(Span::call_site, |token| token.span()),
    }
}

fn misplaced_closure(code: impl ToTokens) -> Refusal {
    let remedy = "bind it with a plain `let` and call it, or pass it to a method of an iterator or `Option`";
    Refusal::new(code, "a closure in this place", remedy)
}

pub fn unsupported(expr: &Expr) -> Refusal {
    let (what, remedy) = match expr {
        Expr::Closure(_) => return misplaced_closure(expr),
        Expr::Unsafe(_) | Expr::RawAddr(_) => (
            "unsafe code",
            "use safe indexing, whose checks compiled loops hoist, or move it into an unannotated callee",
        ),
        _ => ("this expression", "move it into an unannotated callee, or compute it outside the function"),
    };
    Refusal { position: position(expr), what: what.into(), remedy }
}
