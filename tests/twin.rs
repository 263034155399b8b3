//! Twins of the installed devices. Planted faults are among the library's own tests.

mod common;

use twinsor::{Device, Error, Order, Result, Tensor, s};

#[test]
fn a_twin_is_opened_like_any_device() -> Result<()> {
    let twin = Device::open(" CPU + cpu:0")?;
    assert_eq!(twin.info().spec, "cpu+cpu");
    assert_eq!(Device::open(&twin.info().spec)?, twin);
    assert_ne!(Device::builder("cpu+cpu").build()?, twin);
    assert!(twin.twin_summary().is_some() && Device::cpu().twin_summary().is_none());
    for spec in ["cpu+", "+cpu", "cpu+cpu+cpu", "cpu+abacus"] {
        assert!(matches!(Device::open(spec), Err(Error::Device(_))), "{spec}");
    }
    Ok(())
}

#[test]
fn an_index_out_of_range_is_no_disagreement() -> Result<()> {
    let twin = Device::builder("cpu+cpu").build()?;
    let picked = Tensor::new([1.0f32], &twin)?.index_select(0, &Tensor::new([1], &twin)?)?;
    assert!(matches!(picked.to_vec::<f32>(), Err(Error::Index(_))));
    Ok(())
}

/// Fused rounding before a `floor`, cancellation, denormals, a window, and indices.
fn program(device: &Device) -> Result<Vec<f32>> {
    let values: Vec<_> = (0..40 * 67).map(|i| (i as f32).sin()).collect();
    let x = Tensor::from_slice(&values, [40, 67], device)?;
    let scores = (x.matmul(&x.transpose(0, 1)?)? * 4.0).softmax(1)?;
    let mut steps = ((&scores + 3.0).log().exp() * 4.0).floor() + &scores;
    steps.assign(s![3, 5..9], 0.5)?;
    let picked = x.gather(1, &steps.argsort(1, Order::Descending)?)?;
    picked.layer_norm([40], None, None, 1e-5)?.cumsum(1)?.sum(0)?.to_vec()
}

#[test]
fn drivers_agree_and_the_program_sees_the_first_alone() -> Result<()> {
    let targets = common::targets().iter();
    let specs: Vec<_> = targets.filter_map(|target| target.spec.split('+').next()).collect();
    for (first, second) in specs.iter().zip(specs.iter().cycle().skip(1)) {
        let twin = Device::builder(&format!("{first}+{second}")).build()?;
        let alone = Device::builder(first).build()?;
        assert_eq!(program(&twin)?, program(&alone)?, "{twin}");
        let [on_twin, on_one] = [twin.stats(), alone.stats()]
            .map(|stats| (stats.launches, stats.uploads, stats.downloads, stats.peak_bytes_in_use));
        assert_eq!(on_twin, on_one, "{twin}");
        let summary = twin.twin_summary().unwrap();
        println!("{twin}\n{summary}");
        assert!(summary.tallies.len() >= 8, "{summary}");
        assert!(
            summary.tallies.iter().all(|it| it.against_reference + it.unchecked == 0),
            "{summary}"
        );
    }
    Ok(())
}
