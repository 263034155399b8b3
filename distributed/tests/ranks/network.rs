//! A small classifier of pairs of tokens, and its batches.

use twinsor::nn::{self, Embedding, Init, Layer, Linear, Module};
use twinsor::optim::{AdamW, Optimizer};
use twinsor::{DType, Device, Tensor};
use twinsor_distributed::{DataParallel, Loss, Step, World};

use crate::job::Result;

const TOKENS: usize = 11;
const CLASSES: usize = 3;

pub struct Net {
    pub table: Embedding,
    pub hidden: Linear,
    pub head: Linear,
}

nn::module!(Net { table, hidden, head });

impl Net {
    /// In training mode.
    pub fn new(device: &Device, seed: u64) -> Result<Self> {
        let init = Init::new(DType::F32, device, seed);
        let net = Self {
            table: Embedding::new(TOKENS, 4, &init)?,
            hidden: Linear::new(8, 12, &init)?,
            head: Linear::new(12, CLASSES, &init)?,
        };
        net.train();
        Ok(net)
    }

    pub fn optimizer(&self) -> Result<Optimizer> {
        Ok(Optimizer::new(self.parameters(), AdamW::new(0.02))?)
    }

    pub fn loss(&self, samples: &[Sample]) -> Loss {
        self.loss_with(samples, |hidden| Ok(hidden.clone()))
    }

    /// The loss, with `between` before the head.
    pub fn loss_with(
        &self,
        samples: &[Sample],
        between: impl Fn(&Tensor) -> twinsor::Result<Tensor>,
    ) -> Loss {
        let device = self.head.weight.device();
        let tokens = Tensor::from_slice(
            &Vec::from_iter(samples.iter().flat_map(|it| it.tokens)),
            (.., 2),
            &device,
        )?;
        let labels = Tensor::from_slice(
            &Vec::from_iter(samples.iter().map(|it| it.label)),
            samples.len(),
            &device,
        )?;
        let hidden = self.hidden.forward(&self.table.forward(&tokens)?.flatten(1, -1)?)?.tanh();
        Ok(self.head.forward(&between(&hidden)?)?.cross_entropy(&labels, Default::default())?)
    }

    /// The step of all ranks over `batch`.
    pub fn backward(
        &self,
        world: &World,
        parallel: &mut DataParallel<'_>,
        batch: &[Sample],
    ) -> Result<Step> {
        let own = world.shard().of(batch);
        Ok(parallel.backward(own.len(), || self.loss(own))?)
    }
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub tokens: [i32; 2],
    pub label: i32,
}

/// The whole batch of a step. Some divide evenly among 2 and 4 ranks, some do not, and some leave ranks nothing.
pub fn batch(step: u64) -> Vec<Sample> {
    let sample = |number: usize| {
        let number = number + 17 * step as usize;
        let tokens = [number % TOKENS, number * number / 3 % TOKENS];
        Sample {
            tokens: tokens.map(|it| it as i32),
            label: ((tokens[0] + tokens[1]) % CLASSES) as i32,
        }
    };
    (0..[16, 15, 3, 13, 1][step as usize % 5]).map(sample).collect()
}

/// All the floats of a module's state.
pub fn weights(module: &impl Module) -> Result<Vec<f32>> {
    let mut all = Vec::new();
    for tensor in module.state_dict()?.values() {
        all.extend(tensor.to_device(&Device::cpu())?.to_dtype(DType::F32).to_vec::<f32>()?);
    }
    Ok(all)
}

/// The weights and the losses of one process that takes so many steps on the whole batches.
pub fn reference(device: &Device, steps: u64) -> Result<[Vec<f32>; 2]> {
    let (net, mut losses) = (Net::new(device, 0)?, Vec::new());
    let mut optimizer = net.optimizer()?;
    for step in 0..steps {
        let loss = net.loss(&batch(step))?;
        optimizer.step(&loss.backward()?)?;
        losses.push(loss.to_scalar()?);
    }
    Ok([weights(&net)?, losses])
}
