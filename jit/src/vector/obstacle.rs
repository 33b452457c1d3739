//! What has no vector form. Everything that passes here can be lowered.

use std::collections::HashMap;

use overdub_ir::{Callee, Function, Inst, Math, Op, Region, Scalar, Value};

use super::access::{Address, Addresses};
use super::nesting;
use crate::report::Obstacle;

/// Judges the parts of one loop's body.
pub struct Obstacles<'a> {
    function: &'a Function,
    addresses: &'a Addresses<'a>,
    refused_loops: HashMap<Inst, &'static str>,
}

impl<'a> Obstacles<'a> {
    pub fn new(function: &'a Function, addresses: &'a Addresses<'a>, body: Region, math: Math) -> Self {
        Obstacles { function, addresses, refused_loops: nesting::refusals(function, addresses, body, math) }
    }

    /// For each arm of an `If`, whether it stays in vector code.
    pub fn vector_arms(&self, condition: Value, arms: [Region; 2]) -> [bool; 2] {
        match self.function.is_unlikely(condition) {
            true => [false, true],
            false => arms.map(|arm| self.in_region(arm).is_none()),
        }
    }

    /// The first thing in `region` that every pass through it meets and that vector code can't do.
    pub fn in_region(&self, region: Region) -> Option<Obstacle> {
        let function = self.function;
        function.insts(region).iter().find_map(|&inst| match *function.op(inst) {
            Op::Subview(..) | Op::Share(_) if self.addresses.window(function.results(inst)[0]).is_some() => None,
            _ if let Some(&reason) = self.refused_loops.get(&inst) => {
                Some(Obstacle::new(reason, function.location(inst)))
            }
            Op::Load(..) if function.scalar(function.results(inst)[0]).is_none() => {
                let reason = "it reads a slice of tuples, structs or arrays; keep each field in a slice of its own";
                Some(Obstacle::new(reason, function.location(inst)))
            }
            _ if function.results(inst).iter().any(|&result| function.scalar(result).is_none()) => {
                Some(Obstacle::new("it makes a slice, tuple or buffer on each pass", function.location(inst)))
            }
            // One arm can be left to scalar code, but not both.
            Op::If(condition, then, otherwise) => {
                self.in_region(otherwise).filter(|_| function.is_unlikely(condition) || self.in_region(then).is_some())
            }
            Op::For { body, .. } | Op::Loop { body, .. } => self.in_region(body),
            _ => self.reason(inst).map(|reason| Obstacle::new(reason, function.location(inst))),
        })
    }

    fn reason(&self, inst: Inst) -> Option<String> {
        let (function, addresses, op) = (self.function, self.addresses, self.function.op(inst));
        let is_small = |view| function.ty(view).element().is_some_and(|element| element.size() < 4);
        Some(match *op {
            Op::Const(_) => return None,
            Op::Cast(value, to) if to != Scalar::Char || function.scalar(value) == Some(Scalar::U8) => return None,
            Op::Assert(..) => return None,
            Op::Len(view) if addresses.window(view).is_some() => return None,
            Op::Load(view, index) => match addresses.place(view, index) {
                None => "it chooses a slice on each pass".into(),
                Some((_, Address::Scattered)) if is_small(view) => {
                    "it reads elements of under 4 bytes at scattered places".into()
                }
                Some(_) => return None,
            },
            Op::Store(_, _, value) if function.scalar(value).is_none() => "it stores a tuple".into(),
            Op::Store(view, index, _) => match addresses.place(view, index) {
                None => "it chooses a slice on each pass".into(),
                Some((_, address)) if address.can_be_written() => return None,
                Some(_) => {
                    "it writes at an index that is not the counter plus a fixed amount, so passes may collide".into()
                }
            },
            Op::MulHigh(a, _) if function.ty(a).size() == 8 => "a 128-bit product has no vector form".into(),
            Op::Rem(a, _) if function.scalar(a).is_some_and(Scalar::is_float) => {
                "`%` on floats has no vector form".into()
            }
            Op::Push(..) => "it appends to a buffer, as `push`, `filter(..).collect()` and deferred IO do".into(),
            Op::Call(Callee::Host(ref host), _) => format!("it calls `{}`, which runs on the host", host.name()),
            Op::Call(..) => "it calls a function that is recursive or too large to inline".into(),
            _ => match op.scalar() {
                Some(op) if op.is_math() => format!("std's `{}` has no vector form; use `Math::Accurate`", op.name()),
                Some(_) => return None,
                None => format!("`{}` has no vector form here", op.name()),
            },
        })
    }
}
