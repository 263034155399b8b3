//! Choosing a token from its logits, on the device.

use twinsor::{DType, Generator, Keep, Replacement, Tensor};

use crate::{Error, Result};

/// How the next token is chosen from its logits. As in transformers, the repeat penalty comes first, and then
/// the temperature, top-k, top-p and min-p.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// With none, the likeliest token is taken.
    generator: Option<Generator>,
    temperature: f64,
    top_k: usize,
    top_p: f64,
    min_p: f64,
    repeat_penalty: f64,
}

impl Sampler {
    /// Takes the likeliest token.
    pub fn greedy() -> Self {
        Self {
            generator: None,
            temperature: 1.0,
            top_k: 1,
            top_p: 1.0,
            min_p: 0.0,
            repeat_penalty: 1.0,
        }
    }

    /// Draws among the `top_k` likeliest tokens, which `usize::MAX` makes all, with their logits divided by
    /// `temperature`. The same `seed` repeats the text.
    ///
    /// # Errors
    /// Unless `top_k` and `temperature` are finite and above 0.
    pub fn top_k(top_k: usize, temperature: f64, seed: u64) -> Result<Self> {
        if top_k == 0 || !is_positive(temperature) {
            let fault = format!(
                "top-k and temperature must be finite and above 0, not {top_k} and {temperature}"
            );
            return Err(Error::Input(fault));
        }
        Ok(Self { generator: Some(Generator::new(seed)), temperature, top_k, ..Self::greedy() })
    }

    /// Draws only among the fewest likeliest tokens whose probabilities add up to `top_p`.
    ///
    /// # Errors
    /// Unless it is from 0 to 1.
    pub fn top_p(self, top_p: f64) -> Result<Self> {
        Ok(Self { top_p: probability("top-p", top_p)?, ..self })
    }

    /// Draws only among the tokens that are at least `min_p` times as likely as the likeliest.
    ///
    /// # Errors
    /// Unless it is from 0 to 1.
    pub fn min_p(self, min_p: f64) -> Result<Self> {
        Ok(Self { min_p: probability("min-p", min_p)?, ..self })
    }

    /// Divides the logit of each token that is already in the text by `penalty`, or multiplies a negative one.
    ///
    /// # Errors
    /// Unless it is finite and above 0.
    pub fn repeat_penalty(self, penalty: f64) -> Result<Self> {
        if !is_positive(penalty) {
            return Err(Error::Input(format!(
                "the repeat penalty must be finite and above 0, not {penalty}"
            )));
        }
        Ok(Self { repeat_penalty: penalty, ..self })
    }

    pub(super) fn penalizes(&self) -> bool {
        self.repeat_penalty != 1.0
    }

    /// A token for each row of `logits`: `[batch, 1]`. If it [penalizes](Self::penalizes), `seen` is true at the
    /// tokens of each text.
    pub(super) fn choose(&self, logits: &Tensor, seen: Option<&Tensor>) -> Result<Tensor> {
        let logits = &seen.map_or_else(|| logits.clone(), |seen| self.penalized(logits, seen));
        let Some(generator) = &self.generator else { return Ok(logits.argmax(Keep(-1))?) };
        let (weights, tokens) = self.candidates(logits)?;
        Ok(tokens.gather(-1, &weights.multinomial(1, Replacement::With, generator)?)?)
    }

    fn penalized(&self, logits: &Tensor, seen: &Tensor) -> Tensor {
        let (logits, penalty) = (logits.to_dtype(DType::F32), self.repeat_penalty);
        seen.if_else(logits.lt(0).if_else(&logits * penalty, &logits / penalty), &logits)
    }

    /// The likeliest tokens' weights, of which the first is 1, and those tokens.
    fn candidates(&self, logits: &Tensor) -> Result<(Tensor, Tensor)> {
        let (best, tokens) = logits.topk(logits.size(-1)?.min(self.top_k), -1)?;
        let best = best.to_dtype(DType::F32);
        let mut weights = ((&best - best.narrow(-1, 0, 1)?) / self.temperature).exp();
        // Logits that are not finite must reach the caller's check, and not fail the draw.
        weights = weights.isnan().if_else(1.0, &weights);
        if self.top_p < 1.0 {
            let through = weights.cumsum(-1)?;
            let (before, total) = (&through - &weights, through.select(-1, -1)?.unsqueeze(-1)?);
            weights = (before.lt(total * self.top_p) | before.le(0)).if_else(&weights, 0.0);
        }
        if self.min_p > 0.0 {
            weights = weights.ge(self.min_p).if_else(&weights, 0.0);
        }
        Ok((weights, tokens))
    }
}

fn is_positive(value: f64) -> bool {
    (value as f32).is_normal() && value > 0.0
}

fn probability(name: &str, value: f64) -> Result<f64> {
    let fault = || Error::Input(format!("{name} must be from 0 to 1, not {value}"));
    Some(value).filter(|value| (0.0..=1.0).contains(value)).ok_or_else(fault)
}

#[cfg(test)]
mod tests {
    use twinsor::Device;

    use super::*;

    /// The tokens that can be drawn, where their probabilities are 0.1, 0.4, 0.2 and 0.3.
    fn possible(sampler: &Sampler) -> Result<Vec<i32>> {
        let logits = Tensor::new([[0.1f32, 0.4, 0.2, 0.3]], &Device::cpu())?.log();
        let drawn = sampler.choose(&logits.broadcast_to([500, 4])?, None)?.to_vec::<i32>()?;
        Ok((0..4).filter(|token| drawn.contains(token)).collect())
    }

    #[test]
    fn each_filter_keeps_its_tokens() -> Result<()> {
        let all = |temperature| Sampler::top_k(usize::MAX, temperature, 0);
        assert_eq!(possible(&all(1.0)?)?, [0, 1, 2, 3]);
        assert_eq!(possible(&Sampler::top_k(3, 1.0, 0)?)?, [1, 2, 3]);
        assert_eq!(possible(&all(1.0)?.top_p(0.65)?)?, [1, 3]);
        assert_eq!(possible(&all(1.0)?.top_p(0.75)?)?, [1, 2, 3]);
        assert_eq!(possible(&all(1.0)?.top_p(0.0)?)?, [1]);
        assert_eq!(possible(&all(1.0)?.min_p(0.45)?)?, [1, 2, 3]);
        // Top-p sees what top-k has left, and min-p what the temperature has made.
        assert_eq!(possible(&Sampler::top_k(2, 1.0, 0)?.top_p(0.55)?)?, [1]);
        assert_eq!(possible(&all(0.5)?.min_p(0.45)?)?, [1, 3]);
        Ok(())
    }

    #[test]
    fn a_penalty_lowers_logits_of_either_sign() -> Result<()> {
        let logits = Tensor::new([[3.0f32, 2.0], [-2.0, -3.0], [3.0, 1.0]], &Device::cpu())?;
        let seen = Tensor::new([[true, false]], logits.device())?;
        let chosen = Sampler::greedy().repeat_penalty(2.0)?.choose(&logits, Some(&seen))?;
        assert_eq!(chosen.to_vec::<i32>()?, [1, 1, 0]);
        Ok(())
    }
}
