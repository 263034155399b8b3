//! [`Model`].

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use prost::Message;
use prost::bytes::Bytes;
use twinsor::interop::{ByteSource, read_range};
use twinsor::{DType, Device, Generator, Tensor};

use crate::graph::{Constants, Graph};
use crate::load::{self, External, Fetched, Folder};
use crate::optimize::{optimize, optimize_async};
use crate::proto::ModelProto;
use crate::run::Frame;
use crate::value::{Value, upload};
use crate::{Error, Result, ValueInfo};

/// Protobuf's limit. A larger model keeps its weights in external data.
const LARGEST_FILE: u64 = i32::MAX as u64;
/// The longest vector of bools or integers that stays on the host if it is given there: a shape, a length or a flag.
const LONGEST_KNOWN_INPUT: usize = 8;

/// An ONNX model, with its weights on a device. Threads may run it at once. It prints as its inputs and outputs.
pub struct Model {
    graph: Graph,
    constants: Constants,
    device: Device,
    generator: Generator,
    inputs: Vec<ValueInfo>,
    outputs: Vec<ValueInfo>,
    metadata: BTreeMap<String, String>,
}

impl Model {
    /// Loads an `.onnx` file, and any external data from its folder.
    ///
    /// # Errors
    /// If a file cannot be read or is no valid model, or the device lacks the memory or a dtype. If ops are not
    /// supported, the error lists them all.
    pub fn open(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let path = path.as_ref();
        let load = || {
            let failed = |cause| error!(File, "{cause}");
            let file = fs::metadata(path).map_err(failed)?;
            ensure!(file.is_file(), File, "this is not a file");
            ensure!(file.len() <= LARGEST_FILE, Invalid, "an ONNX file is smaller than 2 GiB");
            Self::load(
                fs::read(path).map_err(failed)?.into(),
                External::Folder(&Folder::of(path)?),
                device,
            )
        };
        load().map_err(|error| error.about(path.display()))
    }

