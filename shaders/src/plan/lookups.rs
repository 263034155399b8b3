//! Optional ops whose invocations go through memory on their own from where a view stands: searches, weighted gathers,
//! max pools, distances and integer scatters. Each is declined if what they reach cannot be bound at once.

use std::ops::Range;

use twinsor_core::op::{
    Distances, Fold, MaxPool, Operand, PoolWindow, ScatterReduce, SearchSorted, WeightedGather,
};
use twinsor_core::{DType, Layout, Number, Result};

use super::GROUP;
use super::map::groups_of_vectors;
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, Packing, kernel};
use crate::tiling::Tiling;
use crate::view::{View, insert_axis};
use crate::{Plan, Target};

const SEARCH_SORTED: Kernel = kernel!("search_sorted": "search_sorted");
const WEIGHTED_GATHER: Kernel = kernel!("weighted_gather": "weighted_gather");
const MAX_POOL: Kernel = kernel!("max_pool": "max_pool");
const DISTANCES: Kernel = kernel!("distances": "distances");
const SCATTER_ATOMICS: Kernel = kernel!("scatter_atomics": "scatter_atomics" "indexed");

/// The most taps that one invocation takes.
const MOST_TAPS: usize = 256;
/// The side of a group's square of distances, and the longest rows that it takes.
const SQUARE: usize = 64;
const LONGEST_ROW: usize = 4096;
/// The sums that a group of a scatter keeps in workgroup memory.
const BINS: usize = 2048;

/// `view` at the start of `axis`, whose stride a kernel is told, and with that axis as one of `size` along which it stays.
fn along(mut view: View, axis: usize, size: usize) -> View {
    let extent = std::mem::replace(&mut view.layout.shape[axis], size);
    view.reach = (extent as isize - 1) * std::mem::take(&mut view.layout.strides[axis]);
    view
}

fn stride(operand: &Operand, axis: usize) -> usize {
    operand.layout.strides[axis] as usize
}

/// What a kernel is launched with, beside its piece of the views.
struct Launches<'a> {
    kernel: Kernel,
    value: DType,
    constants: &'a [(&'static str, usize)],
    arguments: &'a [(&'static str, usize)],
    scalars: &'a [Number],
    /// The work of one element.
    cost: usize,
    /// The rows and the columns that a group takes. With none, groups cover vectors as `vector_position` does.
    tile: Option<[usize; 2]>,
}

impl<'a> Launches<'a> {
    fn new(
        kernel: Kernel,
        value: DType,
        arguments: &'a [(&'static str, usize)],
        cost: usize,
    ) -> Self {
        Self { kernel, value, constants: &[], arguments, scalars: &[], cost, tile: None }
    }

    /// The plan over `views`, cut along the `free` axes as the device needs.
    fn plan(
        self,
        views: &mut [View],
        mut free: Range<usize>,
        target: &Target,
    ) -> Result<Option<Plan>> {
        while views[0].layout.rank() < 3 {
            insert_axis(views, 0, 1);
            free.end += 1;
        }
        let shape = &views[0].layout.shape;
        let fixed: usize = shape[free.end..].iter().product();
        let mut tiling = Tiling::new(shape);
        tiling.bind(views, free.clone(), target);
        if !tiling.binds(views, target) || fixed > 1 << 30 {
            return Ok(None);
        }
        tiling.limit_work(free, self.cost.saturating_mul(fixed), target);
        let launches = |planner: &mut Planner<'_>| {
            tiling.pieces().try_for_each(|piece| {
                let (outer, plane) = piece.shape.split_at(piece.shape.len() - 2);
                let tiles = |[rows, columns]: [usize; 2]| {
                    outer.iter().product::<usize>()
                        * plane[0].div_ceil(rows)
                        * plane[1].div_ceil(columns)
                };
                planner.launch(Draft {
                    constants: self.constants,
                    arguments: self.arguments,
                    scalars: self.scalars,
                    groups: self.tile.map_or_else(|| groups_of_vectors(&piece.shape), tiles),
                    work: self.cost.saturating_mul(piece.shape.iter().product()),
                    ..Draft::new(self.kernel, self.value, &piece.shape, &piece.of(views))
                })
            })
        };
        Planner::run(target, launches).map(Some)
    }
}

/// Plans a [`SearchSorted`].
pub fn search_sorted(op: &SearchSorted, target: &Target) -> Result<Option<Plan>> {
    let sorted =
        along(View::read("sorted", &op.sorted).by_elements(), 1, op.values.layout.shape[1]);
    let mut views = [sorted, View::read("values", &op.values), View::written("output", &op.output)];
    let length = op.sorted.layout.shape[1];
    let arguments =
        [("length", length), ("step", stride(&op.sorted, 1)), ("right", op.right.into())];
    let cost = 4 * (2 + length.ilog2() as usize);
    Launches::new(SEARCH_SORTED, op.sorted.dtype, &arguments, cost).plan(&mut views, 0..2, target)
}

