//! The inverse trigonometric functions. Each is a multiple of π/4, plus or minus a polynomial in at most 1/2.

use super::coefficients::{ASIN, ATAN, HALF_PI};
use super::float::{LARGE, Pair, at_most, flip_sign, polynomial, sorted, times};
use crate::Expr;

/// The angle `octants * π/4 + rest`.
#[derive(Clone, Copy)]
struct Angle<'ir> {
    octants: Expr<'ir>,
    rest: Pair<'ir>,
}

impl<'ir> Angle<'ir> {
    /// `octants * π/4 - self` if `condition` holds, else `self`.
    fn taken_from(self, octants: f64, condition: Expr<'ir>) -> Self {
        let sign = condition.select(self.octants.like(-1.0), 1.0);
        Angle {
            octants: condition.select(octants - self.octants, self.octants),
            rest: Pair { high: self.rest.high * sign, low: self.rest.low * sign },
        }
    }

    fn radians(self) -> Expr<'ir> {
        let [half_pi, half_pi_low, _] = HALF_PI.of(self.octants);
        let whole = times(self.octants, [half_pi / 2.0, half_pi_low / 2.0]);
        let sum = Pair::sum(whole.high, self.rest.high);
        sum.high + (sum.low + whole.low + self.rest.low)
    }
}

pub fn asin(x: Expr<'_>) -> Expr<'_> {
    let (is_small, angle) = asin_or_acos(x.abs());
    angle.taken_from(2.0, !is_small).radians().copysign(x)
}

pub fn acos(x: Expr<'_>) -> Expr<'_> {
    let (is_small, angle) = asin_or_acos(x.abs());
    angle.taken_from(2.0, is_small).taken_from(4.0, x.lt(0.0)).radians()
}

/// Whether `x` is under 1/2, and `asin(x)` if so. If not, `acos(x)`, which is `2 asin √((1 - x)/2)`.
fn asin_or_acos(x: Expr<'_>) -> (Expr<'_>, Angle<'_>) {
    let (is_small, zero) = (x.lt(0.5), x.like(0.0));
    let square = is_small.select(x * x, x.mul_add(-0.5, 0.5));
    let linear = Pair::select(is_small, Pair { high: x, low: zero }, Pair::sqrt(square * 4.0));
    let low = (linear.high * square).mul_add(polynomial(square, ASIN.of(x)), linear.low);
    (is_small, Angle { octants: zero, rest: Pair { low, ..linear } })
}

pub fn atan(x: Expr<'_>) -> Expr<'_> {
    let magnitude = at_most(x.abs(), LARGE);
    let (less, greater) = sorted(magnitude, x.like(1.0));
    atan_of_ratio(less, greater).taken_from(2.0, magnitude.gt(1.0)).radians().copysign(x)
}

pub fn atan2<'ir>(y: Expr<'ir>, x: Expr<'ir>) -> Expr<'ir> {
    let (rise, run, one) = (y.abs(), x.abs(), x.like(1.0));
    let (less, greater) = sorted(rise, run);
    // Scaling keeps the sum of the two from overflowing, and the remainder of their quotient from underflowing.
    let scale = greater.lt(1.0).select(x.like(LARGE), greater.gt(LARGE).select(x.like(0.25), one));
    let is_infinite = greater.eq(f64::INFINITY);
    let less = is_infinite.select(less.eq(f64::INFINITY).select(one, less * 0.0), less * scale);
    let greater = (is_infinite | greater.eq(0.0)).select(one, greater * scale);
    let is_leftward = flip_sign(one, x.to_bits()).lt(0.0);
    atan_of_ratio(less, greater).taken_from(2.0, rise.gt(run)).taken_from(4.0, is_leftward).radians().copysign(y)
}

/// From 1/2 on, `atan(a/b) = π/4 + atan((a - b)/(a + b))`, whose difference is exact.
fn atan_of_ratio<'ir>(less: Expr<'ir>, greater: Expr<'ir>) -> Angle<'ir> {
    let octants = (less + less).gt(greater).select(less.like(1.0), 0.0);
    let above = (-octants).mul_add(greater, less);
    let below = Pair::sum(greater, octants * less);
    let r = above / below.high;
    let r_low = (-r).mul_add(below.low, (-r).mul_add(below.high, above)) / below.high;
    let square = r * r;
    let low = (r * square).mul_add(polynomial(square, ATAN.of(r)), (-square).mul_add(r_low, r_low));
    Angle { octants, rest: Pair { high: r, low } }
}
