//! Things that are built once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use crate::{Result, lock};

/// Values by key, such as compiled kernels. Each is built under a lock of its own: threads that want
/// it wait, and the others go on. A failure is not remembered.
pub struct Memo<K, V>(Mutex<HashMap<K, Slot<V>>>);

type Slot<V> = Arc<Mutex<Option<Arc<V>>>>;

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V> Memo<K, V> {
    /// The value of `key`, which `build` makes if this is its first use.
    pub fn get(&self, key: &K, build: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut slots = lock(&self.0);
        let slot = slots
            .get(key)
            .cloned()
            .unwrap_or_else(|| slots.entry(key.clone()).or_default().clone());
        drop(slots);
        let mut slot = lock(&slot);
        match &*slot {
            Some(value) => Ok(value.clone()),
            None => Ok(slot.insert(Arc::new(build()?)).clone()),
        }
    }
}
