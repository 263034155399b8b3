//! Jacobi, the incomplete factorisations and the approximate inverses.

use twinsor::sparse::{ApproximateInverse, BlockJacobi, Ic0, Ict, Ilu0, Ilut, Jacobi};

use super::*;

/// The product of the factors of ILU(0), by Gaussian elimination that drops what is not stored.
fn incomplete_product(matrix: &Triplets) -> Triplets {
    let order = matrix.shape[0];
    let (mut a, mut stored) = (vec![vec![0.0; order]; order], vec![vec![false; order]; order]);
    for &(row, column, value) in &matrix.entries {
        (a[row][column], stored[row][column]) = (a[row][column] + value, true);
    }
    for (k, i) in (0..order).flat_map(|k| (k + 1..order).map(move |i| (k, i))) {
        a[i][k] /= a[k][k];
        for j in (k + 1..order).filter(|&j| stored[i][k] && stored[i][j]) {
            a[i][j] -= a[i][k] * a[k][j];
        }
    }
    let mut entries = Vec::new();
    for (i, k) in
        (0..order).flat_map(|i| (0..=i).map(move |k| (i, k))).filter(|&(i, k)| stored[i][k])
    {
        entries.extend((k..order).map(|j| (i, j, if k == i { 1.0 } else { a[i][k] } * a[k][j])));
    }
    Triplets { shape: matrix.shape, entries }
}

#[test]
fn incomplete_factors_are_solved_with_exactly() -> Result<()> {
    // The diagonal ties make triangles, whose elimination changes entries off the diagonal too.
    let tied = |wind| {
        let mut matrix = Triplets::grid(20, wind);
        let ties = (21..400).flat_map(|i| [(i, i - 21, -0.5), (i - 21, i, -0.5), (i, i, 1.0)]);
        matrix.entries.extend(ties);
        matrix.scaled()
    };
    let b = scattered(800, DType::F64, &Device::cpu())?.reshape([400, 2])?;
    let (general, symmetric) = (tied(0.3), tied(0.0));
    let (ilu, ic) = (Ilu0::new(&general.on_cpu())?, Ic0::new(&symmetric.on_cpu())?);
    assert!(!format!("{ilu:?}").contains(" 1 stages"), "{ilu:?}");
    for (matrix, inverse) in [(general, &ilu as &dyn Operator), (symmetric, &ic)] {
        let (product, both) = (incomplete_product(&matrix), inverse.apply(&b)?);
        for (b, x) in b.unbind(1)?.iter().zip(both.unbind(1)?) {
            assert!(product.residual(&x, b) < 1e-13);
            assert_eq!(reals(&inverse.apply(b)?), reals(&x));
        }
    }
    Ok(())
}

#[test]
fn a_chain_is_solved_in_one_iteration_and_few_launches() -> Result<()> {
    let mut chain = Triplets::diagonal([2.5; 2000]);
    chain.entries.extend((1..2000).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]));
    let device = Device::builder("cpu").build()?;
    let (a, b) = (chain.on(DType::F64, &device)?, scattered(2000, DType::F64, &device)?);
    let (ic, before) = (Ic0::new(&a)?, device.stats());
    ic.apply(&b)?.realize()?;
    let after = device.stats();
    assert!(after.launches - before.launches < 150, "{ic:?}");
    assert_eq!((after.downloads, after.copies), (before.downloads, before.copies));
    assert_eq!(cg(&a, &b, SolveOptions::default().preconditioner(&ic))?.iterations, 1);
    Ok(())
}

#[test]
fn better_preconditioners_take_fewer_iterations() -> Result<()> {
    let matrix = Triplets::grid(12, 0.0).scaled();
    let (a, b) = (matrix.on_cpu(), scattered(144, DType::F64, &Device::cpu())?);
    let (jacobi, ilu, ic, diagonal) =
        (Jacobi::new(&a)?, Ilu0::new(&a)?, Ic0::new(&a)?, a.diagonal()?);
    let own = |x: &Tensor| Ok(x / &diagonal);
    for (name, solve) in SOLVERS {
        let count = |options: SolveOptions<'_>| {
            let solution = solve(&a, &b, options.restart(144)).unwrap();
            assert!(matrix.residual(&solution.x, &b) <= 1e-8);
            solution.iterations
        };
        let plain = count(SolveOptions::default());
        let [jacobi, own, ilu, ic] = [&jacobi as &dyn Operator, &own, &ilu, &ic]
            .map(|inverse| count(SolveOptions::default().preconditioner(inverse)));
        let counts = format!("{name}: {:?}", [plain, jacobi, own, ilu, ic]);
        assert!(2 * jacobi < plain && jacobi.abs_diff(own) <= 1, "{counts}");
        assert!(2 * ilu < jacobi && ilu == ic, "{counts}");
    }
    Ok(())
}

