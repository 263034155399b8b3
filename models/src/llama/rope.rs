//! Rotary position embedding, with the ways of stretching it over a longer context.

use std::f64::consts::TAU;

use twinsor::{DType, Tensor};

use crate::settings::{Settings, wrong};
use crate::{Error, Result};

/// How fast each pair of a head's features turns.
#[derive(Clone, Debug)]
pub(super) struct Rope {
    theta: f64,
    scaling: Scaling,
    /// What each pair's frequency is divided by, which is how a GGUF file holds Llama 3's scaling.
    pub divisors: Vec<f32>,
}

#[derive(Clone, Debug)]
enum Scaling {
    None,
    Linear {
        factor: f64,
    },
    /// A pair is slowed if it turns fewer than `turns[0]` times in the `original` context, and not if more than
    /// `turns[1]`.
    Llama3 {
        factor: f64,
        original: f64,
        turns: [f64; 2],
    },
    /// Peng et al. (2023): the same with another ramp, and with cosines and sines of this `magnitude`.
    Yarn {
        factor: f64,
        original: f64,
        turns: [f64; 2],
        truncate: bool,
        magnitude: f64,
    },
}

impl Rope {
    pub fn plain(theta: f64) -> Self {
        Self { theta, scaling: Scaling::None, divisors: Vec::new() }
    }

    /// Reads `rope_parameters`, or what transformers called `rope_scaling` before its version 5.
    pub fn read(settings: &Settings, theta: f64, context: usize) -> Result<Self> {
        let theta = positive(settings, "rope_theta", Some(theta))?;
        let is_given = |key: &&str| settings.0.get(*key).is_some_and(|value| !value.is_null());
        let Some(key) = ["rope_scaling", "rope_parameters"].into_iter().find(is_given) else {
            return Ok(Self::plain(theta));
        };
        Self::of(&settings.get(key)?, theta, context)
            .map_err(|cause| Error::Config(format!("in `{key}`, {cause}")))
    }

    fn of(own: &Settings, theta: f64, context: usize) -> Result<Self> {
        const ORIGINAL: &str = "original_max_position_embeddings";
        let number = |key, default| positive(own, key, default);
        let kind: String = own.or("rope_type", own.or("type", "default".into())?)?;
        let (scaling, keys): (_, &[&str]) = match &*kind {
            "default" => (Scaling::None, &[]),
            "linear" => {
                (Scaling::Linear { factor: number("factor", None)? }, &["factor", ORIGINAL])
            }
            "llama3" => {
                let turns = [number("low_freq_factor", None)?, number("high_freq_factor", None)?];
                let (factor, original) = (number("factor", None)?, number(ORIGINAL, None)?);
                (
                    Scaling::Llama3 { factor, original, turns },
                    &["factor", ORIGINAL, "low_freq_factor", "high_freq_factor"],
                )
            }
            "yarn" => {
                let (factor, original) =
                    (number("factor", None)?, number(ORIGINAL, Some(context as f64))?);
                let turns = [number("beta_slow", Some(1.0))?, number("beta_fast", Some(32.0))?];
                let magnitude = number("attention_factor", Some(1.0 + 0.1 * factor.max(1.0).ln()))?;
                let scaling = Scaling::Yarn {
                    factor,
                    original,
                    turns,
                    truncate: own.or("truncate", true)?,
                    magnitude,
                };
                (
                    scaling,
                    &["factor", ORIGINAL, "beta_slow", "beta_fast", "attention_factor", "truncate"],
                )
            }
            _ => {
                return Err(wrong(
                    "rope_type",
                    format_args!("`{kind:.80}`"),
                    "only linear, llama3 and yarn are implemented",
                ));
            }
        };
        own.require("partial_rotary_factor", 1.0, "all of a head's features must turn")?;
        let usual = ["rope_type", "type", "rope_theta", "partial_rotary_factor"];
        let is_unknown = |key: &str| !usual.contains(&key) && !keys.contains(&key);
        if let Some((key, value)) =
            own.0.iter().find(|(key, value)| is_unknown(key) && !value.is_null())
        {
            return Err(wrong(
                key,
                format_args!("{:.80}", value.to_string()),
                "that is not implemented",
            ));
        }
        Ok(Self { scaling, ..Self::plain(number("rope_theta", Some(theta))?) })
    }

