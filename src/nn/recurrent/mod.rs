//! Recurrent layers. The three kinds differ only in their [`Cell`].
//!
//! The inputs of all steps are projected in one product. Each step is then one product with the
//! state, and a map over its gates.

mod cell;
mod through_time;

use twinsor_core::{Site, bail, ensure};

use self::cell::Cell;
use self::through_time::Recurrence;
use super::{Dropout, Init, Layer, Module, Visitor, module};
use crate::autocast::Autocast;
use crate::{Param, Result, Tensor};

/// Far more than can be trained. Parameters are lazy, so no device would refuse an absurd number.
const MAX_LAYERS: usize = 1024;

options! {
    /// The settings of [`Rnn`], [`Gru`] and [`Lstm`].
    RecurrentOptions {
        /// How many layers are stacked, each reading the outputs of the one before. The default
        /// is 1.
        layers(usize): usize = 1;
        /// Whether each layer also reads the steps backwards, and joins the two outputs. The default
        /// is no.
        bidirectional(bool): bool = false;
        /// The probability of dropout between one layer and the next, in training. The default is 0.
        dropout(f64): f64 = 0.0;
    }
}

macro_rules! recurrent_layers {
    ($($(#[$doc:meta])* $name:ident = $cell:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// It is PyTorch's layer with `batch_first=True`. An input is `[batch, steps, inputs]`, and
        /// the output `[batch, steps, directions * hidden]`. A state is
        /// `[layers * directions, batch, hidden]`.
        #[derive(Clone, Debug)]
        pub struct $name {
            stack: Stack,
        }

        module!($name { stack = "" });

        impl $name {
            /// A layer whose parameters are uniform within `1 / sqrt(hidden)` of 0.
            ///
            /// # Errors
            /// If `hidden` is 0, there are no layers or over 1,024, the dropout is not in `0..=1`, or
            /// the dtype is no float.
            #[track_caller]
            pub fn new(
                inputs: usize,
                hidden: usize,
                options: RecurrentOptions,
                init: &Init,
            ) -> Result<Self> {
                let _call = Site::enter(concat!(stringify!($name), "::new"));
                Ok(Self { stack: Stack::new(Cell::$cell, inputs, hidden, options, init)? })
            }

            /// The layer without its biases.
            #[must_use]
            pub fn without_bias(mut self) -> Self {
                self.stack.passes.iter_mut().for_each(|pass| pass.biases = [None, None]);
                self
            }
        }
    )*};
}

recurrent_layers! {
    /// Elman's network: `h = tanh(W x + b + U h + c)`.
    Rnn = Tanh;

    /// Gated recurrent units. The gates stand in the order reset, update, new.
    Gru = Gru;

    /// Long short-term memory. The gates stand in the order input, forget, cell, output.
    ///
    /// ```
    /// # use twinsor::nn::{Init, Lstm, RecurrentOptions};
    /// # use twinsor::{DType, Device, Tensor};
    /// let init = Init::new(DType::F32, &Device::cpu(), 0);
    /// let lstm = Lstm::new(3, 8, RecurrentOptions::default().layers(2), &init)?;
    /// let x = Tensor::ones([4, 10, 3], DType::F32, init.device())?;
    /// let (_, state) = lstm.forward(&x, None)?;
    /// let (y, state) = lstm.forward(&x, Some(&state.detach()))?; // the next ten steps
    /// assert_eq!((y.shape(), state.cell.shape()), (&[4, 10, 8][..], &[2, 4, 8][..]));
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    Lstm = Lstm;
}

/// What an [`Lstm`] carries from step to step.
#[derive(Clone, Debug)]
pub struct LstmState {
    /// The last output of each layer and direction.
    pub hidden: Tensor,
    /// The memory behind it.
    pub cell: Tensor,
}

impl LstmState {
    /// The state without its history, so that gradients stop here.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self { hidden: self.hidden.detach(), cell: self.cell.detach() }
    }
}

impl Rnn {
    /// The layer with ReLU in place of tanh.
    #[must_use]
    pub fn with_relu(self) -> Self {
        Self { stack: Stack { cell: Cell::Relu, ..self.stack } }
    }

    /// The output of each step and the state after the last, starting from `state` or from zeros.
    ///
    /// # Errors
    /// If a shape does not fit, or there are no steps.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        let _call = x.enter("Rnn::forward")?;
        self.stack.run(x, [state]).map(|(y, [hidden])| (y, hidden))
    }
}

impl Gru {
    /// The output of each step and the state after the last, starting from `state` or from zeros.
    ///
    /// # Errors
    /// If a shape does not fit, or there are no steps.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&Tensor>) -> Result<(Tensor, Tensor)> {
        let _call = x.enter("Gru::forward")?;
        self.stack.run(x, [state]).map(|(y, [hidden])| (y, hidden))
    }
}

impl Lstm {
    /// The output of each step and the state after the last, starting from `state` or from zeros.
    ///
    /// # Errors
    /// If a shape does not fit, or there are no steps.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&LstmState>) -> Result<(Tensor, LstmState)> {
        let _call = x.enter("Lstm::forward")?;
        let start = [state.map(|state| &state.hidden), state.map(|state| &state.cell)];
        self.stack.run(x, start).map(|(y, [hidden, cell])| (y, LstmState { hidden, cell }))
    }
}

