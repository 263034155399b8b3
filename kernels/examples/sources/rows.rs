//! The ops of `twinsor bench` at its sizes for a GPU, and the others that have a kernel of their own.

use twinsor_core::DType::{self, F16, F32, F64, I8, I32};
use twinsor_core::blocks::BlockFormat::{self, IQ4_XS, Q4_0, Q4_K, Q6_K};
use twinsor_core::blocks::Packing;
use twinsor_core::expr::Binary::{Add, Mul, Sub};
use twinsor_core::expr::Unary::Tanh;
use twinsor_core::op::{ConvGeometry, Fold, PoolWindow, Reduction};
use twinsor_core::raw::fft::Transform;
use twinsor_core::raw::sparse_product::SparseRows;
use twinsor_core::raw::{Indices, QuantizedRows, Scoring};
use twinsor_core::{RawDevice, RawTensor, Result};

type Row = fn(&RawDevice) -> Result<RawTensor>;

pub const ROWS: &[(&str, Row)] = &[
    ("matmul-f32", |on| matmul([4096; 3], F32, on)),
    ("matmul-f32-odd", |on| matmul([4095, 4097, 4093], F32, on)),
    ("matmul-f16", |on| matmul([4096; 3], F16, on)),
    ("matmul-f16-short", |on| matmul([8192, 768, 3072], F16, on)),
    ("matmul-f16-thin", |on| {
        stored(&[16, 4096], F16, on)?.matmul(&transposed(&stored(&[4096; 2], F16, on)?))
    }),
    ("matmul-f64", |on| matmul([2048; 3], F64, on)),
    ("matmul-i8", |on| matmul([4096; 3], I8, on)),
    ("matmul-split", |on| matmul([64, 100_000, 64], F32, on)),
    ("matvec", |on| matmul([1, 8192, 8192], F32, on)),
    ("matvec-transposed", |on| stored(&[1, 8192], F32, on)?.matmul(&transposed(&square(on)?))),
    ("chain", |on| square(on)?.with(Mul, &square(on)?)?.unary(Tanh)?.with(Add, &row(on)?)),
    ("sum", |on| square(on)?.fold(Fold::Sum, &[0, 1], F32)),
    ("sum-axis0", |on| square(on)?.fold(Fold::Sum, &[0], F32)),
    ("argmax", |on| square(on)?.reduce(Reduction::ArgMax, &[1], I32)),
    ("layernorm", |on| square(on)?.normalize(1, true, 1e-5, [Some(&row(on)?); 2])),
    ("softmax", |on| square(on)?.softmax(1, false)),
    ("var", |on| {
        let x = square(on)?;
        let deviations = x.with(Sub, &x.mean(&[1])?)?;
        deviations.with(Mul, &deviations)?.mean(&[1])
    }),
    ("cumsum", |on| square(on)?.scan(Fold::Sum, 1, None, F32)),
    ("transpose", |on| transposed(&square(on)?).contiguous()),
    ("cat", |on| RawTensor::concatenate(&square(on)?, &[&square(on)?], 1, F32)),
    ("gather", |on| square(on)?.gather(0, &stored(&[64, 8192], I32, on)?, Indices::Trusted)),
    ("sort", |on| Ok(stored(&[1 << 24], F32, on)?.sort(0, false)?.0)),
    ("sort-rows", |on| Ok(stored(&[4096, 8192], F32, on)?.sort(1, false)?.0)),
    ("sort-f16", |on| Ok(stored(&[4096, 1024], F16, on)?.sort(1, false)?.0)),
    ("scatter", |on| scatter(F32, None, on)),
    ("scatter-add", |on| scatter(F32, Some(Fold::Sum), on)),
    ("scatter-count", |on| scatter(I32, Some(Fold::Sum), on)),
    ("search-sorted", |on| {
        stored(&[1, 100_000], F32, on)?.search_sorted(&stored(&[1, 1 << 22], F32, on)?, false)
    }),
    ("resample", |on| {
        let [index, weights] = [I32, F32].map(|dtype| stored(&[4, 8192, 8192], dtype, on));
        square(on)?.weighted_gather(0, [&index?, &weights?], F32)
    }),
    ("max-pool", |on| {
        let window = PoolWindow { taps: 3, stride: 2, dilation: 1, padding: 1 };
        Ok(stored(&[32, 64, 112, 112], F32, on)?.max_pool(&[(window, 56); 2], true)?.0)
    }),
    ("distances", |on| {
        let points = stored(&[4096, 128], F32, on)?;
        points.distances(&points, false)
    }),
    ("conv-f32", |on| conv([1, 128, 128, 3], F32, on)),
    ("conv-f16", |on| conv([1, 128, 128, 3], F16, on)),
    ("conv-deep", |on| conv([1, 256, 256, 3], F32, on)),
    ("conv-5x5", |on| conv([1, 128, 128, 5], F32, on)),
    ("conv-depthwise", |on| conv([128, 1, 1, 3], F32, on)),
    ("conv-grey", |on| conv([1, 32, 1, 3], F32, on)),
    ("attention-f32", |on| attention(2048, F32, on)),
    ("attention-f16", |on| attention(2048, F16, on)),
    ("attention-wide", |on| {
        let x = stored(&[8, 16, 2048, 256], F16, on)?;
        x.attention([&x; 2], Scoring::new(Some(0), 0.125))
    }),
    ("attention-backward-f32", |on| attention_backward(64, F32, false, on)),
    ("attention-backward-f16", |on| attention_backward(64, F16, false, on)),
    ("attention-backward-widest", |on| attention_backward(256, F16, false, on)),
    ("attention-backward-wide", |on| attention_backward(128, F16, false, on)),
    ("attention-dropout-f32", |on| attention_backward(64, F32, true, on)),
    ("attention-dropout-f16", |on| attention_backward(64, F16, true, on)),
    ("attention-decode", |on| attention(1, F32, on)),
    ("attention-split", |on| {
        let keys = stored(&[1, 8, 16_384, 64], F16, on)?;
        stored(&[1, 32, 1, 64], F16, on)?.attention([&keys; 2], Scoring::new(None, 0.125))
    }),
    ("matvec-q4_0", |on| quantized(Q4_0, on)?.multiply(&stored(&[1, 4096], F16, on)?, F16)),
    ("matvec-q4_k", |on| quantized(Q4_K, on)?.multiply(&stored(&[1, 4096], F16, on)?, F16)),
    ("matvec-q6_k", |on| quantized(Q6_K, on)?.multiply(&stored(&[1, 4096], F32, on)?, F32)),
    ("matvec-iq4_xs", |on| quantized(IQ4_XS, on)?.multiply(&stored(&[1, 4096], F16, on)?, F16)),
    ("matmul-q4_k", |on| quantized(Q4_K, on)?.multiply(&stored(&[8, 4096], F16, on)?, F16)),
    ("dequantize", |on| quantized(Q4_K, on)?.dequantize(F16)),
    ("fft", |on| {
        let (length, wanted) = (8192, 4097);
        let real = Transform { axis: 1, length, wanted, complex: true, inverse: false, scale: 1.0 };
        Ok(real.run(&[&square(on)?])?.swap_remove(0))
    }),
    ("lu", |on| Ok(stored(&[1, 4096, 4096], F32, on)?.lu()?.0)),
    ("cholesky", |on| stored(&[1, 4096, 4096], F32, on)?.cholesky()),
    ("qr", |on| Ok(stored(&[1, 4096, 32], F32, on)?.householder()?.0)),
    ("qr-panel", |on| Ok(stored(&[1, 1024, 32], F32, on)?.householder()?.0)),
    ("qr-tall", |on| Ok(stored(&[1, 100_000, 32], F32, on)?.householder()?.0)),
    ("lu-tiny", |on| Ok(stored(&[10_000, 4, 4], F32, on)?.lu()?.0)),
    ("lu-small", |on| Ok(stored(&[10_000, 8, 8], F32, on)?.lu()?.0)),
    ("cholesky-small", |on| stored(&[4096, 16, 16], F32, on)?.cholesky()),
    ("substitute", |on| {
        let x = stored(&[1, 1024, 1024], F32, on)?;
        x.substitute(&x, false)
    }),
    ("tridiagonal", |on| Ok(stored(&[1, 1024, 1024], F32, on)?.tridiagonal()?.0)),
    ("bidiagonal", |on| Ok(stored(&[1, 1024, 1024], F32, on)?.bidiagonal()?.0)),
    ("jacobi", |on| stored(&[2048, 32, 32], F32, on)?.jacobi()),
    ("spmv", |on| {
        let [offsets, blocks, indices] =
            [&[8193][..], &[65, 2], &[1 << 16]].map(|shape| stored(shape, I32, on));
        let values = &stored(&[1 << 16], F32, on)?;
        let matrix =
            SparseRows { offsets: &offsets?, blocks: &blocks?, indices: &indices?, values };
        Ok(matrix.search(&row(on)?, &row(on)?, None)?.0)
    }),
];

