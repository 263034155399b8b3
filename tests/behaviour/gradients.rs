//! What is recorded and what is freed. Each op's gradient is checked against PyTorch's, and by finite
//! differences.

use std::thread;

use twinsor::{
    CrossEntropyOptions, DType, Device, Error, Gradients, Leaf, Param, Result, Tensor, no_grad, s,
};

use crate::common::on_each_device;
use crate::{bits, launches, wavy};

fn leaf(elements: &[f32], device: &Device) -> Result<Tensor> {
    Ok(Tensor::new(elements, device)?.requires_grad())
}

fn of(gradients: &Gradients, leaf: &impl Leaf) -> Result<Vec<f32>> {
    gradients.get(leaf).expect("a gradient").to_vec()
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

#[test]
fn nothing_is_recorded_unless_asked() -> Result<()> {
    let x = Tensor::new([1.0f32, 2.0], &Device::cpu())?;
    let (tracked, param) = (x.requires_grad(), Param::new(x.clone())?);
    for result in [x.exp(), param.get().exp(), tracked.detach().exp(), tracked.gt(0)] {
        assert!(!result.is_tracked());
    }
    assert!(message(x.sum(..)?.backward()).starts_with("backward: the tensor is not tracked"));
    assert!(message(tracked.backward()).contains("needs one element, not the shape [2]"));
    assert!(message(tracked.backward_with(&x.sum(..)?)).contains("has the shape [], not [2]"));
    assert!(message(x.gt(0).requires_grad().check()).contains("bool has no gradients"));

    let (unused, tracked) = (x.requires_grad(), tracked.to_dtype(DType::F32).contiguous()?);
    let gradients = (&tracked * tracked.detach()).sum(..)?.backward()?;
    assert_eq!(of(&gradients, &tracked)?, [1.0, 2.0]);
    assert!([&unused, &x].iter().all(|other| gradients.get(*other).is_none()));
    assert!(gradients.values().all(|gradient| !gradient.is_tracked()));
    Ok(())
}

#[test]
fn the_scope_without_gradients_is_one_threads_and_ends_with_a_panic() -> Result<()> {
    let x = leaf(&[1.0], &Device::cpu())?;
    no_grad(|| {
        no_grad(|| ());
        assert!(!x.exp().is_tracked());
        thread::scope(|scope| assert!(scope.spawn(|| x.exp()).join().unwrap().is_tracked()));
    });
    let unwind = || no_grad(|| std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::catch_unwind(unwind).is_err() && x.exp().is_tracked());
    Ok(())
}

#[test]
fn backward_frees_the_graph() {
    on_each_device(|device| {
        let x = wavy(&[64, 64], 0.0, device)?.requires_grad();
        let held = device.stats().bytes_in_use;
        let hidden = x.matmul(&x)?.tanh().matmul(&x)?;
        let (first, second) = (hidden.sum(..)?, hidden.amax(..)?);
        drop(hidden);
        let fresh = x.sum(..)?;
        drop(first.backward()?);

        let error = message((second + &fresh).backward());
        assert!(error.contains("has freed the graph of matmul at tests/behaviour/gradients.rs"));
        assert_eq!(of(&fresh.backward()?, &x)?, [1.0; 4096], "a refusal frees nothing");
        assert!(device.stats().bytes_in_use <= held + 512, "only the two sums are left");
        Ok(())
    });
}

#[test]
fn writes_record_as_new_tensors_would() {
    on_each_device(|device| {
        let (x, y) = (leaf(&[1.0, 2.0, 3.0], device)?, leaf(&[5.0], device)?);
        let mut z = x.square();
        z *= &x;
        z.assign(s![1..2], &y * &y)?;
        let mut total = Tensor::zeros([3], DType::F32, device)?;
        total += z;
        let gradients = total.sum(..)?.backward()?;
        assert_eq!((of(&gradients, &x)?, of(&gradients, &y)?), (vec![3.0, 0.0, 27.0], vec![10.0]));

        let mut later = x.clone();
        let square = (&later * &later).sum(..)?;
        no_grad(|| later -= 1.0);
        assert!(!later.is_tracked());
        assert_eq!(of(&square.backward()?, &x)?, [2.0, 4.0, 6.0], "the old value was kept");
        Ok(())
    });
}

#[test]
fn a_write_that_is_not_recorded_ends_the_tracking() -> Result<()> {
    let x = leaf(&[1.0, 2.0], &Device::cpu())?;
    let (mut tracked, mut plain) = (x.exp(), x.detach());
    no_grad(|| tracked.assign(s![0], 0).and(plain.assign(s![..], &x)))?;
    assert!(!tracked.is_tracked() && !plain.is_tracked());
    plain.assign(s![..], &x)?;
    assert!(plain.is_tracked());
    Ok(())
}

#[test]
fn a_tied_parameter_has_one_gradient_and_a_frozen_one_has_none() {
    on_each_device(|device| {
        let weight = Param::new(Tensor::new([2.0f32], device)?)?;
        let (tied, frozen) = (weight.clone(), Param::new(Tensor::new([3.0f32], device)?)?);
        weight.set_trainable(true);
        let loss = || (weight.get() * tied.get() * frozen.get()).backward();
        let mut gradients = loss()?;
        assert!(gradients.get(&frozen).is_none());
        weight.set(&(weight.get() + 1.0))?;
        gradients.accumulate(loss()?)?;
        assert_eq!(of(&gradients, &tied)?, [12.0 + 18.0]);

        let (good, bad) = (weight.get() * 0.0, Tensor::new([1.0f32, 2.0], device)?);
        assert!(
            message(Param::set_all(&[(&weight, &good), (&frozen, &bad)])).contains("needs [1]")
        );
        assert!(message(gradients.insert(&weight, bad)).contains("needs [1]"));
        assert_eq!(weight.get().to_vec::<f32>()?, [3.0]);
        Ok(())
    });
}

#[test]
fn a_gradient_has_the_dtype_and_the_device_of_its_leaf() {
    on_each_device(|device| {
        let x = Tensor::new([1.0f32, 2.0], &Device::cpu())?.to_dtype(DType::F16).requires_grad();
        let scale = Tensor::new([[3.0f32], [4.0]], device)?;
        let gradients = (x.to_device(device)? * scale).sum(..)?.backward()?;
        let gradient = gradients.get(&x).unwrap();
        assert_eq!((gradient.dtype(), gradient.device()), (DType::F16, &Device::cpu()));
        assert_eq!(gradient.to_string(), "[7. 7.]");
        Ok(())
    });
}

#[test]
fn a_rule_of_the_users_is_checked_and_reports_its_own_errors() -> Result<()> {
    let (x, constant) = (leaf(&[1.0, 2.0], &Device::cpu())?, Tensor::new(1.0f32, &Device::cpu())?);
    let run = |rule: fn(&Tensor) -> Result<[Tensor; 2]>| {
        x.detach().with_gradient([&constant, &x], rule)?.sum(..)?.backward()
    };
    assert_eq!(of(&run(|dy| Ok([dy.sum(..)?, dy * 5.0]))?, &x)?, [5.0, 5.0]);
    assert!(message(run(|dy| Ok([dy.clone(), dy.clone()]))).contains("gave [2] for input 0"));
    assert!(message(run(|dy| Ok([dy.sum(7)?, dy.clone()]))).starts_with("sum: "));
    Ok(())
}

#[test]
fn a_bad_index_fails_the_gradient_too() {
    on_each_device(|device| {
        let x = wavy(&[2, 3], 0.0, device)?.requires_grad();
        let index = Tensor::new([1, 3], device)?;
        let losses = [
            x.cross_entropy(&index, CrossEntropyOptions::default())?,
            index.embedding(&x)?.sum(..)?,
        ];
        for loss in losses {
            assert!(matches!(of(&loss.backward()?, &x), Err(Error::Index(_))));
        }
        Ok(())
    });
}

#[test]
fn windows_that_overlap_add_up_however_many_taps_they_have() {
    on_each_device(|device| {
        for taps in [3, 70] {
            let x = wavy(&[200], 0.0, device)?.requires_grad();
            let gradients = x.flip(0)?.unfold(0, taps, 1)?.sum(..)?.backward()?;
            let covering = (0..200).map(|i: usize| taps.min(i + 1).min(200 - i) as f32);
            assert!(of(&gradients, &x)?.into_iter().eq(covering), "{taps} taps");
        }
        Ok(())
    });
}

#[test]
fn the_pieces_of_a_tensor_add_to_its_gradient_in_place() {
    on_each_device(|device| {
        let x = wavy(&[100, 8], 0.0, device)?.requires_grad();
        let loss = Tensor::stack(&x.unbind(0)?, 1)?.sum(..)?;
        let before = device.stats().copies;
        assert_eq!(of(&loss.backward()?, &x)?, [1.0; 800]);
        assert_eq!(device.stats().copies, before);
        Ok(())
    });
}

#[test]
fn a_tracked_layer_is_still_one_launch_and_its_gradients_repeat() {
    on_each_device(|device| {
        let (x, bias) = (wavy(&[8, 16], 0.0, device)?, wavy(&[8], 1.0, device)?.requires_grad());
        let weight = wavy(&[8, 16], 2.0, device)?.requires_grad();
        let layer = || -> Result<Tensor> { Ok(x.linear(&weight, Some(&bias))?.relu()) };
        let untracked = launches(device, || no_grad(layer)?.realize())?;
        assert_eq!(launches(device, || layer()?.realize())?, untracked);

        let [first, second] = [(); 2].map(|()| layer()?.square().sum(..)?.backward());
        let [first, second] = [first?, second?].map(|all| all.get(&weight).unwrap().clone());
        assert!(first.is_contiguous());
        assert_eq!(bits(&first)?, bits(&second)?);
        Ok(())
    });
}

/// PyTorch's backward pass takes such a factor for 2, although its forward pass does not.
#[test]
fn a_resized_pixel_has_the_gradients_of_all_its_copies() -> Result<()> {
    let x = leaf(&[1.0, 2.0], &Device::cpu())?;
    let y = x.reshape([1, 1, 2])?.interpolate(twinsor::ScaleFactor(2.1), Default::default())?;
    assert_eq!(y.to_vec::<f32>()?, [1.0, 1.0, 1.0, 2.0]);
    assert_eq!(of(&y.sum(..)?.backward()?, &x)?, [3.0, 1.0]);
    Ok(())
}

#[test]
fn a_rule_of_ours_that_fails_names_the_line_of_its_op() -> Result<()> {
    use twinsor::linalg::{Basis, qr};
    let tall = leaf(&[3.0, 4.0], &Device::cpu())?.unsqueeze(1)?;
    let (line, (q, _)) = (line!(), qr(&tall, Basis::Complete)?);
    let said = message(q.sum(..)?.backward());
    assert!(said.starts_with("backward: a complete QR"), "{said}");
    assert!(said.ends_with(&format!("(at {}:{line})", file!())), "{said}");
    Ok(())
}

#[test]
fn a_norm_of_zero_is_flat_whatever_its_order() -> Result<()> {
    for (elements, p) in [([0.0, 0.0], 2.0), ([0.0, 0.0], 0.5), ([0.0, 3.0], -1.0)] {
        let x = leaf(&elements, &Device::cpu())?;
        let norm = x.norm(p, ..)?;
        assert_eq!((norm.to_scalar::<f32>()?, of(&norm.backward()?, &x)?), (0.0, vec![0.0; 2]));
    }
    Ok(())
}

#[test]
fn a_pass_through_a_gradient_is_refused_unless_that_is_detached() -> Result<()> {
    let (w, x) = (leaf(&[1.0], &Device::cpu())?, leaf(&[1.0, 2.0], &Device::cpu())?);
    let slope = (&w * x.square()).sum(..)?.backward()?.get(&x).unwrap().clone();
    let mut summed = Tensor::zeros([2], DType::F32, x.device())?;
    summed += &slope;
    let mut written = x.detach();
    written.assign(s![0], slope.select(0, 1)?)?;
    let moved = slope.to_device(&Device::builder("cpu").build()?)?.to_device(x.device())?;
    let joined = Tensor::cat(&[&slope, &x.detach()], 0)?;
    for derived in [slope.clone(), slope.exp() * 2.0, summed, written, moved, joined] {
        assert!(!derived.is_tracked());
        for loss in [derived.sum(..)?, (&derived * &w).sum(..)?] {
            let said = message(loss.backward());
            assert!(said.contains("needs `create_graph`") && said.contains("`detach`"), "{said}");
        }
    }
    assert_eq!(of(&(slope.detach() * &w).sum(..)?.backward()?, &w)?, [6.0]);

    let next = (x.detach() - slope * 0.25).requires_grad();
    assert_eq!(of(&next.square().sum(..)?.backward()?, &next)?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn a_running_average_of_gradients_keeps_no_graph() {
    on_each_device(|device| {
        let x = wavy(&[1024], 0.0, device)?.requires_grad();
        let mut average = x.detach();
        let mut after = |steps| {
            for _ in 0..steps {
                average = &average * x.square().sum(..)?.backward()?.get(&x).unwrap();
                average.realize()?;
            }
            Ok::<_, Error>(device.stats().bytes_in_use)
        };
        assert_eq!(after(2)?, after(10)?);
        Ok(())
    });
}

#[test]
fn a_pass_through_a_write_that_was_not_recorded_is_refused() -> Result<()> {
    let x = leaf(&[1.0, 2.0], &Device::cpu())?;
    let (mut assigned, mut scaled) = (x.exp(), x.exp());
    no_grad(|| assigned.assign(s![0], 0).and(scaled.try_mul_assign(2)))?;
    for written in [assigned, scaled] {
        assert!(message((&written + &x).sum(..)?.backward()).contains("a write under `no_grad`"));
        assert!(written.requires_grad().is_tracked());
    }
    Ok(())
}

#[test]
fn a_tracked_tensor_is_retained_and_never_made_a_leaf() -> Result<()> {
    let x = leaf(&[1.0, 2.0], &Device::cpu())?;
    for tracked in [x.clone(), x.exp()] {
        let said = message(tracked.requires_grad().check());
        assert!(said.contains("`retain_grad`") && said.contains("`detach`"), "{said}");
    }
    assert!(message(x.detach().retain_grad().check()).contains("`requires_grad`"));

    let (hidden, passed) = ((&x * 3.0).retain_grad(), &x * 5.0);
    let gradients = (hidden.square() + hidden.flip(0)? + &passed).sum(..)?.backward()?;
    assert_eq!(
        (of(&gradients, &hidden)?, of(&gradients, &x)?),
        (vec![7.0, 13.0], vec![26.0, 44.0])
    );
    assert!(gradients.get(&passed).is_none());
    Ok(())
}

#[test]
fn a_parameter_that_is_replaced_between_its_uses_is_refused() -> Result<()> {
    let weight = Param::new(Tensor::new([2.0f32], &Device::cpu())?)?;
    weight.set_trainable(true);
    let before = weight.get();
    weight.replace(&before)?;
    assert!(message((before * weight.get()).backward()).contains("between two of its uses"));
    Ok(())
}

#[test]
fn a_gather_of_nothing_has_a_gradient_of_zeros() -> Result<()> {
    let x = wavy(&[2, 3], 0.0, &Device::cpu())?.requires_grad();
    for shape in [&[0][..], &[2, 0], &[0, 4, 4]] {
        let nothing = x.gather(1, &Tensor::zeros(shape, DType::I32, x.device())?)?;
        assert_eq!(of(&nothing.sum(..)?.backward()?, &x)?, [0.0; 6]);
    }
    Ok(())
}

#[test]
fn a_pass_through_a_view_of_quantized_values_is_refused() -> Result<()> {
    let x = leaf(&[1.0, 2.0], &Device::cpu())?;
    let quantization = twinsor::Quantization::per_tensor(0.5, 0, DType::I8);
    let again = x.quantize(&quantization)?.flip(0)?.unsqueeze(0)?.dequantize(&quantization)?;
    assert!(message((again + x).sum(..)?.backward()).contains("quantizing is not differentiable"));
    Ok(())
}
