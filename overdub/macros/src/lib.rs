//! The attributes of overdub. Use them through the `overdub` crate, whose hidden module the expansions refer to.

mod annotate;
mod context;
mod crate_text;
mod derive;
mod dispatch;
mod groups;
mod hook;
mod plain;
mod reflect;
mod renamed;
mod settings;
mod surroundings;
mod tensor;
mod tokens;
mod tree;

use proc_macro::TokenStream;

/// Makes a function visible to contexts, and available as IR.
///
/// It goes on a function, or on an `impl` block, a trait or an inline `mod` for all of its functions. The function
/// still builds and runs if it is outside the subset that has IR: asking for its IR gives the error. It takes:
///
/// - Contexts, as in `#[overdub(A, B)]`, whose hooks are then compiled in. Any function serves any context.
/// - `skip`: leaves this item out of an annotated block or module.
/// - `unsafe(replace)`: lets contexts replace calls in a function that holds `unsafe`. You promise that it is sound
///   whatever those calls do.
/// - `instances(<f64, 3>, <Point, 2>)`: the generic arguments, those of the `impl` first, for which a generic function
///   has IR. With one type parameter, every scalar that meets its bounds is included.
/// - `derivative = path`: names the annotated function that gives its derivatives, as `docs/gradients.md` describes.
/// - `effect`: the function does IO and nothing else. Compiled code calls it on the host, and `slice_io` defers that.
/// - `no_ir`: compiled code calls the function on the host, and the build skips its reflection.
#[proc_macro_attribute]
pub fn overdub(arguments: TokenStream, item: TokenStream) -> TokenStream {
    or_error(item, |item| annotate::expand(arguments.into(), item))
}

/// Makes the type of an `impl` block a context.
///
/// Its functions become hooks by these attributes, which `docs/contexts.md` describes:
///
/// - `#[before]` and `#[after]` see every call, as a `&overdub::Call`. With a callee, they see its calls only.
/// - `#[replace(callee)]` has the callee's signature, and may end with a parameter `original` that is a `fn` of it.
/// - `#[descend]` takes a `&overdub::Call` of an annotated function, and returns whether the context applies inside it.
///
/// `passes = [..]` lists the passes that annotated functions go through when they run under the context.
#[proc_macro_attribute]
pub fn context(arguments: TokenStream, item: TokenStream) -> TokenStream {
    or_error(item, |item| context::expand(arguments.into(), item))
}

/// Lets annotated functions hold, take and return a struct or enum.
#[proc_macro_derive(Reflect, attributes(reflect))]
pub fn reflect(item: TokenStream) -> TokenStream {
    finished(derive::expand(item.into()))
}

/// Lets hooks see, take and return a type that has no lifetime parameter.
#[proc_macro_derive(Plain)]
pub fn plain(item: TokenStream) -> TokenStream {
    finished(plain::expand(item.into()))
}

/// Lets a struct go into and come out of traces. Its type parameters stand for its arrays.
#[proc_macro_derive(Tree)]
pub fn tree(item: TokenStream) -> TokenStream {
    finished(tree::expand(item.into()))
}

/// One statement of index notation, which `docs/index-notation.md` describes. Its names are Rust's variables and functions.
///
/// With `:=` it is a lazy array. With `=` or `+=` it is an `Evaluation` that writes into the array on the left.
#[proc_macro]
pub fn tensor(statement: TokenStream) -> TokenStream {
    finished(tensor::expand(statement.into()))
}

/// The derive for types of another crate, given that crate's name and their declarations.
#[doc(hidden)]
#[proc_macro]
pub fn reflect_foreign(declarations: TokenStream) -> TokenStream {
    finished(derive::expand_foreign(declarations.into()))
}

fn finished(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.map_or_else(syn::Error::into_compile_error, renamed::with_crate_name).into()
}

/// On an error the item is emitted too, so that one mistake gives one message and editors keep working.
fn or_error(
    item: TokenStream,
    expand: impl FnOnce(proc_macro2::TokenStream) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    // Expansion recurses on the depth of expressions, with larger frames than rustc's own.
    const STACK: usize = 256 << 20;
    stacker::grow(STACK, || expand(item.clone().into()).map(renamed::with_crate_name))
        .map_or_else(|error| [error.into_compile_error().into(), item].into_iter().collect(), Into::into)
}
