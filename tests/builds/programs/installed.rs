//! A user's program, which uses every macro and each feature that is on. Its users replace the crate's name and edition.
#![allow(unexpected_cfgs)]

use overdub::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Reflect, overdub::Plain)]
struct Span {
    low: f64,
    high: f64,
}

#[overdub(Doubling)]
fn width(span: Span) -> f64 {
    assert!(span.low <= span.high, "{} is over {}", span.low, span.high);
    (span.high - span.low).abs() + overdub::skip!(span.low.abs())
}

#[overdub]
fn gain(x: f64, limit: f64) -> f64 {
    if x > limit {
        println!("{x} is over the limit");
    }
    x * x
}

struct Doubling;

#[overdub::context]
impl Doubling {
    #[replace(f64::abs)]
    fn abs(x: f64) -> f64 {
        2.0 * x
    }

    #[before]
    fn look(&self, _: &overdub::Call) {}
}

fn main() -> overdub::Result<()> {
    let span = Span { low: 1.0, high: 4.0 };
    assert_eq!((width(span), Doubling.run(|| width(span))), (4.0, 7.0));
    let hooked = reflect(width)?.under::<Doubling>()?.interpret()?;
    assert_eq!(Doubling.run(|| hooked.call(span))?, 7.0);
    assert_eq!(reflect(gain)?.grad(Wrt::<0>)?.interpret()?.call(3.0, 9.0)?, 6.0);
    assert!(reflect(gain)?.split_io(SplitMode::Capture)?.ptx()?.to_string().contains(".entry"));
    #[cfg(any(feature = "jit", feature = "cuda", feature = "serde"))]
    compiled()?;
    #[cfg(feature = "num")]
    {
        #[overdub]
        fn square<T: num_traits::Float>(x: T) -> T {
            x * x
        }
        assert_eq!(reflect(square::<f32>)?.interpret()?.call(3.0)?, 9.0);
    }
    #[cfg(feature = "ndarray")]
    assert_eq!(Array::from(ndarray::array![[1, 2], [3, 4]].reversed_axes()), Array::from([[1, 3], [2, 4]]));
    #[cfg(feature = "serde")]
    assert!(serde_json::to_string(&"2 * x".parse::<overdub::expression::Expression>()?).unwrap().contains("2 * x"));
    #[cfg(feature = "cuda")]
    match overdub::gpu::Device::new(0) {
        Ok(device) => assert_eq!(reflect(width)?.cuda(&device)?.call(span)?, 4.0),
        Err(error) => eprintln!("no GPU: {}", error.message()),
    }
    println!("done");
    Ok(())
}

#[cfg(any(feature = "jit", feature = "cuda", feature = "serde"))]
fn compiled() -> overdub::Result<()> {
    #[derive(overdub::trace::Tree)]
    struct Pair<A> {
        x: A,
        y: A,
    }
    let x: Vec<f64> = (0..100).map(f64::from).collect();
    let (y, io) = broadcast(gain, (&x, 98.0)).slice_io().eval()?;
    let mut text = Vec::new();
    io.write_to(&mut text)?;
    assert_eq!((y[9], &text[..]), (81.0, &b"99 is over the limit\n"[..]));
    assert_eq!(tensor!(s := gain(x[i], 100)).value()?, 328_350.0);
    let pair = Pair { x: Array::from([2.0]), y: Array::from([3.0]) };
    assert_eq!(overdub::trace::run(&pair, |pair| pair.x * pair.y)?, [6.0]);
    Ok(())
}
