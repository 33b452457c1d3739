//! Index notation, as a macro and as text.

use overdub::ErrorKind;
use overdub::array::Notation;
use overdub::prelude::*;

use super::{every_schedule, in_pool, refusal};

#[test]
fn each_term_is_summed_over_its_own_indices() {
    let (a, b, d) = (Array::from([[1, 2], [3, 4]]), Array::from([[5, 6], [7, 8]]), [10, 20]);
    assert_eq!(tensor!(c[i, j] := a[i, k] * b[k, j] + d[j]).eval().unwrap(), Array::from([[29, 42], [53, 70]]));
    assert_eq!(tensor!(c[i, j] := (a[i, k] * b[k, j] + d[j])).eval().unwrap(), Array::from([[39, 62], [63, 90]]));
    assert_eq!(tensor!(trace := a[i, i]).value().unwrap(), 5);
    assert_eq!(tensor!(diagonal[i, i] := d[i]).eval().unwrap(), Array::from([[10, 0], [0, 20]]));
    let a = [1, 2, 3];
    assert_eq!(tensor!(s := a[i] * a[i] + 5).value().unwrap(), 19);
    assert_eq!(tensor!(s := 5 - a[i] - a[j]).value().unwrap(), -7);
}

#[test]
fn strided_and_shifted_indices_get_the_range_that_fits() {
    let a = [1, 3, 5, 9, 100];
    assert_eq!(tensor!(b[i] := (a[2 * i] + a[2 * i + 1]) / 2).eval().unwrap(), [2, 7]);
    assert_eq!(tensor!(b[i] := a[4 - i]).eval().unwrap(), [100, 9, 5, 3, 1]);
    let (taps, by) = ([1, -1], 3_usize);
    assert_eq!(tensor!(b[i] := a[i + p] * taps[p]).eval().unwrap(), [-2, -2, -4, -91]);
    assert_eq!(tensor!(b[i] := a[i + p] * taps[p] + a[i]).eval().unwrap(), [-1, 1, 1, -82]);
    assert_eq!(
        tensor!(b[i] := a[i + $by]).eval().err().unwrap().message(),
        "`i` runs over -3..2, but axis 0 of the new array `b` starts at 0"
    );
    assert_eq!(tensor!(b[i] := a[i + $by], i in 0..by - 1).eval().unwrap(), [9, 100]);
    assert_eq!(tensor!(b[i] := a[i + 9] + a[i]).eval().unwrap(), []);
}

#[test]
fn a_result_that_would_not_start_at_zero_is_refused_with_the_fix() {
    let a = [1, 4, 9, 16];
    let error = tensor!(d[i] := a[i + 1] - a[i - 1]).eval().unwrap_err();
    assert_eq!(error.location().unwrap().line(), line!() - 1);
    assert_eq!(error.message(), "`i` runs over 1..3, but axis 0 of the new array `d` starts at 0");
    assert_eq!(error.help(), Some("write `i - 1` or `i + _` on the left, or assign to an existing array with `=`"));
    assert_eq!(tensor!(d[i - 1] := a[i + 1] - a[i - 1]).eval().unwrap(), [8, 12]);
    assert_eq!(tensor!(d[i + _] := a[i + 1] - a[i - 1]).eval().unwrap(), [8, 12]);
    let mut d = [-1; 4];
    tensor!(d[i] = a[i + 1] - a[i - 1]).eval().unwrap();
    assert_eq!(d, [-1, 8, 12, -1]);
    tensor!(d[i] = d[i - 1]).eval().unwrap();
    assert_eq!(d, [-1, -1, 8, 12]);
}

#[test]
fn plain_indices_must_agree() {
    let (a, b) = ([1, 2, 3], [10, 20, 30, 40]);
    assert_eq!(
        refusal(tensor!(c[i] := a[i] + b[i]).eval()),
        "`i` runs over axis 0 of `a`, of length 3, and over axis 0 of `b`, of length 4"
    );
    assert_eq!(tensor!(c[i] := a[i] + b[i + 2]).eval().unwrap(), [31, 42]);
    assert_eq!(tensor!(c[i] := a[i] + b[i], i in 0..=1).eval().unwrap(), [11, 22]);
    assert_eq!(refusal(tensor!(c[i] := a[i], i in 0..4).eval()), "`i` runs over 0..4, but axis 0 of `a` has length 3");
    assert_eq!(refusal(tensor!(c[i] := a[i, i]).eval()), "`a` has the shape [3], but is used with 2 subscripts");
    assert_eq!(refusal(tensor!(c[i] := a[i + j]).eval()), "no array gives the range of `i`");
}

