//! Building the IR of a kernel.

use std::cell::Cell;

use overdub_ir::{Builder, Expr, Scalar, Type, Value, Values};

use crate::intrinsic::{Intrinsic, Space};
use crate::layout::leaves;

pub const WARP: u32 = 32;
/// The most threads in a block.
pub const BLOCK: u32 = 256;

/// Adds the GPU's own ops to a builder whose function has no parameters.
pub struct Threads<'ir> {
    pub ir: &'ir Builder,
    words: Cell<usize>,
}

impl<'ir> Threads<'ir> {
    pub fn new(ir: &'ir Builder) -> Self {
        Threads { ir, words: Cell::new(0) }
    }

    /// The kernel's next parameter. A launch gives one word for each of its leaves.
    pub fn param(&self, ty: impl Into<Type>) -> Expr<'ir> {
        let ty = ty.into();
        let first = self.words.replace(self.words.get() + leaves(&ty).len());
        self.param_at(first, ty)
    }

    /// The parameter at a word, for a caller that counts them itself. It may be asked for again.
    pub fn param_at(&self, word: usize, ty: Type) -> Expr<'ir> {
        Intrinsic::Param(word).value(self.ir, &[], ty)
    }

    pub fn words(&self) -> usize {
        self.words.get()
    }

    fn special(&self, name: &'static str) -> Expr<'ir> {
        Intrinsic::Special(name).value(self.ir, &[], Scalar::U32)
    }

    /// The thread's number in its block, a `u32` as the next four are.
    pub fn thread(&self) -> Expr<'ir> {
        self.special("%tid.x")
    }

    pub fn block(&self) -> Expr<'ir> {
        self.special("%ctaid.x")
    }

    pub fn blocks(&self) -> Expr<'ir> {
        self.special("%nctaid.x")
    }

    /// The thread's number in the grid.
    pub fn global_thread(&self) -> Expr<'ir> {
        self.block() * self.special("%ntid.x") + self.thread()
    }

    pub fn global_threads(&self) -> Expr<'ir> {
        self.blocks() * self.special("%ntid.x")
    }

    pub fn load(&self, space: Space, address: Expr<'_>, ty: Scalar, count: usize) -> Vec<Expr<'ir>> {
        let values = Intrinsic::Load(space).call(self.ir, &[address.id()], vec![ty.into(); count]);
        values.into_iter().map(|value| self.ir.value(value)).collect()
    }

    pub fn store(&self, space: Space, address: Expr<'_>, values: &[Expr<'_>]) {
        let operands: Values = [address.id()].into_iter().chain(values.iter().map(|value| value.id())).collect();
        Intrinsic::Store(space).call(self.ir, &operands, []);
    }

    /// Of a number of 32 or 64 bits, in global memory.
    pub fn atomic_add(&self, address: Expr<'_>, value: Expr<'_>) -> Expr<'ir> {
        Intrinsic::AtomicAdd.value(self.ir, &[address.id(), value.id()], self.ir.ty(value.id()))
    }

    /// Of `u64`s, by a divisor that is known not to be zero.
    pub fn divide(&self, dividend: Expr<'_>, divisor: Expr<'_>) -> Expr<'ir> {
        Intrinsic::Divide.value(self.ir, &[dividend.id(), divisor.id()], Scalar::U64)
    }

    pub fn barrier(&self) {
        Intrinsic::Barrier.call(self.ir, &[], []);
    }

    /// The address of `bytes` that the block shares, aligned to 16.
    pub fn shared(&self, bytes: u64) -> Expr<'ir> {
        Intrinsic::Shared(bytes).value(self.ir, &[], Scalar::U32)
    }

    /// Runs `body` for `first`, `first + step` and so on, below `end`. It takes the carried values and gives the next.
    ///
    /// A failure in a pass is recorded at `origin` plus its index, and ends the loop for this thread alone.
    pub fn strided(
        &self,
        [first, end, step]: [Expr<'ir>; 3],
        origin: Option<Expr<'ir>>,
        carried: &[Value],
        body: impl FnOnce(Expr<'ir>, &[Value]) -> Values,
    ) -> Values {
        let ir = self.ir;
        let pass = |params: &[Value]| {
            let (index, carried) = (ir.value(params[0]), &params[1..]);
            let advance = || {
                let carried = body(index, carried);
                ir.set_location(None);
                ir.set_overflow(Default::default());
                let next = index + step;
                [next.lt(end).id(), next.id()].into_iter().chain(carried).collect::<Values>()
            };
            let position =
                |origin: Expr<'ir>| if ir.literal(origin.id()) == Some(0_u64.into()) { index } else { origin + index };
            let stop = || [ir.emit_literal(false).id()].into_iter().chain(params.iter().copied());
            let next = match origin {
                Some(origin) => {
                    ir.if_else(Intrinsic::Guard.value(ir, &[position(origin).id()], Type::BOOL), advance, stop)
                }
                None => advance(),
            };
            (next[0], Values::from(&next[1..]))
        };
        let run = || Values::from(&ir.repeat(&[&[first.id()], carried].concat(), pass)[1..]);
        ir.if_else(first.lt(end), run, || carried.iter().copied())
    }

    /// Combines the states of `lanes` neighbouring threads, a [`WARP`] or a [`BLOCK`], and gives the total to each.
    pub fn all_reduce(
        &self,
        lanes: u32,
        state: Vec<Expr<'ir>>,
        combine: impl Fn(&[Expr<'ir>], &[Expr<'ir>]) -> Vec<Expr<'ir>>,
    ) -> Vec<Expr<'ir>> {
        let ir = self.ir;
        let butterfly = |state: Vec<Expr<'ir>>, lanes: u32| {
            (0..lanes.ilog2()).rev().fold(state, |state, bit| {
                let swap = |own: &Expr<'_>| Intrinsic::Shuffle(1 << bit).value(ir, &[own.id()], ir.ty(own.id()));
                combine(&state, &state.iter().map(swap).collect::<Vec<_>>())
            })
        };
        let (state, warps) = (butterfly(state, WARP), lanes / WARP);
        if warps == 1 {
            return state;
        }
        let (thread, rooms) = (self.thread(), Vec::from_iter(state.iter().map(|_| self.shared(8 * u64::from(warps)))));
        let publish = || {
            for (&room, &own) in rooms.iter().zip(&state) {
                self.store(Space::Shared, room + thread / i128::from(WARP) * 8, &[own]);
            }
            []
        };
        ir.if_else((thread % i128::from(WARP)).eq(0), publish, || []);
        self.barrier();
        let fetch = |(&room, own): (&Expr<'ir>, &Expr<'ir>)| {
            self.load(
                Space::Shared,
                room + thread % i128::from(warps) * 8,
                own.scalar().expect("a state is scalars"),
                1,
            )[0]
        };
        let totals = rooms.iter().zip(&state).map(fetch).collect();
        // The next row may publish only once all have read.
        self.barrier();
        butterfly(totals, warps)
    }
}
