//! Steps of AdamW on a classifier or a language model, all on one batch.

use std::cell::RefCell;

use twinsor::nn::{self, Init, Layer, Linear, Lstm, Module, RecurrentOptions, Sequential};
use twinsor::optim::{AdamW, Optimizer};
use twinsor::{CrossEntropyOptions, DType, Device, Generator, Reduction, Tensor, autocast};
use twinsor_models::gpt2::{self, Gpt2};
use twinsor_models::resnet::{self, ResNet};

use super::{random_below, random_images, tolerance};
use crate::Result;
use crate::bench::workload::{Amount, Workload, compare};

/// The reference repeats the gradients of so many samples, and of so many steps of a sequence.
const SAMPLE: [usize; 2] = [2, 8];
/// It repeats the losses of so many rows of logits.
const SAMPLED_LOSSES: usize = 32;
/// An activation that rounds to the other side of 0 adds or drops a whole term of a gradient.
const GRADIENT_TOLERANCE: f64 = 5e-2;

/// A network to train. Its parameters are f32.
#[derive(Clone)]
pub enum Network {
    /// The sizes are the batch and the side of an image.
    ResNet(resnet::Config),
    /// They are the batch and the tokens.
    Gpt2(gpt2::Config),
    /// They are the batch, the steps and the width, which is also the number of classes.
    Lstm,
    /// They are the batch and the width of three layers.
    Mlp,
}

/// A network that gives a row of logits for each label.
enum Model {
    Layers(Sequential),
    Gpt2(Box<Gpt2>),
}

struct Recurrent(Lstm);

impl Module for Recurrent {
    fn visit(&self, visitor: &mut nn::Visitor) {
        self.0.visit(visitor);
    }
}

impl Layer for Recurrent {
    fn forward(&self, x: &Tensor) -> twinsor::Result<Tensor> {
        Ok(self.0.forward(x, None)?.0)
    }
}

impl Network {
    fn build(&self, sizes: &[usize], device: &Device) -> Result<Model> {
        let (init, width) = (&Init::new(DType::F32, device, 0), sizes[sizes.len() - 1]);
        let (layers, square) = (Sequential::new(), || Linear::new(width, width, init));
        let model = match self {
            Self::ResNet(config) => Model::Layers(layers.then(ResNet::new(config, init)?)),
            Self::Gpt2(config) => Model::Gpt2(Gpt2::new(config, init)?.into()),
            Self::Lstm => {
                let lstm = Lstm::new(width, width, RecurrentOptions::default(), init)?;
                Model::Layers(layers.then(Recurrent(lstm)).then(square()?))
            }
            Self::Mlp => {
                let hidden =
                    layers.then(square()?).map(Tensor::relu).then(square()?).map(Tensor::relu);
                Model::Layers(hidden.then(square()?))
            }
        };
        model.module().train();
        Ok(model)
    }

    /// The inputs, and labels whose axes are their first ones.
    fn batch(&self, sizes: &[usize], device: &Device) -> Result<[Tensor; 2]> {
        let (leading, width) = (&sizes[..sizes.len() - 1], sizes[sizes.len() - 1]);
        Ok(match self {
            Self::ResNet(config) => [
                random_images(sizes, DType::F32, device)?,
                random_below(config.num_classes, leading, device)?,
            ],
            Self::Gpt2(config) => {
                let tokens = random_below(config.vocab_size, sizes, device)?;
                [tokens.clone(), tokens.roll(-1, 1)?]
            }
            Self::Lstm | Self::Mlp => [
                Tensor::randn(sizes, DType::F32, device, &Generator::new(2))?,
                random_below(width, leading, device)?,
            ],
        })
    }
}

impl Model {
    fn module(&self) -> &dyn Module {
        match self {
            Self::Layers(layers) => layers,
            Self::Gpt2(gpt2) => gpt2,
        }
    }

