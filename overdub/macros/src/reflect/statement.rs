//! Blocks, branches, loops, closures and jumps.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::{Attribute, BinOp, Block, Expr, ExprClosure, ExprMatch, Item, Label, Lifetime, Local, Pat, Stmt};

use super::expr::{logic, optional, unsupported};
use super::pattern::Probes;
use super::scope::{slot_name, Part, Reflector, TargetKind};
use super::{Reflected, Refusal};
use crate::annotate::Function;
use crate::tokens::{between, mentions, private, unwrapped};

/// Whether an attribute leaves the meaning of its code alone.
pub fn is_inert(attribute: &Attribute) -> bool {
    let first = attribute.path().segments.first();
    first.is_some_and(|first| {
        ["allow", "expect", "warn", "deny", "doc", "rustfmt", "inline"].iter().any(|name| first.ident == name)
    })
}

fn check(attributes: &[Attribute]) -> Reflected<()> {
    match attributes.iter().find(|attribute| !is_inert(attribute)) {
        Some(attribute) => Err(Refusal::new(
            attribute,
            "this attribute inside the body",
            "use `if cfg!(..)`, or put it on the function",
        )),
        None => Ok(()),
    }
}

pub fn check_attributes(expr: &Expr) -> Reflected<()> {
    macro_rules! attributes {
        ($($variant:ident)*) => {
            match expr {
                $(Expr::$variant(inner) => check(&inner.attrs),)*
                _ => Ok(()),
            }
        };
    }
    attributes! {
        Array Assign Binary Block Break Call Cast Closure Const Continue Field ForLoop Group If Index Let Lit Loop Macro
        Match MethodCall Paren Path Range Reference Repeat Return Struct Try Tuple Unary While
    }
}

