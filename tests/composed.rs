//! What holds for every composed op: no argument makes it panic, its errors carry its own name, it
//! reads nothing back, and a new size compiles nothing.

mod common;

use std::panic::{AssertUnwindSafe, catch_unwind};

use twinsor::Replacement::{With, Without};
use twinsor::{
    Combine, DType, Device, Error, Generator, Order, PadMode, Result, Side, Tensor, Tolerance,
};

/// Calls an op on a tensor. The number serves as whatever else the op takes.
type Call = fn(&Tensor, isize) -> Result<Tensor>;

macro_rules! calls {
    (|$x:ident, $n:ident| $($name:ident: $call:expr;)*) => {
        &[$((stringify!($name), |$x, $n| {
            let _ = $n;
            Ok($call)
        })),*]
    };
}

/// Ops whose result's shape follows from those of their arguments.
const ON_DEVICE: &[(&str, Call)] = calls! { |x, n|
    arange: Tensor::arange(-n.max(-9), x.numel(), n, x.dtype(), x.device())?;
    linspace: Tensor::linspace(0, n as f64, n as usize, x.dtype(), x.device())?;
    eye: Tensor::eye(x.numel(), n as usize, x.dtype(), x.device())?;
    randn: Tensor::randn([n as usize], x.dtype(), x.device(), &Generator::new(0))?;
    randint: Tensor::randint(-1..n as i64, [2], x.dtype(), x.device(), &Generator::new(0))?;
    randperm: Tensor::randperm(n as usize, x.device(), &Generator::new(0))?;
    bernoulli: x.bernoulli(&Generator::new(0))?;
    multinomial: x.multinomial(n as usize, With, &Generator::new(0))?;
    multinomial: x.multinomial(n as usize, Without, &Generator::new(0))?;
    sign: x.sign();
    clamp: x.clamp(n, x);
    masked_fill: x.masked_fill(&x.gt(false), n);
    lerp: x.lerp(n, x);
    isclose: x.isclose(x, Tolerance::default().atol(n as f64));
    softplus: x.softplus(n as f64, 20.0);
    prelu: x.prelu(x)?;
    glu: x.glu(n)?;
    any: x.any(n)?;
    var: x.var(n, n as f64)?;
    norm: x.norm(n as f64, n)?;
    logsumexp: x.logsumexp(n)?;
    median: x.median(n)?;
    quantile: x.quantile(n as f64, ..)?;
    cummax: x.cummax(n)?.1;
    sort: x.sort(n, Order::Descending)?.0;
    topk: x.topk(n as usize, -1)?.0;
    kthvalue: x.kthvalue(n as usize, -1)?.0;
    diff: x.diff(n)?;
    flatten: x.flatten(n, -1)?;
    unflatten: x.unflatten(-1, (n as usize, ..))?;
    unfold: x.unfold(-1, n as usize, 1)?;
    unfold: x.unfold(0, 1, n as usize)?;
    movedim: x.movedim(n, 0)?;
    split: x.split(n as usize, 0)?.remove(0);
    split_with_sizes: x.split_with_sizes([n as usize, 2], 0)?.remove(0);
    chunk: x.chunk(n as usize, 0)?.remove(0);
    diagonal: x.diagonal(n, 0, -1)?;
    diag_embed: x.diag_embed(n)?;
    triu: x.triu(n)?;
    trace: x.trace()?;
    stack: Tensor::stack(&[x, x], n)?;
    repeat: x.repeat([n as usize, 2])?;
    repeat_interleave: x.repeat_interleave(n, 0)?;
    roll: x.roll(n, ..)?;
    pad: x.pad([n, n], PadMode::Constant(n as f64))?;
    pad: x.pad([n, 1], PadMode::Reflect)?;
    pad: x.pad([n, n], PadMode::Replicate)?;
    pad: x.pad([1, n], PadMode::Circular)?;
    scatter_reduce: x.scatter_reduce(n, &x.to_dtype(DType::I32), x, Combine::Mean)?;
    index_add: x.index_add(n, &x.to_dtype(DType::U8), 1)?;
    one_hot: x.one_hot(Some(n as usize))?;
    searchsorted: x.searchsorted(x, Side::Left)?;
    histogram: x.histogram(n as usize, None)?.0;
    dot: x.dot(x)?;
    outer: x.outer(x)?;
    cross: x.cross(x, n)?;
    einsum: Tensor::einsum("...i,...i,...", &[x, x, x])?;
    meshgrid: Tensor::meshgrid(&[x, x])?.remove(1);
};

