//! Files that NumPy and PyTorch have written, through `scripts/file_samples.py`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use twinsor::io::{self, TensorFile, load_npy};
use twinsor::{DType, Device, Error, Result, Tensor};

use crate::common::on_each_device;
use crate::{Folder, NO_METADATA, refused, values};

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/samples").join(name)
}

/// Asserts that `tensor` is what the script saves under `name`.
fn assert_is(tensor: &Tensor, name: &str) -> Result<()> {
    let counting = |dtype, first| (dtype, vec![2, 3, 4], (0..24).map(|i| first + 3 * i).collect());
    let (dtype, shape, expected): (_, _, Vec<i32>) = match name.trim_start_matches("big/") {
        "scalar" => {
            assert_eq!((tensor.rank(), tensor.to_scalar::<f64>()?), (0, 0.1));
            return Ok(());
        }
        "empty" => (DType::F32, vec![0, 3], vec![]),
        "bool" => (DType::Bool, vec![2, 3, 4], [1, 0].repeat(12)),
        "uint8" => counting(DType::U8, 0),
        "uint16" => counting(DType::U16, 0),
        "int16" => counting(DType::I16, -5),
        "uint32" => counting(DType::U32, 0),
        "int8" => counting(DType::I8, -5),
        "int32" | "größe" => counting(DType::I32, -5),
        "int64" => counting(DType::I64, -5),
        "float16" => counting(DType::F16, -5),
        "bfloat16" => counting(DType::BF16, -5),
        "float32" | "fortran" => counting(DType::F32, -5),
        "float64" => counting(DType::F64, -5),
        _ => panic!("the script saves nothing as `{name}`"),
    };
    assert_eq!((tensor.dtype(), tensor.shape()), (dtype, &shape[..]), "{name}");
    assert!(values(tensor)?.into_iter().eq(expected.into_iter().map(f64::from)), "{name}");
    Ok(())
}

fn assert_holds(path: &Path, count: usize, device: &Device) -> Result<()> {
    let file = TensorFile::open(path)?;
    assert_eq!(file.entries().len(), count);
    for (name, entry) in file.entries() {
        match device.supports(entry.dtype().unwrap()) {
            true => assert_is(&file.load(name, device)?, name)?,
            false => drop(refused(file.load(name, device), "convert it with `load_as`")),
        }
    }
    Ok(())
}

#[test]
fn every_sample_loads() {
    on_each_device(|device| {
        assert_holds(&sample("stored.npz"), 23, device)?;
        assert_holds(&sample("compressed.npz"), 23, device)?;
        assert_holds(&sample("torch.safetensors"), 16, device)?;
        assert_is(&load_npy(sample("fortran-big-endian.npy"), device)?, "float32")?;
        assert_is(&load_npy(sample("version-3.npy"), device)?, "float32")?;
        let file = TensorFile::open(sample("compressed.npz"))?;
        assert_is(&file.load_as("big/float64", DType::F32, device)?, "float32")?;
        assert_is(&file.load_as("fortran", DType::I32, device)?, "int32")
    });
}

#[test]
fn a_dtype_that_is_lacking_is_named_and_the_rest_loads() -> Result<()> {
    let (file, cpu) = (TensorFile::open(sample("lacking.npz"))?, Device::cpu());
    for (name, dtype) in [
        ("huge", "uint64"),
        ("text", "<U3"),
        ("object", "object"),
        ("record", "[('x', '<f4')]"),
        ("date", "<M8[D]"),
    ] {
        let error = refused(file.load(name, &cpu), &format!("as {dtype}, which Twinsor lacks"));
        assert!(matches!(error, Error::Unsupported(_)));
    }
    assert_is(&file.load("float32", &cpu)?, "float32")
}

#[test]
fn a_file_of_another_format_is_pointed_the_right_way() {
    refused(TensorFile::open(sample("pickle.pt")), "`safetensors.torch.save_file`");
    refused(TensorFile::open(sample("version-3.npy")), "`load_npy`");
    refused(load_npy(sample("stored.npz"), &Device::cpu()), "`TensorFile` opens an .npz");
    refused(load_npy(sample("torch.safetensors"), &Device::cpu()), "is not an .npy file");
}

/// With `TWINSOR_TEST_COPIES`, the copies stay in that folder for the script to check.
#[test]
fn saved_copies_load_the_same() -> Result<()> {
    let (temporary, cpu) = (Folder::new(), Device::cpu());
    let folder = env::var_os("TWINSOR_TEST_COPIES").map_or(temporary.path(""), PathBuf::from);
    fs::create_dir_all(&folder).unwrap();
    let all = |name| -> Result<BTreeMap<_, _>> { TensorFile::open(sample(name))?.load_all(&cpu) };
    let (arrays, tensors) = (all("stored.npz")?, all("torch.safetensors")?);

    for (name, array) in &arrays {
        let path = folder.join(name.replace('/', "-") + ".npy");
        io::save_npy(&path, array)?;
        assert_is(&load_npy(&path, &cpu)?, name)?;
    }
    let [stored, compressed, whole, index] =
        ["stored.npz", "compressed.npz", "torch.safetensors", "model.safetensors.index.json"]
            .map(|name| folder.join(name));
    io::save_npz(&stored, &arrays)?;
    io::save_npz_compressed(&compressed, &arrays)?;
    io::save_safetensors(&whole, &tensors, NO_METADATA)?;
    io::save_safetensors_sharded(&index, &tensors, NO_METADATA, 400)?;
    assert!(fs::metadata(&compressed).unwrap().len() < fs::metadata(&stored).unwrap().len());
    [
        (stored, arrays.len()),
        (compressed, arrays.len()),
        (whole, tensors.len()),
        (index, tensors.len()),
    ]
    .iter()
    .try_for_each(|(path, count)| assert_holds(path, *count, &cpu))
}

#[test]
fn complex_numbers_load_and_save() -> Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), &Device::cpu());
    let stored = TensorFile::open(sample("lacking.npz"))?.load_complex("complex", cpu)?;
    assert_is(stored.real(), "float32")?;
    assert!(!stored.imag().any(..)?.to_scalar::<bool>()?);

    let numbers = twinsor::fft::Complex::new(stored.real(), &(stored.real() * -0.5))?;
    let [npy, safetensors] = ["z.npy", "z.safetensors"].map(|name| folder.path().join(name));
    io::save_npy_complex(&npy, &numbers)?;
    io::save_safetensors_complex(&safetensors, [("z", &numbers)], NO_METADATA)?;
    let file = TensorFile::open(safetensors)?;
    assert_eq!(
        (file.entry("z")?.stored_dtype(), file.entry("z")?.shape()),
        ("C64", numbers.shape())
    );
    for loaded in [io::load_npy_complex(&npy, cpu)?, file.load_complex("z", cpu)?] {
        assert!(loaded.to_interleaved()?.equal(&numbers.to_interleaved()?)?);
    }
    assert!(load_npy(&npy, cpu).unwrap_err().to_string().contains("load it as a `Complex`"));
    let bytes = fs::read(&npy).unwrap();
    fs::write(&npy, &bytes[..bytes.len() - 1]).unwrap();
    assert!(io::load_npy_complex(&npy, cpu).unwrap_err().to_string().contains("truncated"));
    Ok(())
}