    /// The angle by which each pair of `features` turns from one position to the next.
    pub fn frequencies(&self, features: usize) -> Vec<f32> {
        let frequency = |pair: usize| {
            let plain = self.theta.powf(-2.0 * pair as f64 / features as f64);
            let ramp = |at: f64, [low, high]: [f64; 2]| {
                ((at - low) / (high - low).max(1e-3)).clamp(0.0, 1.0)
            };
            // The factor, and the share of it that this pair takes.
            let (factor, share) = match self.scaling {
                Scaling::None => (1.0, 0.0),
                Scaling::Linear { factor } => (factor, 1.0),
                Scaling::Llama3 { factor, original, turns } => {
                    (factor, 1.0 - ramp(original * plain / TAU, turns))
                }
                Scaling::Yarn { factor, original, turns, truncate, .. } => {
                    let [last, first] = turns.map(|turns| {
                        features as f64 / 2.0 * (original / turns / TAU).log(self.theta)
                    });
                    let [first, last] =
                        if truncate { [first.floor(), last.ceil()] } else { [first, last] };
                    (factor, ramp(pair as f64, [first.max(0.0), last.min(features as f64 - 1.0)]))
                }
            };
            (plain * (1.0 - share + share / factor)) as f32
                / self.divisors.get(pair).unwrap_or(&1.0)
        };
        (0..features / 2).map(frequency).collect()
    }

    /// The rotation of tokens at `positions`, which are `[batch, tokens]`, by those `frequencies`.
    pub fn at(&self, positions: &Tensor, frequencies: &Tensor) -> Result<Rotation> {
        let (batch, tokens, pairs) = (positions.size(0)?, positions.size(1)?, frequencies.numel());
        let angles =
            positions.to_dtype(DType::F32).reshape([batch, tokens, 1, 1, 1])? * frequencies;
        let angles = angles.broadcast_to([batch, tokens, 1, 2, pairs])?;
        let magnitude =
            if let Scaling::Yarn { magnitude, .. } = self.scaling { magnitude } else { 1.0 };
        let signs = Tensor::arange(-1, 2, 2, DType::F32, positions.device())?.unsqueeze(1)?;
        let (cos, sin) = (angles.cos() * magnitude, angles.sin() * (signs * magnitude));
        Tensor::realize_all(&[&cos, &sin])?;
        Ok(Rotation { cos, sin })
    }
}

/// A setting that is a finite number above 0.
fn positive(settings: &Settings, key: &str, default: Option<f64>) -> Result<f64> {
    match settings.or::<Option<f64>>(key, None)?.or(default) {
        Some(value) if value > 0.0 && value.is_finite() => Ok(value),
        Some(value) => Err(wrong(key, value, "it must be finite and above 0")),
        None => Err(Error::Config(format!("`{key}` is missing"))),
    }
}

/// The tables of one pass, which every layer uses: `[batch, tokens, 1, 2, pairs]`. The sines of the first
/// half are negated.
#[derive(Clone)]
pub(super) struct Rotation {
    cos: Tensor,
    sin: Tensor,
}

impl Rotation {
    /// Turns the heads of `x`, which is `[batch, tokens, heads, features]`, up to the number `end`. So queries and
    /// keys take one launch, and stay beside their values.
    pub fn apply(&self, x: &Tensor, end: usize) -> twinsor::Result<Tensor> {
        let halves = x.unflatten(3, [2, x.size(3)? / 2])?;
        let turned = (&halves * &self.cos + halves.flip(3)? * &self.sin).to_dtype(x.dtype());
        let heads = Tensor::arange(0, x.size(2)?, 1, DType::I32, x.device())?.reshape([
            x.size(2)?,
            1,
            1,
        ])?;
        heads.lt(end).if_else(turned, halves).flatten(3, 4)
    }
}