#[test]
fn writes_to_one_place_add_up() {
    let (p, q) = ([2, 5, 1], [3, 4]);
    assert_eq!(tensor!(c[j + k] := p[j] * q[k]).eval().unwrap(), [6, 23, 23, 4]);
    let mut c = [9; 5];
    tensor!(c[j + k] = p[j] * q[k]).eval().unwrap();
    assert_eq!(c, [6, 23, 23, 4, 9]);
    let mut total = 100;
    tensor!(total += p[j]).eval().unwrap();
    assert_eq!(total, 108);
}

#[test]
fn a_scatter_checks_its_indices_before_it_writes() {
    let v = [1, 10, 100, 1000, 10000];
    for schedule in every_schedule() {
        let (mut o, ix) = ([0; 3], [2_usize, 0, 2, 2, 0]);
        in_pool(3, || tensor!(o[ix[i]] += v[i]).eval_with(schedule.clone())).unwrap();
        assert_eq!(o, [10010, 0, 1101]);
        for ix in [[2, 0, 2, 2, 3], [2, 0, 2, 2, -1]] {
            assert_eq!(
                refusal(tensor!(o[ix[i]] += v[i]).eval_with(schedule.clone())),
                "a value of `ix[i]` is not an index of axis 0 of `o`"
            );
            assert_eq!(o, [10010, 0, 1101]);
        }
    }
}

#[test]
fn a_gather_checks_each_axis() {
    let (a, rows) = (Array::from([[1, 2], [3, 4], [5, 6]]), [2_u8, 0]);
    assert_eq!(tensor!(b[i, j] := a[rows[i], j]).eval().unwrap(), Array::from([[5, 6], [1, 2]]));
    assert_eq!(refusal(tensor!(b[i] := a[0, rows[i]]).eval()), "a value of `rows[i]` is not an index of axis 1 of `a`");
    assert_eq!(tensor!(b[i] := a[i / 2, i % 2], i in 0..6).eval().unwrap(), [1, 2, 3, 4, 5, 6]);
    for (place, expected) in [(1.0, Some(3)), (0.5, None), (-0.5, None), (f64::NAN, None)] {
        let places = [place];
        assert_eq!(tensor!(s := a[places[i], 0]).value().ok(), expected);
    }
}

#[test]
fn other_reducers_and_finalisers() {
    let x = Array::from([[3.0, 1.0], [2.0, -1.0]]);
    assert_eq!(tensor!(m[i] := all(x[i, j] > 0)).eval().unwrap(), [true, false]);
    assert_eq!(tensor!(m[i] := any(x[i, j] < 0 && j == 1)).eval().unwrap(), [false, true]);
    assert_eq!(tensor!(m[i] := max(x[i, j] * j), j in 0..2).eval().unwrap(), [1.0, 0.0]);
    assert_eq!(tensor!(m[j] := product(x[i, j]) + mean(x[i, j])).eval().unwrap(), [8.5, -1.0]);
    assert_eq!(tensor!(m[j] := argmin(x[i - 1, j])).eval().unwrap(), [2, 2]);
    assert_eq!(tensor!(s := min(x[i, j]) * x[i, 0]).value().unwrap(), 1.0);
    assert_eq!(tensor!(s := x[i, j] ^ 2 + 1 |> sqrt).value().unwrap(), 4.0);
    assert_eq!(
        tensor!(p[i, j] := x[i, j] / sum(x[i, k].abs())).eval().unwrap(),
        Array::from([[0.75, 0.25], [2.0 / 3.0, -1.0 / 3.0]])
    );
    assert_eq!(tensor!(count := (x[i, j] > 0) as u8).value().unwrap(), 3);
}

