//! `vmap`, and how it composes with derivatives and broadcasts.

use overdub::prelude::*;

use super::functions::Point;
use crate::support::snapshot;

#[overdub]
fn residual(weights: &[f64], features: &[f64], target: f64) -> f64 {
    (weights.iter().zip(features).map(|(w, x)| w * x).sum::<f64>() - target).powi(2)
}

#[overdub]
fn cube(x: f64, scale: f64) -> f64 {
    scale * x * x * x
}

#[overdub]
fn spread(point: Point, mut row: Vec<f64>, grid: &Array<f64>) -> (Point, Vec<f64>, Array<f64>) {
    row.truncate(point.id as usize);
    row.push(point.y);
    (Point { y: grid[[0, 1]], ..point }, row, grid.clone())
}

#[overdub]
fn label(x: f64, name: String) -> String {
    format!("{name}{x}")
}

fn array(shape: &[usize], elements: &[f64]) -> Array<f64> {
    Array::from_vec(shape, elements.to_vec()).unwrap()
}

#[test]
fn vmap_and_grad_compose_in_both_orders() {
    let (weights, features, targets) = ([1.0, 2.0], array(&[3, 2], &[1.0, 0.0, 0.0, 1.0, 2.0, 2.0]), [0.0, 0.0, 1.0]);
    let program = reflect(residual).unwrap();
    let each = program.value_and_grad(Wrt::<0>).unwrap().vmap((Same, Each, Each)).unwrap();
    let expected = (vec![1.0, 4.0, 25.0], array(&[3, 2], &[2.0, 0.0, 0.0, 4.0, 20.0, 20.0]));
    assert_eq!(each.jit().unwrap().call(&weights, &features, &targets).unwrap(), expected);
    assert_eq!(each.interpret().unwrap().call(&weights, &features, &targets).unwrap(), expected);

    let batch = program.vmap((Same, Each, Each)).unwrap();
    assert_eq!(
        batch.jacobian(Wrt::<0>).unwrap().jit().unwrap().call(&weights, &features, &targets).unwrap(),
        expected.1
    );
    let total = batch.vjp((Wrt::<0>, Wrt::<1>)).unwrap().jit().unwrap();
    let by_features = array(&[3, 2], &[2.0, 4.0, 4.0, 8.0, 10.0, 20.0]);
    assert_eq!(total.call(&weights, &features, &targets, vec![1.0; 3]).unwrap().1, (vec![22.0, 24.0], by_features));
}

#[test]
fn a_gradient_of_scalars_maps_and_broadcasts_as_vector_code() {
    let slope = reflect(cube).unwrap().grad(Wrt::<0>).unwrap();
    let x: Vec<f64> = (0..200).map(f64::from).collect();
    let expected: Vec<f64> = x.iter().map(|x| 6.0 * x * x).collect();
    assert_eq!(slope.broadcast((&x, 2.0)).eval().unwrap().into_vec(), expected);
    let mapped = slope
        .vmap((Each, Same))
        .unwrap()
        .jit_with(overdub::Options::new().vectors(overdub::Vectors::widest()))
        .unwrap();
    assert_eq!(mapped.call(&x, 2.0).unwrap(), expected);
    assert!(mapped.loops()[0].vector_passes() > 0);
    let table = reflect(cube).unwrap().vmap((Each, Same)).unwrap().vmap((Same, Each)).unwrap().jit().unwrap();
    assert_eq!(table.call(&[1.0, 2.0], &[1.0, 10.0]).unwrap(), array(&[2, 2], &[1.0, 8.0, 10.0, 80.0]));
}

#[test]
fn structs_vecs_and_arrays_are_batched() {
    let points = [Point { id: 1, x: 0.5, y: 7.0 }, Point { id: 1, x: 1.5, y: 8.0 }];
    let grids = array(&[2, 1, 2], &[1.0, 2.0, 3.0, 4.0]);
    let mapped = vmap(spread, (Each, Same, Each)).unwrap();
    let (moved, rows, copies) = mapped.call(&points, vec![5.0, 6.0], &grids).unwrap();
    assert_eq!(moved, [Point { y: 2.0, ..points[0] }, Point { y: 4.0, ..points[1] }]);
    assert_eq!((rows, &copies), (array(&[2, 2], &[5.0, 7.0, 5.0, 8.0]), &grids));
    assert_eq!(mapped.call(&[], vec![], &array(&[0, 1, 2], &[])).unwrap().1.shape(), [0, 0]);

    let errors = [
        mapped.call(&points[..1], vec![], &grids).unwrap_err(),
        mapped.call(&[points[0], Point { id: 0, ..points[0] }], vec![5.0], &grids).unwrap_err(),
        mapped.call(&points, vec![], &array(&[], &[1.0])).unwrap_err(),
        vmap(cube, (Same, Same)).unwrap_err(),
        reflect(label).unwrap().apply(overdub::passes::Vmap::new(["x"])).unwrap_err(),
    ];
    snapshot("batch_errors", errors.map(|error| error.to_string()).join("\n\n"));
}

#[test]
fn a_batch_of_slices_has_two_axes() {
    let mapped = vmap(residual, (Same, Each, Same)).unwrap();
    for shape in [&[4][..], &[1, 2, 2]] {
        let error = mapped.call(&[1.0, 2.0], &array(shape, &[1.0; 4]), 0.0).unwrap_err();
        assert_eq!(error.message(), "a batch of slices is not an array with two axes");
    }
}

#[test]
fn a_tangent_or_a_seed_has_the_shape_of_its_array() {
    #[overdub]
    fn doubled(scale: f64, grid: &Array<f64>) -> (f64, Array<f64>) {
        let mut result = grid.clone();
        result[[0, 1]] *= scale;
        (scale, result)
    }
    let (program, [wide, tall]) = (reflect(doubled).unwrap(), [[2, 3], [3, 2]].map(|shape| array(&shape, &[1.0; 6])));
    let (forward, backward) =
        (program.jvp(Wrt::<1>).unwrap().jit().unwrap(), program.vjp(Wrt::<1>).unwrap().jit().unwrap());
    assert_eq!(forward.call(2.0, &wide, &wide).unwrap().1.1[[0, 1]], 2.0);
    assert_eq!(backward.call(2.0, &wide, (0.0, wide.clone())).unwrap().1[[0, 1]], 2.0);
    assert_eq!(forward.call(2.0, &wide, &tall).unwrap_err().message(), "a tangent's shape is not that of its argument");
    assert_eq!(
        backward.call(2.0, &wide, (0.0, tall)).unwrap_err().message(),
        "a seed's shape is not that of its result"
    );
}
