//! Tuples in memory, constant data, placeholders and consumed host values, on every back end.

use std::sync::atomic::{AtomicUsize, Ordering};

use overdub::ir::{
    Access, Argument, Array, Builder, Callee, Datum, Effects, Host, HostValue, Module, Op, Output, Scalar, Signature,
    Slice, SliceMut, Type,
};
use overdub::{ErrorKind, Math, Program, Result};

use crate::support::backends::Input;
use crate::support::native::Everywhere;
use crate::support::parse;

fn run(functions: &str, inputs: &[Input]) -> std::result::Result<Vec<Datum>, String> {
    Everywhere::new(&parse(functions), Math::Accurate).agree(inputs).results
}

/// `(bool, (u16, u16, u16), u32)`, which has a byte of padding.
fn record() -> Type {
    Type::tuple([Type::BOOL, Type::tuple(vec![Scalar::U16.into(); 3]), Scalar::U32.into()])
}

fn records(items: &[(bool, [u16; 3], u32)]) -> Array {
    let bytes = |&(flag, triple, last): &(bool, [u16; 3], u32)| {
        [&[flag.into(), 0xaa][..], triple.map(u16::to_ne_bytes).as_flattened(), &last.to_ne_bytes()].concat()
    };
    Array::from_bytes(&record(), &items.iter().flat_map(bytes).collect::<Vec<_>>()).unwrap()
}

