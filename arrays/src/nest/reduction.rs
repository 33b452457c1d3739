//! The loops of a reduction. Their order is written out in the IR, so no back end or vector width can change a result.

use overdub_ir::{Expr, Literal, Op, Scalar, Values};

use super::Reduction;
use super::emit::Emitter;
use crate::Reducer;

/// A partial result: a value, and for `argmin` and `argmax` its position.
type State<'a> = Vec<Expr<'a>>;

/// How many partial results take terms in turn: two of the widest vectors.
pub fn stripes(ty: Scalar) -> usize {
    if ty.bytes() == 8 { 16 } else { 32 }
}

pub fn identity(reducer: Reducer, ty: Scalar) -> Literal {
    match reducer {
        Reducer::Product | Reducer::All => Literal::from_int(ty, 1),
        Reducer::Min | Reducer::ArgMin => Literal::from_float(ty, f64::INFINITY),
        Reducer::Max | Reducer::ArgMax => Literal::from_float(ty, f64::NEG_INFINITY),
        _ if ty.is_float() => Literal::from_float(ty, -0.0),
        _ => Literal::from_int(ty, 0),
    }
}

fn is_float(value: Expr<'_>) -> bool {
    value.scalar().is_some_and(Scalar::is_float)
}

/// Whether `new` is more extreme than `old`, if neither is NaN.
fn passes<'a>(reducer: Reducer, new: Expr<'a>, old: Expr<'a>) -> Expr<'a> {
    if matches!(reducer, Reducer::Min | Reducer::ArgMin) { new.lt(old) } else { old.lt(new) }
}

/// The same, where NaN is the most extreme of all.
fn beats<'a>(reducer: Reducer, new: Expr<'a>, old: Expr<'a>) -> Expr<'a> {
    let passes = passes(reducer, new, old);
    if is_float(new) { passes | new.ne(new) & old.eq(old) } else { passes }
}

/// Takes `new` into `old`. Its position is the later one, unless `is_unordered`.
pub fn combine<'a>(reducer: Reducer, old: &[Expr<'a>], new: &[Expr<'a>], is_unordered: bool) -> State<'a> {
    let (a, b) = (old[0], new[0]);
    vec![match reducer {
        Reducer::Sum | Reducer::Mean => a + b,
        Reducer::Product => a * b,
        Reducer::Any => a | b,
        Reducer::All => a & b,
        Reducer::Min | Reducer::Max if is_float(a) => b.ne(b).select(b, passes(reducer, b, a).select(b, a)),
        Reducer::Min => a.min(b),
        Reducer::Max => a.max(b),
        Reducer::ArgMin | Reducer::ArgMax => {
            let mut wins = beats(reducer, b, a);
            if is_unordered {
                wins = wins | !beats(reducer, a, b) & new[1].lt(old[1]);
            }
            return vec![wins.select(b, a), wins.select(new[1], old[1])];
        }
    }]
}

/// The parts `first`, `first + step` and so on, below `count`, with the upper half folded into the lower until one is left.
fn fold<'a>(reducer: Reducer, first: usize, step: usize, count: usize, get: &dyn Fn(usize) -> State<'a>) -> State<'a> {
    if step == count {
        return get(first);
    }
    let [low, high] = [first, first + step].map(|first| fold(reducer, first, 2 * step, count, get));
    combine(reducer, &low, &high, true)
}

impl Reduction {
    /// Integers give the same in any order, so the vectoriser chooses theirs.
    pub(super) fn is_striped(&self, ty: Scalar) -> bool {
        self.is_along && (ty.is_float() || self.position.is_some())
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn reduce(&mut self, reduction: &Reduction) -> Expr<'a> {
        let (ir, reducer, ty) = (self.ir, reduction.reducer, self.ty(reduction.value));
        // A position stays zero only if every term is the identity, and then the first is right.
        let initial = [identity(reducer, ty)].into_iter().chain(reduction.position.map(|_| 0_u64.into()));
        let initial: State = initial.map(|literal| ir.emit_literal(literal)).collect();
        let term = |emitter: &Self| -> State<'a> {
            let position = reduction.position.map(|position| emitter.value(position).cast(Scalar::INDEX));
            [emitter.value(reduction.value)].into_iter().chain(position).collect()
        };
        if !reduction.is_striped(ty) {
            let ids = |state: State| state.into_iter().map(Expr::id).collect::<Values>();
            let results = self.loops(&reduction.vars, ids(initial), &|emitter, carried| {
                let old: State = carried.into_iter().map(|value| ir.value(value)).collect();
                ids(combine(reducer, &old, &term(emitter), false))
            });
            return ir.value(results[results.len() - 1]);
        }
        let count = stripes(ty);
        let len = ir.emit_literal(count as u64).id();
        let buffers: State = initial.iter().map(|value| ir.emit(Op::Alloc(value.id(), len))).collect();
        let rings: State = buffers.iter().map(|buffer| buffer.view()).collect();
        let stripe = |place: Expr<'a>| -> State<'a> { rings.iter().map(|ring| ring.load(place)).collect() };
        self.loops(&reduction.vars, Values::new(), &|emitter, carried| {
            let place = emitter.innermost_counter() & (count as i128 - 1);
            let new = combine(reducer, &stripe(place), &term(emitter), false);
            rings.iter().zip(new).for_each(|(ring, value)| ring.store(place, value));
            carried
        });
        // Storing each quarter's total keeps the back end from loading all stripes first, which spills them.
        let stripe_at = |place: usize| stripe(ir.emit_literal(place as u64));
        let quarter = |first: usize| {
            let total = fold(reducer, first, 4, count, &stripe_at);
            rings.iter().zip(&total).for_each(|(ring, &value)| ring.store(ir.emit_literal(first as u64), value));
            total
        };
        let total = fold(reducer, 0, 1, 4, &quarter);
        buffers.iter().for_each(|buffer| drop(ir.push(Op::Drop(buffer.id()))));
        total[total.len() - 1]
    }
}
