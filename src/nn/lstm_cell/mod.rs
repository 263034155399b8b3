//! One step of an LSTM, with the variants that speech models use.

mod quantized;

use twinsor_core::{Site, bail, ensure};

pub use self::quantized::QuantizedLstmCell;
use super::{Init, Initializer, LstmState, module};
use crate::autocast::Autocast;
use crate::{DType, Param, Result, Tensor};

/// What layer norm adds to a variance, as in TensorFlow Lite.
const EPSILON: f64 = 1e-8;

options! {
    /// The settings of [`LstmCell`]. By default it has none of these.
    LstmCellOptions {
        /// Whether the gates also see the cell: the output gate its new value, and the others its last.
        peepholes(bool): bool = false;
        /// Whether the input gate is one less the forget gate, and has no parameters (CIFG).
        coupled_gates(bool): bool = false;
        /// Whether each gate is normalised and scaled before its biases are added.
        layer_norm(bool): bool = false;
        /// The size that the output is projected to.
        projection(usize): Option<usize> = None;
        /// The largest magnitude of the cell.
        cell_clip(f64): f64 = f64::INFINITY;
        /// The largest magnitude of a projected output.
        projection_clip(f64): f64 = f64::INFINITY;
    }
}

/// One step of long short-term memory. With the default options it is PyTorch's `LSTMCell`, and with others TensorFlow
/// Lite's. The gates stand in the order input, forget, cell, output, without the first if they are coupled.
///
/// ```
/// # use twinsor::nn::{Init, LstmCell, LstmCellOptions};
/// # use twinsor::{DType, Device, Tensor};
/// let init = Init::new(DType::F32, &Device::cpu(), 0);
/// let cell = LstmCell::new(3, 8, LstmCellOptions::default().peepholes(true).projection(2), &init)?;
/// let mut state = None;
/// for x in Tensor::ones([10, 4, 3], DType::F32, init.device())?.unbind(0)? {
///     state = Some(cell.forward(&x, state.as_ref())?);
/// }
/// assert_eq!(state.unwrap().hidden.shape(), [4, 2]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LstmCell {
    /// `[gates * hidden, inputs]`.
    pub weight_ih: Param,
    /// `[gates * hidden, outputs]`.
    pub weight_hh: Param,
    /// `[gates * hidden]`.
    pub bias_ih: Option<Param>,
    /// `[gates * hidden]`.
    pub bias_hh: Option<Param>,
    /// The peepholes of each gate but the cell's: `[gates - 1, hidden]`.
    pub weight_ch: Option<Param>,
    /// The scales of layer norm: `[gates, hidden]`.
    pub weight_ln: Option<Param>,
    /// The projection: `[outputs, hidden]`.
    pub weight_hr: Option<Param>,
    /// Its bias, `[outputs]`, which a new cell does not have.
    pub bias_hr: Option<Param>,
    options: LstmCellOptions,
    /// The inputs, the hidden units and the outputs.
    sizes: [usize; 3],
}

module!(LstmCell { weight_ih, weight_hh, bias_ih, bias_hh, weight_ch, weight_ln, weight_hr, bias_hr; options, sizes });

impl LstmCell {
    /// A cell whose parameters are uniform within `1 / sqrt(hidden)` of 0, but for scales of 1.
    ///
    /// # Errors
    /// If `hidden` or the projection is 0, a clip is not positive, or the dtype is no float.
    #[track_caller]
    pub fn new(
        inputs: usize,
        hidden: usize,
        options: LstmCellOptions,
        init: &Init,
    ) -> Result<Self> {
        let _call = Site::enter("LstmCell::new");
        let (gates, outputs) = (options.gates(), options.projection.unwrap_or(hidden));
        ensure!(
            hidden > 0 && outputs > 0,
            Argument,
            "needs at least one hidden unit and one output"
        );
        ensure!(
            options.cell_clip > 0.0 && options.projection_clip > 0.0,
            Argument,
            "a clip must be positive"
        );
        let (rows, uniform) =
            (hidden.saturating_mul(gates), |shape: &[usize]| init.for_fan(shape, hidden));
        let scales = || init.param([gates, hidden], Initializer::Constant(1.0));
        Ok(Self {
            weight_ih: uniform(&[rows, inputs])?,
            weight_hh: uniform(&[rows, outputs])?,
            bias_ih: Some(uniform(&[rows])?),
            bias_hh: Some(uniform(&[rows])?),
            weight_ch: options.peepholes.then(|| uniform(&[gates - 1, hidden])).transpose()?,
            weight_ln: options.layer_norm.then(scales).transpose()?,
            weight_hr: options.projection.map(|_| uniform(&[outputs, hidden])).transpose()?,
            bias_hr: None,
            options,
            sizes: [inputs, hidden, outputs],
        })
    }

