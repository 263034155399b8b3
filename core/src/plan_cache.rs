//! The plans of a device's latest ops.
//!
//! A loop runs the same ops again and again, and on small tensors planning one takes as long as launching it.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::mem;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::memo::BUILT_IN_KERNELS;
use crate::{Result, lock};

/// The most launches in all plans. A plan keeps its kernels alive and does not tell their own cache when it uses them,
/// so plans have to be forgotten before that cache would evict those kernels.
const MOST_LAUNCHES: usize = BUILT_IN_KERNELS / 2;

/// Plans by the ops that they are for. Once it is full, it starts anew.
pub struct PlanCache<P>(Mutex<Table<P>>);

struct Table<P> {
    plans: FxHashMap<Vec<u8>, Arc<P>>,
    launches: usize,
    /// Kept for its memory.
    key: Key,
}

/// All the bytes that a value hashes, which tell values apart where `==` does not: 0.0 from -0.0.
#[derive(Default)]
struct Key(Vec<u8>);

impl Hasher for Key {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is its bytes")
    }
}

impl<P> Default for PlanCache<P> {
    fn default() -> Self {
        Self(Mutex::new(Table { plans: FxHashMap::default(), launches: 0, key: Key::default() }))
    }
}

impl<P> PlanCache<P> {
    /// The plan of `op` under `settings`. If it is not there, `plan` makes it and counts its launches.
    pub fn get<T: Hash + 'static>(
        &self,
        op: &T,
        settings: impl Hash,
        plan: impl FnOnce() -> Result<(P, usize)>,
    ) -> Result<Arc<P>> {
        let describe = |key: &mut Key| (TypeId::of::<T>(), op, &settings).hash(key);
        match self.find(&describe) {
            Ok(known) => Ok(known),
            Err(key) => plan().map(|(plan, launches)| self.keep(key, plan, launches.max(1))),
        }
    }

    /// The plan under the key that `describe` writes, or else that key.
    fn find(&self, describe: &dyn Fn(&mut Key)) -> Result<Arc<P>, Vec<u8>> {
        let Table { plans, key, .. } = &mut *lock(&self.0);
        key.0.clear();
        describe(key);
        plans.get(&key.0).cloned().ok_or_else(|| key.0.clone())
    }

    fn keep(&self, key: Vec<u8>, plan: P, launches: usize) -> Arc<P> {
        let plan = Arc::new(plan);
        if launches > MOST_LAUNCHES {
            return plan;
        }
        let mut table = lock(&self.0);
        let is_full = table.launches + launches > MOST_LAUNCHES;
        let forgotten = is_full.then(|| mem::take(&mut table.plans));
        table.launches = if is_full { launches } else { table.launches + launches };
        table.plans.insert(key, plan.clone());
        // A driver may take a while to release a kernel.
        drop(table);
        drop(forgotten);
        plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Number;

    #[test]
    fn only_the_same_op_under_the_same_settings_finds_a_plan() {
        let cache = PlanCache::default();
        let ops = [(0.0, 1), (-0.0, 1), (0.0, 2), (f32::NAN, 1), (0.0, 1), (f32::NAN, 1)];
        let plan = |(number, (scalar, settings))| {
            *cache.get(&Number::F32(scalar), settings, || Ok((number, 1))).unwrap()
        };
        assert_eq!(ops.into_iter().enumerate().map(plan).collect::<Vec<_>>(), [0, 1, 2, 3, 0, 3]);
        let of_other_types =
            [cache.get(&1u32, (), || Ok((6, 1))), cache.get(&1, (), || Ok((7, 1)))];
        assert_eq!(of_other_types.map(|plan| *plan.unwrap()), [6, 7]);
    }

    #[test]
    fn the_launches_that_are_kept_are_bounded() {
        let cache = PlanCache::default();
        let plan = |op: usize, launches| {
            Arc::downgrade(&cache.get(&op, (), || Ok(((), launches))).unwrap())
        };
        let halves = [0, 1, 2].map(|op| plan(op, MOST_LAUNCHES / 2));
        assert!(plan(3, MOST_LAUNCHES + 1).upgrade().is_none());
        assert_eq!(halves.map(|plan| plan.upgrade().is_some()), [false, false, true]);
    }
}
