//! The walk over a body, which knows what is in scope and which expressions are used as places.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, FnArg, Pat, Stmt, UnOp};

use super::has_attribute;
use super::shape::{is_capitalised, is_place, is_primitive, last_name};
use crate::annotate::Function;
use crate::crate_text::declarations;
use crate::reflect::{is_associated_alone, namesakes};
use crate::tokens::{local, mentions, unwrapped};

/// In the order of `CallKind`.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Function,
    Method,
    Closure,
    Operator,
    Comparison,
    Index,
    Print,
}

/// The flags of `Site`.
pub mod flag {
    pub const GUARDED: u8 = 1;
    pub const FIXED: u8 = 2;
    pub const GENERIC: u8 = 4;
    pub const NUMERIC: u8 = 8;
    pub const RENAMED: u8 = 16;
    pub const ALONE: u8 = 32;
    pub const INERT: u8 = 64;
}

/// How the expression around one uses it.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Value,
    /// A value that is dropped. If its type is `!`, the code after it is dead.
    Statement,
    Place,
    /// A place under `&`, whose expected type is only a hint.
    Borrowed,
    Assigned,
}

pub struct Sites<'a> {
    pub function: &'a Function<'a>,
    /// Whether there is no plain body, in which rustc would check the borrows that sites hide.
    pub is_in_place: bool,
    /// Whether `return` has to report the result.
    reports_return: bool,
    /// Whether unsafe code may rely on what calls do.
    pub is_guarded: bool,
    pub is_generic: bool,
    /// Whether a callee can't be called from a closure.
    pub needs_direct_calls: bool,
    /// Whether this is in a future.
    pub is_async: bool,
    written: Vec<TokenStream>,
    /// The constants that list the crate's methods, by their name.
    rivals: BTreeMap<String, Ident>,
    /// The callees that are named where there is no site.
    hidden: BTreeSet<(String, String)>,
    /// The variables in scope, each with the count of closures around its binding.
    scope: Vec<(String, usize)>,
    /// The names that a macro may have bound, which can be neither moved nor looked at.
    pub perhaps_bound: BTreeSet<String>,
    /// For each closure or async block around this point, whether it is `move`.
    closures: Vec<bool>,
    /// The parenthesis directly around the expression, where rustc reports a panic in it.
    pub parenthesis: Option<Span>,
}

impl<'a> Sites<'a> {
    /// The items that list the sites of `function`, and its body with them.
    pub fn of(function: &'a Function<'a>, is_in_place: bool, reports_return: bool) -> (TokenStream, Block) {
        let (signature, mut body) = (function.signature, function.body.clone());
        let is_unsafe = matches!(signature.safety, syn::Safety::Unsafe(_));
        let (written, rivals, hidden, scope, perhaps_bound, closures, parenthesis) = Default::default();
        let mut sites = Sites {
            function,
            is_in_place,
            reports_return,
            is_guarded: (is_unsafe || mentions(function.body, "unsafe")) && !function.settings.replaces_in_unsafe,
            is_generic: function.is_generic() || is_associated_alone(function),
            needs_direct_calls: is_unsafe
                || has_attribute(function, "track_caller")
                || has_attribute(function, "target_feature"),
            is_async: signature.asyncness.is_some(),
            written,
            rivals,
            hidden,
            scope,
            perhaps_bound,
            closures,
            parenthesis,
        };
        sites.site(&signature.ident.unraw().to_string(), Kind::Function, signature.ident.span(), 0);
        for input in &signature.inputs {
            match input {
                FnArg::Receiver(_) => sites.declare("self".into()),
                FnArg::Typed(parameter) => sites.bind(&parameter.pat),
            }
        }
        sites.visit_block_mut(&mut body);
        (sites.items(), body)
    }

