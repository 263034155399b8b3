//! LSTM cells. The parameters of a case say which variant it is of.

use twinsor::nn::{Init, LstmCell, LstmCellOptions, LstmState, Module};
use twinsor::{Param, Tensor};

use crate::args::{Args, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    if op != "lstm_cell" {
        return Ok(None);
    }
    let (x, clip) = (args.tensor("input")?, args.or("clip", f64::INFINITY)?);
    let state = LstmState { hidden: args.tensor("hidden")?, cell: args.tensor("cell")? };
    let hidden = state.cell.shape()[1];
    let mut options = LstmCellOptions::default()
        .peepholes(args.has("weight_ch"))
        .layer_norm(args.has("weight_ln"))
        .coupled_gates(args.tensor("bias_ih")?.numel() == 3 * hidden)
        .cell_clip(clip)
        .projection_clip(clip);
    if args.has("weight_hr") {
        options = options.projection(state.hidden.shape()[1]);
    }
    let mut cell =
        LstmCell::new(x.shape()[1], hidden, options, &Init::new(x.dtype(), x.device(), 0))?;
    if args.has("bias_hr") {
        cell.bias_hr = Some(Param::new(args.tensor("bias_hr")?)?);
    }
    for (name, param) in cell.named_parameters() {
        param.set(&args.tensor(&name)?)?;
    }
    let next = cell.forward(&x, Some(&state))?;
    Ok(Some(vec![next.hidden.detach(), next.cell.detach()]))
}
