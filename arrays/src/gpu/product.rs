//! A matrix product in tiles. A block stages a slab of each factor in shared memory, and each thread keeps a small square
//! of the result in registers. Every element's terms are added in order, fused.

use overdub_ir::{Builder, Expr, Literal, Module, Scalar, Values};
use overdub_ptx::{BLOCK, Space, Threads};

use super::GpuKernel;
use super::address::Params;
use crate::plan::MatMul;

/// The side of a block's tile, and of a thread's square.
const TILE: usize = 64;
const SQUARE: usize = 4;
/// The terms in a slab.
const DEPTH: usize = 16;
/// A slab's lines are padded, so that those of neighbouring terms fall in different banks.
const LINE: usize = TILE + SQUARE;

struct Tile<'a> {
    params: &'a Params<'a>,
    product: &'a MatMul,
    /// The indices of the batch, and then those of the tile's first element.
    origin: Vec<Expr<'a>>,
}

impl GpuKernel {
    pub(crate) fn of_product(product: &MatMul) -> GpuKernel {
        let (ir, rank) = (Builder::new("product", []), product.shape.len());
        let params = Params::new(Threads::new(&ir), Scalar::U64);
        let (threads, side) = (&params.threads, |axis: usize| if axis + 2 < rank { 1 } else { TILE });
        let counts: Vec<u64> = (0..rank).map(|axis| product.shape[axis].div_ceil(side(axis)) as u64).collect();
        let (tiles, [first, step]) =
            (counts.iter().product(), [threads.block(), threads.blocks()].map(|own| own.cast(Scalar::U64)));
        threads.strided([first, params.number("tiles", 0, tiles), step], None, &[], |mut flat, _| {
            let mut origin = vec![flat; rank];
            for axis in (1..rank).rev() {
                let count = params.number("count", axis, counts[axis]);
                [flat, origin[axis]] = params.divide(axis, flat, tiles, count, Some(counts[axis]));
            }
            origin[0] = flat;
            let origin = origin.into_iter().enumerate().map(|(axis, index)| index * side(axis) as i128).collect();
            Tile { params: &params, product, origin }.compute();
            Values::new()
        });
        let words = params.into_words();
        GpuKernel { module: Module::new(ir.finish([])), words, threads: tiles.saturating_mul(BLOCK.into()) }
    }
}

impl<'a> Tile<'a> {
    /// The count of rows or columns.
    fn len(&self, side: usize) -> Expr<'a> {
        self.params.number("side", side, self.product.shape[self.origin.len() - 2 + side] as u64)
    }

    fn start(&self, side: usize) -> Expr<'a> {
        self.origin[self.origin.len() - 2 + side]
    }

    fn address(&self, matrix: usize, at: [Expr<'a>; 2]) -> Expr<'a> {
        let (place, batch) = (&self.product.places[matrix], self.origin.len() - 2);
        let index = self.params.linear(&place.address, Scalar::U64, |axis| {
            if axis < batch { self.origin[axis] } else { at[axis - batch] }
        });
        self.params.address(place.buffer, self.product.ty, &place.address, index)
    }

    /// Copies a factor's slab from term `first` on, with zeros past its edges. Neighbouring threads read neighbours.
    fn stage(&self, side: usize, slab: Expr<'a>, first: Expr<'a>, terms: Expr<'a>) {
        let (threads, ty, batch) = (&self.params.threads, self.product.ty, self.origin.len() - 2);
        let step = |axis| self.product.places[side].address.coefficient(batch + axis).unsigned_abs();
        let is_along_terms = step(1 - side) <= step(side);
        for part in 0..TILE * DEPTH / BLOCK as usize {
            let own = threads.thread() + (part * BLOCK as usize) as i128;
            let [term, line] = match is_along_terms {
                true => [own % DEPTH as i128, own / DEPTH as i128],
                false => [own / TILE as i128, own % TILE as i128],
            };
            let (summed, kept) = (first + term.cast(Scalar::U64), self.start(side) + line.cast(Scalar::U64));
            let at = if side == 0 { [kept, summed] } else { [summed, kept] };
            let load = || [threads.load(Space::ReadOnly, self.address(side, at), ty, 1)[0].id()];
            // The product of the two zeros is -0, which changes no sum.
            let zero = || [threads.ir.emit_literal(Literal::from_float(ty, [0.0, -0.0][side])).id()];
            let item = threads.ir.if_else(summed.lt(terms) & kept.lt(self.len(side)), load, zero)[0];
            threads.store(
                Space::Shared,
                slab + (term * LINE as i128 + line) * i128::from(ty.bytes()),
                &[threads.ir.value(item)],
            );
        }
    }

    fn compute(&self) {
        let (threads, ty) = (&self.params.threads, self.product.ty);
        let (ir, size, across) = (threads.ir, ty.bytes() as usize, (TILE / SQUARE) as i128);
        let slabs = [(); 2].map(|()| threads.shared((DEPTH * LINE * size) as u64));
        let corner = [threads.thread() / across, threads.thread() % across].map(|own| own * SQUARE as i128);
        let terms = self.params.number("terms", 0, self.product.summed as u64);
        let zeros = [ir.emit_literal(Literal::from_float(ty, -0.0)).id(); SQUARE * SQUARE];
        let sums = threads.strided([terms.like(0), terms, terms.like(DEPTH as i128)], None, &zeros, |first, sums| {
            (0..2).for_each(|side| self.stage(side, slabs[side], first, terms));
            threads.barrier();
            let sums = (0..DEPTH).fold(Values::from(sums), |sums, term| {
                let [rows, columns] = [0, 1].map(|side| {
                    let start = slabs[side] + corner[side] * size as i128;
                    let load = |item| {
                        threads.load(Space::Shared, start + ((term * LINE + item) * size) as i128, ty, 16 / size)
                    };
                    (0..SQUARE).step_by(16 / size).flat_map(load).collect::<Vec<_>>()
                });
                (0..sums.len()).map(|own| rows[own / SQUARE].mul_add(columns[own % SQUARE], sums[own]).id()).collect()
            });
            threads.barrier();
            sums
        });
        for (own, &sum) in sums.iter().enumerate() {
            let within = [own / SQUARE, own % SQUARE];
            let at = [0, 1].map(|side| self.start(side) + corner[side].cast(Scalar::U64) + within[side] as i128);
            let store = || {
                threads.store(Space::Global, self.address(2, at), &[ir.value(sum)]);
                []
            };
            ir.if_else(at[0].lt(self.len(0)) & at[1].lt(self.len(1)), store, || []);
        }
    }
}
