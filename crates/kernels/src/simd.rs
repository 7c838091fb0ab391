//! Plain loops, compiled once for each instruction set and chosen at run time.

/// Independent accumulators in a reduction. A fixed number gives one result on every CPU.
const LANES: usize = 32;

/// Evaluates the body with the widest vector instructions that this CPU has.
///
/// Whatever the body calls must be `#[inline(always)]`, or it is compiled for the baseline only.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

/// The bound makes the closure `FnOnce` itself. Otherwise it is called through a shim that is not inlined.
#[inline(always)]
pub fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

#[inline(always)]
pub fn sum_of_squares(values: &[f32]) -> f64 {
    let (blocks, rest) = values.as_chunks::<LANES>();
    // In f64, because the squares of large but finite gradients overflow f32.
    let mut sums = [0.0; LANES];
    for block in blocks {
        for (sum, &value) in sums.iter_mut().zip(block) {
            *sum += f64::from(value) * f64::from(value);
        }
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()
}
