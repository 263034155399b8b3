//! Gathering independent maps into as few launches as the backend allows.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::bindings::Bindings;
use crate::op::{Map, MapBatch, Op};
use crate::{RawDevice, Result};

/// Maps of one device that have yet to be enqueued. They keep the promises of a [`MapBatch`].
#[derive(Default)]
pub(super) struct Batch {
    maps: Vec<Map>,
    bindings: Bindings,
}

impl Batch {
    /// Takes `map`, whose buffers are `own`, if the batch is empty or one launch has room for it too.
    pub fn takes(&mut self, map: &Map, own: &Bindings, device: &RawDevice) -> bool {
        let (bound, mut map) = (self.bindings.0.len(), map.clone());
        let read = map.values.inputs.iter_mut().filter_map(|input| input.slot.as_mut());
        for slot in read.chain(map.outputs.iter_mut().map(|output| &mut output.slot)) {
            *slot = self.bindings.slot(&own.0[*slot]);
        }
        self.maps.push(map);
        let fits = self.maps.len() == 1
            || self.maps.len() <= MapBatch::MAX_MAPS
                && self.bindings.0.len() <= MapBatch::MAX_BUFFERS
                && device.backend().fits_one_launch(&self.maps);
        if !fits {
            self.maps.pop();
            self.bindings.0.truncate(bound);
        }
        fits
    }

    /// Enqueues the maps, and leaves the batch empty.
    pub fn launch(&mut self, device: &RawDevice) -> Result<()> {
        let Self { mut maps, bindings } = std::mem::take(self);
        // A kernel then depends on how many maps of each expression there are, and not on their order.
        if maps.iter().any(|map| map.values.expr != maps[0].values.expr) {
            maps.sort_by_cached_key(|map| {
                let mut hasher = DefaultHasher::new();
                map.values.expr.hash(&mut hasher);
                hasher.finish()
            });
        }
        match maps.len() {
            0 => Ok(()),
            1 => device.execute(&Op::Map(maps.remove(0)), &bindings.0),
            _ => device.execute(&Op::MapBatch(MapBatch { maps }), &bindings.0),
        }
    }
}
