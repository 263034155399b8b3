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

use std::f64::consts::SQRT_2;
use std::iter;

use serde::Deserialize;
use twinsor::nn::{
    BatchNorm, Conv2d, Fan, Init, Initializer, Layer, Linear, LoadOptions, Module, Visitor,
};
use twinsor::{ConvOptions, DType, MaxPoolOptions, Tensor};

use crate::{Error, Result, Weights};

/// The channels that the first convolution makes.
const STEM: usize = 64;
/// How many times wider a bottleneck block is at its ends than in its middle.
const EXPANSION: usize = 4;
/// The most blocks in a stage. Parameters are lazy, so no device would refuse an absurd number.
const MOST_BLOCKS: usize = 255;
/// The scale that each residual branch starts at. A deep network's activations then stay within
/// f16 even before its batch norms have learned any statistics.
const BRANCH_SCALE: f64 = 0.25;

/// The shape of a ResNet. It is read from timm's `config.json`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "TimmConfig")]
#[non_exhaustive]
pub struct Config {
    /// Whether a block has three convolutions, the middle one narrow, instead of two.
    pub bottleneck: bool,
    /// The blocks in each stage.
    pub layers: [usize; 4],
    /// The channels inside each stage's blocks.
    pub channels: [usize; 4],
    /// How many logits there are.
    pub num_classes: usize,
}

impl Config {
    /// The paper's network of 18, 34, 50, 101 or 152 layers, for ImageNet's 1,000 classes.
    ///
    /// # Errors
    /// For any other `depth`.
    pub fn with_depth(depth: usize) -> Result<Self> {
        let layers = match depth {
            18 => [2, 2, 2, 2],
            34 | 50 => [3, 4, 6, 3],
            101 => [3, 4, 23, 3],
            152 => [3, 8, 36, 3],
            _ => {
                let fault = format!("a ResNet has 18, 34, 50, 101 or 152 layers, not {depth}");
                return Err(Error::Config(fault));
            }
        };
        let channels = [64, 128, 256, 512];
        Ok(Self { bottleneck: depth >= 50, layers, channels, num_classes: 1000 })
    }
}

#[derive(Deserialize)]
struct TimmConfig {
    architecture: String,
    num_classes: usize,
    #[serde(default)]
    model_args: TimmArguments,
}

/// Any other argument would make a network that is not ours.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct TimmArguments {
    layers: Option<[usize; 4]>,
    channels: Option<[usize; 4]>,
}

impl TryFrom<TimmConfig> for Config {
    type Error = Error;

    fn try_from(TimmConfig { architecture, num_classes, model_args }: TimmConfig) -> Result<Self> {
        let depth = architecture.strip_prefix("resnet").and_then(|depth| depth.parse().ok());
        let other =
            || Error::Config(format!("the model is a `{architecture}`, not a plain ResNet"));
        let usual = Self::with_depth(depth.ok_or_else(other)?)?;
        let layers = model_args.layers.unwrap_or(usual.layers);
        let channels = model_args.channels.unwrap_or(usual.channels);
        Ok(Self { layers, channels, num_classes, ..usual })
    }
}

/// The classifier. As a [`Layer`], it takes normalised images, `[batch, 3, height, width]`, and gives
/// logits, `[batch, num_classes]`.
#[derive(Clone, Debug)]
pub struct ResNet {
    stem: ConvNorm,
    stages: [Vec<Block>; 4],
    fc: Linear,
}

impl ResNet {
    /// A network with random parameters and all its batch norms, which can be trained.
    /// [`Module::load`] fills it from a checkpoint.
    ///
    /// # Errors
    /// If a stage has over 255 blocks, or the parameters do not fit the device.
    pub fn new(config: &Config, init: &Init) -> Result<Self> {
        if let Some(count) = config.layers.iter().find(|&&count| count > MOST_BLOCKS) {
            let fault = format!("a stage has {MOST_BLOCKS} blocks at most, not {count}");
            return Err(Error::Config(fault));
        }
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

    /// Loads a network for inference: it is [folded](Self::fold).
    ///
    /// # Errors
    /// If a parameter is missing or does not fit the config, or the checkpoint has others.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        // Variances can lie outside f16, so the network is narrowed only when they are gone.
        let wide = weights.dtype().promote(DType::F32);
        let network = Self::new(config, &Init::new(wide, weights.device(), 0))?;
        weights.fill(&network, LoadOptions::default())?;
        let folded = network.fold()?;
        folded.to_dtype(weights.dtype())?;
        Ok(folded)
    }

    /// The same network for inference, with each batch norm folded into the convolution before it.
    /// A convolution, its bias, the shortcut and the ReLU are then one kernel.
    ///
    /// # Errors
    /// If the device is out of memory.
    pub fn fold(mut self) -> Result<Self> {
        let blocks = self.stages.iter_mut().flatten();
        let units = blocks.flat_map(|block| block.branch.iter_mut().chain(&mut block.downsample));
        for unit in iter::once(&mut self.stem).chain(units) {
            if let Some(norm) = unit.norm.take() {
                unit.conv = unit.conv.fold(&norm)?;
            }
        }
        Ok(self)
    }
}

impl Layer for ResNet {
    fn forward(&self, images: &Tensor) -> twinsor::Result<Tensor> {
        let x = self.stem.forward(images)?.relu();
        let x = x.max_pool2d(3, MaxPoolOptions::default().stride(2).padding(1))?;
        let x = self.stages.iter().flatten().try_fold(x, |x, block| block.forward(&x))?;
        self.fc.forward(&x.mean([-2, -1])?)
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
        if let Some(scale) = branch.last().and_then(|last| last.norm.as_ref()?.weight.as_ref()) {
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

/// A convolution that is padded to keep the size, and its batch norm until that is folded into it.
#[derive(Clone, Debug)]
struct ConvNorm {
    conv: Conv2d,
    norm: Option<BatchNorm>,
}

impl ConvNorm {
    fn new(inputs: usize, outputs: usize, side: usize, stride: usize, init: &Init) -> Result<Self> {
        let options = ConvOptions::default().stride(stride).padding(side / 2);
        let conv = Conv2d::new(inputs, outputs, side, options, init)?.without_bias();
        init.reset(&conv.weight, Initializer::KaimingNormal { fan: Fan::In, gain: SQRT_2 })?;
        Ok(Self { conv, norm: Some(BatchNorm::new(outputs, init)?) })
    }

    fn forward(&self, x: &Tensor) -> twinsor::Result<Tensor> {
        let convolved = self.conv.forward(x)?;
        match &self.norm {
            Some(norm) => norm.forward(&convolved),
            None => Ok(convolved),
        }
    }

    /// Checkpoints name the two side by side, not under a name of the pair's.
    fn visit(&self, conv: &str, norm: &str, visitor: &mut Visitor) {
        visitor.part(conv, &self.conv);
        visitor.part(norm, &self.norm);
    }
}
