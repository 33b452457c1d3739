//! Program slicing: what is in a slice, what it computes, and how it is shown.

use overdub::prelude::*;
use overdub::{ErrorKind, Listing};

use crate::support::snapshot;

/// The text of the lines with code in the slice, signatures aside.
fn code(listing: &Listing) -> Vec<&'static str> {
    let text: Vec<&str> = include_str!("slicing.rs").lines().collect();
    listing
        .lines()
        .map(|(_, line)| text[line as usize - 1].trim())
        .filter(|line| !line.starts_with("fn ") && *line != "}")
        .collect()
}

fn line_of(text: &str) -> u32 {
    include_str!("slicing.rs").lines().position(|line| line.trim() == text).unwrap() as u32 + 1
}

#[overdub]
fn statistics(x: &[i64], floor: i64, doubled: &mut [i64]) -> (i64, u32) {
    let mut sum = 0;
    let mut large = 0;
    for i in 0..x.len() {
        let item = x[i];
        sum += item;
        if item > floor {
            large += 1;
        }
        doubled[i] = 2 * item;
    }
    println!("{sum}");
    (sum, large)
}

type Statistics<R> = fn(&'static [i64], i64, &'static mut [i64]) -> R;
const X: [i64; 4] = [5, -2, 9, 1];

#[test]
fn a_slice_on_a_result_computes_it_and_nothing_else() {
    let program = reflect(statistics).unwrap();
    let (sum, large) = statistics(&X, 1, &mut [0; 4]);
    let [of_sum, of_large] = [0, 1].map(|place| program.slice_backward(Criterion::Result(place)).unwrap());
    assert_eq!(
        code(of_sum.listing()),
        ["let mut sum = 0;", "for i in 0..x.len() {", "let item = x[i];", "sum += item;"]
    );
    let mut doubled = [0; 4];
    assert_eq!(of_sum.program().cast::<Statistics<i64>>().jit().unwrap().call(&X, 1, &mut doubled).unwrap(), sum);
    assert_eq!((doubled, of_sum.program().host_calls()), ([0; 4], vec![]));
    assert_eq!(of_large.program().cast::<Statistics<u32>>().jit().unwrap().call(&X, 1, &mut doubled).unwrap(), large);
    snapshot("backward_slice", of_large.listing());
}

#[test]
fn an_unrelated_failure_goes_and_a_related_one_stays() {
    let program = reflect(statistics).unwrap();
    let whole = program.jit().unwrap().call(&X, 1, &mut []).unwrap_err();
    let of_sum = program.slice_backward(Criterion::Result(0)).unwrap();
    assert_eq!(of_sum.program().cast::<Statistics<i64>>().jit().unwrap().call(&X, 1, &mut []).unwrap(), 13);
    let of_doubled = program.slice_backward(Criterion::argument("doubled")).unwrap();
    let (fast, mut doubled) = (of_doubled.program().cast::<Statistics<()>>().jit().unwrap(), [0; 4]);
    assert_eq!(fast.call(&X, 1, &mut []).unwrap_err().to_string(), whole.to_string());
    fast.call(&X, 1, &mut doubled).unwrap();
    assert_eq!(doubled, [10, -4, 18, 2]);
}

#[test]
fn a_slice_on_a_variable_returns_its_last_value() {
    let slice = reflect(statistics).unwrap().slice_backward(Criterion::variable("item")).unwrap();
    assert_eq!(code(slice.listing()), ["for i in 0..x.len() {", "let item = x[i];"]);
    let fast = slice.program().cast::<Statistics<i64>>().jit().unwrap();
    assert_eq!(fast.call(&X[..3], 0, &mut []).unwrap(), 9);
    assert_eq!(fast.call(&[], 0, &mut []).unwrap_err().message(), "`item` never got a value");
}

#[test]
fn an_assignment_with_no_instruction_depends_on_its_branch() {
    #[overdub]
    fn choose(a: i32, b: i32, swap: bool, noise: i32) -> i32 {
        let mut chosen = a;
        if swap {
            chosen = b;
        }
        chosen ^ noise
    }
    let slice = reflect(choose).unwrap().slice_backward(Criterion::variable("chosen")).unwrap();
    assert_eq!(code(slice.listing()), ["let mut chosen = a;", "if swap {", "chosen = b;"]);
    let fast = slice.program().cast::<fn(i32, i32, bool, i32) -> i32>().jit().unwrap();
    assert_eq!([false, true].map(|swap| fast.call(1, 2, swap, 8).unwrap()), [1, 2]);
}

