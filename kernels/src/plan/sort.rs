//! Merge sort: tiles are sorted in local memory, and then merged in passes that double their width.
//!
//! Keys and positions are what moves. The values are gathered at the end, so they keep their bits.

use twinsor_core::op::{Gather, Indexed, Operand, Sort};
use twinsor_core::{DType, Layout};

use super::{Plan, viewed};
use crate::launch::{Builder, Team};
use crate::work::{self, Work};

/// The most elements that a lone work-item merges.
const SERIAL_SPAN: usize = 4096;

impl Plan {
    /// Adds a sort.
    pub fn sort(&mut self, op: &Sort) {
        let &[rows, length] = &op.input.layout.shape[..] else { return };
        let key = if op.input.dtype.bits() == 64 { DType::I64 } else { DType::U32 };
        let items = if self.traits.is_cpu() { 16 } else { 8 };
        let group = self.traits.group(items * (key.bits() / 8 + 5));
        let configure = |launch: &mut Builder| {
            launch.define("KEY_BITS", key.bits()).define("ITEMS", items).reaches(rows * length);
        };

        let team = Team::covering(length.div_ceil(items), group);
        let tile = team.size * items;
        let passes = length.div_ceil(tile).next_power_of_two().ilog2();
        // Two pairs of buffers take turns, in such an order that the last pass writes the indices.
        let mut new = [self.temporary(&[rows, length], key).slot, op.indices.slot];
        let mut old = new;
        if passes > 0 {
            old = [key, DType::I32].map(|dtype| self.temporary(&[rows, length], dtype).slot);
        }
        if passes % 2 == 1 {
            (old, new) = (new, old);
        }

        let jobs = rows * length.div_ceil(tile);
        self.launch("sort_tiles", group, team.items(jobs), |launch| {
            configure(
                launch.define("DTYPE", op.input.dtype).define("IS_REAL", op.input.dtype.is_float()),
            );
            launch.counts([length, jobs]).team(team).int(op.descending).operand(&op.input);
            launch.buffer(new[0]).buffer(new[1]);
        });
        let splits = (passes > 0).then(|| self.temporary(&[jobs], DType::I32).slot);
        for (width, splits) in (0..passes).map(|pass| tile << pass).zip(splits.into_iter().cycle())
        {
            (old, new) = (new, old);
            let span = if group == 1 { SERIAL_SPAN.min(2 * width) } else { tile };
            let jobs = rows * length.div_ceil(span);
            self.launch("sort_splits", group.min(32), jobs, |launch| {
                configure(launch.counts([length, width, span, jobs]).buffer(old[0]).buffer(splits));
            });
            self.launch("sort_merge", group, jobs * group, |launch| {
                configure(launch.counts([length, width, span]).buffer(splits));
                launch.buffer(old[0]).buffer(old[1]).buffer(new[0]).buffer(new[1]);
            });
        }

        let base = viewed(&op.input, op.input.layout.select(1, 0).insert(1, length, 0));
        // Every position is in range, so nothing is ever reported here.
        let fault = Operand { slot: new[0], dtype: DType::U32, layout: Layout::contiguous(&[]) };
        let step = op.input.layout.strides[1];
        let source = Indexed { base, index: op.indices.clone(), step, extent: length, fault };
        self.gather(&Gather { source, output: op.values.clone() });
    }
}

impl Work for Sort {
    fn work(&self) -> u64 {
        let passes = self.input.layout.shape[1].max(2).ilog2() as usize;
        work::over(&self.input, 4 * work::MOVE * passes)
    }
}
