//! Maps.

use twinsor_core::expr::NodeRule;
use twinsor_core::layout::merge_axes;
use twinsor_core::op::{Input, Map, MapBatch, Operand};
use twinsor_core::{DType, Layout};

use super::{Plan, in_vectors, single_node};
use crate::kernel::{Form, Load};
use crate::launch::{Builder, NARROW_LIMIT};
use crate::work::{self, Work};

/// Below this many elements along either axis, a transposed tile would be mostly empty.
const TRANSPOSE_FROM: usize = 48;

/// On a CPU, a vector for each row of up to so many elements costs more than a strided pass for each column.
const SHORT_ROW: usize = 4;

/// A map of so many elements is worth a kernel that knows which inputs are the same all along a row.
const LARGE: usize = 1 << 22;

/// Layouts of few axes leave room for more maps.
const BATCH_RANK: usize = 2;

impl Plan {
    /// Adds a map.
    pub fn map(&mut self, op: &Map) {
        if let Some(axis) = self.transposed_axis(op) {
            return self.map_transposed(op, axis);
        }
        if let Some(axis) = self.longer_axis(op) {
            return self.map(&swapped(op, axis, op.outputs[0].layout.rank() - 1));
        }
        let lanes = self.lanes_for(std::slice::from_ref(op));
        // Several steps share the work of Philox's key schedule.
        let draws = op.values.expr.nodes.iter().any(|it| matches!(it.rule, NodeRule::Philox(_)));
        let (output, steps) = (&op.outputs[0].layout, self.steps().max(if draws { 4 } else { 1 }));
        let realigns = self.realigns(output, lanes);
        let (mut grid, last) =
            (in_vectors(&output.shape, output.rank() - 1, lanes), output.rank() - 1);
        grid[last] += usize::from(realigns);
        let vectors = grid.iter().product::<usize>();
        let is_large = output.numel() >= LARGE;
        let load = |number: usize| match op.values.inputs[number].layout.strides[last] {
            0 if is_large => Load::Repeated,
            _ => Load::Any,
        };
        self.launch("map", self.traits.group(0), vectors.div_ceil(steps), |launch| {
            launch.define("LANES", lanes).define("STEPS", steps);
            launch.shape(&grid).counts([output.shape[last], vectors]).int(realigns);
            launch.fused(Form::Vectors, &op.values, &op.outputs).loading(load);
        });
    }

    /// Adds a batch of maps, if they fit one launch.
    pub fn map_batch(&mut self, op: &MapBatch) {
        if !self.fits_one_launch(&op.maps) {
            return;
        }
        let (lanes, steps, mut items) = (self.lanes_for(&op.maps), self.steps(), 0);
        let mut launch = Builder::new("map_batch", self.traits.group(0), &self.traits);
        launch.least_rank = BATCH_RANK;
        launch.define("LANES", lanes).define("STEPS", steps).define("MAPS", op.maps.len());
        for map in &op.maps {
            let first = items;
            items += pass_grid(&mut launch, &map.outputs[0].layout.shape, lanes).div_ceil(steps);
            launch.counts([first, items]);
        }
        for map in &op.maps {
            launch.fused(Form::Vectors, &map.values, &map.outputs);
        }
        self.launches.push(launch.finish(items));
    }

    /// Whether the arguments of `maps` fit one launch, and none is better off transposing.
    pub fn fits_one_launch(&self, maps: &[Map]) -> bool {
        let layouts = || {
            let read = maps.iter().flat_map(|map| &map.values.inputs).map(|it| &it.layout);
            read.chain(maps.iter().flat_map(|map| &map.outputs).map(|it| &it.layout))
        };
        let rank = layouts().map(Layout::rank).fold(BATCH_RANK, usize::max).next_multiple_of(2);
        let reach =
            layouts().map(|it| it.span().end.max(it.numel())).fold(0, usize::saturating_add);
        let index = if reach >= NARROW_LIMIT { 8 } else { 4 };
        let bytes = |Map { values, outputs }: &Map| {
            let scalars: usize = values.scalars.iter().map(|it| 2 * it.bytes().len() - 4).sum();
            let operands = (values.inputs.len() + outputs.len()) * (index * (1 + rank) + 8);
            // Its `share_t`, and what aligning its struct may take.
            operands + scalars + index * (5 + rank) + 4
        };
        maps.iter().map(bytes).sum::<usize>() + 4 <= self.traits.argument_bytes
            && maps.iter().all(|map| self.transposed_axis(map).is_none())
    }