#[test]
fn boundaries_wrap_clamp_and_pad() {
    let a = [10, 20, 30, 40, 50];
    assert_eq!(
        tensor!(y[x] := a[mod(x + p + q)], p in 0..2, q in 0..2, x in 0..5).eval().unwrap(),
        [80, 120, 160, 150, 90]
    );
    assert_eq!(tensor!(y[i] := a[mod(i - 7)]).eval().unwrap(), [40, 50, 10, 20, 30]);
    assert_eq!(tensor!(y[i] := (i - 7) % 5 + 0 * a[i]).eval().unwrap(), [-2, -1, 0, -4, -3]);
    assert_eq!(tensor!(y[i] := a[clamp(i - 2)]).eval().unwrap(), [10, 10, 10, 20, 30]);
    assert_eq!(tensor!(y[i] := a[pad(i + 2)]).eval().unwrap(), [30, 40, 50, 0, 0]);
    assert_eq!(tensor!(y[i + _] := a[pad(i, 1)]).eval().unwrap(), [0, 10, 20, 30, 40, 50, 0]);
    assert_eq!(tensor!(y[i] := a[mod(1001 * i)], i in 0..3).eval().unwrap(), [10, 20, 30]);
    let (far, nothing) = ([u64::MAX, 1], [0; 0]);
    assert_eq!(tensor!(y[i] := a[clamp(far[i])] + a[pad(far[i])]).eval().unwrap(), [50, 40]);
    assert_eq!(tensor!(y[i] := nothing[pad(i)], i in 0..2).eval().unwrap(), [0, 0]);
    assert_eq!(
        refusal(tensor!(y[i] := nothing[mod(i)], i in 0..2).eval()),
        "axis 0 of `nothing` is empty, so it has no element to read"
    );
}

#[overdub]
fn leaky(x: f32, slope: f32) -> f32 {
    if x > 0.0 { x } else { slope * x }
}

struct Layer {
    weights: Array<f32>,
}

impl Layer {
    fn apply<'a>(&'a self, x: &Lazy<'a, f32>, slope: f32) -> Lazy<'a, f32> {
        tensor!(y[i] := self::leaky(sum(self.weights[i, j] * x[j]), slope))
    }
}

#[test]
fn it_takes_functions_fields_and_lazy_arrays_and_fuses_with_them() {
    let (layer, x) = (Layer { weights: Array::from([[1.0, 1.0], [-1.0, 0.0]]) }, vec![1.0, 2.0]);
    let total = (layer.apply(&(lazy(&x) * 2.0), 0.5) + 1.0).sum();
    assert_eq!((total.value().unwrap(), total.plan().unwrap().kernels().len()), (7.0, 1));
}

#[test]
fn numbers_and_indices_take_the_type_beside_them() {
    let (bytes, x) = ([1_u8; 300], [3.0]);
    assert_eq!(tensor!(y[i] := x[i] * 0.1).eval().unwrap(), [0.30000000000000004]);
    let halves: Lazy<f32> = tensor!(y[i] := i / 2, i in 0..3);
    assert_eq!(halves.eval().unwrap(), [0.0, 0.5, 1.0]);
    assert_eq!(refusal(tensor!(y[i] := bytes[i] * i).eval()), "`i` doesn't fit the type `u8` that is needed there");
    assert_eq!(refusal(tensor!(y[i] := bytes[i] * 0.5).eval()), "`0.5` doesn't fit the type `u8` that is needed there");
    assert_eq!(
        refusal(tensor!(y[i] := bytes[i] < x[0]).eval()),
        "`bytes[i]` is of type `u8`, but `x[0]` is of type `f64`"
    );
    assert_eq!(refusal(tensor!(y := x[i] > 0).eval()), "`sum` takes numbers, not `bool`");
}

#[test]
fn a_chain_is_contracted_in_a_cheap_order_and_by_gemm() {
    let matrix = |rows, columns| Array::from_fn([rows, columns], |[i, j]| ((i * 3 + j) % 5) as f64).unwrap();
    let (a, b, c) = (matrix(100, 8), matrix(8, 100), matrix(100, 9));
    let chain = tensor!(d[i, l] := a[i, j] * b[j, k] * c[k, l] / 2);
    let plan = chain.plan().unwrap().to_string();
    let products: Vec<&str> = plan.lines().filter_map(|line| Some(line.split_once("of shape ")?.1)).collect();
    assert_eq!(products, ["[8, 9] over 100 terms", "[100, 9] over 8 terms"]);
    let item = |[i, l]: [usize; 2]| (0..800).map(|n| a[[i, n % 8]] * b[[n % 8, n / 8]] * c[[n / 8, l]] / 2.0).sum();
    assert_eq!(chain.eval().unwrap(), Array::from_fn([100, 9], item).unwrap());

    // Taken all at once, these would be 10^27 terms.
    let ones = Array::from_fn([1000, 1000], |[i, j]| i64::from(i == j)).unwrap();
    let v = vec![1_i64; 1000];
    let long = tensor!(s := ones[a, b] * ones[b, c] * ones[c, d] * ones[d, e] * ones[e, f] * ones[f, g] * ones[g, h] * ones[h, i] * v[i]);
    assert_eq!(long.value().unwrap(), 1000);
}