fn stored(shape: &[usize], dtype: DType, device: &RawDevice) -> Result<RawTensor> {
    RawTensor::full(1.into(), shape, dtype, device)?.realized()
}

fn square(device: &RawDevice) -> Result<RawTensor> {
    stored(&[8192; 2], F32, device)
}

fn row(device: &RawDevice) -> Result<RawTensor> {
    stored(&[8192], F32, device)
}

fn transposed(matrix: &RawTensor) -> RawTensor {
    matrix.view(matrix.layout().transpose(0, 1))
}

fn matmul([rows, k, columns]: [usize; 3], dtype: DType, device: &RawDevice) -> Result<RawTensor> {
    stored(&[rows, k], dtype, device)?.matmul(&stored(&[k, columns], dtype, device)?)
}

fn scatter(dtype: DType, fold: Option<Fold>, device: &RawDevice) -> Result<RawTensor> {
    let (shape, target) = ([4096, 2048], stored(&[4096, 1024], dtype, device)?);
    let (index, values) = (stored(&shape, I32, device)?, stored(&shape, dtype, device)?);
    target.scatter(1, &index, &values, fold, Indices::Trusted)
}

fn quantized(format: BlockFormat, device: &RawDevice) -> Result<QuantizedRows> {
    let packing = Packing { format, columns: 4096 };
    QuantizedRows::upload(&vec![0; 4096 * packing.planes().end], 4096, packing, device)
}