#[test]
fn flags_and_variables_that_are_lent_out_have_their_last_values_too() {
    #[overdub]
    fn bump(count: &mut u32) {
        *count += 1;
    }
    #[overdub]
    fn scan(x: &[u32]) -> u32 {
        let mut has_zero = false;
        let mut count = 0;
        let mut total = 0;
        let add = &mut total;
        for &item in x {
            if item == 0 {
                has_zero = true;
            }
            bump(&mut count);
            *add += item;
        }
        u32::from(has_zero)
    }
    let slice = |name| reflect(scan).unwrap().slice_backward(Criterion::variable(name)).unwrap().program().clone();
    let has_zero = slice("has_zero").cast::<fn(&'static [u32]) -> bool>().jit().unwrap();
    assert_eq!([[1, 0], [1, 1]].map(|x| has_zero.call(&x).unwrap()), [true, false]);
    let last = |name| slice(name).cast::<fn(&'static [u32]) -> u32>().jit().unwrap().call(&[4, 5]).unwrap();
    assert_eq!(["count", "total"].map(last), [2, 9]);
    assert_eq!(reflect(scan).unwrap().slice_forward(Criterion::variable("has_zero")).unwrap().results(), [0]);
}

#[test]
fn a_slice_on_a_line_does_what_the_line_does() {
    let slice = reflect(statistics).unwrap().slice_backward(Criterion::Line(line_of("println!(\"{sum}\");"))).unwrap();
    assert!(!code(slice.listing()).contains(&"large += 1;"));
    let ((), io) = slice.program().cast::<Statistics<()>>().slice_io().unwrap().call(&X, 1, &mut []).unwrap();
    assert_eq!(crate::slice_io::text(io), "13\n");
}

#[test]
fn a_forward_slice_follows_data_control_and_memory() {
    let program = reflect(statistics).unwrap();
    let of_floor = program.slice_forward(Criterion::argument("floor")).unwrap();
    assert_eq!(code(of_floor.listing()), ["if item > floor {", "large += 1;"]);
    assert_eq!((of_floor.results(), of_floor.arguments()), (&[1][..], &[][..]));
    let of_item = program.slice_forward(Criterion::variable("item")).unwrap();
    assert_eq!((of_item.results(), of_item.arguments()), (&[0, 1][..], &[2][..]));
    let of_line = program.slice_forward(Criterion::LineIn("slicing.rs".into(), line_of("sum += item;"))).unwrap();
    assert_eq!((of_line.results(), code(of_line.listing()).last()), (&[0][..], Some(&"println!(\"{sum}\");")));
}

#[overdub]
fn spread(a: u32, b: u32) -> (u32, u32) {
    let low = a / 2;
    let high = b * 3;
    (low, high)
}

#[overdub]
fn two_calls(p: u32, q: u32, r: u32, s: u32) -> (u32, u32) {
    let (first, _) = spread(p, q + 1);
    let (_, second) = spread(r + 2, s);
    (first, second)
}

#[test]
fn each_call_needs_only_its_own_part_of_the_callee() {
    let program = reflect(two_calls).unwrap();
    let slice = program.slice_backward(Criterion::Results).unwrap();
    let fast = slice.program().cast::<fn(u32, u32, u32, u32) -> (u32, u32)>().jit().unwrap();
    assert!(!slice.program().to_string().contains("= add"));
    assert_eq!(fast.call(8, u32::MAX, u32::MAX, 5).unwrap(), two_calls(8, 0, 0, 5));
    let affected =
        ["p", "q", "r", "s"].map(|name| program.slice_forward(Criterion::argument(name)).unwrap().results().to_vec());
    assert_eq!(affected, [vec![0], vec![], vec![], vec![1]]);
    let of_high = program.slice_backward(Criterion::variable("spread::high")).unwrap();
    assert_eq!(of_high.program().cast::<fn(u32, u32, u32, u32) -> u32>().jit().unwrap().call(1, 2, 3, 4).unwrap(), 12);
}

#[test]
fn recursion_is_sliced_to_a_fixed_point() {
    #[overdub]
    fn rotate(n: u32, a: u32, b: u32, c: u32, calls: &mut [u32]) -> u32 {
        calls[0] += 1;
        if n == 0 { a } else { rotate(n - 1, b, c, a, calls) }
    }
    let slice = reflect(rotate).unwrap().slice_backward(Criterion::Results).unwrap();
    let fast = slice.program().cast::<fn(u32, u32, u32, u32, &'static mut [u32]) -> u32>().jit().unwrap();
    (0..5).for_each(|n| assert_eq!(fast.call(n, 1, 2, 3, &mut []).unwrap(), rotate(n, 1, 2, 3, &mut [0])));
}

#[overdub]
fn append(to: &mut Vec<u32>, item: u32) {
    to.push(item);
}

#[test]
fn buffers_are_told_apart_and_so_are_length_and_elements() {
    #[overdub]
    fn sort_out(x: &[u32]) -> (usize, u32) {
        let mut even = Vec::new();
        let mut odd = Vec::new();
        for &n in x {
            if n % 2 == 0 {
                let tenth = 10 / n;
                append(&mut even, tenth);
            } else {
                append(&mut odd, n);
            }
        }
        let head = odd[0];
        odd[0] = 7;
        (even.len(), head)
    }
    let program = reflect(sort_out).unwrap();
    let [of_count, of_head] = [0, 1].map(|place| program.slice_backward(Criterion::Result(place)).unwrap());
    let (count, head) = (code(of_count.listing()), code(of_head.listing()));
    assert!(count.contains(&"append(&mut even, tenth);") && head.contains(&"append(&mut odd, n);"));
    assert!(!count.contains(&"append(&mut odd, n);") && !count.contains(&"let tenth = 10 / n;"), "{count:?}");
    assert!(!head.contains(&"append(&mut even, tenth);") && !head.contains(&"odd[0] = 7;"), "{head:?}");
    assert_eq!(of_count.program().cast::<fn(&'static [u32]) -> usize>().jit().unwrap().call(&[0, 2]).unwrap(), 2);
    assert_eq!(of_head.program().cast::<fn(&'static [u32]) -> u32>().jit().unwrap().call(&[0, 3]).unwrap(), 3);
}

#[test]
fn an_early_exit_is_a_dependence() {
    #[overdub]
    fn until_zero(x: &[u8]) -> (u32, u32) {
        let mut steps = 0;
        let mut weight = 0;
        for &byte in x {
            if byte == 0 {
                break;
            }
            steps += 1;
            weight += u32::from(byte);
        }
        (steps, weight)
    }
    let slice = reflect(until_zero).unwrap().slice_backward(Criterion::Result(0)).unwrap();
    assert_eq!(slice.program().cast::<fn(&'static [u8]) -> u32>().jit().unwrap().call(&[4, 4, 0, 4]).unwrap(), 2);
    snapshot("slice_with_break", slice.listing());
    let dimmed = slice.listing().ansi().to_string();
    let is_dim = |text| dimmed.lines().find(|line| line.contains(text)).unwrap().starts_with("\x1b[2m");
    assert_eq!(["weight +=", "steps +=", "break"].map(is_dim), [true, false, false]);
}

#[test]
fn a_criterion_that_is_not_there_gets_a_remedy() {
    let program = reflect(statistics).unwrap();
    let wrong = [
        Criterion::Result(2),
        Criterion::argument("y"),
        Criterion::argument(7),
        Criterion::argument("x"),
        Criterion::variable("total"),
        Criterion::Line(1),
        Criterion::LineIn("other.rs".into(), 20),
    ];
    let backward = wrong.map(|criterion| program.slice_backward(criterion).unwrap_err());
    let errors: Vec<_> = backward.into_iter().chain(program.slice_forward(Criterion::Results).err()).collect();
    for (place, error) in errors.iter().enumerate() {
        let is_unknown = matches!(place, 1 | 2 | 4);
        assert_eq!(error.kind(), if is_unknown { ErrorKind::NotFound } else { ErrorKind::Mismatch }, "{error}");
    }
    snapshot("slice_errors", errors.iter().map(|error| format!("{error}\n")).collect::<String>());
}