#[test]
fn a_pivot_that_will_not_do_is_named() {
    let matrix = |entries: &[_]| Triplets { shape: [2, 2], entries: entries.into() }.on_cpu();
    let gap = matrix(&[(0, 0, 1.0), (1, 0, 1.0)]);
    assert_refused(
        Jacobi::new(&gap),
        "Jacobi::new: cannot divide by the diagonal, which is 0.0 in row 1",
    );
    assert_refused(Ilu0::new(&gap), "the pivot of row 1 is 0.0");
    let ones = matrix(&[(0, 0, 1.0), (0, 1, 1.0), (1, 0, 1.0), (1, 1, 1.0)]);
    assert_refused(Ilu0::new(&ones), "the pivot of row 1 is 0.0");
    let saddle = matrix(&[(0, 0, 1.0), (0, 1, 2.0), (1, 0, 2.0), (1, 1, 1.0)]);
    assert_refused(Ic0::new(&saddle), "the pivot of row 1 is -3.0: the matrix is not positive");
    assert_refused(Ict::new(&saddle, 0.0, 1), "not positive definite, as row 1 shows");
    assert_refused(
        Ict::new(&matrix(&[(0, 0, 1.0), (1, 0, f64::NAN), (1, 1, 1.0)]), 0.0, 1),
        "not finite",
    );
    let wide = Triplets { shape: [2, 3], entries: Vec::new() }.on_cpu();
    assert_refused(Jacobi::new(&wide), "needs a square matrix");
    assert_refused(Ilu0::new(&wide), "needs a square matrix");
    assert_refused(Ic0::new(&wide), "needs a square matrix");
}

/// How far `inverse` is from solving the system of `matrix`.
fn miss(matrix: &Triplets, inverse: &dyn Operator) -> Result<f64> {
    let b = scattered(matrix.shape[0], DType::F64, &Device::cpu())?;
    Ok(matrix.residual(&inverse.apply(&b)?, &b))
}

#[test]
fn with_nothing_left_out_each_is_the_inverse() -> Result<()> {
    let (general, symmetric) = (Triplets::grid(4, 0.4).scaled(), Triplets::grid(4, 0.0).scaled());
    assert!(miss(&general, &Ilut::new(&general.on_cpu(), 0.0, usize::MAX)?)? < 1e-13);
    assert!(miss(&symmetric, &Ict::new(&symmetric.on_cpu(), 0.0, usize::MAX)?)? < 1e-13);
    assert!(miss(&general, &BlockJacobi::new(&general.on_cpu(), usize::MAX)?)? < 1e-13);
    assert!(miss(&general, &ApproximateInverse::new(&general.on_cpu(), 6)?)? < 1e-10);
    assert!(miss(&symmetric, &ApproximateInverse::factored(&symmetric.on_cpu(), 6)?)? < 1e-13);

    let mut blocks = general.clone();
    blocks.entries.retain(|(row, column, _)| row / 5 == column / 5);
    assert!(miss(&blocks, &BlockJacobi::new(&general.on_cpu(), 5)?)? < 1e-13);
    Ok(())
}

#[test]
fn a_threshold_factor_is_exact_on_graphs_of_any_shape() -> Result<()> {
    let graph = |ties: Vec<(usize, usize)>| {
        let mut matrix = Triplets::diagonal([0.5; 40]);
        let entries = |(i, j)| [(i, j, -1.0), (j, i, -1.0), (i, i, 1.0), (j, j, 1.0)];
        matrix.entries.extend(ties.into_iter().flat_map(entries));
        matrix.scaled()
    };
    let star = (1..40).map(|i| (0, i)).collect();
    let chains = (1..40).filter(|i| i % 13 > 0).map(|i| (i - 1, i)).collect();
    let clique = (0..40).flat_map(|i| (0..i).map(move |j| (i, j))).collect();
    for matrix in [Vec::new(), star, chains, clique].map(graph) {
        assert!(miss(&matrix, &Ict::new(&matrix.on_cpu(), 0.0, usize::MAX)?)? < 1e-12);
    }
    let empty = Ict::new(&Triplets::diagonal([]).on_cpu(), 1e-4, 50)?;
    assert_eq!(empty.apply(&Tensor::zeros([0], DType::F64, &Device::cpu())?)?.shape(), [0]);
    Ok(())
}

