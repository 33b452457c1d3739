//! What `#[before]`, `#[after]` and `#[descend]` see.

use overdub::prelude::*;
use overdub::{Call, CallKind, Plain};

use super::Log;

#[test]
fn before_is_outer_first_and_after_is_inner_first() {
    #[overdub]
    fn f(a: i32, b: i32, c: i32) -> i32 {
        a + b * c
    }
    #[overdub(Log)]
    fn named(a: i32, b: i32, c: i32) -> i32 {
        a + b * c
    }
    for (name, function) in [("f", f as fn(_, _, _) -> _), ("named", named)] {
        let mut log = Log::default();
        assert_eq!(log.run(|| function(2, 3, 4)), 14);
        let [first, last] = ["", " = 14"].map(|result| format!("0 {name}(2, 3, 4){result}"));
        assert_eq!(log.0, [&first, "1 mul(3, 4)", "1 mul(3, 4) = 12", "1 add(2, 12)", "1 add(2, 12) = 14", &last]);
    }
}

#[test]
fn each_kind_of_call_has_its_name_and_position() {
    #[derive(Default)]
    struct Kinds(Vec<(&'static str, CallKind, u32, u32)>);
    #[overdub::context]
    impl Kinds {
        #[before]
        fn note(&mut self, call: &Call) {
            assert_eq!(call.location().file, file!());
            self.0.push((call.name(), call.kind(), call.location().line - FIRST, call.location().column));
        }
    }
    const FIRST: u32 = line!() + 2;
    #[overdub]
    fn all(items: &mut [i32], f: fn(i32) -> i32) {
        items[0] = -f(i32::abs(items[1]).pow(2));
        items[1] += i32::from(items.len() > 1);
        print!("");
    }
    let mut kinds = Kinds::default();
    kinds.run(|| all(&mut [1, 2], |x| x));
    use CallKind::*;
    let expected = [
        ("all", Function, 0, 8),
        ("index", Index, 1, 37),
        ("abs", Function, 1, 28),
        ("pow", Method, 1, 42),
        ("f", Closure, 1, 21),
        ("neg", Operator, 1, 20),
        ("index_mut", Index, 1, 14),
        ("len", Method, 2, 37),
        ("gt", Comparison, 2, 43),
        ("from", Function, 2, 26),
        ("index_mut", Index, 2, 14),
        ("add", Operator, 2, 18),
        ("print", Print, 3, 9),
    ];
    assert_eq!(kinds.0, expected);
}

#[test]
fn an_annotated_callee_is_reported_once_however_it_is_called() {
    struct Unit;
    #[overdub]
    impl Unit {
        fn get(&self) -> u8 {
            1
        }
    }
    #[overdub]
    impl std::ops::Not for Unit {
        type Output = u8;

        fn not(self) -> u8 {
            2
        }
    }
    mod home {
        #[overdub::overdub]
        pub fn three() -> u8 {
            3
        }
    }
    #[overdub]
    fn all(units: [Unit; 1]) -> [u8; 6] {
        use home::three as renamed;
        [
            Unit.get(),
            units[overdub::skip!(units.len() - 1)..].first().map_or(0, Unit::get),
            !Unit,
            home::three(),
            renamed(),
            Unit::get(&Unit),
        ]
    }
    let mut profiler = overdub::contexts::Profiler::counting();
    profiler.run(|| all([Unit]));
    assert_eq!(["get", "not", "three", "renamed"].map(|name| profiler.count(name)), [3, 1, 1, 1]);

    #[overdub]
    fn element(units: &[Unit], place: usize) -> u8 {
        units[place + 1].get()
    }
    profiler.run(|| element(&[Unit, Unit], 0));
    assert_eq!(profiler.count("get"), 4);
}

#[test]
fn values_are_shown_only_while_that_is_sound() {
    fn take(_: String, _: &str, _: &mut Vec<u8>, _: Option<i8>) -> Vec<f32> {
        vec![1.5]
    }
    #[overdub]
    fn calls(text: &str) {
        let mut owned = String::from(text);
        take(owned.clone(), text, &mut vec![7], Some(1));
        owned.push_str(text);
        let _ = text.starts_with('a');
    }
    let mut log = Log::default();
    log.run(|| calls("ab"));
    let expected = [
        r#"1 clone("ab")"#,
        r#"1 clone(_) = "ab""#,
        r#"1 take("ab", "ab", [7], Some(1))"#,
        r#"1 take(_, "ab", _, Some(1)) = [1.5]"#,
        r#"1 push_str(_, "ab")"#,
        r#"1 push_str(_, "ab") = ()"#,
        r#"1 starts_with("ab", 'a')"#,
        r#"1 starts_with("ab", 'a') = true"#,
    ];
    assert_eq!(log.0[3..11], expected);
}

#[test]
fn a_hook_can_name_its_callee_and_read_a_type_of_yours() {
    #[derive(Plain, Clone, Copy)]
    struct Point(i32, i32);
    #[overdub]
    fn shift(point: Point, by: &Point) -> Point {
        Point(point.0.wrapping_add(by.0), point.1 + by.1)
    }
    #[derive(Default)]
    struct Watch(Vec<i32>);
    #[overdub::context]
    impl Watch {
        #[after(shift)]
        fn shifted(&mut self, call: &Call) {
            assert!(call.path().unwrap().ends_with("::shift") && call.result().unwrap().get::<i32>().is_none());
            self.0.extend(call.arguments().iter().chain(call.result()).map(|value| value.get::<Point>().unwrap().1));
        }

        #[before(i32::wrapping_add)]
        fn added(&mut self, call: &Call) {
            self.0.push(*call.arguments()[0].get::<i32>().unwrap());
        }
    }
    let mut watch = Watch::default();
    watch.run(|| shift(Point(1, 2), &Point(3, 4)));
    assert_eq!(watch.0, [1, 2, 4, 6]);
}

#[test]
fn every_way_out_of_a_function_is_reported() {
    #[overdub]
    fn twin(x: Option<u8>) -> Option<u8> {
        if let Some(0) = x {
            return Some(9);
        }
        Some(overdub::skip!(x? | 1))
    }
    #[overdub]
    fn in_place(x: Option<u8>) -> Option<u8> {
        struct _Once;
        if let Some(0) = x {
            return Some(9);
        }
        Some(overdub::skip!(x? | 1))
    }
    let ends = |function: fn(_) -> _| [Some(0), Some(1), None].map(|x| Log::ends(|| function(x)).concat());
    assert_eq!(ends(twin), ["twin(Some(0)) = Some(9)", "twin(Some(1)) = Some(1)", "twin(None) = None"]);
    assert_eq!(ends(in_place), ["in_place(Some(0)) = Some(9)", "in_place(Some(1)) = Some(1)", "in_place(None) = _"]);
}

#[test]
fn a_context_can_stay_above_a_callee() {
    #[derive(Default)]
    struct Shallow(Vec<&'static str>);
    #[overdub::context]
    impl Shallow {
        #[descend]
        fn descend(&self, call: &Call) -> bool {
            call.name() != "inner"
        }

        #[after]
        fn note(&mut self, call: &Call) {
            self.0.push(call.name());
        }
    }
    #[overdub(Shallow)]
    fn deepest(x: i32) -> i32 {
        -x
    }
    macro_rules! both {
        ($module:ident $($context:ident)?) => {
            #[overdub($($context)?)]
            fn $module(x: i32) -> i32 {
                #[overdub($($context)?)]
                fn inner(x: i32) -> i32 {
                    deepest(x) * [x].map(|x| x % 2)[0]
                }
                inner(x) + 1
            }
        };
    }
    both!(unnamed);
    both!(named Shallow);
    for (name, outer) in [("unnamed", unnamed as fn(_) -> _), ("named", named)] {
        let (mut shallow, mut log) = (Shallow::default(), Log::default());
        shallow.run(|| outer(1));
        log.run(|| shallow.run(|| outer(1)));
        assert_eq!(shallow.0, ["inner", "add", name].repeat(2));
        assert!(log.0.contains(&"3 neg(1) = -1".to_owned()));
    }
}

#[test]
fn a_panic_is_reported_where_it_is_natively() {
    macro_rules! both {
        ($($body:tt)*) => {{
            fn plain $($body)*
            #[overdub]
            fn annotated $($body)*
            (plain, annotated)
        }};
    }
    let (plain, annotated) = both! {
        (way: u8, zero: u8, items: &mut [u8]) -> u8 {
            match way {
                0 => way / zero,
                1 => 3 * (way % zero),
                2 => items[usize::from(way)],
                3 => { items[0] /= zero; 0 }
                4 => items.first().and(None).unwrap(),
                5 => Option::unwrap(items.get(9).copied()),
                _ => { assert!(way.pow(0) < zero); 0 }
            }
        }
    };
    for way in 0..7 {
        let expected = crate::support::native::catch(|| plain(way, 0, &mut [1]));
        assert!(expected.is_err());
        assert_eq!(crate::support::native::catch(|| Log::default().run(|| annotated(way, 0, &mut [1]))), expected);
    }
}

#[test]
fn a_hook_that_names_an_annotated_method_sees_each_call_once() {
    #[derive(Reflect)]
    struct Dial(u8);
    #[overdub]
    impl Dial {
        fn read(&self) -> u8 {
            self.0
        }
    }
    #[overdub]
    fn twice() -> u8 {
        Dial(1).read() + Dial::read(&Dial(2))
    }
    #[derive(Default)]
    struct Counts([u8; 2]);
    #[overdub::context]
    impl Counts {
        #[after(Dial::read)]
        fn named(&mut self, call: &Call) {
            self.0[0] += call.result().unwrap().get::<u8>().unwrap();
        }

        #[before]
        fn any(&mut self, call: &Call) {
            self.0[1] += u8::from(call.name() == "read");
        }
    }
    let (mut counts, compiled) = (Counts::default(), reflect(twice).unwrap().under::<Counts>().unwrap());
    counts.run(twice);
    assert_eq!(counts.0, [3, 2]);
    counts.run(|| compiled.interpret().unwrap().call().unwrap());
    assert_eq!(counts.0, [6, 4]);
}

#[test]
fn what_a_receiver_refers_to_is_hidden_once_it_may_be_freed() {
    trait Consume: Copy {
        fn consume(self, _: Box<Option<u8>>) {}
    }
    impl Consume for Option<u8> {}
    #[overdub]
    fn free(first: Box<Option<u8>>, second: Box<Option<u8>>) {
        let (early, late) = (&*first, &*second);
        early.unwrap_or(overdub::skip!(u8::from(Some(first).is_none())));
        late.consume(second);
    }
    let mut log = Log::default();
    log.run(|| free(Box::new(Some(7)), Box::new(Some(8))));
    assert_eq!(
        log.0[1..5],
        ["1 unwrap_or(_, 0)", "1 unwrap_or(_, 0) = 7", "1 consume(Some(8), _)", "1 consume(_, _) = ()"]
    );
}

#[test]
fn a_value_that_is_not_copy_is_lent_from_where_it_is() {
    #[derive(Plain)]
    struct Counter(std::cell::Cell<u8>);
    struct Bump;
    #[overdub::context]
    impl Bump {
        #[before(read)]
        fn bump(call: &Call) {
            call.arguments()[0].get::<Counter>().unwrap().0.set(9);
        }
    }
    #[overdub]
    fn read(counter: Counter) -> u8 {
        counter.0.get()
    }
    assert_eq!(Bump.run(|| read(Counter(0.into()))), 9);
}
