//! A row of the sweep on seeded inputs, and its check.

use twinsor::{DType, Device, Generator, Tensor};

use super::ops::{self, Call, Op};
use super::row::{Input, Row, Values};
use crate::Result;
use crate::bench::op::positions;
use crate::bench::workload::{Amount, Workload, compare};

pub struct Work {
    row: Row,
    op: Op,
    call: Call,
    inputs: Vec<Tensor>,
    /// That of the first result, if the row goes backward.
    gradient: Option<Tensor>,
    /// The least traffic and arithmetic that a call needs. The second is 0 where it does not count.
    pub bytes: usize,
    pub flops: f64,
}

impl Work {
    pub fn new(row: &Row, device: &Device) -> Result<Self> {
        let (op, generator) = (ops::named(row.op)?, Generator::new(0));
        let inputs = row.inputs.iter().map(|input| draw(input, row.dtype, device, &generator));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let call = (op.prepare)(&inputs, &row.settings)?;
        let results = call(&inputs)?;
        let gradient = row.backward.then(|| results[0].randn_like(&generator)).transpose()?;
        gradient.iter().try_for_each(Tensor::realize)?;

        let passes = if row.backward { 3 } else { 1 };
        let bits = inputs.iter().chain(&results).map(|it| it.numel() * it.dtype().bits());
        let bytes = bits.sum::<usize>() / 8 * passes.min(2);
        let flops = (op.flops)(&inputs, &results[0]) * passes as f64;
        Ok(Self { row: row.clone(), op, call, inputs, gradient, bytes, flops })
    }
}

impl Workload for Work {
    fn run(&self) -> Result<Vec<Tensor>> {
        passes(&self.call, &self.inputs, self.gradient.as_ref())
    }

    /// The reference repeats the first and the last slices along the sampled axes. Of the gradients, it has those of
    /// the inputs that are sampled as the first is.
    fn check(&self, results: &[Tensor]) -> Result<()> {
        let tolerance = |result: &Tensor| match result.dtype() {
            DType::F16 | DType::BF16 => 2e-2,
            dtype if dtype.is_float() => 2e-4,
            _ => 0.0,
        };
        if let Some(residual) = self.op.residual {
            let pairs = residual(&self.inputs, results)?;
            return pairs
                .iter()
                .try_for_each(|[got, right]| compare(got, right, tolerance(got), 0.0));
        }
        let (described, axes) = (&self.row.inputs, &self.row.inputs[0].sampled);
        let inputs =
            self.inputs.iter().zip(described).map(|(input, it)| sample(input, &it.sampled));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let gradient = self.gradient.as_ref().map(|gradient| sample(gradient, axes)).transpose()?;
        let expected =
            passes(&(self.op.prepare)(&inputs, &self.row.settings)?, &inputs, gradient.as_ref())?;

        let leaves = described.iter().filter(|it| self.row.backward && it.values == Values::Any);
        let of_gradients: Vec<_> = leaves.map(|it| &it.sampled).collect();
        let all = std::iter::repeat_n(axes, results.len() - of_gradients.len()).chain(of_gradients);
        for ((result, expected), own) in results.iter().zip(&expected).zip(all) {
            if own.len() == axes.len() {
                compare(&sample(result, own)?, expected, tolerance(result), 0.0)?;
            }
        }
        Ok(())
    }

    fn amount(&self) -> Amount {
        Amount::Bytes(self.bytes)
    }
}

/// The results; or with a `gradient`, the first and then the gradients of the inputs that are any floats.
fn passes(call: &Call, inputs: &[Tensor], gradient: Option<&Tensor>) -> Result<Vec<Tensor>> {
    let Some(gradient) = gradient else { return Ok(call(inputs)?) };
    let leaf = |input: &Tensor| {
        if input.dtype().is_float() { input.detach().requires_grad() } else { input.clone() }
    };
    let leaves: Vec<_> = inputs.iter().map(leaf).collect();
    let result = call(&leaves)?.swap_remove(0);
    result.realize()?;
    let gradients = result.backward_with(gradient)?;
    let found = leaves.iter().filter_map(|leaf| gradients.get(leaf).cloned());
    Ok([result.detach()].into_iter().chain(found).collect())
}

fn draw(input: &Input, dtype: DType, device: &Device, generator: &Generator) -> Result<Tensor> {
    let shape = &input.shape[..];
    let normal = || Tensor::randn(shape, dtype, device, generator);
    let drawn = match input.values {
        Values::Any if dtype.is_float() => normal()?,
        Values::Any => {
            Tensor::randint(0..1 << dtype.bits().min(31), shape, DType::I32, device, generator)?
                .to_dtype(dtype)
        }
        Values::Indices(below) => {
            Tensor::randint(0..below as i64, shape, DType::I32, device, generator)?
        }
        Values::Positive => Tensor::rand(shape, dtype, device, generator)? + 0.5,
        Values::PositiveDefinite => {
            let (root, order) = (normal()?, shape[shape.len() - 1]);
            root.matmul(&root.t()?)? / order + Tensor::eye(order, order, dtype, device)?
        }
    };
    drawn.realize()?;
    Ok(drawn)
}

/// The first and the last slices along `axes`, on the host.
fn sample(tensor: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let mut part = tensor.clone();
    for &axis in axes {
        part = part.index_select(
            axis,
            &Tensor::new(&positions(tensor.size(axis)?, 2)[..], tensor.device())?,
        )?;
    }
    Ok(part.to_device(&Device::cpu())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_has_an_op() -> Result<()> {
        Row::all()?.iter().try_for_each(|row| ops::named(row.op).map(drop))
    }

    #[test]
    fn the_checks_can_fail() -> Result<()> {
        for line in [
            "batch_norm f32 b 3x*4x5x5 *4 *4",
            "sort f32 f *3x50 | 1",
            "eigh f32 f 9x9:definite",
            "qr f32 f 9x4",
            "svd f32 f 9x4",
        ] {
            let work = Work::new(&Row::parse(line).ok_or(line)?[0], &Device::cpu())?;
            let results = work.run()?;
            work.check(&results)?;
            for (which, result) in results.iter().enumerate() {
                let mut spoiled = results.clone();
                spoiled[which] = result * 2;
                assert!(
                    work.check(&spoiled).is_err(),
                    "{line}: result {which} passed though spoiled"
                );
            }
        }
        Ok(())
    }
}
