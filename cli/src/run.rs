//! `twinsor run`: runs an ONNX model on the tensors of a file, or describes it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use twinsor::io::{TensorFile, save_npz, save_safetensors};
use twinsor::{Device, Tensor};
use twinsor_onnx::Model;

use crate::bench::timing::{Method, Timing};
use crate::{Result, open};

/// Runs an ONNX model. Without inputs, it lists what the model takes and gives.
#[derive(clap::Args)]
pub struct Options {
    /// An .onnx file
    model: PathBuf,
    /// An .npz or .safetensors file, with a tensor for each input under the graph's name for it
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Save the outputs to this .npz or .safetensors file [default: print them]
    #[arg(long, value_name = "FILE")]
    outputs: Option<PathBuf>,
    /// The device, such as `wgpu`, or `opencl+wgpu` to check each node [default: the best]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
    /// Run it again, and print the time of each node and of a whole run
    #[arg(long)]
    profile: bool,
}

type Save = fn(&Path, &BTreeMap<String, Tensor>) -> twinsor::Result<()>;

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let save = options.outputs.as_deref().map(saver).transpose()?;
    let is_description = options.inputs.is_none() && save.is_none() && !options.profile;
    if is_description && options.device.is_none() {
        return describe(&Model::open(&options.model, &Device::cpu())?, out);
    }
    let (device, host) = (open(options.device.as_deref())?, Device::cpu());
    let inputs = options.inputs.as_ref().map(|path| TensorFile::open(path)?.load_all(&host));
    let inputs = inputs.transpose()?.unwrap_or_default();
    let model = Model::open(&options.model, &device)?;
    if is_description {
        return describe(&model, out);
    }
    writeln!(io::stderr(), "running on {device}")?;

    let (mut outputs, computed) = (BTreeMap::new(), model.run(&inputs)?);
    for declared in model.outputs() {
        // A device without i64 gives i32 for it.
        let output = computed[&declared.name].to_device(&host)?;
        let dtype = declared.dtype.filter(|&dtype| !device.supports(dtype));
        outputs.insert(declared.name.clone(), output.to_dtype(dtype.unwrap_or(output.dtype())));
    }
    match options.outputs.as_deref().zip(save) {
        Some((path, save)) => save(path, &outputs)?,
        None => {
            for (name, output) in &outputs {
                writeln!(
                    out,
                    "{}: {} {:?}\n{output}",
                    name.escape_debug(),
                    output.dtype(),
                    output.shape()
                )?;
            }
        }
    }
    if options.profile { profile(&model, inputs, out) } else { Ok(()) }
}

/// Times runs as the benchmark does, with the inputs on the device, and then each node of one more.
fn profile(model: &Model, mut inputs: BTreeMap<String, Tensor>, out: &mut dyn Write) -> Result<()> {
    let device = model.device();
    for input in inputs.values_mut().filter(|input| device.supports(input.dtype())) {
        *input = input.to_device(device)?;
    }
    let (Timing { median, launches, allocations, profile, .. }, _) =
        Method::THOROUGH.profiling(true).time(device, || Ok(model.run(&inputs)?))?;
    profile.iter().try_for_each(|profile| writeln!(out, "{profile}"))?;
    Ok(writeln!(
        out,
        "a run takes {:.3} ms, in {launches} launches, with {allocations} new buffers",
        median * 1e3
    )?)
}

fn saver(path: &Path) -> Result<Save> {
    match path
        .extension()
        .and_then(|extension| extension.to_str())
        .map(str::to_lowercase)
        .as_deref()
    {
        Some("npz") => Ok(|path, tensors| save_npz(path, tensors)),
        Some("safetensors") => {
            Ok(|path, tensors| save_safetensors(path, tensors, &BTreeMap::new()))
        }
        _ => Err(format!("{} must end in .npz or .safetensors", path.display()).into()),
    }
}

fn describe(model: &Model, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{model}")?;
    if !model.metadata().is_empty() {
        writeln!(out, "metadata")?;
    }
    for (key, value) in model.metadata() {
        writeln!(out, "  {}: {value:?}", key.escape_debug())?;
    }
    Ok(())
}
