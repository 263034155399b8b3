//! The ops that the rows name. `scripts/speed` has the same for PyTorch and NumPy.

use twinsor::fft::{self, Complex, Extent};
use twinsor::filters::{self, Border};
use twinsor::linalg::{self, Basis, Triangle};
use twinsor::nn::{self, Init, Layer};
use twinsor::sparse::Csr;
use twinsor::{
    AttentionOptions, BlockFormat, Causal, Combine, ConvOptions, ConvTransposeOptions,
    CrossEntropyOptions, DType, Device, Generator, InterpolateOptions, Interpolation, Keep,
    MaxPoolOptions, Order, PadMode, QuantizedMatrix, Reduction, Replacement, Result, RotaryPairs,
    RunningStats, Side, Tensor,
};

/// What is timed.
pub type Call = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>>;
/// Pairs that are equal if these are the results of those inputs.
type Residual = fn(&[Tensor], &[Tensor]) -> Result<Vec<[Tensor; 2]>>;

#[derive(Clone, Copy)]
pub struct Op {
    /// Takes the inputs and the settings. It is not timed.
    pub prepare: fn(&[Tensor], &[usize]) -> Result<Call>,
    /// Takes the inputs and the first result.
    pub flops: fn(&[Tensor], &Tensor) -> f64,
    /// For results that are not unique, and so cannot be compared with the reference's.
    pub residual: Option<Residual>,
}

/// An op that needs no preparation, and has one result or an array of them.
macro_rules! op {
    (|$x:pat_param, $settings:pat_param| [$($result:expr),*]) => {
        op!(|$x, $settings| all vec![$($result),*])
    };
    (|$x:pat_param, $settings:pat_param| all $results:expr) => {
        Op::prepared(|_, settings| {
            let settings = settings.to_vec();
            Ok(Box::new(move |$x: &[Tensor]| {
                let $settings = &settings[..];
                Ok(Vec::from($results))
            }))
        })
    };
    (|$x:pat_param, $settings:pat_param| $result:expr) => {
        op!(|$x, $settings| [$result])
    };
}

impl Op {
    fn prepared(prepare: fn(&[Tensor], &[usize]) -> Result<Call>) -> Self {
        Self { prepare, flops: |_, _| 0.0, residual: None }
    }

    fn flops(self, flops: fn(&[Tensor], &Tensor) -> f64) -> Self {
        Self { flops, ..self }
    }

    /// Each result is a dot product along the last axis of the first input.
    fn product(self) -> Self {
        self.flops(|x, y| 2.0 * last(&x[0]) * y.numel() as f64)
    }

    /// It takes about a third of the arithmetic of squaring its first input.
    fn cubic(self) -> Self {
        self.flops(|x, _| 2.0 / 3.0 * last(&x[0]) * x[0].numel() as f64)
    }

    fn residual(self, residual: Residual) -> Self {
        Self { residual: Some(residual), ..self.cubic() }
    }
}

pub fn named(name: &str) -> crate::Result<Op> {
    let found = [pointwise, rows, layers, numerics].into_iter().find_map(|family| family(name));
    Ok(found.ok_or_else(|| format!("the sweep has no op `{name}`"))?)
}

