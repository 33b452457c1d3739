//! The vectoriser: turns the body of a `For`, whose passes are independent apart from reductions,
//! into a restartable kernel, for any vector width.
//!
//! A kernel computes a block of iterations without side effects, and only then stores. A lane that needs scalar code,
//! because it would fail or takes a branch with no vector form, *exits*: the kernel stores the lanes before it and
//! returns its index. The scalar loop runs that iteration and starts the kernel again. Failures, rare IO and the slow
//! paths of math functions are all exact for that one reason.

mod access;
mod arithmetic;
mod bits;
mod chain;
mod convert;
pub mod graph;
pub mod launch;
mod lower;
mod obstacle;
pub mod reduction;
pub mod routine;
mod schedule;

use overdub_ir::{Function, Inst, Math, Op, Value};

use self::access::Addresses;
use self::graph::Body;
use self::launch::Access;
use crate::report::Obstacle;

/// A loop that can run as vector code.
pub struct VectorLoop {
    pub body: Body,
    /// The values from outside the loop, each with its first word among the kernel's arguments.
    pub captures: Vec<(Value, usize)>,
    pub accesses: Vec<Access>,
    pub word_count: usize,
    /// The branches of the user's that exit to scalar code.
    pub scalar_branches: Vec<Obstacle>,
}

/// Vectorises the loop `inst`, or says what prevents it.
pub fn vectorise(function: &Function, inst: Inst, math: Math) -> Result<VectorLoop, Obstacle> {
    let refuse = |reason| Err(Obstacle::new(reason, function.location(inst)));
    let Op::For { body, .. } = function.op(inst) else {
        return refuse("its count of passes is not known when it starts: it is a `while` or `loop`, or it exits early");
    };
    let addresses = Addresses::new(function, *body);
    if let Some(obstacle) = obstacle::in_region(function, &addresses, *body) {
        return Err(obstacle);
    }
    let chains = chain::find(function, &addresses, inst, math)?;
    // Narrow lanes hold twice the iterations, so they are used unless a 64-bit value is really computed.
    let narrow = lower::lower(function, &addresses, &chains, *body, 32)?;
    if narrow.body.fits_its_lanes() { Ok(narrow) } else { lower::lower(function, &addresses, &chains, *body, 64) }
}
