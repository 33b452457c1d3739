//! Code whose spelling suggests one meaning, where rustc gives it another.

use std::ops::Deref;

use overdub::{Reflect, overdub, reflect};

use crate::support::typed::same;

#[test]
fn a_lower_case_constant_in_a_pattern_is_compared() {
    #[allow(non_upper_case_globals)]
    const limit: i32 = 5;
    #[overdub]
    #[allow(non_upper_case_globals)]
    fn compare(n: i32) -> i32 {
        match n {
            limit => limit * 100,
            other => other,
        }
    }
    same!(compare(n); for n in [4, 5]);
}

#[test]
fn variables_of_one_spelling_keep_their_hygiene() {
    macro_rules! define {
        ($p:ident, $e:expr) => {
            #[overdub]
            fn hygienic($p: i32) -> i32 {
                let t = 100;
                let add = |n| n + $e;
                match Some(t) {
                    Some(t) if $p > 0 => add($e) + t,
                    _ => t,
                }
            }
        };
    }
    define!(t, t + 1);
    assert_eq!(hygienic(3), 108);
    same!(hygienic(n); for n in [3, -1]);
}

#[test]
fn an_assertion_evaluates_its_message_only_when_it_fails() {
    #[overdub]
    fn guarded(x: &[i32], mut evaluated: i32) -> i32 {
        assert!(x.len() < 2, "{} {}", x[1], {
            evaluated += 1;
            evaluated
        });
        evaluated
    }
    same!(guarded(x, 0); for x in [&[][..], &[1, 2]]);
}

#[test]
fn a_host_method_may_take_change_or_only_read_its_receiver() {
    #[derive(Reflect, Clone, Copy, Debug)]
    struct Counter(u32);
    impl Counter {
        fn bumped_copy(mut self) -> u32 {
            self.0 += 1;
            self.0
        }

        fn bump(&mut self) -> u32 {
            self.0 += 10;
            self.0
        }
    }
    #[overdub]
    fn both(all: &mut [Counter]) -> (u32, Counter, Vec<u8>) {
        let (mut counter, mut text) = (Counter(0), String::new());
        text.push('a');
        (counter.bumped_copy() + counter.bump() + all[0].bump() + all[1].bumped_copy(), counter, text.into_bytes())
    }
    same!(hosted both(&mut all) with all = [Counter(1), Counter(2)]);
}

#[test]
fn a_traits_method_that_comes_first_is_the_one_called() {
    trait Fake {
        fn cosh(&self) -> f64 {
            42.0
        }
    }
    impl Fake for f64 {}
    #[derive(Reflect, Clone, Copy)]
    struct Weight(f64);
    #[overdub]
    impl Weight {
        fn grams(&self) -> f64 {
            self.0
        }
    }
    trait ByValue {
        fn grams(self) -> f64;
    }
    impl ByValue for Weight {
        fn grams(self) -> f64 {
            -1.0
        }
    }
    #[overdub]
    fn shadowed(x: &f64, weight: Weight, n: &i32) -> (f64, f64, f64, f64, i32) {
        (x.cosh(), (*x).cosh(), weight.grams(), (&weight).grams(), *n.max(&7))
    }
    assert_eq!(shadowed(&0.0, Weight(2.0), &3), (42.0, 1.0, -1.0, 2.0, 7));
    same!(hosted shadowed(&0.0, Weight(2.0), &3));
}

#[test]
fn an_inherent_method_hides_an_annotated_traits() {
    #[derive(Reflect)]
    struct Tile(u8);
    impl Tile {
        fn corners(&self) -> u8 {
            4
        }
    }
    trait Cornered {
        fn corners(&self) -> u8;
    }
    #[overdub]
    impl Cornered for Tile {
        fn corners(&self) -> u8 {
            self.0
        }
    }
    #[overdub]
    fn both(tile: &Tile) -> (u8, u8) {
        (tile.corners(), Cornered::corners(tile))
    }
    same!(hosted both(&Tile(9)));
}

mod sealed {
    use super::*;

