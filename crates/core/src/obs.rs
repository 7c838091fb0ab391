use crate::{Archive, Error, Result, Space};

/// The lengths of the two blocks that store an observation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Widths {
    /// Its floats.
    pub floats: usize,
    /// The bytes of its images.
    pub pixels: usize,
}

/// The sum saturates, so that an untrusted description can be checked.
impl std::ops::Add for Widths {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { floats: self.floats.saturating_add(other.floats), pixels: self.pixels.saturating_add(other.pixels) }
    }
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
    /// Members of a space without images.
    Floats(&'a [f32]),
    /// Members of a space that has only images.
    Pixels(&'a [u8]),
    /// Members of a space that has images and other parts.
    Mixed {
        /// Their floats, row after row.
        floats: &'a [f32],
        /// The bytes of their images, row after row.
        pixels: &'a [u8],
    },
}

impl<'a> Obs<'a> {
    /// Observations with these blocks, of which one may be empty.
    pub fn new(floats: &'a [f32], pixels: &'a [u8]) -> Self {
        match (floats, pixels) {
            (_, []) => Self::Floats(floats),
            ([], _) => Self::Pixels(pixels),
            _ => Self::Mixed { floats, pixels },
        }
    }

    /// The number of values, over all rows.
    pub fn len(self) -> usize {
        let (floats, pixels) = self.blocks();
        floats.len() + pixels.len()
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
            Self::Mixed { floats, pixels } => {
                let [of_floats, of_pixels] = [floats.len(), pixels.len()].map(|len| len / (self.len() / width));
                Self::new(&floats[index * of_floats..][..of_floats], &pixels[index * of_pixels..][..of_pixels])
            }
        }
    }

    /// The values, unless any are pixels.
    pub fn floats(self) -> Option<&'a [f32]> {
        if let Self::Floats(values) = self { Some(values) } else { None }
    }

    /// The floats and the pixels, of which either may be empty.
    #[inline]
    pub fn blocks(self) -> (&'a [f32], &'a [u8]) {
        match self {
            Self::Floats(floats) => (floats, &[]),
            Self::Pixels(pixels) => (&[], pixels),
            Self::Mixed { floats, pixels } => (floats, pixels),
        }
    }

    /// The values as bytes in memory; of mixed observations, the pixels.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Floats(values) => bytemuck::cast_slice(values),
            Self::Pixels(pixels) | Self::Mixed { pixels, .. } => pixels,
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

    /// Both blocks as bytes in memory.
    #[inline]
    pub fn into_bytes(self) -> [&'a mut [u8]; 2] {
        [bytemuck::cast_slice_mut(self.floats), self.pixels]
    }

    /// Saves or restores each block that is not empty.
    pub fn persist(self, name: &str, archive: &mut Archive<'_>) -> Result<()> {
        self.into_bytes().into_iter().filter(|block| !block.is_empty()).try_for_each(|block| archive.slice(name, block))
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
    /// Members of a space without images.
    Floats(Vec<f32>),
    /// Members of a space that has only images.
    Pixels(Vec<u8>),
    /// Members of a space that has images and other parts.
    Mixed {
        /// Their floats.
        floats: Vec<f32>,
        /// The bytes of their images.
        pixels: Vec<u8>,
    },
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
            Self::Mixed { floats, pixels } => Obs::Mixed { floats, pixels },
        }
    }

    /// Lends them to be overwritten.
    #[inline]
    pub fn view_mut(&mut self) -> ObsMut<'_> {
        match self {
            Self::Floats(floats) => ObsMut { floats, pixels: &mut [] },
            Self::Pixels(pixels) => ObsMut { floats: &mut [], pixels },
            Self::Mixed { floats, pixels } => ObsMut { floats, pixels },
        }
    }

    /// The values, unless any are pixels.
    pub fn floats(&self) -> Option<&[f32]> {
        self.view().floats()
    }

    /// Makes room for `rows` members of `space`, keeping the rows and the allocation that it has.
    pub fn resize(&mut self, space: &Space, rows: usize) {
        let widths = space.widths();
        let (mut floats, mut pixels) = match std::mem::take(self) {
            Self::Floats(floats) => (floats, Vec::new()),
            Self::Pixels(pixels) => (Vec::new(), pixels),
            Self::Mixed { floats, pixels } => (floats, pixels),
        };
        floats.resize(rows * widths.floats, 0.0);
        pixels.resize(rows * widths.pixels, 0);
        *self = match widths {
            Widths { pixels: 0, .. } => Self::Floats(floats),
            Widths { floats: 0, .. } => Self::Pixels(pixels),
            _ => Self::Mixed { floats, pixels },
        };
    }

    /// Appends observations of the same type.
    pub fn extend(&mut self, obs: Obs<'_>) -> Result<()> {
        match (self, obs) {
            (Self::Floats(values), Obs::Floats(more)) => values.extend_from_slice(more),
            (Self::Pixels(values), Obs::Pixels(more)) => values.extend_from_slice(more),
            (Self::Mixed { floats, pixels }, Obs::Mixed { floats: more_floats, pixels: more_pixels }) => {
                floats.extend_from_slice(more_floats);
                pixels.extend_from_slice(more_pixels);
            }
            _ => return Err(Error::Input("observations of different types cannot share a buffer".into())),
        }
        Ok(())
    }

    /// Saves or restores the values, however many there are.
    pub fn persist(&mut self, name: &str, archive: &mut Archive<'_>) -> Result<()> {
        match self {
            Self::Floats(values) => archive.vec(name, values),
            Self::Pixels(values) => archive.vec(name, values),
            Self::Mixed { floats, pixels } => archive.vec(name, floats).and_then(|()| archive.vec(name, pixels)),
        }
    }
}
