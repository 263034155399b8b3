//! Models and inputs that are errors.

use prost::Message;
use twinsor::{DType, Device, Tensor};
use twinsor_onnx::{Model, Result};

use crate::build::{FLOAT, floats, graph, integers, node};
use crate::proto::{FunctionProto, GraphProto, TensorProto};
use crate::{assert_fails, cases, device};

fn function(name: &str, nodes: &[String]) -> FunctionProto {
    FunctionProto {
        name: name.into(),
        domain: "local".into(),
        input: vec!["x".into()],
        output: vec!["y".into()],
        node: nodes.iter().map(|text| node(text)).collect(),
        ..Default::default()
    }
}

#[test]
fn all_unsupported_ops_are_listed_before_any_weight_is_read() {
    let inner = graph("", [node("r = StringSplit x")], "r");
    let nodes = [
        node("a = acme.Warp x"),
        node("b = If a").graph("then_branch", inner),
        node("y = local.F b"),
    ];
    let mut model = graph("x", nodes, "y").holding(floats("broken", &[9], &[])).model();
    model.functions = vec![
        function("F", &["y = TfIdfVectorizer x".into()]),
        function("Unused", &["y = Nonsense x".into()]),
    ];
    assert_eq!(
        model.load(&device()).unwrap_err().to_string(),
        "the model needs what is not supported: StringSplit, TfIdfVectorizer, acme.Warp"
    );
}

#[test]
fn an_opset_that_is_not_implemented_is_named() {
    for version in [6, 28] {
        let mut model = graph("x", [node("y = Add x x")], "y").model();
        model.opset_import[0].version = version;
        assert_fails(model.load(&device()), &[&format!("opset {version}"), "7 to 27"]);
    }
}

#[test]
fn a_file_that_is_cut_short_anywhere_is_refused() {
    let case = cases::named("conv-norm");
    // What follows the opset of the default domain is not needed.
    let needed = case.model().windows(4).rposition(|it| it == b"\x0a\x00\x10\x15").unwrap() + 4;
    for length in 0..needed {
        assert!(Model::from_bytes(&case.model()[..length], &Device::cpu()).is_err(), "{length}");
    }
    assert_fails(Model::from_bytes(&case.model()[..needed / 2], &device()), &["cut short"]);
}

#[test]
fn files_of_other_kinds_are_told_apart() {
    for (start, kind) in [
        (&b"version https://git-lfs.github.com/spec/v1\n"[..], "Git LFS"),
        (b"PK\x03\x04\x00\x00\x08\x08", "PyTorch"),
        (b"<!DOCTYPE html>", "no ONNX model"),
        (b"", "no ONNX model"),
    ] {
        assert_fails(Model::from_bytes(start, &device()), &[kind]);
    }
}

#[test]
fn a_graph_that_is_no_program_is_refused() {
    let load =
        |nodes: &[&str]| graph("x", nodes.iter().map(|text| node(text)), "y").load(&device());
    assert_fails(load(&["a = Add x y", "y = Neg a"]), &["cycle", "of_a"]);
    assert_fails(load(&["y = Add x y"]), &["cycle"]);
    assert_fails(load(&["y = Neg z"]), &["`z` is never defined", "Neg node `of_y`"]);
    assert_fails(load(&["y = Neg x", "y = Abs x"]), &["`y` is defined twice"]);

    let branch = || graph("", [node("r = Neg y")], "r");
    let through_a_branch =
        node("y = If x").graph("then_branch", branch()).graph("else_branch", branch());
    assert_fails(graph("x", [through_a_branch], "y").load(&device()), &["cycle"]);
}

#[test]
fn absurd_tensors_are_refused_before_anything_is_allocated() {
    let device = device();
    let load = |constant| graph("", [node("y = Neg w")], "y").holding(constant).load(&device);
    assert_fails(
        load(floats("w", &[1 << 40], &[1.0])),
        &["`w`", "takes 4398046511104 bytes, not 4"],
    );
    assert_fails(load(floats("w", &[1 << 40, 1 << 40], &[])), &["no tensor has the shape"]);
    assert_fails(load(floats("w", &[-1], &[])), &["no tensor has the shape"]);
    assert_fails(load(TensorProto { data_type: 17, ..floats("w", &[0], &[]) }), &["float8e4m3fn"]);

    let filled =
        graph("", [node("y = ConstantOfShape s")], "y").holding(integers("s", &[2], &[1 << 30; 2]));
    let model = filled.load(&device).unwrap();
    assert_fails(model.run(Vec::<(&str, Tensor)>::new()), &["ConstantOfShape node `of_y`"]);
    assert_eq!(device.stats().bytes_in_use, 0);
}

