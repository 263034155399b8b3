//! Linear layers with one input, such as query, key and value: several to train and to save, and one product to run.

use twinsor::nn::{Layer, Linear, Module, Visitor};
use twinsor::{Param, QuantizedMatrix, Result, Tensor};

use crate::folded::Folded;

/// Layers that all have a bias, or all have none.
#[derive(Clone, Debug)]
pub(crate) struct Projections {
    names: [&'static str; 3],
    layers: [Linear; 3],
    fused: Folded<Vec<Fused>>,
}

/// Neighbouring layers whose weights are of one kind, as one.
#[derive(Clone, Debug)]
struct Fused {
    weight: Weight,
    bias: Option<Tensor>,
}

#[derive(Clone, Debug)]
enum Weight {
    Dense(Tensor),
    Quantized(QuantizedMatrix),
}

impl Projections {
    pub fn new(names: [&'static str; 3], layers: [Linear; 3]) -> Self {
        Self { names, layers, fused: Folded::new() }
    }

    /// Fuses the layers now, and makes their parameters views of the result, which then takes no
    /// memory of its own.
    pub fn fold(&self) -> Result<()> {
        let fused = self.fuse_for_inference()?;
        self.runs().zip(&fused).try_for_each(|(layers, fused)| fused.share_with(layers))?;
        self.fused.set(self.sources(), fused);
        Ok(())
    }

    /// The layers' outputs, side by side in the last axis.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        if self.layers.iter().any(|layer| layer.lora().is_some()) {
            let outputs = self.layers.iter().map(|layer| layer.forward(x));
            return Tensor::cat(&outputs.collect::<Result<Vec<_>>>()?, -1);
        }
        let fused = if self.sources().any(Param::is_trainable) {
            self.fused.clear();
            self.runs().map(Fused::new).collect::<Result<_>>()?
        } else {
            self.fuse_for_inference()?
        };
        match &fused[..] {
            [all] => all.forward(x),
            runs => {
                Tensor::cat(&runs.iter().map(|run| run.forward(x)).collect::<Result<Vec<_>>>()?, -1)
            }
        }
    }

    fn fuse_for_inference(&self) -> Result<Vec<Fused>> {
        self.fused.get(self.sources(), || {
            self.runs().map(|layers| Fused::new(layers)?.stored()).collect()
        })
    }

    fn runs(&self) -> impl Iterator<Item = &[Linear]> {
        let format = |layer: &Linear| layer.weight.quantized().map(|weights| weights.format());
        self.layers.chunk_by(move |a, b| format(a) == format(b))
    }

    fn sources(&self) -> impl Iterator<Item = &Param> + Clone {
        let biases = self.layers.iter().flat_map(|layer| &layer.bias);
        self.layers.iter().map(|layer| &layer.weight).chain(biases)
    }
}

impl Fused {
    fn new(layers: &[Linear]) -> Result<Self> {
        let weights = layers.iter().map(|layer| &layer.weight);
        let weight = match weights.clone().map(Param::quantized).collect::<Option<Vec<_>>>() {
            Some(matrices) => Weight::Quantized(QuantizedMatrix::cat(&matrices)?),
            None => Weight::Dense(Tensor::cat(&Vec::from_iter(weights.map(Param::get)), 0)?),
        };
        let biases: Vec<_> = layers.iter().flat_map(|layer| &layer.bias).map(Param::get).collect();
        Ok(Self {
            weight,
            bias: (!biases.is_empty()).then(|| Tensor::cat(&biases, 0)).transpose()?,
        })
    }

    /// The same, computed and not tracked.
    fn stored(self) -> Result<Self> {
        let stored = |tensor: Tensor| tensor.realize().map(|()| tensor.detach());
        let weight = match self.weight {
            Weight::Dense(weight) => Weight::Dense(stored(weight)?),
            quantized @ Weight::Quantized(_) => quantized,
        };
        Ok(Self { weight, bias: self.bias.map(stored).transpose()? })
    }

    /// Makes the parameters of the `layers` that it was made of views of itself.
    fn share_with(&self, layers: &[Linear]) -> Result<()> {
        let mut start = 0;
        for Linear { weight, bias, .. } in layers {
            let len = weight.shape()[0];
            match &self.weight {
                Weight::Dense(all) => weight.replace(&all.narrow(0, start, len)?)?,
                Weight::Quantized(all) => {
                    weight.replace_quantized(&all.narrow_rows(start, len)?, weight.dtype())?
                }
            }
            if let Some((bias, all)) = bias.as_ref().zip(self.bias.as_ref()) {
                bias.replace(&all.narrow(0, start, len)?)?;
            }
            start += len;
        }
        Ok(())
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        match &self.weight {
            Weight::Dense(weight) => x.linear(weight, self.bias.as_ref()),
            Weight::Quantized(weight) => weight.linear(x, self.bias.as_ref()),
        }
    }
}

impl Module for Projections {
    fn visit(&self, visitor: &mut Visitor) {
        for (name, layer) in self.names.into_iter().zip(&self.layers) {
            visitor.part(name, layer);
        }
    }
}