/// The parameters of one layer in one direction: for the input, and then for the state.
#[derive(Clone, Debug)]
struct Pass {
    weights: [Param; 2],
    biases: [Option<Param>; 2],
}

#[derive(Clone, Debug)]
struct Stack {
    cell: Cell,
    /// Each layer's forward pass, and then its backward one if there is one.
    passes: Vec<Pass>,
    dropout: Dropout,
    directions: usize,
    inputs: usize,
    hidden: usize,
}

impl Module for Stack {
    fn visit(&self, visitor: &mut Visitor) {
        for (number, Pass { weights, biases }) in self.passes.iter().enumerate() {
            let reverse = if number % self.directions == 1 { "_reverse" } else { "" };
            let name = |stem| format!("{stem}_l{}{reverse}", number / self.directions);
            visitor.part(&name("weight_ih"), &weights[0]).part(&name("weight_hh"), &weights[1]);
            visitor.part(&name("bias_ih"), &biases[0]).part(&name("bias_hh"), &biases[1]);
        }
        visitor.part("dropout", &self.dropout);
    }
}

impl Stack {
    fn new(
        cell: Cell,
        inputs: usize,
        hidden: usize,
        options: RecurrentOptions,
        init: &Init,
    ) -> Result<Self> {
        let RecurrentOptions { layers, bidirectional, dropout } = options;
        ensure!(
            (1..=MAX_LAYERS).contains(&layers),
            Argument,
            "needs 1 to {MAX_LAYERS} layers, not {layers}"
        );
        ensure!(hidden > 0, Argument, "needs at least one hidden unit");
        let (directions, rows) =
            (1 + usize::from(bidirectional), hidden.saturating_mul(cell.gates()));
        let weight = |columns| init.for_fan(&[rows, columns], hidden);
        let bias = || init.for_fan(&[rows], hidden).map(Some);
        let pass = |number| {
            let columns = if number < directions { inputs } else { directions * hidden };
            Ok(Pass { weights: [weight(columns)?, weight(hidden)?], biases: [bias()?, bias()?] })
        };
        let passes = (0..layers * directions).map(pass).collect::<Result<_>>()?;
        Ok(Self { cell, passes, dropout: Dropout::new(dropout, init)?, directions, inputs, hidden })
    }

    /// The outputs and the last state, whose `N` tensors start as `start` or as zeros.
    fn run<const N: usize>(
        &self,
        x: &Tensor,
        start: [Option<&Tensor>; N],
    ) -> Result<(Tensor, [Tensor; N])> {
        let batch = match *x.shape() {
            [batch, steps, inputs] if steps > 0 && inputs == self.inputs => batch,
            ref shape => {
                bail!(Shape, "the input {shape:?} is not [batch, steps > 0, {}]", self.inputs)
            }
        };
        let shape = [self.passes.len(), batch, self.hidden];
        let zeros = Tensor::zeros(shape, x.dtype(), x.device())?;
        let start = start.map(|given| given.unwrap_or(&zeros));
        for state in start {
            state.realize()?;
            ensure!(
                state.shape() == shape,
                Shape,
                "the state {:?} is not {shape:?}",
                state.shape()
            );
        }

        // Steps come first, so that each one's slice is dense.
        let mut x = x.transpose(0, 1)?;
        let mut ends = Vec::new();
        for (layer, passes) in self.passes.chunks(self.directions).enumerate() {
            if layer > 0 {
                x = self.dropout.forward(&x)?;
            }
            let mut outputs = Vec::new();
            for (direction, pass) in passes.iter().enumerate() {
                let state = start.iter().map(|state| state.select(0, ends.len()));
                let mut state = state.collect::<Result<Vec<_>>>()?;
                outputs.push(pass.run(self.cell, &x, &mut state, direction == 1)?);
                ends.push(state);
            }
            x = if outputs.len() == 1 { outputs.remove(0) } else { Tensor::cat(&outputs, 2)? };
        }
        let mut end = start.map(Tensor::clone);
        for (which, state) in end.iter_mut().enumerate() {
            *state = Tensor::stack(&ends.iter().map(|end| &end[which]).collect::<Vec<_>>(), 0)?;
        }
        Ok((x.transpose(0, 1)?, end))
    }
}

impl Pass {
    /// From `[steps, batch, inputs]` to `[steps, batch, hidden]`, leaving `state` as it ends.
    fn run(&self, cell: Cell, x: &Tensor, state: &mut [Tensor], backwards: bool) -> Result<Tensor> {
        let cast = Autocast::of_layer();
        let narrowed = |param: &Param| cast.narrow(&param.get()).into_owned();
        let weights = self.weights.each_ref().map(narrowed);
        let biases = self.biases.each_ref().map(|bias| bias.as_ref().map(narrowed));
        let projected = cast.linear(x, &weights[0], biases[0].as_ref())?;
        projected.realize()?;
        let in_order = |steps: Tensor| if backwards { steps.flip(0) } else { Ok(steps) };
        let [_, weight] = weights;
        let [_, bias] = biases;
        let recurrence = Recurrence {
            cell,
            cast,
            projected: in_order(projected)?,
            weight,
            bias,
            start: state.into(),
        };
        let (outputs, end) = recurrence.run()?;
        state.clone_from_slice(&end);
        in_order(outputs)
    }
}
