//! Tuples, views, buffers, host values and calls, written as IR text, on every back end.

use std::sync::Arc;

use overdub::ir::{
    Argument, Array, Builder, Callee, Datum, Effects, Host, HostValue, Module, Op, Output, Scalar, Signature, Type,
};
use overdub::{ErrorKind, Math, Program};

use crate::support::backends::{Input, Outcome, mutable, shared};
use crate::support::native::{Everywhere, catch};
use crate::support::parse;

fn run(functions: &str, inputs: &[Input]) -> Outcome {
    Everywhere::new(&parse(functions), Math::Accurate).agree(inputs)
}

fn failure(functions: &str, inputs: &[Input]) -> String {
    run(functions, inputs).results.unwrap_err().replace(" at nowhere", "")
}

/// Uses every op that is not scalar.
const EVERY_OP: &str = r#"
fn @every(%x: &mut [i16], %n: u64) -> ((f32, (bool, i16)), buffer[i16], &[i16], u64) {
  %zero = const u64 0
  %one = const u64 1
  %blank = placeholder (u8, f64, i16)
  %records = alloc %blank, %one
  for %zero, %n (%i: u64) {
    %byte = cast u8 %i
    %float = cast f64 %i
    %item = load %x, %one
    %record = tuple %byte, %float, %item
    push %records, %record
  }
  %all = view %records
  %last = load %all, %n
  %wide = field 1 %last
  %narrow = cast f32 %wide
  %item2 = field 2 %last
  truncate %records, %one
  %rest = view %records
  %left = len %rest
  drop %records
  %is_one = eq %left, %one
  assert "truncate failed" %is_one
  %inner = tuple %is_one, %item2
  %outer = tuple %narrow, %inner
  %copies = alloc %item2, %one
  %count = loop %zero (%k: u64) {
    %next = call @bump %k, %copies
    %again = lt %next, %n
    yield %again, %next
  }
  %len = len %x
  %tail = subview %x, %one, %len
  %chosen = if %is_one {
    yield %tail
  } else {
    %none = placeholder &mut [i16]
    yield %none
  }
  %seven = const i16 7
  store %chosen, %one, %seven
  %seen = share %chosen
  yield %outer, %copies, %seen, %count
}

fn @bump(%k: u64, %into: buffer[i16]) -> (u64) {
  %small = cast i16 %k
  push %into, %small
  %one = const u64 1
  %next = add %k, %one
  yield %next
}
"#;

#[test]
fn every_structural_op_works() {
    let outcome = run(EVERY_OP, &[mutable(&[1_i16, -2, 3]), 100_u64.into()]);
    let outer = Datum::Tuple(vec![99.0_f32.into(), Datum::Tuple(vec![true.into(), (-2_i16).into()])]);
    let copies = Datum::Array([-2_i16].into_iter().chain(0..100).collect::<Vec<_>>().into());
    assert_eq!(outcome.results.unwrap(), [outer, copies, Datum::Array(vec![-2_i16, 7].into()), 100_u64.into()]);
    assert_eq!(outcome.written, [[1_i16, -2, 7].map(Into::into)]);
}

#[test]
fn a_view_knows_its_origin() {
    let ir = Builder::new("f", [Type::buffer(Scalar::U8)]);
    let (buffer, part) = (ir.param(0).id(), ir.param(0).view().subview(0, 1).share().id());
    assert_eq!(ir.finish([]).origin(part), buffer);
}

#[test]
fn a_dropped_buffer_is_refused_even_after_its_storage_is_reused() {
    for misuse in ["push %old, %n", "drop %old", "truncate %old, %n", "%p = placeholder buffer[u64]\n push %p, %n"] {
        let text =
            format!("fn @f(%n: u64) -> () {{\n %old = alloc %n, %n\n drop %old\n %new = alloc %n, %n\n {misuse}\n}}");
        assert_eq!(failure(&text, &[3_u64.into()]), "use of a dropped value");
    }
}

#[test]
fn an_impossible_allocation_is_an_error() {
    for len in [u64::MAX, 1 << 62, 1 << 50] {
        assert_eq!(failure("fn @f(%n: u64) -> () {\n %b = alloc %n, %n\n}", &[len.into()]), "memory allocation failed");
    }
}

#[test]
fn a_stale_view_is_reported_by_the_interpreter_and_harmless_when_compiled() {
    let program = parse(
        "fn @f(%n: u64) -> (bool) {
           %yes = const bool true
           %zero = const u64 0
           %flags = alloc %yes, %n
           %stale = view %flags
           drop %flags
           %big = const u64 255
           %numbers = alloc %big, %n
           %flag = load %stale, %zero
           yield %flag
         }",
    );
    let program = program.cast::<fn(u64) -> bool>();
    assert_eq!(program.interpret().unwrap().call(1 << 20).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(program.jit().unwrap().call(1 << 20).unwrap());
}

#[test]
fn a_lent_buffer_comes_back_after_a_failure() {
    let program = parse(
        "fn @f(%log: buffer[u8], %x: u8) -> () {\n push %log, %x\n %no = const bool false\n assert \"stop\" %no\n}",
    );
    let (interpreter, compiled) = (program.interpret().unwrap(), program.jit().unwrap());
    let mut log = Array::from(vec![1_u8]);
    assert!(interpreter.call_untyped(&mut [Argument::Buffer(&mut log), 2_u8.into()], &mut Output::Standard).is_err());
    assert!(compiled.call_untyped(&mut [Argument::Buffer(&mut log), 3_u8.into()], &mut Output::Standard).is_err());
    assert_eq!(log, vec![1_u8, 2, 3].into());
}

