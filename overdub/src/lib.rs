//! Annotate ordinary Rust functions, transform them with passes, and run them as vector code.
//!
//! ```
//! # #[cfg(feature = "jit")] {
//! use overdub::overdub;
//!
//! #[overdub]
//! fn damp(x: &[f64], y: &mut [f64]) {
//!     for i in 0..x.len() {
//!         y[i] = (-x[i]).exp() * x[i].sin();
//!     }
//! }
//!
//! let (x, mut y) = (vec![0.5; 1000], vec![0.0; 1000]);
//! let fast = overdub::jit(damp)?;
//! fast.call(&x, &mut y)?;
//! println!("{}", fast.loops()[0]);
//! # }
//! # Ok::<(), overdub::Error>(())
//! ```
//!
//! - [`jit`] compiles a function, and [`reflect`] gives its IR as a [`Program`], to which passes apply.
//! - [`slice_io`] moves a function's printing into a callback.
//! - [`Lazy`] arrays, [`broadcast`] and [`tensor!`] fuse whole-array code into loops. [`mod@array`] has the rest.
//! - A [`Context`] observes and replaces calls inside annotated functions, and can carry passes. [`contexts`] has
//!   ready-made ones.
//! - A pass is a [`Rewrite`], a [`Pass`] or a [`ModulePass`]. [`passes`] has the built-in ones, and [`ir`] what they work on.
//! - [`grad`], [`value_and_grad`] and [`vmap`] transform annotated functions, and [`mod@trace`] does so for closures on arrays.
//! - [`expression`] takes formulas at run time, and [`graph`] keeps values that are recomputed as their inputs change.
//! - [`gpu`] gives PTX and launches it, [`stablehlo`] exports to XLA, and [`viewer`] draws what was done.
//!
//! Every failure is an [`Error`], with its line and often a remedy. The folder `docs` of the repository has a page for each topic.
//!
//! # Safety
//! No safe call, context or pass can cause undefined behaviour, **provided that your own `unsafe` code doesn't rely on
//! what an annotated function does**. A context can replace any annotated function, and a pass can change it. The
//! calls in a function that holds `unsafe` are only observed, unless it has `#[overdub(unsafe(replace))]`.

// The derive names this crate, and is used in it.
extern crate self as overdub;

mod analysis;
pub mod array;
pub mod autodiff;
#[cfg(feature = "jit")]
mod cache;
mod context;
pub mod contexts;
mod data;
#[cfg(feature = "jit")]
pub mod expression;
pub mod gpu;
#[cfg(feature = "jit")]
pub mod graph;
#[cfg(feature = "jit")]
mod handle;
mod link;
mod program;
pub mod random;
mod reflect;
mod signature;
#[cfg(feature = "jit")]
mod sliced;
mod split;
#[cfg(feature = "jit")]
pub mod stablehlo;
#[cfg(feature = "jit")]
pub mod trace;
#[cfg(feature = "jit")]
pub mod viewer;

pub use analysis::BackwardSlice;
pub use array::Array;
#[cfg(feature = "jit")]
pub use array::{Lazy, Schedule, broadcast, lazy};
pub use autodiff::{Each, Same, Wrt, stop_gradient};
#[cfg(feature = "jit")]
pub use autodiff::{grad, hessian, jacobian, jvp, value_and_grad, vjp, vmap};
pub use context::Context;
pub use context::call::{Call, CallKind, CallLocation};
pub use context::plain::Plain;
pub use context::stack::outside;
pub use context::value::Value;
pub use data::Reflect;
#[cfg(feature = "jit")]
pub use handle::{Jit, jit};
pub use overdub_ir as ir;
pub use overdub_ir::{Callback, Error, ErrorKind, HostCall, Location, Math, ModulePass, Op, Pass, Result, Rewrite};
#[cfg(feature = "jit")]
pub use overdub_jit::{Disassembly, LoopReport, MachineInstruction, MachineRoutine, Obstacle, Options, Vectors};
#[cfg(feature = "jit")]
pub use overdub_macros::tensor;
pub use overdub_macros::{Plain, Reflect, context, overdub};
pub use overdub_passes as passes;
pub use overdub_passes::{Criterion, ForwardSlice, Listing, SplitMode};
pub use program::{Interpreter, Program, reflect};
pub use random::Random;
pub use signature::{Arg, Func, Ret, Signature, Untyped};
#[cfg(feature = "jit")]
pub use sliced::{Sliced, slice_io};
pub use split::Halves;

/// The names that most uses need.
pub mod prelude {
    pub use crate::passes::{Fuse, Specialise};
    pub use crate::{Array, Context, Criterion, ModulePass, Op, Pass, Reflect, Rewrite, SplitMode, overdub, reflect};
    pub use crate::{Each, Math, Random, Same, Wrt, stop_gradient};
    #[cfg(feature = "jit")]
    pub use crate::{Lazy, Options, Schedule, broadcast, jit, lazy, slice_io, tensor};
    #[cfg(feature = "jit")]
    pub use crate::{grad, hessian, jacobian, jvp, value_and_grad, vjp, vmap};
}

/// What the attributes expand to. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use linkme;
    // A `no_std` crate can't name it.
    pub use std;

    #[cfg(feature = "jit")]
    pub use crate::array::expansion as tensor;
    pub use crate::data::arguments::Arguments;
    pub use crate::data::ty::{HostTy, Shape, Ty, Variant};
    pub use crate::data::{Concrete, Implements, Lacks, Referent, Sink, Source, fill_in_order, lend_whole, total};
    pub use crate::reflect::registry::{Candidate, DEFINITIONS, Definition, Instances, Role, Unfit};
    pub use crate::reflect::syntax;
    pub use crate::reflect::thunk::{self as operators, operands};
    pub use crate::reflect::witness::*;

    /// What sites and contexts call.
    #[allow(missing_docs)]
    pub mod dispatch {
        pub use std::marker::PhantomData;

        pub use crate::context::call::{ENTRIES, Site, bit, key};
        pub use crate::context::compiled::{Crossing, InCompiledCode, NotCrossing, Signature};
        pub use crate::context::dispatch::{Checked, Dispatch, Dynamic, Named, is_on, is_sole};
        pub use crate::context::entry::{Entry, Unattended, body, leave, outline};
        pub use crate::context::hooks::{Hooks, Loan, Offer, is_repeat, observes, replaces};
        pub use crate::context::owned::*;
        pub use crate::context::plan::Plan;
        pub use crate::context::stack::Home;
        pub use crate::context::tap::*;
        pub use crate::context::target::{Callable, Spelling, Target};
        pub use crate::context::value::{Unknown, Value};
        pub use crate::reflect::syntax::{Namesake, Takes};
        pub use crate::reflect::witness::{Unshadowed, dead, place_of, probe, slot, value_of};

        pub fn is_context<C: crate::Context>() {}
    }

    /// The traits whose methods tell types apart by the order of method lookup.
    pub mod gates {
        pub use crate::reflect::thunk::{HasThunk as _, LacksThunk as _};
        pub use crate::reflect::witness::{
            IsConcrete as _, IsParameter as _, IsSettled as _, Reflected as _, SeenOther as _, SeenReal as _,
            Unreflected as _,
        };
        #[cfg(feature = "num")]
        pub use crate::reflect::witness::{IsFloat as _, IsFloatInFilter as _, IsFloatReference as _};
    }
}
