//! Cases in the form of ONNX's node tests: a folder with `model.onnx` and `test_data_set_N/{input,output}_K.pb`.
//!
//! The project's own are in `cases.zip`, which `scripts/onnx_cases` writes with ONNX Runtime's answers.
//!
//! | Variable | Effect |
//! |---|---|
//! | `TWINSOR_ONNX_CASES=DIR` | Runs those in that folder instead |
//! | `TWINSOR_CASE_SHARE=N` | Runs only every Nth on other devices than the built-in CPU. For our own, the default is 4. |
//! | `TWINSOR_CASE_IDS=conv,pad` | Runs only those whose names contain one of these |

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use twinsor::{DType, Device, Tensor};
use twinsor_onnx::{Model, Result, decode_tensor};

use crate::common::{say, takes, targets};

/// ONNX's cases whose answers contradict its specification and ONNX Runtime. They must differ, and cases of our
/// own check those ops.
const CONTRADICTORY: &[&str] = &[
    // Its indices count the elements of another shape than the result's.
    "test_maxunpool_export_with_output_shape",
    // These divide by a fractional length of the result, so that its last corner is not the input's.
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
];

pub struct Case {
    pub name: String,
    /// By their paths within its folder.
    files: BTreeMap<String, Vec<u8>>,
}

/// The project's own.
pub fn own() -> Vec<Case> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases.zip");
    let mut archive = zip::ZipArchive::new(fs::File::open(path).unwrap()).unwrap();
    let mut cases = BTreeMap::<String, BTreeMap<_, _>>::new();
    for index in 0..archive.len() {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        let path = entry.name().unwrap().to_string();
        let (name, file) = path.split_once('/').unwrap();
        cases.entry(name.into()).or_default().insert(file.into(), bytes);
    }
    cases.into_iter().map(|(name, files)| Case { name, files }).collect()
}

/// The one of those that has this name.
pub fn named(name: &str) -> Case {
    own().into_iter().find(|case| case.name == name).expect("there is such a case")
}

fn in_folder(folder: &Path) -> Vec<Case> {
    let listed = |folder: &Path| {
        let entries =
            fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    };
    let case = |own: PathBuf| {
        let paths = listed(&own)
            .into_iter()
            .flat_map(|path| if path.is_dir() { listed(&path) } else { vec![path] });
        let within =
            |path: &Path| path.strip_prefix(&own).unwrap().to_str().unwrap().replace('\\', "/");
        let files = paths.map(|path| (within(&path), fs::read(path).unwrap())).collect();
        Case { name: own.file_name().unwrap().to_str().unwrap().into(), files }
    };
    listed(folder).into_iter().filter(|path| path.is_dir()).map(case).collect()
}

impl Case {
    pub fn model(&self) -> &[u8] {
        &self.files["model.onnx"]
    }

    /// The inputs or the outputs of a data set, on the host.
    pub fn tensors(&self, set: usize, kind: &str) -> Result<Vec<Tensor>> {
        let files = (0..)
            .map_while(|index| self.files.get(&format!("test_data_set_{set}/{kind}_{index}.pb")));
        files.map(|bytes| decode_tensor(bytes, &Device::cpu())).collect()
    }

    /// What is wrong with the outputs on `device`, if anything.
    pub fn mismatch(&self, device: &Device) -> Result<Option<String>> {
        let model = Model::from_bytes(self.model(), device)?;
        for set in 0.. {
            let wanted = self.tensors(set, "output")?;
            if wanted.is_empty() && set > 0 {
                break;
            }
            assert_eq!(wanted.len(), model.outputs().len(), "{}", self.name);
            // Given on the device, an input is not known, so every op runs there.
            let placed =
                |x: Tensor| if device.supports(x.dtype()) { x.to_device(device) } else { Ok(x) };
            let inputs = self
                .tensors(set, "input")?
                .into_iter()
                .map(placed)
                .collect::<Result<Vec<_>, _>>()?;
            let outputs = model.run(model.inputs().iter().map(|input| &input.name).zip(inputs))?;
            for (output, wanted) in model.outputs().iter().zip(wanted) {
                if let Some(wrong) = self.difference(&outputs[&output.name], &wanted)? {
                    return Ok(Some(format!("`{}` of set {set}: {wrong}", output.name)));
                }
            }
        }
        Ok(None)
    }

