//! Numbers of about 100 bits, as the sum of two `f64`s.

use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy)]
pub struct Wide {
    pub high: f64,
    pub low: f64,
}

impl Wide {
    fn sum(a: f64, b: f64) -> Wide {
        let high = a + b;
        let part_of_b = high - a;
        Wide { high, low: (a - (high - part_of_b)) + (b - part_of_b) }
    }

    pub fn sqrt(self) -> Wide {
        let guess = Wide::from(self.high.sqrt());
        if self.high == 0.0 { guess } else { (guess + self / guess) * 0.5 }
    }
}

impl From<f64> for Wide {
    fn from(high: f64) -> Wide {
        Wide { high, low: 0.0 }
    }
}

impl<T: Into<Wide>> Add<T> for Wide {
    type Output = Wide;

    fn add(self, other: T) -> Wide {
        let other = other.into();
        let leading = Wide::sum(self.high, other.high);
        Wide::sum(leading.high, leading.low + self.low + other.low)
    }
}

impl<T: Into<Wide>> Sub<T> for Wide {
    type Output = Wide;

    fn sub(self, other: T) -> Wide {
        let other = other.into();
        self + Wide { high: -other.high, low: -other.low }
    }
}

impl<T: Into<Wide>> Mul<T> for Wide {
    type Output = Wide;

    fn mul(self, other: T) -> Wide {
        let other = other.into();
        let high = self.high * other.high;
        Wide::sum(high, self.high.mul_add(other.high, -high) + self.high * other.low + self.low * other.high)
    }
}

impl<T: Into<Wide>> Div<T> for Wide {
    type Output = Wide;

    fn div(self, other: T) -> Wide {
        let other = other.into();
        let high = self.high / other.high;
        Wide::sum(high, (self - other * high).high / other.high)
    }
}
