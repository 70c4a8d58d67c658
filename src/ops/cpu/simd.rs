//! Vector instructions chosen at run time, and the small loops that the kernels are made of.

use pulp::Simd;

#[derive(Clone, Copy, Debug)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Scalar,
    /// AVX-512's shape in plain code, so that any machine can test it.
    #[cfg(test)]
    Wide,
}

/// Runs `$body`, compiled for `$isa`. What it calls must be inlined to be vectorised.
macro_rules! vectorized {
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512($simd) => $simd.vectorize($crate::ops::cpu::simd::once(
                #[inline(always)]
                || $body,
            )),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2($simd) => $simd.vectorize($crate::ops::cpu::simd::once(
                #[inline(always)]
                || $body,
            )),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon($simd) => $simd.vectorize($crate::ops::cpu::simd::once(
                #[inline(always)]
                || $body,
            )),
            Isa::Scalar => {
                let $simd = pulp::Scalar;
                $body
            }
            #[cfg(test)]
            Isa::Wide => {
                let $simd = pulp::Scalar512b;
                $body
            }
        }
    };
    ($isa:expr, $body:expr) => {
        vectorized!($isa, |_simd| $body)
    };
}
pub(super) use vectorized;

/// Makes a closure `FnOnce` only. Any other is called through a shim, which a large body keeps from being
/// inlined, and then every vector instruction in it becomes a call.
#[inline(always)]
pub fn once<T, F: FnOnce() -> T>(body: F) -> F {
    body
}

/// Whether `len` values are whole vectors of several lanes.
#[inline(always)]
pub fn fills<S: Simd>(_: S, len: usize) -> bool {
    S::F32_LANES > 1 && len.is_multiple_of(S::F32_LANES)
}

impl Default for Isa {
    fn default() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            static WIDEST: std::sync::LazyLock<bool> =
                std::sync::LazyLock::new(|| std::env::var_os("GNN_NO_AVX512").is_none());
            let widest = pulp::x86::V4::try_new().filter(|_| *WIDEST).map(Self::Avx512);
            if let Some(isa) = widest.or(pulp::x86::V3::try_new().map(Self::Avx2)) {
                return isa;
            }
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(simd) = pulp::aarch64::Neon::try_new() {
            return Self::Neon(simd);
        }
        Self::Scalar
    }
}

impl Isa {
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "NEON",
            _ => "scalar",
        }
    }

    pub fn lanes(self) -> usize {
        fn of<S: Simd>(_: S) -> usize {
            S::F32_LANES
        }
        vectorized!(self, |simd| of(simd))
    }

    /// Narrower vectors, where runs of `len` values would leave much of a wide one to scalar code.
    pub fn fitting(self, len: usize) -> Self {
        match (self, len % 16 >= 8) {
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512(simd), true) => Self::Avx2(*simd),
            _ => self,
        }
    }
}

/// An instruction set, with what the kernels need beyond [`Simd`].
pub trait Lanes: Simd {
    /// Each vector's sum.
    #[inline(always)]
    fn reduce_four(self, [a, b, c, d]: [Self::f32s; 4]) -> [f32; 4] {
        [self.reduce_sum_f32s(a), self.reduce_sum_f32s(b), self.reduce_sum_f32s(c), self.reduce_sum_f32s(d)]
    }
}

impl Lanes for pulp::Scalar {}
#[cfg(test)]
impl Lanes for pulp::Scalar512b {}
#[cfg(target_arch = "aarch64")]
impl Lanes for pulp::aarch64::Neon {}
#[cfg(target_arch = "x86_64")]
impl Lanes for pulp::x86::V4 {}

#[cfg(target_arch = "x86_64")]
impl Lanes for pulp::x86::V3 {
    #[inline(always)]
    fn reduce_four(self, vectors: [Self::f32s; 4]) -> [f32; 4] {
        let ([a, b, c, d], avx) = (bytemuck::cast(vectors), self.avx);
        let halves = avx._mm256_hadd_ps(avx._mm256_hadd_ps(a, b), avx._mm256_hadd_ps(c, d));
        bytemuck::cast(
            self.sse._mm_add_ps(avx._mm256_castps256_ps128(halves), avx._mm256_extractf128_ps::<1>(halves)),
        )
    }
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_tail), (b, b_tail)) = (S::as_simd_f32s(a), S::as_simd_f32s(&b[..a.len()]));
    let mut sum = simd.splat_f32s(0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = simd.mul_add_e_f32s(a, b, sum);
    }
    let mut sum = simd.reduce_sum_f32s(sum);
    for (a, b) in a_tail.iter().zip(b_tail) {
        sum += a * b;
    }
    sum
}

/// y += factor x
#[inline(always)]
pub fn axpy<S: Simd>(simd: S, y: &mut [f32], factor: f32, x: &[f32]) {
    let ((x, x_tail), (y, y_tail)) = (S::as_simd_f32s(&x[..y.len()]), S::as_mut_simd_f32s(y));
    let factors = simd.splat_f32s(factor);
    for (y, &x) in y.iter_mut().zip(x) {
        *y = simd.mul_add_e_f32s(factors, x, *y);
    }
    for (y, x) in y_tail.iter_mut().zip(x_tail) {
        *y += factor * x;
    }
}

/// e^x for x <= 0, within a few units in the last place, in a form that loops vectorise.
/// It is 0 below e^-60, since subnormal products would slow some processors a hundredfold.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the low bits.
    const ROUND: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let n = shifted - ROUND;
    let r = x - n * LN_2_HIGH - n * LN_2_LOW;
    let r2 = r * r;
    let series = (1.0 + r)
        + r2 * ((0.5 + r * (1.0 / 6.0)) + r2 * ((1.0 / 24.0 + r * (1.0 / 120.0)) + r2 * (1.0 / 720.0)));
    let value = series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -60.0 { 0.0 } else { value }
}

/// σ(x), and e^-|x|.
#[inline(always)]
pub fn sigmoid(x: f32) -> (f32, f32) {
    let power = exp(-x.abs());
    ((if x > 0.0 { 1.0 } else { power }) / (1.0 + power), power)
}

/// Asks for `len` values from `start` to be brought into the cache. Any address will do.
#[inline(always)]
pub fn prefetch(start: *const f32, len: usize) {
    let mut at = 0;
    while at < len {
        // SAFETY: a prefetch never faults, and SSE is part of x86-64.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
                start.wrapping_add(at).cast(),
            )
        };
        at += 16;
    }
    let _ = start;
}

#[inline(always)]
pub fn prefetch_row(values: &[f32], row: u32, cols: usize) {
    prefetch(values.as_ptr().wrapping_add(row as usize * cols), cols);
}

#[inline(always)]
pub fn row(values: &[f32], row: usize, cols: usize) -> &[f32] {
    &values[row * cols..][..cols]
}

#[inline(always)]
pub fn row_mut(values: &mut [f32], row: usize, cols: usize) -> &mut [f32] {
    &mut values[row * cols..][..cols]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_accurate_and_keeps_nan() {
        for x in (0..6000).map(|i| i as f32 * -0.01) {
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 5e-7, "{x}");
        }
        assert_eq!((exp(0.0), exp(f32::NEG_INFINITY)), (1.0, 0.0));
        assert!(exp(f32::NAN).is_nan());
    }
}
