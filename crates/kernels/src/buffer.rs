use std::ops::{Deref, DerefMut};

/// Floats in a cache line.
const LINE: usize = 16;

/// Scratch memory that starts on a cache line, so that vector loads and stores do not straddle two.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// A buffer of `len` zeros.
    pub fn zeros(len: usize) -> Self {
        let storage = vec![0.0; len + LINE];
        Self { start: storage.as_ptr().align_offset(4 * LINE).min(LINE), storage, len }
    }

    /// Changes the length. The values are then arbitrary, and memory is never given back.
    #[inline]
    pub fn resize(&mut self, len: usize) {
        if self.start + len > self.storage.len() {
            *self = Self::zeros(len.max(self.storage.len() + self.storage.len() / 2));
        }
        self.len = len;
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}