/// Maps, views, creation and indexing.
fn pointwise(name: &str) -> Option<Op> {
    Some(match name {
        "add" => op!(|x, _| &x[0] + &x[1]),
        "pow" => op!(|x, _| x[0].pow(&x[1])),
        "where" => op!(|x, _| x[0].gt(0).if_else(&x[0], &x[1])),
        "gelu" => op!(|x, _| x[0].gelu()),
        "erfinv" => op!(|x, _| (&x[0] - 0.6).erfinv()),
        "lgamma" => op!(|x, _| x[0].lgamma()),
        "mish" => op!(|x, _| x[0].mish()),
        "remainder" => op!(|x, n| &x[0] % n[0]),
        "prelu" => op!(|x, _| x[0].prelu(&x[1])?),
        "sin" => op!(|x, _| x[0].sin()),
        "swiglu" => op!(|x, _| x[0].silu() * &x[1]),
        "cast" => op!(|x, _| x[0].to_dtype(DType::F32)),
        "randn" => op!(|x, _| x[0].randn_like(&Generator::new(0))?),
        "rand" => op!(|x, _| x[0].rand_like(&Generator::new(0))?),
        "randint" => op!(|x, n| Tensor::randint(
            0..n[0] as i64,
            x[0].shape(),
            DType::I32,
            x[0].device(),
            &Generator::new(0)
        )?),
        "randperm" => {
            op!(|x, _| Tensor::randperm(x[0].numel(), x[0].device(), &Generator::new(0))?)
        }
        "multinomial" => {
            op!(|x, n| x[0].multinomial(n[0], Replacement::With, &Generator::new(0))?)
        }
        "dropout" => op!(|x, _| nn::Dropout::new(0.1, &Init::new(x[0].dtype(), x[0].device(), 0))?
            .forward(&x[0])?),
        "flip" => op!(|x, n| x[0].flip(n)?.contiguous()?),
        "roll" => op!(|x, n| x[0].roll([3, 3], n)?),
        "tril" => op!(|x, _| x[0].tril(0)?),
        "stack" => op!(|x, n| Tensor::stack(x, n[0])?),
        "repeat_interleave" => op!(|x, n| x[0].repeat_interleave(n[0], 1)?.contiguous()?),
        "channels_last" => op!(|x, _| x[0].permute([0, 2, 3, 1])?.contiguous()?),
        "cat" => op!(|x, n| Tensor::cat(x, n[0])?),
        "pad" => op!(|x, n| x[0].pad([n[0] as isize; 4], PadMode::Reflect)?),
        "pixel_shuffle" => op!(|x, n| x[0].pixel_shuffle(n[0])?.contiguous()?),
        "rotary" => op!(|x, _| x[0].rotary_embedding(
            &x[1].detach(),
            &x[2].detach(),
            RotaryPairs::HalfSplit
        )?),
        "embedding" => op!(|x, _| x[0].embedding(&x[1])?),
        "gather" => op!(|x, _| x[0].gather(1, &x[1])?),
        "scatter_add" => op!(|x, _| x[0].scatter_add(1, &x[1], &x[2])?),
        "index_add" => op!(|x, _| x[0].index_add(0, &x[1], &x[2])?),
        "index_select" => op!(|x, n| x[0].index_select(n[0], &x[1])?),
        "index_copy" => Op::prepared(|x, _| {
            let order = Tensor::randperm(x[0].size(1)?, x[0].device(), &Generator::new(0))?;
            let index = order.narrow(0, 0, x[1].size(1)?)?;
            Ok(Box::new(move |x| Ok(vec![x[0].index_copy(1, &index, &x[1])?])))
        }),
        "index_put" => {
            op!(|x, _| x[0].index_put(&[Some(&x[1]), Some(&x[2])], &x[3], Combine::Sum)?)
        }
        "scatter_max" => op!(|x, _| x[0].scatter_reduce(1, &x[1], &x[2], Combine::Max)?),
        "one_hot" => op!(|x, n| x[0].one_hot(Some(n[0]))?),
        "nonzero" => op!(|x, _| x[0].gt(1).nonzero()?),
        "masked_select" => op!(|x, _| x[0].masked_select(&x[0].gt(0))?),
        _ => return None,
    })
}

