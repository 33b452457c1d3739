//! The parsers under random input, and past their limits. `scripts/fuzz_parsers` makes long runs of these.

use overdub::array::Notation;
use overdub::expression::{Expression, Operator};
use overdub::ir::{Module, ScalarOp};
use overdub::{Error, ErrorKind};

use super::bits;
use super::mutation::fuzz;

const IR_WITH_DATA: &str = r#"overdub-ir 1
host @take(host "String", &[u8]) -> (host "String") effects(read, write) consumes(0)
fn @f(%0: &mut [(u8, (f32, f32))] as x@"a.rs":1:6, %1: host "String") -> (f32) {
  %2 as "größe"@2:9 as side = data (u8, f32) (1, 0.5, 2, 1.5) at 2:17
  %3 = const u64 1
  %4 = load %2, %3
  %5 = field 1 %4
  %6 = part 0 1 %0, %3
  %7 = share %6
  %8 = call @take %1, %7
  %5 as again@5:9
  yield %5
}
"#;

const SMALL_IR: &str = "overdub-ir 1\nfn @f(%a: u8, %c: bool) -> (u8) {\n%b = if %c {\n%d = data u8 (1, 2)\n\
    %e = placeholder (u8, &[u8])\nyield %a\n} else {\n%f = add.checked %a, %a\nyield %f\n}\nyield %b\n}\n";

/// A parser's error is at a character of the text, or just after a line's last.
fn is_in(text: &str, error: &Error) -> bool {
    error.location().is_some_and(|location| {
        let line = text.split('\n').nth(location.line() as usize - 1);
        line.is_some_and(|line| (1..=line.chars().count() + 1).contains(&(location.column() as usize)))
    })
}

#[test]
fn ir_text_survives_fuzzing() {
    let ops: Vec<&str> = ScalarOp::ALL.iter().map(|op| op.name()).collect();
    let others = "const cast placeholder tuple field len load store subview part data share alloc push truncate view \
        drop assert call if else for loop yield fn host effects consumes trap io as at buffer mut bool char u8 i8 u16 \
        i32 u64 i64 f32 f64 true NaN inf () (()) &[()] (u8,u8) -> // .checked % @ # : = & \\u{d800} \\u{";
    fuzz(&[include_str!("../version_1.ir"), IR_WITH_DATA, SMALL_IR], &format!("{} {others}", ops.join(" ")), |text| {
        let parsed = text.parse::<Module>();
        let parsed = parsed.inspect_err(|error| assert!(error.kind() != ErrorKind::Parse || is_in(text, error)));
        let printed = parsed?.to_string();
        assert_eq!(printed.parse::<Module>().unwrap().to_string(), printed);
        Ok(())
    });
}

#[test]
fn index_notation_survives_fuzzing() {
    let seeds = [
        "c[i,j] := a[i,k] * b[k,j] + d[j]",
        "d[i + _] := a[i+1] - a[i-1] / 2.5e-3 ^ -s |> sqrt",
        "o[ix[i]] += (v[i] as f32).powi(2) * self.weights[$n - i]",
        "y[x] := a[mod(x+p+q)] + b[pad(x, 3)], p in 0..2, q in 0..=n, x in 0..5",
        "m[i] = select(all(x[i,j] > 0) && !y[i], argmax(a[i,k]), model::f(max(sum(b[l,n]) * n), true))",
    ];
    let vocabulary = "i j k a b s _ in as if true f32 u8 sum max argmin mean any mod clamp pad select exp min powf \
        ..= := += == != <= >= && || ** |> .. + - * / % ^ ! & | < > = . $ :: 1_000";
    fuzz(&seeds, vocabulary, |text| {
        let notation = text.parse::<Notation>().inspect_err(|error| assert!(is_in(text, error), "{error}"))?;
        assert_eq!(notation.to_string(), text);
        Ok(())
    });
}

#[test]
fn expression_text_survives_fuzzing() {
    let seeds = [
        "exp(-((theta - t1) / sigma) ** 2 / 2) / (sqrt(2 * pi) * sigma)",
        "-x^-2^y - -3 * -(4) % +.5e-3",
        "a = max(x, -inf);\nb = 2; t0 = fma(a, b, a); atan2(t0, b) + t0 * t_0",
        "θ₁ × 1 − -(-NaN) ÷ abs(-x)^1",
    ];
    let names: Vec<&str> = Operator::BUILT_IN.iter().map(|operator| operator.name()).collect();
    fuzz(&seeds, &format!("{} x a t0 t1 pi inf NaN + - * / % ^ ** = ; . e −", names.join(" ")), |text| {
        let _ =
            text.parse::<Expression<f32>>().map(|own| assert_eq!(own.language().parse(&own.to_string()).unwrap(), own));
        let expression = text.parse::<Expression>().inspect_err(|error| assert!(is_in(text, error), "{error}"))?;
        let point = vec![0.75; expression.variables().len()];
        for same in [expression.clone(), expression.simplified().unwrap(), expression.with_sharing()] {
            assert_eq!(same.language().parse(&same.to_string()).unwrap(), same);
            assert_eq!(bits(&[same.value(&point).unwrap()]), bits(&[expression.value(&point).unwrap()]));
        }
        Ok(())
    });
}

#[test]
fn ir_text_and_index_notation_refuse_what_is_past_their_limits() {
    assert_eq!(
        " ".repeat((64 << 20) + 1).parse::<Module>().unwrap_err().message(),
        "IR text can be at most 64 MiB long"
    );
    let sum = |count: usize, term: fn(usize) -> String| {
        format!("s := {}", (0..count).map(term).collect::<Vec<_>>().join("+")).parse::<Notation>()
    };
    let [scalars, indexed, long]: [fn(usize) -> String; 3] =
        [|k| format!("x{k}"), |k| format!("a[i{k}]"), |_| "1234567".into()];
    for (most, term, message) in [
        (1024, scalars, "a statement names at most 1024 arrays, numbers and functions"),
        (32, indexed, "a statement has at most 32 indices"),
        (8191, long, "a statement can be at most 64 KiB long"),
    ] {
        sum(most, term).unwrap();
        assert_eq!(sum(most + 1, term).unwrap_err().message(), message);
    }
}
