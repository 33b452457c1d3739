//! Blocks, branches, loops and jumps.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, ToTokens};
use syn::{Block, Expr, ExprForLoop, Item, Label, Lifetime, Local, Pat, RangeLimits, Stmt};

use super::expr::{optional, unsupported, Hint};
use super::scope::{Loop, Part, Reflector};
use super::{Reflected, Refusal};
use crate::tokens::{mentions, position, unwrapped};

impl Reflector<'_> {
    /// The part's node is a `&Expr`.
    pub fn block(&mut self, block: &Block, hint: Hint) -> Reflected<Part> {
        let (Part { witness, node }, span) = (self.block_kind(block, hint)?, position(block));
        Ok(Part { witness, node: quote!(&Expr(#span, Kind::#node)) })
    }

    fn block_kind(&mut self, block: &Block, hint: Hint) -> Reflected<Part> {
        let (outer_names, outer_records) = (self.scope.len(), self.records.len());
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
                    let Part { witness, node } = self.local(local)?;
                    witnesses.push(witness);
                    nodes.push(node);
                    continue;
                }
                Stmt::Item(item) => {
                    check_item(item, &self.scope[..outer_names])?;
                    items.push(item);
                    continue;
                }
            };
            let is_tail = semicolon.is_none() && place + 1 == block.stmts.len();
            let Part { witness, node } = self.hinted(expr, hint.filter(|_| is_tail))?;
            witnesses.push(if is_tail || semicolon.is_some() {
                quote!(#witness #semicolon)
            } else {
                quote!(let () = #witness;)
            });
            if is_tail {
                tail = Some(node);
            } else {
                nodes.push(node);
            }
        }
        self.scope.truncate(outer_names);
        if !items.is_empty() {
            // Constants are evaluated outside the witness, where they need the same items in scope.
            let records = self.records.split_off(outer_records);
            self.records.push(quote!({ #(#items)* #(#records)* }));
        }
        let tail = optional(tail);
        Ok(Part { witness: quote!({ #(#items)* #(#witnesses)* }), node: quote!(Block(&[#(#nodes),*], #tail)) })
    }

    fn local(&mut self, local: &Local) -> Reflected<Part> {
        if !local.attrs.is_empty() || local.init.as_ref().is_some_and(|init| init.diverge.is_some()) {
            return Err(Refusal::new(local, "a `let` with an attribute or an `else`", "write a plain `let`"));
        }
        let (value, node) = local
            .init
            .as_ref()
            .map(|init| self.expr(&init.expr))
            .transpose()?
            .map(|part| (part.witness, part.node))
            .unzip();
        let ((variable, probes), pattern, node, span) =
            (self.bind(&local.pat)?, &local.pat, optional(node), position(local));
        let value = value.map(|value| quote!(= #value));
        Ok(Part {
            witness: quote!(let #pattern #value; #probes),
            node: quote!(&Expr(#span, Kind::Let(#variable, #node))),
        })
    }

    /// The part's node is a variant of `Kind`.
    pub fn control(&mut self, expr: &Expr, hint: Hint) -> Reflected<Part> {
        let part = |witness, node| Ok(Part { witness, node });
        match expr {
            Expr::Block(block) if block.label.is_none() => self.block_kind(&block.block, hint),
            Expr::If(branch) => {
                let (Part { witness: condition, node: condition_node }, then) =
                    (self.expr(&branch.cond)?, self.block(&branch.then_branch, None)?);
                let otherwise = branch.else_branch.as_ref().map(|(_, otherwise)| self.expr(otherwise)).transpose()?;
                let (otherwise, otherwise_node) =
                    otherwise.map(|Part { witness, node }| (quote!(else #witness), node)).unzip();
                let (Part { witness: then, node: then_node }, otherwise_node) = (then, optional(otherwise_node));
                part(quote!(if #condition #then #otherwise), quote!(If(#condition_node, #then_node, #otherwise_node)))
            }
            Expr::Loop(endless) => self
                .any_loop(&endless.label, &endless.body, |_| Ok((quote!(loop), quote!(Forever), TokenStream::new()))),
            Expr::While(conditional) => self.any_loop(&conditional.label, &conditional.body, |reflector| {
                let Part { witness, node } = reflector.expr(&conditional.cond)?;
                Ok((quote!(while #witness), quote!(While(#node)), TokenStream::new()))
            }),
            Expr::ForLoop(each) => self.for_loop(each),
            Expr::Break(jump) if jump.expr.is_some() => {
                Err(Refusal::new(jump, "`break` with a value", "assign the value to a variable before the `break`"))
            }
            Expr::Break(jump) => {
                let depth = self.jump_to(&jump.label, expr)?;
                self.loops[depth].has_break = true;
                part(expr.to_token_stream(), quote!(Break(#depth)))
            }
            Expr::Continue(jump) => {
                let depth = self.jump_to(&jump.label, expr)?;
                part(expr.to_token_stream(), quote!(Continue(#depth)))
            }
            Expr::Return(jump) => {
                let (value, node) = jump
                    .expr
                    .as_ref()
                    .map(|value| self.expr(value))
                    .transpose()?
                    .map(|part| (part.witness, part.node))
                    .unzip();
                self.loops.iter_mut().for_each(|enclosing| enclosing.has_escape = true);
                let node = optional(node);
                part(quote!(return #value), quote!(Return(#node)))
            }
            _ => Err(unsupported(expr)),
        }
    }

    /// How many loops enclose the one that `label` means.
    fn jump_to(&mut self, label: &Option<Lifetime>, jump: &Expr) -> Reflected<usize> {
        let mut targets =
            (0..self.loops.len()).rev().filter(|&depth| label.is_none() || self.loops[depth].label == *label);
        // Labels of one spelling may differ in hygiene, which a macro can't see.
        let depth = targets.next().filter(|_| label.is_none() || targets.next().is_none());
        let depth = depth.ok_or_else(|| {
            Refusal::new(jump, "a jump with no single target", "give each enclosing loop a label of its own")
        })?;
        self.loops[depth + 1..].iter_mut().for_each(|inner| inner.has_escape = true);
        Ok(depth)
    }

    /// `head` gives the witness up to the body, the `Head`, and the statements that begin the body's witness.
    fn any_loop(
        &mut self,
        label: &Option<Label>,
        body: &Block,
        head: impl FnOnce(&mut Self) -> Reflected<(TokenStream, TokenStream, TokenStream)>,
    ) -> Reflected<Part> {
        let (outer_names, outer_variables) = (self.scope.len(), self.variables.len());
        self.loops.push(Loop { label: label.as_ref().map(|label| label.name.clone()), ..Loop::default() });
        let ((head, head_node, probes), Part { witness, node }) = (head(self)?, self.block(body, None)?);
        let Loop { assigned, has_break, has_escape, .. } = self.loops.pop().expect("the loop was pushed");
        self.scope.truncate(outer_names);
        let assigned = assigned.range(..outer_variables);
        Ok(Part {
            witness: quote!(#label #head { #probes #witness }),
            node: quote!(Loop(&Loop {
                head: Head::#head_node,
                body: #node,
                assigned: &[#(#assigned),*],
                has_break: #has_break,
                has_escape: #has_escape,
            })),
        })
    }

    fn for_loop(&mut self, each: &ExprForLoop) -> Reflected<Part> {
        // What is iterated over is evaluated outside the loop.
        let (Part { witness, node }, source) = match unwrapped(&each.expr) {
            Expr::Range(range) if range.start.is_some() && range.end.is_some() => {
                let (Part { witness, node }, is_inclusive) =
                    (self.range(range)?, matches!(range.limits, RangeLimits::Closed(_)));
                (Part { witness, node: quote!(#node, #is_inclusive) }, quote!(Range))
            }
            _ => (self.expr(&each.expr)?, quote!(Elements)),
        };
        self.any_loop(&each.label, &each.body, |reflector| {
            let (binding, copies) = match &*each.pat {
                Pat::Reference(reference) => (&*reference.pat, true),
                pattern => (pattern, false),
            };
            let ((variable, probes), pattern) = (reflector.bind(binding)?, &each.pat);
            Ok((
                quote!(for #pattern in #witness),
                quote!(For { source: Source::#source(#node), variable: #variable, copies: #copies }),
                probes,
            ))
        })
    }
}

/// Accepts a `const` or `use`, which means the same when it is copied, unless it might hide one of the `outer`
/// variables.
fn check_item(item: &Item, outer: &[(Ident, usize)]) -> Reflected<()> {
    let may_hide = |(variable, _): &(Ident, usize)| match item {
        Item::Const(constant) => constant.ident == *variable,
        // What a glob brings in can't be seen, but std's `consts` are all in capitals.
        _ if item.to_token_stream().to_string().contains('*') => {
            !(mentions(item, "std") || mentions(item, "core"))
                || !mentions(item, "consts")
                || variable.to_string().starts_with(char::is_uppercase)
        }
        _ => mentions(item, &variable.to_string()),
    };
    match matches!(item, Item::Const(_) | Item::Use(_)) && !outer.iter().any(may_hide) {
        true => Ok(()),
        false => Err(Refusal::new(item, "this item inside the body", "move it out of the function")),
    }
}