    /// The state after the input `[batch, inputs]`, from `state` or from zeros. Its `hidden` is the output,
    /// `[batch, outputs]`, and its `cell` is `[batch, hidden]`.
    ///
    /// # Errors
    /// If a shape does not fit.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&LstmState>) -> Result<LstmState> {
        let _call = x.enter("LstmCell::forward")?;
        let (state, cast) = (self.start(x, state, x.dtype())?, Autocast::of_layer());
        let product = |x: &Tensor, weight: &Param| cast.linear(x, &weight.get(), None);
        let sums = product(x, &self.weight_ih)? + product(&state.hidden, &self.weight_hh)?;
        let project = |output: &Tensor| {
            self.weight_hr.as_ref().map(|weight| product(output, weight)).transpose()
        };
        self.step(&sums, &state.cell, &project)?.realized()
    }

    /// `state` if it fits the input, or zeros.
    fn start(&self, x: &Tensor, state: Option<&LstmState>, dtype: DType) -> Result<LstmState> {
        let [inputs, hidden, outputs] = self.sizes;
        let batch = match *x.shape() {
            [batch, given] if given == inputs => batch,
            ref shape => bail!(Shape, "the input {shape:?} is not [batch, {inputs}]"),
        };
        let part = |given: Option<&Tensor>, shape: [usize; 2]| {
            let Some(given) = given else { return Tensor::zeros(shape, dtype, x.device()) };
            ensure!(
                given.shape() == shape,
                Shape,
                "the state {:?} is not {shape:?}",
                given.shape()
            );
            Ok(given.clone())
        };
        Ok(LstmState {
            hidden: part(state.map(|state| &state.hidden), [batch, outputs])?,
            cell: part(state.map(|state| &state.cell), [batch, hidden])?,
        })
    }

    /// The next state, from the `sums` of both products. `project` gives that of the projection, if there is one.
    fn step(
        &self,
        sums: &Tensor,
        cell: &Tensor,
        project: &dyn Fn(&Tensor) -> Result<Option<Tensor>>,
    ) -> Result<LstmState> {
        let (hidden, gates) = (self.sizes[1], self.options.gates());
        let gate = |which: usize, peephole: Option<(usize, &Tensor)>| {
            let mut sum = sums.narrow(1, which * hidden, hidden)?;
            if let Some((weights, (row, cell))) = self.weight_ch.as_ref().zip(peephole) {
                sum = weights.get().select(0, row)? * cell + sum;
            }
            if let Some(scales) = &self.weight_ln {
                sum = sum.layer_norm([hidden], None, None, EPSILON)?
                    * scales.get().select(0, which)?;
            }
            let mut biases = [&self.bias_ih, &self.bias_hh].into_iter().flatten();
            biases.try_fold(sum, |sum, bias| {
                Result::Ok(sum + bias.get().narrow(0, which * hidden, hidden)?)
            })
        };
        let clipped =
            |x: Tensor, most: f64| if most.is_finite() { x.clamp(-most, most) } else { x };

        let forget = gate(gates - 3, Some((gates - 3, cell)))?.sigmoid();
        let input = match self.options.coupled_gates {
            true => 1.0 - &forget,
            false => gate(0, Some((0, cell)))?.sigmoid(),
        };
        let cell =
            clipped(forget * cell + input * gate(gates - 2, None)?.tanh(), self.options.cell_clip);
        let output = gate(gates - 1, Some((gates - 2, &cell)))?.sigmoid() * cell.tanh();
        let Some(projected) = project(&output)? else {
            return Ok(LstmState { hidden: output, cell });
        };
        let biased = self.bias_hr.iter().fold(projected, |sum, bias| sum + bias.get());
        Ok(LstmState { hidden: clipped(biased, self.options.projection_clip), cell })
    }
}

impl LstmCellOptions {
    fn gates(self) -> usize {
        4 - usize::from(self.coupled_gates)
    }
}

impl LstmState {
    /// Left pending, a state's lazy expression would grow from step to step.
    fn realized(self) -> Result<Self> {
        Tensor::realize_all(&[&self.hidden, &self.cell])?;
        Ok(self)
    }
}
