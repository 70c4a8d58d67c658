//! Operations in which a row of the result comes from the same row of the arguments.

use super::simd::{Isa, exp, sigmoid, vectorized};
use super::work::{contribute, for_rows};
use crate::config::Activation;
use crate::ops::{Tape, Tensor, Var, host};
use crate::random::Dropout;

/// `change(item, value, other)` for each value of `x`, in place if nothing else holds `x`.
#[inline(always)]
fn map(
    isa: Isa,
    mut x: Tensor,
    other: Option<&[f32]>,
    change: impl Fn(u32, f32, f32) -> f32 + Sync + Copy,
) -> Tensor {
    let shared = (!x.is_sole_owner()).then(|| {
        let fresh = host::dirty(x.rows, x.cols);
        std::mem::replace(&mut x, fresh)
    });
    let source = shared.as_ref().map(Tensor::host);
    for_rows(x.host_mut(), 1, |first, values| {
        if let Some(source) = source {
            values.copy_from_slice(&source[first..][..values.len()]);
        }
        let other = other.map(|other| &other[first..]);
        vectorized!(isa, apply(first as u32, values, other, change));
    });
    Tensor { var: Var::CONSTANT, ..x }
}

#[inline(always)]
fn apply(first: u32, values: &mut [f32], other: Option<&[f32]>, change: impl Fn(u32, f32, f32) -> f32) {
    match other {
        Some(other) => {
            for (at, (value, &other)) in values.iter_mut().zip(other).enumerate() {
                *value = change(first.wrapping_add(at as u32), *value, other);
            }
        }
        None => {
            for (at, value) in values.iter_mut().enumerate() {
                *value = change(first.wrapping_add(at as u32), *value, 0.0);
            }
        }
    }
}

pub fn activate(isa: Isa, tape: &mut Tape, x: Tensor, activation: Activation, dropout: Dropout) -> Tensor {
    let (var, unscale) = (x.var, dropout.scale.recip());
    let y = match activation {
        Activation::Elu => map(
            isa,
            x,
            None,
            #[inline(always)]
            move |i, x, _| dropout.factor(i) * if x > 0.0 { x } else { exp(x) - 1.0 },
        ),
        Activation::Relu => map(
            isa,
            x,
            None,
            #[inline(always)]
            move |i, x, _| dropout.factor(i) * if x < 0.0 { 0.0 } else { x },
        ),
        Activation::Sigmoid => map(
            isa,
            x,
            None,
            #[inline(always)]
            move |i, x, _| dropout.factor(i) * sigmoid(x).0,
        ),
        Activation::None => map(
            isa,
            x,
            None,
            #[inline(always)]
            move |i, x, _| dropout.factor(i) * x,
        ),
    };
    // The slope follows from the output, which the next operation keeps anyway.
    let kept = (activation != Activation::None).then(|| y.clone());
    tape.record(y, &[var], move |g, gradients| {
        let y = kept.as_ref().map(Tensor::host);
        let g = match activation {
            Activation::Elu => map(
                isa,
                g,
                y,
                #[inline(always)]
                move |i, g, y| g * dropout.factor(i) * if y > 0.0 { 1.0 } else { y * unscale + 1.0 },
            ),
            Activation::Relu => map(
                isa,
                g,
                y,
                #[inline(always)]
                move |_, g, y| if y > 0.0 { g * dropout.scale } else { 0.0 },
            ),
            Activation::Sigmoid => map(
                isa,
                g,
                y,
                #[inline(always)]
                move |_, g, y| g * y * (1.0 - y * unscale),
            ),
            Activation::None => map(
                isa,
                g,
                y,
                #[inline(always)]
                move |i, g, _| g * dropout.factor(i),
            ),
        };
        contribute(isa, gradients, var, g);
        Ok(())
    })
}

pub fn mix(isa: Isa, tape: &mut Tape, a: Tensor, b: Tensor, shares: [f32; 2]) -> Tensor {
    assert_eq!(a.shape(), b.shape());
    let vars = [a.var, b.var];
    let y = map(isa, a, Some(b.host()), move |_, a, b| shares[0] * a + shares[1] * b);
    tape.record(y, &vars, move |g, gradients| {
        for ((var, share), g) in vars.into_iter().zip(shares).zip([g.clone(), g]) {
            if var.needs_gradient() {
                contribute(
                    isa,
                    gradients,
                    var,
                    if share == 1.0 { g } else { map(isa, g, None, move |_, g, _| share * g) },
                );
            }
        }
        Ok(())
    })
}

pub fn multiply(isa: Isa, tape: &mut Tape, a: Tensor, b: Tensor, complex: bool) -> Tensor {
    assert_eq!(a.shape(), b.shape());
    // a ⊙ b, with the imaginary parts of b times `sign`.
    let times = move |a: Tensor, b: &Tensor, sign: f32| {
        if !complex {
            return map(isa, a, Some(b.host()), |_, a, b| a * b);
        }
        let (mut y, cols, b) = (a, b.cols, b.host());
        for_rows(y.host_mut(), cols, |first, y| {
            vectorized!(
                isa,
                for (y, b) in y.chunks_exact_mut(cols).zip(b[first * cols..].chunks_exact(cols)) {
                    let ((real, imaginary), b) = (y.split_at_mut(cols / 2), b.split_at(cols / 2));
                    for ((re, im), (b_re, b_im)) in real.iter_mut().zip(imaginary).zip(b.0.iter().zip(b.1)) {
                        (*re, *im) = (*re * b_re - *im * sign * b_im, *re * sign * b_im + *im * b_re);
                    }
                }
            );
        });
        y
    };
    tape.record(times(a.clone(), &b, 1.0), &[a.var, b.var], move |g, gradients| {
        for (own, other) in [(&a, &b), (&b, &a)] {
            if own.var.needs_gradient() {
                contribute(isa, gradients, own.var, times(g.clone(), other, -1.0));
            }
        }
        Ok(())
    })
}
