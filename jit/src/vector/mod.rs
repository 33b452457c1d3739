//! The vectoriser: turns the body of a `For`, whose passes are independent apart from reductions,
//! into a restartable kernel, for any vector width.
//!
//! A kernel computes a block of iterations without side effects, and only then stores. A lane that needs scalar code,
//! because it would fail or takes a branch with no vector form, *exits*: the kernel stores the lanes before it and
//! returns its index. The scalar loop runs that iteration and starts the kernel again. Failures, rare IO and the slow
//! paths of math functions are all exact for that one reason.

mod access;
pub mod arguments;
mod arithmetic;
mod bits;
pub mod body;
mod chain;
mod convert;
mod counted;
pub mod graph;
pub mod launch;
mod lower;
mod masks;
mod nesting;
mod obstacle;
pub mod reduction;
pub mod routine;
mod schedule;
pub mod sum;
pub mod template;

use overdub_ir::{Function, Inst, Math, Op, Value};

use self::access::Addresses;
pub use self::access::RING_LENGTHS;
use self::arguments::Arguments;
use self::body::Body;
use self::counted::{Counted, as_counted};
use self::graph::LaneOp;
use self::launch::Preparation;
use self::obstacle::Obstacles;
use crate::report::Obstacle;

/// A loop that can run as vector code.
pub struct VectorLoop {
    pub body: Body,
    pub arguments: Arguments,
    pub preparation: Preparation,
    pub word_count: usize,
    /// The loops that run in its lanes.
    pub inner_loops: Vec<Inst>,
    /// The branches of the user's that exit to scalar code.
    pub scalar_branches: Vec<Obstacle>,
}

/// How a kernel takes over passes of a `Loop`.
pub struct Takeover {
    /// The parameter of the body that counts, and its end.
    pub range: [Value; 2],
    /// The parameter of the body that each reduction is of. The others stay as they are.
    pub reduced: Vec<Value>,
}

/// Vectorises the loop `inst`, or says what prevents it. The arguments of a `Loop` may be parameters of its body.
pub fn vectorise(function: &Function, inst: Inst, math: Math) -> Result<(VectorLoop, Option<Takeover>), Obstacle> {
    let &Op::Loop { body, .. } = function.op(inst) else { return Ok((vectorise_for(function, inst, math, 32)?, None)) };
    let refusal = || {
        let reason = "it may end on any pass, and doesn't count up by one to a fixed end, or holds a loop or a call";
        Obstacle::new(reason, function.location(inst))
    };
    let Counted { module, sources, counter, end } = as_counted(function, inst, body).ok_or_else(refusal)?;
    let counted = module.entry();
    let source = |value| {
        sources[counted
            .params(counted.body())
            .iter()
            .position(|&param| param == value)
            .expect("the loop uses only parameters and constants")]
    };
    let carried =
        |&inst: &Inst| if let Op::For { carried, .. } = counted.op(inst) { Some((inst, carried)) } else { None };
    let (inst, carried) = counted.insts(counted.body()).iter().find_map(carried).ok_or_else(refusal)?;
    let mut vector_loop = vectorise_for(counted, inst, math, 32)?;
    vector_loop.arguments.rename(source);
    Ok((vector_loop, Some(Takeover { range: [counter, end], reduced: carried.iter().copied().map(source).collect() })))
}

fn vectorise_for(function: &Function, inst: Inst, math: Math, least_lane_bits: u32) -> Result<VectorLoop, Obstacle> {
    let body = function.op(inst).regions()[0];
    let addresses = Addresses::new(function, body);
    let obstacles = Obstacles::new(function, &addresses, body, math);
    if let Some(obstacle) = obstacles.in_region(body) {
        return Err(obstacle);
    }
    let chains = chain::find(function, &obstacles, inst, math)?;
    let lower = |lane_bits| lower::lower(function, (&addresses, &obstacles), &chains, body, lane_bits);
    // Narrow lanes hold twice the iterations, so they are used unless a 64-bit value is really computed.
    let narrow = lower(least_lane_bits)?;
    if narrow.body.has(|op| op == LaneOp::TooWide) { lower(64) } else { Ok(narrow) }
}
