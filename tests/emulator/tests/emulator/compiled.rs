//! PTX that NVRTC writes for `kernels.cu` gives the results that Rust computes.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use cudarc::driver::{CudaModule, DeviceRepr, LaunchConfig};
use ptx_emulator::{counters, last_fault};

use crate::{download, launch, line, scrambled, script, stream, tools, unwritten, upload};

fn module() -> Option<&'static Arc<CudaModule>> {
    static MODULE: OnceLock<Option<Arc<CudaModule>>> = OnceLock::new();
    let compile = || {
        tools()?;
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/emulator/kernels.cu");
        let output =
            script("nvrtc.py").args([source, "-arch=compute_75", "-lineinfo", "--device-int128"]).output().unwrap();
        assert!(output.status.success());
        Some(stream().context().load_module(String::from_utf8(output.stdout).unwrap().into()).unwrap())
    };
    MODULE.get_or_init(compile).as_ref()
}

/// The kernel of this name. Leaves the test if NVRTC is skipped.
macro_rules! kernel {
    ($name:literal) => {
        match module() {
            Some(module) => module.load_function($name).unwrap(),
            None => return,
        }
    };
}

/// Multiples of an eighth, whose sums are exact in any order.
fn eighths(count: usize, seed: u64) -> Vec<f32> {
    scrambled(count, seed).iter().map(|&bits| f32::from(bits as i8) / 8.0).collect()
}

#[test]
fn saxpy_uses_wide_accesses() {
    let kernel = kernel!("saxpy");
    let (x, y) = (eighths(4004, 1), eighths(4004, 2));
    let (mut result, before) = (upload(&y), counters());
    launch!(kernel, line(3, 100), &0.3f32, &upload(&x), &mut result, &1001).unwrap();
    assert_eq!(download(&result), Vec::from_iter(x.iter().zip(y).map(|(&x, y)| 0.3f32.mul_add(x, y))));
    assert_eq!(counters().wide_accesses - before.wide_accesses, 3 * 1001);
}

#[test]
fn the_last_block_may_finish_a_sum_only_with_both_fences() {
    let kernel = kernel!("sum");
    let x = Vec::from_iter(eighths(5000, 3).into_iter().map(f64::from));
    let sum = |fences: i32| {
        let mut total = unwritten::<f64>(1);
        launch!(
            kernel,
            line(7, 128),
            &upload(&x),
            &5000,
            &mut unwritten::<f64>(7),
            &mut upload(&[0u32]),
            &mut total,
            &fences
        )
        .map(|()| download(&total)[0])
    };
    let before = counters();
    assert_eq!(sum(3), Ok(x.iter().sum()));
    // Eight sums of a block, each of five steps in five warps, and a double takes two shuffles.
    assert_eq!(counters().shuffles - before.shuffles, 8 * 5 * 5 * 32 * 2);
    for fences in 0..3 {
        assert!(sum(fences).is_err());
        assert!(last_fault().contains("data race with a write") && last_fault().contains("another block"));
    }
}

#[test]
fn tiled_matrix_product() {
    const N: usize = 37;
    let kernel = kernel!("matmul");
    let (a, b, mut c) = (eighths(N * N, 4), eighths(N * N, 5), unwritten::<f32>(N * N));
    let config = LaunchConfig { grid_dim: (3, 3, 1), block_dim: (16, 16, 1), shared_mem_bytes: 0 };
    let before = counters();
    launch!(kernel, config, &upload(&a), &upload(&b), &mut c, &(N as i32)).unwrap();
    let entry = |at: usize| (0..N).map(|k| a[at / N * N + k] * b[k * N + at % N]).sum::<f32>();
    assert_eq!(download(&c), Vec::from_iter((0..N * N).map(entry)));
    assert_eq!(counters().shared_accesses - before.shared_accesses, 9 * 256 * 3 * (2 + 32));
    assert_eq!(kernel.shared_size_bytes(), Ok(2048));
}

#[test]
fn histogram_in_dynamic_shared_memory() {
    let kernel = kernel!("histogram");
    let x = Vec::from_iter(scrambled(9001, 6).iter().map(|&bits| bits as u8));
    let (mut bins, mut expected) = (upload(&[0u32; 256]), [0; 256]);
    x.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    launch!(kernel, LaunchConfig { shared_mem_bytes: 1024, ..line(4, 256) }, &upload(&x), &9001, &mut bins).unwrap();
    assert_eq!(download(&bins), expected);
    assert!(
        launch!(kernel, LaunchConfig { shared_mem_bytes: 1020, ..line(4, 256) }, &upload(&x), &9001, &mut bins)
            .is_err()
    );
}

