//! The tensors in a `.pth` file.

use std::collections::{BTreeSet, HashMap};

use pytorch_reader::{DType, PytorchReader, Tensor};
use tallow_core::{Error, Result, check};
use tallow_policy::{Array, bundle};

use crate::file::{MIB, check_size, lacking, malformed};

/// Tensors may share their values: an actor-critic policy lists its extractor three times.
const MAX_SHARING: usize = 4;

#[derive(Clone)]
pub struct Tensors {
    all: HashMap<String, Tensor>,
    unread: BTreeSet<String>,
}

impl Tensors {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        // This refuses compressed entries too, so nothing that is read is larger than the file.
        let entries = bundle::read(bytes)?;
        let mut pickles = entries.iter().filter(|(name, _)| name.ends_with("data.pkl"));
        pickles.try_for_each(|(_, pickle)| check_size("a list of tensors", pickle.len() as u64, MIB))?;
        let all = PytorchReader::from_bytes(bytes.to_vec(), None).map_err(malformed)?.into_tensors();
        if all.values().map(Tensor::byte_len).fold(0, usize::saturating_add) / MAX_SHARING > bytes.len() {
            return Err(malformed("its tensors claim far more values than it holds"));
        }
        Ok(Self { unread: all.keys().cloned().collect(), all })
    }

    pub fn has(&self, name: &str) -> bool {
        self.all.contains_key(name)
    }

    /// A tensor that must have this many `axes`.
    pub fn read(&mut self, name: &str, axes: usize) -> Result<Array> {
        let refuse = |reason: &str| malformed(format_args!("the tensor {name:?} {reason}"));
        let tensor = self.all.get(name).ok_or_else(|| refuse("is missing"))?;
        if tensor.shape().len() != axes || tensor.num_elements() == 0 || tensor.dtype() != DType::F32 {
            return Err(refuse(&format!("must have {axes} axes of 32-bit floats")));
        }
        let bytes = tensor.read().map_err(malformed)?;
        let values: Vec<_> = bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        if check::first_not_finite(&values).is_some() {
            return Err(Error::NotFinite(format!("a value of the tensor {name:?}")));
        }
        self.unread.remove(name);
        Ok(Array { shape: tensor.shape().to_vec(), values })
    }

    /// Passes over those whose names start so, and says whether there were any.
    pub fn skip(&mut self, start: &str) -> bool {
        self.unread.extract_if(.., |name| name.starts_with(start)).count() > 0
    }

    /// Refuses a tensor that was neither read nor passed over, as the network would not be the same without it.
    pub fn finish(&self) -> Result<()> {
        self.unread.first().map_or(Ok(()), |name| Err(lacking(format_args!("the custom layer that has {name:?}"))))
    }
}
