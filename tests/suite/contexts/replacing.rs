//! Replacements in native code.

use std::fmt::Arguments;
use std::ops::{Add, AddAssign, Index, Neg};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use overdub::Plain;
use overdub::prelude::*;

use super::{SinToCos, wave};

#[test]
fn a_replacement_applies_only_inside_run() {
    let mut context = SinToCos::default();
    assert_eq!(context.run(|| wave(0.5)), 2.0 * 0.5_f64.cos());
    assert_eq!(wave(0.5), 0.5_f64.sin() + 0.5_f64.cos());
    assert_eq!(context.run(|| std::thread::spawn(|| wave(0.5)).join().unwrap()), wave(0.5));
    assert_eq!(context.calls, 1);
}

#[test]
fn every_spelling_of_the_call_is_replaced_outside_the_ir_subset_too() {
    #[repr(C, packed)]
    struct Packed(u8, f64);
    const ZERO: (f64,) = (0.0,);
    #[overdub]
    fn spellings<T>(x: &[f64], _generic: T) -> (f64, String) {
        let (packed, mut next) = (Packed(0, 0.0), 0..);
        let places = packed.1.sin() + x[next.next().unwrap()].sin() + ZERO.0.sin() + (*Box::new(0.0_f64)).sin();
        assert!(x[0].sin() == places / 4.0);
        let values = f64::sin(0.0) * (f64::sin)(0.0) * vec![x[0].sin(); 2].remove(1)
            + (x[0] * 2.0).sin()
            + (x[0], 1).0.sin()
            + x.iter().copied().map(f64::sin).sum::<f64>()
            + x.iter().map(|item| item.sin()).sum::<f64>();
        (places + values + f64::from(0.0_f32.sin()) + f64::from(packed.0), format!("{} {}", x[0].sin(), next.start))
    }
    assert_eq!(spellings(&[0.0], ()), (0.0, "0 1".into()));
    assert_eq!(SinToCos::default().run(|| spellings(&[0.0], ())), (9.0, "1 1".into()));
}

#[test]
fn other_functions_of_the_same_name_are_left_alone() {
    trait Fake {
        fn sin(&self) -> f64 {
            42.0
        }
    }
    impl Fake for f64 {}
    struct Angle(String);
    impl Angle {
        fn sin(self) -> String {
            self.0
        }
    }
    #[overdub]
    fn fakes(x: &f64) -> (f64, f64, String) {
        let angle = Angle("moved".into());
        (x.sin(), <f64 as Fake>::sin(x), angle.sin())
    }
    assert_eq!(SinToCos::default().run(|| fakes(&1.0)), (42.0, 42.0, "moved".into()));
}

#[test]
fn a_type_parameter_calls_its_trait_and_not_the_inherent_method() {
    #[overdub]
    fn both<T: num_traits::Float>(x: T, y: f64) -> (T, f64) {
        (x.sin(), y.sin())
    }
    assert_eq!(SinToCos::default().run(|| both(0.0_f64, 0.0)), (0.0, 1.0));
}

#[test]
fn a_trait_method_and_an_inherent_one_of_one_name_are_told_apart() {
    #[derive(Plain)]
    struct Thing;
    trait Sized2 {
        fn girth(&self) -> u8;
    }
    impl Thing {
        fn girth(&self) -> u8 {
            1
        }
    }
    impl Sized2 for Thing {
        fn girth(&self) -> u8 {
            2
        }
    }
    #[overdub]
    fn all(thing: &Thing) -> [u8; 3] {
        [thing.girth(), Thing::girth(thing), <Thing as Sized2>::girth(thing)]
    }
    struct OfTrait;
    #[overdub::context]
    impl OfTrait {
        #[replace(<Thing as Sized2>::girth)]
        fn replaced(_: &Thing) -> u8 {
            9
        }
    }
    struct Inherent;
    #[overdub::context]
    impl Inherent {
        #[replace(Thing::girth)]
        fn replaced(_: &Thing) -> u8 {
            9
        }
    }
    assert_eq!((OfTrait.run(|| all(&Thing)), Inherent.run(|| all(&Thing))), ([1, 1, 9], [9, 9, 2]));
}

