//! NumPy's arrays, scalars and types, as it pickles them.

use super::Object;

/// The most axes of an array.
const MAX_AXES: usize = 32;

/// A little-endian integer of up to 8 bytes.
pub fn integer(bytes: &[u8], is_signed: bool) -> f64 {
    let is_negative = is_signed && bytes.last().is_some_and(|&byte| byte >= 0x80);
    bytes.iter().rfold(-i128::from(is_negative), |sum, &byte| sum << 8 | i128::from(byte)) as f64
}

/// A type of values, by NumPy's letter for its kind and its size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dtype(pub char, pub usize);

impl Dtype {
    pub const BOOL: Self = Self('b', 1);
    pub const BYTE: Self = Self('u', 1);

    pub fn name(self) -> String {
        match self {
            Self('f', size) => format!("float{}", 8 * size),
            Self('i', size) => format!("int{}", 8 * size),
            Self('u', size) => format!("uint{}", 8 * size),
            _ => "bool".into(),
        }
    }

    fn read(self, bytes: &[u8]) -> Option<f64> {
        Some(match self {
            Self('f', 2) => half::f16::from_le_bytes(bytes.try_into().ok()?).into(),
            Self('f', 4) => f32::from_le_bytes(bytes.try_into().ok()?).into(),
            Self('f', _) => f64::from_le_bytes(bytes.try_into().ok()?),
            Self(kind, _) => integer(bytes, kind == 'i'),
        })
    }
}

impl Object<'_> {
    pub fn dtype(self) -> Option<Dtype> {
        let mut code = self.arg(0)?.text()?.chars();
        let (kind, size) = (code.next()?, code.as_str().parse().ok()?);
        let is_known = "biuf".contains(kind) && [1, 2, 4, 8].contains(&size);
        (is_known && self.state()?.item(1)?.text()? != ">").then_some(Dtype(kind, size))
    }

    pub fn shape(self) -> Option<Vec<usize>> {
        let sizes = self.items().filter(|sizes| sizes.len() <= MAX_AXES)?;
        sizes.map(|size| size.number().filter(|size| *size >= 0.0).map(|size| size as usize)).collect()
    }

    /// The value of a NumPy scalar.
    pub(super) fn scalar(self) -> Option<f64> {
        let (dtype, bytes) = (self.arg(0)?.dtype()?, self.arg(1)?.bytes()?);
        (self.maker()? == "scalar" && bytes.len() == dtype.1).then(|| dtype.read(bytes))?
    }

    /// An array's values with the last axis varying fastest, unless it has more than `most`.
    pub fn array(self, most: usize) -> Option<Vec<f64>> {
        let (bytes, dtype, shape, is_fortran) = match self.maker()? {
            "_frombuffer" => (self.arg(0)?, self.arg(1)?, self.arg(2)?, self.arg(3)?.text()? == "F"),
            "_reconstruct" => {
                let state = self.state()?;
                (state.item(4)?, state.item(2)?, state.item(1)?, state.item(3)?.flag()?)
            }
            _ => return None,
        };
        // A fifth argument gives the axes yet another order.
        let (bytes, dtype, shape) = (bytes.bytes().filter(|_| self.arg(4).is_none())?, dtype.dtype()?, shape.shape()?);
        let len = shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size)).filter(|len| *len <= most)?;
        let transposed = |mut index: usize| {
            let digit = |position, size: &usize| {
                let (rest, own) = (index / size, index % size);
                index = rest;
                position * size + own
            };
            shape.iter().rev().fold(0, digit)
        };
        let positions = (0..len).map(|index| if is_fortran { transposed(index) } else { index });
        positions.map(|position| dtype.read(bytes.chunks_exact(dtype.1).nth(position)?)).collect()
    }
}
