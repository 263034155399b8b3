//! What a run costs, and what it leaves to the host.

use std::collections::BTreeMap;
use std::thread;

use twinsor::{DType, Device, Stats, Tensor};
use twinsor_onnx::{Model, Result};

use crate::build::{INT64, floats, graph, integers, node};
use crate::narrow_device::on_each_device_and_without_64_bits;
use crate::{assert_fails, cases, device};

/// What the second run of a case adds to the counters, and the labels and ops of its profile.
fn second_run(name: &str) -> Result<(Stats, Stats, String)> {
    let (case, device) = (cases::named(name), device());
    let model = Model::from_bytes(case.model(), &device)?;
    let inputs: Vec<_> =
        case.tensors(0, "input")?.iter().map(|x| x.to_device(&device)).collect::<Result<_, _>>()?;
    let run = || model.run(model.inputs().iter().map(|input| &input.name).zip(&inputs));
    run()?;
    let (before, profiler) = (device.stats(), device.profile()?);
    run()?;
    Ok((before, device.stats(), profiler.finish()?.to_string()))
}

fn launches(name: &str) -> Result<u64> {
    second_run(name).map(|(before, after, _)| after.launches - before.launches)
}

#[test]
fn spelled_out_layers_reach_their_kernels() -> Result<()> {
    for case in cases::own()
        .iter()
        .filter(|case| case.name.starts_with("fused-") && case.name != "fused-matmul")
    {
        let (.., profile) = second_run(&case.name)?;
        let kernel = [
            ("attention", "scaled_dot_product_attention"),
            ("layer", "layer_norm"),
            ("rms", "rms_norm"),
            ("gelu", "gelu"),
            ("atan2", "atan2"),
        ];
        let (_, op) = kernel.into_iter().find(|(part, _)| case.name.contains(part)).unwrap();
        assert!(
            profile.contains(op) && profile.contains(" fused at "),
            "{}:\n{profile}",
            case.name
        );
    }
    for name in
        ["fused-attention", "fused-attention-sdpa", "fused-attention-reshaped", "fused-layer-norm"]
    {
        assert_eq!(launches(name)?, 1, "{name}");
    }
    Ok(())
}

#[test]
fn the_angle_of_the_origin_is_0_as_it_was_before_the_export() -> Result<()> {
    let model = Model::from_bytes(cases::named("fused-atan2").model(), &device())?;
    let zeros = Tensor::new([0f32, -0.0], &Device::cpu())?;
    assert_eq!(model.run([("a", &zeros), ("b", &zeros)])?["y"].to_vec::<f32>()?, [0.0; 2]);
    Ok(())
}

#[test]
fn a_batch_norm_folds_and_projections_share_a_launch() -> Result<()> {
    let (.., profile) = second_run("conv-norm")?;
    assert!(
        profile.contains("(in Conv node that makes `c`, Relu node that makes `y`)"),
        "{profile}"
    );
    assert_eq!([launches("conv-norm")?, launches("projections")?], [1, 1]);
    Ok(())
}

#[test]
fn weights_of_4_and_8_bits_stay_packed() -> Result<()> {
    for name in ["nbits-q4_0", "nbits-q4_1-floats", "nbits-q8_0"] {
        let (before, after, profile) = second_run(name)?;
        assert!(
            profile.contains("QuantizedMatrix::linear") && after.launches == before.launches + 1,
            "{profile}"
        );
    }
    Ok(())
}

#[test]
fn shape_arithmetic_takes_no_launch_no_wait_and_in_a_second_run_no_upload() -> Result<()> {
    let (before, after, _) = second_run("shape-arithmetic")?;
    assert_eq!(
        (after.launches - before.launches, after.downloads, after.uploads),
        (1, 0, before.uploads)
    );
    Ok(())
}

#[test]
fn threads_may_run_one_model_at_different_shapes() -> Result<()> {
    let device = device();
    let model = Model::from_bytes(cases::named("shape-arithmetic").model(), &device)?;
    let run = |rows: usize| {
        let y = &model.run([("x", Tensor::zeros([rows, 1], DType::F32, &device)?)])?["y"];
        assert_eq!(y.to_vec::<f32>()?, Vec::from_iter((0..rows).map(|row| row as f32)));
        Result::<_>::Ok(())
    };
    // The longest ranges are too long to be known.
    let runs = |first: usize| (0..40).try_for_each(|step| run(first + step / 2 % 3 * 700));
    thread::scope(|scope| {
        [1, 2, 3]
            .map(|first| scope.spawn(move || runs(first)))
            .into_iter()
            .try_for_each(|it| it.join().unwrap())
    })
}

#[test]
fn a_flag_that_is_given_on_the_host_is_not_waited_for() -> Result<()> {
    let device = device();
    let model = Model::from_bytes(cases::named("if-then").model(), &device)?;
    let x = Tensor::ones([1, 1], DType::F32, &device)?;
    let y = model.run([("x", x), ("c", Tensor::new(true, &Device::cpu())?)])?;
    assert_eq!((device.stats().downloads, y["y"].to_scalar::<f32>()?), (0, -2.0));
    Ok(())
}

#[test]
fn values_are_dropped_at_their_last_use() -> Result<()> {
    let bytes = 4 * 64 * 64;
    let device = Device::builder("cpu").memory_limit(5 * bytes).build()?;
    let nodes = (0..40).map(|step| node(&format!("v{} = MatMul v{step} w", step + 1)));
    let model = graph("v0 w", nodes, "v40").load(&device)?;
    let identity = Tensor::eye(64, 64, DType::F32, &device)?;
    assert!(model.run([("v0", &identity), ("w", &identity)])?["v40"].equal(&identity)?);
    Ok(())
}

