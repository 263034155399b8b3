//! The case format: one JSON object a line.
//!
//! | Field | Meaning |
//! |---|---|
//! | `id` | Names the case in reports |
//! | `op` | A function of `torch`, or with `F.` of `torch.nn.functional` |
//! | `args` | Its arguments by name. Those left out have PyTorch's defaults |
//! | `outputs` | Its results, in order. Indices are i32 |
//! | `grads` | By argument, the gradient of `sum(outputs[0] * cos(flat index))` |
//! | `atol`, `rtol` | A float may be `atol + rtol * abs(want)` off; 1e-5 and 1e-4 if absent. For gradients, `atol` is 1e-4 |
//! | `fails` | True if the op must give an error instead |
//!
//! A tensor has a `dtype`, a `shape` and row-major `values`, among which `"nan"`, `"inf"` and
//! `"-inf"` are strings. An output may give values only `at` some flat indices, and an input may
//! give a `seed` for [`seeded`] instead.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use twinsor::{DType, Device, Element, Result, Scalar, Slice, Tensor, bf16, f16, s};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub id: String,
    pub op: String,
    pub args: BTreeMap<String, Value>,
    #[serde(default)]
    pub outputs: Vec<Data>,
    #[serde(default)]
    #[serde(deserialize_with = "deserialize_gradients")]
    pub grads: BTreeMap<String, Vec<Data>>,
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
    #[serde(default)]
    pub fails: bool,
}

/// A tensor as a case writes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Data {
    #[serde(deserialize_with = "deserialize_dtype")]
    pub dtype: DType,
    pub shape: Vec<usize>,
    #[serde(default, deserialize_with = "deserialize_values")]
    pub values: Vec<Scalar>,
    pub at: Option<Vec<usize>>,
    seed: Option<u64>,
}

/// The cases of every `.jsonl` file in `folder`.
pub fn read_folder(folder: &Path) -> Result<Vec<Case>, String> {
    let unreadable = |path: &Path, error| format!("{}: {error}", path.display());
    let entries = fs::read_dir(folder).map_err(|error| unreadable(folder, error))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.sort();
    let mut cases = Vec::new();
    for path in paths {
        let text = fs::read_to_string(&path).map_err(|error| unreadable(&path, error))?;
        for case in serde_json::Deserializer::from_str(&text).into_iter() {
            cases.push(case.map_err(|error| unreadable(&path, error.into()))?);
        }
    }
    Ok(cases)
}

pub fn dtype(value: &Value) -> Option<DType> {
    DType::ALL.iter().copied().find(|dtype| value == dtype.name())
}

pub fn scalar(value: &Value) -> Option<Scalar> {
    match value {
        Value::Bool(truth) => Some((*truth).into()),
        Value::Number(number) => {
            number.as_i64().map(Scalar::from).or(number.as_f64().map(Scalar::from))
        }
        Value::String(name) if ["nan", "inf", "-inf"].contains(&name.as_str()) => {
            name.parse().ok().map(Scalar::Float)
        }
        _ => None,
    }
}

pub fn real(scalar: Scalar) -> f64 {
    if let Scalar::Float(value) = scalar { value } else { whole(scalar) as f64 }
}

pub fn whole(scalar: Scalar) -> i128 {
    match scalar {
        Scalar::Bool(truth) => truth.into(),
        Scalar::Integer(value) => value,
        Scalar::Float(value) => value as i128,
        _ => unreachable!("a case holds no {scalar:?}"),
    }
}

fn deserialize_dtype<'de, D: Deserializer<'de>>(json: D) -> Result<DType, D::Error> {
    let name = Value::deserialize(json)?;
    dtype(&name).ok_or_else(|| de::Error::custom(format!("{name} is no dtype")))
}

/// An argument that is a list of tensors has a list of gradients.
fn deserialize_gradients<'de, D: Deserializer<'de>>(
    json: D,
) -> Result<BTreeMap<String, Vec<Data>>, D::Error> {
    let parse = |(name, value): (String, Value)| {
        let list = if value.is_array() { value } else { Value::Array(vec![value]) };
        Ok((name, serde_json::from_value(list).map_err(de::Error::custom)?))
    };
    BTreeMap::deserialize(json)?.into_iter().map(parse).collect()
}

fn deserialize_values<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<Scalar>, D::Error> {
    let parse =
        |value| scalar(&value).ok_or_else(|| de::Error::custom(format!("{value} is no number")));
    Vec::deserialize(json)?.into_iter().map(parse).collect()
}