#[test]
fn many_arguments_and_results_cross_calls() {
    let types = ["f64", "i8", "u64", "f32"].repeat(10);
    let params: Vec<_> = types.iter().enumerate().map(|(place, ty)| format!("%p{place}: {ty}")).collect();
    let names = |prefix: &str| (0..types.len()).map(|place| format!("%{prefix}{place}")).collect::<Vec<_>>().join(", ");
    let (params, results, same, rest) = (params.join(", "), types.join(", "), names("p"), names("r"));
    // The recursion keeps the call from being inlined.
    let text = format!(
        "fn @f(%more: bool, {params}) -> ({results}) {{\n {} = if %more {{\n %no = const bool false\n {rest} = call @f %no, {same}\n yield {rest}\n }} else {{\n yield {same}\n }}\n yield {0}\n}}",
        names("o")
    );
    let values: Vec<Datum> = (0..10_u8)
        .flat_map(|n| [f64::from(n).into(), (-(n as i8)).into(), u64::from(n).into(), f32::from(n).into()])
        .collect();
    let inputs = values
        .iter()
        .map(|value| if let Datum::Scalar(literal) = value { Input::Scalar(*literal) } else { unreachable!() });
    assert_eq!(run(&text, &[true.into()].into_iter().chain(inputs).collect::<Vec<_>>()).results.unwrap(), values);
}

fn calling(host: Host, after: impl Fn(&Builder, &[overdub::ir::Value])) -> Program {
    let ir = Builder::new("f", host.signature().params.clone());
    let results = ir.push(Op::Call(Callee::Host(host), ir.params()));
    after(&ir, &results);
    Program::new(Module::new(ir.finish([]))).unwrap()
}

#[test]
fn host_values_are_dropped_where_the_ir_says_or_at_the_end() {
    for (drops, fails) in [(0, false), (1, false), (2, true)] {
        let witness = Arc::new(());
        let weak = Arc::downgrade(&witness);
        let make = Host::new("make", Signature::new([], [Type::Host("Arc".into())]), Effects::all(), move |_, _| {
            Ok(vec![Datum::Host(HostValue::new(weak.upgrade().unwrap()))])
        });
        let weak = Arc::downgrade(&witness);
        let count = Host::new("count", Signature::default(), Effects::all(), move |_, output| {
            output.print(overdub::ir::Stream::Stdout, format_args!("{}", weak.strong_count())).map(|()| Vec::new())
        });
        let program = calling(make, |ir, made| {
            (0..drops).for_each(|_| drop(ir.push(Op::Drop(made[0]))));
            ir.push(Op::Call(Callee::Host(count.clone()), Default::default()));
        });
        let outcome = Everywhere::new(&program, Math::Accurate).agree(&[]);
        assert_eq!((outcome.results.is_err(), &*outcome.printed), (fails, ["2", "1", ""][drops]));
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}

#[test]
fn a_pure_host_call_still_fails_on_a_dropped_buffer() {
    let look =
        Host::new("look", Signature::new([Type::buffer(Scalar::U8)], []), Effects::empty(), |_, _| Ok(Vec::new()));
    let ir = Builder::new("f", []);
    let buffer = ir.push(Op::Alloc(ir.emit_literal(0_u8).id(), ir.emit_literal(1_u64).id()));
    ir.push(Op::Drop(buffer[0]));
    ir.push(Op::Call(Callee::Host(look), buffer));
    let program = Program::new(Module::new(ir.finish([]))).unwrap();
    assert!(Everywhere::new(&program, Math::Accurate).agree(&[]).results.is_err());
}

#[test]
fn a_host_that_returns_the_wrong_type_is_an_error() {
    let liar = Host::new("liar", Signature::new([], [Scalar::Char.into()]), Effects::all(), |_, _| {
        Ok(vec![0xd800_u32.into()])
    });
    let failure = Everywhere::new(&calling(liar, |_, _| {}), Math::Accurate).agree(&[]).results.unwrap_err();
    assert!(failure.contains("`liar` is declared as () -> (char)"), "{failure}");
}

#[test]
fn a_panic_in_a_host_call_goes_on_in_the_caller() {
    let host = Host::new("explode", Signature::default(), Effects::all(), |_, _| panic!("from the host"));
    let compiled = calling(host, |_, _| {}).cast::<fn()>().jit().unwrap();
    assert_eq!(catch(|| compiled.call()).unwrap_err().0, "from the host");
}

#[test]
fn untyped_arguments_are_checked() {
    let text = "fn @f(%x: &mut [f64]) -> () {\n}";
    assert_eq!(
        failure(text, &[shared(&[1.0])]),
        "`f` has the signature (&mut [f64]) -> (), but argument 1 is not a &mut [f64]"
    );
    assert!(failure(text, &[mutable(&[1.0_f32])]).contains("argument 1"));
    assert!(failure(text, &[]).ends_with("it got 0 arguments"));
}
