//! ResNet, the residual network of He et al. (2015), with the names of timm and torchvision.
//!
//! As in those, a bottleneck block takes its stride in the 3 × 3 convolution.
//!
//! ```no_run
//! use twinsor::nn::Layer;
//! use twinsor::{DType, Device, Tensor};
//! use twinsor_models::{Weights, read_config, resnet::ResNet};
//!
//! let device = Device::best()?;
//! let weights = Weights::open("resnet18/model.safetensors", DType::F32, &device)?;
//! let resnet = ResNet::load(&read_config("resnet18/config.json")?, &weights)?;
//! let logits = resnet.forward(&Tensor::zeros([1, 3, 224, 224], DType::F32, &device)?)?;
//! # Ok::<(), twinsor_models::Error>(())
//! ```

mod config;
mod conv_norm;

use std::iter;

use twinsor::nn::{Init, Initializer, Layer, Linear, LoadOptions, Module, Visitor};
use twinsor::{DType, MaxPoolOptions, Tensor};

pub use self::config::Config;
use self::conv_norm::ConvNorm;
use crate::{Result, Weights};

/// The channels that the first convolution makes.
const STEM: usize = 64;
/// How many times wider a bottleneck block is at its ends than in its middle.
const EXPANSION: usize = 4;
/// The scale that each residual branch starts at. A deep network's activations then stay within
/// f16 even before its batch norms have learned any statistics.
const BRANCH_SCALE: f64 = 0.25;

/// The classifier. As a [`Layer`], it takes normalised images, `[batch, 3, height, width]`, and gives
/// logits, `[batch, num_classes]`.
///
/// In eval mode, each batch norm is folded into a copy of the convolution before it. A convolution,
/// its bias, the shortcut and the ReLU are then one kernel.
#[derive(Clone, Debug)]
pub struct ResNet {
    stem: ConvNorm,
    stages: [Vec<Block>; 4],
    /// The classifier, from the [features](Self::features) to the logits. Replace it to learn other classes.
    pub fc: Linear,
}

impl ResNet {
    /// A network with random parameters. [`Module::load`] fills it from a checkpoint.
    ///
    /// # Errors
    /// If a size is 0, a stage has over 255 blocks, or the parameters do not fit the device.
    pub fn new(config: &Config, init: &Init) -> Result<Self> {
        config.check()?;
        let stem = ConvNorm::new(3, STEM, 7, 2, init)?;
        let (mut stages, mut channels) = (<[Vec<Block>; 4]>::default(), STEM);
        for (stage, blocks) in stages.iter_mut().enumerate() {
            let width = config.channels[stage];
            let outputs = if config.bottleneck { EXPANSION.saturating_mul(width) } else { width };
            for number in 0..config.layers[stage] {
                let stride = if stage > 0 && number == 0 { 2 } else { 1 };
                blocks.push(Block::new(channels, width, outputs, stride, init)?);
                channels = outputs;
            }
        }
        Ok(Self { stem, stages, fc: Linear::new(channels, config.num_classes, init)? })
    }