#[test]
fn text_gives_what_the_macro_does() {
    let (a, x) = (Array::from([[1.0_f32, -2.0], [3.0, 4.0]]), [1.0_f32, 1.0, 5.0]);
    let notation: Notation = "y[i] := f(sum(a[i,j] * x[j+$n]), slope)".parse().unwrap();
    let bound = || notation.bind().array("a", &a).array("x", &x).size("n", 1).function("f", leaky);
    let (slope, n) = (0.5_f32, 1);
    let (parsed, written) =
        (bound().array("slope", slope).lazy::<f32>().unwrap(), tensor!(y[i] := leaky(sum(a[i, j] * x[j + $n]), slope)));
    assert_eq!(
        (parsed.eval().unwrap(), parsed.plan().unwrap().to_string()),
        (vec![-4.5, 23.0].into(), written.plan().unwrap().to_string())
    );
    assert_eq!(refusal(bound().lazy::<f32>()), "`slope` is an array or scalar that is not bound");
    assert_eq!(
        refusal(bound().size("slope", 1).lazy::<f32>()),
        "`slope` is an array or scalar, but is bound as a size"
    );
    assert_eq!(refusal(bound().array("a", &a).lazy::<f32>()), "`a` is bound twice");
    assert!(
        refusal(bound().array("slope", slope).lazy::<f64>().unwrap().eval())
            .ends_with("is of type `f32`, but `y` holds `f64`s")
    );
}

#[test]
fn mistakes_in_text_are_pointed_at() {
    let deep = format!("s := {}1", "(".repeat(10_000));
    for (text, column, message) in [
        ("", 1, "expected the name of the result, found the end"),
        ("c[i] a[i]", 6, "expected `:=`, `=` or `+=`, found `a`"),
        ("c[i] := a[i", 12, "expected `,` or `]`, found the end"),
        ("c[i] := a[2i]", 11, "`2i` is not a number"),
        ("c[i] := a[i] # é", 14, "`#` is not part of index notation"),
        ("c[i] := a[i] + a[i, i]", 16, "`a` is an array of rank 2 here, but an array of rank 1 before"),
        ("c[i, j] := a[i]", 6, "no array gives the range of `j`"),
        ("c[i] := max(a[i])", 9, "this `max` has no index to reduce"),
        ("c[i] := a[i], j in 0..3", 15, "`j` has a range, but is never used"),
        ("c[i] := mod(a[i])", 9, "`mod`, `clamp` and `pad` go around a whole subscript on the right"),
        ("c[ix[i]] := a[i]", 3, "the extent of this subscript depends on its values"),
        ("c[i] := sin(a[i], 2)", 9, "`sin` doesn't take 2 arguments"),
        (&deep, 106, "this is nested more than 100 deep"),
    ] {
        let error = text.parse::<Notation>().unwrap_err();
        assert_eq!(
            (error.kind(), error.message(), error.location().unwrap().column()),
            (ErrorKind::Parse, message, column)
        );
    }
}

#[test]
fn huge_numbers_are_errors() {
    let a = [1.0, 2.0];
    let eval = |text: &str| text.parse::<Notation>().unwrap().bind().array("a", &a).lazy::<f64>().unwrap().eval();
    assert!(
        refusal(eval("c[i] := a[4611686018427387904 * 4 * i], i in 0..2"))
            .ends_with("is too large for a subscript or a range")
    );
    assert_eq!(refusal(eval("c[i, j] := a[0], i in 0..4294967296, j in 0..4294967296")), "memory allocation failed");
    assert_eq!(refusal(eval("c[i] := a[mod(i)], i in 0..1152921504606846976")), "memory allocation failed");
    let long = format!("s := a[0]{}", " + a[1]".repeat(3000));
    assert_eq!(eval(&long).unwrap()[0], 6001.0);
}

