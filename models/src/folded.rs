//! Weights that inference derives from parameters, to save launches.
//!
//! Invariant: they are a cache and no part of the model. Training, saving and loading see only the
//! parameters, and any change to those has the weights derived again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use twinsor::{Param, Result};

/// The versions of the sources, and what was derived from them.
type Cache<T> = Option<(Vec<u64>, T)>;

/// Derived weights. A clone shares them, as it does their sources.
#[derive(Clone, Debug)]
pub(crate) struct Folded<T>(Arc<Mutex<Cache<T>>>);

impl<T: Clone> Folded<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// What `fold` makes of `sources`. It runs only if they have changed since it last did.
    pub fn get<'a>(
        &self,
        sources: impl Iterator<Item = &'a Param> + Clone,
        fold: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (versions, mut cache) = (sources.map(Param::version), self.lock());
        if let Some((known, weights)) = &*cache
            && versions.clone().eq(known.iter().copied())
        {
            return Ok(weights.clone());
        }
        *cache = None;
        Ok(cache.insert((versions.collect(), fold()?)).1.clone())
    }

    /// Takes `weights` as what the present values of `sources` give.
    pub fn set<'a>(&self, sources: impl Iterator<Item = &'a Param>, weights: T) {
        *self.lock() = Some((sources.map(Param::version).collect(), weights));
    }

    /// Frees their memory, which training has no use for.
    pub fn clear(&self) {
        *self.lock() = None;
    }

    fn lock(&self) -> MutexGuard<'_, Cache<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
