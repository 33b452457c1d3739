//! A hook that can't take effect is reported. Those that don't build are in `tests/misuse`.

use overdub::prelude::*;

use super::{Log, SinToCos, refusal, wave};

#[test]
fn a_hook_that_could_never_match_is_refused_by_run() {
    fn never_called() {}
    use never_called as alias;
    macro_rules! context {
        ($($hooks:tt)*) => {{
            struct Useless;
            #[overdub::context]
            impl Useless { $($hooks)* }
            assert!(reflect(wave).unwrap().under::<Useless>().is_err());
            refusal(|| Useless.run(|| ()))
        }};
    }
    let unseen = "`never_called` though it is not annotated, and no annotated function calls it";
    assert!(
        context!(
            #[replace(never_called)]
            fn a() {}
        )
        .contains(unseen)
    );
    assert!(
        context!(
            #[before(never_called)]
            fn a(_: &overdub::Call) {}
        )
        .contains(unseen)
    );
    assert!(
        context!(
            #[replace(<u8 as std::ops::AddAssign>::add_assign)]
            fn a(_: &mut u8, _: u8) {}
        )
        .contains("plain operator")
    );
    assert!(
        context!(
            #[replace(alias)]
            fn a() {}
        )
        .contains("under another name")
    );
    assert!(
        context!(
            #[replace(f64::sin)]
            #[replace(f64::sin)]
            fn a(x: f64) -> f64 {
                x
            }
        )
        .contains("`f64::sin` twice")
    );
}

#[test]
fn a_function_with_unsafe_is_only_observed_unless_it_opts_in() {
    struct AlwaysLess;
    #[overdub::context]
    impl AlwaysLess {
        #[replace(<usize as PartialOrd>::lt)]
        fn lt(_: &usize, _: &usize) -> bool {
            true
        }
    }
    #[overdub]
    fn get(items: &[u8], place: usize) -> u8 {
        // SAFETY: the place is in bounds.
        if place < items.len() { unsafe { *items.get_unchecked(place) } } else { 0 }
    }
    #[overdub(unsafe(replace))]
    fn is_short(items: &[u8], bound: usize) -> bool {
        // SAFETY: it reads a reference.
        unsafe { std::ptr::read(&items) }.len() < bound
    }
    assert_eq!(Log::ends(|| get(&[7], 5)), ["len([7]) = 1", "lt(5, 1) = false", "get([7], 5) = 0"]);
    let message = refusal(|| AlwaysLess.run(|| get(&[7], 5)));
    assert!(message.contains("the function holds `unsafe`") && message.contains("unsafe(replace)"), "{message}");
    assert!(AlwaysLess.run(|| is_short(&[7], 1)));
    assert_eq!(overdub::contexts::Mock::new().replace(get, |_: &[u8], _: usize| 9).run(|| get(&[], 0)), 9);
}

#[test]
fn a_call_that_a_site_cannot_replace_is_refused_at_its_line() {
    struct Quiet;
    #[overdub::context]
    impl Quiet {
        #[replace(Vec::<u8>::push)]
        fn push(_: &mut Vec<u8>, _: u8) {}
    }
    #[overdub]
    fn push(by_path: bool) -> Vec<u8> {
        let mut items = Vec::new();
        if by_path {
            Vec::push(&mut items, 5)
        } else {
            items.push(5)
        }
        items
    }
    let line = line!() - 4;
    assert_eq!(Quiet.run(|| push(true)), [0_u8; 0]);
    let message = refusal(|| Quiet.run(|| push(false)));
    assert!(message.starts_with("`Quiet` can't replace `Vec::<u8>::push` here: argument 1"), "{message}");
    assert!(message.contains(&format!("refusing.rs:{line}:")) && message.contains("call it by its path"), "{message}");
}

#[test]
fn a_callee_that_may_be_hidden_from_sites_is_refused() {
    macro_rules! twice {
        ($e:expr) => {
            $e + $e
        };
    }
    #[overdub]
    fn in_macro(x: f64) -> f64 {
        twice!(x.sin())
    }
    #[overdub]
    fn value_in_macro(x: f64) -> f64 {
        twice!(Some(x).map_or(0.0, f64::sin))
    }
    #[overdub]
    fn as_value(x: f64) -> f64 {
        let function = f64::sin;
        function(x)
    }
    #[overdub]
    fn in_pointer(x: f64) -> f64 {
        std::rc::Rc::new(x).sin()
    }
    #[overdub]
    #[expect(clippy::never_loop, reason = "the loop is there to be left")]
    fn with_jump(x: f64) -> f64 {
        loop {
            return if x > 1.0 { break 0.0 } else { x }.sin();
        }
    }
    #[overdub]
    fn left_alone(x: f64) -> f64 {
        overdub::skip!(twice!(x.sin()))
    }
    let refusal = |function: fn(f64) -> f64| refusal(|| SinToCos::default().run(|| function(0.0)));
    assert!(refusal(in_macro).contains("in a macro that is not std's"));
    assert!(refusal(as_value).contains("uses it as a value"));
    assert!(refusal(value_in_macro).contains("in a macro that is not std's"));
    assert!(refusal(in_pointer).contains("may dereference"));
    assert!(refusal(with_jump).contains("can be observed, but not left out"));
    assert_eq!(SinToCos::default().run(|| left_alone(0.0)), 0.0);
}

#[test]
fn another_instance_of_a_generic_callee_is_refused_unless_one_is_named() {
    fn size<T>(_: T) -> usize {
        size_of::<T>()
    }
    #[overdub]
    fn sizes() -> [usize; 2] {
        [size(0_u8), size(0_u16)]
    }
    struct Open;
    #[overdub::context]
    impl Open {
        #[replace(size)]
        fn size(_: u8) -> usize {
            9
        }
    }
    struct One;
    #[overdub::context]
    impl One {
        #[replace(size::<u8>)]
        fn size(_: u8) -> usize {
            9
        }
    }
    assert!(refusal(|| Open.run(sizes)).contains("argument 1, a `u16`, can't be handed over"));
    assert_eq!(One.run(sizes), [9, 2]);
}

#[test]
fn a_receiver_that_an_argument_may_free_is_not_handed_over() {
    use std::time::Duration;
    struct Never;
    #[overdub::context]
    impl Never {
        #[replace(Duration::checked_add)]
        fn add(a: Duration, _: Duration) -> Option<Duration> {
            Some(a)
        }
    }
    #[overdub]
    fn add(mut owner: Box<(Duration,)>, frees: bool) -> Option<Duration> {
        if frees {
            return owner.0.checked_add(std::mem::take(&mut owner).0);
        }
        owner.0.checked_add(Duration::MAX)
    }
    assert_eq!(Never.run(|| add(Box::default(), false)), Some(Duration::ZERO));
    assert!(refusal(|| Never.run(|| add(Box::default(), true))).contains("argument 1"));
}