    fn items(&self) -> TokenStream {
        let (Sites { written, hidden, .. }, file, count) = (self, &self.function.surroundings.file, self.written.len());
        let hidden = hidden.iter().map(|(name, owner)| quote!((#name, #owner)));
        let rivals = self.rivals.iter().map(|(name, constant)| {
            let list = namesakes(name, true);
            quote!(const #constant: &[__overdub::Namesake] = { use __overdub::{Namesake, Takes}; #list };)
        });
        quote! {
            #(#rivals)*
            const __OVERDUB_SITES: &[__overdub::Site; #count] = &__overdub::Site::all(#file, [#(#written),*]);
            const __OVERDUB_HIDDEN: &[(&::core::primitive::str, &::core::primitive::str)] = &[#(#hidden),*];
            const __OVERDUB_HIDDEN_MASK: ::core::primitive::u64 = __overdub::Site::mask_of(__OVERDUB_HIDDEN);
            const __OVERDUB_MASK: ::core::primitive::u64 = __overdub::Site::mask(__OVERDUB_SITES, __OVERDUB_HIDDEN);
        }
    }

    /// Lists a site, and returns a reference to it.
    pub fn site(&mut self, name: &str, kind: Kind, span: Span, flags: u8) -> TokenStream {
        let has_rivals =
            kind == Kind::Method && declarations(|all| all.methods(name).chain(all.derefs()).next().is_some());
        let next = format_ident!("__OVERDUB_RIVALS{}", self.rivals.len());
        let rivals = has_rivals.then(|| self.rivals.entry(name.into()).or_insert(next).clone());
        let rivals = rivals.map_or_else(|| originals(name, flags), |constant| quote!(#constant));
        let (start, place, kind) = (span.start(), self.written.len(), kind as u8);
        let (line, column) = (start.line as u32, start.column as u32 + 1);
        let flags = flags | if self.is_guarded && place > 0 { flag::GUARDED } else { 0 };
        self.written.push(quote!((#name, #kind, #line, #column, #flags, #rivals)));
        quote!(&__OVERDUB_SITES[#place])
    }

    /// Notes a callee that has no site here, and what is written before it.
    pub fn hide_callee(&mut self, name: String, owner: Option<&Ident>) {
        let is_certain = |owner: &&Ident| {
            let text = owner.to_string();
            let is_alias = declarations(|all| all.declares("type", &text) || all.declares("as", &text));
            is_primitive(owner)
                || (text.starts_with(char::is_uppercase) && text.len() > 2 && text != "Self" && !is_alias)
        };
        self.hidden.insert((name, owner.filter(is_certain).map(Ident::to_string).unwrap_or_default()));
    }

    pub fn count(&self) -> usize {
        self.written.len()
    }

    /// The type through which a site here reaches the contexts.
    pub fn dispatch(&self) -> TokenStream {
        if self.closures.is_empty() {
            quote!(__OverdubDirect)
        } else {
            quote!(__OverdubLater)
        }
    }

    fn declare(&mut self, name: String) {
        self.scope.push((name, self.closures.len()));
    }

    pub fn bind(&mut self, pattern: &Pat) {
        struct Names(Vec<String>);
        impl Visit<'_> for Names {
            fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
                self.0.extend(
                    Some(binding.ident.unraw().to_string()).filter(|name| !name.starts_with(char::is_uppercase)),
                );
                visit::visit_pat_ident(self, binding);
            }
        }
        let mut names = Names(Vec::new());
        names.visit_pat(pattern);
        names.0.into_iter().for_each(|name| self.declare(name));
    }

    pub fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        let count = self.scope.len();
        inside(self);
        self.scope.truncate(count);
    }

    /// If `expr` is a variable, whether a closure may borrow just what is behind it.
    pub fn variable(&self, expr: &Expr) -> Option<bool> {
        let Expr::Path(syn::ExprPath { qself: None, path, .. }) = unwrapped(expr) else { return None };
        let name = path.get_ident()?.unraw().to_string();
        let (_, depth) = self.scope.iter().rfind(|variable| variable.0 == name)?;
        Some(self.closures[*depth..].contains(&false))
    }

    /// Whether `expr` is a variable that is plainly a `&mut`.
    pub fn is_mutable_reference(&self, expr: &Expr) -> bool {
        let name = expr.to_token_stream().to_string();
        self.scope.iter().filter(|variable| variable.0 == name).count() == 1
            && self.function.signature.inputs.iter().any(|input| {
                matches!(input, FnArg::Typed(parameter) if parameter.pat.to_token_stream().to_string() == name
                    && matches!(&*parameter.ty, syn::Type::Reference(reference) if reference.mutability.is_some()))
            })
    }

    fn in_closure(&mut self, is_move: bool, inside: impl FnOnce(&mut Self)) {
        self.closures.push(is_move);
        self.scoped(inside);
        self.closures.pop();
    }

    /// Puts sites in `expr`, which is used in the way given.
    pub fn visit(&mut self, expr: &mut Expr, used: Use) {
        let parenthesis = self.parenthesis.take();
        let site = match expr {
            Expr::Paren(inner) => {
                self.parenthesis = parenthesis.or(Some(inner.paren_token.span.join()));
                return self.visit(&mut inner.expr, used);
            }
            Expr::Group(inner) => return self.visit(&mut inner.expr, used),
            Expr::Call(_) | Expr::Tuple(_) | Expr::Array(_) | Expr::Struct(_) if used == Use::Assigned => None,
            Expr::Call(call) => self.call(call, used, parenthesis),
            Expr::MethodCall(call) => Some(self.method(call, used)),
            Expr::Binary(binary) => self.binary(binary, parenthesis),
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => self.unary(unary, parenthesis),
            Expr::Index(index) => self.index(index, used),
            Expr::Macro(invocation) => {
                self.invocation(&mut invocation.mac).map(|site| (site, invocation.attrs.clone()))
            }
            _ => return self.visit_parts(expr, used),
        };
        match site {
            Some(((span, site), attributes)) => *expr = placed(span, site, &attributes, used),
            None if used == Use::Assigned => self.visit_assignees(expr),
            None => {}
        }
    }

    /// The places in a destructuring assignment.
    fn visit_assignees(&mut self, expr: &mut Expr) {
        let parts: Vec<&mut Expr> = match expr {
            Expr::Call(call) => call.args.iter_mut().collect(),
            Expr::Tuple(tuple) => tuple.elems.iter_mut().collect(),
            Expr::Array(array) => array.elems.iter_mut().collect(),
            Expr::Struct(structure) => structure.fields.iter_mut().map(|field| &mut field.expr).collect(),
            _ => Vec::new(),
        };
        parts.into_iter().for_each(|part| self.visit(part, Use::Assigned));
    }

    /// Puts sites in the parts of an expression that is no call.
    fn visit_parts(&mut self, expr: &mut Expr, used: Use) {
        let base = if used == Use::Assigned { Use::Assigned } else { Use::Place };
        match expr {
            Expr::Const(_) => {}
            Expr::Repeat(repeat) => self.visit(&mut repeat.expr, Use::Value),
            Expr::Path(_) if self.variable(expr).is_some() => {}
            Expr::Path(syn::ExprPath { path, .. }) if !is_capitalised(path) => {
                self.hide_callee(last_name(path), path.segments.iter().nth_back(1).map(|owner| &owner.ident))
            }
            Expr::Field(field) if is_place(&field.base) => self.visit(&mut field.base, base),
            Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Unary(syn::ExprUnary { expr: inner, .. })
            | Expr::RawAddr(syn::ExprRawAddr { expr: inner, .. }) => self.visit(inner, Use::Place),
            Expr::Reference(reference) if reference.mutability.is_some() && is_place(&reference.expr) => {
                self.visit(&mut reference.expr, Use::Assigned)
            }
            Expr::Reference(reference) => self.visit(&mut reference.expr, Use::Borrowed),
            Expr::Assign(assign) => {
                self.visit(&mut assign.right, if is_place(&assign.left) { Use::Value } else { Use::Place });
                self.visit(&mut assign.left, Use::Assigned);
            }
            Expr::Struct(structure) => {
                for field in &mut structure.fields {
                    self.visit(&mut field.expr, Use::Value);
                }
                structure.rest.iter_mut().for_each(|rest| self.visit(rest, Use::Place));
            }
            Expr::Let(binding) => {
                self.visit(&mut binding.expr, Use::Place);
                self.bind(&binding.pat);
            }
            Expr::If(branch) => {
                self.scoped(|sites| {
                    sites.visit(&mut branch.cond, Use::Value);
                    sites.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit(otherwise, Use::Value));
            }
            Expr::While(_) => self.scoped(|sites| visit_mut::visit_expr_mut(sites, expr)),
            Expr::ForLoop(repeat) => self.scoped(|sites| {
                sites.visit(&mut repeat.expr, Use::Value);
                sites.bind(&repeat.pat);
                sites.visit_block_mut(&mut repeat.body);
            }),
            Expr::Match(choice) => {
                self.visit(&mut choice.expr, Use::Place);
                for arm in &mut choice.arms {
                    self.scoped(|sites| {
                        sites.bind(&arm.pat);
                        if let Pat::Guard(guarded) = &mut arm.pat {
                            sites.visit(&mut guarded.guard, Use::Value);
                        }
                        sites.visit(&mut arm.body, Use::Value);
                        arm.comma.get_or_insert_default();
                    });
                }
            }
            Expr::Closure(closure) => self.in_closure(closure.capture.is_some(), |sites| {
                closure.inputs.iter().for_each(|input| sites.bind(input));
                sites.visit(&mut closure.body, Use::Value);
            }),
            Expr::Async(block) => self.in_closure(block.capture.is_some(), |sites| {
                let outer = std::mem::replace(&mut sites.is_async, true);
                sites.visit_block_mut(&mut block.block);
                sites.is_async = outer;
            }),
            Expr::Unsafe(block) => {
                let outer = std::mem::replace(&mut self.needs_direct_calls, true);
                self.visit_block_mut(&mut block.block);
                self.needs_direct_calls = outer;
            }
            Expr::Return(syn::ExprReturn { expr: Some(result), .. })
                if self.reports_return && self.closures.is_empty() =>
            {
                let entry = local("entry");
                self.visit(result, Use::Value);
                **result = Expr::Verbatim(quote!(__overdub::leave(#result, #entry)));
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

/// What a renamed callee may have been called.
fn originals(name: &str, flags: u8) -> TokenStream {
    declarations(|all| {
        let originals = all.originals(name).filter(|_| flags & flag::RENAMED != 0);
        quote!(&[#(__overdub::Namesake(#originals, "", __overdub::Takes::Value)),*])
    })
}

/// A site as an expression. The parentheses have the user's span, without which a let chain is of the wrong edition.
fn placed(span: Span, site: TokenStream, attributes: &[Attribute], used: Use) -> Expr {
    Expr::Verbatim(match used {
        Use::Borrowed => quote_spanned!(span=> #(#attributes)* (#site,).0),
        _ => quote_spanned!(span=> #(#attributes)* (#site)),
    })
}

impl VisitMut for Sites<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.visit(expr, Use::Value);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let count = block.stmts.len();
        self.scoped(|sites| {
            for (place, statement) in block.stmts.iter_mut().enumerate() {
                match statement {
                    Stmt::Local(binding) => {
                        let pattern = if let Pat::Type(typed) = &binding.pat { &typed.pat } else { &binding.pat };
                        let is_moved = matches!(pattern, Pat::Ident(syn::PatIdent { by_ref: None, subpat: None, .. }));
                        if let Some(init) = &mut binding.init {
                            sites.visit(&mut init.expr, if is_moved { Use::Value } else { Use::Place });
                            init.diverge.iter_mut().for_each(|(_, otherwise)| sites.visit(otherwise, Use::Value));
                        }
                        sites.bind(&binding.pat);
                    }
                    Stmt::Expr(expr, end) => sites.visit(expr, if end.is_some() { Use::Statement } else { Use::Value }),
                    Stmt::Macro(invocation) => {
                        if let Some((span, site)) = sites.statement_invocation(&mut invocation.mac) {
                            let end = invocation.semi_token.or((place + 1 < count).then(Default::default));
                            *statement = Stmt::Expr(placed(span, site, &invocation.attrs, Use::Statement), end);
                        }
                    }
                    Stmt::Item(_) => {}
                }
            }
        });
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_attribute_mut(&mut self, _: &mut Attribute) {}
}
