//! Branches and loops whose tests and counts are traced.

use std::sync::Arc;

use overdub_arrays::block::{ArrayType, Block, Flow, Scan};
use overdub_arrays::graph::NodeId;
use overdub_ir::{Error, ErrorKind, Result, Scalar};

use super::scope::{Closed, Kind, Step};
use super::{Structure, Traced, Tree};

fn check_test(step: &Step, test: &Structure) {
    if test.types != [ArrayType::new(Scalar::Bool, &[])] {
        let error = Error::new(ErrorKind::Mismatch, format!("a test is one `bool`, not a {test}"));
        step.fail(error.with_help("reduce it with `any` or `all`, or choose for each element with `select`"));
    }
}

/// The operands and the blocks of two closures that take `shared`, when each takes what either has captured.
fn joined(block: &Block, shared: &[NodeId], [a, b]: [&Closed; 2]) -> Result<(Vec<NodeId>, [Arc<Block>; 2])> {
    let operands = [shared, &a.captures, &b.captures].concat();
    let (types, middle) = (block.types(&operands), shared.len() + a.captures.len());
    let blocks =
        [a.block.rewired(&types, 0..middle)?, b.block.rewired(&types, (0..shared.len()).chain(middle..types.len()))?];
    Ok((operands, blocks))
}

/// Traced `if`: `then` of the operands if `test` holds, and else `otherwise`. Only that one runs, or can fail.
///
/// Both closures may also use any traced arrays around them.
#[track_caller]
pub fn cond<X: Tree, Y: Tree, Z: Tree<Traced = Y::Traced>>(
    test: impl Tree<Traced = Traced<bool>>,
    operands: X,
    then: impl FnOnce(X::Traced) -> Y,
    otherwise: impl FnOnce(X::Traced) -> Z,
) -> Y::Traced {
    let step = Step::new();
    let (test, operands) = (step.bind(&test), step.bind(&operands));
    check_test(&step, &test.structure);
    let then = step.close(Kind::Branch, &operands.structure, then);
    let otherwise = step.close(Kind::Branch, &operands.structure, otherwise);
    step.expect("the first branch gives", &then.results, "the second gives", &otherwise.results);
    step.finish(&then.results, |block| {
        let (operands, branches) = joined(block, &operands.nodes, [&then, &otherwise])?;
        block.control(Flow::If(branches), [test.nodes, operands].concat())
    })
}

#[track_caller]
fn any_while<X: Tree, T: Tree<Traced = Traced<bool>>, Y: Tree<Traced = X::Traced>>(
    most: Option<usize>,
    start: X,
    test: impl FnOnce(X::Traced) -> T,
    body: impl FnOnce(X::Traced) -> Y,
) -> X::Traced {
    let step = Step::new();
    let start = step.bind(&start);
    let test = step.close(Kind::Test, &start.structure, test);
    let body = step.close(Kind::OpenLoop, &start.structure, body);
    check_test(&step, &test.results);
    step.expect("the body gives", &body.results, "the loop starts with", &start.structure);
    step.finish(&start.structure, |block| {
        let (operands, [test, body]) = joined(block, &start.nodes, [&test, &body])?;
        match most {
            Some(_) => Ok(block.counting_while([&test, &body], &operands, most)?.split_off(1)),
            None => block.control(Flow::While { test, body, bound: None }, operands),
        }
    })
}

/// Traced `while`: from `start`, applies `body` for as long as `test` holds.
///
/// [`Trace::call`](super::Trace::call) can run its reverse, with a tape that is sized by the count of passes. IR and
/// StableHLO need that size beforehand, which [`while_at_most`] gives.
#[track_caller]
pub fn while_loop<X: Tree, T: Tree<Traced = Traced<bool>>, Y: Tree<Traced = X::Traced>>(
    start: X,
    test: impl FnOnce(X::Traced) -> T,
    body: impl FnOnce(X::Traced) -> Y,
) -> X::Traced {
    any_while(None, start, test, body)
}

