//! Advanced indexing, boxes, deformable convolution and short-time spectra.

use twinsor::fft::{self, Complex, StftOptions, Symmetry};
use twinsor::{Combine, ConvOptions, DType, NmsOptions, PerAxis, Tensor};

use crate::args::{Args, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let x = || args.tensor("input");
    let window = |of: fn(_, _, _, _) -> _| {
        let symmetry = if args.get("periodic")? { Symmetry::Periodic } else { Symmetry::Symmetric };
        Outcome::Ok(of(args.get("n")?, symmetry, DType::F32, args.device))
    };
    let result = match op {
        "index" | "index_put" | "index_accumulate" => {
            let mut entries: Vec<Option<Tensor>> = ["i0", "i1", "i2"]
                .into_iter()
                .map(|name| args.optional(name))
                .collect::<Outcome<_>>()?;
            while entries.pop_if(|entry| entry.is_none()).is_some() {}
            let indices: Vec<_> = entries.iter().map(Option::as_ref).collect();
            match args.optional::<Tensor>("values")? {
                None => x()?.index(&indices),
                Some(values) => {
                    x()?.index_put(&indices, values, (op != "index_put").then_some(Combine::Sum))
                }
            }
        }
        "masked_scatter" => x()?.masked_scatter(&args.tensor("mask")?, &args.tensor("source")?),
        "unique_slices" => {
            let found = x()?.unique_slices(args.get::<isize>("dim")?)?;
            return Ok(Some(vec![found.values, found.inverse, found.counts]));
        }
        "box_iou" => args.tensor("boxes1")?.box_iou(&args.tensor("boxes2")?),
        "nms" => {
            let (groups, threshold) = (args.tensor("groups")?, args.get::<f64>("threshold")?);
            x()?.nms(&args.tensor("scores")?, NmsOptions::from(threshold).groups(&groups))
        }
        "deform_conv2d" => {
            let options = ConvOptions::default()
                .stride(args.or("stride", PerAxis::from(1))?)
                .padding(args.or("padding", PerAxis::from(0))?)
                .groups(x()?.size(1)? / args.tensor("weight")?.size(1)?);
            let [offset, weight, bias, mask] =
                ["offset", "weight", "bias", "mask"].map(|name| args.tensor(name));
            x()?.deform_conv2d(&offset?, &weight?, Some(&bias?), Some(&mask?), options)
        }
        "hann_window" => window(fft::hann_window)?,
        "hamming_window" => window(fft::hamming_window)?,
        "blackman_window" => window(fft::blackman_window)?,
        "stft" | "istft" => {
            let (n_fft, window) = (args.get::<usize>("n_fft")?, args.optional::<Tensor>("window")?);
            let options = StftOptions::default()
                .window(window.as_ref())
                .center(args.or("center", true)?)
                .onesided(args.or("onesided", true)?);
            let options =
                args.optional("hop_length")?.into_iter().fold(options, StftOptions::hop_length);
            if op == "stft" {
                let spectra = fft::stft(&x()?, n_fft, options)?;
                return Ok(Some(vec![spectra.real().clone(), spectra.imag().clone()]));
            }
            fft::istft(&Complex::new(&x()?, &args.tensor("imag")?)?, n_fft, options)
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![result?]))
}
