//! timm's `config.json` of a ResNet.

use serde::Deserialize;

use crate::settings::{Settings, check_sizes, wrong};
use crate::{Error, Result};

/// The most blocks in a stage. Parameters are lazy, so no device would refuse an absurd number.
const MOST_BLOCKS: usize = 255;

/// The shape of a ResNet. It is read from timm's `config.json`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Settings")]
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

    /// Checks the fields that a program can change.
    pub(super) fn check(&self) -> Result<()> {
        if self.layers.iter().any(|&count| count > MOST_BLOCKS) {
            let fault = format!("a stage has {MOST_BLOCKS} blocks at most");
            return Err(wrong("layers", format_args!("{:?}", self.layers), &fault));
        }
        check_sizes(&self.layers.map(|count| ("layers", count)))?;
        check_sizes(&self.channels.map(|count| ("channels", count)))?;
        check_sizes(&[("num_classes", self.num_classes)])
    }
}

impl TryFrom<Settings> for Config {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        // This is what transformers writes for a model that it runs through timm.
        settings.require("model_type", "timm_wrapper", "only timm's ResNets are supported")?;
        let architecture: String = settings.get("architecture")?;
        let Some(depth) = architecture.strip_prefix("resnet").and_then(|x| x.parse().ok()) else {
            return Err(Error::Config(format!(
                "by its `architecture`, the model is a `{architecture}`, not a plain ResNet"
            )));
        };
        let usual = Self::with_depth(depth)
            .map_err(|cause| wrong("architecture", architecture, &cause.to_string()))?;
        settings.require("global_pool", "avg", "only `avg` is supported")?;

        let arguments = settings.or::<Option<Settings>>("model_args", None)?.unwrap_or_default();
        if let Some(key) =
            arguments.0.keys().find(|key| !["layers", "channels"].contains(&&key[..]))
        {
            let fault =
                format!("`model_args` has `{key}`, but only `layers` and `channels` are supported");
            return Err(Error::Config(fault));
        }
        let config = Self {
            layers: arguments.or("layers", usual.layers)?,
            channels: arguments.or("channels", usual.channels)?,
            num_classes: settings.get("num_classes")?,
            ..usual
        };
        config.check()?;
        Ok(config)
    }
}