    /// The lanes of a vector, which on a GPU is 16 bytes of the widest operand up to f32.
    fn lanes_for(&self, maps: &[Map]) -> usize {
        let read = maps.iter().flat_map(|map| &map.values.inputs).map(|input| input.dtype);
        let all = read.chain(maps.iter().flat_map(|map| &map.outputs).map(|it| it.dtype));
        let bits = all.map(DType::bits).fold(0, usize::max);
        self.traits.map_lanes(bits).max(if bits <= 16 { 8 } else { 1 })
    }

    /// The vectors that a work-item takes.
    fn steps(&self) -> usize {
        if self.traits.is_cpu() { 64 } else { 1 }
    }

    /// Adds a copy between operands of one shape and dtype.
    pub(super) fn copy(&mut self, from: &Operand, to: &Operand) {
        let (mut input, mut output) = (
            Input { slot: Some(from.slot), dtype: from.dtype, layout: from.layout.clone() },
            to.clone(),
        );
        merge_axes(&mut [&mut input.layout, &mut output.layout], 0..to.layout.rank());
        self.map(&Map {
            values: single_node(NodeRule::Input(0), from.dtype, vec![input]),
            outputs: vec![output],
        });
    }

    /// Adds a launch of a kernel that takes `shape` in vectors, as `map.cl` does. `build` adds the
    /// arguments after its `grid_t`.
    pub(super) fn over_vectors(
        &mut self,
        name: &'static str,
        shape: &[usize],
        lanes: usize,
        build: impl FnOnce(&mut Builder),
    ) {
        let (mut launch, steps) =
            (Builder::new(name, self.traits.group(0), &self.traits), self.steps());
        let vectors = pass_grid(launch.define("LANES", lanes).define("STEPS", steps), shape, lanes);
        build(&mut launch);
        self.launches.push(launch.finish(vectors.div_ceil(steps)));
    }

    /// The axis along which an input is dense, if it is not along the last one, as the outputs are.
    fn transposed_axis(&self, op: &Map) -> Option<usize> {
        let output = &op.outputs[0].layout;
        let last = output.rank() - 1;
        if self.traits.is_cpu() || output.strides[last] != 1 || output.shape[last] < TRANSPOSE_FROM
        {
            return None;
        }
        let from_memory = op.values.inputs.iter().filter(|input| input.slot.is_some());
        let mut strided = from_memory.filter(|input| input.layout.strides[last].abs() > 1);
        strided.find_map(|input| {
            input.layout.axes().position(|(size, stride)| stride == 1 && size >= TRANSPOSE_FROM)
        })
    }

    /// On a CPU, the axis that vectors should lie along, if they would be nearly empty along the last.
    fn longer_axis(&self, op: &Map) -> Option<usize> {
        let (&length, others) = op.outputs[0].layout.shape.split_last()?;
        let axis = others.iter().rposition(|&size| size >= self.traits.lanes());
        axis.filter(|_| self.traits.is_cpu() && length <= SHORT_ROW)
    }

    fn map_transposed(&mut self, op: &Map, axis: usize) {
        let last = op.outputs[0].layout.rank() - 1;
        let op = swapped(op, axis, last - 1);
        let shape = &op.outputs[0].layout.shape;
        let (lanes, group) = (self.traits.lanes(), self.traits.group(0));
        let across = group.min(8);
        let grid =
            in_vectors(&in_vectors(shape, last, across * lanes), last - 1, group / across * lanes);
        self.launch("map_transposed", group, grid.iter().product::<usize>() * group, |launch| {
            launch.define("LANES", lanes).define("ACROSS", across);
            launch.shape(&grid).counts([shape[last], shape[last - 1]]);
            launch.fused(Form::Squares, &op.values, &op.outputs);
        });
    }
}

/// The same map, with two axes swapped.
fn swapped(op: &Map, first: usize, second: usize) -> Map {
    let mut op = op.clone();
    let read = op.values.inputs.iter_mut().map(|input| &mut input.layout);
    for layout in read.chain(op.outputs.iter_mut().map(|output| &mut output.layout)) {
        *layout = layout.transpose(first, second);
    }
    op
}

/// Adds the `grid_t` of `shape`, and gives the number of its vectors.
fn pass_grid(launch: &mut Builder, shape: &[usize], lanes: usize) -> usize {
    let grid = in_vectors(shape, shape.len() - 1, lanes);
    let vectors = grid.iter().product();
    launch.shape(&grid).counts([shape[shape.len() - 1], vectors]);
    vectors
}

impl Work for Map {
    fn work(&self) -> u64 {
        work::over(&self.outputs[0], work::element(&self.values, &self.outputs[0]))
    }
}

impl Work for MapBatch {
    fn work(&self) -> u64 {
        self.maps.iter().map(Work::work).fold(0, u64::saturating_add)
    }
}
