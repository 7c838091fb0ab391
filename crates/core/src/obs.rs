use crate::{Archive, Error, Result, Space};

/// The lengths of the two blocks that store an observation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Widths {
    /// Its floats.
    pub floats: usize,
    /// The bytes of its images.
    pub pixels: usize,
}

impl std::ops::Mul<usize> for Widths {
    type Output = Self;

    fn mul(self, rows: usize) -> Self {
        Self { floats: self.floats * rows, pixels: self.pixels * rows }
    }
}

/// Observations laid row after row.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Obs<'a> {
    /// Members of a discrete or continuous space.
    Floats(&'a [f32]),
    /// Members of a pixel space.
    Pixels(&'a [u8]),
}

impl<'a> Obs<'a> {
    /// The number of values, over all rows.
    pub fn len(self) -> usize {
        match self {
            Self::Floats(values) => values.len(),
            Self::Pixels(values) => values.len(),
        }
    }

    /// Whether there are no values.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// One observation of `width` values.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline]
    pub fn row(self, index: usize, width: usize) -> Self {
        match self {
            Self::Floats(values) => Self::Floats(&values[index * width..][..width]),
            Self::Pixels(values) => Self::Pixels(&values[index * width..][..width]),
        }
    }

    /// The values, unless they are pixels.
    pub fn floats(self) -> Option<&'a [f32]> {
        if let Self::Floats(values) = self { Some(values) } else { None }
    }

    /// The floats and the pixels, of which either may be empty.
    #[inline]
    pub fn blocks(self) -> (&'a [f32], &'a [u8]) {
        match self {
            Self::Floats(floats) => (floats, &[]),
            Self::Pixels(pixels) => (&[], pixels),
        }
    }

    /// The values as bytes in memory.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Floats(values) => bytemuck::cast_slice(values),
            Self::Pixels(values) => values,
        }
    }
}

impl<'a, T: Element> From<&'a [T]> for Obs<'a> {
    fn from(values: &'a [T]) -> Self {
        T::wrap(values)
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Obs<'a> {
    fn from(values: &'a [T; N]) -> Self {
        T::wrap(values)
    }
}

/// The place for some observations.
#[derive(Debug)]
pub struct ObsMut<'a> {
    /// Their floats, row after row.
    pub floats: &'a mut [f32],
    /// The bytes of their images, row after row.
    pub pixels: &'a mut [u8],
}

impl<'a> ObsMut<'a> {
    /// Takes the first `widths` values away.
    ///
    /// # Panics
    /// If there are fewer.
    #[inline]
    pub fn split_off(&mut self, widths: Widths) -> Self {
        let (floats, pixels);
        (floats, self.floats) = std::mem::take(&mut self.floats).split_at_mut(widths.floats);
        (pixels, self.pixels) = std::mem::take(&mut self.pixels).split_at_mut(widths.pixels);
        Self { floats, pixels }
    }

    /// The place for one row.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline]
    pub fn into_row(mut self, index: usize, widths: Widths) -> Self {
        self.split_off(widths * index);
        self.split_off(widths)
    }

    /// Overwrites every value.
    ///
    /// # Panics
    /// If `obs` has another type or length.
    #[inline]
    pub fn copy_from(&mut self, obs: Obs<'_>) {
        let (floats, pixels) = obs.blocks();
        self.floats.copy_from_slice(floats);
        self.pixels.copy_from_slice(pixels);
    }
}

/// The type of an observation's values: `u8` for pixels and `f32` for all else.
pub trait Element: sealed::Sealed + bytemuck::Pod + Default + PartialEq + Send {
    /// Labels the values with their type.
    fn wrap(values: &[Self]) -> Obs<'_>;

    /// The block of this type.
    fn block(obs: ObsMut<'_>) -> &mut [Self];
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for u8 {}
}

impl Element for f32 {
    fn wrap(values: &[Self]) -> Obs<'_> {
        Obs::Floats(values)
    }

    #[inline]
    fn block(obs: ObsMut<'_>) -> &mut [Self] {
        obs.floats
    }
}

impl Element for u8 {
    fn wrap(values: &[Self]) -> Obs<'_> {
        Obs::Pixels(values)
    }

    #[inline]
    fn block(obs: ObsMut<'_>) -> &mut [Self] {
        obs.pixels
    }
}

/// Owned observations, laid row after row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ObsBuffer {
    /// Members of a discrete or continuous space.
    Floats(Vec<f32>),
    /// Members of a pixel space.
    Pixels(Vec<u8>),
}

impl Default for ObsBuffer {
    fn default() -> Self {
        Self::Floats(Vec::new())
    }
}

impl ObsBuffer {
    /// Borrows the observations.
    #[inline]
    pub fn view(&self) -> Obs<'_> {
        match self {
            Self::Floats(values) => Obs::Floats(values),
            Self::Pixels(values) => Obs::Pixels(values),
        }
    }

    /// Lends them to be overwritten.
    #[inline]
    pub fn view_mut(&mut self) -> ObsMut<'_> {
        match self {
            Self::Floats(floats) => ObsMut { floats, pixels: &mut [] },
            Self::Pixels(pixels) => ObsMut { floats: &mut [], pixels },
        }
    }

    /// The values, unless they are pixels.
    pub fn floats(&self) -> Option<&[f32]> {
        self.view().floats()
    }

    /// Makes room for `rows` members of `space`, keeping the rows and the allocation that it has.
    pub fn resize(&mut self, space: &Space, rows: usize) {
        let len = rows * space.width();
        match (&mut *self, matches!(space, Space::Pixels(_))) {
            (Self::Floats(values), false) => values.resize(len, 0.0),
            (Self::Pixels(values), true) => values.resize(len, 0),
            (_, false) => *self = Self::Floats(vec![0.0; len]),
            (_, true) => *self = Self::Pixels(vec![0; len]),
        }
    }

    /// Appends observations of the same type.
    pub fn extend(&mut self, obs: Obs<'_>) -> Result<()> {
        match (self, obs) {
            (Self::Floats(values), Obs::Floats(more)) => values.extend_from_slice(more),
            (Self::Pixels(values), Obs::Pixels(more)) => values.extend_from_slice(more),
            _ => return Err(Error::Input("pixels and floats cannot share a buffer".into())),
        }
        Ok(())
    }

    /// The values as bytes in memory.
    #[doc(hidden)]
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Floats(values) => bytemuck::cast_slice_mut(values),
            Self::Pixels(values) => values,
        }
    }

    /// Saves or restores the values, however many there are.
    pub fn persist(&mut self, name: &str, archive: &mut Archive<'_>) -> Result<()> {
        match self {
            Self::Floats(values) => archive.vec(name, values),
            Self::Pixels(values) => archive.vec(name, values),
        }
    }
}
