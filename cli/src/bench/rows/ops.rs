//! Single ops. `scripts/speed/ops.py` has the same rows for PyTorch and NumPy.

use twinsor::{
    AttentionOptions, Causal, ConvOptions, CrossEntropyOptions, DType, Gradients, Keep, Order,
    Reduction, Tensor,
};

use crate::bench::op::{Job, OpRow};

/// A job with one result.
macro_rules! compute {
    (|$inputs:ident| $result:expr) => {
        Job::Compute(|$inputs| Ok(vec![$result]))
    };
}

fn product(sizes: &[usize]) -> f64 {
    sizes.iter().map(|&size| size as f64).product()
}

const MATMUL: OpRow = OpRow {
    name: "matmul-f32",
    job: compute!(|x| x[0].matmul(&x[1])?),
    dtype: DType::F32,
    axes: "mkn",
    sizes: &[4096; 3],
    cpu_sizes: &[1024; 3],
    inputs: &["mk", "kn"],
    output: "mn",
    sampled: ("mn", 48),
    flops: Some(|sizes| 2.0 * product(sizes)),
};

const MATVEC: OpRow = OpRow {
    name: "matvec",
    sizes: &[1, 8192, 8192],
    cpu_sizes: &[1, 4096, 4096],
    flops: None,
    ..MATMUL
};

const CONV: OpRow = OpRow {
    name: "conv-f32",
    job: compute!(|x| {
        let same_size = ConvOptions::default().padding(x[1].size(-1)? / 2);
        x[0].conv2d(&x[1], None, same_size)?
    }),
    dtype: DType::F32,
    axes: "bchwfk",
    sizes: &[32, 128, 56, 56, 128, 3],
    cpu_sizes: &[2, 128, 56, 56, 128, 3],
    inputs: &["bchw", "fckk"],
    output: "bfhw",
    sampled: ("bf", 6),
    flops: Some(|sizes| 2.0 * product(sizes) * sizes[5] as f64),
};

const ATTENTION: OpRow = OpRow {
    name: "attention-f32",
    job: compute!(|x| {
        let causal = AttentionOptions::default().causal(Causal::TopLeft);
        x[0].scaled_dot_product_attention(&x[1], &x[2], causal)?
    }),
    dtype: DType::F32,
    axes: "bhld",
    sizes: &[8, 16, 2048, 64],
    cpu_sizes: &[1, 4, 1024, 64],
    inputs: &["bhld"; 3],
    output: "bhld",
    sampled: ("bh", 2),
    // Two products, of which the mask leaves half.
    flops: Some(|sizes| 2.0 * product(sizes) * sizes[2] as f64),
};

pub const ATTENTION_BACKWARD: OpRow = OpRow {
    name: "train-attention",
    job: Job::Compute(attention_backward),
    dtype: DType::BF16,
    inputs: &["bhld"; 4],
    // The backward pass has five products more.
    flops: Some(|sizes| 7.0 * product(sizes) * sizes[2] as f64),
    ..ATTENTION
};

/// A row that takes one matrix, and treats each of its rows alone.
const fn rowwise(name: &'static str, output: &'static str, job: Job) -> OpRow {
    OpRow {
        name,
        job,
        dtype: DType::F32,
        axes: "mn",
        sizes: &[8192; 2],
        cpu_sizes: &[4096; 2],
        inputs: &["mn"],
        output,
        sampled: ("m", 32),
        flops: None,
    }
}

const fn vector(name: &'static str, job: Job) -> OpRow {
    OpRow {
        axes: "n",
        sizes: &[1 << 26],
        cpu_sizes: &[1 << 24],
        inputs: &["n"],
        sampled: ("n", 1024),
        ..rowwise(name, "n", job)
    }
}

/// The gradient of the logits. Each row's class is made of a random number.
fn cross_entropy_backward(x: &[Tensor]) -> twinsor::Result<Vec<Tensor>> {
    let logits = x[0].detach().requires_grad();
    let classes = (x[1].to_dtype(DType::F32).abs() * 65536.0).to_dtype(DType::I32);
    let options = CrossEntropyOptions::default().reduction(Reduction::Sum);
    let loss = logits.cross_entropy(&(classes % logits.size(1)?), options)?;
    loss.realize()?;
    Ok(gradient_of(&logits, &loss.backward()?))
}

/// The gradient of the input. The output and the gradients of the weight and the bias are found too.
fn layer_norm_backward(x: &[Tensor]) -> twinsor::Result<Vec<Tensor>> {
    let [input, weight, bias] = [0, 1, 2].map(|number| x[number].detach().requires_grad());
    let output = input.layer_norm(weight.shape(), Some(&weight), Some(&bias), 1e-5)?;
    output.realize()?;
    Ok(gradient_of(&input, &output.backward_with(&x[3])?))
}

