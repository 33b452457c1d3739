//! What the built-in passes do, and what a user's pass gets. Every other test also checks that they change no result.

use std::sync::Mutex;

use overdub::ir::{Builder, Callee, Copier, FunctionId, Memory, Module, Touch, Use, Uses, Value, Verbatim};
use overdub::passes::{CommonSubexpressions, Fold, Hoist, Inline, MergeBranches};
use overdub::prelude::*;
use overdub::{ErrorKind, Math, Program};

use crate::support::backends::{mutable, shared};
use crate::support::native::{Everywhere, agrees};
use crate::support::snapshot;

pub fn count<S: overdub::Signature>(program: &Program<S>, name: &str) -> usize {
    let entry = program.module().entry();
    entry.walk(entry.body()).filter(|&inst| entry.op(inst).name() == name).count()
}

#[overdub]
fn mean(a: f64, b: f64) -> f64 {
    (a + b) / 2.0
}

#[test]
fn a_rewrite_is_one_match() {
    let halve = Rewrite::new("halve", |op, ir| match op {
        Op::Div(x, y) if ir.constant(y) == Some(2.0) => Some(ir.value(x) * 0.5),
        _ => None,
    });
    let program = reflect(mean).unwrap().apply(&halve).unwrap();
    assert_eq!([count(&program, "div"), count(&program, "mul"), count(&program, "const")], [0, 1, 1]);
    assert_eq!(program.jit().unwrap().call(1.0, 2.0).unwrap(), 1.5);
}

#[test]
fn a_rewrite_reaches_callees_and_loops() {
    #[overdub]
    fn times(a: i32, b: i32) -> i32 {
        a * b
    }
    #[overdub]
    fn product(x: &[i32]) -> i32 {
        let mut result = x[0];
        for &item in &x[1..] {
            result = times(result, item);
        }
        result
    }
    let add = Rewrite::new("add instead", |op, ir| if let Op::Mul(a, b) = op { Some(ir.value(a) + b) } else { None });
    let program = reflect(product).unwrap().apply(add).unwrap();
    assert_eq!(Everywhere::new(&program, Math::Accurate).agree(&[shared(&[5, 10])]).results.unwrap(), [15.into()]);
}

#[test]
fn a_faulty_pass_is_named_with_its_op_and_line() {
    let ill_typed = Rewrite::new("ill typed", |op, ir| {
        if let Op::Add(a, _) = op { Some(ir.value(a) + ir.emit_literal(1_i32)) } else { None }
    });
    let error = reflect(mean).unwrap().apply(ill_typed).unwrap_err();
    assert_eq!(error.message(), "the pass `ill typed` made invalid IR: in `mean`, `add` can't take (f64, i32)");
    assert_eq!((error.kind(), error.location().unwrap().line_text()), (ErrorKind::Invalid, Some("    (a + b) / 2.0")));

    #[overdub]
    fn arms(x: f64) -> f64 {
        if x > 0.0 { x.sqrt() * 2.0 } else { x.exp() + 1.0 }
    }
    let seen = Mutex::new(None::<Value>);
    let leaky = Rewrite::new("leaky", move |op, ir| match op {
        Op::Mul(root, _) => seen.lock().unwrap().replace(root).and(None),
        Op::Add(a, _) => Some(ir.value(a) + seen.lock().unwrap().unwrap()),
        _ => None,
    });
    let error = reflect(arms).unwrap().apply(leaky).unwrap_err();
    assert_eq!(
        error.message(),
        "the pass `leaky` made invalid IR: in `arms`, `add` uses a value outside the region that defines it"
    );
}

/// Returns each function's first result twice, which changes the signature.
struct Twice;

impl Pass for Twice {
    fn name(&self) -> &str {
        "twice"
    }

    fn run(&self, module: &Module) -> overdub::Result<Module> {
        Ok(module.map(|_, function| {
            let ir = Builder::new(function.name(), function.signature().params.clone());
            let results = Copier::new(function, &ir).splice(function.body(), &ir.params(), &mut Verbatim);
            ir.finish([results[0]; 2])
        }))
    }
}

#[test]
fn a_changed_signature_is_checked_at_the_handle() {
    let program = reflect(mean).unwrap().apply(Twice).unwrap();
    assert_eq!(
        program.jit().unwrap_err().message(),
        "`mean` has the signature (f64, f64) -> (f64, f64), not (f64, f64) -> (f64)"
    );
    assert_eq!(
        Everywhere::new(&program, Math::Accurate).agree(&[1.0.into(), 3.0.into()]).results.unwrap(),
        [2.0.into(), 2.0.into()]
    );

    #[overdub]
    fn caller(a: f64) -> f64 {
        mean(a, a)
    }
    assert!(
        reflect(caller)
            .unwrap()
            .apply(Twice)
            .unwrap_err()
            .message()
            .contains("`call` expects a function (f64, f64) -> (f64)")
    );
}

#[test]
fn inlining_folding_and_common_subexpressions_leave_only_the_work() {
    #[overdub]
    fn wasteful(x: &[f64], y: &mut [f64], k: f64) {
        let _unused = k.exp();
        for i in 0..x.len() {
            let gain = if 2 > 1 { mean(k, 3.0 * 4.0) } else { 0.0 };
            y[i] = x[i].sin() * gain + x[i].sin() * 1.0;
            y[i] += gain;
        }
    }
    let program = reflect(wasteful).unwrap().apply(Inline).unwrap().apply(Fold).unwrap().apply(Hoist).unwrap();
    snapshot("simplified_ir", format!("{:#}", program.apply(CommonSubexpressions).unwrap()));
}

