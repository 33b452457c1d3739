//! Reductions, reversed loops, windows and division as vector code, at every width.

use overdub::ir::{Access, Builder, Datum, Expr, Literal, Module, Op, Overflow, Scalar, ScalarOp, Type, Value};
use overdub::{Math, Options, Program, Vectors};

use crate::support::backends::{Backends, Input, mutable, shared};
use crate::support::parse;
use crate::support::values::awkward;

/// `(items, initial) -> total`, which folds `step` over the items.
fn folding(ty: Scalar, overflow: Overflow, step: impl for<'ir> Fn(Expr<'ir>, Expr<'ir>) -> Value) -> Program {
    let ir = Builder::new("fold", [Type::view(ty, Access::Shared), ty.into()]);
    ir.set_overflow(overflow);
    let total = ir.for_range(ir.emit_literal(0_u64), ir.param(0).length(), &ir.params()[1..], |index, total| {
        [step(ir.value(total[0]), ir.param(0).load(index))]
    });
    Program::new(Module::new(ir.finish(total))).unwrap()
}

fn apply(op: ScalarOp, total: Expr<'_>, item: Expr<'_>) -> Value {
    total.builder().emit(op.with(&[total.id(), item.id()]).unwrap()).id()
}

fn inputs(initial: Literal, items: impl IntoIterator<Item = Literal>) -> [Input; 2] {
    [
        Input::Slice { element: initial.ty(), items: items.into_iter().collect(), is_mutable: false },
        Input::Scalar(initial),
    ]
}

fn obstacle(program: &Program) -> String {
    let compiled = program.jit_with(Options::new().vectors(Vectors::Bits128)).unwrap();
    compiled.loops()[0].obstacle().expect("the loop is scalar").reason().to_owned()
}

#[test]
fn every_integer_reduction_is_exact_with_and_without_a_filter() {
    use ScalarOp::{Add, And, Max, Min, Mul, Or, Sub, Xor};
    let mut random = fastrand::Rng::with_seed(3);
    for &ty in Scalar::ALL.iter().filter(|ty| !ty.is_float()) {
        for op in [Add, Sub, Mul, Min, Max, And, Or, Xor].into_iter().filter(|op| op.result_type(&[ty, ty]).is_some()) {
            let is_filtered = random.bool();
            let program = folding(ty, Overflow::Wrap, |total, item| match is_filtered {
                true => total.builder().if_else(item.ne(3), || [apply(op, total, item)], || [total.id()])[0],
                false => apply(op, total, item),
            });
            let backends = Backends::new(&program, Math::Accurate);
            for length in [70, 131, 600] {
                // Most items change little, so that no single one settles the total.
                let mut item = || match (op, random.u8(..)) {
                    (Mul, _) => Literal::from_bits(ty, random.u64(..) | 1),
                    (And | Or | Min | Max, 0..3) => random.choice(awkward(ty)).unwrap(),
                    (And, _) => Literal::from_int(ty, -1),
                    (Or, _) => Literal::from_int(ty, 0),
                    _ => Literal::from_int(ty, random.i128(-100..100)),
                };
                backends.agree(&inputs(item(), (0..length).map(|_| item())));
            }
            assert_eq!(backends.vector_passes(), 2 * (70 + 131 + 600), "{op:?} on {ty}");
        }
    }
}

#[test]
fn a_checked_sum_fails_exactly_where_scalar_code_would() {
    for ty in [Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64, Scalar::I16] {
        for op in [ScalarOp::Add, ScalarOp::Sub] {
            let backends =
                Backends::new(&folding(ty, Overflow::Fail, |total, item| apply(op, total, item)), Math::Accurate);
            let run = |initial, items: &[i128]| {
                let number = |int| Literal::from_int(ty, int);
                backends.agree(&inputs(number(initial), items.iter().copied().map(number))).results.is_ok()
            };
            let (min, max) = ty.int_range();
            let from_limit = |room| if op == ScalarOp::Add { max - room } else { min + room };
            assert!(run(from_limit(max / 2), &[3; 1500]));
            assert!(backends.vector_passes() > 2900, "{op:?} on {ty}");
            assert!(run(from_limit(600), &[3; 200]) && !run(from_limit(599), &[3; 200]));
            // The total comes back into range, but too late.
            let mut spike = [0; 200];
            spike[100..104].copy_from_slice(&[max, max, -max, -max]);
            assert!(!run(from_limit(max), &spike));
        }
    }
    assert!(obstacle(&folding(Scalar::I32, Overflow::Fail, |total, item| (total * item).id())).contains("overflow"));
}

