//! Dense linear algebra.

use twinsor::linalg::{self, Basis, MatrixNorm, Triangle};
use twinsor::{Keep, Result, Tensor};

use crate::args::{Args, Outcome, unknown};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let Some(op) = op.strip_prefix("linalg.") else { return Ok(None) };
    let a = args.tensor("A")?;
    let b = || args.tensor("B");
    // What PyTorch does by a flag is done here by transposing.
    let transposed = |x: Tensor, turn: bool| if turn { x.transpose(-2, -1) } else { Ok(x) };
    let symmetric =
        || Outcome::Ok(transposed(a.clone(), args.or("UPLO", String::from("L"))? == "U")?);
    let basis = |complete| if complete { Basis::Complete } else { Basis::Reduced };
    Ok(Some(match op {
        "inv" => vec![linalg::inv(&a)?],
        "det" => vec![linalg::det(&a)?],
        "slogdet" => <[_; 2]>::from(linalg::slogdet(&a)?).into(),
        "lu" => <[_; 3]>::from(linalg::lu(&a)?).into(),
        "cholesky" => {
            let upper = args.or("upper", false)?;
            vec![transposed(linalg::cholesky(&transposed(a, upper)?)?, upper)?]
        }
        "cholesky_solve" => vec![linalg::cholesky_solve(&b()?, &a)?],
        "lu_solve" => vec![linalg::lu_solve(&linalg::lu_factor(&a)?, &b()?)?],
        "solve" | "solve_triangular" => {
            let right = !args.or("left", true)?;
            let (a, b) = (transposed(a, right)?, transposed(b()?, right)?);
            let x = match op {
                "solve" => linalg::solve(&a, &b)?,
                _ => linalg::solve_triangular(&a, &b, triangle(args, right)?)?,
            };
            vec![transposed(x, right)?]
        }
        "qr" => {
            let complete = args.or("mode", String::from("reduced"))? == "complete";
            <[_; 2]>::from(linalg::qr(&a, basis(complete))?).into()
        }
        "eigh" => <[_; 2]>::from(linalg::eigh(&symmetric()?)?).into(),
        "eigvalsh" => vec![linalg::eigvalsh(&symmetric()?)?],
        "svd" => {
            let (u, s, vh) = linalg::svd(&a, basis(args.or("full_matrices", true)?))?;
            vec![by_top_row(&u, &u)?, s, by_top_row(&vh.transpose(-2, -1)?, &u)?]
        }
        "svdvals" => vec![linalg::svdvals(&a)?],
        "lstsq" => {
            let fit = linalg::lstsq(&a, &b()?, args.optional("rcond")?)?;
            vec![fit.solution, fit.rank, fit.singular_values]
        }
        "pinv" => vec![linalg::pinv(&a, args.optional("rtol")?)?],
        "matrix_rank" => vec![linalg::matrix_rank(&a, args.optional("rtol")?)?],
        "vector_norm" => {
            let axes = Keep(args.get::<Vec<isize>>("dim")?);
            vec![linalg::vector_norm(&a, args.or("ord", 2.0)?, axes)?]
        }
        "matrix_norm" => vec![linalg::matrix_norm(&a, norm(&args.get::<String>("ord")?)?)?],
        _ => return Ok(None),
    }))
}

fn triangle(args: &Args<'_>, transposed: bool) -> Outcome<Triangle> {
    Ok(match (args.get::<bool>("upper")? != transposed, args.or("unitriangular", false)?) {
        (false, false) => Triangle::Lower,
        (true, false) => Triangle::Upper,
        (false, true) => Triangle::UnitLower,
        (true, true) => Triangle::UnitUpper,
    })
}

/// Singular `vectors` with the signs that make the top row of `left` positive, as the cases have them.
fn by_top_row(vectors: &Tensor, left: &Tensor) -> Result<Tensor> {
    Ok(vectors * left.detach().narrow(-2, 0, 1)?.sign())
}

fn norm(ord: &str) -> Outcome<MatrixNorm> {
    Ok(match ord {
        "fro" => MatrixNorm::Frobenius,
        "nuc" => MatrixNorm::Nuclear,
        "1" => MatrixNorm::One,
        "2" => MatrixNorm::Two,
        "inf" => MatrixNorm::Infinity,
        "-1" => MatrixNorm::MinusOne,
        "-2" => MatrixNorm::MinusTwo,
        "-inf" => MatrixNorm::MinusInfinity,
        _ => return unknown("norm", ord),
    })
}
