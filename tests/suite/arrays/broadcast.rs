//! Annotated functions over arrays.

use overdub::prelude::*;
use overdub::{ErrorKind, Options, Vectors};

use crate::support::backends::widths;

#[overdub]
fn axpy(a: f64, x: f64, y: f64) -> f64 {
    a * x + y
}

#[overdub]
fn is_large(x: f64) -> bool {
    if x > 995.0 {
        println!("large {x}");
    }
    x > 500.0
}

#[overdub]
fn share(is_large: bool, parts: u8) -> f32 {
    if is_large { (120 / parts) as f32 } else { 0.0 }
}

fn counting(length: usize) -> Vec<f64> {
    (0..length).map(|i| i as f64).collect()
}

#[test]
fn a_chain_is_one_vector_loop_with_no_temporaries() {
    let x = counting(1000);
    for &width in widths() {
        let inner = broadcast(axpy, (2.0, &x, 1.0));
        let chain = broadcast(axpy, (&inner, &x[..], broadcast(axpy, (-1.0, &inner, &x))))
            .options(Options::new().vectors(width));
        assert_eq!(
            chain.eval().unwrap(),
            x.iter().map(|&x| axpy(axpy(2.0, x, 1.0), x, axpy(-1.0, axpy(2.0, x, 1.0), x))).collect::<Vec<_>>()
        );
        let plan = chain.plan().unwrap();
        assert_eq!((plan.to_string().matches("axpy").count(), plan.temporary_bytes()), (3, 0));
        let [compiled] = plan.kernels() else { panic!("{plan}") };
        let [report] = compiled.loops() else { panic!("{:?}", compiled.loops()) };
        assert_eq!((report.vectors(), report.vector_passes()), (width, if width == Vectors::Off { 0 } else { 1000 }));
    }
}

#[test]
fn new_data_lengths_and_scalars_reuse_the_code() {
    let compiled = |a: f64, x: &[f64]| {
        let lazy = broadcast(axpy, (a, x, 0.0));
        assert_eq!(lazy.eval().unwrap()[1], a);
        lazy.plan().unwrap().kernels()[0].clone()
    };
    let (first, second) = (compiled(2.0, &counting(10)), compiled(-3.0, &counting(77)));
    assert!(std::ptr::eq(first.optimised(), second.optimised()));
}

#[test]
fn scalars_and_single_elements_stand_for_columns() {
    assert_eq!(broadcast(axpy, (2.0, &[3.0], &[1.0, 2.0])).eval().unwrap(), [7.0, 8.0]);
    assert_eq!(broadcast(axpy, (2.0, 3.0, 1.0)).value().unwrap(), 7.0);
    assert_eq!(broadcast(axpy, (&[2.0], &[], 1.0)).eval().unwrap(), []);
    let mut filled = [0.0; 3];
    broadcast(axpy, (2.0, &[3.0], 1.0)).eval_into(&mut filled).unwrap();
    assert_eq!(filled, [7.0; 3]);
}

#[test]
fn lengths_are_checked_before_anything_is_written() {
    let mut output = [9.0; 3];
    let error = broadcast(axpy, (1.0, &[1.0; 3], &[1.0; 4])).eval_into(&mut output).unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (
            ErrorKind::Mismatch,
            "axis 0 of operand 2 of `axpy` (shape [3]) has length 3, but axis 0 of operand 3 of `axpy` (shape [4]) has 4"
        )
    );
    assert_eq!(error.location().unwrap().file(), file!());
    let error = broadcast(axpy, (1.0, &[1.0; 2], 1.0)).eval_into(&mut output).unwrap_err();
    assert_eq!(
        (error.message(), output),
        ("axis 0 of the array (shape [2]) has length 2, but axis 0 of the output (shape [3]) has 3", [9.0; 3])
    );
}