#[test]
fn operators_comparisons_indexing_and_printing_are_replaced() {
    fn add(a: i32, b: i32) -> i32 {
        a + b
    }
    #[derive(Default)]
    struct Odd(String);
    #[overdub::context]
    impl Odd {
        #[replace(<i32 as Add>::add)]
        fn add(a: i32, b: i32) -> i32 {
            a * b
        }

        #[replace(i32::neg)]
        fn neg(a: i32) -> i32 {
            a
        }

        #[replace(<i32 as PartialEq>::eq)]
        fn eq(_: &i32, _: &i32) -> bool {
            true
        }

        #[replace(<String as AddAssign<&str>>::add_assign)]
        fn append(text: &mut String, more: &str) {
            text.insert_str(0, more);
        }

        #[replace(<Vec<u8> as Index<usize>>::index)]
        #[allow(clippy::ptr_arg, reason = "it is the callee's signature")]
        fn index(items: &Vec<u8>, place: usize) -> u8 {
            items.get(place).copied().unwrap_or(0)
        }

        #[replace(println!)]
        fn println(&mut self, text: Arguments<'_>) {
            self.0 += &text.to_string();
        }
    }
    #[repr(C, packed)]
    struct Packed(u8, i32);
    macro_rules! both {
        ($name:ident $($context:ident)?) => {
            #[overdub($($context)?)]
            fn $name(a: i32, items: Vec<u8>) -> ([i32; 5], [bool; 2], String, u8, i64) {
                let (mut packed, mut text) = (Packed(0, 3), String::from("a"));
                packed.1 += a;
                text += "b";
                println!("{a} {}", packed.0);
                ([a + 3, &a + 3, -a, packed.1, add(a, 3)], [a == 0, packed.1 == a], text, items[7], i64::from(a) + 3)
            }
        };
    }
    both!(unnamed);
    both!(named Odd);
    for function in [unnamed, named] {
        let mut odd = Odd::default();
        assert_eq!(odd.run(|| function(5, vec![])), ([15, 15, 5, 15, 8], [true; 2], "ba".into(), 0, 8));
        assert_eq!(odd.0, "5 0");
    }
}

#[test]
fn an_annotated_function_is_replaced_however_it_is_called() {
    #[derive(Plain)]
    struct Stack(Vec<String>);
    trait Push {
        fn push_text(&mut self, text: String) -> usize;
    }
    #[overdub]
    impl Push for Stack {
        fn push_text(&mut self, text: String) -> usize {
            self.0.push(text);
            self.0.len()
        }
    }
    struct Loud;
    #[overdub::context]
    impl Loud {
        #[replace(<Stack as Push>::push_text)]
        fn push(stack: &mut Stack, text: String, original: fn(&mut Stack, String) -> usize) -> usize {
            10 * original(stack, text.to_uppercase())
        }
    }
    #[overdub]
    fn annotated(stack: &mut Stack) -> usize {
        stack.push_text("a".into()) + (stack as &mut dyn Push).push_text("b".into())
    }
    let (mut stack, pointer): (_, fn(&mut Stack, String) -> usize) = (Stack(vec![]), Push::push_text);
    assert_eq!(Loud.run(|| annotated(&mut stack) + pointer(&mut stack, "c".into())), 60);
    assert_eq!(stack.0, ["A", "B", "C"]);
}

#[test]
fn a_replacement_calls_others_outside_the_context_or_inside_it() {
    #[overdub]
    fn a() -> i32 {
        1
    }
    #[overdub]
    fn b() -> i32 {
        2
    }
    struct Swap {
        re_enters: bool,
    }
    #[overdub::context]
    impl Swap {
        #[replace(a)]
        fn a(&mut self) -> i32 {
            if self.re_enters { self.run(b) } else { b() }
        }

        #[replace(b)]
        fn b() -> i32 {
            30
        }
    }
    assert_eq!([false, true].map(|re_enters| Swap { re_enters }.run(a)), [2, 30]);
}

#[test]
fn a_memoiser_of_your_own_re_enters_through_the_original() {
    #[derive(Default)]
    struct Memo(std::collections::HashMap<u64, u64>);
    #[overdub::context]
    impl Memo {
        #[replace(fib)]
        fn fib(&mut self, n: u64, original: fn(u64) -> u64) -> u64 {
            if let Some(&known) = self.0.get(&n) {
                return known;
            }
            let result = self.run(|| original(n));
            *self.0.entry(n).or_insert(result)
        }
    }
    #[overdub(Memo)]
    fn fib(n: u64) -> u64 {
        if n < 3 { 1 } else { fib(n - 1) + fib(n - 2) }
    }
    let mut memo = Memo::default();
    assert_eq!((memo.run(|| fib(20) + 10), memo.0.len()), (6775, 20));
}

#[test]
fn the_clock_files_and_the_environment_can_be_mocked() {
    struct World(Instant);
    #[overdub::context]
    impl World {
        #[replace(Instant::now)]
        fn now(&mut self) -> Instant {
            self.0 += Duration::from_secs(60);
            self.0
        }

        #[replace(fs::read_to_string)]
        fn read(path: &Path) -> io::Result<String> {
            Ok(format!("<{}>", path.display()))
        }

        #[replace(env::var)]
        fn var(name: &str) -> Result<String, env::VarError> {
            Ok(name.to_lowercase())
        }

        #[replace(str::trim_ascii, optional)]
        fn never(_: &str) -> &'static str {
            ""
        }
    }
    #[overdub]
    fn load() -> io::Result<(String, Duration)> {
        use fs::read_to_string as slurp;
        let (start, name) = (Instant::now(), env::var("FOLDER").unwrap() + &env::var(String::from("FILE")).unwrap());
        let path = PathBuf::from(&name);
        let text = fs::read_to_string("a")? + &fs::read_to_string(&path)? + &fs::read_to_string(name)? + &slurp(path)?;
        Ok((text, Instant::now() - start))
    }
    let loaded = World(Instant::now()).run(load).unwrap();
    assert_eq!(loaded, (format!("<a>{}", "<folderfile>".repeat(3)), Duration::from_secs(60)));
}

