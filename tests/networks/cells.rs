//! What the cases of `scripts/cases/cells.py` leave: an LSTM cell's gradients, and its quantized form.

use twinsor::nn::{LstmCell, LstmCellOptions, LstmState, Module};
use twinsor::{DType, Quantization, Result, Tensor};

use crate::{assert_fails, common, cpu, init, noise};

fn everything() -> LstmCellOptions {
    LstmCellOptions::default().peepholes(true).coupled_gates(true).layer_norm(true).projection(5)
}

#[test]
fn every_parameter_of_a_cell_learns() -> Result<()> {
    let device = cpu();
    let (cell, x) =
        (LstmCell::new(6, 16, everything(), &init(&device))?, noise(&[3, 6], 0, &device)?);
    cell.train();
    let last = cell.forward(&x, Some(&cell.forward(&x, None)?))?;
    let gradients = last.hidden.square().sum(..)?.backward()?;
    assert_eq!(gradients.named(&cell).len(), 7);
    for (name, gradient) in gradients.named(&cell) {
        assert!(gradient.ne(0).all(..)?.to_scalar::<bool>()?, "{name}");
    }
    assert_fails(cell.forward(&x.narrow(0, 0, 2)?, Some(&last)), "the state [3, 5] is not [2, 5]");
    Ok(())
}

#[test]
fn a_quantized_cell_stays_within_three_steps_of_its_floats() {
    let input = Quantization::per_tensor(1.0 / 32.0, 3, DType::I8);
    let output = Quantization::per_tensor(1.0 / 128.0, 128, DType::U8);
    common::on_each_device(|device| {
        let cell = LstmCell::new(6, 16, everything(), &init(device))?;
        let quantized = cell.quantized(&input, &output)?;
        let (mut exact, mut rough) = (None::<LstmState>, None);
        for x in noise(&[20, 3, 6], 0, device)?.quantize(&input)?.unbind(0)? {
            let exact = exact.insert(cell.forward(&x.dequantize(&input)?, exact.as_ref())?);
            let rough = rough.insert(quantized.forward(&x, rough.as_ref())?);
            assert_eq!([rough.hidden.dtype(), rough.cell.dtype()], [DType::U8, DType::I16]);
            let largest = |x: Tensor| x.abs().amax(..)?.to_scalar::<f32>();
            assert!(largest(rough.hidden.dequantize(&output)? - &exact.hidden)? < 3.0 / 128.0);
            assert!(largest(exact.hidden.clone())? > 12.0 / 128.0);
        }
        assert_fails(quantized.forward(&noise(&[3, 6], 0, device)?, None), "f32");
        Ok(())
    });
}