/// A [`while_loop`] that fails if it needs more than `most` passes. Its reverse always takes as long as that many tests.
#[track_caller]
pub fn while_at_most<X: Tree, T: Tree<Traced = Traced<bool>>, Y: Tree<Traced = X::Traced>>(
    most: usize,
    start: X,
    test: impl FnOnce(X::Traced) -> T,
    body: impl FnOnce(X::Traced) -> Y,
) -> X::Traced {
    any_while(Some(most), start, test, body)
}

/// The length that the arrays of `tree` have along their `axes`, and the tree without those.
pub(super) fn rows_of(step: &Step, tree: &Structure, axes: &[Option<usize>]) -> (usize, Structure) {
    let mut lengths = Vec::new();
    let row = |(mut own, axis): (ArrayType, &Option<usize>)| {
        lengths.extend(axis.map(|axis| (axis < own.shape.len()).then(|| own.shape.remove(axis))));
        own
    };
    let rows = tree.with(tree.types.iter().cloned().zip(axes).map(row));
    let message = match lengths[..] {
        [Some(len), ..] if lengths.iter().all(|own| *own == Some(len)) => return (len, rows),
        [] => format!("{tree} has no array to go along"),
        _ if lengths.contains(&None) => format!("an array of {tree} lacks the axis that is mapped or scanned"),
        _ => format!("the arrays of {tree} differ in length along the axis that is mapped or scanned"),
    };
    step.fail(Error::new(ErrorKind::Mismatch, message).with_help("let the closure capture what is the same each time"));
    (0, rows)
}

#[track_caller]
fn any_scan<C: Tree, X: Tree, D: Tree<Traced = C::Traced>, Y: Tree>(
    length: Option<usize>,
    start: C,
    along: X,
    body: impl FnOnce(C::Traced, X::Traced) -> (D, Y),
) -> (C::Traced, Y::Traced) {
    let step = Step::new();
    let (start, along, mut next) = (step.bind(&start), step.bind(&along), Structure::default());
    let (length, rows) = match length {
        Some(length) => (length, along.structure.clone()),
        None => rows_of(&step, &along.structure, &vec![Some(0); along.nodes.len()]),
    };
    let kind = if length == 0 { Kind::OpenLoop } else { Kind::Loop };
    let body = step.close(kind, &Structure::tuple([&start.structure, &rows]), |(carried, row)| {
        let results = body(carried, row);
        next = step.bind(&results.0).structure;
        results
    });
    step.expect("the body carries", &next, "the loop starts with", &start.structure);
    let (carried, scanned) = (start.nodes.len(), along.nodes.len());
    let stacked =
        |(place, own): (usize, &ArrayType)| if place < carried { own.clone() } else { own.clone().stacked(length) };
    step.finish(&body.results.with(body.results.types.iter().enumerate().map(stacked)), |block| {
        let scan = Scan { body: body.block.clone(), length, carried, scanned, is_reversed: false };
        block.control(Flow::Scan(scan), [&start.nodes[..], &along.nodes, &body.captures].concat())
    })
}

/// Goes along the first axis of the arrays in `along`. `body` takes what is carried and one row of each, and gives what is
/// carried next and a row of each result. Returns what is carried last, and those results.
///
/// ```
/// use overdub::trace::{run, scan};
///
/// let (total, running) = run([1, 2, 3], |x| scan(0_i32, x, |sum, x| (&sum + &x, sum + x)))?;
/// assert!(total[0] == 6 && running == [1, 3, 6]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[track_caller]
pub fn scan<C: Tree, X: Tree, D: Tree<Traced = C::Traced>, Y: Tree>(
    start: C,
    along: X,
    body: impl FnOnce(C::Traced, X::Traced) -> (D, Y),
) -> (C::Traced, Y::Traced) {
    any_scan(None, start, along, body)
}

/// Applies `body` to `start`, `count` times. It is traced once.
#[track_caller]
pub fn repeat<C: Tree, D: Tree<Traced = C::Traced>>(
    count: usize,
    start: C,
    body: impl FnOnce(C::Traced) -> D,
) -> C::Traced {
    any_scan(Some(count), start, (), |carried, ()| (body(carried), ())).0
}