#[test]
fn a_method_of_std_is_replaced_through_what_lends_its_receiver() {
    struct Shout;
    #[overdub::context]
    impl Shout {
        #[replace(str::repeat)]
        fn repeat(text: &str, count: usize) -> String {
            format!("{text}x{count}")
        }
    }
    #[overdub]
    fn all(text: &str) -> [String; 4] {
        let owned = text.to_owned();
        [text.repeat(2), owned.repeat(text.len()), "b".repeat(4), String::from_utf8([b'c'].repeat(2)).unwrap()]
    }
    assert_eq!(Shout.run(|| all("a")), ["ax2", "ax1", "bx4", "cc"]);
}

#[test]
fn the_attribute_covers_traits_and_modules_but_not_what_opts_out() {
    #[overdub]
    mod inside {
        pub trait Wave {
            fn wave(&self) -> f64 {
                0.0_f64.sin()
            }
        }
        impl Wave for () {}

        pub fn partly(x: f64) -> f64 {
            x.sin() + 10.0 * overdub::skip!(x.sin())
        }

        #[overdub(skip)]
        pub fn skipped(x: f64) -> f64 {
            x.sin()
        }
    }
    use inside::*;
    assert_eq!(SinToCos::default().run(|| [().wave(), partly(0.0), skipped(0.0)]), [1.0, 1.0, 0.0]);
    let compiled = reflect(partly).unwrap().under::<SinToCos>().unwrap().interpret().unwrap();
    assert_eq!(SinToCos::default().run(|| compiled.call(0.0)).unwrap(), 1.0);
}

#[test]
fn a_context_reaches_annotated_code_of_a_crate_that_never_heard_of_it() {
    let mut tracer = overdub::contexts::Tracer::new();
    assert_eq!(tracer.run(|| overdub_suite::library::Gain(2.0).apply(3.0)), 6.0);
    assert_eq!(tracer.to_string(), "apply(_, 3.0) = 6.0\n  mul(2.0, 3.0) = 6.0\n");
}

#[test]
fn an_annotated_function_knows_which_instance_it_is() {
    #[overdub]
    fn width<T>() -> usize {
        size_of::<T>()
    }
    trait Legs {
        #[overdub]
        fn legs() -> usize {
            4
        }
    }
    impl Legs for u8 {}
    impl Legs for u16 {}
    struct OnlyBytes;
    #[overdub::context]
    impl OnlyBytes {
        #[replace(width::<u8>)]
        #[replace(<u8 as Legs>::legs)]
        fn nine() -> usize {
            9
        }
    }
    assert_eq!(OnlyBytes.run(|| [width::<u8>(), width::<u16>(), u8::legs(), u16::legs()]), [9, 2, 9, 4]);
}

#[test]
fn functions_of_one_name_on_other_types_are_left_alone() {
    trait Clock {
        #[overdub]
        fn hour(&self) -> u8 {
            1
        }
    }
    #[derive(Plain)]
    struct Wall;
    impl Clock for Wall {
        fn hour(&self) -> u8 {
            2
        }
    }
    impl Clock for () {}
    struct Narrow;
    #[overdub::context]
    impl Narrow {
        #[replace(<Wall as Clock>::hour)]
        fn hour(_: &Wall) -> u8 {
            9
        }

        #[replace(<str as ToString>::to_string)]
        fn to_string(_: &str) -> String {
            "replaced".into()
        }

        #[replace(str::len)]
        fn len(_: &str) -> usize {
            9
        }

        #[replace(String::new)]
        fn empty() -> String {
            "new".into()
        }

        #[replace(<[f64] as Index<usize>>::index)]
        fn index(_: &[f64], _: usize) -> f64 {
            9.0
        }
    }
    #[overdub]
    fn all(rows: &[Vec<u8>], x: &[f64]) -> ([u8; 3], [String; 2], usize, f64) {
        let (wall, owned, empty) = (Wall, String::new(), std::iter::repeat_with(Vec::<u8>::new));
        let sum = (0..2).zip(empty).map(|(i, _)| x[i]).sum();
        ([wall.hour(), Clock::hour(&()), rows[0][0]], [owned.to_string(), "a".to_string()], rows[0].len(), sum)
    }
    assert_eq!(Narrow.run(|| all(&[vec![3]], &[])), ([9, 1, 3], ["new", "replaced"].map(String::from), 1, 18.0));
}
