//! Things that are built once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use crate::{Result, lock};

/// Values by key, such as compiled kernels. Each is built under a lock of its own: threads that want
/// it wait, and the others go on. A failure is not remembered.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<Slot<V>>>>);

struct Slot<V> {
    value: OnceLock<Arc<V>>,
    building: Mutex<()>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V> Memo<K, V> {
    /// The value of `key`, which `build` makes if this is its first use.
    pub fn get(&self, key: &K, build: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut slots = lock(&self.0);
        if let Some(value) = slots.get(key).and_then(|slot| slot.value.get()) {
            return Ok(value.clone());
        }
        let empty = || Arc::new(Slot { value: OnceLock::new(), building: Mutex::default() });
        let slot = slots.entry(key.clone()).or_insert_with(empty).clone();
        drop(slots);
        let _alone = lock(&slot.building);
        match slot.value.get() {
            Some(value) => Ok(value.clone()),
            None => build().map(|value| slot.value.get_or_init(|| Arc::new(value)).clone()),
        }
    }
}