#[test]
fn constants_that_double_are_not_folded_without_end() -> Result<()> {
    let nodes =
        (0..28).map(|step| node(&format!("v{} = Concat v{step} v{step}", step + 1)).int("axis", 0));
    let device = device();
    let _model = graph("", nodes, "v28").holding(floats("v0", &[2], &[1.0, 2.0])).load(&device)?;
    assert!(device.stats().bytes_in_use < 1 << 16);
    Ok(())
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth: usize| {
        let wrap =
            |inner: GraphProto, _| graph("", [node("y = If x").graph("then_branch", inner)], "y");
        let outermost = (0..depth).fold(graph("", [node("y = Neg x")], "y"), wrap);
        GraphProto { input: graph("x", [], "").input, ..outermost }.model().encode_to_vec()
    };
    let model = Model::from_bytes(nested(30), &device()).unwrap();
    assert_fails(
        model.run([("x", Tensor::new(true, &Device::cpu()).unwrap())]),
        &["bool has no negative"],
    );
    for depth in [31, 200] {
        assert_fails(Model::from_bytes(nested(depth), &device()), &["nested"]);
    }
}

#[test]
fn functions_that_never_end_or_explode_are_refused() {
    let mut model = graph("x", [node("y = local.F0 x")], "y").model();
    model.functions = vec![function("F0", &["y = local.F0 x".into()])];
    assert_fails(model.load(&device()), &["a function calls itself"]);

    let twice = |next: usize| [format!("t = local.F{next} x"), format!("y = local.F{next} t")];
    model.functions =
        (0..25).map(|level| function(&format!("F{level}"), &twice(level + 1))).collect();
    model.functions.push(function("F25", &["y = Neg x".into()]));
    assert_fails(model.load(&device()), &["grow by more than 16 MiB"]);
}

#[test]
fn integers_of_4_bits_are_not_taken_for_bytes() {
    let zero = TensorProto {
        name: "zero".into(),
        data_type: 22,
        int32_data: vec![0],
        ..Default::default()
    };
    let quantizing = graph("x scale", [node("y = QuantizeLinear x scale zero")], "y").holding(zero);
    assert_fails(quantizing.load(&device()), &["under 8 bits", "of_y"]);
}

#[test]
fn a_wrong_input_says_what_the_model_expects() -> Result<()> {
    let device = device();
    let model = graph("x", [node("y = Neg x")], "y").taking(FLOAT, &[-1, 3]).load(&device)?;
    let run =
        |name, shape: &[usize], dtype| model.run([(name, Tensor::zeros(shape, dtype, &device)?)]);
    let expected = "x: f32 [batch, 3]";
    assert_eq!(run("x", &[5, 3], DType::F32)?["y"].shape(), [5, 3]);
    assert_fails(run("x", &[5, 4], DType::F32), &[expected, "not f32 [5, 4]"]);
    assert_fails(run("x", &[3], DType::F32), &[expected]);
    assert_fails(run("x", &[5, 3], DType::F64), &[expected, "not f64"]);
    assert_fails(run("image", &[5, 3], DType::F32), &["no input `image`", expected]);

    let x = Tensor::zeros([1, 3], DType::F32, &device)?;
    assert_fails(model.run([("x", &x); 0]), &["`x` is missing", expected]);
    assert_fails(model.run([("x", &x); 2]), &["given twice"]);
    assert_fails(model.run([("x", x.to_device(&crate::device())?)]), &["`x` is on"]);
    Ok(())
}

#[test]
fn an_error_names_its_node_even_if_it_is_found_later() -> Result<()> {
    let device = device();
    let (x, index) = (Tensor::new([1f32, 2.0], &device)?, Tensor::new([0i64, 1, 2], &device)?);
    let run = |text: &str| {
        let model = graph("x i", [node(text), node("y = Neg a")], "y").load(&device)?;
        Ok(model.run([("x", &x), ("i", &index)])?["y"].check()?)
    };
    assert_fails(run("a = Add x i"), &["Add node `of_a`", "broadcast"]);
    assert_fails(run("a = Gather x i"), &["Gather node `of_a`", "outside"]);
    assert_fails(
        run("a = Reshape x i"),
        &["Reshape node `of_a`", "[2] cannot be made into [0, 1, 2]"],
    );
    assert_fails(run("a = MatMul x"), &["MatMul node `of_a`", "input 1 is missing"]);
    Ok(())
}
