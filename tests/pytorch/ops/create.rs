//! New tensors.

use twinsor::{Scalar, Tensor};

use crate::args::{Args, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let x = || args.tensor("input");
    let (dtype, device) = (|| args.get("dtype"), args.device);
    let number = |name| args.get::<Scalar>(name);
    let real = |name| args.get::<f64>(name);
    let result = match op {
        "arange" => {
            Tensor::arange(number("start")?, number("end")?, number("step")?, dtype()?, device)
        }
        "linspace" => {
            Tensor::linspace(real("start")?, real("end")?, args.get("steps")?, dtype()?, device)
        }
        "eye" => Tensor::eye(args.get("n")?, args.get("m")?, dtype()?, device),
        "full" => {
            Tensor::full(args.get::<Vec<usize>>("size")?, number("fill_value")?, dtype()?, device)
        }
        "full_like" => x()?.full_like(number("fill_value")?),
        "zeros_like" => x()?.zeros_like(),
        "ones_like" => x()?.ones_like(),
        "meshgrid" => return Ok(Some(Tensor::meshgrid(&args.get::<Vec<Tensor>>("tensors")?)?)),
        _ => return Ok(None),
    };
    Ok(Some(vec![result?]))
}