    #[derive(Reflect)]
    pub struct Inner {
        pub value: i32,
    }

    #[derive(Reflect)]
    pub struct Outer {
        value: i32,
        pub inner: Inner,
    }

    impl Deref for Outer {
        type Target = Inner;

        fn deref(&self) -> &Inner {
            &self.inner
        }
    }

    pub const OUTER: Outer = Outer { value: 1, inner: Inner { value: 2 } };

    #[overdub]
    pub fn own(outer: &Outer) -> i32 {
        outer.value
    }
}

#[test]
fn a_private_field_does_not_stand_for_the_one_behind_deref() {
    #[overdub]
    fn outside(outer: &sealed::Outer) -> i32 {
        outer.value
    }
    assert_eq!(outside(&sealed::OUTER), 2);
    assert!(reflect(outside).unwrap_err().message().contains("behind a `Deref`"));
    same!(sealed::own(&sealed::OUTER));
}

#[test]
fn a_hand_written_impl_is_not_taken_for_a_derived_one() {
    #[derive(Reflect, Debug)]
    struct Loose(i32);
    impl PartialEq for Loose {
        fn eq(&self, other: &Self) -> bool {
            self.0 % 10 == other.0 % 10
        }
    }
    impl Clone for Loose {
        fn clone(&self) -> Self {
            Loose(self.0 + 10)
        }
    }
    #[overdub]
    fn compare(a: Loose) -> (bool, bool, Loose) {
        (a == Loose(11), Some(a.clone()) != Some(Loose(21)), a.clone())
    }
    same!(hosted compare(Loose(1)));
}

#[test]
fn a_compound_assignment_that_is_a_call_evaluates_its_place_first() {
    #[overdub]
    fn both(x: &[i32], y: &mut [i32]) {
        let mut i = 0;
        y[i] += {
            i += 1;
            &x[0]
        };
        y[i] += {
            i += 1;
            x[0]
        };
    }
    same!(both(&[5], &mut y) with y = [0; 3]);
}

#[test]
fn a_closure_keeps_what_it_borrowed_through_a_variable() {
    #[overdub]
    fn rebound(a: i32, b: i32) -> i32 {
        let mut r = &a;
        let read = || *r;
        r = &b;
        read() * 10 + *r
    }
    assert_eq!(rebound(1, 2), 12);
    assert!(reflect(rebound).unwrap_err().message().contains("has since been assigned"));
}

#[test]
fn a_static_reference_that_a_host_call_keeps_stays_valid() {
    static KEPT: std::sync::Mutex<Vec<(&str, &[u8])>> = std::sync::Mutex::new(Vec::new());
    fn keep(text: &'static str, bytes: &'static [u8]) {
        KEPT.lock().unwrap().push((text, bytes));
    }
    #[overdub]
    fn hand_over(flag: bool) {
        keep(if flag { "yes" } else { "no" }, &[1, 2]);
    }
    let compiled = overdub::jit(hand_over).unwrap();
    [true, false].into_iter().for_each(|flag| compiled.call(flag).unwrap());
    drop(compiled);
    assert_eq!(*KEPT.lock().unwrap(), [("yes", &[1, 2][..]), ("no", &[1, 2])]);
}

#[test]
fn a_crates_own_conversions_are_not_taken_for_stds() {
    #[derive(Reflect)]
    struct Digit(u8);
    impl FromIterator<Digit> for Vec<char> {
        fn from_iter<I: IntoIterator<Item = Digit>>(digits: I) -> Self {
            digits.into_iter().map(|digit| char::from(b'0' + digit.0)).collect()
        }
    }
    #[overdub]
    impl From<u8> for Digit {
        fn from(number: u8) -> Digit {
            Digit(number % 10)
        }
    }
    #[overdub]
    fn collected() -> Vec<char> {
        (0..3).map(Digit::from).collect()
    }
    #[overdub]
    fn converted(number: u8) -> u8 {
        let digit: Digit = number.into();
        digit.0
    }
    assert_eq!(reflect(collected).unwrap_err().message(), "this conversion can't be compiled");
    same!(converted(47));
}
