//! Whole networks with seeded random parameters. `scripts/speed/networks.py` has PyTorch's.
//!
//! A check moves the network to the built-in CPU, and repeats a part of the work there.

mod decode;
mod infer;
mod llama;
mod train;

use twinsor::BlockFormat::{Q4_0, Q4_K, Q8_0};
use twinsor::nn::Module;
use twinsor::{DType, Device, Generator, Tensor};
use twinsor_models::llama::Config;
use twinsor_models::{bert, gpt2, resnet};

use self::decode::Decode;
use self::infer::{classify, encode};
use self::llama::{Pass, Timed, eight_billion};
use self::train::{Network, Train};
use super::{Row, Work, ops};
use crate::Result;

const MINILM: Row = Row {
    name: "minilm-b1",
    dtype: DType::F32,
    sizes: &[1, 128],
    cpu_sizes: &[1, 128],
    work: Work::Workload(|sizes, dtype, device| {
        encode(&bert::Config::minilm(), sizes, dtype, device)
    }),
};

const RESNET50: Row = Row {
    name: "resnet50-b32",
    dtype: DType::F32,
    sizes: &[32, 224],
    cpu_sizes: &[32, 32],
    work: Work::Workload(|sizes, dtype, device| {
        classify(&resnet::Config::with_depth(50)?, sizes, dtype, device)
    }),
};

pub const ROWS: &[Row] = &[
    Row {
        name: "gpt2-decode",
        dtype: DType::F32,
        sizes: &[16, 128],
        cpu_sizes: &[4, 8],
        work: Work::Workload(|sizes, dtype, device| {
            Decode::set_up(&gpt2::Config::default(), sizes, dtype, device)
        }),
    },
    MINILM,
    Row { name: "minilm-b64", sizes: &[64, 128], cpu_sizes: &[64, 8], ..MINILM },
    Row { name: "resnet50-b1", sizes: &[1, 224], cpu_sizes: &[1, 112], ..RESNET50 },
    RESNET50,
    Row { name: "resnet50-b32-f16", dtype: DType::F16, ..RESNET50 },
    Row {
        name: "resnet18-train",
        dtype: DType::F32,
        sizes: &[32, 224],
        cpu_sizes: &[4, 64],
        work: Work::Workload(|sizes, dtype, device| {
            Train::set_up(Network::ResNet(resnet::Config::with_depth(18)?), sizes, dtype, device)
        }),
    },
];

/// A row of `$config` with weights in `$format`, which times `$timed`.
macro_rules! llama {
    ($name:literal, $config:expr, $format:expr, $dtype:ident, $timed:ident, $sizes:expr, $cpu_sizes:expr) => {
        Row {
            name: $name,
            dtype: DType::$dtype,
            sizes: &$sizes,
            cpu_sizes: &$cpu_sizes,
            work: Work::Workload(|sizes, dtype, device| {
                Pass::set_up(($config, $format, Timed::$timed), sizes, dtype, device)
            }),
        }
    };
}

const TRAIN_GPT2: Row = Row {
    name: "train-gpt2-bf16",
    dtype: DType::BF16,
    sizes: &[8, 1024],
    cpu_sizes: &[1, 64],
    work: Work::Workload(|sizes, dtype, device| {
        Train::set_up(Network::Gpt2(gpt2::Config::default()), sizes, dtype, device)
    }),
};

/// Most of these take gigabytes, and so they run only when they are asked for.
pub const LARGE_ROWS: &[Row] = &[
    TRAIN_GPT2,
    Row { name: "train-gpt2-f32", dtype: DType::F32, ..TRAIN_GPT2 },
    Row {
        name: "train-lstm",
        dtype: DType::F32,
        sizes: &[64, 100, 512],
        cpu_sizes: &[16, 20, 256],
        work: Work::Workload(|sizes, dtype, device| {
            Train::set_up(Network::Lstm, sizes, dtype, device)
        }),
    },
    Row {
        name: "train-mlp",
        dtype: DType::F32,
        sizes: &[128, 512],
        cpu_sizes: &[128, 512],
        work: Work::Workload(|sizes, dtype, device| {
            Train::set_up(Network::Mlp, sizes, dtype, device)
        }),
    },
    Row::of_op(&ops::ATTENTION_BACKWARD),
    llama!("llama-8b-q4_0", eight_billion(), Some(Q4_0), F16, Steps, [1, 1, 128], [1, 1, 4]),
    llama!("llama-8b-q4_k", eight_billion(), Some(Q4_K), F16, Steps, [1, 1, 128], [1, 1, 4]),
    llama!("llama-8b-prompt", eight_billion(), Some(Q4_K), F16, Prompt, [1, 2048], [1, 32]),
    llama!("llama-1b-f16", Config::default(), None, F16, Steps, [1, 1, 128], [1, 1, 4]),
    llama!("llama-1b-q8_0", Config::default(), Some(Q8_0), F16, Steps, [1, 1, 128], [1, 1, 4]),
    llama!("llama-1b-q4_k", Config::default(), Some(Q4_K), F16, Steps, [1, 1, 128], [1, 1, 4]),
    llama!("llama-1b-batch", Config::default(), None, BF16, Steps, [16, 128, 32], [16, 4, 2]),
    llama!("llama-1b-long", Config::default(), None, BF16, Steps, [1, 16_384, 32], [1, 64, 2]),
];