#[test]
fn atomic_operations() {
    let kernel = kernel!("atomics");
    let x = Vec::from_iter(scrambled(150, 7).iter().map(|&bits| bits as i32));
    let (mut narrow, mut wide) = (upload(&[0, 0, -1, 0, 0, 0, 0, 0]), upload(&[i64::MIN, 1]));
    let (mut single, mut dual) = (upload(&[0f32; 2]), upload(&[0f64]));
    launch!(kernel, line(3, 50), &upload(&x), &mut narrow, &mut wide, &mut single, &mut dual).unwrap();
    let (narrow, all) = (download(&narrow), |combine: fn(i32, i32) -> i32| x.iter().copied().reduce(combine).unwrap());
    let unsigned_max = all(|a, b| (a as u32).max(b as u32) as i32);
    let logic = [all(|a, b| a & b) | 0x0f0f0f0f, all(|a, b| a | b) & 0x0f0f0f0f, all(|a, b| a ^ b)];
    assert_eq!((narrow[0], narrow[1], &narrow[2..5]), (all(i32::min), unsigned_max, &logic[..]));
    assert_eq!((narrow[5].wrapping_add(narrow[6]), narrow[7]), (all(i32::wrapping_add), 50));
    let product = x.iter().fold(1i64, |product, &x| product.wrapping_mul((x | 1).into()));
    assert_eq!(download(&wide), [i64::from(all(i32::max)) * 5, product]);
    assert_eq!(download(&single), [37.5, 0.0], "subnormals are flushed");
    assert_eq!(download(&dual), [x.iter().map(|&x| f64::from(x)).sum::<f64>()]);
}

#[test]
fn shuffles_and_votes() {
    let kernel = kernel!("lanes");
    let x =
        Vec::from_iter(scrambled(64, 8).iter().zip(0..).map(|(&bits, i)| (bits % 36 + 1) as u32 * u32::from(i != 40)));
    let mut out = unwritten::<u32>(640);
    launch!(kernel, line(1, 64), &upload(&x), &mut out).unwrap();
    for (thread, results) in download(&out).chunks(10).enumerate() {
        let (warp, lane) = (&x[thread / 32 * 32..][..32], thread % 32);
        let ballot = |test: &dyn Fn(u32) -> bool| (0..32).map(|lane| u32::from(test(warp[lane])) << lane).sum::<u32>();
        let odd = ballot(&|value| value % 2 == 1);
        let expected = [
            warp[lane / 8 * 8 + 5],
            warp[if lane % 16 >= 3 { lane - 3 } else { lane }],
            warp[if lane % 8 < 5 { lane + 3 } else { lane }],
            warp[lane ^ 6],
            odd,
            if thread < 32 { 2 } else { 1 },
            ballot(&|value| value % 4 == warp[lane] % 4),
            warp[lane] % 2 * warp[odd.trailing_zeros() as usize],
            warp[lane ^ 1],
            x.iter().map(|value| value % 2).sum(),
        ];
        assert_eq!(results, expected, "thread {thread}");
    }
}

