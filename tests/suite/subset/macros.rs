use std::fmt::Write;
use std::sync::Mutex;

use log::warn;
use overdub::{overdub, slice_io};

use super::data::{Point, Shape};
use crate::support::typed::{printed, same};

#[test]
fn assertions() {
    #[overdub]
    fn checked(n: i32, x: &[u8]) -> bool {
        assert!(n != 1 && !x[..1].is_empty());
        assert!(n != 2, "n is {n:>4}, and {} too", 10 / (n - 5));
        assert_eq!(n == 3, false);
        assert_ne!((n, x[0]), (4, 7), "with {x:?}");
        debug_assert!(n != 6, "{{six}}");
        match n {
            7 => panic!(),
            8 => panic!("at {:?}", Point { x: 1.0, y: n as f64 }),
            9 => unreachable!(),
            10 => unreachable!("ten {n}"),
            11 => todo!("later"),
            _ => matches!(x, [7, second, ..] if *second > 1),
        }
    }
    same!(checked(n, &[7, 2]); for n in 0..12);
}

#[test]
fn formatting() {
    #[overdub]
    fn label(x: f64, width: usize, shapes: &[Shape]) -> String {
        let name = "x";
        format!("{name:*^5}={x:+width$.2e} {0:#06x} {0:>1$} {2:.3$} {shapes:#?}", 255, width, 1.5, 2)
    }
    #[overdub]
    fn report(n: i32) -> i32 {
        print!("{n:03} ");
        eprintln!("{:?} {}", Some((n, 'c')), format!("<{}>", n * 2));
        println!();
        dbg!([n][0] + 1) * 2
    }
    same!(hosted label(1234.5, 12, &[Shape::Dot, Shape::Circle(0.5)]));
    let place = format!("{}:{}:9", file!(), line!() - 3);
    assert_eq!(printed(report, &mut [7.into()]), format!("007 Some((7, 'c')) <14>\n\n[{place}] [n][0] + 1 = 8\n"));
}

struct Lines(Mutex<String>);

static LINES: Lines = Lines(Mutex::new(String::new()));

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        if record.target().contains("macros") {
            writeln!(self.0.lock().unwrap(), "{} {} at {:?}", record.level(), record.args(), record.line()).unwrap();
        }
    }

    fn flush(&self) {}
}

impl tracing::Subscriber for &'static Lines {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() <= tracing::Level::INFO
    }

    fn event(&self, event: &tracing::Event<'_>) {
        let mut lines = self.0.lock().unwrap();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            write!(lines, "{field}={value:?} ").unwrap()
        });
        writeln!(lines, "at {:?}", event.metadata().line()).unwrap();
    }

    fn new_span(&self, _: &tracing::span::Attributes<'_>) -> tracing::Id {
        tracing::Id::from_u64(1)
    }

    fn record(&self, _: &tracing::Id, _: &tracing::span::Record<'_>) {}
    fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
    fn enter(&self, _: &tracing::Id) {}
    fn exit(&self, _: &tracing::Id) {}
}

#[test]
fn log_events() {
    #[overdub]
    fn logged(x: &[f64], p: Point) -> f64 {
        log::info!("{} values", x.len());
        warn!(target: "macros", "first of {x:?}");
        log::trace!("off, so this is not out of bounds: {}", x[99]);
        tracing::info!(p.x, total = x[0] + x[1], ?p, shown = %p.y, "and {:.1}", x[0]);
        tracing::event!(tracing::Level::DEBUG, off = x[99]);
        x[0]
    }
    log::set_logger(&LINES).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    let lines = || std::mem::take(&mut *LINES.0.lock().unwrap());
    tracing::subscriber::with_default(&LINES, || {
        let (x, p) = ([1.25, 2.0], Point { x: 3.0, y: 4.0 });
        let (native, expected) = (logged(&x, p), lines());
        assert_eq!(expected.lines().count(), 3);
        let (result, io) = slice_io(logged).unwrap().call(&x, p).unwrap();
        assert_eq!((result, lines()), (native, String::new()));
        io.run().unwrap();
        assert_eq!(lines(), expected);
    });
}
