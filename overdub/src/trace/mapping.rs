//! `vmap`, maps over trees, gathers and scatters.

use overdub_ir::{Error, ErrorKind, Primitive};

use super::control::rows_of;
use super::scope::{Bound, Kind, Step};
use super::{Traced, Tree};
use crate::Lazy;
use crate::array::{Integer, Number};

/// `function` of each row of the arrays in `along`, with its results stacked in rows again. It is traced once, and
/// becomes operations on whole arrays. What the closure captures is the same for each row.
#[track_caller]
pub fn vmap<X: Tree, Y: Tree>(along: X, function: impl FnOnce(X::Traced) -> Y) -> Y::Traced {
    vmap_over([Some(0)], 0, along, function)
}

/// [`vmap`] along chosen `axes`: one for all arrays in `along`, or one for each, where `None` passes an array whole. The
/// batch is axis `result_axis` of every result.
///
/// ```
/// use overdub::prelude::*;
/// use overdub::trace::{run, vmap_over};
///
/// let (a, x) = (Array::from([[1, 2], [3, 4]]), [1, 10]);
/// let by_column = run((&a, &x), |both| vmap_over([Some(1), None], 0, both, |(column, x)| column.matmul(x)))?;
/// assert_eq!(by_column, [31, 42]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[track_caller]
pub fn vmap_over<X: Tree, Y: Tree>(
    axes: impl AsRef<[Option<usize>]>,
    result_axis: usize,
    along: X,
    function: impl FnOnce(X::Traced) -> Y,
) -> Y::Traced {
    let step = Step::new();
    let (along, mut axes) = (step.bind(&along), axes.as_ref().to_vec());
    if ![1, along.nodes.len()].contains(&axes.len()) {
        let message =
            format!("{} axes are given for the {} arrays of {}", axes.len(), along.nodes.len(), along.structure);
        step.fail(Error::new(ErrorKind::Mismatch, message).with_help("give one for all, or one for each"));
    }
    axes.resize(along.nodes.len(), axes.first().copied().flatten());
    let (len, rows) = rows_of(&step, &along.structure, &axes);
    let body = step.close(if len == 0 { Kind::OpenLoop } else { Kind::Loop }, &rows, function);
    step.finish(&body.results, |block| {
        let first =
            |(&node, axis): (_, &Option<usize>)| axis.map_or(Ok(node), |axis| block.graph.move_axis(node, axis, 0));
        let mut operands = along.nodes.iter().zip(&axes).map(first).collect::<Result<Vec<_>, _>>()?;
        operands.extend(&body.captures);
        let inputs: Vec<bool> = (0..operands.len()).map(|place| matches!(axes.get(place), Some(Some(_)))).collect();
        let results = block.batch(&body.block, &operands, &inputs, &vec![true; body.block.outputs.len()], len)?;
        results.into_iter().map(|result| block.graph.move_axis(result, 0, result_axis)).collect()
    })
}

/// The tree whose arrays are `function` of the matching arrays of `trees`, as an optimiser's update is.
///
/// ```
/// use overdub::trace::{grad, map_arrays, run};
///
/// let (a, b) = run((1.0_f64, 2.0_f64), |point| {
///     let slopes = grad(&point, |(a, b)| a * b);
///     map_arrays([&point, &slopes], |[x, slope]| x - slope * 0.5_f64)
/// })?;
/// assert_eq!([a[0], b[0]], [0.0, 1.5]);
/// # Ok::<(), overdub::Error>(())
/// ```
#[track_caller]
pub fn map_arrays<'a, X: Tree, T: Primitive, const N: usize>(
    trees: [X; N],
    mut function: impl FnMut([Traced<T>; N]) -> Lazy<'a, T>,
) -> X::Traced {
    const { assert!(N > 0, "`map_arrays` needs a tree") };
    let step = Step::new();
    let trees = trees.each_ref().map(|tree| step.bind(tree));
    let (like, mut nodes) = (&trees[0].structure, Vec::new());
    let is_odd =
        |own: &&Bound| own.structure.tokens != like.tokens || own.structure.arrays().any(|array| array.0 != T::TYPE);
    if let Some(odd) = trees.iter().find(is_odd) {
        let message = format!("{} is not a tree of `{}` arrays that nests as {like} does", odd.structure, T::TYPE);
        step.fail(Error::new(ErrorKind::Mismatch, message));
    } else {
        for place in 0..like.types.len() {
            let arrays = trees.each_ref().map(|tree| Lazy::new(step.tracers(&[tree.nodes[place]]).remove(0).0));
            nodes.extend(step.bind(&function(arrays)).nodes);
        }
    }
    step.finish(like, |_| Ok(nodes))
}

/// The parts of `array` at `indices` along `axis`, whose place the axes of `indices` take. An index that is out of bounds
/// fails. With a single index it reads one row, as a loop needs.
#[track_caller]
pub fn gather<T: Primitive, I: Integer>(
    array: impl Tree<Traced = Traced<T>>,
    axis: usize,
    indices: impl Tree<Traced = Traced<I>>,
) -> Traced<T> {
    let step = Step::new();
    let (array, indices) = (step.bind(&array), step.bind(&indices));
    step.finish(&array.structure, |block| Ok(vec![block.graph.gather(array.nodes[0], axis, indices.nodes[0])?]))
}

/// `base`, with `values` added to the parts that [`gather`] would read. Values for one place add up.
#[track_caller]
pub fn scatter_add<T: Number, I: Integer>(
    base: impl Tree<Traced = Traced<T>>,
    axis: usize,
    indices: impl Tree<Traced = Traced<I>>,
    values: impl Tree<Traced = Traced<T>>,
) -> Traced<T> {
    let step = Step::new();
    let (base, others) = (step.bind(&base), step.bind(&(indices, values)).nodes);
    step.finish(&base.structure, |block| {
        Ok(vec![block.graph.scatter_add(base.nodes[0], axis, others[0], others[1])?])
    })
}
