//! Counter-based random numbers.
//!
//! Invariant: a draw depends only on (seed, purpose, step, item), never on the draws before it. So
//! resuming needs only the step, threads need no order, and `kernels/` draws the very same numbers.

use std::convert::Infallible;

/// Names one stream of numbers. Derive one per purpose, step and layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    pub fn new(seed: u64) -> Self {
        Self(0).with(seed)
    }

    /// The stream for a purpose, or for a named weight.
    pub fn named(self, name: &str) -> Self {
        self.with(xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
    }

    /// The stream for a step, a layer or an item (the SplitMix64 finaliser).
    #[inline(always)]
    pub fn with(self, number: u64) -> Self {
        let x = self.0.wrapping_add(number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(x ^ (x >> 31))
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// 32 random bits for `item`. It keeps to 32-bit arithmetic so that a loop over items vectorises.
    #[inline(always)]
    pub fn draw(self, item: u32) -> u32 {
        let x = item.wrapping_add(self.0 as u32);
        let x = (x ^ (x >> 16)).wrapping_mul(0x7feb_352d) ^ (self.0 >> 32) as u32;
        let x = (x ^ (x >> 15)).wrapping_mul(0x846c_a68b);
        x ^ (x >> 16)
    }

    /// Uniform in `0..bound`.
    #[inline(always)]
    pub fn below(self, item: u32, bound: u32) -> u32 {
        ((u128::from(self.with(item.into()).0) * u128::from(bound)) >> 64) as u32
    }

    /// Uniform in `[-1, 1)`.
    #[inline(always)]
    pub fn signed(self, item: u64) -> f32 {
        (self.with(item).0 >> 40) as f32 / (1 << 23) as f32 - 1.0
    }

    /// The stream as a sequence, for `rand`'s shuffles and ranges.
    pub fn rng(self) -> impl rand::Rng {
        Sequence { key: self, drawn: 0 }
    }
}

struct Sequence {
    key: Key,
    drawn: u64,
}

impl rand::TryRng for Sequence {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|bits| bits as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.drawn += 1;
        Ok(self.key.with(self.drawn).0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

/// A dropout mask: item `i` is dropped when `key.draw(i) < threshold`, and the others are scaled up.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub key: Key,
    pub threshold: u32,
    pub scale: f32,
}

impl Dropout {
    pub const NONE: Self = Self { key: Key(0), threshold: 0, scale: 1.0 };

    pub fn new(rate: f64, key: Key) -> Self {
        Self { key, threshold: (rate * 2f64.powi(32)) as u32, scale: (1.0 / (1.0 - rate)) as f32 }
    }

    #[inline(always)]
    pub fn is_active(self) -> bool {
        self.threshold > 0
    }

    #[inline(always)]
    pub fn keeps(self, item: u32) -> bool {
        self.key.draw(item) >= self.threshold
    }

    /// What item `item` is multiplied by.
    #[inline(always)]
    pub fn factor(self, item: u32) -> f32 {
        if self.keeps(item) { self.scale } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_have_their_rate_and_are_independent_between_steps() {
        let [a, b] = [0, 1].map(|step| Dropout::new(0.3, Key::new(0).with(step)));
        let share = |test: &dyn Fn(u32) -> bool| (0..100_000).filter(|&i| test(i)).count() as f64 / 1e5;
        assert!((share(&|i| a.keeps(i)) - 0.7).abs() < 0.01);
        assert!((share(&|i| a.keeps(i) && b.keeps(i)) - 0.49).abs() < 0.01);
        assert!((share(&|i| a.keeps(i) && a.keeps(i + 1)) - 0.49).abs() < 0.01);
    }
}
