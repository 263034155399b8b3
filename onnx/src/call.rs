//! What an op sees: its node, its inputs, and the device that it runs on.

use std::borrow::Cow;
use std::ops::Deref;

use twinsor::{DType, Device, Generator, Scalar, Tensor};

use crate::Result;
use crate::graph::Node;
use crate::run::Frame;
use crate::signature::dtype_of;
use crate::value::{Value, held_as};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub node: &'a Node,
    pub frame: &'a Frame<'a>,
    /// The model's, or the host if every input is known.
    pub device: &'a Device,
    /// Whether inputs of i32 are given as f32, so that the result shows whether theirs overflows.
    pub is_estimate: bool,
}

/// For the attributes.
impl Deref for Call<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

impl<'a> Call<'a> {
    /// The input `index`, unless it is left out.
    pub fn given(&self, index: usize) -> Option<&'a Value> {
        self.frame.get(self.node.input_slot(index)?)
    }

    pub fn value(&self, index: usize) -> Result<&'a Value> {
        self.given(index).ok_or_else(|| error!(Invalid, "input {index} is missing"))
    }

    /// The input `index`, on the device.
    pub fn input(&self, index: usize) -> Result<Tensor> {
        let tensor = self.value(index)?.on(self.device)?;
        let is_cast = self.is_estimate && tensor.dtype() == DType::I32;
        Ok(if is_cast { tensor.to_dtype(DType::F32) } else { tensor })
    }

    pub fn optional(&self, index: usize) -> Result<Option<Tensor>> {
        self.given(index).map(|_| self.input(index)).transpose()
    }

    /// All the inputs, of which there is at least one.
    pub fn all_inputs(&self) -> Result<Vec<Tensor>> {
        (0..self.node.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub fn shape(&self, index: usize) -> Result<&'a [usize]> {
        Ok(self.value(index)?.tensor()?.shape())
    }

    /// The elements of the input `index`. Unless they are known, this waits for the device.
    pub fn integers(&self, index: usize) -> Result<Cow<'a, [i64]>> {
        self.value(index)?.integers()
    }

    /// [`integers`](Self::integers) that are sizes.
    pub fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        self.integers(index)?.iter().map(|&value| size(value)).collect()
    }

    /// The one element of the input `index`, unless that is left out or empty. This too may wait.
    pub fn integer(&self, index: usize) -> Result<Option<i64>> {
        self.given(index).map_or(Ok(None), |value| one(&value.integers()?, index))
    }

    /// The same, for a float.
    pub fn real(&self, index: usize) -> Result<Option<f64>> {
        self.given(index).map_or(Ok(None), |value| one(&value.reals()?, index))
    }

    /// The one element of the input `index`, which is a size.
    pub fn length(&self, index: usize) -> Result<usize> {
        size(
            self.integer(index)?
                .ok_or_else(|| error!(Invalid, "input {index} needs an element"))?,
        )
    }

    /// The one element of the input `index`, if that is known.
    pub fn single(&self, index: usize) -> Option<Scalar> {
        self.given(index)?.single()
    }

    /// A list that older opsets give as the attribute `name`, and newer ones as the input `index`.
    pub fn list(&self, name: &str, index: usize) -> Result<Option<Cow<'a, [i64]>>> {
        match self.node.ints(name)? {
            Some(list) => Ok(Some(list.into())),
            None => self.given(index).map(Value::integers).transpose(),
        }
    }

    /// The attribute `axis`, as one of `0..rank`.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        resolve(self.node.int("axis")?.unwrap_or(default), rank)
    }

    /// The dtype that the attribute `name` asks for, as the device holds it.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let number = self.node.int(name)?.filter(|&number| number != 0);
        number.map(|number| Ok(held_as(dtype_of(number)?, self.device))).transpose()
    }

    /// Positions or counts in ONNX's dtype for them.
    pub fn as_i64(&self, positions: &Tensor) -> Tensor {
        positions.to_dtype(held_as(DType::I64, self.device))
    }

    /// `0..count` as i32, along `axis` of `rank` axes.
    pub fn positions(&self, count: usize, axis: usize, rank: usize) -> Result<Tensor> {
        along(&Tensor::arange(0, count, 1, DType::I32, self.device)?, axis, rank)
    }

    /// The node's own if it has a seed, else the model's.
    pub fn random(&self) -> Result<&'a Generator> {
        Ok(self.node.generator("seed")?.unwrap_or(self.frame.generator))
    }
}

fn one<T: Copy>(elements: &[T], index: usize) -> Result<Option<T>> {
    ensure!(
        elements.len() <= 1,
        Invalid,
        "input {index} must have one element, not {}",
        elements.len()
    );
    Ok(elements.first().copied())
}

/// A size, which is small enough that two of them can be multiplied.
pub fn size(value: i64) -> Result<usize> {
    ensure!(
        (0..=i32::MAX.into()).contains(&value),
        Invalid,
        "the size {value} is not from 0 to 2^31 - 1"
    );
    Ok(value as usize)
}

/// An axis or a position as one of `0..count`. A negative one counts from the end.
pub fn resolve(axis: i64, count: usize) -> Result<usize> {
    let from_start = usize::try_from(if axis < 0 { axis + count as i64 } else { axis });
    from_start
        .ok()
        .filter(|&place| place < count)
        .ok_or_else(|| error!(Invalid, "{axis} is out of range for {count} axes or elements"))
}

/// Several axes, none of which is named twice.
pub fn resolve_all(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve(axis, rank)?;
        ensure!(!resolved.contains(&axis), Invalid, "axis {axis} is named twice");
        resolved.push(axis);
    }
    Ok(resolved)
}

/// All the elements of `tensor` along `axis` of `rank` axes.
pub fn along(tensor: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    let size = |other| if other == axis { tensor.numel() } else { 1 };
    Ok(tensor.reshape(Vec::from_iter((0..rank).map(size)))?)
}

/// The sizes of a tensor that must have `N` axes.
pub fn dims<const N: usize>(tensor: &Tensor) -> Result<[usize; N]> {
    let shape = tensor.shape();
    shape.try_into().map_err(|_| error!(Invalid, "needs {N} axes, not the shape {shape:?}"))
}

/// The elements in f32, unless they are f64.
pub fn widened(x: &Tensor) -> Tensor {
    x.to_dtype(x.dtype().promote(DType::F32))
}

/// A `function` of several steps, which is rounded to the dtype of `x` once.
pub fn rounded_once(
    x: &Tensor,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    Ok(function(&widened(x))?.to_dtype(x.dtype()))
}