fn conv(
    [groups, filters, channels, taps]: [usize; 4],
    dtype: DType,
    device: &RawDevice,
) -> Result<RawTensor> {
    let images = stored(&[32, groups, channels, 1, 56, 56], dtype, device)?;
    let weight = stored(&[groups, filters, channels, 1, taps, taps], dtype, device)?;
    let padded = ConvGeometry { padding: taps as isize / 2, ..ConvGeometry::PLAIN };
    images.conv(&weight, [ConvGeometry::PLAIN, padded, padded], [1, 56, 56], dtype)
}

fn attention(queries: usize, dtype: DType, device: &RawDevice) -> Result<RawTensor> {
    let keys = stored(&[8, 16, 2048, 64], dtype, device)?;
    stored(&[8, 16, queries, 64], dtype, device)?
        .attention([&keys; 2], Scoring::new(Some(0), 0.125))
}

fn attention_backward(
    head_dim: usize,
    dtype: DType,
    drops: bool,
    device: &RawDevice,
) -> Result<RawTensor> {
    let (x, mean) =
        (stored(&[8, 16, 512, head_dim], dtype, device)?, stored(&[8, 16, 512, 1], F32, device)?);
    let seeds = stored(mean.shape(), DType::U32, device)?;
    let scoring = Scoring { seeds: drops.then_some(&seeds), ..Scoring::new(Some(0), 0.125) };
    let [of_query, ..] = x.attention_backward([&x, &x, &x, &mean], scoring, dtype)?;
    Ok(of_query)
}
