//! Rotary position embedding (RoPE).

use twinsor_core::dtype::{floating, widened};
use twinsor_core::{bail, ensure};

use crate::{Result, Tensor};

/// Which features [`Tensor::rotary_embedding`] turns together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RotaryPairs {
    /// Features `2i` and `2i + 1`, as in RoFormer and GPT-J.
    Interleaved,
    /// Feature `i` of each half, as in GPT-NeoX and the Llama of `transformers`.
    HalfSplit,
}

/// # Rotary embedding
impl Tensor {
    /// The cosines and the sines for [`rotary_embedding`](Self::rotary_embedding) at these
    /// positions, in f32 unless they are f64. Pair `i` turns by `position / base^(2i / features)`,
    /// so each has this tensor's shape and then `features / 2`. The usual `base` is 10,000.
    ///
    /// # Errors
    /// If `features` is odd, or `base` is not above 0.
    #[doc = example!([1], "x.rotary_tables(4, 100.0)?.1", "[[0.8415 0.0998]]")]
    #[track_caller]
    pub fn rotary_tables(&self, features: usize, base: f64) -> Result<(Self, Self)> {
        let _call = self.enter("rotary_tables")?;
        ensure!(features.is_multiple_of(2), Argument, "{features} features do not make pairs");
        ensure!(base > 0.0, Argument, "the base must be above 0, not {base}");
        let dtype = widened(floating(self.dtype()));
        let pairs = Self::positions(&[features / 2], self.device())?.to_dtype(dtype);
        let frequencies = (pairs * (-2.0 * base.log2() / features as f64)).exp2();
        let angles = self.unsqueeze(-1)?.to_dtype(dtype) * frequencies;
        Ok((angles.cos().checked()?, angles.sin().checked()?))
    }

    /// Turns each pair of features `(a, b)` along the last axis into
    /// `(a * cos - b * sin, b * cos + a * sin)`, rounded once.
    ///
    /// `cos` and `sin` have one element for each pair along their last axis, and the others broadcast
    /// to this tensor's: `[tokens, pairs]` serves `[batch, heads, tokens, features]`. Features after
    /// the first `2 * pairs` stay as they are.
    ///
    /// # Errors
    /// If the tables differ in shape, do not broadcast, or have more pairs than there are.
    ///
    /// ```
    /// # use twinsor::{Device, RotaryPairs, Tensor};
    /// let x = Tensor::new([[1.0f32, 0.0], [1.0, 0.0]], &Device::cpu())?;
    /// let (cos, sin) = Tensor::new([0, 1], x.device())?.rotary_tables(2, 10_000.0)?;
    /// let rotated = x.rotary_embedding(&cos, &sin, RotaryPairs::HalfSplit)?;
    /// assert_eq!(rotated.to_string(), "[[1.     0.    ]\n [0.5403 0.8415]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "rope")]
    #[track_caller]
    pub fn rotary_embedding(&self, cos: &Self, sin: &Self, pairs: RotaryPairs) -> Result<Self> {
        let _call = self.enter_with("rotary_embedding", [cos, sin])?;
        let (shape, cosines, sines) = (self.shape(), cos.shape(), sin.shape());
        ensure!(cosines == sines, Shape, "the cosines are {cosines:?}, but the sines {sines:?}");
        let (features, count) = match (shape.last(), cosines.last()) {
            (Some(&features), Some(&count)) if 2 * count <= features => (features, count),
            _ => bail!(
                Shape,
                "the tables {cosines:?} need one element for each pair of features of {shape:?}"
            ),
        };
        let (split, partner) = match pairs {
            RotaryPairs::Interleaved => ([count, 2], self.rank()),
            RotaryPairs::HalfSplit => ([2, count], self.rank() - 1),
        };
        let table = |table: &Self| {
            table.broadcast_to(&self.shape_ending(1, [count])[..])?.unsqueeze(partner)
        };

        let (front, rest) =
            (self.narrow(-1, 0, 2 * count)?, self.narrow(-1, 2 * count, features - 2 * count)?);
        let rotated = front.reshape(&self.shape_ending(1, split)[..])?.in_full_precision(|x| {
            let other = x.flip(partner)?;
            let other = x.coordinates(partner)?.eq(0).if_else(-&other, &other);
            Ok(x * table(cos)? + other * table(sin)?)
        })?;
        let rotated = rotated.reshaped(front.shape())?;
        if 2 * count == features { Ok(rotated) } else { Self::cat(&[rotated, rest], -1) }
    }
}
