//! Products of vectors and matrices.

use twinsor::Tensor;

use crate::args::{Args, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let x = || args.tensor("input");
    let result = match op {
        "matmul" => x()?.matmul(&args.tensor("other")?),
        "dot" => x()?.dot(&args.tensor("tensor")?),
        "outer" => x()?.outer(&args.tensor("vec2")?),
        "cross" => x()?.cross(&args.tensor("other")?, args.get::<isize>("dim")?),
        "trace" => x()?.trace(),
        "F.linear" => x()?.linear(&args.tensor("weight")?, args.optional("bias")?.as_ref()),
        "einsum" => {
            Tensor::einsum(&args.get::<String>("equation")?, &args.get::<Vec<Tensor>>("operands")?)
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![result?]))
}
