//! A bounded cache of things that take long to build.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use crate::{Result, lock};

/// How many of Twinsor's own kernels stay compiled for one physical device.
pub const BUILT_IN_KERNELS: usize = 1024;
/// How many of users' kernels do.
pub const USER_KERNELS: usize = 256;

/// Up to `CAPACITY` values by key, such as compiled kernels. The least recently used is evicted
/// first, and lives on for as long as a caller holds it.
///
/// Each is built under a lock of its own: threads that want it wait, and the others go on. A failure
/// is not remembered.
pub struct Memo<K, V, const CAPACITY: usize>(Mutex<Table<K, V>>);

struct Table<K, V> {
    /// Each with the number of its latest use, which no other has.
    slots: HashMap<K, (u64, Arc<Slot<V>>)>,
    uses: u64,
}

struct Slot<V> {
    value: OnceLock<Arc<V>>,
    building: Mutex<()>,
}

impl<K, V, const CAPACITY: usize> Default for Memo<K, V, CAPACITY> {
    fn default() -> Self {
        Self(Mutex::new(Table { slots: HashMap::new(), uses: 0 }))
    }
}

impl<K: Clone + Eq + Hash, V, const CAPACITY: usize> Memo<K, V, CAPACITY> {
    /// The value of `key`, if it is there.
    pub fn peek(&self, key: &K) -> Option<Arc<V>> {
        let Table { slots, uses } = &mut *lock(&self.0);
        let (used, slot) = slots.get_mut(key)?;
        *uses += 1;
        *used = *uses;
        slot.value.get().cloned()
    }

    /// The value of `key`, which `build` makes if it is not there.
    pub fn get(&self, key: &K, build: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        if let Some(value) = self.peek(key) {
            return Ok(value);
        }
        let slot = self.slot(key);
        let _alone = lock(&slot.building);
        match slot.value.get() {
            Some(value) => Ok(value.clone()),
            None => build().map(|value| slot.value.get_or_init(|| Arc::new(value)).clone()),
        }
    }

    fn slot(&self, key: &K) -> Arc<Slot<V>> {
        let mut table = lock(&self.0);
        let Table { slots, uses } = &mut *table;
        *uses += 1;
        let empty = || Arc::new(Slot { value: OnceLock::new(), building: Mutex::default() });
        let slot = slots.entry(key.clone()).or_insert_with(|| (*uses, empty())).1.clone();
        if slots.len() > CAPACITY {
            // A search costs nothing beside the build that follows.
            let oldest = slots.values().map(|&(used, _)| used).min();
            let evicted = slots.extract_if(|_, (used, _)| Some(*used) == oldest).next();
            // A driver may take a while to release a kernel.
            drop(table);
            drop(evicted);
        }
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error;

    #[test]
    fn the_least_recently_used_value_is_evicted() {
        let memo = Memo::<_, _, 3>::default();
        let values =
            [1, 2, 3, 1, 4].map(|key| Arc::downgrade(&memo.get(&key, || Ok(key)).unwrap()));
        let kept = values.map(|value| value.upgrade().map(|value| *value));
        assert_eq!(kept, [Some(1), None, Some(3), Some(1), Some(4)]);
    }

    #[test]
    fn the_keys_of_failed_builds_do_not_pile_up() {
        let memo = Memo::<_, (), 3>::default();
        for key in 0..10 {
            assert!(memo.get(&key, || Err(error!(Driver, "it does not build"))).is_err());
        }
        assert!(lock(&memo.0).slots.len() <= 3);
    }
}
