//! Copies an array that vectors would read across its rows, if they would do so many times.

use super::Memory;
use crate::nest::{Levels, Nest, Store, Term, TermId};

/// A copy pays if each element is read this often.
const FEWEST_READS: f64 = 8.0;

pub fn is_worth_packing(nest: &Nest, levels: &Levels, load: TermId, memory: &Memory) -> bool {
    let Term::Load(access, None) = &nest.body.terms[load].0 else { return false };
    let (vars, source) = (levels.free(load), memory.buffers[access.buffer].len as f64);
    let is_whole = access.computed.is_empty() && vars.iter().all(|&var| nest.body.limits[var].is_none());
    let size = nest.volume(vars);
    is_whole && size <= 4.0 * source && nest.evaluations(levels, load) >= FEWEST_READS * size
}

/// Makes the first such load in `nest` read a copy, and returns the nest that makes it.
pub fn split_off_copy(nest: &mut Nest, memory: &mut Memory) -> Option<Nest> {
    let (levels, vector_vars) = (nest.levels(), nest.body.vector_vars());
    let (id, along) = nest.body.loads().find_map(|(id, access)| {
        let &along = levels.chain(levels.level(id)).iter().rfind(|var| vector_vars.contains(var))?;
        let jumps = nest.affines[access.address].coefficient(along).unsigned_abs() > 1 && nest.extents[along] >= 8;
        (jumps && is_worth_packing(nest, &levels, id, memory)).then_some((id, along))
    })?;
    let mut vars = levels.free(id);
    vars.sort_by_key(|&var| var == along);
    let buffer = memory.temporary(nest.body.terms[id].1, nest.volume(vars.iter().copied()) as usize);
    let access = nest.new_access(buffer, nest.row_major(&vars));
    let mut copy = nest.clone();
    nest.body.terms[id].0 = Term::Load(access.clone(), None);
    (copy.body.outer, copy.body.checks) = (vars, Vec::new());
    copy.body.stores = vec![Store { access, value: id, accumulates: false }];
    Some(copy)
}