/// Element `index` of a large input: a multiple of 1/128 in `[-1, 1)`, exact in every float dtype.
fn seeded(seed: u64, index: usize) -> f64 {
    let scramble = |bits: u64| bits.wrapping_mul(1_103_515_245) % (1 << 31);
    let hash = scramble(seed.wrapping_add(index as u64));
    (scramble(hash ^ (hash >> 15)) >> 23) as f64 / 128.0 - 1.0
}

/// How an input stands in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Contiguous,
    /// Column-major, from an offset, backwards along the last axis, and with gaps that hold NaN or
    /// the like along the first.
    Strided,
}

/// An input's memory, on the host.
pub struct Input {
    memory: Tensor,
    /// The part of the transposed memory that is the input, if that is strided.
    window: Option<Vec<Slice>>,
}

impl Input {
    pub fn new(data: &Data, storage: Storage) -> Result<Self> {
        match data.dtype {
            DType::Bool => Self::of(data, storage, true, |x| whole(x) != 0),
            DType::U8 => Self::of(data, storage, u8::MAX, |x| whole(x) as u8),
            DType::I8 => Self::of(data, storage, i8::MAX, |x| whole(x) as i8),
            DType::U16 => Self::of(data, storage, u16::MAX, |x| whole(x) as u16),
            DType::I16 => Self::of(data, storage, i16::MAX, |x| whole(x) as i16),
            DType::I32 => Self::of(data, storage, i32::MAX, |x| whole(x) as i32),
            DType::U32 => Self::of(data, storage, u32::MAX, |x| whole(x) as u32),
            DType::I64 => Self::of(data, storage, i64::MAX, |x| whole(x) as i64),
            DType::F16 => Self::of(data, storage, f16::NAN, |x| f16::from_f64(real(x))),
            DType::BF16 => Self::of(data, storage, bf16::NAN, |x| bf16::from_f64(real(x))),
            DType::F32 => Self::of(data, storage, f32::NAN, |x| real(x) as f32),
            DType::F64 => Self::of(data, storage, f64::NAN, real),
            other => unreachable!("a case holds no {other}"),
        }
    }

    fn of<T: Element>(
        data: &Data,
        storage: Storage,
        gap: T,
        convert: fn(Scalar) -> T,
    ) -> Result<Self> {
        let count = data.shape.iter().product();
        let elements: Vec<T> = match data.seed {
            Some(seed) => {
                (0..count).map(|index| convert(Scalar::Float(seeded(seed, index)))).collect()
            }
            None => data.values.iter().copied().map(convert).collect(),
        };
        if storage == Storage::Contiguous {
            let memory = Tensor::from_slice(&elements, &data.shape, &Device::cpu())?;
            return Ok(Self { memory, window: None });
        }

        // Gaps would take the largest inputs past what some devices can bind.
        let step = if count < 1 << 22 { 2 } else { 1 };
        let (first, others) = data.shape.split_first().unwrap_or((&1, &[]));
        let column = first * step + 1;
        let shape: Vec<_> = others.iter().rev().copied().chain([column]).collect();
        let mut memory = vec![gap; shape.iter().product()];
        // The address of each element, axis by axis.
        let mut addresses: Vec<_> = (1..column).step_by(step).collect();
        let mut stride = column;
        for &size in others {
            addresses =
                addresses.iter().flat_map(|at| (0..size).map(move |i| at + i * stride)).collect();
            stride *= size;
        }
        let row = data.shape.last().map_or(1, |&size| size.max(1));
        for (addresses, elements) in addresses.chunks(row).zip(elements.chunks(row)) {
            addresses.iter().rev().zip(elements).for_each(|(&at, &element)| memory[at] = element);
        }
        let window = if data.shape.is_empty() { s![1] } else { s![1..;step] };
        let memory = Tensor::from_slice(&memory, shape, &Device::cpu())?;
        Ok(Self { memory, window: Some(window.to_vec()) })
    }

    pub fn upload(&self, device: &Device) -> Result<Tensor> {
        let memory = self.memory.to_device(device)?;
        let Some(window) = &self.window else { return Ok(memory) };
        memory.permute((0..memory.rank()).rev().collect::<Vec<_>>())?.slice(window)?.flip(-1)
    }

    pub fn dtype(&self) -> DType {
        self.memory.dtype()
    }
}
