//! A convolution and its batch norm: two layers to train and to save, and one kernel to run.

use std::f64::consts::SQRT_2;

use twinsor::nn::{
    BatchNorm, Conv2d, Fan, Init, Initializer, Layer, Mode, Module, StateHook, StoredState, Visitor,
};
use twinsor::{ConvOptions, DType, Device, Param, Result, Tensor};

use crate::folded::Folded;

const EPS: f64 = 1e-5;
/// The least scale of a norm that stands in for a folded one. Its square must exceed [`EPS`].
const LEAST_SCALE: f64 = 0.01;

/// The convolution is padded to keep the size. The running statistics are f32 or wider, since
/// variances can lie outside f16.
#[derive(Clone, Debug)]
pub(super) struct ConvNorm {
    conv: Conv2d,
    pub norm: BatchNorm,
    mode: Mode,
    folded: Folded<Conv2d>,
}

impl ConvNorm {
    pub fn new(
        inputs: usize,
        outputs: usize,
        side: usize,
        stride: usize,
        init: &Init,
    ) -> Result<Self> {
        let options = ConvOptions::default().stride(stride).padding(side / 2);
        let conv = Conv2d::new(inputs, outputs, side, options, init)?.without_bias();
        init.reset(&conv.weight, Initializer::KaimingNormal { fan: Fan::In, gain: SQRT_2 })?;
        let mut norm = BatchNorm::new(outputs, init)?.eps(EPS);
        let wide = Init::new(init.dtype().promote(DType::F32), init.device(), 0);
        let wide = BatchNorm::new(outputs, &wide)?;
        (norm.running_mean, norm.running_var) = (wide.running_mean, wide.running_var);
        Ok(Self { conv, norm, mode: Mode::default(), folded: Folded::new() })
    }

    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        if self.mode.is_training() || self.sources().any(Param::is_trainable) {
            self.folded.clear();
            return self.norm.forward(&self.conv.forward(x)?);
        }
        self.fold()?.forward(x)
    }

    /// The one convolution that does the work of both in eval mode.
    pub fn fold(&self) -> Result<Conv2d> {
        self.folded.get(self.sources(), || {
            let folded = self.conv.fold(&self.norm)?;
            folded.eval();
            Ok(folded)
        })
    }

    /// Folds, and only then converts to `dtype`, so that inference has weights that are rounded once.
    pub fn fold_as(&self, dtype: DType) -> Result<()> {
        let folded = self.fold()?;
        self.folded.clear();
        (&folded, &self.conv, &self.norm.weight, &self.norm.bias).to_dtype(dtype)?;
        self.folded.set(self.sources(), folded);
        Ok(())
    }

    fn sources(&self) -> impl Iterator<Item = &Param> + Clone {
        let BatchNorm { weight, bias, running_mean, running_var, .. } = &self.norm;
        [&self.conv.weight, &**running_mean, &**running_var].into_iter().chain(weight).chain(bias)
    }

    /// Checkpoints name the two side by side, not under a name of the pair's.
    pub fn visit(&self, conv: &str, norm: &str, visitor: &mut Visitor) {
        let hook = NormHook { layer: self.norm.clone(), conv: conv.into(), norm: norm.into() };
        visitor.hook(hook).part(conv, &self.conv).part(norm, &self.norm).part("", &self.mode);
    }
}

/// A batch norm, with its name and that of its convolution.
struct NormHook {
    layer: BatchNorm,
    conv: String,
    norm: String,
}

impl StateHook for NormHook {
    /// Opens the files of release 0.1, which stored the folded convolution and no norm.
    ///
    /// The filters stay as they are, and the norm is set so that in eval mode it only adds their
    /// bias: `weight = sqrt(var + eps)`, and `bias = mean + the stored bias`. That holds for any mean
    /// and variance. We take those that the present norm expects of folded filters, so that a run
    /// that began with this network's pretrained weights finds its batches' statistics near them.
    fn before_load(&self, stored: &mut StoredState<'_, '_>) -> Result<()> {
        let (old, name) = (format!("{}.bias", self.conv), |end| format!("{}.{end}", self.norm));
        let (Some(scale), false) = (&self.layer.weight, stored.contains(&name("running_var")))
        else {
            return Ok(());
        };
        let Some(shift) = stored.get(&old)?.filter(|shift| shift.shape() == scale.shape()) else {
            return Ok(());
        };
        let host = |param: &Param| -> Result<_> {
            Ok(param.get().detach().to_device(&Device::cpu())?.to_dtype(DType::F64))
        };
        let rounded = |x: Tensor| x.to_dtype(scale.dtype()).to_dtype(DType::F64);
        let (mean, var) = (host(&self.layer.running_mean)?, host(&self.layer.running_var)?);
        let (scale, shift) = (host(scale)?, shift.to_dtype(DType::F64));
        let bias = rounded(mean * &scale / (var + EPS).sqrt() + &shift);
        let weight = rounded(scale.abs().clamp_min(LEAST_SCALE));

        stored.rename(&old, &name("bias"));
        stored.insert(&name("running_mean"), &bias - shift);
        stored.insert(&name("running_var"), weight.square() - EPS);
        stored.insert(&name("num_batches_tracked"), Tensor::new(0i64, &Device::cpu())?);
        stored.insert(&name("weight"), weight);
        stored.insert(&name("bias"), bias);
        Ok(())
    }

    fn kept_in_f32(&self) -> Vec<Param> {
        vec![Param::clone(&self.layer.running_mean), Param::clone(&self.layer.running_var)]
    }
}