/// Reductions, scans, sorting, norms and losses.
fn rows(name: &str) -> Option<Op> {
    Some(match name {
        "sum" => op!(|x, n| x[0].sum(Keep(n))?),
        "amax" => op!(|x, n| x[0].amax(Keep(n))?),
        "argmax" => op!(|x, n| x[0].argmax(Keep(n[0]))?),
        "var" => op!(|x, n| x[0].var(Keep(n), 1)?),
        "logsumexp" => op!(|x, n| x[0].logsumexp(Keep(n))?),
        "max" => op!(|x, n| x[0].max(Keep(n[0]))?.0),
        "norm" => op!(|x, n| x[0].norm(2, Keep(n))?),
        "quantile" => op!(|x, n| x[0].quantile(0.9, Keep(n[0]))?),
        "kthvalue" => op!(|x, n| x[0].kthvalue(n[0], -1)?.0),
        "histogram" => op!(|x, n| x[0].histogram(n[0], Some(-4.0..=4.0))?.0),
        "bincount" => op!(|x, _| x[0].bincount(None, 0)?),
        "median" => op!(|x, n| x[0].median(Keep(n[0]))?),
        "cumsum" => op!(|x, n| x[0].cumsum(n[0])?),
        "cumprod" => op!(|x, n| x[0].cumprod(n[0])?),
        "cummax" => op!(|x, n| all <[_; 2]>::from(x[0].cummax(n[0])?)),
        "sort" => op!(|x, n| all <[_; 2]>::from(x[0].sort(n[0], Order::Ascending)?)),
        "topk" => op!(|x, n| all <[_; 2]>::from(x[0].topk(n[0], -1)?)),
        "unique" => op!(|x, _| x[0].unique()?),
        "searchsorted" => Op::prepared(|x, _| {
            let sorted = x[1].sort(0, Order::Ascending)?.0;
            Ok(Box::new(move |x| Ok(vec![sorted.searchsorted(&x[0], Side::Left)?])))
        }),
        "softmax" => op!(|x, n| x[0].softmax(n[0])?),
        "log_softmax" => op!(|x, n| x[0].log_softmax(n[0])?),
        "normalize" => op!(|x, n| x[0].normalize(2, n[0], 1e-12)?),
        "instance_norm" => op!(|x, _| x[0].instance_norm(None, None, 1e-5)?),
        "local_response_norm" => op!(|x, n| x[0].local_response_norm(n[0], Default::default())?),
        "layer_norm" => {
            op!(|x, _| x[0].layer_norm(x[1].shape(), Some(&x[1]), Some(&x[2]), 1e-5)?)
        }
        "rms_norm" => op!(|x, _| x[0].rms_norm(x[1].shape(), Some(&x[1]), 1e-5)?),
        "group_norm" => op!(|x, n| x[0].group_norm(n[0], Some(&x[1]), Some(&x[2]), 1e-5)?),
        "batch_norm" => op!(|x, _| all {
            let running = RunningStats { mean: x[1].detach(), var: x[2].detach() };
            let (y, running) = x[0].batch_norm_training(&running, Some(&x[1]), Some(&x[2]), 0.1, 1e-5)?;
            Tensor::realize_all(&[&y, &running.mean, &running.var])?;
            [y]
        }),
        "cross_entropy" => {
            op!(|x, _| x[0]
                .cross_entropy(&x[1], CrossEntropyOptions::default().reduction(Reduction::None))?)
        }
        "bce_with_logits" => op!(|x, _| x[0].binary_cross_entropy_with_logits(
            &x[1].sigmoid(),
            None,
            None,
            Reduction::Mean
        )?),
        "mse_loss" => op!(|x, _| x[0].mse_loss(&x[1], Reduction::Mean)?),
        _ => return None,
    })
}