    /// ONNX's rule is `1e-7 + 1e-3 |want|`. Where terms cancel, that is tighter than rounding allows, so a share of the
    /// largest element is added: two roundings of a 16-bit float, 1e-6 for a Fourier transform, or what a case of ours states.
    fn difference(&self, got: &Tensor, want: &Tensor) -> Result<Option<String>> {
        let is_narrowed = (got.dtype(), want.dtype()) == (DType::I32, DType::I64)
            && !got.device().supports(DType::I64);
        if got.dtype() != want.dtype() && !is_narrowed || got.shape() != want.shape() {
            return Ok(Some(format!(
                "got {} {:?}, want {} {:?}",
                got.dtype(),
                got.shape(),
                want.dtype(),
                want.shape()
            )));
        }
        let share = match (want.dtype(), self.files.get("tolerance.txt")) {
            (_, Some(stated)) => str::from_utf8(stated).unwrap().parse().unwrap(),
            (DType::F16, _) => 2f64.powi(-10),
            (DType::BF16, _) => 2f64.powi(-7),
            _ if self.name.contains("dft") || self.name.contains("stft") => 1e-6,
            _ => 0.0,
        };
        let got = got.to_device(&Device::cpu())?;
        let [got_reals, want_reals] = [&got, want].map(|x| x.to_dtype(DType::F64).to_vec::<f64>());
        let (got_reals, want_reals) = (got_reals?, want_reals?);
        let largest = want_reals
            .iter()
            .filter(|x| x.is_finite())
            .fold(0.0, |largest, x| x.abs().max(largest));
        let is_equal = (got.eq(want) | got.isnan() & want.isnan()).to_vec::<bool>()?;
        let is_near = |got: f64, it: f64| {
            want.dtype().is_float()
                && it.is_finite()
                && (got - it).abs() <= 1e-7 + 1e-3 * it.abs() + share * largest
        };
        let place = (0..is_equal.len())
            .find(|&place| !is_equal[place] && !is_near(got_reals[place], want_reals[place]));
        Ok(place.map(|place| {
            format!("element {place} is {}, not {}", got_reals[place], want_reals[place])
        }))
    }
}

#[test]
fn every_case_has_its_answer() {
    let folder = env::var_os("TWINSOR_ONNX_CASES");
    let mut cases = folder.as_ref().map_or_else(own, |folder| in_folder(folder.as_ref()));
    if let Ok(ids) = env::var("TWINSOR_CASE_IDS") {
        cases.retain(|case| ids.split(',').any(|id| case.name.contains(id)));
    }
    assert!(!cases.is_empty(), "there is no case");
    let share = if folder.is_some() { 1 } else { 4 };

    let mut failures = 0;
    for (place, target) in targets().iter().enumerate() {
        let own = cases.iter().enumerate().filter(|&(number, _)| takes(place, number, share));
        let (device, own, mut passed) = (target.open(), Vec::from_iter(own), 0);
        for (_, case) in &own {
            let outcome = match (case.mismatch(&device), CONTRADICTORY.contains(&&*case.name)) {
                (Ok(None), false) => Ok(true),
                (Ok(Some(_)), true) => Ok(false),
                (Ok(None), true) => {
                    Err("it has the answer that contradicts the specification".into())
                }
                (Ok(Some(wrong)), false) => Err(wrong),
                (Err(error), _)
                    if error.to_string().contains("f64") && !device.supports(DType::F64) =>
                {
                    Ok(false)
                }
                (Err(error), _) => Err(error.to_string()),
            };
            match outcome {
                Ok(has_passed) => passed += usize::from(has_passed),
                Err(wrong) => {
                    say(format_args!("FAILED {} on {target}: {wrong}", case.name));
                    failures += 1;
                }
            }
        }
        say(format_args!("{target}: {passed} of {} cases pass", own.len()));
    }
    assert_eq!(failures, 0);
}
