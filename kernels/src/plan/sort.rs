//! Stable sorts. Keys and positions are what moves, and the values keep their bits.
//!
//! A merge sort orders tiles in local memory, and merges them in passes that double their width. A radix sort takes a
//! pass for each byte of the keys, so on a GPU it serves long rows, and keys of few bits. On a CPU, where a merge waits for
//! each comparison, it serves all but the shortest rows.

use twinsor_core::op::{Fold, Gather, Indexed, Operand, Scan, Slot, Sort};
use twinsor_core::{DType, Layout};

use super::{Plan, viewed};
use crate::launch::{Builder, Team};
use crate::work::{self, Work};

/// The most elements that a lone work-item merges.
const SERIAL_SPAN: usize = 4096;

/// The bits that one pass of a radix sort takes.
const DIGIT_BITS: usize = 8;
/// In smaller work-groups, a tile has too few elements of each digit.
const LEAST_RADIX_GROUP: usize = 64;
/// The elements in a radix sort's tile on a CPU. Its keys and positions stay in the second-level cache.
const SERIAL_TILE: usize = 1 << 15;

/// Rows to be sorted, along the last axis of `input`. See `lib/sort_rows.cl`.
#[derive(Clone, Copy)]
struct Rows<'a> {
    input: &'a Operand,
    descending: bool,
    /// If the elements are indices, the size of the axis that they index.
    extent: Option<usize>,
}

impl Rows<'_> {
    /// The number of rows, and their length.
    fn shape(self) -> [usize; 2] {
        let layout = &self.input.layout;
        let length = layout.shape[layout.rank() - 1];
        [layout.numel() / length, length]
    }

    /// The bits in which keys can differ.
    fn bits(self) -> usize {
        self.extent.map_or(self.input.dtype.bits(), |extent| extent.ilog2() as usize + 1)
    }

    fn key(self) -> DType {
        if self.bits() > 32 { DType::I64 } else { DType::U32 }
    }

    /// The prelude of a kernel whose work-items each take so many `items`.
    fn define(self, launch: &mut Builder, items: usize) {
        define_keys(launch, self.input.dtype, self.key().bits());
        launch.define("BOUNDED", self.extent.is_some()).define("ITEMS", items);
        launch.reaches(self.input.layout.numel());
    }

    /// The input, and its `rows_t`.
    fn pass(self, launch: &mut Builder) {
        launch.shape(&self.input.layout.shape).operand(self.input);
        launch.counts([self.extent.unwrap_or(0), self.descending.into()]);
    }
}

/// Defines what `lib/sort_key.cl` needs.
pub(super) fn define_keys(launch: &mut Builder, dtype: DType, key_bits: usize) {
    let fraction_bits: usize = match dtype {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F32 => 23,
        DType::F64 => 52,
        _ => 0,
    };
    launch.define("DTYPE", dtype).define("ELEMENT_BITS", dtype.bits());
    launch.define("IS_SIGNED", dtype.is_signed()).define("FRACTION_BITS", fraction_bits);
    launch.define("KEY_BITS", key_bits);
}

/// The tiles of a radix sort: a work-group's size, and the elements of each work-item.
#[derive(Clone, Copy)]
struct RadixTile {
    group: usize,
    items: usize,
}

impl Plan {
    /// Adds a sort.
    pub fn sort(&mut self, op: &Sort) {
        let rows = Rows { input: &op.input, descending: op.descending, extent: None };
        if let Some(tile) = self.radix_tile(rows) {
            return self.radix_sort(rows, tile, [op.values.slot, op.indices.slot]);
        }
        let keys = self.temporary(&rows.shape(), rows.key()).slot;
        self.merge_sort(rows, [keys, op.indices.slot]);

        let [_, length] = rows.shape();
        let base = viewed(&op.input, op.input.layout.select(1, 0).insert(1, length, 0));
        // Every position is in range, so nothing is ever reported here.
        let fault = Operand { slot: keys, dtype: DType::U32, layout: Layout::contiguous(&[]) };
        let step = op.input.layout.strides[1];
        let source = Indexed { base, index: op.indices.clone(), step, extent: length, fault };
        self.gather(&Gather { source, output: op.values.clone() });
    }

    /// Sorts indices along their last axis. Gives them in order as u32, with `extent` for any that is outside
    /// `0..extent`, and the position that each had. Both are contiguous.
    pub(super) fn sort_indices(&mut self, index: &Operand, extent: usize) -> [Slot; 2] {
        let rows = Rows { input: index, descending: false, extent: Some(extent) };
        let sorted = [DType::U32, DType::I32].map(|it| self.temporary(&rows.shape(), it).slot);
        match self.radix_tile(rows) {
            Some(tile) => self.radix_sort(rows, tile, sorted),
            None => self.merge_sort(rows, sorted),
        }
        sorted
    }

    /// Two pairs of buffers for keys and positions, which take turns in so many `passes`. Gives the pair that the
    /// first pass writes, and the other. The last pass writes `sorted`.
    fn alternating(&mut self, rows: Rows<'_>, passes: usize, sorted: [Slot; 2]) -> [[Slot; 2]; 2] {
        if passes == 1 {
            return [sorted; 2];
        }
        let spare = [rows.key(), DType::I32].map(|it| self.temporary(&rows.shape(), it).slot);
        if passes % 2 == 1 { [sorted, spare] } else { [spare, sorted] }
    }

    /// The size of a merge sort's work-groups, the elements of each work-item, and the team for a tile.
    fn merge_tile(&self, rows: Rows<'_>) -> (usize, usize, Team) {
        let items = if self.traits.is_cpu() { 16 } else { 8 };
        let group = self.traits.group(items * (rows.key().bits() / 8 + 5));
        (group, items, Team::covering(rows.shape()[1].div_ceil(items), group))
    }

