//! Random arguments.

use fastrand::Rng;

use crate::generate::types::{Scalar, Ty};

/// Each input's greatest slice length, and its share of edge values in percent. Calm inputs get far into a program, and
/// long ones reach its vector code.
const STYLES: [(usize, u32); 6] = [(4, 0), (9, 5), (90, 0), (1, 20), (6, 60), (50, 10)];

pub(crate) const INPUTS: usize = STYLES.len();

pub(crate) struct Sampler {
    pub random: Rng,
    longest: usize,
    edge_share: u32,
}

impl Sampler {
    pub fn new(seed: u64, input: usize) -> Sampler {
        let (longest, edge_share) = STYLES[input];
        Sampler { random: Rng::with_seed(!seed.rotate_left(8) ^ input as u64), longest, edge_share }
    }

    pub fn any<T: Sample>(&mut self) -> T {
        T::sample(self)
    }

    pub fn length(&mut self) -> usize {
        self.random.usize(self.longest / 2..=self.longest)
    }

    pub fn many<T: Sample>(&mut self, count: usize) -> Vec<T> {
        (0..count).map(|_| self.any()).collect()
    }

    fn wants_edge(&mut self) -> bool {
        self.random.u32(..100) < self.edge_share
    }
}

/// A type that programs take or return.
pub(crate) trait Sample {
    fn ty() -> Ty;
    fn sample(sampler: &mut Sampler) -> Self;
}

pub(crate) fn integer(random: &mut Rng, ty: Scalar, is_edge: bool) -> i128 {
    let ((min, max), bits) = (ty.range(), i128::from(ty.bits()));
    if !is_edge {
        return random.i128(min.max(-3)..10);
    }
    let edges = [min, max, min + 1, max - 1, 0, min.max(-1), max / 2 + 1, bits - 1, bits, 1 << (bits / 2)];
    edges.get(random.usize(..edges.len() + 3)).copied().unwrap_or_else(|| random.i128(min..=max))
}

pub(crate) fn float(random: &mut Rng, is_edge: bool) -> f64 {
    let edges =
        [0.0, f64::NAN, f64::INFINITY, 0.5, 2.5, 0.1, 255.5, 16777217.0, 2147483648.0, 9.3e18, 3e38, 1e-40, 1e300];
    let size = if is_edge { edges[random.usize(..edges.len())] } else { f64::from(random.u8(..30)) / 3.0 };
    if random.u8(..3) == 0 { -size } else { size }
}

pub(crate) fn character(random: &mut Rng) -> char {
    random.choice(['\0', ' ', '0', '7', 'A', 'Z', 'a', 'f', 'z', 'é', '\u{d7ff}', char::MAX]).unwrap()
}

macro_rules! scalars {
    ($($($ty:ident)* => |$random:ident, $scalar:ident, $is_edge:ident| $value:expr;)*) => {$($(
        impl Sample for $ty {
            fn ty() -> Ty {
                Scalar(stringify!($ty)).into()
            }

            fn sample(sampler: &mut Sampler) -> Self {
                let ($is_edge, $scalar) = (sampler.wants_edge(), Scalar(stringify!($ty)));
                let $random = &mut sampler.random;
                $value as $ty
            }
        }
    )*)*};
}

scalars! {
    i8 i16 i32 i64 u8 u16 u32 u64 usize => |random, scalar, is_edge| integer(random, scalar, is_edge);
    f32 f64 => |random, _scalar, is_edge| float(random, is_edge);
    bool => |random, _scalar, _is_edge| random.bool();
    char => |random, _scalar, _is_edge| character(random);
}

impl<A: Sample, B: Sample> Sample for (A, B) {
    fn ty() -> Ty {
        Ty::Tuple(vec![A::ty(), B::ty()])
    }

    fn sample(sampler: &mut Sampler) -> Self {
        (sampler.any(), sampler.any())
    }
}

impl<T: Sample, const N: usize> Sample for [T; N] {
    fn ty() -> Ty {
        Ty::Array(T::ty().into(), N)
    }

    fn sample(sampler: &mut Sampler) -> Self {
        std::array::from_fn(|_| sampler.any())
    }
}

impl<T: Sample> Sample for Option<T> {
    fn ty() -> Ty {
        Ty::Option(T::ty().into())
    }

    fn sample(sampler: &mut Sampler) -> Self {
        (sampler.random.u8(..4) > 0).then(|| sampler.any())
    }
}

impl<T: Sample, E: Sample> Sample for Result<T, E> {
    fn ty() -> Ty {
        Ty::Result(T::ty().into(), E::ty().into())
    }

    fn sample(sampler: &mut Sampler) -> Self {
        sampler.any::<Option<T>>().ok_or_else(|| sampler.any())
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn ty() -> Ty {
        Ty::Vec(T::ty().into())
    }

    fn sample(sampler: &mut Sampler) -> Self {
        let count = sampler.length().min(5);
        sampler.many(count)
    }
}
