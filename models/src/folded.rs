//! Weights that inference derives from parameters, to save launches.
//!
//! Invariant: they are a cache and no part of the model. Training, saving and loading see only the
//! parameters, and any change to those has the weights derived again.

use twinsor::nn::Shared;
use twinsor::{Param, Result};

/// Derived weights, with the versions of their sources. A clone shares them, as it does those.
#[derive(Clone, Debug)]
pub(crate) struct Folded<T: Clone + Send + 'static>(Shared<Option<(Vec<u64>, T)>>);

impl<T: Clone + Send> Folded<T> {
    pub fn new() -> Self {
        Self(Shared::new(None))
    }

    /// What `fold` makes of `sources`. It runs only if they have changed since it last did.
    pub fn get<'a>(
        &self,
        sources: impl Iterator<Item = &'a Param> + Clone,
        fold: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let versions = sources.map(Param::version);
        self.0.with(|cache| {
            if let Some((known, weights)) = cache
                && versions.clone().eq(known.iter().copied())
            {
                return Ok(weights.clone());
            }
            *cache = None;
            Ok(cache.insert((versions.collect(), fold()?)).1.clone())
        })
    }

    /// Takes `weights` as what the present values of `sources` give.
    pub fn set<'a>(&self, sources: impl Iterator<Item = &'a Param>, weights: T) {
        self.0.with(|cache| *cache = Some((sources.map(Param::version).collect(), weights)));
    }

    /// Frees their memory, which training has no use for.
    pub fn clear(&self) {
        self.0.with(|cache| *cache = None);
    }
}
