//! What flows along the edges of a graph.
//!
//! A small tensor that follows from constants and shapes alone is *known*: it is computed on the host, where
//! reading it is free, and is uploaded only if a node on the device takes it. On a device without i64, such
//! values are uploaded as i32.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use twinsor::{DType, Device, QuantizedMatrix, Scalar, Tensor};

use crate::Result;

/// The most elements in a known tensor.
pub const MOST_KNOWN: usize = 1024;

#[derive(Clone)]
pub enum Value {
    /// On the model's device.
    Tensor(Arc<Tensor>),
    Known(Arc<Known>),
    Sequence(Arc<[Value]>),
    /// An optional without an element. One that has an element is that element.
    Nothing,
    /// Weights that were packed at loading.
    Quantized(Arc<QuantizedMatrix>),
}

pub struct Known {
    /// On [`Device::cpu`].
    host: Tensor,
    /// The elements, if they are bools or integers.
    integers: Option<Vec<i64>>,
    /// The element, if there is just one.
    single: Option<Scalar>,
    uploaded: OnceLock<Tensor>,
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(Arc::new(tensor))
    }
}

impl Value {
    /// A tensor on the host, which is computed now.
    pub fn known(host: Tensor) -> Result<Self> {
        host.check()?;
        let integers = (!host.dtype().is_float()).then(|| read_integers(&host)).transpose()?;
        let single = match (host.numel(), &integers) {
            (1, Some(integers)) => Some(integers[0].into()),
            (1, None) => Some(read_reals(&host)?[0].into()),
            _ => None,
        };
        Ok(Self::Known(Arc::new(Known { host, integers, single, uploaded: OnceLock::new() })))
    }

    pub fn scalar(value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        Self::known(Tensor::full([], value, dtype, &Device::cpu())?)
    }

    pub fn as_known(&self) -> Option<&Arc<Known>> {
        if let Self::Known(known) = self { Some(known) } else { None }
    }

    /// The one element, if the value is known and has just one.
    pub fn single(&self) -> Option<Scalar> {
        self.as_known()?.single
    }

    /// The tensor, wherever it is.
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Known(known) => Ok(&known.host),
            Self::Sequence(_) => bail!(Invalid, "needs a tensor, not a sequence"),
            Self::Nothing => bail!(Invalid, "needs a tensor, not an empty optional"),
            Self::Quantized(_) => bail!(Invalid, "needs a tensor, not packed weights"),
        }
    }

    pub fn sequence(&self) -> Result<&[Value]> {
        let Self::Sequence(values) = self else { bail!(Invalid, "needs a sequence") };
        Ok(values)
    }

    /// The tensor on `device`, which is the model's or the host. A known number becomes an argument of a kernel.
    pub fn on(&self, device: &Device) -> Result<Tensor> {
        let Some(known) = self.as_known().filter(|known| known.host.device() != device) else {
            return self.tensor().cloned();
        };
        if let Some(single) = known.single {
            known.integers.as_deref().map_or(Ok(()), |it| check_fit(it, &known.host, device))?;
            return Ok(Tensor::full(
                known.host.shape(),
                single,
                held_as(known.host.dtype(), device),
                device,
            )?);
        }
        if known.uploaded.get().is_none() {
            // Another thread may have uploaded the same meanwhile.
            _ = known.uploaded.set(upload(&known.host, device)?);
        }
        Ok(known.uploaded.get().unwrap_or(&known.host).clone())
    }

    /// The elements. Unless they are known, this waits for the device.
    pub fn integers(&self) -> Result<Cow<'_, [i64]>> {
        match self.as_known().and_then(|known| known.integers.as_deref()) {
            Some(integers) => Ok(integers.into()),
            None => read_integers(self.tensor()?).map(Cow::from),
        }
    }

    /// The same, for floats.
    pub fn reals(&self) -> Result<Vec<f64>> {
        read_reals(self.tensor()?)
    }
}

/// The dtype that stands for `dtype` on `device`.
pub fn held_as(dtype: DType, device: &Device) -> DType {
    if dtype == DType::I64 && !device.supports(dtype) { DType::I32 } else { dtype }
}

/// A tensor of the host's, on `device`.
pub fn upload(host: &Tensor, device: &Device) -> Result<Tensor> {
    let dtype = held_as(host.dtype(), device);
    if dtype != host.dtype() {
        check_fit(&host.to_vec()?, host, device)?;
    }
    Ok(host.to_dtype(dtype).to_device(device)?)
}

/// Refuses the `integers` of `host` if `device` would lose one.
fn check_fit(integers: &[i64], host: &Tensor, device: &Device) -> Result<()> {
    let is_narrowed = held_as(host.dtype(), device) != host.dtype();
    match integers.iter().find(|&&integer| is_narrowed && i32::try_from(integer).is_err()) {
        Some(large) => bail!(Unsupported, "{large} does not fit i32, and {device} has no i64"),
        None => Ok(()),
    }
}

fn read_integers(tensor: &Tensor) -> Result<Vec<i64>> {
    Ok(tensor.to_device(&Device::cpu())?.to_dtype(DType::I64).to_vec()?)
}

fn read_reals(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec()?)
}