/// Runs `check` with a way to call `program`, in the interpreter and compiled.
fn on_both(program: &Program, check: impl Fn(&dyn Fn(&mut [Argument<'_>]) -> Result<Vec<Datum>>)) {
    let (interpreter, compiled) = (program.interpret().unwrap(), program.jit().unwrap());
    check(&|arguments| interpreter.call_untyped(arguments, &mut Output::Standard));
    check(&|arguments| compiled.call_untyped(arguments, &mut Output::Standard));
}

#[test]
fn nested_parts_write_one_field_of_the_callers_tuples() {
    let program = parse(
        "fn @f(%all: &mut [(bool, (u16, u16, u16), u32)], %i: u64, %k: u64) -> (&mut [u16]) {
           %zero = const u64 0
           %inner = part 1 1 %all, %i
           %pair = part 1 2 %inner, %zero
           %new = const u16 99
           store %pair, %k, %new
           yield %pair
         }",
    );
    on_both(&program, |call| {
        let mut all = records(&[(true, [1, 2, 3], 4), (false, [5, 6, 7], 8)]);
        let mut write = |i: u64, k: u64| call(&mut [Argument::SliceMut(all.as_slice_mut()), i.into(), k.into()]);
        assert_eq!(write(1, 1).unwrap(), [Datum::Array(vec![6_u16, 99].into())]);
        assert_eq!(write(2, 0).unwrap_err().message(), "index out of bounds: the len is 2 but the index is 2");
        assert_eq!(write(0, 3).unwrap_err().message(), "index out of bounds: the len is 2 but the index is 3");
        assert_eq!(all, records(&[(true, [1, 2, 3], 4), (false, [5, 6, 99], 8)]));
    });
}

#[test]
fn a_part_takes_only_fields_that_exist_and_have_one_type() {
    for (field, count, is_valid) in [(0, 1, true), (0, 2, false), (2, 2, false), (3, 1, false), (1, 0, false)] {
        let ir = Builder::new("f", [Type::view(record(), Access::Shared)]);
        let (view, part) = (ir.param(0).id(), ir.param(0).part(0, field, count).id());
        let function = ir.finish([]);
        assert_eq!(function.origin(part), view);
        assert_eq!(Program::new(Module::new(function)).is_ok(), is_valid, "{field} {count}");
    }
}

#[test]
fn tuples_cross_as_arguments_results_and_lent_buffers_and_through_hosts() {
    let (view, buffer) = (Type::view(record(), Access::Shared), Type::buffer(record()));
    let echo = Host::new("echo", Signature::new([view.clone()], [buffer.clone()]), Effects::empty(), |values, _| {
        Ok(values.to_vec())
    });
    let ir = Builder::new("f", [view, buffer]);
    let echoed = ir.emit(Op::Call(Callee::Host(echo), ir.params()[..1].into()));
    ir.push(Op::Push(ir.param(1).id(), echoed.view().load(1).id()));
    let echoed = echoed.id();
    let items = [(true, [1, 2, 3], 4), (false, [5, 6, 7], 8)];
    on_both(&Program::new(Module::new(ir.finish([echoed]))).unwrap(), |call| {
        let (given, mut lent) = (records(&items), records(&items[..1]));
        let results = call(&mut [Argument::Slice(given.as_slice()), Argument::Buffer(&mut lent)]).unwrap();
        assert_eq!((results, &lent), (vec![Datum::Array(given)], &records(&items)));
        let error = call(&mut [(&[0_u32; 3][..]).into(), Argument::Buffer(&mut lent)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
    });
}

#[test]
fn bytes_are_checked_before_they_count_as_elements() {
    #[repr(align(4))]
    struct Aligned([u8; 20]);
    let (pair, mut bytes) = (Type::tuple([Type::BOOL, Scalar::Char.into()]), Aligned([0; 20]));
    assert_eq!(pair.leaves(), [(0, Scalar::Bool), (4, Scalar::Char)]);
    assert_eq!(Slice::from_bytes(&pair, &bytes.0[..16]).unwrap().as_bytes().unwrap().as_ptr(), bytes.0.as_ptr());
    assert_eq!(Slice::from_bytes(&pair, &bytes.0[1..1]).unwrap().len(), 0);
    assert_eq!(Array::from_bytes(&pair, &bytes.0[1..17]).unwrap().as_slice().len(), 2);
    assert_eq!(Array::from_bytes(&Scalar::U16.into(), &7_u16.to_ne_bytes()), Some(vec![7_u16].into()));
    for (element, range) in [(&pair, 1..17), (&pair, 0..12), (&Type::BOOL, 0..4), (&Type::tuple([]), 0..0)] {
        assert!(SliceMut::from_bytes(element, &mut bytes.0[range]).is_none());
    }
    for (place, is_valid) in [(8, false), (9, true), (14, false)] {
        let mut bytes = Aligned([0; 20]);
        bytes.0[place] = 0xd8;
        assert_eq!(Slice::from_bytes(&pair, &bytes.0[..16]).is_some(), is_valid);
        assert_eq!(Array::from_bytes(&pair, &bytes.0[..16]).is_some(), is_valid);
    }
}

#[test]
fn constant_data_is_read_in_bounds() {
    let text = "fn @f(%i: u64) -> ((u8, f64), &[i16]) {
                  %table = data (u8, f64) (1, 0.5, 2, -0.0)
                  %row = load %table, %i
                  %others = data i16 (-3, 4)
                  yield %row, %others
                }";
    let row = Datum::Tuple(vec![2_u8.into(), (-0.0).into()]);
    assert_eq!(run(text, &[1_u64.into()]).unwrap(), [row, Datum::Array(vec![-3_i16, 4].into())]);
    assert!(run(text, &[2_u64.into()]).unwrap_err().starts_with("index out of bounds: the len is 2"));
    let cut_short = format!("overdub-ir 1\n{}", text.replace(", -0.0", ""));
    assert_eq!(cut_short.parse::<Module>().unwrap_err().message(), "the data ends within an element");
}

#[test]
fn placeholders_can_be_dropped_viewed_and_returned() {
    let program = parse(
        r#"fn @f() -> (u64, buffer[(u8, u32)], host "String") {
             %buffer = placeholder buffer[(u8, u32)]
             %host = placeholder host "String"
             drop %buffer
             drop %host
             %view = view %buffer
             %len = len %view
             yield %len, %buffer, %host
           }"#,
    );
    on_both(&program, |call| {
        let [len, Datum::Array(array), Datum::Host(host)] = &call(&mut []).unwrap()[..] else { panic!("other types") };
        assert_eq!((len, array.as_slice().len(), host.get::<()>()), (&0_u64.into(), 0, Some(&())));
    });
}

#[test]
fn the_view_of_a_dropped_buffer_is_stale() {
    let program = parse(
        "fn @f(%n: u64, %i: u64) -> (u64) {
           %old = alloc %n, %n
           drop %old
           %new = alloc %n, %n
           %view = view %old
           %item = load %view, %i
           yield %item
         }",
    );
    let program = program.cast::<fn(u64, u64) -> u64>();
    assert_eq!(program.interpret().unwrap().call(3, 0).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(program.jit().unwrap().call(3, 0).unwrap_err().message().contains("the len is 0"));
}

#[test]
fn a_consumed_host_value_moves_and_is_then_dropped() {
    static CLONES: AtomicUsize = AtomicUsize::new(0);
    struct Tally(u64);
    impl Clone for Tally {
        fn clone(&self) -> Tally {
            CLONES.fetch_add(1, Ordering::Relaxed);
            Tally(self.0)
        }
    }
    let ty = || [Type::Host("Tally".into())];
    let make = Host::new("make", Signature::new([], ty()), Effects::empty(), |_, _| {
        Ok(vec![Datum::Host(HostValue::new(Tally(0)))])
    });
    let bump = Host::new("bump", Signature::new(ty(), ty()), Effects::empty(), |values, _| {
        let Datum::Host(value) = std::mem::replace(&mut values[0], false.into()) else { panic!("no host value") };
        Ok(vec![Datum::Host(HostValue::new(Tally(value.into_inner::<Tally>().unwrap().0 + 1)))])
    });
    let program = |bump: Host, reuses: bool| {
        let ir = Builder::new("f", []);
        let first = ir.push(Op::Call(Callee::Host(make.clone()), Default::default()));
        let second = ir.push(Op::Call(Callee::Host(bump.clone()), first.clone()));
        let third = ir.push(Op::Call(Callee::Host(bump), if reuses { first } else { second }));
        Program::new(Module::new(ir.finish(third)))
    };
    let consuming = program(bump.clone().consuming([0]), false).unwrap();
    on_both(&consuming, |call| {
        let [Datum::Host(tally)] = &call(&mut []).unwrap()[..] else { panic!("no host value") };
        assert_eq!((tally.get::<Tally>().unwrap().0, CLONES.load(Ordering::Relaxed)), (2, 0));
    });
    let text = consuming.to_string();
    assert!(text.contains("effects(write) consumes(0)"), "{text}");
    assert_eq!(text.parse::<Module>().unwrap().to_string(), text);
    on_both(&program(bump.clone().consuming([0]), true).unwrap(), |call| {
        assert_eq!(call(&mut []).unwrap_err().message(), "use of a dropped value");
    });
    assert!(program(bump.consuming([1]), false).unwrap_err().message().contains("consumes parameter 1"));
}

#[test]
fn a_builder_knows_the_effects_of_a_region() {
    let ir = Builder::new("f", [Type::buffer(Scalar::U8), Type::BOOL]);
    let viewing = ir.region([], |_| [ir.param(0).view().length().id()]);
    let loading = ir.region([], |_| ir.if_else(ir.param(1), || [], || ir.param(0).view().load(0).scalar().and(None)));
    assert_eq!((ir.effects(viewing), ir.effects(loading)), (Effects::READ, Effects::READ | Effects::TRAP));
}
