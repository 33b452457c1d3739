//! Chooses the loops of each reduction, and splits the long ones into blocks.
//!
//! These choices fix how a sum is rounded, so they look only at shapes and strides.

use overdub_ir::Scalar;

use super::Memory;
use super::packing::is_worth_packing;
use crate::nest::{Levels, Nest, Reduction, Store, Term, TermId, Var};
use crate::schedule::TILE;
use crate::{Affine, Reducer};

/// Fewer terms than this are not worth the folding of stripes.
const FEWEST_ALONG: usize = 32;
/// Fewer results than this don't fill a vector.
const FEWEST_ACROSS: usize = 8;
/// The most terms in a block.
const BLOCK: usize = 16_384;
/// The most rows in a block that is summed down its columns. A prefetcher can follow about this many.
const ROWS_IN_BLOCK: usize = 16;

fn reduction(nest: &Nest, id: TermId) -> Option<Reduction> {
    if let Term::Reduce(reduction) = &nest.body.terms[id].0 { Some(reduction.clone()) } else { None }
}

/// The loads that jump when `var` steps.
fn strided_loads(nest: &Nest, levels: &Levels, var: Var) -> Vec<TermId> {
    let jumps = |(id, access): (TermId, &crate::nest::Access)| {
        let is_gathered = access.computed.iter().any(|index| levels.depends_on(index.0, var));
        (is_gathered || nest.affines[access.address].coefficient(var).unsigned_abs() > 1).then_some(id)
    };
    nest.body.loads().filter_map(jumps).collect()
}

pub fn arrange(nest: &mut Nest, memory: &Memory) {
    let is_ordered = nest.body.has_effects();
    for id in nest.body.live().into_iter().rev() {
        let Some(mut reduction) = reduction(nest, id) else { continue };
        if reduction.position.is_none() && !is_ordered {
            let reach = |var| -> f64 {
                nest.body
                    .loads()
                    .map(|(_, access)| nest.affines[access.address].coefficient(var).unsigned_abs() as f64)
                    .sum()
            };
            reduction.vars.sort_by(|&a, &b| reach(b).total_cmp(&reach(a)));
        }
        reduction.vars = nest.coalesced(&reduction.vars);
        nest.body.terms[id].0 = Term::Reduce(reduction.clone());
        reduction.is_along = is_better_along(nest, id, &reduction, memory);
        nest.body.terms[id].0 = Term::Reduce(reduction);
    }
}

fn is_better_along(nest: &Nest, id: TermId, reduction: &Reduction, memory: &Memory) -> bool {
    let levels = &nest.levels();
    let Some(&inner) = reduction.vars.last().filter(|&&inner| nest.extents[inner] >= FEWEST_ALONG) else {
        return false;
    };
    let has_rows = |var| levels.terms_at(Some(var)).any(|id| matches!(nest.body.terms[id].0, Term::Row { .. }));
    let is_scattered = |var| {
        let steps_by_one = |store: &Store| nest.affines[store.access.address].coefficient(var).unsigned_abs() == 1;
        nest.body.outer.contains(&var) && !nest.body.stores.iter().all(steps_by_one)
    };
    let Some(outer) = levels.level(id).filter(|&var| {
        nest.body.vector_vars().contains(&var)
            && nest.extents[var] >= FEWEST_ACROSS
            && !has_rows(var)
            && !is_scattered(var)
    }) else {
        return true;
    };
    let is_own = |load: &TermId| reduction.vars.iter().any(|&var| levels.depends_on(*load, var));
    let jumps = |var| {
        let loads = strided_loads(nest, levels, var).into_iter().filter(is_own);
        loads.filter(|&load| !is_worth_packing(nest, levels, load, memory)).count()
    };
    jumps(inner) < jumps(outer)
}

/// The innermost variable, if blocks should be tiles, since a load runs down the columns of a wide matrix.
fn transposed_var(nest: &Nest, reduction: &Reduction, block: usize) -> Option<Var> {
    let &[.., outer, inner] = &reduction.vars[..] else { return None };
    let step = |address: usize, var| nest.affines[address].coefficient(var).unsigned_abs();
    let is_transposed =
        nest.body.loads().any(|(_, access)| step(access.address, outer) == 1 && step(access.address, inner) >= 16);
    let is_large = nest.extents[inner] > TILE[1] && nest.extents[outer] > block / TILE[1];
    (is_transposed && is_large && block == BLOCK && reduction.is_along && reduction.position.is_none()).then_some(inner)
}

