//! The attributes of overdub. Use them through the `overdub` crate, whose hidden module the expansions refer to.

mod annotate;
mod context;
mod dispatch;
mod groups;
mod reflect;
mod surroundings;
mod tokens;

use proc_macro::TokenStream;

/// Makes a function visible to contexts, and available as IR.
///
/// It goes on a function, or on an `impl` block for all of its functions. `#[overdub(Ctx)]` also checks that `Ctx` is a
/// context. The function still builds and runs if it is outside the subset that has IR: asking for its IR gives the
/// error.
#[proc_macro_attribute]
pub fn overdub(arguments: TokenStream, item: TokenStream) -> TokenStream {
    or_error(item, |item| annotate::expand(arguments.into(), item))
}

/// Makes the type of an `impl` block a context.
///
/// `#[replace(path)]` on a function in the block replaces the calls of `path`. `passes = [..]` lists the passes that
/// annotated functions go through when they run under the context.
#[proc_macro_attribute]
pub fn context(arguments: TokenStream, item: TokenStream) -> TokenStream {
    or_error(item, |item| context::expand(arguments.into(), item))
}

/// On an error the item is emitted too, so that one mistake gives one message and editors keep working.
fn or_error(
    item: TokenStream,
    expand: impl FnOnce(proc_macro2::TokenStream) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    // Expansion recurses on the depth of expressions, with larger frames than rustc's own.
    const STACK: usize = 256 << 20;
    stacker::grow(STACK, || expand(item.clone().into()))
        .map_or_else(|error| [error.into_compile_error().into(), item].into_iter().collect(), Into::into)
}