/// The error allowed in a network's results, as a fraction of the largest.
fn tolerance(dtype: DType) -> f64 {
    if dtype.bits() == 16 { 1e-2 } else { 1e-4 }
}

/// Draws a new network's parameters now, so that its first call does not.
fn realize(network: &impl Module) -> Result<()> {
    let mut plain =
        network.parameters().into_iter().filter(|parameter| parameter.quantized().is_none());
    Ok(plain.try_for_each(|parameter| parameter.get().realize())?)
}

/// Tokens or labels.
fn random_below(count: usize, shape: &[usize], device: &Device) -> Result<Tensor> {
    let drawn = Tensor::randint(0..count as i64, shape, DType::I32, device, &Generator::new(1))?;
    drawn.realize()?;
    Ok(drawn)
}

/// `sizes` are the batch and the side.
fn random_images(sizes: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let shape = [sizes[0], 3, sizes[1], sizes[1]];
    let images = Tensor::randn(shape, dtype, device, &Generator::new(2))?;
    images.realize()?;
    Ok(images)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::workload::{SetUp, assert_check_can_fail};

    fn small_resnet(depth: usize) -> Result<resnet::Config> {
        let mut config = resnet::Config::with_depth(depth)?;
        (config.layers, config.channels, config.num_classes) = ([1; 4], [4; 4], 10);
        Ok(config)
    }

    fn small_llama() -> Config {
        let mut config = Config::default();
        (config.vocab_size, config.hidden_size, config.intermediate_size) = (500, 32, 32);
        (config.num_hidden_layers, config.head_dim) = (1, 2);
        config
    }

    #[test]
    fn every_check_notices_wrong_results() -> Result<()> {
        let decode: SetUp = |sizes, dtype, device| {
            let mut config = gpt2::Config::default();
            (config.vocab_size, config.n_embd, config.n_layer) = (50, 24, 2);
            Decode::set_up(&config, sizes, dtype, device)
        };
        let encode: SetUp = |sizes, dtype, device| {
            let mut config = bert::Config::minilm();
            (config.vocab_size, config.hidden_size, config.intermediate_size) = (50, 24, 30);
            encode(&config, sizes, dtype, device)
        };
        let classify: SetUp =
            |sizes, dtype, device| classify(&small_resnet(50)?, sizes, dtype, device);
        let train: SetUp = |sizes, dtype, device| {
            Train::set_up(Network::ResNet(small_resnet(18)?), sizes, dtype, device)
        };
        let language: SetUp = |sizes, dtype, device| {
            let mut config = gpt2::Config::default();
            (config.vocab_size, config.n_embd, config.n_layer) = (50, 24, 1);
            Train::set_up(Network::Gpt2(config), sizes, dtype, device)
        };
        let recurrent: SetUp =
            |sizes, dtype, device| Train::set_up(Network::Lstm, sizes, dtype, device);
        assert_check_can_fail(language, &[3, 9], DType::BF16)?;
        assert_check_can_fail(recurrent, &[3, 9, 4], DType::F32)?;
        let steps: SetUp = |sizes, dtype, device| {
            Pass::set_up((small_llama(), Some(Q4_0), Timed::Steps), sizes, dtype, device)
        };
        let prompt: SetUp = |sizes, dtype, device| {
            Pass::set_up((small_llama(), None, Timed::Prompt), sizes, dtype, device)
        };
        assert_check_can_fail(steps, &[2, 3, 4], DType::F16)?;
        assert_check_can_fail(prompt, &[2, 5], DType::F32)?;
        assert_check_can_fail(decode, &[3, 5], DType::F32)?;
        assert_check_can_fail(encode, &[3, 5], DType::F32)?;
        assert_check_can_fail(classify, &[3, 16], DType::F32)?;
        assert_check_can_fail(classify, &[3, 16], DType::F16)?;
        assert_check_can_fail(train, &[3, 40], DType::F32)
    }
}