/// The gradients of the query, the key and the value. The output is found too.
fn attention_backward(x: &[Tensor]) -> twinsor::Result<Vec<Tensor>> {
    let [query, key, value] = [0, 1, 2].map(|number| x[number].detach().requires_grad());
    let causal = AttentionOptions::default().causal(Causal::TopLeft);
    let output = query.scaled_dot_product_attention(&key, &value, causal)?;
    Ok(output.backward_with(&x[3])?.values().cloned().collect())
}

fn gradient_of(leaf: &Tensor, gradients: &Gradients) -> Vec<Tensor> {
    gradients.get(leaf).cloned().into_iter().collect()
}

const ADD: Job = compute!(|x| &x[0] + &x[1]);

pub const ROWS: &[OpRow] = &[
    MATMUL,
    OpRow {
        name: "matmul-f32-odd",
        sizes: &[4095, 4097, 4093],
        cpu_sizes: &[1023, 1025, 1021],
        ..MATMUL
    },
    OpRow {
        name: "matmul-f32-batched",
        axes: "bmkn",
        sizes: &[128, 512, 64, 512],
        cpu_sizes: &[16, 512, 64, 512],
        inputs: &["bmk", "bkn"],
        output: "bmn",
        sampled: ("bmn", 16),
        ..MATMUL
    },
    OpRow { name: "matmul-f16", dtype: DType::F16, ..MATMUL },
    OpRow { name: "matmul-bf16", dtype: DType::BF16, ..MATMUL },
    OpRow { name: "matmul-tf32", ..MATMUL },
    MATVEC,
    OpRow {
        name: "matvec-transposed",
        job: compute!(|x| x[0].matmul(&x[1].transpose(0, 1)?)?),
        inputs: &["mk", "nk"],
        ..MATVEC
    },
    OpRow { inputs: &["mn", "mn"], ..rowwise("add", "mn", ADD) },
    OpRow { sampled: ("", 0), ..rowwise("sum", "", compute!(|x| x[0].sum(..)?)) },
    OpRow { sampled: ("n", 32), ..rowwise("sum-axis0", "n", compute!(|x| x[0].sum(0)?)) },
    OpRow {
        inputs: &["mn", "mn", "n"],
        ..rowwise("chain", "mn", compute!(|x| (&x[0] * &x[1] + &x[2]).tanh() * 0.5 + &x[0]))
    },
    rowwise("argmax", "m", compute!(|x| x[0].argmax(-1)?)),
    OpRow {
        inputs: &["mn", "n", "n"],
        ..rowwise(
            "layernorm",
            "mn",
            compute!(|x| x[0].layer_norm(x[1].shape(), Some(&x[1]), Some(&x[2]), 1e-5)?),
        )
    },
    rowwise("softmax", "mn", compute!(|x| x[0].softmax(-1)?)),
    rowwise("var", "mn", compute!(|x| x[0].var(Keep(-1), 1)?)),
    OpRow {
        dtype: DType::BF16,
        sizes: &[8192, 50257],
        cpu_sizes: &[256, 50257],
        inputs: &["mn", "m"],
        ..rowwise("crossentropy-backward", "mn", Job::Compute(cross_entropy_backward))
    },
    OpRow {
        dtype: DType::BF16,
        sizes: &[32768, 768],
        cpu_sizes: &[8192, 768],
        inputs: &["mn", "n", "n", "mn"],
        ..rowwise("layernorm-backward", "mn", Job::Compute(layer_norm_backward))
    },
    rowwise("cumsum", "mn", compute!(|x| x[0].cumsum(-1)?)),
    rowwise("transpose", "nm", compute!(|x| x[0].transpose(0, 1)?.contiguous()?)),
    OpRow {
        sizes: &[1 << 24],
        cpu_sizes: &[1 << 20],
        sampled: ("", 0),
        ..vector(
            "sort",
            Job::Compute(|x| Ok(<[_; 2]>::from(x[0].sort(0, Order::Ascending)?).into())),
        )
    },
    CONV,
    OpRow { name: "conv-f16", dtype: DType::F16, ..CONV },
    ATTENTION,
    OpRow { name: "attention-f16", dtype: DType::F16, ..ATTENTION },
    OpRow { inputs: &["n", "n"], sizes: &[64], cpu_sizes: &[64], ..vector("tiny-add", ADD) },
    vector("upload", Job::Upload),
    vector("download", Job::Download),
];