#[test]
fn mangled_text_never_panics() {
    let pieces: Vec<&str> = "a m [ ] ( ) i j , := = += + - * / % ^ 0 1 7 0.5 .. in max mod pad sum argmax as u8 _ |> > select [i] [i,j] $ .".split(' ').collect();
    let (mut random, a, m) = (fastrand::Rng::with_seed(0), [1.0, 0.0], Array::from([[1.0, 2.0], [0.0, 1.0]]));
    let seeds = [
        "c [ i + _ ] := max ( m [ i , j ] * a [ pad ( i + j , 1 ) ] ) ^ 2 , j in 0 .. 2",
        "c [ j ] := a [ m [ i , j ] % 2 ] + i",
    ];
    let mut evaluated = 0;
    for _ in 0..4000 {
        let mut words: Vec<&str> = random.choice(seeds).unwrap().split(' ').collect();
        for _ in 0..random.usize(1..3) {
            let place = random.usize(..words.len());
            words.splice(
                place..place + random.usize(..2),
                random.choice(&pieces).copied().filter(|_| random.u8(..4) > 0),
            );
        }
        let Ok(notation) = words.join(" ").parse::<Notation>() else { continue };
        let shape = notation.bind().array("a", &a).array("m", &m).lazy::<f64>().and_then(|lazy| lazy.shape());
        evaluated += usize::from(shape.is_ok());
    }
    assert!(evaluated > 50, "only {evaluated} got past the checks");
}

#[test]
fn a_reducer_is_no_finaliser() {
    let error = "s := a[i] |> max".parse::<overdub::array::Notation>().unwrap_err();
    assert_eq!(error.help(), Some("put it around the terms, as in `max(a[i])`"));
}

#[test]
fn subscripts_do_not_wrap_in_the_type_of_their_indices() {
    let (a, wide, narrow, huge) = ([1, 5, 3], [0_usize, 1, 2], [255_u8, 0], [u64::MAX]);
    assert_eq!(tensor!(c[i] := a[clamp(wide[i] - 1)]).eval().unwrap(), [1, 1, 5]);
    assert_eq!(tensor!(c[i] := a[mod(wide[i] - 1)]).eval().unwrap(), [3, 1, 5]);
    assert_eq!(tensor!(c[i] := a[clamp(min(wide[i] - 1, 1))]).eval().unwrap(), [1, 1, 5]);
    assert_eq!(tensor!(c[i] := a[pad(narrow[i] + 1)]).eval().unwrap(), [0, 5]);
    assert_eq!(tensor!(c[i] := a[huge[i] % 2]).eval().unwrap(), [5]);
    assert!(refusal(tensor!(c[i] := a[narrow[i] + 1]).eval()).contains("is not an index"));
    assert!(refusal(tensor!(c[i] := a[mod(huge[i] - 1)]).eval()).contains("too large"));
}

#[test]
fn the_least_integer_a_cancelled_exponent_and_a_scatter_of_bools() {
    let (a, mut mask, ix) = ([-5_i8, 7], [false, true, false, false], [2, 0, 2]);
    assert_eq!(tensor!(c[i] := min(a[i], -128)).eval().unwrap(), [-128, -128]);
    let x = [2.0];
    assert_eq!(tensor!(c[i] := x[i] ^ (j - j), j in 0..3).eval().unwrap(), [3.0]);
    tensor!(mask[ix[i]] = i == 0).eval().unwrap();
    assert_eq!(mask, [false, true, true, false]);
}

#[test]
fn parentheses_and_means_keep_matrix_products() {
    let q = Array::from_fn([16, 16], |[i, j]| ((i * 3 + j) % 5) as f64).unwrap();
    let (nested, mean) =
        (tensor!(c[i, l] := q[i, j] * (q[j, k] * q[k, l] / 2)), tensor!(c[i, k] := mean(q[i, j] * q[j, k])));
    assert_eq!(
        [&nested, &mean].map(|array| array.plan().unwrap().to_string().matches("matrix product").count()),
        [2, 1]
    );
    assert_eq!(nested.eval().unwrap(), (q.matmul(&q).matmul(&q) / 2.0).eval().unwrap());
    assert_eq!(mean.eval().unwrap(), (q.matmul(&q) / 16.0).eval().unwrap());
    let (large, small) = ([1e300], [1e-300]);
    assert_eq!(tensor!(s := large[i] * (large[i] * small[i])).value().unwrap(), 1e300 * (1e300 * 1e-300));
}