    fn merge_passes(&self, rows: Rows<'_>) -> usize {
        let (_, items, team) = self.merge_tile(rows);
        rows.shape()[1].div_ceil(team.size * items).next_power_of_two().ilog2() as usize
    }

    /// Leaves the keys and the positions in `sorted`.
    fn merge_sort(&mut self, rows: Rows<'_>, sorted: [Slot; 2]) {
        let ([count, length], (group, items, team)) = (rows.shape(), self.merge_tile(rows));
        let (tile, passes) = (team.size * items, self.merge_passes(rows));
        let [mut new, mut old] = self.alternating(rows, 1 + passes, sorted);

        let jobs = count * length.div_ceil(tile);
        self.launch("sort_tiles", group, team.items(jobs), |launch| {
            rows.define(launch, items);
            rows.pass(launch.counts([length, jobs]).team(team));
            launch.buffer(new[0]).buffer(new[1]);
        });
        // Merges see only keys, so one program serves every dtype.
        let keys = Operand { dtype: rows.key(), ..rows.input.clone() };
        let keys = Rows { input: &keys, descending: false, extent: None };
        let splits = (passes > 0).then(|| self.temporary(&[jobs], DType::I32).slot);
        for (width, splits) in (0..passes).map(|pass| tile << pass).zip(splits.into_iter().cycle())
        {
            (old, new) = (new, old);
            let span = if group == 1 { SERIAL_SPAN.min(2 * width) } else { tile };
            let jobs = count * length.div_ceil(span);
            self.launch("sort_splits", group.min(32), jobs, |launch| {
                keys.define(launch, items);
                launch.counts([length, width, span, jobs]).buffer(old[0]).buffer(splits);
            });
            self.launch("sort_merge", group, jobs * group, |launch| {
                keys.define(launch, items);
                launch.counts([length, width, span]).buffer(splits);
                launch.buffer(old[0]).buffer(old[1]).buffer(new[0]).buffer(new[1]);
            });
        }
    }

    /// The tile for a radix sort, unless a merge sort is better.
    fn radix_tile(&self, rows: Rows<'_>) -> Option<RadixTile> {
        let ([count, length], bits) = (rows.shape(), rows.bits());
        if self.traits.is_cpu() {
            // Whatever the length, each pass goes through the counts of all digits.
            return (length > bits.max(16)).then_some(RadixTile { group: 1, items: SERIAL_TILE });
        }
        // A key, a position and their padding, and a work-item's share of the sums and the offsets.
        let group = |items: usize| self.traits.group(9 * items + 24);
        // Larger tiles write longer runs of each digit, and leave fewer counts.
        let is_large = length > 8 * group(8) && count * length >= 16 * self.traits.busy_items();
        let items = if is_large && self.traits.registers >= 128 { 16 } else { 8 };
        let group = group(items).min(length.div_ceil(items).next_power_of_two());
        let is_better = match length <= group * items {
            true => bits <= 16,
            // Which takes fewer launches.
            false => bits <= 32 && 3 * bits.div_ceil(DIGIT_BITS) <= 2 * self.merge_passes(rows) + 2,
        };
        (is_better && group >= LEAST_RADIX_GROUP).then_some(RadixTile { group, items })
    }

    /// Leaves the elements and their positions in `sorted`, or for indices, their keys.
    fn radix_sort(&mut self, rows: Rows<'_>, tile: RadixTile, sorted: [Slot; 2]) {
        let ([count, length], RadixTile { group, items }) = (rows.shape(), tile);
        let (tiles, bits) = (length.div_ceil(group * items), rows.bits());
        let width = if tiles == 1 { bits } else { DIGIT_BITS };
        let is_serial = self.traits.is_cpu();
        let passes = bits.div_ceil(if is_serial { DIGIT_BITS } else { width });
        // With more than two passes, `sorted` holds keys in between. Its elements are then as wide as those.
        let [mut new, mut old] = self.alternating(rows, passes, sorted);

        let shape = [count << DIGIT_BITS, tiles, 1];
        let counts = (tiles > 1).then(|| {
            let [input, output] = [(); 2].map(|()| self.temporary(&shape, DType::I32));
            Scan { fold: Fold::Sum, input, restarts: None, output }
        });
        for shift in (0..bits).step_by(width) {
            let end = bits.min(shift + width);
            let pass = |launch: &mut Builder| {
                rows.define(launch, items);
                rows.pass(launch);
                launch.counts([tiles]).int(shift).int(end).buffer(old[0]);
                launch.reaches(shape.iter().product());
            };
            if let Some(counts) = &counts {
                self.launch("radix_counts", group, count * tiles * group, |launch| {
                    pass(launch);
                    launch.buffer(counts.input.slot);
                });
                self.scan(counts);
            }
            let scatter = if is_serial { "radix_serial" } else { "radix_scatter" };
            self.launch(scatter, group, count * tiles * group, |launch| {
                pass(launch);
                launch.define("WHOLE_ROWS", tiles == 1).int(end == bits).buffer(old[1]);
                launch.buffer(counts.as_ref().map_or(old[1], |counts| counts.output.slot));
                launch.buffer(new[0]).buffer(new[1]).buffer(sorted[0]);
            });
            (old, new) = (new, old);
        }
    }
}

/// The work of sorting the last axis of `input`.
pub(super) fn work(input: &Operand) -> u64 {
    let passes = input.layout.shape[input.layout.rank() - 1].max(2).ilog2() as usize;
    work::over(input, 4 * work::MOVE * passes)
}

impl Work for Sort {
    fn work(&self) -> u64 {
        work(&self.input)
    }
}
