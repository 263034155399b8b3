//! Matrices from the Ginkgo project and the SuiteSparse collection, if `TWINSOR_MATRICES` names their
//! folder.

use std::path::PathBuf;

use twinsor::sparse::{Amg, AmgOptions, Ic0, Ilu0, Jacobi, load_matrix_market};

use super::*;

/// Each file, its entries, and the iterations that SciPy 1.17 needs for CG with Jacobi.
const FILES: [(&str, usize, Option<usize>); 3] =
    [("1138_bus", 4054, Some(936)), ("ani4", 20_971, Some(340)), ("ani1_nonsymm", 238, None)];

#[test]
fn published_matrices_converge() {
    let Some(folder) = std::env::var_os("TWINSOR_MATRICES").map(PathBuf::from) else {
        return common::say("not solving published matrices: TWINSOR_MATRICES is not set");
    };
    common::on_each_device(|device| {
        for (name, entries, scipy) in FILES.into_iter().filter(|_| device.supports(DType::F64)) {
            let a = load_matrix_market(folder.join(format!("{name}.mtx")), DType::F64, device)?;
            assert_eq!((a.nnz(), a.is_symmetric(1e-12)?), (entries, scipy.is_some()));
            let b = a.matmul(&Tensor::ones(a.shape()[1], DType::F64, device)?)?;
            let count = |(method, solve): (&str, Solver), with: &str, inverse: &dyn Operator| {
                let options = SolveOptions::default().preconditioner(inverse).restart(200);
                solve(&a, &b, options).map(|Solution { iterations, residual, .. }| {
                    println!("{name}: {method} with {with}: {iterations}, {residual:.1e}");
                    iterations
                })
            };
            let jacobi = Jacobi::new(&a)?;
            count(SOLVERS[1], "Jacobi", &jacobi)?;
            let Some(scipy) = scipy else {
                count(SOLVERS[2], "Jacobi", &jacobi)?;
                unconverged(count(SOLVERS[0], "Jacobi", &jacobi));
                continue;
            };
            assert!(count(SOLVERS[0], "Jacobi", &jacobi)? * 5 <= scipy * 6);
            assert!(count(SOLVERS[0], "IC(0)", &Ic0::new(&a)?)? * 3 < scipy);
            count(SOLVERS[0], "multigrid", &Amg::new(&a, AmgOptions::default())?)?;
            count(SOLVERS[2], "ILU(0)", &Ilu0::new(&a)?)?;
        }
        Ok(())
    });
}
