//! The sparse product and its search, with planted faults and from files.

use super::*;
use crate::sparse::{Csr, Jacobi, SolveOptions, cg};

const ORDER: usize = 300;

/// A symmetric matrix whose diagonal outweighs the rest.
fn matrix(device: &Device) -> Result<Csr> {
    let ties = (0..ORDER).flat_map(|row| {
        let (other, weight) = (row * row % ORDER, (row as f32).sin());
        [(row, other, weight), (other, row, weight), (row, row, 2.0), (other, other, 1.0)]
    });
    Csr::from_triplets(ties, [ORDER; 2], device)
}

fn product(device: &Device) -> Result<Tensor> {
    matrix(device)?.matmul(&values(&[ORDER, 3], device))
}

fn solve(device: &Device) -> Result<Tensor> {
    let a = matrix(device)?;
    let jacobi = Jacobi::new(&a)?;
    Ok(cg(&a, &values(&[ORDER], device), SolveOptions::default().preconditioner(&jacobi))?.x)
}

/// A device on which one scalar of each search is off by a thousandth.
fn wrong_scalar(which: usize) -> Plan {
    Plan::with(move |done| {
        if let Op::SparseProduct(op) = &done.op
            && let Some(search) = &op.search
        {
            done.change_at(&search.scalars, which, |x: f32| x + 1e-3 * x.abs().max(1.0));
        }
    })
}

#[test]
fn a_wrong_element_and_each_wrong_scalar_are_caught() {
    assert_eq!(caught(wrong_edge("sparse product"), product).element(), [ORDER - 1, 2]);
    for which in 0..3 {
        assert_eq!(caught(wrong_scalar(which), solve).element(), [which]);
    }
}

#[test]
fn the_composition_agrees_with_the_reference() {
    let composing = Plan { composes: true, max_operands: Some(6), ..Plan::default() };
    let twin = twin([composing, Plan::default()], Policy::default());
    run(product, &twin).and(run(solve, &twin)).unwrap();
}

#[cfg(feature = "io")]
#[test]
fn a_file_is_replayed_unless_a_kernel_could_not_follow_its_indices() -> Result<()> {
    use crate::io::{TensorFile, save_safetensors};
    use crate::parity::Replay;
    use crate::{DType, s};

    let folder = tempfile::tempdir().unwrap();
    let (new, edited) = (folder.path().join("new"), folder.path().join("edited"));
    caught(wrong_scalar(1), solve).save(&new)?;
    // The kept file is of version 1, and stays as it is so that it stays readable.
    let kept = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replays/sparse-product.safetensors");
    for replay in [Replay::open(&new)?, Replay::open(kept)?] {
        assert_eq!(replay.run(&wrong_scalar(1).device())?.disagreements().count(), 1);
        assert_eq!(replay.run(&Device::cpu())?.disagreements().count(), 0);
    }

    let file = TensorFile::open(&new)?;
    let tensors = file.load_all(&Device::cpu())?;
    let indices = tensors.iter().filter(|(_, tensor)| tensor.dtype() == DType::I32);
    assert_eq!(indices.clone().count(), 3);
    for ((name, tensor), wrong) in indices.flat_map(|named| [(named, -1), (named, 9999)]) {
        let (mut tensors, mut tensor) = (tensors.clone(), tensor.clone());
        tensor.assign(s![2], wrong)?;
        tensors.insert(name.clone(), tensor);
        save_safetensors(&edited, &tensors, file.metadata())?;
        assert!(matches!(Replay::open(&edited), Err(Error::Format(_))), "{name}");
    }
    Ok(())
}
