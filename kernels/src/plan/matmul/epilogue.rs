//! What follows a product's sums, and where it goes.

use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Fused, Matmul, Operand};
use twinsor_core::{DType, Layout, Shape};

use crate::kernel::Form;
use crate::launch::Builder;
use crate::plan::single_node;

/// An expression, with an output for each root.
#[derive(Clone)]
pub(super) struct Epilogue {
    values: Fused,
    outputs: Vec<Operand>,
}

impl Epilogue {
    pub fn new<'a>(values: &Fused, outputs: impl Iterator<Item = &'a Operand>) -> Self {
        Self { values: values.clone(), outputs: outputs.cloned().collect() }
    }

    pub fn of(op: &Matmul) -> Self {
        Self::new(&op.epilogue, op.outputs())
    }

    /// The one that stores the sums as they are.
    pub fn bare(output: Operand) -> Self {
        let values = single_node(NodeRule::Product, output.dtype, Vec::new());
        Self { values, outputs: vec![output] }
    }

    pub fn shape(&self) -> &Shape {
        &self.outputs[0].layout.shape
    }

    /// That of the first output.
    pub fn dtype(&self) -> DType {
        self.outputs[0].dtype
    }

    /// The same under `shape`, if strides can describe that.
    pub fn reshaped(self, shape: &[usize]) -> Option<Self> {
        let fits = self.values.inputs.iter().all(|input| input.layout.reshape(shape).is_some());
        fits.then(|| self.viewed(|it| it.reshape(shape).unwrap_or_else(|| it.clone())))
    }

    /// The same with `view` of every input and output.
    pub fn viewed(mut self, view: impl Fn(&Layout) -> Layout) -> Self {
        let read = self.values.inputs.iter_mut().map(|input| &mut input.layout);
        let written = self.outputs.iter_mut().map(|output| &mut output.layout);
        read.chain(written).for_each(|layout| *layout = view(layout));
        self
    }

    /// Whether it should be a loop over a work-item's rows, which builds much faster. Only a bare
    /// product of few `terms` spends enough of its time there to gain by unrolling.
    pub fn is_rolled(&self, terms: usize) -> bool {
        self.values.expr.nodes.len() > 1 || terms > 256
    }

    /// Adds the `fused_args_t` and its buffers.
    pub fn pass_to(&self, launch: &mut Builder) {
        launch.fused(Form::Vectors, &self.values, &self.outputs);
    }
}