    /// Loads the contents of an `.onnx` file.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or if the model has external data.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>, device: &Device) -> Result<Self> {
        Self::load(bytes.into().into(), External::Absent, device)
    }

    /// Loads an `.onnx` file without blocking. That file is read whole, and its external data a tensor at a time, from
    /// the sources in `external` that have the names which it gives.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or if a source fails or is missing.
    pub async fn open_async<S: ByteSource>(
        file: &S,
        external: &[S],
        device: &Device,
    ) -> Result<Self> {
        let load = async {
            ensure!(file.size() <= LARGEST_FILE, Invalid, "an ONNX file is smaller than 2 GiB");
            let proto = decode(read_range(file, 0, file.size()).await?.into())?;
            let fetched = Fetched::new(&proto, external, device).await?;
            let mut model = Self::unoptimized(&proto, External::Fetched(&fetched), device)?;
            drop((proto, fetched));
            optimize_async(&mut model.graph, &mut model.constants, device).await?;
            device.synchronize_async().await?;
            Ok(model)
        };
        load.await.map_err(|error: Error| error.about(file.name()))
    }

    fn load(bytes: Bytes, external: External<'_>, device: &Device) -> Result<Self> {
        let mut model = Self::unoptimized(&decode(bytes)?, external, device)?;
        optimize(&mut model.graph, &mut model.constants, device)?;
        Ok(model)
    }

    fn unoptimized(proto: &ModelProto, external: External<'_>, device: &Device) -> Result<Self> {
        let load::Loaded { graph, constants, inputs, outputs } =
            load::model(proto, external, device)?;
        let notes =
            proto.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone()));
        let (device, generator) = (device.clone(), Generator::new(0));
        Ok(Self { graph, constants, device, generator, inputs, outputs, metadata: notes.collect() })
    }

    /// The same model, whose random ops start from `seed`, not from 0. One with a seed of its own keeps that.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { generator: Generator::new(seed), ..self }
    }

    /// What a run takes, in the model's order. Those that the model has a value for are constants, and are left out.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.inputs
    }

    /// What a run gives, in the model's order.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs
    }

    /// What its author has noted, such as the names of classes.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The outputs by name, on the model's device. Like any op, this returns before the device is done, and waits
    /// only where a shape or a branch depends on data.
    ///
    /// An input is on that device, or on [`Device::cpu`] and is uploaded. A shape, a length or a flag that is given on the
    /// host is read there, without a wait. On a device without i64, i32 stands for it in inputs and outputs.
    ///
    /// # Errors
    /// If an input is missing, unknown, or not of the declared dtype and shape, or if a node fails. An index out of range
    /// fails the outputs that depend on it, at the latest when they are read.
    pub fn run(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let mut given = vec![None; self.inputs.len()];
        for (name, tensor) in inputs {
            self.take(&mut given, name.as_ref(), tensor.borrow())?;
        }
        self.run_on(given)
    }

    /// Puts `tensor` in the place of `name` among the inputs that are `given`.
    fn take(&self, given: &mut [Option<Value>], name: &str, tensor: &Tensor) -> Result<()> {
        let Some(place) = self.inputs.iter().position(|input| input.name == name) else {
            bail!(Input, "the model has no input `{name}`. {}", self.expectation());
        };
        let (expected, dtype, device) = (&self.inputs[place], tensor.dtype(), tensor.device());
        ensure!(given[place].is_none(), Input, "the input `{name}` is given twice");
        ensure!(
            expected.admits(tensor, self.device.supports(DType::I64)),
            Input,
            "the model expects {expected}, not {dtype} {:?}",
            tensor.shape()
        );
        let is_setting =
            !dtype.is_float() && tensor.rank() <= 1 && tensor.numel() <= LONGEST_KNOWN_INPUT;
        given[place] = Some(match tensor.detach() {
            tensor if *device == self.device => tensor.into(),
            _ if *device != Device::cpu() => {
                bail!(Input, "the input `{name}` is on {device}, and the model on {}", self.device)
            }
            tensor if is_setting => Value::known(tensor)?,
            tensor => upload(&tensor, &self.device)
                .map_err(|error| error.about(format_args!("the input `{name}`")))?
                .into(),
        });
        Ok(())
    }

    fn run_on(&self, given: Vec<Option<Value>>) -> Result<BTreeMap<String, Tensor>> {
        if let Some(place) = given.iter().position(Option::is_none) {
            bail!(
                Input,
                "the input `{}` is missing. {}",
                self.inputs[place].name,
                self.expectation()
            );
        }
        let Self { constants, device, generator, .. } = self;
        let mut frame =
            Frame { constants, device, generator, values: vec![None; constants.0.len()] };
        let values = frame.run(&self.graph, given.into_iter().flatten().collect())?;
        let named = self.outputs.iter().zip(values).map(|(ValueInfo { name, .. }, value)| {
            let tensor = value
                .on(device)
                .map_err(|error| error.about(format_args!("the output `{name}`")))?;
            Ok((name.clone(), tensor))
        });
        let outputs: BTreeMap<_, _> = named.collect::<Result<_>>()?;
        Tensor::realize_all(&Vec::from_iter(outputs.values()))?;
        Ok(outputs)
    }

    fn expectation(&self) -> String {
        match Vec::from_iter(self.inputs.iter().map(ValueInfo::to_string)).join("; ") {
            list if list.is_empty() => "It takes none".into(),
            list => format!("It takes {list}"),
        }
    }
}

fn decode(bytes: Bytes) -> Result<ModelProto> {
    ModelProto::decode(bytes.clone()).map_err(|cause| load::undecodable(&bytes, &cause))
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("inputs")?;
        self.inputs.iter().try_for_each(|input| write!(f, "\n  {input}"))?;
        f.write_str("\noutputs")?;
        self.outputs.iter().try_for_each(|output| write!(f, "\n  {output}"))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, inputs, outputs, .. } = self;
        f.debug_struct("Model")
            .field("device", device)
            .field("inputs", inputs)
            .field("outputs", outputs)
            .finish_non_exhaustive()
    }
}
