use std::ops::Range;

use crate::simd::vectorised;

/// What a network reads for a pixel of 1.
pub const PIXEL_SCALE: f32 = 1.0 / 255.0;

/// What a network reads for a pixel.
#[inline(always)]
pub(crate) fn pixel(byte: u8) -> f32 {
    f32::from(byte) * PIXEL_SCALE
}

/// Rows of a network's input.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Values as they are.
    Floats(&'a [f32]),
    /// Pixels, for which 255 stands for 1.
    Bytes(&'a [u8]),
}

impl<'a> Input<'a> {
    /// The number of values, over all rows.
    pub fn values(self) -> usize {
        match self {
            Self::Floats(values) => values.len(),
            Self::Bytes(values) => values.len(),
        }
    }

    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::Floats(values) => Self::Floats(&values[range]),
            Self::Bytes(values) => Self::Bytes(&values[range]),
        }
    }

    pub(crate) fn rows(self, rows: &Range<usize>, width: usize) -> Self {
        self.slice(rows.start * width..rows.end * width)
    }

    pub(crate) fn floats(self) -> &'a [f32] {
        let Self::Floats(values) = self else { panic!("this layer does not read bytes") };
        values
    }

    #[inline]
    pub(crate) fn copy_to(self, floats: &mut [f32]) {
        match self {
            Self::Floats(values) => floats.copy_from_slice(values),
            Self::Bytes(values) => vectorised!(for (float, &byte) in floats.iter_mut().zip(values) {
                *float = pixel(byte);
            }),
        }
    }
}