#[test]
fn floats_reduce_in_vector_code_only_under_fast_math() {
    type Step = for<'ir> fn(Expr<'ir>, Expr<'ir>) -> Value;
    let steps: [(Step, bool); 6] = [
        (|total, item| (total + item).id(), false),
        (|total, item| (total - item * item).id(), false),
        (|total, item| (total * item).id(), false),
        (|total, item| total.min(item).id(), true),
        (|total, item| item.max(total).id(), true),
        (|total, item| item.gt(total).select(item, total).id(), true),
    ];
    for ty in [Scalar::F32, Scalar::F64] {
        for (step, is_extreme) in steps {
            let program = folding(ty, Overflow::Wrap, step);
            assert!(obstacle(&program).contains("`Math::Fast`"));
            let (backends, float) = (Backends::new(&program, Math::Fast), |value| Literal::from_float(ty, value));
            // With these items every order gives the same result.
            let item = |place: usize| if place == 77 { 8.0 } else { [2.0, -1.0, 0.5][place % 3] };
            backends.agree(&inputs(float(1.0), (0..150).map(item).map(float)));
            assert_eq!(backends.vector_passes(), 300);
            for (initial, nans) in
                [(1.0, 70..90), (f64::NAN, 0..100), (f64::NAN, 0..150)].into_iter().filter(|_| is_extreme)
            {
                let items = (0..150).map(|place| if nans.contains(&place) { f64::NAN } else { item(place) });
                backends.agree(&inputs(float(initial), items.map(float)));
            }
        }
    }
}

#[test]
fn a_total_that_a_pass_looks_at_stays_scalar() {
    type Step = for<'ir> fn(Expr<'ir>, Expr<'ir>) -> Value;
    let steps: [Step; 6] = [
        |total, item| (total * 31 + item).id(),
        |total, item| (item - total).id(),
        |total, item| (total + total + item).id(),
        |total, item| total.lt(item).select(total + item, total).id(),
        |total, item| item.lt(0).select(total + item, item).id(),
        |total, item| (total + item).max(0).id(),
    ];
    for step in steps {
        assert!(obstacle(&folding(Scalar::I32, Overflow::Wrap, step)).contains("carries a variable"));
    }
}

/// The rare arm reads and resets totals, which scalar code must get whole from the lanes. The rest don't fit in registers.
#[test]
fn many_reductions_hand_over_to_scalar_code_and_back() {
    let ir = Builder::new("f", [Type::view(Scalar::I32, Access::Mutable)]);
    let (items, zeros) = (ir.param(0), [ir.emit_literal(0).id(); 40]);
    let totals = ir.for_range(ir.emit_literal(0_u64), items.length(), &zeros, |index, totals| {
        let item = items.load(index);
        items.store(index, item + 1);
        let next = || totals.iter().zip(1..).map(|(&total, factor)| (ir.value(total) + item * factor).id());
        let report = || {
            items.store(index, totals[1]);
            [zeros[0]].into_iter().chain(totals[1..].iter().copied())
        };
        ir.if_else(item.eq(0).unlikely(), report, next)
    });
    let backends = Backends::new(&Program::new(Module::new(ir.finish(totals))).unwrap(), Math::Accurate);
    backends.agree(&[mutable(&(1..700).map(|item| item % 173).collect::<Vec<i32>>())]);
    assert!(backends.vector_passes() > 1300);
}

#[test]
fn reversed_streams_of_every_size_stop_at_their_bounds() {
    for (from, to) in [("u8", "u8"), ("i16", "f32"), ("f32", "i16"), ("u8", "f64"), ("f64", "f32"), ("u64", "u8")] {
        for (read, write) in [("%back", "%i"), ("%i", "%back"), ("%back", "%back")] {
            let text = format!(
                "fn @f(%x: &[{from}], %y: &mut [{to}], %last: u64, %count: u64) -> () {{
                   %zero = const u64 0
                   for %zero, %count (%i: u64) {{
                     %back = sub %last, %i
                     %item = load %x, {read}
                     %cast = cast {to} %item
                     store %y, {write}, %cast
                   }}
                 }}"
            );
            let backends = Backends::new(&parse(&text), Math::Accurate);
            let slice = |name: &str, is_mutable| {
                let element = *Scalar::ALL.iter().find(|ty| ty.name() == name).unwrap();
                Input::Slice {
                    element,
                    items: (0..211).map(|item| Literal::from_int(element, item)).collect(),
                    is_mutable,
                }
            };
            let run = |last: u64, count: u64| {
                backends.agree(&[slice(from, false), slice(to, true), last.into(), count.into()]).results.is_ok()
            };
            assert!(run(210, 211));
            assert_eq!(backends.vector_passes(), 2 * 211);
            assert!(run(150, 100) && !run(150, 152) && !run(211, 100));
        }
    }
}

