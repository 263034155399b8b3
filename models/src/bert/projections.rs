//! Query, key and value: three layers to train and to save, and one product to run.

use twinsor::nn::{Init, Linear, Module, StateHook, StoredState, Visitor};
use twinsor::{Param, Result, Tensor};

use crate::folded::Folded;

const NAMES: [&str; 3] = ["query", "key", "value"];

#[derive(Clone, Debug)]
pub(super) struct Projections {
    layers: [Linear; 3],
    /// The weight and the bias of all three.
    fused: Folded<[Tensor; 2]>,
}

impl Projections {
    pub fn new(width: usize, init: &Init) -> Result<Self> {
        let square = || Linear::new(width, width, init);
        Ok(Self { layers: [square()?, square()?, square()?], fused: Folded::new() })
    }

    /// Fuses the layers now, and makes their parameters views of the result, which then takes no
    /// memory of its own.
    pub fn fold(&self) -> Result<()> {
        let [weight, bias] = self.fuse_for_inference()?;
        let pieces = [weight.chunk(3, 0)?, bias.chunk(3, 0)?].concat();
        self.sources().zip(&pieces).try_for_each(|(param, piece)| param.replace(piece))?;
        self.fused.set(self.sources(), [weight, bias]);
        Ok(())
    }

    /// Query, key and value, side by side in the last axis.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = if self.sources().any(Param::is_trainable) {
            self.fused.clear();
            self.fuse()?
        } else {
            self.fuse_for_inference()?
        };
        x.linear(&weight, Some(&bias))
    }

    fn fuse_for_inference(&self) -> Result<[Tensor; 2]> {
        self.fused.get(self.sources(), || {
            let fused = self.fuse()?.map(|tensor| tensor.detach());
            fused.iter().try_for_each(Tensor::realize)?;
            Ok(fused)
        })
    }

    fn fuse(&self) -> Result<[Tensor; 2]> {
        let values: Vec<_> = self.sources().map(Param::get).collect();
        Ok([Tensor::cat(&values[..3], 0)?, Tensor::cat(&values[3..], 0)?])
    }

    /// The three weights, and then the three biases.
    fn sources(&self) -> impl Iterator<Item = &Param> + Clone {
        let biases = self.layers.iter().flat_map(|layer| &layer.bias);
        self.layers.iter().map(|layer| &layer.weight).chain(biases)
    }
}

impl Module for Projections {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.hook(SplitFused);
        for (name, layer) in NAMES.into_iter().zip(&self.layers) {
            visitor.part(name, layer);
        }
    }
}

/// Opens the files of release 0.1, which stored the fused layer.
struct SplitFused;

impl StateHook for SplitFused {
    fn before_load(&self, stored: &mut StoredState<'_, '_>) -> Result<()> {
        ["weight", "bias"].into_iter().try_for_each(|kind| {
            let [query, key, value] = NAMES.map(|name| format!("{name}.{kind}"));
            stored.split(&format!("query_key_value.{kind}"), &[&query, &key, &value])
        })
    }
}
