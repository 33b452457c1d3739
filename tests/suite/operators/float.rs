#[overdub]
fn operate(a: T, b: T, out: &mut [T], whole: &mut [i64]) {
    out[0] = a + b;
    out[1] = a - b;
    out[2] = a * b;
    out[3] = a / b;
    out[4] = a % b;
    // Rust leaves open which zero is the lesser.
    out[5] = a.min(b) + 0.0;
    out[6] = a.max(b) + 0.0;
    out[7] = a.mul_add(b, -a);
    out[8] = a.abs().sqrt().copysign(b.max(-1.0) + 0.0);
    out[9] = a.floor();
    out[10] = a.ceil();
    out[11] = a.trunc();
    out[12] = a.round();
    out[13] = a.round_ties_even();
    out[14] = T::exp(a) + a.recip();
    out[15] = a.ln();
    out[16] = a.sin();
    out[17] = a.cos();
    out[18] = a.tanh();
    out[19] = a.powf(b);
    out[20] = a.powi(b as i32);
    out[21] = a as f32 as T + b as f64 as T;
    whole[0] = a as i8 as i64 + b as u16 as i64 + a as i32 as i64 + b as u32 as i64;
    whole[1] = a as i64;
    whole[2] = a as u64 as i64;
    whole[3] = (a < b) as i64 + 2 * (a <= b) as i64 + 4 * (a == b) as i64 + 8 * (a != b) as i64 + 16 * a.is_nan() as i64;
    whole[4] = if a.is_nan() { 0 } else { T::from_bits(a.to_bits() ^ 1).to_bits() as i64 };
}

#[test]
fn operators_match_rustc() {
    use crate::support::backends::mutable;
    agrees!(operate(a, b, mutable::<T>(&[0.0; 22]), mutable(&[0_i64; 5])) for (a, b) in pairs::<T>());
}