#[test]
fn a_slice_that_is_reversed_onto_itself_is_found_to_overlap() {
    let program = parse(
        "fn @f(%y: &mut [i32], %last: u64, %count: u64) -> () {
           %zero = const u64 0
           for %zero, %count (%i: u64) {
             %back = sub %last, %i
             %item = load %y, %back
             store %y, %i, %item
           }
         }",
    );
    let (backends, items) = (Backends::new(&program, Math::Accurate), mutable(&(0..200).collect::<Vec<i32>>()));
    backends.agree(&[items.clone(), 199_u64.into(), 200_u64.into()]);
    backends.agree(&[items, 199_u64.into(), 100_u64.into()]);
    assert!(backends.vector_passes() >= 200);
}

#[test]
fn windows_are_streams_even_where_their_ends_are_not_read() {
    let program = parse(
        "fn @f(%x: &[i32], %count: u64) -> (i32) {
           %zero = const u64 0
           %one = const u64 1
           %three = const u64 3
           %none = const i32 0
           %sum = for %zero, %count, %none (%i: u64, %total: i32) {
             %end = add %i, %three
             %window = subview %x, %i, %end
             %middle = load %window, %one
             %next = add %total, %middle
             yield %next
           }
           yield %sum
         }",
    );
    let (backends, items) = (Backends::new(&program, Math::Accurate), shared(&(0..102).collect::<Vec<i32>>()));
    assert_eq!(backends.agree(&[items.clone(), 100_u64.into()]).results.unwrap(), [Datum::from(5050)]);
    assert_eq!(backends.vector_passes(), 200);
    assert!(backends.agree(&[items, 101_u64.into()]).results.unwrap_err().starts_with("range end index 103"));
}

#[test]
fn division_by_a_constant_is_exact_around_every_multiple() {
    let cases =
        [(Scalar::I32, 3), (Scalar::I32, -49), (Scalar::U32, 10), (Scalar::I64, 1_000_000_007), (Scalar::U64, 49)];
    for (ty, divisor) in cases {
        let program = folding(ty, Overflow::Wrap, |total, item| {
            let quotient = item.builder().emit(Op::Div(item.id(), item.like(divisor).id()));
            (total + (quotient * quotient + item % divisor)).id()
        });
        let backends = Backends::new(&program, Math::Accurate);
        let multiples =
            (0..ty.bits().min(52)).flat_map(|power| [1, -1].map(|sign| (sign << power) / divisor * divisor));
        let mut items: Vec<i128> = multiples.flat_map(|multiple| [multiple - 1, multiple, multiple + 1]).collect();
        items.sort_by_key(|&item| Literal::from_int(ty, item).as_int().map(i128::abs));
        backends.agree(&inputs(Literal::from_int(ty, 0), items.into_iter().map(|item| Literal::from_int(ty, item))));
        assert!(backends.vector_passes() > 200, "{ty} / {divisor}");
    }
}

#[test]
fn a_test_for_multiples_agrees_with_the_remainder() {
    for (ty, divisor) in
        [(Scalar::I8, -128), (Scalar::I8, 6), (Scalar::U8, 250), (Scalar::I32, -3), (Scalar::U64, 1000)]
    {
        let program = folding(ty, Overflow::Wrap, |total, item| {
            let (is_multiple, is_not) = ((item % divisor).eq(0), (item % divisor).ne(0));
            (total + is_multiple.select(item | 1, 0) + is_not.cast(ty)).id()
        });
        let (min, max) = ty.int_range();
        let near = |middle: i128| (middle - 130..middle + 130).map(move |item| Literal::from_int(ty, item));
        let backends = Backends::new(&program, Math::Accurate);
        for middle in [0, min, max / divisor * divisor] {
            backends.agree(&inputs(Literal::from_int(ty, 0), near(middle)));
        }
        assert!(!backends.compiled[0].1.optimised().to_string().contains(" rem "));
    }
}
