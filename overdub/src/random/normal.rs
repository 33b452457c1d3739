//! The quantiles of the normal distribution, by Wichura's algorithm AS 241, which is good to about 1e-16.
//!
//! std's logarithm differs between platforms and from compiled code, so this has its own.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use crate::overdub;

// The numerator and the denominator of each range, from the highest power down.
const CENTRE_ABOVE: [f64; 8] = [
    2509.0809287301227,
    33430.57558358813,
    67265.7709270087,
    45921.95393154987,
    13731.69376550946,
    1971.5909503065513,
    133.14166789178438,
    3.3871328727963665,
];
const CENTRE_BELOW: [f64; 8] = [
    5226.495278852854,
    28729.085735721943,
    39307.89580009271,
    21213.794301586597,
    5394.196021424751,
    687.1870074920579,
    42.31333070160091,
    1.0,
];
const TAIL_ABOVE: [f64; 8] = [
    0.0007745450142783414,
    0.022723844989269184,
    0.2417807251774506,
    1.2704582524523684,
    3.6478483247632045,
    5.769497221460691,
    4.630337846156546,
    1.4234371107496835,
];
const TAIL_BELOW: [f64; 8] = [
    1.0507500716444169e-9,
    0.0005475938084995345,
    0.015198666563616457,
    0.14810397642748008,
    0.6897673349851,
    1.6763848301838038,
    2.053191626637759,
    1.0,
];
const FAR_ABOVE: [f64; 8] = [
    2.0103343992922881e-7,
    2.7115555687434876e-5,
    0.0012426609473880784,
    0.026532189526576124,
    0.29656057182850487,
    1.7848265399172913,
    5.463784911164114,
    6.657904643501103,
];
const FAR_BELOW: [f64; 8] = [
    2.0442631033899397e-15,
    1.421511758316446e-7,
    1.8463183175100548e-5,
    0.0007868691311456133,
    0.014875361290850615,
    0.1369298809227358,
    0.599832206555888,
    1.0,
];

/// The point that a share `p` of the distribution is below, for `0 < p < 1`.
#[overdub]
pub(super) fn quantile(p: f64) -> f64 {
    let q = p - 0.5;
    let r = 0.180625 - q * q;
    let central = (q * polynomial(CENTRE_ABOVE, r), polynomial(CENTRE_BELOW, r));
    // Every range is computed, so that the IR has no branch.
    let s = (-ln(p.min(1.0 - p))).sqrt();
    let near = (polynomial(TAIL_ABOVE, s - 1.6), polynomial(TAIL_BELOW, s - 1.6));
    let far = (polynomial(FAR_ABOVE, s - 5.0), polynomial(FAR_BELOW, s - 5.0));
    let tail = if s <= 5.0 { near } else { far };
    let tail = (tail.0.copysign(q), tail.1);
    let (above, below) = if q.abs() <= 0.425 { central } else { tail };
    above / below
}

#[overdub]
fn polynomial(c: [f64; 8], x: f64) -> f64 {
    ((((((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]) * x + c[5]) * x + c[6]) * x + c[7]
}

/// The logarithm of a positive normal number: `k ln 2 + 2 atanh((m - 1)/(m + 1))`, where `x = 2^k m` and `√½ ≤ m < √2`.
#[overdub]
fn ln(x: f64) -> f64 {
    let k = (x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i64) >> 52;
    let m = f64::from_bits(x.to_bits().wrapping_sub((k << 52) as u64));
    let s = (m - 1.0) / (m + 1.0);
    let t = s * s;
    let series = [1.0 / 19.0, 1.0 / 17.0, 1.0 / 15.0, 1.0 / 13.0, 1.0 / 11.0, 1.0 / 9.0, 1.0 / 7.0, 1.0 / 5.0];
    (k as i32) as f64 * LN_2 + 2.0 * (s + s * t * (polynomial(series, t) * t + 1.0 / 3.0))
}
