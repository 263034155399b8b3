//! `twinsor run`, on one of the ONNX crate's cases: `y = x · Q + A`, `y1 = x · K` and `y2 = x · Vᵀ + B`.

use std::fs::{self, File};
use std::io;
use std::process::Command;

use tempfile::TempDir;
use twinsor::io::{TensorFile, save_npz};
use twinsor::{DType, Device, Result, Tensor};
use twinsor_onnx::Model;

/// A folder with `model.onnx`, and an `x` of this shape in `inputs.npz`.
fn folder(shape: &[usize]) -> Result<TempDir> {
    let folder = tempfile::tempdir().unwrap();
    let cases = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../onnx/tests/cases.zip"));
    let mut cases = zip::ZipArchive::new(cases.unwrap()).unwrap();
    let mut model = File::create(folder.path().join("model.onnx")).unwrap();
    io::copy(&mut cases.by_name("projections/model.onnx").unwrap(), &mut model).unwrap();
    save_npz(
        folder.path().join("inputs.npz"),
        [("x", Tensor::ones(shape, DType::F32, &Device::cpu())?)],
    )?;
    Ok(folder)
}

/// What it prints to stdout if it succeeds, or else to stderr.
fn run(folder: &TempDir, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_twinsor"));
    command.current_dir(folder).env("TWINSOR_DEVICE", "cpu").arg("run").args(arguments.split(' '));
    let output = command.output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn without_inputs_it_describes_the_model() -> Result<()> {
    let printed = run(&folder(&[1])?, "model.onnx").unwrap();
    assert!(printed.starts_with("inputs\n  x: f32 [x_0, x_1, x_2]\noutputs\n  y: "), "{printed}");
    Ok(())
}

#[test]
fn outputs_are_saved_or_printed_and_a_profile_names_nodes() -> twinsor_onnx::Result<()> {
    let (folder, host) = (folder(&[2, 5, 6])?, &Device::cpu());
    let load = |name: &str| TensorFile::open(folder.path().join(name))?.load_all(host);
    let wanted = Model::open(folder.path().join("model.onnx"), host)?.run(load("inputs.npz")?)?;
    for name in ["out.npz", "out.safetensors"] {
        let arguments = format!("model.onnx --inputs inputs.npz --outputs {name} --device cpu+cpu");
        assert_eq!(run(&folder, &arguments), Ok(String::new()));
        assert_eq!(format!("{:?}", load(name)?.keys()), r#"["y", "y1", "y2"]"#);
        assert!(load(name)?["y2"].equal(&wanted["y2"])?);
    }
    let printed = run(&folder, "model.onnx --inputs inputs.npz --profile").unwrap();
    for part in [
        &format!("y1: f32 [2, 5, 2]\n{}", wanted["y1"]),
        "MatMul node that makes `q`",
        "in 1 launches",
    ] {
        assert!(printed.contains(part), "{printed}");
    }
    Ok(())
}

#[test]
fn a_failure_names_its_cause_and_leaves_old_outputs_alone() -> Result<()> {
    let folder = folder(&[2, 5, 7])?;
    fs::write(folder.path().join("out.npz"), "old").unwrap();
    for (arguments, cause) in [
        ("model.onnx --inputs inputs.npz --outputs out.npz", "MatMul node that makes `q`"),
        ("model.onnx --outputs out.npz", "the input `x` is missing"),
        ("model.onnx --inputs inputs.npz --outputs out.txt", "must end in .npz or .safetensors"),
        ("inputs.npz", "inputs.npz: this is an archive"),
        ("absent.onnx", "absent.onnx"),
    ] {
        let printed = run(&folder, arguments).unwrap_err();
        assert!(printed.contains(cause) && !printed.contains(".rs:"), "{printed}");
    }
    assert_eq!(fs::read(folder.path().join("out.npz")).unwrap(), b"old");
    Ok(())
}
