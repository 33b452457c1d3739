//! Passes with a bug each, which show that the comparison finds bugs.

use overdub::ir::{Copier, Inst, Module, Overflow, Values};
use overdub::{Op, Pass, Result};

/// A pass that gets one kind of op wrong.
pub struct Planted {
    /// What it does wrong.
    pub name: &'static str,
    rewrite: fn(&Copier<'_>, Op) -> Option<Values>,
}

/// Each needs a different part of the transcript, or a different kind of input, to be seen.
pub const PLANTED: &[Planted] = &[
    Planted {
        name: "`<` includes equality",
        rewrite: |copier, op| if let Op::Lt(a, b) = op { Some(copier.builder().push(Op::Le(a, b))) } else { None },
    },
    Planted {
        name: "sums never overflow",
        rewrite: |copier, op| {
            copier.builder().set_overflow(Overflow::Wrap);
            matches!(op, Op::Add(..)).then(|| copier.builder().push(op))
        },
    },
    Planted { name: "stores are lost", rewrite: |_, op| matches!(op, Op::Store(..)).then(Values::new) },
    Planted {
        name: "host calls run twice",
        rewrite: |copier, op| {
            matches!(op, Op::Call(overdub::ir::Callee::Host(_), _)).then(|| copier.builder().push(op));
            None
        },
    },
    Planted {
        name: "division loses its line",
        rewrite: |copier, op| {
            matches!(op, Op::Div(..) | Op::Rem(..)).then(|| {
                copier.builder().set_location(None);
                copier.builder().push(op)
            })
        },
    },
];

impl Pass for Planted {
    fn name(&self) -> &str {
        self.name
    }

    fn run(&self, module: &Module) -> Result<Module> {
        Ok(module.map(|_, function| {
            function.transform(&mut |copier: &Copier<'_>, inst: Inst| {
                function.op(inst).regions().is_empty().then(|| (self.rewrite)(copier, copier.op(inst)))?
            })
        }))
    }
}
