//! `#[cfg]` on statements and match arms. A macro can't evaluate those, so it makes a body for each way they can fall.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, ExprMatch, Item, Stmt};

/// The most distinct conditions in one function. Any further one is refused.
const MAX_CONDITIONS: usize = 3;

struct Configurer {
    /// The conditions met so far.
    conditions: Vec<TokenStream>,
    /// A bit for each condition that is taken to hold.
    holding: usize,
}

/// Each body, with the `cfg` attribute under which it is the real one.
pub fn bodies(body: &Block) -> Vec<(TokenStream, Block)> {
    let mut configurer = Configurer { conditions: Vec::new(), holding: usize::MAX };
    configurer.visit_block_mut(&mut body.clone());
    let variant = |holding: usize| {
        let (conditions, mut body) = (configurer.conditions.clone(), body.clone());
        let terms = conditions.iter().enumerate().map(|(place, condition)| match holding >> place & 1 {
            1 => condition.clone(),
            _ => quote!(not(#condition)),
        });
        let attribute = quote!(#[cfg(all(#(#terms),*))]);
        Configurer { conditions, holding }.visit_block_mut(&mut body);
        (attribute, body)
    };
    (0..1 << configurer.conditions.len()).map(variant).collect()
}

impl Configurer {
    /// Whether code with these attributes is there. Those that were evaluated are removed.
    fn keeps(&mut self, attributes: &mut Vec<Attribute>) -> bool {
        let mut is_kept = true;
        attributes.retain(|attribute| {
            let Some(list) = attribute.meta.require_list().ok().filter(|list| list.path.is_ident("cfg")) else {
                return true;
            };
            let known = self.conditions.iter().position(|condition| condition.to_string() == list.tokens.to_string());
            let place = known.unwrap_or(self.conditions.len());
            if place == MAX_CONDITIONS {
                return true;
            }
            self.conditions.extend(known.is_none().then(|| list.tokens.clone()));
            is_kept &= self.holding >> place & 1 == 1;
            false
        });
        is_kept
    }

    fn keeps_statement(&mut self, statement: &mut Stmt) -> bool {
        macro_rules! attributes {
            ($expr:ident: $($variant:ident)*) => {
                match $expr {
                    $(syn::Expr::$variant(inner) => self.keeps(&mut inner.attrs),)*
                    _ => true,
                }
            };
        }
        match statement {
            Stmt::Local(local) => self.keeps(&mut local.attrs),
            Stmt::Macro(invocation) => self.keeps(&mut invocation.attrs),
            Stmt::Expr(expr, _) => {
                attributes!(expr: Block Call MethodCall Return If Match ForLoop While Loop Unsafe Macro)
            }
            Stmt::Item(_) => true,
        }
    }
}

impl VisitMut for Configurer {
    fn visit_block_mut(&mut self, block: &mut Block) {
        block.stmts.retain_mut(|statement| self.keeps_statement(statement));
        visit_mut::visit_block_mut(self, block);
    }

    fn visit_expr_match_mut(&mut self, choice: &mut ExprMatch) {
        choice.arms.retain_mut(|arm| self.keeps(&mut arm.attrs));
        visit_mut::visit_expr_match_mut(self, choice);
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}