/// Ops whose result's shape depends on the data.
const WAITING: &[(&str, Call)] = calls! { |x, n|
    nonzero: x.nonzero()?;
    masked_select: x.masked_select(x)?;
    unique: x.unique()?;
    bincount: x.bincount(Some(x), n as usize)?;
    one_hot: x.one_hot(None)?;
    repeat_interleave: x.repeat_interleave(x, n)?;
};

fn ones(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let x = Tensor::ones(shape, dtype, device)?;
    x.realize()?;
    Ok(x)
}

#[test]
fn any_argument_gives_a_result_or_the_ops_own_error() -> Result<()> {
    let device = Device::builder("cpu").memory_limit(1 << 20).build()?;
    let shapes: [&[usize]; 7] =
        [&[], &[0], &[3], &[2, 0], &[0, 3], &[3, 2], &[1, 2, 1, 1, 1, 1, 1, 2]];
    let mut faults = Vec::new();
    for (shape, &dtype) in
        shapes.iter().flat_map(|shape| DType::ALL.iter().map(move |dtype| (shape, dtype)))
    {
        let x = ones(shape, dtype, &device)?;
        for (name, call) in ON_DEVICE.iter().chain(WAITING) {
            for n in [0, 1, 2, -1, 1 << 50, isize::MAX, isize::MIN] {
                let fault = match catch_unwind(AssertUnwindSafe(|| call(&x, n)?.check())) {
                    Ok(Ok(()) | Err(Error::OutOfMemory(_))) => continue,
                    Ok(Err(error)) if error.details().op() == Some(name) => continue,
                    Ok(Err(error)) => error.to_string(),
                    Err(_) => "panicked".into(),
                };
                faults.push(format!("{name} of {dtype} {shape:?} with {n}: {fault}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[test]
fn only_a_shape_that_depends_on_the_data_is_read_back() -> Result<()> {
    let device = Device::builder("cpu").build()?;
    let mut inputs = Vec::new();
    for shape in [&[3][..], &[2, 2], &[3, 3], &[1]] {
        inputs.extend([ones(shape, DType::F32, &device)?, ones(shape, DType::I32, &device)?]);
    }
    for (name, call) in ON_DEVICE {
        let calls = inputs.iter().flat_map(|x| [0, 1].map(|n| call(x, n)?.realize()));
        assert!(calls.flatten().count() > 0, "{name} never ran");
        assert_eq!(device.stats().downloads, 0, "{name}");
    }
    Ok(())
}

#[test]
fn new_sizes_and_offsets_compile_nothing() {
    common::on_each_device(|device| {
        let run = |n: usize| {
            let x = Tensor::linspace(1, n as f64, n, DType::F32, device)?.roll(n / 3, 0)?;
            let padded = x.pad([n / 2, n / 4], PadMode::Reflect)?;
            padded.searchsorted(&x, Side::Left)?.realize()?;
            (Tensor::eye(n, n + 1, DType::F32, device)?.triu(n / 5)?).realize()?;
            Tensor::randint(0..n as i64, [n], DType::I32, device, &Generator::new(n as u64))?
                .realize()?;
            Ok(device.stats().compiles)
        };
        let programs: [Result<u64>; 3] = [21, 27, 45].map(run);
        let [first, second, third] = programs;
        assert_eq!([second?, third?], [first?; 2]);
        Ok(())
    });
}