/// Makes `var` run over one block of `len` passes, and returns the variable that counts the blocks.
fn cut(nest: &mut Nest, var: Var, len: usize) -> Var {
    let whole = std::mem::replace(&mut nest.extents[var], len);
    let counter = nest.new_var(whole.div_ceil(len));
    let step = |own| Affine::variable(own).plus(if own == var { len as i64 } else { 0 }, &Affine::variable(counter));
    nest.affines = nest.affines.iter().map(|affine| affine.substitute(step)).collect();
    let left = Affine::constant(whole as i64).plus(-(len as i64), &Affine::variable(counter));
    nest.body.limits[var] = Some(nest.new_affine(left));
    counter
}

/// Takes the first long reduction out of `nest`, but for the last step, and returns the nest that reduces each block.
pub fn split_off_blocks(nest: &mut Nest, memory: &mut Memory) -> Option<Nest> {
    let levels = nest.levels();
    let (id, reduction, block) = levels.live.iter().find_map(|&id| {
        let reduction =
            reduction(nest, id).filter(|own| own.vars.iter().all(|&var| nest.body.limits[var].is_none()))?;
        let (level, terms) = (levels.level(id), nest.volume(reduction.vars.iter().copied()));
        let largest = nest.body.loads().map(|(_, access)| memory.buffers[access.buffer].len).max().unwrap_or(0);
        let reads_once = nest.evaluations(&levels, id) * terms <= largest as f64;
        let block = match level {
            Some(var) if !reduction.is_along && reads_once => (BLOCK / 4 / nest.extents[var]).max(ROWS_IN_BLOCK),
            _ => BLOCK,
        };
        let is_outermost = level.is_none_or(|var| nest.body.outer.contains(&var));
        (is_outermost && terms > 2.0 * block as f64).then_some((id, reduction, block))
    })?;

    let mut blocks = nest.clone();
    let strips = transposed_var(nest, &reduction, block).map(|inner| cut(&mut blocks, inner, TILE[1]));
    let terms_from = |place: usize| blocks.volume(reduction.vars[place..].iter().copied());
    let place =
        (0..reduction.vars.len()).rfind(|&place| terms_from(place) > block as f64).expect("the reduction is long");
    let len = block / terms_from(place + 1) as usize;
    let counter = cut(&mut blocks, reduction.vars[place], len);

    // The partial results lie as the terms did: side by side if vectors ran along them.
    let (free, counters) = (levels.free(id), [&reduction.vars[..place], &[counter], strips.as_slice()].concat());
    let arranged =
        |counters: &[Var]| if reduction.is_along { [&free, counters].concat() } else { [counters, &free].concat() };
    let count = blocks.volume(counters.iter().copied()) as usize;
    let last = nest.new_var(count);
    (blocks.body.outer, blocks.body.stores, blocks.body.checks) = (arranged(&counters), Vec::new(), Vec::new());
    let partial = Reduction { vars: reduction.vars[place..].to_vec(), ..reduction };
    let extreme = match reduction.reducer {
        Reducer::ArgMin => Reducer::Min,
        Reducer::ArgMax => Reducer::Max,
        other => other,
    };
    let mut parts =
        vec![(Reduction { reducer: extreme, position: None, ..partial.clone() }, nest.body.terms[reduction.value].1)];
    parts.extend(reduction.position.map(|_| (partial, Scalar::INDEX)));
    let total = id + parts.len();
    for (part, ty) in parts.into_iter().rev() {
        let buffer = memory.temporary(ty, blocks.volume(blocks.body.outer.iter().copied()) as usize);
        let store = Store {
            access: blocks.new_access(buffer, blocks.row_major(&blocks.body.outer)),
            value: blocks.body.terms.len(),
            accumulates: false,
        };
        blocks.body.terms.push((Term::Reduce(part), ty));
        blocks.body.stores.push(store);
        let access = nest.new_access(buffer, nest.row_major(&arranged(&[last])));
        nest.insert_term(id, Term::Load(access, None), ty);
    }
    let (position, is_along) = (reduction.position.map(|_| id + 1), reduction.is_along && count >= FEWEST_ALONG);
    nest.body.terms[total].0 =
        Term::Reduce(Reduction { reducer: reduction.reducer, vars: vec![last], value: id, position, is_along });
    Some(blocks)
}
