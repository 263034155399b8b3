//! Cholesky factors and triangular solves on a GPU, in one launch for each panel. See `lib/look_ahead.cl`.

use std::ops::Range;

use twinsor_core::dtype::byte_len;
use twinsor_core::op::Operand;
use twinsor_core::{DType, Layout};

use super::{PANEL, Plan, panels, part, sizes, transposed, viewed};
use crate::launch::Builder;

/// A trailing update: `target` less `left · right`. See `lib/trailing_update.cl`.
pub(super) struct Update {
    pub target: Operand,
    pub left: Operand,
    pub right: Operand,
    /// Whether what stands above the diagonal does not matter.
    pub is_lower: bool,
}

impl Update {
    pub const GROUP: usize = 256;
    const TILE: usize = 64;

    fn grid(&self) -> [usize; 3] {
        let [batch, rows, columns] = sizes(&self.target);
        [batch, columns.div_ceil(Self::TILE), rows.div_ceil(Self::TILE)]
    }

    /// Whether there is a product to take off.
    fn is_owed(&self) -> bool {
        sizes(&self.left)[2] > 0
    }

    pub fn tiles(&self) -> usize {
        if self.is_owed() { self.grid().iter().product() } else { 0 }
    }

    /// Adds the `update_t`.
    pub fn describe(&self, launch: &mut Builder) {
        let [_, rows, columns] = sizes(&self.target);
        launch
            .shape(&self.grid())
            .counts([rows, columns])
            .int(sizes(&self.left)[2])
            .int(self.is_lower);
        launch
            .layout(&self.left.layout)
            .layout(&transposed(&self.right).layout)
            .layout(&self.target.layout);
    }
}

impl Plan {
    /// Whether the device has the work-groups and the local memory for an [`Update`].
    pub(super) fn has_update_tiles(&self, dtype: DType) -> bool {
        let bytes = byte_len(dtype, 2 * PANEL * (Update::TILE + 4) + 2 * PANEL);
        self.traits.group(bytes.div_ceil(Update::GROUP)) == Update::GROUP
    }

    /// Of matrices of several panels.
    pub(super) fn cholesky_looking_ahead(&mut self, work: &Operand) {
        let [batch, size, _] = sizes(work);
        // A panel's square is finished aside, since all of its work-groups read it. The last panel has only one.
        let aside = self.temporary(&[batch, (size - 1) / PANEL, PANEL, PANEL], work.dtype);
        for own in panels(size) {
            let (panel, rest) = (part(work, own.start..size, own.clone()), own.end..size);
            let corner = match rest.is_empty() {
                true => panel.clone(),
                false => transposed(&viewed(&aside, aside.layout.select(1, own.start / PANEL))),
            };
            let left = part(work, rest.clone(), before(&own));
            let update = Update {
                target: part(work, rest.clone(), rest),
                right: transposed(&left),
                left,
                is_lower: true,
            };
            self.cholesky_panel(&panel, &corner, Some(update));
        }
        let strides = [size * size, PANEL * (size + 1), size, 1].map(|stride| stride as isize);
        self.copy(
            &aside,
            &viewed(work, Layout { strides: strides[..].into(), ..aside.layout.clone() }),
        );
    }

    /// Without an `update`, the panel is a whole matrix.
    pub(super) fn cholesky_panel(
        &mut self,
        panel: &Operand,
        corner: &Operand,
        update: Option<Update>,
    ) {
        let [batch, height, width] = sizes(panel);
        let (group, tiles) =
            update.as_ref().map_or((PANEL, 0), |update| (Update::GROUP, update.tiles()));
        let blocks = if height > PANEL { (height - PANEL).div_ceil(group - PANEL) } else { 1 };
        self.launch_dense("cholesky_panel", group, batch * blocks + tiles, panel.dtype, |launch| {
            launch
                .define("LOOKS_AHEAD", update.is_some())
                .shape(&[batch, blocks])
                .counts([batch * blocks, height]);
            launch
                .int(width)
                .int(update.as_ref().is_some_and(Update::is_owed))
                .operand(panel)
                .operand(corner);
            update.iter().for_each(|update| update.describe(launch));
        });
    }

    pub(super) fn solve_looking_ahead(&mut self, triangle: &Operand, work: &Operand, unit: bool) {
        const SIDES: usize = 64;
        let [batch, rows, columns] = sizes(work);
        let blocks = columns.div_ceil(SIDES);
        for own in panels(rows) {
            let update = Update {
                target: part(work, own.end..rows, 0..columns),
                left: part(triangle, own.end..rows, before(&own)),
                right: part(work, before(&own), 0..columns),
                is_lower: false,
            };
            self.launch_dense(
                "solve_panel",
                Update::GROUP,
                batch * blocks + update.tiles(),
                work.dtype,
                |launch| {
                    launch
                        .define("SIDES", SIDES)
                        .shape(&[batch, blocks])
                        .counts([batch * blocks, columns]);
                    launch.int(own.len()).int(unit).counts([update.is_owed().into()]);
                    launch.operand(&part(triangle, own.clone(), own.clone()));
                    update.describe(launch.operand(&part(work, own, 0..columns)));
                },
            );
        }
    }
}

/// The panel before `own`, which is empty if that is the first.
fn before(own: &Range<usize>) -> Range<usize> {
    own.start.saturating_sub(PANEL)..own.start
}