impl Reflector<'_> {
    /// The items of the function's own block, which thunks share with the witness, and that block without them.
    pub fn body(&mut self, function: &Function<'_>, body: &Block) -> Reflected<(TokenStream, Part)> {
        self.is_generic = function.is_generic();
        let (mut items, mut rest) = (TokenStream::new(), body.clone());
        rest.stmts.retain(|statement| {
            let name = match statement {
                Stmt::Item(Item::Fn(item)) if !mentions(item, "static") => &item.sig.ident,
                Stmt::Item(Item::Type(item)) => &item.ident,
                _ => return true,
            };
            let is_shared = !mentions(function.signature, &name.to_string()) && !mentions(statement, "Self");
            items.extend(is_shared.then(|| statement.to_token_stream()));
            !is_shared
        });
        for statement in &rest.stmts {
            // A function or alias among those may need the constants and imports.
            if let (Stmt::Item(item), false) = (statement, items.is_empty()) {
                self.check_item(item, self.scope.len())?;
                item.to_tokens(&mut items);
            }
        }
        Ok((items, self.block(&rest)?))
    }

    pub fn block(&mut self, block: &Block) -> Reflected<Part> {
        let (outer_names, outer_records, outer_probes) = (self.scope.len(), self.records.len(), self.late_probes.len());
        let (mut items, mut witnesses, mut nodes, mut tail) = (Vec::new(), Vec::new(), Vec::new(), None);
        for (place, statement) in block.stmts.iter().enumerate() {
            let invocation;
            let (expr, semicolon) = match statement {
                Stmt::Expr(expr, semicolon) => (expr, semicolon),
                Stmt::Macro(statement) => {
                    invocation =
                        Expr::Macro(syn::ExprMacro { attrs: statement.attrs.clone(), mac: statement.mac.clone() });
                    (&invocation, &statement.semi_token)
                }
                Stmt::Local(local) => {
                    let part = self.local(local)?;
                    nodes.push(part.node());
                    witnesses.push(part.witness);
                    continue;
                }
                Stmt::Item(item) => {
                    self.check_item(item, outer_names)?;
                    items.push(item);
                    continue;
                }
            };
            // A lone `;`.
            if matches!(expr, Expr::Verbatim(tokens) if tokens.is_empty()) {
                continue;
            }
            let (part, is_tail) = (self.expr(expr)?, semicolon.is_none() && place + 1 == block.stmts.len());
            let witness = &part.witness;
            witnesses.push(match semicolon {
                None if is_tail => quote!((#witness)),
                None => quote!(let () = #witness;),
                Some(_) => quote!(let _ = #witness;),
            });
            if is_tail {
                tail = Some(part.node())
            } else {
                nodes.push(part.node())
            }
        }
        self.scope.truncate(outer_names);
        // Thunks and decoys are written outside the witness, where they need the same items in scope.
        for (statements, outer) in [(&mut self.records, outer_records), (&mut self.late_probes, outer_probes)] {
            if !items.is_empty() {
                let inner = statements.split_off(outer);
                statements.push(quote!({ #(#items)* #(#inner)* }));
            }
        }
        let (tail, braces) = (optional(tail), block.brace_token.span.join());
        let part = Part::new(quote!({ #(#items)* #(#witnesses)* }), quote!(Block(&[#(#nodes),*], #tail)));
        Ok(Part { span: between(braces, braces), ..part })
    }

    /// Accepts a `const` or `use`, which means the same when it is copied, unless it might hide one of the first
    /// `outer` variables in scope.
    fn check_item(&self, item: &Item, outer: usize) -> Reflected<()> {
        let may_hide = |&variable: &usize| {
            let name = &self.variables[variable].name;
            match item {
                Item::Const(constant) => constant.ident == name,
                // What a glob brings in can't be seen, but variants and std's `consts` begin with capitals.
                _ if item.to_token_stream().to_string().contains('*') => {
                    let text = item.to_token_stream().to_string();
                    let source = crate::crate_text::words(&text).last().unwrap_or_default();
                    !(source == "consts" || source.starts_with(char::is_uppercase))
                        || name.starts_with(char::is_uppercase)
                }
                _ => mentions(item, name),
            }
        };
        match matches!(item, Item::Const(_) | Item::Use(_)) && !self.scope[..outer].iter().any(may_hide) {
            true => Ok(()),
            false => Err(Refusal::new(item, "this item inside the body", "move it out of the function")),
        }
    }

    fn local(&mut self, local: &Local) -> Reflected<Part> {
        check(&local.attrs)?;
        let init = local.init.as_ref();
        let closure = match (&local.pat, init.map(|init| unwrapped(&init.expr))) {
            (Pat::Ident(_), Some(closure @ Expr::Closure(_))) => Some(closure),
            _ => None,
        };
        let (value, node) = match closure {
            Some(closure) => {
                self.function_argument(closure).map(|part| (Some(part.witness.clone()), optional(Some(part.node()))))?
            }
            None => self.maybe(init.map(|init| &*init.expr))?,
        };
        let (otherwise, otherwise_node) =
            self.maybe(init.and_then(|init| init.diverge.as_ref()).map(|diverge| &*diverge.1))?;
        let bound = self.bind(&local.pat, otherwise.is_some())?;
        if let (Some(_), Some(variable)) = (closure, self.variables.last_mut()) {
            variable.is_closure = true;
        }
        let (value, otherwise) = (value.map(|value| quote!(= #value)), otherwise.map(|block| quote!(else #block)));
        let (pattern, pattern_node, probes) = (&bound.witness, &bound.node, bound.probes.all());
        let part = Part::new(
            quote!(let #pattern #value #otherwise; #probes),
            quote!(Let(#pattern_node, #node, #otherwise_node)),
        );
        Ok(Part { span: between(local.let_token.span, local.semi_token.span), ..part })
    }

    /// An expression that may be a closure, or a variable that holds one.
    pub fn function_argument(&mut self, expr: &Expr) -> Reflected<Part> {
        match unwrapped(expr) {
            Expr::Closure(closure) => self.nested(expr, |reflector| reflector.closure(closure)),
            Expr::Path(path) => self.nested(expr, |reflector| reflector.path(path, true)),
            _ => self.expr(expr),
        }
    }

    fn closure(&mut self, closure: &ExprClosure) -> Reflected<Part> {
        if closure.asyncness.is_some() || closure.constness.is_some() || closure.lifetimes.is_some() {
            return Err(Refusal::new(closure, "this kind of closure", "write a plain one"));
        }
        let (outer_names, outer_variables, mut probes) = (self.scope.len(), self.variables.len(), Probes::default());
        self.open(TargetKind::Body(None));
        let (mut patterns, mut nodes) = (Vec::new(), Vec::new());
        for input in &closure.inputs {
            let bound = self.bind(input, false)?;
            patterns.push(bound.witness);
            nodes.push(bound.node);
            probes.extend(bound.probes);
        }
        let (body, target, private) = (self.expr(&closure.body)?, self.close(), private());
        self.scope.truncate(outer_names);
        let result = if let TargetKind::Body(Some(slot)) = target.kind { Some(slot_name(slot)) } else { None };
        let result = result.map(|slot| quote!(if false { return #private::value_of(#slot); }));
        let (witness, node, probes, id, captures) =
            (&body.witness, body.node(), probes.all(), target.id, target.uses.range(..outer_variables));
        let (capture, output, is_move) = (closure.capture, &closure.output, closure.capture.is_some());
        Ok(Part::new(
            quote!((#capture |#(#patterns),*| #output { #private::dead(); #result #probes (#witness) })),
            quote!(Closure(&Closure { params: &[#(#nodes),*], body: #node,
                target: #id, is_move: #is_move, captures: &[#(#captures),*] })),
        ))
    }

    /// A condition, whose `let`s bring variables into scope and add to `probes`.
    fn condition(&mut self, expr: &Expr, probes: &mut Probes) -> Reflected<Part> {
        let earlier = probes.variables.clone();
        match expr {
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_)) => self.nested(expr, |reflector| {
                let (left, right) =
                    (reflector.condition(&binary.left, probes)?, reflector.condition(&binary.right, probes)?);
                Ok(logic(left, binary.op, right))
            }),
            Expr::Let(test) => self.nested(expr, |reflector| {
                let (value, bound) = (reflector.expr(&test.expr)?, reflector.bind(&test.pat, true)?);
                let (keyword, pattern, witness, nodes) =
                    (test.let_token, bound.witness, &value.witness, [bound.node, value.node()]);
                let witness = if earlier.is_empty() { witness.clone() } else { quote!((*{ #earlier &(#witness) })) };
                probes.extend(bound.probes);
                // The span of the whole `let` says whether its edition has chains.
                let witness = quote_spanned!(keyword.span=> (#witness));
                Ok(Part::new(quote!(#keyword #pattern = #witness), quote!(Matches(#(#nodes),*))))
            }),
            _ => {
                let part = self.expr(expr)?;
                let witness = &part.witness;
                Ok(Part { witness: quote!(({ #earlier (#witness) })), ..part })
            }
        }
    }

    pub fn control(&mut self, expr: &Expr) -> Reflected<Part> {
        let (part, outer_names) = (|witness, kind| Ok(Part::new(witness, kind)), self.scope.len());
        let named = |label: &Option<Label>| TargetKind::Loop(label.as_ref().map(|label| label.name.clone()));
        match expr {
            Expr::Block(syn::ExprBlock { label: None, block, .. }) => self.block(block),
            Expr::Block(syn::ExprBlock { label: Some(label), block, .. }) => {
                self.open(TargetKind::Block(label.name.clone()));
                let (body, id) = (self.block(block)?, self.close().id);
                let (witness, node) = (&body.witness, body.node());
                part(quote!((#label #witness)), quote!(Labelled(#id, #node)))
            }
            Expr::If(branch) => {
                let mut probes = Probes::default();
                let (condition, then) = (self.condition(&branch.cond, &mut probes)?, self.block(&branch.then_branch)?);
                self.scope.truncate(outer_names);
                let (otherwise, otherwise_node) =
                    self.maybe(branch.else_branch.as_ref().map(|(_, otherwise)| &**otherwise))?;
                let (keyword, test, body, probes) = (branch.if_token, &condition.witness, &then.witness, probes.all());
                let (otherwise, condition, then) =
                    (otherwise.map(|block| quote!(else #block)), condition.node(), then.node());
                part(
                    quote!(#keyword #test { #probes #body } #otherwise),
                    quote!(If(#condition, #then, #otherwise_node)),
                )
            }
            Expr::Match(choice) => self.choice(choice),
            Expr::Loop(syn::ExprLoop { label, body, .. }) => {
                self.open(named(label));
                let (body, id) = (self.block(body)?, self.close().id);
                let (witness, node) = (&body.witness, body.node());
                part(quote!((#label loop #witness)), quote!(Loop(#id, None, #node)))
            }
            Expr::While(syn::ExprWhile { label, while_token, cond, body, .. }) => {
                let mut probes = Probes::default();
                self.open(named(label));
                let (condition, body, id) = (self.condition(cond, &mut probes)?, self.block(body)?, self.close().id);
                self.scope.truncate(outer_names);
                let (test, witness, probes, condition, node) =
                    (&condition.witness, &body.witness, probes.all(), condition.node(), body.node());
                part(
                    quote!((#label #while_token #test { #probes #witness })),
                    quote!(Loop(#id, Some(#condition), #node)),
                )
            }
            Expr::ForLoop(syn::ExprForLoop { label, pat, expr, body, .. }) => {
                // What is iterated over is evaluated outside the loop.
                let (source, bound) = (self.expr(expr)?, self.bind(pat, false)?);
                self.open(named(label));
                let (body, id) = (self.block(body)?, self.close().id);
                self.scope.truncate(outer_names);
                let (pattern, items, probes, witness) =
                    (&bound.witness, &source.witness, bound.probes.all(), &body.witness);
                let nodes = [bound.node.clone(), source.node(), body.node()];
                part(quote!((#label for #pattern in (#items) { #probes #witness })), quote!(For(#id, #(#nodes),*)))
            }
            Expr::Break(jump) => {
                let ((value, node), id, label) =
                    (self.maybe(jump.expr.as_deref())?, self.jump_to(&jump.label, expr)?, &jump.label);
                let value = value.map(|value| quote!((#value)));
                part(quote!(break #label #value), quote!(Break(#id, #node)))
            }
            Expr::Continue(syn::ExprContinue { label, .. }) => {
                self.jump_to(label, expr).map(|id| Part::new(quote!(continue #label), quote!(Continue(#id))))
            }
            Expr::Return(jump) => {
                let ((value, node), id) = (self.maybe(jump.expr.as_deref())?, self.targets[self.enclosing_body()].id);
                part(quote!(return #value), quote!(Break(#id, #node)))
            }
            Expr::Try(attempt) => {
                let (operand, body) = (self.typed(&attempt.expr)?, self.enclosing_body());
                let result =
                    if let TargetKind::Body(Some(slot)) = self.targets[body].kind { slot } else { self.slot() };
                self.targets[body].kind = TargetKind::Body(Some(result));
                let (site, id) = (self.operator_site("Convert", operand.typed_slot(), result), self.targets[body].id);
                let (witness, node) = (&operand.witness, operand.node());
                part(quote!(#witness?), quote!(Try(#node, #id, #result, #site)))
            }
            _ => Err(unsupported(expr)),
        }
    }

    fn choice(&mut self, choice: &ExprMatch) -> Reflected<Part> {
        let (value, outer_names, mut witnesses, mut nodes) =
            (self.expr(&choice.expr)?, self.scope.len(), Vec::new(), Vec::new());
        for arm in &choice.arms {
            check(&arm.attrs)?;
            let (pattern, guard) = match &arm.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                pattern => (pattern, None),
            };
            let mut bound = self.bind(pattern, true)?;
            let guard = guard.map(|guard| self.condition(guard, &mut bound.probes)).transpose()?;
            let body = self.expr(&arm.body)?;
            self.scope.truncate(outer_names);
            let (pattern, probes, witness, test) =
                (&bound.witness, bound.probes.all(), &body.witness, guard.iter().map(|guard| &guard.witness));
            witnesses.push(quote!(#pattern #(if #test)* => { #probes (#witness) }));
            let (pattern, guard, body) = (&bound.node, optional(guard.as_ref().map(Part::node)), body.node());
            nodes.push(quote!(Arm(#pattern, #guard, #body)));
        }
        let (witness, node) = (&value.witness, value.node());
        Ok(Part::new(quote!((match (#witness) { #(#witnesses)* })), quote!(Match(#node, &[#(#nodes),*]))))
    }

    /// The place among the targets of the innermost function or closure.
    fn enclosing_body(&self) -> usize {
        self.targets.iter().rposition(|target| matches!(target.kind, TargetKind::Body(_))).unwrap_or(0)
    }

    /// The target that `label` means.
    fn jump_to(&mut self, label: &Option<Lifetime>, jump: &Expr) -> Reflected<usize> {
        let mut targets = self.targets[self.enclosing_body()..].iter().rev().filter(|target| match &target.kind {
            TargetKind::Loop(name) => label.is_none() || name == label,
            TargetKind::Block(name) => Some(name) == label.as_ref(),
            TargetKind::Body(_) => false,
        });
        // Labels of one spelling may differ in hygiene, which a macro can't see.
        let target = targets.next().filter(|_| label.is_none() || targets.next().is_none());
        target.map(|target| target.id).ok_or_else(|| {
            Refusal::new(jump, "a jump with no single target", "give each enclosing loop a label of its own")
        })
    }
}
