//! Several maps in one launch: horizontal fusion.

use super::validate::{Checked, require};
use super::{Described, Map};

/// Maps of any shapes. None reads what another one writes, and no two write the same element, though
/// they may write windows of one buffer.
///
/// The core makes a batch only of what [`fits_one_launch`](crate::backend::Elementwise::fits_one_launch).
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct MapBatch {
    /// From two to [`MAX_MAPS`](Self::MAX_MAPS).
    pub maps: Vec<Map>,
}

impl MapBatch {
    /// The most maps in a batch.
    pub const MAX_MAPS: usize = 16;
    /// The most buffers of all its maps together.
    pub const MAX_BUFFERS: usize = 48;
}

operands!(MapBatch { maps } => |list| maps.into_iter().fold(list, |list, Map { values, outputs }| {
    list.computes(values).updates("result", outputs)
}));

impl Described for MapBatch {
    fn family(&self) -> &str {
        "map_batch"
    }

    fn flops(&self) -> u64 {
        self.maps.iter().map(Map::flops).fold(0, u64::saturating_add)
    }

    fn validate(&self) -> Checked {
        let (count, most) = (self.maps.len(), Self::MAX_MAPS);
        require!((2..=most).contains(&count), "a batch has from 2 to {most} maps, not {count}");
        self.maps.iter().try_for_each(Map::validate)?;
        for (number, map) in self.maps.iter().enumerate() {
            let others = self.maps.iter().enumerate().filter(|(other, _)| *other != number);
            let mut written = others.flat_map(|(_, other)| &other.outputs);
            let is_read = |slot| map.values.inputs.iter().any(|input| input.slot == Some(slot));
            require!(!written.any(|it| is_read(it.slot)), "a map reads what another one writes");
        }
        let read = self.maps.iter().flat_map(|map| &map.values.inputs).filter_map(|it| it.slot);
        let mut slots = read.chain(self.maps.iter().flat_map(|map| &map.outputs).map(|it| it.slot));
        require!(slots.all(|slot| slot < Self::MAX_BUFFERS), "it has too many buffers");
        Ok(())
    }
}