/// Plans a [`WeightedGather`] of few taps.
pub fn weighted_gather(op: &WeightedGather, target: &Target) -> Result<Option<Plan>> {
    let (axis, shape) = (op.axis, &op.output.layout.shape);
    if op.taps() > MOST_TAPS || op.extent() > i32::MAX as usize {
        return Ok(None);
    }
    let taps = |name, operand| {
        along(View::read(name, operand), axis, 1).with_layout(|it| it.select(axis, 0))
    };
    let mut views = [
        along(View::read("source", &op.source), axis, shape[axis]),
        taps("indices", &op.index),
        taps("weights", &op.weights),
        View::written("output", &op.output),
    ];
    let arguments = [
        ("taps", op.taps()),
        ("extent", op.extent()),
        ("step", stride(&op.source, axis)),
        ("index_step", stride(&op.index, axis)),
        ("weight_step", stride(&op.weights, axis)),
    ];
    let launches = Launches::new(WEIGHTED_GATHER, op.source.dtype, &arguments, 8 * op.taps());
    launches.plan(&mut views, 0..shape.len(), target)
}

/// Plans a [`MaxPool`] of few taps, over planes that do not run backwards in memory.
pub fn max_pool(op: &MaxPool, target: &Target) -> Result<Option<Plan>> {
    const NAMES: [[&str; 6]; 3] = [
        ["z_size", "z_step", "z_taps", "z_stride", "z_dilation", "z_padding"],
        ["y_size", "y_step", "y_taps", "y_stride", "y_dilation", "y_padding"],
        ["x_size", "x_step", "x_taps", "x_stride", "x_dilation", "x_padding"],
    ];
    let (input, dtype) = (&op.input.layout, op.input.dtype);
    if op.taps() > MOST_TAPS || input.strides[1..].iter().any(|&stride| stride < 0) {
        return Ok(None);
    }
    let output = View::written("output", &op.output);
    let positions = op.positions.as_ref().map(|it| View::written("positions", it));
    let mut views = [
        View::read("input", &op.input).starts(1, &output.layout.shape).by_elements(),
        positions.unwrap_or_else(|| output.absent("positions", DType::I32)),
        output,
    ];
    let settings = |(axis, (names, window)): (usize, ([_; 6], PoolWindow))| {
        let [size, step] = [input.shape[axis], stride(&op.input, axis)];
        names.into_iter().zip([
            size,
            step,
            window.taps,
            window.stride,
            window.dilation,
            window.padding,
        ])
    };
    let arguments =
        Vec::from_iter((1..4).zip(NAMES.into_iter().zip(op.windows)).flat_map(settings));
    let scalars = &[Number::new(dtype.limits()[0], dtype)?];
    let launches =
        Launches { scalars, ..Launches::new(MAX_POOL, dtype, &arguments, 4 * op.taps()) };
    launches.plan(&mut views, 0..1, target)
}

/// Plans [`Distances`] in f32, if there are enough rows to share. In f64 they would not fit workgroup memory.
pub fn distances(op: &Distances, target: &Target) -> Result<Option<Plan>> {
    let [_, m, n, k] = op.sizes();
    if m.min(n) < SQUARE / 4 || k > LONGEST_ROW || op.output.dtype != DType::F32 {
        return Ok(None);
    }
    let mut views = [
        along(View::read("lhs", &op.a), 2, n),
        along(View::read("rhs", &op.b), 2, m).with_layout(|layout| layout.transpose(1, 2)),
        View::written("output", &op.output),
    ];
    let arguments = [("length", k), ("lhs_step", stride(&op.a, 2)), ("rhs_step", stride(&op.b, 2))];
    let launches = Launches {
        constants: &[("SQUARED", op.squared.into())],
        tile: Some([SQUARE; 2]),
        ..Launches::new(DISTANCES, op.output.dtype, &arguments, k)
    };
    launches.plan(&mut views, 0..3, target)
}

/// Plans a [`ScatterReduce`] that sums 32-bit integers along long lines, if one launch can do it all. So a failure
/// leaves the target as it was.
pub(super) fn scatter_atomics(op: &ScatterReduce, target: &Target) -> Result<Option<Plan>> {
    let ([extent, entries, count], shape) = (op.lengths(), &op.index.layout.shape);
    let is_sum = op.fold == Some(Fold::Sum) && matches!(op.target.dtype, DType::I32 | DType::U32);
    if !is_sum || op.axis + 1 < shape.len() || entries < GROUP || count < entries {
        return Ok(None);
    }
    let base = along(View::written("base", &op.target), op.axis, entries);
    let everywhere = |word: &Layout| Layout { offset: word.offset, ..Layout::repeated(shape) };
    let mut views = [
        View { packing: Packing::Atomic, ..base },
        View::read("indices", &op.index).by_elements(),
        View::read("values", &op.values).by_elements(),
        View::written("fault", &op.fault).with_layout(everywhere),
    ];
    let span = if extent <= BINS { 4 * BINS } else { 8 * GROUP };
    let arguments =
        [("span", span), ("extent", extent), ("index_stride", stride(&op.target, op.axis))];
    let launches = Launches {
        constants: &[("BINS", BINS)],
        tile: Some([1, span]),
        ..Launches::new(SCATTER_ATOMICS, op.target.dtype, &arguments, 8)
    };
    Ok(launches.plan(&mut views, 0..shape.len(), target)?.filter(|plan| plan.launches.len() == 1))
}