#[test]
fn integer_and_bit_operations() {
    let kernel = kernel!("integers");
    let edges = [0, 1, 7, 32, 63, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 1 << 32, 1 << 63, u64::MAX >> 1, u64::MAX];
    let values = [&edges[..], &scrambled(20, 9)].concat();
    let (x, y): (Vec<u64>, Vec<u64>) = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).unzip();
    let mut out = unwritten::<u64>(1024 * 32);
    launch!(kernel, line(4, 256), &upload(&x), &upload(&y), &mut out).unwrap();
    for ((a, b), results) in x.into_iter().zip(y).zip(download(&out).chunks(32)) {
        let (c, d, word) = (a as u32, b as u32, |value: i32| u64::from(value as u32));
        let (pair, join) = (u64::from(d) << 32 | u64::from(c), |high, low| u128::from(high) << 64 | u128::from(low));
        let wide = join(a, b).wrapping_mul(join(b, a)).wrapping_add(a.into());
        let signed_product = i64::from(c as i32) * i64::from(d as i32);
        let permuted = [0, 1, 2, 3].map(|place| pair.to_le_bytes()[(a >> (32 + 4 * place)) as usize & 7]);
        let expected = [
            ((u128::from(a) * u128::from(b)) >> 64) as u64,
            ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64,
            (u64::from(c) * u64::from(d)) >> 32,
            signed_product as u64 >> 32,
            signed_product as u64,
            a.checked_div(b).unwrap_or(0),
            a.checked_rem(b).unwrap_or(0),
            if b as i64 > 0 { (a as i64 / b as i64) as u64 } else { 0 },
            if d as i32 > 0 { word(c as i32 % d as i32) } else { 0 },
            a << (b & 63),
            (a as i64 >> (b & 63)) as u64,
            word(c as i32 >> (d & 31)),
            pair << (a >> 32 & 31) >> 32,
            word((pair >> (d & 63).min(32)) as i32),
            a.count_ones().into(),
            c.leading_zeros().into(),
            a.leading_zeros().into(),
            c.reverse_bits().into(),
            a.reverse_bits(),
            u64::from(a.trailing_zeros() + 1) % 65,
            u32::from_le_bytes(permuted).into(),
            word((c as i32).min(d as i32)),
            a.max(b),
            a as i8 as u64,
            (a as i16).wrapping_mul(b as i16) as u64,
            (c >> 7 & 0x1ff).into(),
            word((c as i32 / 2).abs()),
            (wide >> 64) as u64,
            wide as u64,
            u64::from(c < d) + 2 * u64::from((c as i32) < d as i32),
            a / 10,
            word(c as i32 / 7),
        ];
        assert_eq!(results, expected, "{a:#x} and {b:#x}");
    }
}

#[test]
fn conversions() {
    let kernel = kernel!("conversions");
    let edges =
        [0.0, 0.5, 1.5, 2.5, 0.49999999999999994, 1e-42, 1e-320, 2147483647.5, 4294967296.0, 9.3e18, 2e19, 1e300];
    let sizes = [
        &edges[..],
        &[f64::INFINITY],
        &Vec::from_iter(scrambled(19, 10).iter().map(|&bits| (bits >> 40) as f64 / 4096.0)),
    ]
    .concat();
    let x = Vec::from_iter(sizes.iter().flat_map(|&size| [size, -size]));
    let y = Vec::from_iter(scrambled(64, 11).iter().zip(0..).map(|(&bits, shift)| bits as i64 >> shift));
    let mut out = unwritten::<u64>(64 * 22);
    launch!(kernel, line(1, 64), &upload(&x), &upload(&y), &mut out).unwrap();
    for ((a, n), results) in x.into_iter().zip(y).zip(download(&out).chunks(22)) {
        let (b, single) = (a as f32, |x: f32| u64::from(x.to_bits()));
        let expected = [
            u64::from(a as i32 as u32),
            u64::from(a.round_ties_even() as u32),
            a.floor() as i64 as u64,
            a.ceil() as u64,
            u64::from(b.round_ties_even() as i32 as u32),
            u64::from(b as u32),
            b.ceil() as i64 as u64,
            b as u64,
            single(n as f32),
            (n as u64 as f64).to_bits(),
            single(n as i32 as f32),
            f64::from(n as u32).to_bits(),
            a.floor().to_bits(),
            single(b.ceil()),
            a.trunc().to_bits(),
            single(b.round_ties_even()),
            a.round().to_bits(),
            single(b),
            f64::from(b).to_bits(),
            single(b.clamp(0.0, 1.0).abs()),
            2f64.copysign(a).to_bits(),
            2 * u64::from(b.is_infinite()) + 4 * u64::from(a.is_finite()),
        ];
        assert_eq!(results, expected, "{a} and {n}");
    }
}