#[test]
fn nodes_may_stand_in_any_order_however_many_there_are() -> Result<()> {
    let nodes = (0..20_000).rev().map(|step| node(&format!("v{} = Add v{step} one", step + 1)));
    let one = node("one = Constant").float("value_float", 1.0);
    let model = graph("v0", nodes.chain([one]), "v20000").load(&device())?;
    let sum = &model.run([("v0", Tensor::new(0f32, &Device::cpu())?)])?["v20000"];
    assert_eq!(sum.to_scalar::<f32>()?, 20_000.0);
    Ok(())
}

#[test]
fn an_input_that_has_a_value_is_a_constant() -> Result<()> {
    let model = graph("x w", [node("y = Add x w")], "y").taking(INT64, &[-1]).holding(integers(
        "w",
        &[],
        &[2],
    ));
    assert_eq!(
        model.load(&device())?.to_string(),
        "inputs\n  x: i64 [batch]\noutputs\n  y: any dtype of any shape"
    );
    Ok(())
}

#[test]
fn i64_is_right_or_an_error_on_a_device_without_it() {
    let check = |device: &Device| {
        let host = &Device::cpu();
        let run = |nodes: &[_], x: Tensor| {
            let model = graph("x", nodes.to_vec(), "y")
                .holding(integers("huge", &[], &[1 << 31]))
                .load(device)?;
            Ok(model.run([("x", x)])?["y"].to_device(host)?.to_dtype(DType::I64).to_vec::<i64>()?)
        };
        let (square, cast) = ([node("y = Mul x x")], [node("y = Cast x").int("to", INT64.into())]);
        assert_eq!(run(&square, Tensor::new([[46_340i64, -3]], host)?)?, [46_340 * 46_340, 9]);
        assert_eq!(run(&cast, Tensor::new([-2e9f32], host)?)?, [-2_000_000_000]);
        for (nodes, x, wanted) in [
            (&square[..], Tensor::new([[46_341i64]], host)?, 46_341 * 46_341),
            (&cast, Tensor::new([3e9f32], host)?, 3_000_000_000),
            (&[node("y = ReduceSum x")], Tensor::new([[1i64 << 30; 2]], host)?, 1 << 31),
            (&[node("y = Identity x")], Tensor::new([[1i64 << 40]], host)?, 1 << 40),
            (&[node("y = Max x huge")], Tensor::new([[1i64]], host)?, 1 << 31),
        ] {
            match device.supports(DType::I64) {
                true => assert_eq!(run(nodes, x)?, [wanted]),
                false => assert_fails(run(nodes, x), &["does not fit i32", "no i64"]),
            }
        }
        for name in ["gather", "slice", "top-k", "shape-arithmetic", "loop-stopped", "integers"] {
            assert_eq!(cases::named(name).mismatch(device)?, None, "{name}");
        }
        Result::<_>::Ok(())
    };
    on_each_device_and_without_64_bits(|device| {
        check(device).unwrap();
        Ok(())
    });
}

#[test]
fn random_ops_have_their_distributions_and_follow_the_seed() -> Result<()> {
    let count = 4000;
    let nodes = [
        node("normal = RandomNormal")
            .ints("shape", &[count])
            .float("mean", 3.0)
            .float("scale", 2.0),
        node("uniform = RandomUniform")
            .ints("shape", &[count])
            .float("low", -1.0)
            .float("high", 5.0),
        node("noise = RandomNormalLike p"),
        node("own = RandomUniformLike p").float("seed", 7.0),
        node("coins = Bernoulli p"),
        node("classes = Multinomial logits").int("sample_size", count),
        node("dropped = Dropout p quarter on"),
    ];
    let wanted = [
        ("normal", 3.0, 2.0),
        ("uniform", 2.0, 3f32.sqrt()),
        ("noise", 0.0, 1.0),
        ("own", 0.5, 0.289),
        ("coins", 0.2, 0.4),
        ("classes", 0.75, 0.433),
        ("dropped", 0.2, 0.1155),
    ];
    let outputs = wanted.map(|(name, ..)| name).join(" ");
    let proto = graph("p on", nodes, &outputs)
        .holding(floats("logits", &[1, 2], &[0.0, 3f32.ln()]))
        .holding(floats("quarter", &[], &[0.25]));
    let device = device();
    let inputs = BTreeMap::from([
        ("p", Tensor::full([count as usize], 0.2, DType::F32, &device)?),
        ("on", Tensor::new(true, &device)?),
    ]);
    let model = proto.clone().load(&device)?;
    let (first, second) = (model.run(&inputs)?, model.run(&inputs)?);
    for (name, mean, deviation) in wanted {
        let found =
            [first[name].mean(..)?.to_scalar::<f32>()?, first[name].std(.., 0)?.to_scalar()?];
        assert!(
            (found[0] - mean).abs().max((found[1] - deviation).abs()) < 0.06 * deviation,
            "{name}: {found:?}"
        );
        assert!(!first[name].equal(&second[name])?, "{name}");
    }
    let (again, other) =
        (proto.clone().load(&device)?.run(&inputs)?, proto.load(&device)?.seed(1).run(&inputs)?);
    assert!(first["noise"].equal(&again["noise"])? && !first["noise"].equal(&other["noise"])?);
    assert!(first["own"].equal(&other["own"])?);
    Ok(())
}