    /// The loss and the logits, with products in `dtype`.
    fn forward(&self, [inputs, labels]: &[Tensor; 2], dtype: DType) -> Result<[Tensor; 2]> {
        autocast(dtype, || {
            let logits = match self {
                Self::Layers(layers) => layers.forward(inputs)?,
                Self::Gpt2(gpt2) => gpt2.forward(inputs)?,
            };
            let logits = logits.flatten(0, -2)?;
            Ok([logits.cross_entropy(&labels.flatten(0, -1)?, Default::default())?, logits])
        })
    }
}

pub struct Train {
    network: Network,
    sizes: Vec<usize>,
    dtype: DType,
    model: Model,
    optimizer: RefCell<Optimizer>,
    batch: [Tensor; 2],
    first_loss: f32,
}

impl Train {
    /// `dtype` is that of the products.
    pub fn set_up(
        network: Network,
        sizes: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Box<dyn Workload>> {
        let (model, batch) = (network.build(sizes, device)?, network.batch(sizes, device)?);
        Tensor::realize_all(&batch.each_ref())?;
        let rule = AdamW::new(1e-3).weight_decay(0.01);
        let optimizer = Optimizer::new(model.module().parameters(), rule)?.into();
        let mut train = Self {
            network,
            sizes: sizes.into(),
            dtype,
            model,
            optimizer,
            batch,
            first_loss: f32::NAN,
        };
        train.first_loss = train.run()?[0].to_scalar()?;
        Ok(Box::new(train))
    }

    /// A new network's gradient at its first parameter, which passes through all the layers.
    fn deepest_gradient(&self, model: &Model, device: &Device) -> Result<Tensor> {
        let mut sample = self.batch.clone();
        for (axis, (&size, most)) in self.batch[1].shape().iter().zip(SAMPLE).enumerate() {
            for part in &mut sample {
                *part = part.narrow(axis, 0, size.min(most))?;
            }
        }
        let sample = [sample[0].to_device(device)?, sample[1].to_device(device)?];
        let gradients = model.forward(&sample, self.dtype)?[0].backward()?;
        Ok(gradients
            .get(&model.module().parameters()[0])
            .ok_or("the first layer has no gradient")?
            .clone())
    }
}

impl Workload for Train {
    fn run(&self) -> Result<Vec<Tensor>> {
        let results = self.model.forward(&self.batch, self.dtype)?;
        self.optimizer.borrow_mut().step(&results[0].backward()?)?;
        Ok(results.iter().map(Tensor::detach).collect())
    }

    /// The steps must have lowered the loss. Since wrong gradients may learn too, the reference
    /// also repeats those of a new network on a few samples.
    fn check(&self, results: &[Tensor]) -> Result<()> {
        let (first, last) = (self.first_loss, results[0].to_scalar::<f32>()?);
        if !(0.0..first).contains(&last) {
            return Err(format!("the loss went from {first} to {last}").into());
        }
        let (device, cpu) = (results[1].device(), Device::cpu());
        let (logits, labels) = (results[1].to_dtype(DType::F32), self.batch[1].flatten(0, -1)?);
        let each = CrossEntropyOptions::default().reduction(Reduction::None);
        let losses = logits.cross_entropy(&labels, each)?.to_device(&cpu)?;
        compare(&results[0], &losses.mean(..)?, tolerance(DType::F32), 1.0)?;
        let some = |x: &Tensor| x.narrow(0, 0, labels.numel().min(SAMPLED_LOSSES))?.to_device(&cpu);
        compare(
            &some(&losses)?,
            &some(&logits)?.cross_entropy(&some(&labels)?, each)?,
            tolerance(DType::F32),
            1.0,
        )?;

        let model = self.network.build(&self.sizes, device)?;
        let got = self.deepest_gradient(&model, device)?;
        model.module().to_device(&cpu)?;
        compare(&got, &self.deepest_gradient(&model, &cpu)?, GRADIENT_TOLERANCE, 0.0)
    }

    fn amount(&self) -> Amount {
        Amount::Units(1, "step")
    }
}
