//! Finds where each index is reduced, and the mistakes that show without any arrays.

use crate::{ExprId, IndexId, Kind, Mistake, Mode, Reducer, Statement};

/// Sums each term of `root` over the indices that are in it, outside any reducer, and not on the left.
pub fn sum_terms(statement: &mut Statement, root: ExprId) {
    let mut pending = vec![root];
    while let Some(id) = pending.pop() {
        let expr = &statement.exprs[id];
        match expr.kind {
            Kind::Op("add" | "sub") if !expr.is_parenthesised => pending.extend(&expr.args),
            _ => statement.exprs[id].reduces = own_indices(statement, id, &[]),
        }
    }
}

/// The indices in `root`, outside any reducer, that are neither on the left nor `bound`.
fn own_indices(statement: &Statement, root: ExprId, bound: &[IndexId]) -> Vec<IndexId> {
    let (mut own, mut pending) = (Vec::new(), vec![root]);
    while let Some(id) = pending.pop() {
        match statement.exprs[id].kind {
            Kind::Index(index) if !statement.indices[index].is_free && !bound.contains(&index) => own.push(index),
            Kind::Reduce(_) => {}
            _ => pending.extend(&statement.exprs[id].args),
        }
    }
    own.sort_unstable();
    own.dedup();
    own
}

pub fn resolve(statement: &mut Statement) -> Result<(), Mistake> {
    check_boundaries(statement)?;
    check_left(statement)?;
    check_ranges(statement)?;
    bind_reducers(statement)
}

fn bind_reducers(statement: &mut Statement) -> Result<(), Mistake> {
    let mut pending = vec![(statement.right, Vec::new())];
    while let Some((id, mut bound)) = pending.pop() {
        if let Kind::Reduce(reducer) = statement.exprs[id].kind {
            let own = own_indices(statement, statement.exprs[id].args[0], &bound);
            let (name, span) = (reducer.name(), &statement.exprs[id].span);
            if own.is_empty() {
                return Err(Mistake::new(format!("this `{name}` has no index to reduce"), span)
                    .help("it takes the indices that are not on the left, beside it, or only in a reducer inside it"));
            }
            if own.len() > 1 && matches!(reducer, Reducer::ArgMin | Reducer::ArgMax) {
                return Err(Mistake::new(
                    format!("`{name}` gives the value of one index, but has {}", own.len()),
                    span,
                ));
            }
            statement.exprs[id].reduces = own;
        }
        bound.extend(&statement.exprs[id].reduces);
        pending.extend(statement.exprs[id].args.iter().map(|&arg| (arg, bound.clone())));
    }
    Ok(())
}

fn check_boundaries(statement: &Statement) -> Result<(), Mistake> {
    let mut is_subscript = vec![false; statement.exprs.len()];
    for (id, expr) in statement.exprs.iter().enumerate().rev() {
        match expr.kind {
            Kind::Element(_) => expr.args.iter().for_each(|&arg| is_subscript[arg] = true),
            Kind::Boundary(_) if !is_subscript[id] => {
                return Err(Mistake::new(
                    "`mod`, `clamp` and `pad` go around a whole subscript on the right",
                    &expr.span,
                )
                .help("write `a[mod(i + 1)]`; on values, use `%`, `min` and `max`"));
            }
            Kind::Boundary(_) => expr.args[1..].iter().try_for_each(|&margin| check_constant(statement, margin))?,
            _ => {}
        }
    }
    Ok(())
}

fn check_constant(statement: &Statement, root: ExprId) -> Result<(), Mistake> {
    let is_constant =
        |kind: &Kind| matches!(kind, Kind::Int(_) | Kind::Size(_) | Kind::Op("add" | "sub" | "mul" | "neg"));
    match statement.exprs[statement.subtree(root)].iter().find(|expr| !is_constant(&expr.kind)) {
        Some(expr) => Err(Mistake::new("only integers, variables, `+`, `-` and `*` can stand here", &expr.span)),
        None => Ok(()),
    }
}

fn check_left(statement: &Statement) -> Result<(), Mistake> {
    for subscript in &statement.left {
        for expr in &statement.exprs[statement.subtree(subscript.expr)] {
            let is_linear = matches!(
                expr.kind,
                Kind::Int(_) | Kind::Size(_) | Kind::Index(_) | Kind::Op("add" | "sub" | "mul" | "neg")
            );
            if matches!(expr.kind, Kind::Reduce(_)) {
                return Err(Mistake::new("a reducer can't be on the left", &expr.span));
            }
            if !is_linear && (statement.mode == Mode::Define || subscript.is_rebased) {
                return Err(Mistake::new("the extent of this subscript depends on its values", &expr.span)
                    .help("make the array first, and write into it with `=` or `+=`"));
            }
        }
    }
    Ok(())
}

fn check_ranges(statement: &Statement) -> Result<(), Mistake> {
    let elements = statement.exprs.iter().filter(|expr| matches!(expr.kind, Kind::Element(_)));
    let on_the_left = statement.left.iter().filter(|_| statement.target.is_some()).map(|subscript| subscript.expr);
    let subscripts = elements.flat_map(|element| element.args.iter().copied()).chain(on_the_left);
    let mut is_subscript = vec![false; statement.indices.len()];
    subscripts.flat_map(|expr| statement.indices_in(expr)).for_each(|index| is_subscript[index] = true);
    for (index, is_subscript) in statement.indices.iter().zip(is_subscript) {
        match index.range {
            Some(bounds) => bounds.into_iter().try_for_each(|bound| check_constant(statement, bound))?,
            None if is_subscript => {}
            None => return Err(index.lacks_range()),
        }
    }
    Ok(())
}

impl crate::Index {
    pub fn lacks_range(&self) -> Mistake {
        Mistake::new(format!("no array gives the range of `{}`", self.name), &self.span)
            .help(format!("write it after the statement, as in `, {} in 0..10`", self.name))
    }
}
