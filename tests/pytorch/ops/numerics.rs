//! Special functions, matrix functions, complex numbers, signals and volumes.

use twinsor::fft::{self, Complex, Extent, Norm};
use twinsor::filters::{self, Border, Connectivity};
use twinsor::sparse::{Operator, Structured};
use twinsor::{Tensor, linalg};

use crate::args::{Args, Outcome, unknown};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let (x, other) = (|| args.tensor("input"), || args.tensor("other"));
    let (axes, size) = (|| args.get::<Vec<isize>>("axes"), || args.get::<Vec<usize>>("size"));
    let norm = || match &*args.get::<String>("norm")? {
        "backward" => Ok(Norm::Backward),
        "ortho" => Ok(Norm::Ortho),
        "forward" => Ok(Norm::Forward),
        other => unknown("norm", other),
    };
    let result = match op {
        "erfc" => x()?.erfc(),
        "erfinv" => x()?.erfinv(),
        "lgamma" => x()?.lgamma(),
        "sinc" => x()?.sinc(),
        "kron" => x()?.kron(&other()?)?,
        "cdist" => args.tensor("x1")?.cdist(&args.tensor("x2")?, args.get::<f64>("p")?)?,
        "cov" => x()?.cov(args.get::<f64>("correction")?)?,
        "matrix_exp" => linalg::matrix_exp(&x()?)?,
        "matrix_power" => linalg::matrix_power(&x()?, args.get::<isize>("n")? as i64)?,
        "eigvals" => return Ok(Some(parts(&linalg::eigvals(&x()?)?))),
        "fftconvolve" => {
            let extent = match &*args.get::<String>("mode")? {
                "full" => Extent::Full,
                "same" => Extent::Same,
                "valid" => Extent::Valid,
                other => return unknown("mode", other),
            };
            fft::convolve(&x()?, &other()?, axes()?, extent)?
        }
        "dctn" => fft::dct(&x()?, axes()?, norm()?)?,
        "idctn" => fft::idct(&x()?, axes()?, norm()?)?,
        "toeplitz" | "hankel" | "circulant" => {
            let column = args.tensor("column")?;
            let matrix = match op {
                "toeplitz" => Structured::toeplitz(&column, &args.tensor("row")?)?,
                "hankel" => Structured::hankel(&column, &args.tensor("row")?)?,
                _ => Structured::circulant(&column)?,
            };
            return Ok(Some(vec![matrix.apply(&x()?)?, matrix.to_dense()?]));
        }
        "ndimage.correlate" => filters::correlate(&x()?, &other()?, Border::Constant(0.0))?,
        "ndimage.convolve" => filters::convolve(&x()?, &other()?, Border::Constant(0.0))?,
        "volume.gaussian" => {
            filters::gaussian(&x()?, args.get::<Vec<f64>>("sigma")?, Border::Reflect)?
        }
        "volume.median_filter" => filters::median(&x()?, size()?, Border::Reflect)?,
        "volume.grey_dilation" => filters::dilate(&x()?, size()?, Border::Reflect)?,
        "label" => {
            let connectivity = match [args.get::<usize>("rank")?, args.get("connectivity")?] {
                [2, 1] => Connectivity::Four,
                [2, _] => Connectivity::Eight,
                [_, 1] => Connectivity::Six,
                _ => Connectivity::TwentySix,
            };
            filters::label(&x()?, connectivity)?
        }
        _ => return op.strip_prefix("complex.").map(|op| complex(op, args)).transpose(),
    };
    Ok(Some(vec![result]))
}

fn complex(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let operand = |name| Outcome::Ok(Complex::from_interleaved(&args.tensor(name)?)?);
    let z = operand("input")?;
    Ok(parts(&match op {
        "log" => z.log(),
        "sqrt" => z.sqrt(),
        "sin" => z.sin(),
        "cos" => z.cos(),
        "tan" => z.tan(),
        "sinh" => z.sinh(),
        "cosh" => z.cosh(),
        "tanh" => z.tanh(),
        "pow" => z.pow(1.5),
        "on_the_right" => 2.0 / &z + z.real() * (1 - &z),
        "prod" => z.prod(0)?,
        "mean" => z.mean(0)?,
        "matmul" => z.matmul(&operand("other")?)?,
        "solve" => z.solve(&operand("other")?)?,
        "eigh" => return Ok(vec![z.eigh()?.0]),
        "svd" => return Ok(vec![z.svd()?.1]),
        _ => return unknown("op", op),
    }))
}

fn parts(z: &Complex) -> Vec<Tensor> {
    vec![z.real().clone(), z.imag().clone()]
}