#[test]
fn a_load_is_not_reused_across_a_write() {
    #[overdub]
    fn bump(y: &mut [i32], at: usize) {
        y[at] += 1;
    }
    #[overdub]
    fn reread(y: &mut [i32], at: usize) -> i32 {
        let mut seen = y[0];
        y[at] = 10;
        seen += y[0];
        for _ in 0..2 {
            seen += y[0];
            bump(y, at);
        }
        if seen > 40 {
            y[0] = 0;
        }
        seen + y[0]
    }
    agrees!(reread(mutable(&[1, 2]), at) for at in 0..2_usize);
}

#[test]
fn folding_keeps_signed_zeros_nan_and_inexact_quotients() {
    #[overdub]
    fn tempting(x: f32, out: &mut [f32]) {
        out[0] = x + 0.0;
        out[1] = x * 0.0;
        out[2] = 0.0 - x;
        out[3] = x / 3.0;
        out[4] = x / 1e-45;
        out[5] = x / 0.25 + -x * -x;
    }
    agrees!(tempting(x, mutable(&[0.0_f32; 6])) for x in [-0.0, 0.0, 5.0, 1e-44, f32::INFINITY, f32::NAN]);
}

#[test]
fn merged_branches_call_once() {
    #[overdub]
    fn costly(x: f64) -> f64 {
        1.0 / (1.0 + x.exp())
    }
    #[overdub]
    fn payoff(a: f64, b: f64, is_call: bool) -> f64 {
        if is_call {
            return a * costly(a) - b.ln() * costly(b);
        }
        b.ln() * costly(-b) - a * costly(-a)
    }
    let merged = reflect(payoff).unwrap().apply(Fold).unwrap().apply(MergeBranches).unwrap();
    assert_eq!([count(&merged, "call"), count(&merged, "if")], [2, 0]);
    agrees!(payoff(0.5, 2.0, is_call) for is_call in [false, true]);
}

#[test]
fn a_call_under_a_branch_is_not_hoisted() {
    #[overdub]
    fn count_to(n: u64) -> u64 {
        let mut sum = 0_u64;
        for i in 0..n {
            sum = sum.wrapping_add(i);
        }
        sum
    }
    #[overdub]
    fn careful(n: u64, y: &mut [u64]) {
        for item in y {
            if n < 100 {
                *item = count_to(n);
            }
        }
    }
    let program = reflect(careful).unwrap().apply(Hoist).unwrap();
    let entry = program.module().entry();
    assert!(entry.insts(entry.body()).iter().all(|&inst| entry.op(inst).name() != "call"));
}

#[test]
fn an_unverified_module_is_refused_before_the_pass_sees_it() {
    let ir = Builder::new("f", []);
    let missing = overdub::ir::FunctionRef::new(FunctionId::from_index(9), overdub::ir::Signature::default());
    ir.push(Op::Call(Callee::Function(missing), Default::default()));
    assert_eq!(Module::new(ir.finish([])).apply(Inline).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_tree_of_calls_that_doubles_is_not_inlined_whole() {
    let function = |level: usize| match level {
        40 => "fn @f40(%x: u32) -> (u32) {\n yield %x\n}\n".into(),
        _ => format!(
            "fn @f{level}(%x: u32) -> (u32) {{\n %a = call @f{0} %x\n %b = not %a\n %c = call @f{0} %b\n yield %c\n}}\n",
            level + 1
        ),
    };
    let module: Module = format!("overdub-ir 1\n{}", (0..=40).map(function).collect::<String>()).parse().unwrap();
    let size: usize = module.apply(Inline).unwrap().functions().map(|(_, function)| function.inst_count()).sum();
    assert!((100..100_000).contains(&size), "{size}");
}

#[test]
fn a_pipeline_runs_in_order_and_names_the_stage_at_fault() {
    let swap = |name, from: &'static str, to: fn(Value, Value) -> Op| {
        Rewrite::new(name, move |op, ir| (op.name() == from).then(|| ir.emit(to(op.operands()[0], op.operands()[1]))))
    };
    let pipeline = swap("subtract", "add", Op::Sub).then(swap("multiply", "sub", Op::Mul));
    assert_eq!(pipeline.name(), "subtract, multiply");
    assert_eq!(reflect(mean).unwrap().apply(&pipeline).unwrap().jit().unwrap().call(3.0, 4.0).unwrap(), 6.0);
    let faulty = pipeline.then(swap("shift", "mul", Op::Shl)).then(Fold).named("all");
    assert!(
        reflect(mean).unwrap().apply(faulty).unwrap_err().message().starts_with("the pass `shift` made invalid IR")
    );
}

#[test]
fn analyses_find_uses_and_overlaps_through_calls() {
    let text = "overdub-ir 1
        fn @f(%a: &mut [u8], %b: &mut [u8]) -> (u8) {
          %zero = const u64 0
          %same = call @first %a, %a
          %item = load %b, %zero
          store %same, %zero, %item
          yield %item
        }
        fn @first(%p: &mut [u8], %q: &mut [u8]) -> (&mut [u8]) {
          yield %p
        }";
    let module: Module = text.parse().unwrap();
    let (entry, memory, callee) = (module.entry(), Memory::new(&module), FunctionId::from_index(1));
    let (&[.., load, store], &[a, b]) = (entry.insts(entry.body()), entry.params(entry.body())) else { panic!() };
    assert_eq!(Uses::new(entry).of(entry.results(load)[0]), [Use::Operand(store), Use::Yield(entry.body())]);
    let totals = [a, b].map(|view| memory.total(FunctionId::ENTRY, memory.storage(FunctionId::ENTRY, view).unwrap()));
    assert_eq!(totals, [Touch::WRITE, Touch::READ]);
    let &[p, q] = module[callee].params(entry.body()) else { panic!() };
    assert_eq!(memory.storage(callee, p).unwrap(), memory.storage(callee, q).unwrap());
}
