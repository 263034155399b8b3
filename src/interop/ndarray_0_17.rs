//! Conversions from and to the arrays of ndarray 0.17.

use ndarray_0_17::{Array, ArrayBase, ArrayD, ArrayRef, Data, Dimension};
use twinsor_core::{Shape, error};

use crate::args::Nested;
use crate::{Element, Error, Result, Tensor};

impl<T: Element, D: Dimension> Nested for ArrayRef<T, D> {
    type Leaf = T;

    fn shape(&self) -> Shape {
        self.raw_dim().slice().into()
    }

    fn flatten(&self, elements: &mut Vec<T>) {
        match self.as_slice() {
            Some(in_order) => elements.extend_from_slice(in_order),
            None => elements.extend(self),
        }
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> Nested for ArrayBase<S, D, T> {
    type Leaf = T;

    fn shape(&self) -> Shape {
        <ArrayRef<T, D> as Nested>::shape(self)
    }

    fn flatten(&self, elements: &mut Vec<T>) {
        <ArrayRef<T, D> as Nested>::flatten(self, elements);
    }
}

/// Downloads a tensor of the array's element type and rank. [`Tensor::new`] takes any array or view.
///
/// ```
/// # use ndarray_0_17 as ndarray;
/// # use twinsor::{Device, Tensor};
/// let array = ndarray::array![[1.0f32, 2.0], [3.0, 4.0]];
/// let doubled = Tensor::new(array.t(), &Device::cpu())? * 2.0;
/// assert_eq!(ndarray::Array2::<f32>::try_from(&doubled)?, &array.t() * 2.0);
/// # Ok::<(), twinsor::Error>(())
/// ```
impl<T: Element, D: Dimension> TryFrom<&Tensor> for Array<T, D> {
    type Error = Error;

    #[track_caller]
    fn try_from(tensor: &Tensor) -> Result<Self> {
        let _call = tensor.enter("Array::try_from")?;
        let shape = tensor.shape();
        let array = ArrayD::from_shape_vec(shape, tensor.to_vec()?);
        array.and_then(ArrayD::into_dimensionality).map_err(|_| {
            let rank = D::NDIM.unwrap_or(shape.len());
            error!(Shape, "the shape {shape:?} does not fit an array of rank {rank}")
        })
    }
}
