//! Random numbers that are the same natively and on every back end. `docs/random.md` describes them.
//!
//! Each draw is a pure function of a key and a counter, and [`Random`] is just those two. All of it is annotated Rust
//! that uses only exact operations, so its IR has the native bits.

mod normal;

use overdub_ir::{Copier, Expr, Overflow, Result, Verbatim};
use overdub_passes::{Fold, Inline};

use crate::reflect::registry::{Callee, module_of};
use crate::{Pass, Reflect, overdub};

/// The state of a generator: a key, and the count of draws so far.
///
/// ```
/// use overdub::prelude::*;
///
/// #[overdub]
/// fn walk(random: &mut Random, steps: u32) -> f64 {
///     (0..steps).map(|_| random.normal()).sum()
/// }
///
/// assert_eq!(reflect(walk)?.interpret()?.call(&mut Random::new(7), 10)?, walk(&mut Random::new(7), 10));
/// # Ok::<(), overdub::Error>(())
/// ```
///
/// It is not `Copy`, since a copy repeats the draws. It is not for cryptography.
#[derive(Reflect, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Random {
    key: u64,
    counter: u64,
}

#[overdub]
impl Random {
    /// The generator of this key. Any two keys give independent draws.
    pub fn new(key: u64) -> Random {
        Random { key, counter: 0 }
    }

    /// The generator of `key` as it is after `counter` draws.
    pub fn at(key: u64, counter: u64) -> Random {
        Random { key, counter }
    }

    /// The key.
    pub fn key(&self) -> u64 {
        self.key
    }

    /// The count of draws so far.
    pub fn counter(&self) -> u64 {
        self.counter
    }

    /// Draws 64 bits.
    pub fn bits(&mut self) -> u64 {
        bits(self.key, advance(&mut self.counter))
    }

    /// Draws from `0.0..1.0`.
    pub fn uniform(&mut self) -> f64 {
        uniform(self.key, advance(&mut self.counter))
    }

    /// Draws from `0.0..1.0`.
    pub fn uniform_f32(&mut self) -> f32 {
        uniform_f32(self.key, advance(&mut self.counter))
    }

    /// Draws from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        normal(self.key, advance(&mut self.counter))
    }

    /// Draws from the standard normal distribution.
    pub fn normal_f32(&mut self) -> f32 {
        normal_f32(self.key, advance(&mut self.counter))
    }

    /// Draws a generator that is independent of this one.
    #[must_use]
    pub fn split(&mut self) -> Random {
        Random { key: bits(self.key, advance(&mut self.counter)), counter: 0 }
    }

    /// A generator for each `index`, independent of this one and of each other. It draws nothing, so the passes of a
    /// loop that use it don't depend on each other.
    #[must_use]
    pub fn fold_in(&self, index: u64) -> Random {
        // Under its own key, the family's key would be the next draw.
        let family = bits(self.key ^ 0x9e37_79b9_7f4a_7c15, self.counter);
        Random { key: bits(family, index), counter: 0 }
    }
}

#[overdub]
fn advance(counter: &mut u64) -> u64 {
    let now = *counter;
    *counter = now.wrapping_add(1);
    now
}

/// Threefry-2x32 with 20 rounds. The high half of each number is its first word.
#[overdub]
pub fn bits(key: u64, counter: u64) -> u64 {
    let (first, second) = ((key >> 32) as u32, key as u32);
    let parity = first ^ second ^ 0x1bd1_1bda;
    let words = (((counter >> 32) as u32).wrapping_add(first), (counter as u32).wrapping_add(second));
    let words = four_rounds(words, [13, 15, 26, 6], second, parity.wrapping_add(1));
    let words = four_rounds(words, [17, 29, 16, 24], parity, first.wrapping_add(2));
    let words = four_rounds(words, [13, 15, 26, 6], first, second.wrapping_add(3));
    let words = four_rounds(words, [17, 29, 16, 24], second, parity.wrapping_add(4));
    let (high, low) = four_rounds(words, [13, 15, 26, 6], parity, first.wrapping_add(5));
    (high as u64) << 32 | low as u64
}

/// Four rounds, and then two words of the key schedule.
#[overdub]
fn four_rounds(words: (u32, u32), turns: [u32; 4], first: u32, second: u32) -> (u32, u32) {
    let (a, b) = round(round(round(round(words, turns[0]), turns[1]), turns[2]), turns[3]);
    (a.wrapping_add(first), b.wrapping_add(second))
}

#[overdub]
fn round((a, b): (u32, u32), turn: u32) -> (u32, u32) {
    let sum = a.wrapping_add(b);
    (sum, b.rotate_left(turn) ^ sum)
}

/// The draw from `0.0..1.0` at this key and counter: the top 52 of its [`bits`], as a fraction.
#[overdub]
pub fn uniform(key: u64, counter: u64) -> f64 {
    f64::from_bits(bits(key, counter) >> 12 | 0x3ff0_0000_0000_0000) - 1.0
}

/// The draw from `0.0..1.0` at this key and counter: the top 23 of its [`bits`], as a fraction.
#[overdub]
pub fn uniform_f32(key: u64, counter: u64) -> f32 {
    f32::from_bits((bits(key, counter) >> 41) as u32 | 0x3f80_0000) - 1.0
}

/// The standard normal draw at this key and counter: the quantile of the middle of its [`uniform`] draw's interval.
#[overdub]
pub fn normal(key: u64, counter: u64) -> f64 {
    normal::quantile(uniform(key, counter) + f64::EPSILON / 2.0)
}

/// The [`normal`] draw at this key and counter, rounded.
#[overdub]
pub fn normal_f32(key: u64, counter: u64) -> f32 {
    normal(key, counter) as f32
}

/// One of this module's functions of a key and a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Draw {
    /// [`bits`]
    Bits,
    /// [`uniform`]
    Uniform,
    /// [`uniform_f32`]
    UniformF32,
    /// [`normal`](normal())
    Normal,
    /// [`normal_f32`]
    NormalF32,
}

/// Appends the IR of a draw to the builder of `key` and `counter`, which are `u64`s. It has only scalar ops and casts,
/// and no math function.
pub fn emit<'ir>(draw: Draw, key: Expr<'ir>, counter: Expr<'ir>) -> Result<Expr<'ir>> {
    let module = module_of(match draw {
        Draw::Bits => Callee::of(&bits),
        Draw::Uniform => Callee::of(&uniform),
        Draw::UniformF32 => Callee::of(&uniform_f32),
        Draw::Normal => Callee::of(&normal),
        Draw::NormalF32 => Callee::of(&normal_f32),
    })?;
    let (module, ir) = (module.apply(Inline.then(Fold))?, key.builder());
    let (function, location, overflow) = (module.entry(), ir.location(), ir.set_overflow(Overflow::Wrap));
    let results = Copier::new(function, ir).splice(function.body(), &[key.id(), counter.id()], &mut Verbatim);
    ir.set_location(location.as_ref());
    ir.set_overflow(overflow);
    Ok(ir.value(results[0]))
}
