//! Several maps in one launch.

use smallvec::SmallVec;
use twinsor_core::op::{Map, MapBatch};
use twinsor_core::{DType, Layout, Result};

use super::{Expression, GROUP};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::view::{Backing, INPUTS, OUTPUTS, View, Views, closest_axis};
use crate::{Plan, Target};

/// Its file is copied for each map, as the source is put together.
const MAP_BATCH: Kernel = kernel!("map_batch":);

/// From so many elements on, a map that reads against the grain of memory needs square tiles.
const WORTH_TILES: usize = 1 << 12;
/// The most words of layouts and scalars, which leaves room in the arguments for the maps' sizes.
const MOST_WORDS: usize = 320;

/// Plans a [`MapBatch`], if it [fits one launch](fits_one_launch).
pub fn map_batch(op: &MapBatch, target: &Target) -> Result<Option<Plan>> {
    if !fits_one_launch(&op.maps, target) {
        return Ok(None);
    }
    let (rank, views) = (rank(&op.maps), views(&op.maps));
    let shapes = op.maps.iter().map(|map| padded(&map.outputs[0].layout, rank).shape);
    let batch: Vec<_> = op.maps.iter().map(|map| &map.values.expr).zip(shapes).collect();
    let vectors =
        |shape: &[usize]| shape[..rank - 1].iter().product::<usize>() * shape[rank - 1].div_ceil(4);
    let scalars: Vec<_> = op.maps.iter().flat_map(|map| &map.values.scalars).copied().collect();
    let draft = Draft {
        groups: batch.iter().map(|(_, shape)| vectors(shape)).sum::<usize>().div_ceil(GROUP),
        batch: &batch,
        scalars: &scalars,
        work: work(&op.maps),
        ..Draft::new(MAP_BATCH, DType::F32, &[1; 16][..rank], &views)
    };
    Planner::run(target, |planner| planner.launch(draft)).map(Some)
}

/// Whether one launch can bind all that `maps` touch, each buffer from its start, and ends soon enough.
pub fn fits_one_launch(maps: &[Map], target: &Target) -> bool {
    let count = |each: fn(&Map) -> usize| maps.iter().map(each).sum::<usize>();
    let (inputs, outputs) = (count(|map| map.values.inputs.len()), count(|map| map.outputs.len()));
    let words = (inputs + outputs) * (3 + rank(maps)) + 2 * count(|map| map.values.scalars.len());
    if inputs > INPUTS.len() || outputs > OUTPUTS.len() || rank(maps) > 6 || words > MOST_WORDS {
        return false;
    }
    let views = views(maps);
    let is_crosswise = |view: &View| {
        let last = view.layout.rank() - 1;
        view.layout.numel() >= WORTH_TILES
            && view.layout.strides[last].abs() > 1
            && closest_axis(std::slice::from_ref(view)).is_some_and(|axis| axis != last)
    };
    let is_bound = |view: &View| view.span().end <= view.capacity(target);
    // What is written has one binding, through which it is also read.
    let written = maps.iter().flat_map(|map| &map.outputs).map(|output| output.slot);
    let mut slots: SmallVec<[_; 32]> = written.collect();
    slots.sort_unstable();
    slots.dedup();
    let read = maps.iter().flat_map(|map| &map.values.inputs).filter_map(|input| input.slot);
    slots.len() + read.filter(|slot| !slots.contains(slot)).count() <= target.storage_buffers
        && views.iter().all(|view| is_bound(view) && !is_crosswise(view))
        && work(maps) <= target.launch_work.min(1 << 30)
}

/// The axes that every layout is given.
fn rank(maps: &[Map]) -> usize {
    maps.iter().map(|map| map.outputs[0].layout.rank()).fold(3, usize::max)
}

fn padded(layout: &Layout, rank: usize) -> Layout {
    (layout.rank()..rank).fold(layout.clone(), |layout, _| layout.insert(0, 1, 0))
}

fn work(maps: &[Map]) -> usize {
    let work = |Map { values, outputs }: &Map| {
        let cost = Expression::of(values).cost() + values.inputs.len() + outputs.len();
        outputs[0].layout.numel().saturating_mul(cost)
    };
    maps.iter().map(work).fold(0, usize::saturating_add)
}

/// The inputs and the outputs of each map, each kind numbered through all the maps.
fn views(maps: &[Map]) -> Views {
    let (mut inputs, mut outputs, rank) = (INPUTS.into_iter(), OUTPUTS.into_iter(), rank(maps));
    let mut views = Views::new();
    for (number, map) in (0..).zip(maps) {
        for view in View::around(&map.values, &map.outputs) {
            let names =
                if let Backing::Written(_) = view.backing { &mut outputs } else { &mut inputs };
            let layout = padded(&view.layout, rank);
            views.extend(names.next().map(|name| View { name, layout, map: Some(number), ..view }));
        }
    }
    views
}
