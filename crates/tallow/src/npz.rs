//! NumPy's `.npz` files, as arrays of numbers.

use std::io::{BufReader, Read, Seek};

use npyz::half::f16;
use npyz::{DType, NpyFile, Order, TypeChar};
use tallow_core::{Error, Result, check};
use zip::ZipArchive;

/// The most values in one array.
const MAX_VALUES: u64 = 1 << 32;

pub(crate) struct Npz<R>(ZipArchive<BufReader<R>>);

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Format(format!("not a whole .npz file, as `numpy.savez` writes them ({cause})"))
}

impl<R: Read + Seek> Npz<R> {
    pub fn new(file: R) -> Result<Self> {
        ZipArchive::new(BufReader::new(file)).map(Self).map_err(malformed)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().flatten().filter_map(|name| Some(name.strip_suffix(".npy")?.into())).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&format!("{name}.npy")).is_some()
    }

    fn open(&mut self, name: &str) -> Result<NpyFile<impl Read>> {
        if !self.has(name) {
            return Err(Error::Input(format!("it has no array `{name}`, only {:?}", self.names())));
        }
        let entry = self.0.by_name(&format!("{name}.npy")).map_err(malformed)?;
        let size = entry.size();
        let file = NpyFile::new(BufReader::new(entry)).map_err(malformed)?;
        let count = file.shape().iter().fold(1, |count: u64, side| count.saturating_mul(*side.max(&1)));
        check::require(
            name,
            format_args!("of the shape {:?}", file.shape()),
            count <= MAX_VALUES,
            "of at most 2^32 values",
        )?;
        if file.len() > size { Err(malformed(format_args!("`{name}` is cut short"))) } else { Ok(file) }
    }

    pub fn shape(&mut self, name: &str) -> Result<Vec<usize>> {
        Ok(self.open(name)?.shape().iter().map(|&side| side as usize).collect())
    }

    /// Gives `take` each value of an array, with its position when the last axis varies fastest.
    pub fn for_each(&mut self, name: &str, mut take: impl FnMut(usize, f64) -> Result<()>) -> Result<()> {
        let (shape, file) = (self.shape(name)?, self.open(name)?);
        let is_transposed = file.order() == Order::Fortran;
        let mut take = |index: usize, value| match is_transposed {
            true => {
                take(shape.iter().fold((0, index), |(at, rest), side| (at * side + rest % side, rest / side)).0, value)
            }
            false => take(index, value),
        };
        let kind =
            if let DType::Plain(kind) = file.dtype() { Some((kind.type_char(), kind.size_field())) } else { None };
        match kind {
            Some((TypeChar::Bool, _)) => read(file, |value: bool| value.into(), &mut take),
            Some((TypeChar::Float, 2)) => read(file, f16::to_f64, &mut take),
            Some((TypeChar::Float, 4)) => read(file, |value: f32| value.into(), &mut take),
            Some((TypeChar::Float, 8)) => read(file, |value: f64| value, &mut take),
            Some((TypeChar::Int, 1)) => read(file, |value: i8| value.into(), &mut take),
            Some((TypeChar::Int, 2)) => read(file, |value: i16| value.into(), &mut take),
            Some((TypeChar::Int, 4)) => read(file, |value: i32| value.into(), &mut take),
            Some((TypeChar::Int, 8)) => read(file, |value: i64| value as f64, &mut take),
            Some((TypeChar::Uint, 1)) => read(file, |value: u8| value.into(), &mut take),
            Some((TypeChar::Uint, 2)) => read(file, |value: u16| value.into(), &mut take),
            Some((TypeChar::Uint, 4)) => read(file, |value: u32| value.into(), &mut take),
            Some((TypeChar::Uint, 8)) => read(file, |value: u64| value as f64, &mut take),
            _ => Err(Error::Input(format!(
                "`{name}` must hold numbers, not {}; save each key of a dictionary as `{name}.KEY`",
                file.dtype().descr()
            ))),
        }
    }
}

fn read<T: npyz::Deserialize>(
    file: NpyFile<impl Read>,
    widen: impl Fn(T) -> f64,
    take: &mut impl FnMut(usize, f64) -> Result<()>,
) -> Result<()> {
    let mut values = file.data().map_err(malformed)?.enumerate();
    values.try_for_each(|(index, value)| take(index, widen(value.map_err(malformed)?)))
}
