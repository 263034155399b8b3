//! Graphs that are kept or created. `slopes` checks each op's second derivative.

use twinsor::{BackwardOptions, Combine, DType, Device, Result, Tensor, linalg, no_grad};

use crate::{counting, launches, wavy};

fn recorded() -> BackwardOptions<'static> {
    BackwardOptions::default().create_graph(true)
}

fn message<T>(outcome: Result<T>) -> String {
    outcome.map(drop).unwrap_err().to_string()
}

#[test]
fn derivatives_go_on_to_any_order() -> Result<()> {
    let x = Tensor::new([2.0f64, 0.0, 0.0, 3.0], &Device::cpu())?.requires_grad();
    let mut y = x.prod(..)?;
    for place in [1, 2, 3] {
        let [gradient] = no_grad(|| y.grad([&x], recorded()))?;
        y = gradient.select(0, place)?;
    }
    assert_eq!(y.to_scalar::<f64>()?, 2.0);
    Ok(())
}

#[test]
fn grad_takes_only_the_edges_to_its_inputs() -> Result<()> {
    let device = Device::builder("cpu").build()?;
    let [x, weight] =
        [wavy(&[4, 4], 0.0, &device)?, wavy(&[4, 4], 1.0, &device)?].map(|it| it.requires_grad());
    let hidden = x.matmul(&weight)?;
    let loss = hidden.matmul(&weight)?.sum(..)?;
    loss.realize()?;
    let kept = BackwardOptions::default().retain_graph(true);
    let some = launches(&device, || loss.grad([&hidden], kept))?;
    assert!(some < launches(&device, || loss.grad([&x], kept))?);

    let [of_hidden, of_x] = loss.grad([&hidden, &x], kept)?;
    assert!(of_hidden.matmul(&weight.t()?)?.equal(&of_x)?);
    assert!(loss.backward()?.get(&x).unwrap().equal(&of_x)?);
    assert!(message(loss.backward()).contains("`retain_graph`"));
    assert!(message(x.sum(..)?.grad([&x, &weight], kept)).contains("does not depend on input 1"));
    assert!(message(x.sum(..)?.grad([&x.detach()], kept)).contains("input 0 is not tracked"));
    Ok(())
}

#[test]
fn a_gradient_is_differentiable_in_its_seed() -> Result<()> {
    let x = counting(&[3], &Device::cpu())?.to_dtype(DType::F32).requires_grad();
    let seed = x.zeros_like()?.detach().requires_grad();
    let [pulled] = x.square().cumsum(0)?.grad([&x], recorded().gradient(&seed))?;
    let [pushed] = pulled.sum(..)?.grad([&seed], BackwardOptions::default())?;
    assert_eq!(pushed.to_vec::<f32>()?, [0.0, 2.0, 6.0]);
    Ok(())
}

#[test]
fn a_rule_takes_any_number_of_inputs() -> Result<()> {
    let leaf = |value: i32| Ok(Tensor::new(value as f32, &Device::cpu())?.requires_grad());
    let leaves = (0..40).map(leaf).collect::<Result<Vec<_>>>()?;
    let (inputs, value) = (Vec::from_iter(&leaves), leaves[0].detach());
    let y = value.with_vjp(&inputs, |dy, _| Ok((0..40).map(|factor| dy * factor).collect()))?;
    for _ in 0..2 {
        let gradients = y.backward_using(BackwardOptions::default().retain_graph(true))?;
        assert!(
            gradients.values().zip(&leaves).all(|(gradient, leaf)| gradient.equal(leaf).unwrap())
        );
    }
    let short = value.with_vjp(&inputs, |dy, _| Ok(vec![dy.clone()]))?;
    assert!(message(short.backward()).contains("gave 1 gradients for 40 inputs"));
    Ok(())
}

#[test]
fn a_rule_that_runs_once_has_no_second_derivative() -> Result<()> {
    let x = Tensor::new(1.0f32, &Device::cpu())?.requires_grad();
    let slope = x.detach().cos();
    let y = x.sin().with_gradient([&x], move |dy| Ok([dy * slope]))?;
    let [slope] = y.grad([&x], recorded())?;
    assert!(message((slope * &x).backward()).contains("`with_vjp`"));
    assert!(message(y.backward()).contains("runs only once"));
    Ok(())
}

#[test]
fn an_op_without_a_second_derivative_says_so() -> Result<()> {
    let x = Tensor::new([[1.0f64, 2.0], [2.0, 4.0]], &Device::cpu())?.requires_grad();
    let index = Tensor::new([[0, 0], [0, 1]], x.device())?;
    for y in [linalg::det(&x)?, x.scatter_reduce(0, &index, &x, Combine::Prod)?] {
        let [slope] = y.sum(..)?.grad([&x], recorded())?;
        assert!(message((slope * &x).sum(..)?.backward()).contains("has no second derivative"));
    }
    Ok(())
}
