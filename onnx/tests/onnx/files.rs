//! Models on disk, with external data, and the ways that a tensor can be stored.

use std::fs;
use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;

use prost::Message;
use twinsor::Tensor;
use twinsor_core::wait::without_blocking;
use twinsor_onnx::{Model, Result, decode_tensor};

use crate::build::{floats, graph, integers};
use crate::common::targets;
use crate::proto::{SparseTensorProto, StringStringEntryProto, TensorProto};
use crate::source::{Remote, awaited};
use crate::{assert_fails, cases, device};

const DATA: [f32; 3] = [1.0, 2.0, 3.0];

/// A model that gives the two floats after the first in the file at `location`.
fn pointing_at(location: &str) -> Vec<u8> {
    let entry = |(key, value): (&str, &str)| StringStringEntryProto {
        key: key.into(),
        value: value.into(),
    };
    let external_data = [("location", location), ("offset", "4")].map(entry).into();
    let weight = TensorProto { data_location: 1, external_data, ..floats("y", &[2], &[]) };
    graph("", [], "y").holding(weight).model().encode_to_vec()
}

fn output(model: &Model) -> Result<Vec<f32>> {
    Ok(model.run(Vec::<(&str, Tensor)>::new())?["y"].to_vec()?)
}

fn opened(folder: &Path, location: &str) -> Result<Vec<f32>> {
    fs::write(folder.join("model.onnx"), pointing_at(location)).unwrap();
    output(&Model::open(folder.join("model.onnx"), &device())?)
}

#[test]
fn external_data_is_read_within_the_models_folder_only() -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let (folder, beside) = (root.path().join("model"), root.path().join("beside"));
    fs::create_dir_all(folder.join("weights")).unwrap();
    for path in [&beside, &folder.join("weights/all")] {
        fs::write(path, bytemuck::cast_slice(&DATA)).unwrap();
    }
    fs::write(folder.join("short"), [0; 11]).unwrap();

    assert_eq!(opened(&folder, "./weights/all")?, DATA[1..]);
    for location in ["../beside", "weights/../../beside", beside.to_str().unwrap()] {
        assert_fails(opened(&folder, location), &["outside the model's folder", "`y`"]);
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&beside, folder.join("link")).unwrap();
        assert_fails(opened(&folder, "link"), &["outside the model's folder"]);
    }
    assert_fails(opened(&folder, "short"), &["cut short"]);
    assert_fails(opened(&folder, "absent"), &["cannot read", "absent", "model.onnx"]);
    assert_fails(opened(&folder, "weights"), &["not a file"]);
    assert_fails(Model::from_bytes(pointing_at("weights/all"), &device()), &["opened by its path"]);
    assert_fails(Model::open(&folder, &device()), &["not a file"]);
    Ok(())
}

#[test]
fn external_data_is_read_from_the_source_of_its_name() -> Result<()> {
    let data = || Remote::new("weights/all", bytemuck::cast_slice(&DATA));
    let open = |external: &[Remote]| {
        let file = Remote::new("model.onnx", pointing_at("./weights/all"));
        output(&awaited(Model::open_async(&file, external, &device()))?)
    };
    let sources = [Remote::new("other", [0; 12]), data()];
    assert_eq!((open(&sources)?, sources[1].take_reads()), (DATA[1..].into(), vec![(4, 8)]));
    assert_fails(open(&sources[..1]), &["model.onnx", "`y`", "not among the sources"]);
    assert_fails(open(&[Remote { size: 11, ..data() }]), &["weights/all is truncated"]);
    assert_fails(open(&[Remote { patience: 0, ..data() }]), &["the network is down"]);
    Ok(())
}

#[test]
fn weights_are_packed_without_a_wait_for_the_device() -> Result<()> {
    let case = cases::named("nbits-q4_1");
    let file = Remote::new("model.onnx", case.model());
    let run = |model: Model| {
        let names = model.inputs().iter().map(|input| &input.name);
        let outputs = model.run(names.zip(case.tensors(0, "input")?))?;
        Result::<_>::Ok(outputs[&model.outputs()[0].name].to_vec::<f32>()?)
    };
    for device in targets().iter().map(|target| target.open()) {
        let mut opening = pin!(Model::open_async(&file, &[], &device));
        let model =
            awaited(poll_fn(|context| without_blocking(|| opening.as_mut().poll(context))))?;
        assert_eq!(run(model)?, run(Model::from_bytes(case.model(), &device)?)?);
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_model_in_a_hubs_cache_finds_its_data_among_the_blobs() -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (root.path().join("blobs"), root.path().join("snapshots/abc"));
    [&blobs, &snapshot].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    let files = [
        ("model.onnx", "1", pointing_at("model.data")),
        ("model.data", "2", bytemuck::cast_slice(&DATA).into()),
    ];
    for (name, blob, contents) in files {
        fs::write(blobs.join(blob), contents).unwrap();
        std::os::unix::fs::symlink(format!("../../blobs/{blob}"), snapshot.join(name)).unwrap();
    }
    assert_eq!(output(&Model::open(snapshot.join("model.onnx"), &device())?)?, DATA[1..]);
    Ok(())
}

#[test]
fn a_sparse_initializer_is_made_dense() -> Result<()> {
    for indices in [integers("", &[2], &[1, 2]), integers("", &[2, 2], &[0, 1, 1, 0])] {
        let values = Some(floats("y", &[2], &[5.0, 7.0]));
        let mut sparse = graph("", [], "y");
        sparse.sparse_initializer.push(SparseTensorProto {
            values,
            indices: Some(indices),
            dims: vec![2, 2],
        });
        assert_eq!(output(&sparse.load(&device())?)?, [0.0, 5.0, 7.0, 0.0]);
    }
    Ok(())
}

#[test]
fn narrow_elements_are_read_from_words() -> Result<()> {
    for (data_type, int32_data, printed) in [
        (3, vec![-128, 5, 127], "[-128    5  127]"),
        (4, vec![65535, 0, 256], "[65535     0   256]"),
        (9, vec![1, 0, 2], "[ true false  true]"),
        (10, vec![0x3C00, 0xC000, 0], "[ 1. -2.  0.]"),
        (22, vec![0x8F, 0x07], "[-1 -8  7]"),
        (25, vec![0b10_00_11], "[3 0 2]"),
    ] {
        let proto = TensorProto { dims: vec![3], data_type, int32_data, ..Default::default() };
        assert_eq!(decode_tensor(&proto.encode_to_vec(), &device())?.to_string(), printed);
    }
    Ok(())
}
