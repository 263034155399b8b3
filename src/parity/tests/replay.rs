//! Saving a disagreement, and reading files that are sound or not.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::io::{TensorFile, save_safetensors};
use crate::parity::Replay;
use crate::s;

const KEY: &str = "twinsor.replay";

fn blames(replay: &Replay, device: &Device) -> Vec<Blame> {
    replay.run(device).unwrap().disagreements().map(Disagreement::blame).collect()
}

/// A file for each of [`KINDS`], of the first version that had the kind. They stay as they are, so that they
/// stay readable.
fn kept(kind: &str) -> PathBuf {
    let name = format!("tests/replays/{}.safetensors", kind.replace(' ', "-"));
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

#[test]
fn every_kind_of_op_is_replayed_from_a_new_file_and_from_a_kept_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (kind, program) in KINDS {
        let found = caught(wrong_edge(kind), program);
        found.save(&file).unwrap();
        assert_eq!(Replay::open(&file).unwrap().report(), found.to_string());
        for replay in [file.path(), &kept(kind)].map(|path| Replay::open(path).unwrap()) {
            let again = replay.run(&wrong_edge(kind).device()).unwrap();
            let again = again.disagreements().next().expect(kind);
            assert_eq!((again.blame(), again.element()), (Blame::First, found.element()));
            let twin = twin([Plan::default(), wrong_edge(kind)], Policy::default());
            assert_eq!(blames(&replay, &twin), [Blame::Second], "{kind}");
            assert_eq!(blames(&replay, &replay.open_device(None).unwrap()), [], "{kind}");
        }
    }
}

#[test]
fn floats_that_json_lacks_are_kept() {
    for scalar in [f32::NEG_INFINITY, -0.0, f32::MIN_POSITIVE] {
        let found = caught(wrong_edge("map"), |on| Ok(values(&[3], on).maximum(scalar)));
        let file = tempfile::NamedTempFile::new().unwrap();
        found.save(&file).unwrap();
        let record = TensorFile::open(&file).unwrap().metadata()[KEY].clone();
        assert!(record.contains(&format!(r#"[{{"f32":"{scalar:?}"}}]"#)), "{record}");
        let again = Replay::open(&file).unwrap().run(&wrong_edge("map").device()).unwrap();
        assert_eq!(again.disagreements().next().unwrap().values(), found.values());
    }
}

#[test]
fn a_file_holds_only_the_part_of_a_tensor_that_the_op_touches() {
    let found = caught(wrong_edge("map"), |on| {
        Ok(values(&[100_000], on).slice(s![70_001..70_010])? * f32::MAX)
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    found.save(&file).unwrap();
    assert!(fs::metadata(&file).unwrap().len() < 4096);
    let again = Replay::open(&file).unwrap().run(&wrong_edge("map").device()).unwrap();
    assert_eq!(again.disagreements().next().unwrap().values(), found.values());
}

#[test]
fn a_twin_saves_each_op_once_and_says_where() {
    let root = tempfile::tempdir().unwrap();
    let report = |folder: PathBuf| {
        let policy = Policy { replay_folder: Some(folder), ..Policy::default() };
        let twin = twin([wrong_edge("map"), Plan::default()], policy);
        [(); 2].map(|()| run(KINDS[0].1, &twin).unwrap_err().to_string())[0].clone()
    };
    let folder = root.path().join("new");
    let said = report(folder.clone());
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(files.len() == 1 && said.ends_with(files[0].to_str().unwrap()), "{said}");
    Replay::open(&files[0]).unwrap();
    assert!(report(files[0].clone()).contains("not saved  cannot write in"));
}

/// Opens the kept file of that kind, with another record in place of its own.
struct Editor {
    tensors: BTreeMap<String, Tensor>,
    record: Value,
    folder: tempfile::TempDir,
}

impl Editor {
    fn new(kind: &str) -> Self {
        let file = TensorFile::open(kept(kind)).unwrap();
        let record = serde_json::from_str(&file.metadata()[KEY]).unwrap();
        let tensors = file.load_all(&Device::cpu()).unwrap();
        Self { tensors, record, folder: tempfile::tempdir().unwrap() }
    }

    fn with(&self, pointer: &str, value: &Value) -> Result<Replay> {
        let (mut record, path) = (self.record.clone(), self.folder.path().join("edited"));
        *record.pointer_mut(pointer).expect(pointer) = value.clone();
        save_safetensors(&path, &self.tensors, &[(KEY.into(), record.to_string())].into())?;
        Replay::open(path)
    }
}

#[test]
fn a_malformed_file_is_refused_with_its_cause() {
    for (kind, pointer, value, cause) in [
        ("map", "/version", json!(3), "of version 3"),
        ("map", "/op/0", json!("custom"), "unknown variant `custom`"),
        ("map", "/op/1/values/inputs/0/layout/offset", json!(1), "which has 1260"),
        ("map", "/op/1/values/inputs/0/layout/strides/0", json!(-1), "reaches the addresses"),
        ("map", "/op/1/values/inputs/0/slot", json!(7), "no tensor `slot.7`"),
        ("map", "/op/1/values/nodes/1/rule/2", json!(1), "node 1 has operands"),
        ("map", "/op/1/outputs/0/layout/strides/0", json!(0), "overlaps itself"),
        ("map", "/op/1/outputs/0/layout/offset", json!(1u64 << 35), "writes more than"),
        ("gather", "/op/1/source/extent", json!(10), "which has 180"),
        ("matmul", "/op/1/output/slot", json!(0), "shares slot 0"),
        ("matmul", "/op/1/rhs/layout/shape/1", json!(383), "must be f32 [1, 384, 17]"),
        ("convolution", "/op/1/slides/2/stride", json!(0), "the factor 0"),
    ] {
        let error = Editor::new(kind).with(pointer, &value).unwrap_err();
        assert!(matches!(error, Error::Format(_)) && error.to_string().contains(cause), "{error}");
    }
}

/// The built-in CPU panics on an address outside its buffer, as does arithmetic that overflows.
#[test]
fn whatever_one_value_is_changed_to_the_file_is_refused_or_runs() {
    fn leaves(value: &Value, pointer: String) -> Vec<String> {
        let below = |(key, value): (String, &Value)| leaves(value, format!("{pointer}/{key}"));
        match value {
            Value::Object(all) => all.iter().map(|(k, v)| (k.clone(), v)).flat_map(below).collect(),
            Value::Array(all) => {
                (0..).map(|i: u8| i.to_string()).zip(all).flat_map(below).collect()
            }
            _ => vec![pointer],
        }
    }
    let numbers = [0, 1, 2, -1, 1 << 36, i64::MAX, i64::MIN].map(Value::from);
    let others = [json!(null), json!("i8"), json!("f64")];
    for (kind, _) in KINDS {
        let (editor, mut refused) = (Editor::new(kind), 0);
        for pointer in leaves(&editor.record["op"], "/op".into()) {
            let is_text = editor.record.pointer(&pointer).unwrap().is_string();
            for value in if is_text { &others[..] } else { &numbers } {
                match editor.with(&pointer, value) {
                    Ok(replay) => assert_eq!(blames(&replay, &Device::cpu()), []),
                    Err(Error::Format(_)) => refused += 1,
                    Err(error) => panic!("{kind} with {value} at {pointer}: {error}"),
                }
            }
        }
        assert!(refused > 50, "{kind}");
    }
}
