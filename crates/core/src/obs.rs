use crate::{Archive, Error, Result, Space};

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

/// The type of an observation's values: `u8` for pixels and `f32` for all else.
pub trait Element: sealed::Sealed + bytemuck::Pod + Default + PartialEq + Send {
    /// Labels the values with their type.
    fn wrap(values: &[Self]) -> Obs<'_>;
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
}

impl Element for u8 {
    fn wrap(values: &[Self]) -> Obs<'_> {
        Obs::Pixels(values)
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
    pub fn view(&self) -> Obs<'_> {
        match self {
            Self::Floats(values) => Obs::Floats(values),
            Self::Pixels(values) => Obs::Pixels(values),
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