#[test]
fn a_threshold_factor_outlives_a_negative_pivot() -> Result<()> {
    // Without its smallest entries, this matrix is not definite.
    let rows = [[1.0, 0.4, 0.8], [0.4, 1.0, 0.8], [0.8, 0.8, 1.0]];
    let entries = (0..9).map(|at| (at / 3, at % 3, rows[at / 3][at % 3])).collect();
    let matrix = Triplets { shape: [3, 3], entries };
    let (a, b) = (matrix.on_cpu(), scattered(3, DType::F64, &Device::cpu())?);
    let mut dropped = matrix.clone();
    dropped.entries.retain(|entry| entry.2 > 0.5);
    assert_refused(Ict::new(&dropped.on_cpu(), 0.0, 2), "not positive definite");
    let solution = cg(&a, &b, SolveOptions::default().preconditioner(&Ict::new(&a, 0.5, 2)?))?;
    assert!(matrix.residual(&solution.x, &b) <= 1e-8);
    Ok(())
}

#[test]
fn a_threshold_factor_saves_launches() -> Result<()> {
    let (matrix, device) = (Triplets::grid(63, 0.0), Device::builder("cpu").build()?);
    let (a, b) = (matrix.on(DType::F64, &device)?, scattered(63 * 63, DType::F64, &device)?);
    let launches = |options: SolveOptions<'_>| {
        let before = device.stats().launches;
        let solution = cg(&a, &b, options)?;
        let count = device.stats().launches - before;
        assert!(matrix.residual(&solution.x, &b) <= 1e-8);
        Result::Ok(count)
    };
    let factor = Ict::new(&a, 1e-4, 50)?;
    let (with, without) = (
        launches(SolveOptions::default().preconditioner(&factor))?,
        launches(SolveOptions::default())?,
    );
    assert!(2 * with < without, "{with} launches against {without}");
    Ok(())
}

#[test]
fn more_entries_take_fewer_iterations() -> Result<()> {
    let (windy, a) = (Triplets::grid(16, 0.2).on_cpu(), Triplets::grid(16, 0.0).on_cpu());
    let b = scattered(256, DType::F64, a.device())?;
    let assert_falling = |a: &Csr, solve: Solver, inverses: [&dyn Operator; 3]| {
        let counts = inverses
            .map(|it| solve(a, &b, SolveOptions::default().preconditioner(it)).unwrap().iterations);
        assert!(counts.is_sorted_by(|earlier, later| later < earlier), "{counts:?}");
    };
    let jacobi = Jacobi::new(&a)?;
    assert_falling(
        &windy,
        gmres,
        [&Ilu0::new(&windy)?, &Ilut::new(&windy, 1e-3, 5)?, &Ilut::new(&windy, 1e-4, 20)?],
    );
    assert_falling(
        &windy,
        gmres,
        [&jacobi, &ApproximateInverse::new(&windy, 1)?, &ApproximateInverse::new(&windy, 2)?],
    );
    assert_falling(
        &a,
        cg,
        [&jacobi, &ApproximateInverse::factored(&a, 1)?, &ApproximateInverse::factored(&a, 3)?],
    );
    Ok(())
}

#[test]
fn a_matrix_that_does_not_suit_is_named() {
    let (singular, indefinite) =
        (Triplets::diagonal([1.0, 0.0]).on_cpu(), Triplets::diagonal([1.0, -1.0]).on_cpu());
    assert_refused(Ilut::new(&singular, 0.0, 1), "the pivot of row 1 is 0.0");
    assert_refused(Ilut::new(&indefinite, f64::NAN, 1), "out of range");
    assert_refused(Ict::new(&indefinite, 0.0, 1), "positive definite, as row 1 shows");
    assert_refused(Ict::new(&singular, -1.0, 1), "out of range");
    assert_refused(BlockJacobi::new(&singular, 1), "singular");
    assert_refused(BlockJacobi::new(&indefinite, 0), "at least one row");
    assert_refused(ApproximateInverse::new(&singular, 1), "around row 1 are dependent");
    assert_refused(ApproximateInverse::factored(&indefinite, 1), "not positive definite, as row 1");
    assert_refused(ApproximateInverse::new(&indefinite, 9), "1 to 8");
}
