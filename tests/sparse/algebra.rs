//! Sums, products and orders of sparse matrices, against dense arithmetic.

use twinsor::Generator;

use super::*;

/// A matrix of eighths with about a third of its places stored, and its dense form.
fn random(shape: [usize; 2], seed: u64) -> Result<(Csr, Tensor)> {
    let draws = Tensor::randint(-24..24, shape, DType::I32, &Device::cpu(), &Generator::new(seed))?;
    let dense = draws.abs().lt(8).if_else(draws.to_dtype(DType::F64) / 8.0, 0);
    Ok((Csr::from_dense(&dense)?, dense))
}

#[track_caller]
fn assert_is(found: Csr, dense: Tensor) {
    assert_eq!(found.shape(), dense.shape());
    assert_eq!(reals(&found.to_dense().unwrap()), reals(&dense));
}

#[test]
fn algebra_is_that_of_dense_matrices() -> Result<()> {
    for [m, k, n] in [[9, 7, 8], [1, 1, 1], [0, 3, 2], [3, 0, 2], [3, 2, 0]] {
        let ((a, x), (b, y), (c, z)) = (random([m, k], 0)?, random([m, k], 1)?, random([k, n], 2)?);
        assert_is(a.add(&b)?, &x + &y);
        assert_is(a.sub(&b)?, &x - &y);
        assert_is(a.matmul_sparse(&c)?, x.matmul(&z)?);
        assert_is(a.scale(2)?, &x * 2);
        for factor in [y.sum(0)?, y.sum(1)?.unsqueeze(1)?, y.sum(..)?, y.clone()] {
            assert_is(a.scale(&factor)?, &x * factor);
        }
        let pairs = x.reshape([m, 1, k, 1])? * z.reshape([k, 1, n])?;
        assert_is(a.kron(&c)?, pairs.reshape([m * k, k * n])?);
        assert_is(
            Csr::identity(m, DType::F64, x.device())?,
            Tensor::eye(m, m, DType::F64, x.device())?,
        );
    }
    Ok(())
}

#[test]
fn diagonals_stand_at_their_offsets() -> Result<()> {
    let (three, one) =
        (Tensor::new([1.0, 2.0, 3.0], &Device::cpu())?, Tensor::new(1.0, &Device::cpu())?);
    let a = Csr::from_diagonals(&[(1, &three), (-2, &one), (1, &one), (isize::MIN, &one)], [3, 4])?;
    assert_eq!(reals(&a.to_dense()?), [0, 2, 0, 0, 0, 0, 3, 0, 1, 0, 0, 4].map(f64::from));
    assert_refused(Csr::from_diagonals(&[(2, &three)], [3, 4]), "has 2 elements, not [3]");
    assert_refused(a.add(&a.transpose()?), "[3, 4] and [4, 3] differ");
    assert_refused(a.matmul_sparse(&a), "inner sizes differ");
    assert_refused(a.scale(&three), "[3] does not broadcast");
    Ok(())
}

fn bandwidth(a: &Csr) -> Result<f64> {
    let places = a.to_dense()?.nonzero()?;
    Ok(reals(&(places.select(1, 0)? - places.select(1, 1)?).abs().amax(..)?)[0])
}

#[test]
fn reverse_cuthill_mckee_finds_the_band_of_shuffled_grids() -> Result<()> {
    let cpu = &Device::cpu();
    let two = Csr::identity(2, DType::F64, cpu)?.kron(&Triplets::grid(12, 0.5).on_cpu())?;
    let order = Tensor::randperm(288, cpu, &Generator::new(0))?;
    let shuffled = two.permute(&order)?;
    assert_is(shuffled.clone(), two.to_dense()?.index_select(0, &order)?.index_select(1, &order)?);
    assert!(bandwidth(&shuffled)? > 200.0);
    assert_eq!(bandwidth(&shuffled.permute(&shuffled.reverse_cuthill_mckee()?)?)?, 12.0);
    assert_refused(two.permute(&order.clamp_min(1)), "each of 0..288 once");
    Ok(())
}
