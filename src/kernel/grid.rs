//! How many work-items a launch has, and how they are grouped.

use twinsor_core::ensure;

use crate::Result;

/// The work-items of a launch, in one to three dimensions: `n`, `[width, height]`, or
/// `Grid::new([width, height]).group([16, 16])`.
///
/// It counts work-items, not groups. With a group size, it is **rounded up** to whole groups, so the
/// kernel must test its index. That size is the one given here, or else the source's own:
/// `@workgroup_size` in WGSL, `reqd_work_group_size` in OpenCL C. With neither, an OpenCL driver
/// runs exactly the grid, in groups of its choice. Over an empty grid nothing runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    pub(super) items: Vec<usize>,
    pub(super) group: Option<Vec<usize>>,
    pub(super) flops: u64,
}

impl Grid {
    /// So many work-items: a number, or an array of up to three.
    pub fn new(items: impl Into<Self>) -> Self {
        items.into()
    }

    /// The size of a work-group, with as many dimensions as the grid.
    pub fn group(self, group: impl Into<Self>) -> Self {
        Self { group: Some(group.into().items), ..self }
    }

    /// How many floating-point operations the whole launch does, for a [`Profile`](crate::Profile)
    /// to give its GFLOP/s.
    pub fn flops(self, flops: u64) -> Self {
        Self { flops, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let items = &self.items;
        ensure!(
            matches!(items.len(), 1..=3),
            Shape,
            "a grid has 1 to 3 dimensions, unlike {items:?}"
        );
        // Drivers count the items along a dimension in 32 bits, some of them signed.
        let most = i32::MAX as usize;
        ensure!(
            items.iter().all(|&size| size <= most),
            Shape,
            "a grid has at most {most} work-items along a dimension, unlike {items:?}"
        );
        let count = items.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        ensure!(
            count <= isize::MAX as usize / 2,
            Shape,
            "the grid {items:?} has too many work-items to count"
        );
        if let Some(group) = &self.group {
            ensure!(
                group.len() == items.len() && !group.contains(&0),
                Shape,
                "the grid {items:?} cannot be cut into groups of {group:?}"
            );
        }
        Ok(())
    }
}

impl From<usize> for Grid {
    fn from(items: usize) -> Self {
        [items].into()
    }
}

impl<const N: usize> From<[usize; N]> for Grid {
    fn from(items: [usize; N]) -> Self {
        Self { items: items.into(), group: None, flops: 0 }
    }
}