    /// Loads a network. It is [folded](Self::fold), and records nothing until it is set to
    /// [train](Module::train).
    ///
    /// # Errors
    /// If a parameter is missing or does not fit the config, or the checkpoint has others.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        let wide = weights.dtype().promote(DType::F32);
        let network = Self::new(config, &Init::new(wide, weights.device(), 0))?;
        network.load(weights.file(), LoadOptions::default())?;
        network.units().try_for_each(|unit| unit.fold_as(weights.dtype()))?;
        network.fc.to_dtype(weights.dtype())?;
        Ok(network)
    }

    /// Folds the batch norms now, which the first pass in eval mode would do otherwise. The
    /// parameters stay as they are.
    ///
    /// # Errors
    /// If the device is out of memory.
    pub fn fold(self) -> Result<Self> {
        self.units().try_for_each(|unit| unit.fold().map(drop))?;
        Ok(self)
    }

    /// What the classifier is given: `[batch, channels]`.
    ///
    /// # Errors
    /// If the images are not `[batch, 3, height, width]`.
    pub fn features(&self, images: &Tensor) -> twinsor::Result<Tensor> {
        self.last_map(images, &mut |_| ())?.mean([-2, -1])
    }

    /// The outputs of the four stages, whose sides are a 4th to a 32nd of the images'.
    ///
    /// # Errors
    /// As for [`features`](Self::features).
    #[doc(alias = "features_only")]
    pub fn feature_maps(&self, images: &Tensor) -> twinsor::Result<Vec<Tensor>> {
        let mut maps = Vec::new();
        self.last_map(images, &mut |map| maps.push(map.clone())).map(|_| maps)
    }

    /// `watch` sees each stage's output.
    fn last_map(&self, images: &Tensor, watch: &mut dyn FnMut(&Tensor)) -> twinsor::Result<Tensor> {
        let x = self.stem.forward(images)?.relu();
        let x = x.max_pool2d(3, MaxPoolOptions::default().stride(2).padding(1))?;
        self.stages.iter().try_fold(x, |x, stage| {
            stage.iter().try_fold(x, |x, block| block.forward(&x)).inspect(|map| watch(map))
        })
    }

    fn units(&self) -> impl Iterator<Item = &ConvNorm> {
        let blocks = self.stages.iter().flatten();
        let units = blocks.flat_map(|block| block.branch.iter().chain(&block.downsample));
        iter::once(&self.stem).chain(units)
    }
}

impl Layer for ResNet {
    fn forward(&self, images: &Tensor) -> twinsor::Result<Tensor> {
        self.fc.forward(&self.features(images)?)
    }
}

impl Module for ResNet {
    fn visit(&self, visitor: &mut Visitor) {
        self.stem.visit("conv1", "bn1", visitor);
        for (number, blocks) in (1..).zip(&self.stages) {
            visitor.part(&format!("layer{number}"), blocks);
        }
        visitor.part("fc", &self.fc);
    }

    fn try_clone(&self) -> Option<Self> {
        Some(self.clone())
    }
}

/// `relu(branch(x) + x)`, where `x` is projected if the branch changes its shape.
#[derive(Clone, Debug)]
struct Block {
    /// There is a ReLU between each two.
    branch: Vec<ConvNorm>,
    downsample: Option<ConvNorm>,
}

impl Block {
    /// It is a bottleneck if it has more `outputs` than its `width`.
    fn new(
        inputs: usize,
        width: usize,
        outputs: usize,
        stride: usize,
        init: &Init,
    ) -> Result<Self> {
        let conv = |from, to, side, stride| ConvNorm::new(from, to, side, stride, init);
        let branch = if outputs > width {
            vec![
                conv(inputs, width, 1, 1)?,
                conv(width, width, 3, stride)?,
                conv(width, outputs, 1, 1)?,
            ]
        } else {
            vec![conv(inputs, width, 3, stride)?, conv(width, outputs, 3, 1)?]
        };
        if let Some(scale) = branch.last().and_then(|last| last.norm.weight.as_ref()) {
            init.reset(scale, Initializer::Constant(BRANCH_SCALE))?;
        }
        let reshapes = stride != 1 || inputs != outputs;
        let downsample = reshapes.then(|| conv(inputs, outputs, 1, stride)).transpose()?;
        Ok(Self { branch, downsample })
    }

    fn forward(&self, x: &Tensor) -> twinsor::Result<Tensor> {
        let mut residual = self.branch[0].forward(x)?;
        for unit in &self.branch[1..] {
            // Assigned first, so that nothing else holds the product when it runs.
            residual = residual.relu();
            residual = unit.forward(&residual)?;
        }
        let shortcut = match &self.downsample {
            Some(projection) => projection.forward(x)?,
            None => x.clone(),
        };
        Ok((residual + shortcut).relu())
    }
}

impl Module for Block {
    fn visit(&self, visitor: &mut Visitor) {
        for (number, unit) in (1..).zip(&self.branch) {
            unit.visit(&format!("conv{number}"), &format!("bn{number}"), visitor);
        }
        if let Some(unit) = &self.downsample {
            unit.visit("downsample.0", "downsample.1", visitor);
        }
    }
}
