#[overdub]
fn operate(which: u8, a: T, b: T) -> T {
    if which == 0 {
        return a + b;
    } else if which == 1 {
        return a - b;
    } else if which == 2 {
        return a * b;
    } else if which == 3 {
        return a / b;
    } else if which == 4 {
        return a % b;
    } else if which == 5 {
        return a << b;
    } else if which == 6 {
        return a >> b;
    }
    let wrapped = a.wrapping_add(b) ^ a.wrapping_sub(b).wrapping_mul(b) ^ a.wrapping_shl(b as u32) ^ !a.wrapping_shr(b as u32);
    let order = (a < b) as T + 2 * (a <= b) as T + 4 * (a > b) as T + 8 * (a >= b) as T + 16 * (a != b) as T;
    let casts = (a as i8 as T) ^ (a as u16 as T) ^ (b as i64 as T) ^ (a as f32 as T) ^ (b as f64 as T);
    wrapped ^ order ^ casts ^ (a.min(b) & a.max(b) | 1)
}

#[test]
fn operators_match_rustc() {
    agrees!(operate(which, a, b)
        for (which, (a, b)) in (0..8_u8).flat_map(|which| pairs::<T>().map(move |pair| (which, pair))));
}