/// Products, convolutions, attention, pooling and resampling.
fn layers(name: &str) -> Option<Op> {
    let of_conv =
        |x: &[Tensor], y: &Tensor| 2.0 * (y.numel() * x[1].numel() / x[1].shape()[0]) as f64;
    let of_attention = |x: &[Tensor], y: &Tensor| 4.0 * (y.numel() * x[1].shape()[2]) as f64;
    Some(match name {
        "matmul" => op!(|x, _| x[0].matmul(&x[1])?).product(),
        "linear" => op!(|x, _| x[0].linear(&x[1], x.get(2))?).product(),
        "linear_q4_0" => Op::prepared(|x, _| {
            let weight = QuantizedMatrix::quantize(&x[1], BlockFormat::Q4_0, x[0].device())?;
            Ok(Box::new(move |x| Ok(vec![weight.linear(&x[0], None)?])))
        })
        .product(),
        "cdist_l1" => op!(|x, _| x[0].cdist(&x[1], 1)?).product(),
        "einsum" => op!(|x, _| Tensor::einsum("bqhd,bkhd->bhqk", x)?).product(),
        "kron" => op!(|x, _| x[0].kron(&x[1])?),
        "im2col" => op!(|x, n| x[0].im2col(n[0], Default::default())?.contiguous()?),
        "cdist" => op!(|x, _| x[0].cdist(&x[1], 2)?).product(),
        "conv1d" => op!(|x, n| x[0].conv1d(&x[1], None, conv_options(n))?).flops(of_conv),
        "conv2d" => op!(|x, n| x[0].conv2d(&x[1], None, conv_options(n))?).flops(of_conv),
        "conv3d" => op!(|x, n| x[0].conv3d(&x[1], None, conv_options(n))?).flops(of_conv),
        "conv_transpose2d" => op!(|x, n| x[0].conv_transpose2d(
            &x[1],
            None,
            ConvTransposeOptions::default().stride(n[0]).padding(n[1])
        )?)
        .flops(|x, _| 2.0 * (x[0].numel() * x[1].numel() / x[1].shape()[0]) as f64),
        "attention" => op!(|x, _| x[0].scaled_dot_product_attention(&x[1], &x[2], None.into())?)
            .flops(of_attention),
        "causal_attention" => op!(|x, _| x[0].scaled_dot_product_attention(
            &x[1],
            &x[2],
            AttentionOptions::default().causal(Causal::TopLeft)
        )?)
        .flops(|x, y| 2.0 * (y.numel() * x[1].shape()[2]) as f64),
        "masked_attention" => op!(|x, _| x[0].scaled_dot_product_attention(
            &x[1],
            &x[2],
            Some(&x[3].detach()).into()
        )?)
        .flops(of_attention),
        "max_pool3d" => op!(|x, n| x[0].max_pool3d(n[0], Default::default())?),
        "adaptive_max_pool2d" => op!(|x, n| x[0].adaptive_max_pool2d(n[0])?),
        "max_pool2d" => {
            op!(|x, n| x[0]
                .max_pool2d(n[0], MaxPoolOptions::default().stride(n[1]).padding(n[2]))?)
        }
        "avg_pool2d" => op!(|x, n| x[0].avg_pool2d(n[0], Default::default())?),
        "adaptive_avg_pool2d" => op!(|x, n| x[0].adaptive_avg_pool2d(n[0])?),
        "nearest" => {
            op!(|x, n| x[0].interpolate([n[0], n[1]], Default::default())?.contiguous()?)
        }
        "bilinear" => {
            op!(|x, n| x[0].interpolate([n[0], n[1]], resizing(Interpolation::Bilinear))?)
        }
        "bicubic" => op!(|x, n| x[0].interpolate([n[0], n[1]], resizing(Interpolation::Bicubic))?),
        "grid_sample" => op!(|x, _| x[0].grid_sample(&(&x[1] * 0.4), Default::default())?),
        "roi_align" => op!(|x, n| {
            let corners = boxes(&x[1].detach())?.pad([1, 0], PadMode::Constant(0.into()))?;
            x[0].roi_align(&corners, n[0], Default::default())?
        }),
        "box_iou" => op!(|x, _| boxes(&x[0])?.box_iou(&boxes(&x[1])?)?),
        "nms" => op!(|x, _| boxes(&x[0])?.nms(&x[1], 0.5)?),
        _ => return None,
    })
}