#[test]
fn directed_rounding() {
    let kernel = kernel!("directed");
    let numbers = |seed| {
        Vec::from_iter(scrambled(256, seed).iter().map(|&bits| bits as i64 as f64 / (1u64 << (20 + bits % 5)) as f64))
    };
    let (x, y, mut out) = (numbers(12), numbers(13), unwritten::<f64>(256 * 24));
    launch!(kernel, line(1, 256), &upload(&x), &upload(&y), &mut out).unwrap();
    let ways = |below: f64, above: f64| [below, above, if below < 0.0 { above } else { below }];
    // The singles on either side of a double. It is exact here, or for a quotient close enough.
    let singles = |exact: f64| match exact as f32 {
        near if f64::from(near) < exact => ways(near.into(), near.next_up().into()),
        near if f64::from(near) > exact => ways(near.next_down().into(), near.into()),
        _ => [exact; 3],
    };
    let doubles = |near: f64, error: f64| {
        ways(if error < 0.0 { near.next_down() } else { near }, if error > 0.0 { near.next_up() } else { near })
    };
    for ((a, b), results) in x.into_iter().zip(y).zip(download(&out).chunks(24)) {
        let (c, d) = (f64::from(a as f32), f64::from(b as f32));
        let (large, small) = if a.abs() > b.abs() { (a, b) } else { (b, a) };
        let narrow = [c + d, c * d, c.mul_add(d, c), c / d, a, a.trunc()].map(singles);
        let wide = [doubles(a + b, small - (a + b - large)), doubles(a * b, a.mul_add(b, -(a * b)))];
        assert_eq!(results, [narrow.concat(), wide.concat()].concat(), "{a} and {b}");
    }
}

#[test]
fn the_math_library() {
    let kernel = kernel!("library");
    let x =
        Vec::from_iter(scrambled(128, 14).iter().map(|&bits| bits as i64 as f64 / 2f64.powi(55 + (bits % 9) as i32)));
    let mut out = unwritten::<f64>(128 * 12);
    launch!(kernel, line(1, 128), &upload(&x), &mut out).unwrap();
    for (a, results) in x.into_iter().zip(download(&out).chunks(12)) {
        let b = f64::from(a as f32);
        let doubles = [(a / 8.0).exp(), (a * a * a * a * a).sin(), a.abs().ln(), a.abs().powf(1.7), a.atan(), a.cbrt()];
        let singles = [(b / 8.0).exp(), (b * 4096.0).sin(), b.abs().ln(), b.tanh(), b.abs().sqrt().recip(), b % 0.75];
        for (index, (result, expected)) in results.iter().zip([doubles, singles].concat()).enumerate() {
            let tolerance = 3.0 * if index < 6 { f64::EPSILON } else { f32::EPSILON.into() };
            assert!(
                (result - expected).abs() <= tolerance * expected.abs(),
                "function {index} of {a}: {result}, not {expected}"
            );
        }
    }
}

#[test]
fn recursion_structs_and_tables() {
    #[repr(C)]
    struct Span(i32, i16, f64);
    // SAFETY: it has the layout of the struct in `kernels.cu`.
    unsafe impl DeviceRepr for Span {}
    fn fibonacci(n: usize) -> f64 {
        (0..n).fold((0.0, 1.0), |(a, b), _| (b, a + b)).0
    }
    let kernel = kernel!("calls");
    let mut out = unwritten::<f64>(40 * 3);
    launch!(kernel, line(1, 40), &Span(100, -3, 0.25), &mut out).unwrap();
    for (n, results) in (0..12).cycle().zip(download(&out).chunks(3)) {
        let advanced = (100.0 - 3.0 * n as f64 + [7.0, -11.0, 13.0, -17.0][n % 4]) * 0.25 * [0.5, 1.5, -2.25][n % 3];
        assert_eq!(results, [fibonacci(n), 2.0 * fibonacci(n + 1) - 1.0, advanced]);
    }
}

#[test]
fn three_dimensions() {
    let kernel = kernel!("positions");
    let mut out = unwritten::<u32>(24 * 105);
    launch!(kernel, LaunchConfig { grid_dim: (2, 3, 4), block_dim: (7, 5, 3), shared_mem_bytes: 0 }, &mut out).unwrap();
    assert_eq!(download(&out), Vec::from_iter((0..24 * 105).map(|i| (i / 105 * 1000 + i % 105) * 100 + i % 105 % 32)));
}

#[test]
fn blocks_warps_and_lanes_arrive_in_varying_orders() {
    let kernel = kernel!("arrivals");
    let first = |_| {
        let mut order = unwritten::<u32>(512);
        launch!(kernel, line(4, 128), &mut upload(&[0u32]), &mut order).unwrap();
        download(&order)[0]
    };
    let firsts = Vec::from_iter((0..40).map(first));
    for (size, count) in [(128, 4), (32, 4), (1, 32)] {
        assert!(firsts.iter().map(|thread| thread / size % count).collect::<HashSet<_>>().len() >= 4);
    }
}
