//! The scalar functions of the kernels. overdub broadcasts the annotated ones, and the Rust peers call the plain ones.

use super::T;

pub const HORNER: [T; 17] =
    [0.9, -0.8, 0.7, -0.6, 0.5, -0.4, 0.3, -0.2, 0.1, 0.2, -0.3, 0.4, -0.5, 0.6, -0.7, 0.8, 1.0];
/// The square root of 2/π.
pub const GELU: T = 0.797_884_6;
pub const EPSILON: T = 1e-5;

macro_rules! twice {
    ($($function:item)*) => {
        pub mod annotated {
            use super::T;
            $(#[overdub::overdub] $function)*
        }

        pub mod plain {
            use super::T;
            $(#[inline(always)] $function)*
        }
    };
}

twice! {
    /// Abramowitz and Stegun, 26.2.17.
    #[allow(clippy::excessive_precision)]
    fn normal_cdf(x: T) -> T {
        let t = 1.0 / (1.0 + 0.2316419 * x.abs());
        let series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
        let tail = series * (-0.5 * x * x).exp() * 0.39894228;
        if x >= 0.0 { 1.0 - tail } else { tail }
    }

    pub fn call_price(spot: T, strike: T, years: T) -> T {
        let (rate, volatility): (T, T) = (0.05, 0.25);
        let spread = volatility * years.sqrt();
        let d1 = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / spread;
        spot * normal_cdf(d1) - strike * (-rate * years).exp() * normal_cdf(d1 - spread)
    }

    pub fn escape_time(re: T, im: T) -> T {
        let (mut x, mut y, mut steps): (T, T, u32) = (0.0, 0.0, 0);
        while steps < 100 && x * x + y * y <= 4.0 {
            (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
            steps += 1;
        }
        steps as T
    }
}
