use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::{Module, Result};
use candle_nn::VarBuilder;

pub(crate) type SharedModule = Box<dyn Module + Send + Sync>;
type Builder = dyn Fn(usize, usize, VarBuilder<'_>) -> Result<SharedModule> + Send + Sync;

/// Builders of the user's own candle modules, which replace named chains of built-in layers.
///
/// A module maps `[rows, inputs]` to `[rows, outputs]` and takes all its variables from the
/// `VarBuilder`, which seeds and records them. A policy that holds one needs its builder to load.
#[derive(Clone, Default)]
pub struct Modules(BTreeMap<String, Arc<Builder>>);

tallow_core::brief_debug!(Modules, |this| names: this.0.keys());

impl PartialEq for Modules {
    fn eq(&self, other: &Self) -> bool {
        self.names().eq(other.names())
            && self.0.values().zip(other.0.values()).all(|(own, other)| Arc::ptr_eq(own, other))
    }
}

impl Modules {
    /// Replaces the chain `name` with `build(inputs, outputs, variables)`.
    ///
    /// Numbered twins share a name: `critic` builds both `critic0` and `critic1`.
    pub fn with<M: Module + Send + Sync + 'static>(
        mut self,
        name: &str,
        build: impl Fn(usize, usize, VarBuilder<'_>) -> Result<M> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(
            name.into(),
            Arc::new(move |inputs, outputs, variables| Ok(Box::new(build(inputs, outputs, variables)?))),
        );
        self
    }

    /// The names that have a builder.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The name under which a chain's builder is registered.
    #[doc(hidden)]
    pub fn key(chain: &str) -> &str {
        chain.trim_end_matches(|character: char| character.is_ascii_digit())
    }

    /// The builders of these chains alone.
    pub(crate) fn only(&self, chains: &[String]) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|name, _| chains.iter().any(|chain| Self::key(chain) == name));
        kept
    }

    pub(crate) fn builder(&self, chain: &str) -> Option<&Builder> {
        self.0.get(Self::key(chain)).map(Arc::as_ref)
    }

    pub(crate) fn replaces(&self, chain: &str) -> bool {
        self.builder(chain).is_some()
    }
}