#[test]
fn sliced_io_comes_in_row_order_up_to_a_failing_row() {
    let (x, mut parts) = (counting(1000), vec![4_u8; 1000]);
    parts[998] = 0;
    for &width in widths() {
        let chain = broadcast(share, (broadcast(is_large, &x), &parts)).options(Options::new().vectors(width));
        let (mut output, mut text) = (vec![-1.0; 1000], Vec::new());
        let mut error = chain.slice_io().eval_into(&mut output).unwrap_err();
        error.take_io().unwrap().write_to(&mut text).unwrap();
        assert_eq!(
            (error.message(), &text[..]),
            ("attempt to divide by zero", &b"large 996\nlarge 997\nlarge 998\n"[..])
        );
        assert_eq!([output[0], output[997], output[998]], [0.0, 30.0, -1.0]);
    }
}

#[test]
fn a_transformed_program_broadcasts() {
    let subtract = Rewrite::new("subtract", |op, ir| if let Op::Add(a, b) = op { Some(ir.value(a) - b) } else { None });
    assert_eq!(
        reflect(axpy).unwrap().apply(subtract).unwrap().broadcast((2.0, &[1.0, 2.0], 1.0)).eval().unwrap(),
        [1.0, 3.0]
    );
}

#[test]
fn a_long_chain_needs_no_stack() {
    let x = counting(40);
    let chain = (0..2000).fold(broadcast(axpy, (1.0, &x, 0.0)), |chain, _| broadcast(axpy, (1.0, chain, 1.0)));
    assert_eq!(chain.eval().unwrap()[39], 2039.0);
}

#[test]
fn a_closure_is_refused_where_it_is_broadcast() {
    let (error, line) = (broadcast(|x: f64| x, &[1.0]).eval().unwrap_err(), line!());
    assert_eq!(
        (error.help(), error.location().unwrap().line()),
        (Some("pass an annotated function by its name"), line)
    );
}

#[overdub]
fn noisy(x: i32) -> i32 {
    print!("{x} ");
    x
}

#[test]
fn io_happens_once_for_each_element_in_order() {
    let printed = |array: Lazy<'_, i32>| {
        let mut text = Vec::new();
        let schedule = Schedule::new().threads(4);
        array.schedule(schedule).slice_io().eval().unwrap().1.write_to(&mut text).unwrap();
        String::from_utf8(text).unwrap()
    };
    let grid = Array::from([[1, 2], [3, 4]]);
    let (row, all) = (broadcast(noisy, &[7, 8]), broadcast(noisy, &grid));
    assert_eq!(printed(&grid + &row), "7 8 ");
    assert_eq!(printed(&all * &all + all.transpose()), "1 2 3 4 ");
    assert_eq!(printed(all.transpose()), "1 2 3 4 ");
    assert_eq!(printed(all.sum_over(0)), "1 2 3 4 ");
    assert_eq!(printed(broadcast(noisy, lazy(5).broadcast_to([3]))), "5 5 5 ");
    assert_eq!(printed(broadcast(noisy, &[1, 2]) + broadcast(noisy, &[1, 2])), "1 1 2 2 ");
}

fn nested_total(x: f64) -> f64 {
    (lazy(&[1.0, 2.0]) * x).sum().value().unwrap()
}

#[overdub]
fn through_the_host(x: f64) -> f64 {
    nested_total(x)
}

#[test]
fn a_host_call_may_evaluate_arrays_too() {
    assert_eq!(broadcast(through_the_host, &[1.0, 10.0]).eval().unwrap(), [3.0, 30.0]);
}

#[overdub]
fn centred<'a>(x: Lazy<'a, f64>) -> Lazy<'a, f64> {
    &x - x.mean_over(overdub::array::keep(1))
}

#[test]
fn an_annotated_function_takes_and_returns_lazy_arrays() {
    let x = Array::from([[1.0, 3.0], [10.0, 20.0]]);
    let doubled = centred(x.lazy()) * 2.0;
    assert_eq!(doubled.eval().unwrap(), Array::from([[-2.0, 2.0], [-10.0, 10.0]]));
    assert_eq!(doubled.plan().unwrap().kernels().len(), 1);
}
