//! Maps.

use twinsor_core::expr::NodeRule;
use twinsor_core::layout::merge_axes;
use twinsor_core::op::{Input, Map, Operand};

use super::{Plan, in_vectors, single_node};
use crate::kernel::Form;
use crate::launch::Builder;

/// Below this many elements along either axis, a transposed tile would be mostly empty.
const TRANSPOSE_FROM: usize = 48;

impl Plan {
    /// Adds a map.
    pub fn map(&mut self, op: &Map) {
        if let Some(axis) = self.transposed_axis(op) {
            return self.map_transposed(op, axis);
        }
        let inputs = op.values.inputs.iter().map(|input| input.dtype);
        let widest =
            inputs.chain(op.outputs.iter().map(|output| output.dtype)).map(|dtype| dtype.bits());
        let lanes = self.traits.lanes().max(if widest.max() <= Some(16) { 8 } else { 1 });
        self.over_vectors("map", &op.outputs[0].layout.shape, lanes, |launch| {
            launch.fused(Form::Vectors, &op.values, &op.outputs);
        });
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
        let last = shape.len() - 1;
        let grid = in_vectors(shape, last, lanes);
        let vectors: usize = grid.iter().product();
        let steps = if self.traits.is_cpu() { 64 } else { 1 };
        self.launch(name, self.traits.group(0), vectors.div_ceil(steps), |launch| {
            launch.define("LANES", lanes).define("STEPS", steps);
            build(launch.shape(&grid).counts([shape[last], vectors]));
        });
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

    fn map_transposed(&mut self, op: &Map, axis: usize) {
        let last = op.outputs[0].layout.rank() - 1;
        let mut op = op.clone();
        let read = op.values.inputs.iter_mut().map(|input| &mut input.layout);
        for layout in read.chain(op.outputs.iter_mut().map(|output| &mut output.layout)) {
            *layout = layout.transpose(axis, last - 1);
        }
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
