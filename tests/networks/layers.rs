//! Each layer against PyTorch's, with its state dict loaded: outputs, gradients and buffers.

use twinsor::nn::*;
use twinsor::{
    AttentionOptions, AvgPoolOptions, Causal, ConvOptions, ConvTransposeOptions, DType, Device,
    MaxPoolOptions, Result, Tensor, s,
};

use crate::answers::Case;
use crate::common::on_each_device;
use crate::{assert_close, assert_fails, counted, cpu, init, noise};

const TOLERANCE: f64 = 2e-5;

fn compare<M: Module>(
    device: &Device,
    case: &'static str,
    module: M,
    run: impl Fn(&M, &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<()> {
    let case = Case(case);
    case.load(&module)?;
    module.train();
    let input = |name| {
        let x = case.get(&format!("input.{name}"), device)?;
        Ok(if x.dtype().is_float() { x.requires_grad() } else { x })
    };
    let inputs = case.names("input").into_iter().map(input).collect::<Result<Vec<_>>>()?;
    let outputs = run(&module, &inputs)?;
    assert_eq!(outputs.len(), case.names("output").len());

    let mut loss = Tensor::zeros([], DType::F32, device)?;
    for (position, output) in outputs.iter().enumerate() {
        case.check(&format!("output.{position}"), output, TOLERANCE);
        loss += (output * case.get(&format!("seed.{position}"), device)?).sum(..)?;
    }
    let (gradients, params) = (loss.backward()?, module.named_parameters());
    assert_eq!(gradients.values().len(), case.names("gradient").len());
    for name in case.names("gradient") {
        let gradient = match name.parse::<usize>() {
            Ok(position) => gradients.get(&inputs[position]),
            Err(_) => gradients.get(&params.iter().find(|(ours, _)| ours == name).unwrap().1),
        };
        case.check(&format!("gradient.{name}"), gradient.unwrap(), TOLERANCE);
    }
    case.check_state(&module, TOLERANCE)
}

fn feed_forward_layers(device: &Device) -> Result<()> {
    let init = &init(device);
    let plain = |case, layer: &dyn Layer| {
        compare(device, case, layer, |layer, x| Ok(vec![layer.forward(&x[0])?]))
    };
    plain("linear", &Linear::new(5, 3, init)?)?;
    plain("linear-bare", &Linear::new(5, 3, init)?.without_bias())?;
    plain("embedding", &Embedding::with_padding(5, 3, 1, init)?)?;
    let (table, mut head) = (Embedding::new(5, 3, init)?, Linear::new(3, 5, init)?);
    head.weight = table.weight.clone();
    plain("tied", &Sequential::new().then(table).map(Tensor::tanh).then(head))?;

    let (conv, back) = (ConvOptions::default(), ConvTransposeOptions::default());
    plain("conv1d", &Conv1d::new(2, 3, 4, conv.stride(2).padding(1), init)?.without_bias())?;
    plain("conv2d", &Conv2d::new(4, 6, [3, 2], conv.padding(1).dilation([1, 2]).groups(2), init)?)?;
    plain("conv3d", &Conv3d::new(2, 2, 2, conv, init)?)?;
    plain("transpose1d", &ConvTranspose1d::new(2, 3, 3, back, init)?.without_bias())?;
    let spread = back.stride(2).padding(1).output_padding(1).groups(2);
    plain("transpose2d", &ConvTranspose2d::new(4, 6, 3, spread, init)?)?;
    plain("transpose3d", &ConvTranspose3d::new(2, 1, 2, back.stride(2), init)?)?;
    let pools = Sequential::new()
        .then(MaxPool2d::new(3, MaxPoolOptions::default().stride(2).padding(1)))
        .then(AvgPool2d::new(2, AvgPoolOptions::default().stride(1)))
        .then(AdaptiveMaxPool2d::new(3))
        .then(AdaptiveAvgPool2d::new([2, 1]));
    plain("pools", &pools)?;

    plain("batch-norm", &BatchNorm::new(3, init)?.eps(1e-2).momentum(0.3))?;
    plain("batch-norm-bare", &BatchNorm::new(3, init)?.without_affine())?;
    compare(device, "batch-norm-eval", BatchNorm::new(3, init)?, |norm, x| {
        norm.eval();
        norm.set_trainable(true);
        Ok(vec![norm.forward(&x[0])?])
    })?;
    plain("layer-norm", &LayerNorm::new([2, 4], init)?)?;
    plain("layer-norm-bare", &LayerNorm::new(4, init)?.eps(1e-2).without_bias())?;
    plain("group-norm", &GroupNorm::new(2, 6, init)?)?;
    plain("rms-norm", &RmsNorm::new(6, init)?)
}

fn sequence_layers(device: &Device) -> Result<()> {
    let (init, all) = (&init(device), AttentionOptions::default);
    compare(device, "self-attention", MultiheadAttention::new(8, 2, 0.0, init)?, |layer, x| {
        Ok(vec![layer.forward(&x[0], all().causal(Causal::TopLeft))?])
    })?;
    let bare = MultiheadAttention::new(8, 4, 0.0, init)?.without_bias();
    compare(device, "cross-attention", bare, |layer, x| {
        let padding = x[3].reshape([2, 4])?.logical_not();
        Ok(vec![layer.forward_cross(&x[0], &x[1], &x[2], all().key_padding_mask(&padding))?])
    })?;

    let one = RecurrentOptions::default();
    let deep = one.layers(2).bidirectional(true);
    let rnn = |rnn: &Rnn, x: &[Tensor]| rnn.forward(&x[0], x.get(1)).map(|(y, h)| vec![y, h]);
    compare(device, "rnn", Rnn::new(3, 4, deep, init)?, rnn)?;
    compare(device, "rnn-relu", Rnn::new(3, 4, one, init)?.with_relu(), rnn)?;
    compare(device, "gru", Gru::new(3, 4, deep, init)?, |gru, x| {
        gru.forward(&x[0], x.get(1)).map(|(y, hidden)| vec![y, hidden])
    })?;
    let lstm = |lstm: &Lstm, x: &[Tensor]| {
        let start = x.get(1).map(|hidden| LstmState { hidden: hidden.clone(), cell: x[2].clone() });
        lstm.forward(&x[0], start.as_ref()).map(|(y, end)| vec![y, end.hidden, end.cell])
    };
    compare(device, "lstm", Lstm::new(3, 4, deep, init)?, lstm)?;
    compare(device, "lstm-bare", Lstm::new(3, 4, one, init)?.without_bias(), lstm)
}

#[test]
fn feed_forward_layers_match_pytorch() -> Result<()> {
    feed_forward_layers(&cpu())
}

#[test]
fn sequence_layers_match_pytorch() -> Result<()> {
    sequence_layers(&cpu())
}

#[test]
#[ignore = "compiles hundreds of kernels"]
fn layers_match_pytorch_on_every_device() {
    on_each_device(|device| feed_forward_layers(device).and_then(|()| sequence_layers(device)));
}

#[test]
fn a_product_takes_its_bias_norm_and_activation() -> Result<()> {
    let device = cpu();
    let (init, x) = (&init(&device), noise(&[2, 3, 4, 4], 0, &device)?);
    let net = Sequential::new()
        .then(Conv2d::new(3, 5, 3, ConvOptions::default(), init)?)
        .then(BatchNorm::new(5, init)?)
        .map(Tensor::relu)
        .then(Dropout::new(0.5, init)?)
        .try_map(|x| x.flatten(1, -1))
        .then(Linear::new(20, 2, init)?)
        .map(Tensor::gelu);
    net.forward(&x)?.realize()?;
    assert_eq!(counted(&device, |stats| stats.launches, || net.forward(&x)?.realize()), 2);
    Ok(())
}

#[test]
fn a_folded_convolution_gives_what_it_and_its_norm_gave() -> Result<()> {
    let device = cpu();
    let (init, x) = (&init(&device), noise(&[2, 4, 5, 5], 0, &device)?);
    let conv = Conv2d::new(4, 3, 3, ConvOptions::default().stride(2), init)?;
    let norm = BatchNorm::new(3, init)?.eps(0.1);
    Case("batch-norm").load(&norm)?;
    for (conv, norm) in [(conv.clone(), norm.clone()), (conv.without_bias(), norm.without_affine())]
    {
        let wanted = norm.forward(&conv.forward(&x)?)?;
        assert_close("the output", &conv.fold(&norm)?.forward(&x)?, &wanted, 1e-6);
        assert_fails(conv.fold(&BatchNorm::new(4, init)?), "the norm has [4] channels");
    }
    Ok(())
}

#[test]
fn dropout_drops_its_share_anew_each_time() -> Result<()> {
    let device = cpu();
    let (init, ones) = (&init(&device), Tensor::ones([50, 40, 5], DType::F32, &device)?);
    let (dropout, other) = (Dropout::new(0.2, init)?, Dropout::new(0.2, init)?);
    (&dropout, &other).train();
    let x = ones.requires_grad();
    let y = dropout.forward(&x)?;
    assert_eq!(y.unique()?.to_vec::<f32>()?, [0.0, 1.25]);
    assert!((y.mean(..)?.to_scalar::<f32>()? - 1.0).abs() < 0.02);
    assert!(y.sum(..)?.backward()?.get(&x).unwrap().equal(&y)?);
    assert!(!y.equal(&dropout.forward(&ones)?)? && !y.equal(&other.forward(&ones)?)?);

    let channels = dropout.whole_channels().forward(&ones)?.sum(2)?;
    assert_eq!(channels.unique()?.to_vec::<f32>()?, [0.0, 6.25]);
    let all = Dropout::new(1.0, init)?;
    all.train();
    assert_eq!(all.forward(&ones)?.unique()?.to_vec::<f32>()?, [0.0]);
    Ok(())
}

#[test]
fn dropout_inside_layers_follows_the_mode() -> Result<()> {
    let device = cpu();
    let (init, x) = (&init(&device), noise(&[2, 5, 4], 0, &device)?);
    let attention = MultiheadAttention::new(4, 2, 0.5, init)?;
    let gru = Gru::new(4, 4, RecurrentOptions::default().layers(2).dropout(0.5), init)?;
    let repeats = |run: &dyn Fn() -> Result<Tensor>| run()?.equal(&run()?);
    for training in [false, true] {
        assert_eq!(repeats(&|| attention.forward(&x, AttentionOptions::default()))?, !training);
        assert_eq!(repeats(&|| Ok(gru.forward(&x, None)?.0))?, !training);
        (&attention, &gru).train();
    }
    Ok(())
}

#[test]
fn a_step_of_an_lstm_is_a_product_and_a_map() -> Result<()> {
    let device = cpu();
    let lstm = Lstm::new(3, 4, RecurrentOptions::default(), &init(&device))?;
    let x = noise(&[2, 30, 3], 0, &device)?;
    let launches = |steps: usize| {
        counted(&device, |stats| stats.launches, || lstm.forward(&x.slice(s![.., ..steps])?, None))
    };
    launches(1);
    // Both counts of outputs are stacked in two launches.
    assert_eq!(launches(30) - launches(20), 10 * 2);
    Ok(())
}

#[test]
fn settings_and_inputs_that_make_no_sense_are_refused() -> Result<()> {
    let device = cpu();
    let (init, x) = (&init(&device), noise(&[2, 5, 3], 0, &device)?);
    let (conv, one) = (ConvOptions::default(), RecurrentOptions::default());
    assert_fails(Conv2d::new(4, 6, 3, conv.groups(4), init), "4 groups do not divide");
    assert_fails(Conv2d::new(4, 6, 3, conv.groups(0), init), "0 groups do not divide");
    assert_fails(Conv2d::new(4, 6, [3, 0], conv, init), "kernel size must be at least 1");
    assert_fails(Conv3d::new(4, 6, [3, 3], conv, init), "2 values for 3 spatial axes");
    assert_fails(Linear::new(usize::MAX, usize::MAX, init), "Linear::new: ");
    assert_fails(Linear::new(2, 2, &Init::new(DType::I32, &device, 0)), "floats, not i32");
    assert_fails(Embedding::with_padding(3, 2, 3, init), "row 3 is not among 3");
    assert_fails(GroupNorm::new(0, 4, init), "0 groups");
    assert_fails(Dropout::new(f64::NAN, init), "not in 0..=1");
    assert_fails(MultiheadAttention::new(8, 3, 0.0, init), "3 heads do not divide 8");
    assert_fails(Gru::new(3, 4, one.layers(0), init), "Gru::new: needs");
    assert_fails(Gru::new(3, 4, one.layers(usize::MAX), init), "Gru::new: needs");
    assert_fails(Gru::new(3, usize::MAX, one.bidirectional(true), init), "Gru::new: ");

    assert_fails(Linear::new(4, 2, init)?.forward(&x), "[2, 4] is not [out, in]");
    assert_fails(Sequential::new().then(RmsNorm::new(4, init)?).forward(&x), "does not end with");
    let attention = MultiheadAttention::new(4, 2, 0.0, init)?;
    assert_fails(attention.forward(&x, AttentionOptions::default()), "not [batch, tokens, 4]");
    let gru = Gru::new(3, 4, one, init)?;
    assert_fails(gru.forward(&x, Some(&x)), "the state [2, 5, 3] is not [1, 2, 4]");
    assert_fails(gru.forward(&x.slice(s![.., ..0])?, None), "steps > 0");
    assert_eq!(gru.forward(&x.slice(s![..0])?, None)?.0.shape(), [0, 5, 4]);
    Ok(())
}
