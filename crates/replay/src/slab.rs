use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;
use tallow_core::{Error, Result};

/// A zeroed, page-aligned array that takes up memory only as it is written.
pub struct Slab<T> {
    pages: MmapMut,
    element: PhantomData<T>,
}

impl<T: Pod> Slab<T> {
    pub fn new(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let pages = MmapMut::map_anon(bytes)
            .map_err(|cause| Error::Setting(format!("cannot reserve {bytes} bytes for a buffer: {cause}")))?;
        // Random reads of a large buffer are bound by page-table walks. This is only a hint.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Ok(Self { pages, element: PhantomData })
    }
}

impl<T: Pod> Deref for Slab<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.pages)
    }
}

impl<T: Pod> DerefMut for Slab<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.pages)
    }
}
