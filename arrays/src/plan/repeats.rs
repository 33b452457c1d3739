//! Takes out of a nest the loops that its final order would run again and again.
//!
//! Fusion judged them under the default order, which a schedule or the strides of a sum may have changed.

use super::Memory;
use crate::nest::{Access, Levels, Nest, Store, Term, TermId};

/// A term that is computed this many times for each of its values is stored.
const FEWEST_REPEATS: f64 = 4.0;

/// Makes the outermost such reduction or row a temporary array, and returns the nest that fills it.
pub fn split_off_repeated(nest: &mut Nest, memory: &mut Memory) -> Option<Nest> {
    let levels = nest.levels();
    let largest = memory.buffers.iter().map(|buffer| buffer.len).max().unwrap_or(0) as f64;
    let &id = levels.live.iter().rfind(|&&id| {
        let values = nest.volume(levels.free(id));
        let is_repeated = nest.evaluations(&levels, id) >= FEWEST_REPEATS * values;
        !nest.body.terms[id].0.loops().is_empty() && is_repeated && values <= 4.0 * largest
    })?;
    Some(split_off(nest, &levels, id, memory))
}

/// Makes a term a temporary array, and returns the nest that fills it.
pub fn split_off(nest: &mut Nest, levels: &Levels, id: TermId, memory: &mut Memory) -> Nest {
    let (mut earlier, mut vars, (term, ty)) = (nest.clone(), levels.free(id), nest.body.terms[id].clone());
    let value = match term {
        Term::Row { var, value, .. } => {
            vars.push(var);
            value
        }
        _ => id,
    };
    let (buffer, address) = (memory.temporary(ty, nest.volume(vars.iter().copied()) as usize), nest.row_major(&vars));
    if let Term::Row { var, .. } = term {
        let start = address.clone().plus(-address.coefficient(var), &crate::Affine::variable(var));
        for &load in &levels.live {
            if let Term::Load(Access { address: column, .. }, row) = nest.body.terms[load].0
                && row == Some(id)
            {
                let element = start.clone().plus(1, &nest.affines[column]);
                nest.body.terms[load].0 = Term::Load(nest.new_access(buffer, element), None);
            }
        }
    } else {
        nest.body.terms[id].0 = Term::Load(nest.new_access(buffer, address.clone()), None);
    }
    (earlier.body.outer, earlier.body.checks) = (vars, Vec::new());
    earlier.body.stores = vec![Store { access: earlier.new_access(buffer, address), value, accumulates: false }];
    earlier
}
