//! Tuning a program's ops, and what later runs make of the file.

#[path = "common/exact.rs"]
mod exact;

use std::fs;
use std::path::Path;

use twinsor::{AttentionOptions, ConvOptions, DType, Device, Error, Result, Tensor, Tuned};
use xxhash_rust::xxh3::Xxh3Default;

use self::exact::{agrees, eighths};

fn open(folder: &Path) -> Result<Device> {
    Device::builder("opencl").gpu_profile("mali").tuning_folder(folder).build()
}

fn product(device: &Device) -> Result<Tensor> {
    Ok(eighths(&[40, 24], 3, DType::F32, device)?
        .matmul(&eighths(&[24, 36], 5, DType::F32, device)?)?
        .relu())
}

fn tuned(device: &Device, steps: usize, program: impl Fn() -> Result<()>) -> Result<Vec<Tuned>> {
    let tuner = device.tuner()?;
    program()?;
    tuner.steps()?.take(steps).collect()
}

#[test]
fn every_variant_is_right_and_a_stopped_tuner_goes_on() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let run = |steps| {
        let device = &open(folder.path())?;
        let data = |shape: &[usize]| eighths(shape, 3, DType::F32, device);
        tuned(device, steps, || {
            (0..3).try_for_each(|_| product(device)?.realize())?;
            data(&[2, 8, 7, 9])?
                .conv2d(&data(&[12, 8, 3, 3])?, None, ConvOptions::default())?
                .realize()?;
            let heads = data(&[1, 2, 20, 16])?;
            heads
                .scaled_dot_product_attention(&heads, &heads, AttentionOptions::default())?
                .realize()?;
            data(&[9, 300])?.argmax(1)?.realize()
        })
    };
    let (first, rest) = (run(1)?, run(usize::MAX)?);
    assert_eq!((first[0].class.as_str(), first[0].calls), ("matmul f32 b1 m32 k32 n32 lk4 rn4", 3));
    let classes: Vec<_> = rest.iter().map(|tuned| tuned.class.as_str()).collect();
    assert_eq!(
        classes,
        [
            "reduce-rows f32 m8 k256",
            "attention f32 h2 q16 k16 d16 v16",
            "conv f32 b2 g1 c8 f16 p32 t9 s1 d1 i1"
        ]
    );
    for tuned in first.iter().chain(&rest) {
        assert!(
            tuned.tried > 0 && tuned.rejected.is_empty() && tuned.after <= tuned.before,
            "{tuned:?}"
        );
    }
    assert!(run(usize::MAX)?.is_empty());
    Ok(())
}

#[test]
fn a_later_run_takes_the_saved_variant_unless_the_file_is_damaged() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let kernels = || -> Result<String> {
        let device = open(folder.path())?;
        let profiler = device.profile()?;
        agrees("a product", 0.0, &device, product)?;
        Ok(profiler.finish()?.to_string())
    };
    assert!(kernels()?.contains("matmul_registers"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "nothing is tuned unasked");

    // Which variant wins is up to the clock, so the test names one.
    let device = open(folder.path())?;
    let path = device.tuner()?.path().to_owned();
    tuned(&device, 1, || product(&device)?.realize())?;
    let saved = fs::read_to_string(&path).unwrap();
    let body = format!("{} = tiles-32x32-4x4\n", saved.split_once(" = ").unwrap().0);
    let mut checksum = Xxh3Default::new();
    checksum.update(&(body.len() as u64).to_le_bytes());
    checksum.update(body.as_bytes());
    let whole = format!("{body}checksum: {:016x}\n", checksum.digest128() as u64);
    fs::write(&path, &whole).unwrap();
    assert!(kernels()?.contains("matmul_tiles"));

    fs::write(&path, whole.replace("32x32", "64x64")).unwrap();
    assert!(kernels()?.contains("matmul_registers"));
    Ok(())
}

#[test]
fn what_cannot_be_tuned_or_saved_says_so() -> Result<()> {
    assert!(matches!(Device::cpu().tuner(), Err(Error::Unsupported(_))));
    let file = tempfile::NamedTempFile::new().unwrap();
    let device = Device::builder("opencl").tuning_folder(file.path().join("below")).build()?;
    let tuner = device.tuner()?;
    assert!(device.tuner().unwrap_err().to_string().contains("already has a tuner"));
    drop(tuner);
    let error = tuned(&device, 1, || product(&device)?.realize()).unwrap_err();
    assert!(error.to_string().contains("cannot save"), "{error}");
    Ok(())
}