/// Linear algebra, transforms, filters and sparse matrices.
fn numerics(name: &str) -> Option<Op> {
    Some(match name {
        "solve" => op!(|x, _| linalg::solve(&x[0], &x[1])?).cubic(),
        "inv" => op!(|x, _| linalg::inv(&x[0])?).cubic(),
        "slogdet" => op!(|x, _| linalg::slogdet(&x[0])?.1).cubic(),
        "lstsq" => op!(|x, _| linalg::lstsq(&x[0], &x[1], None)?.solution).cubic(),
        "matrix_exp" => op!(|x, _| linalg::matrix_exp(&(&x[0] * 0.1))?).cubic(),
        "cholesky" => op!(|x, _| linalg::cholesky(&x[0])?).cubic(),
        "solve_triangular" => {
            op!(|x, _| linalg::solve_triangular(&x[0], &x[1], Triangle::Lower)?).cubic()
        }
        "qr" => {
            op!(|x, _| all <[_; 2]>::from(linalg::qr(&x[0], Basis::Reduced)?)).residual(|x, y| {
                Ok(vec![[y[0].matmul(&y[1].triu(0)?)?, x[0].clone()], orthonormal(&y[0])?])
            })
        }
        "eigh" => op!(|x, _| all <[_; 2]>::from(linalg::eigh(&x[0])?)).residual(|x, y| {
            Ok(vec![[x[0].matmul(&y[1])?, &y[1] * y[0].unsqueeze(-2)?], orthonormal(&y[1])?])
        }),
        "svd" => {
            op!(|x, _| all <[_; 3]>::from(linalg::svd(&x[0], Basis::Reduced)?)).residual(|x, y| {
                let product = (&y[0] * y[1].unsqueeze(-2)?).matmul(&y[2])?;
                Ok(vec![[product, x[0].clone()], orthonormal(&y[0])?, orthonormal(&y[2].t()?)?])
            })
        }
        "fft" => op!(|x, n| all parts(&fft::fft(&x[0], n, Default::default())?)),
        "rfft" => op!(|x, n| all parts(&fft::rfft(&x[0], n, Default::default())?)),
        "stft" => op!(|x, n| all parts(&fft::stft(&x[0], n[0], Default::default())?)),
        "fft_convolve" => op!(|x, _| fft::convolve(&x[0], &x[1], -1, Extent::Full)?),
        "gaussian" => op!(|x, n| filters::gaussian(&x[0], n[0] as f64, Border::Mirror)?),
        "median_filter" => op!(|x, n| filters::median(&x[0], n[0], Border::Mirror)?),
        "dilate" => op!(|x, n| filters::dilate(&x[0], n[0], Border::Mirror)?),
        "sparse_matmul" => Op::prepared(|x, _| {
            let matrix = scattered(&x[1], &x[2], x[0].size(0)?, x[0].device())?;
            Ok(Box::new(move |x| Ok(vec![matrix.matmul(&x[0])?])))
        }),
        _ => return None,
    })
}

fn last(x: &Tensor) -> f64 {
    x.shape()[x.rank() - 1] as f64
}

fn conv_options(settings: &[usize]) -> ConvOptions {
    ConvOptions::default().stride(settings[0]).padding(settings[1]).groups(settings[2])
}

fn resizing(mode: Interpolation) -> InterpolateOptions {
    InterpolateOptions::default().mode(mode)
}

/// The corners of boxes that lie in a square of 100, from four numbers between 0.5 and 1.5 for each.
fn boxes(x: &Tensor) -> Result<Tensor> {
    let corner = x.narrow(1, 0, 2)? * 100;
    Tensor::cat(&[&corner, &(&corner + x.narrow(1, 2, 2)? * 8)], 1)
}

fn parts(spectrum: &Complex) -> [Tensor; 2] {
    [spectrum.real().clone(), spectrum.imag().clone()]
}

fn orthonormal(columns: &Tensor) -> Result<[Tensor; 2]> {
    let (gram, count) = (columns.t()?.matmul(columns)?, columns.size(-1)?);
    let identity =
        Tensor::eye(count, count, gram.dtype(), gram.device())?.broadcast_to(gram.shape())?;
    Ok([gram, identity])
}

/// The square matrix that has these `values` at these `columns` of each row.
fn scattered(values: &Tensor, columns: &Tensor, order: usize, device: &Device) -> Result<Csr> {
    let rows = Tensor::arange(0, order, 1, DType::I32, device)?
        .unsqueeze(1)?
        .broadcast_to(values.shape())?;
    let [rows, columns, values] = [&rows, columns, values].map(|it| it.flatten(0, -1));
    Csr::from_coordinates(&rows?, &columns?, &values?, [order; 2])
}
