//! Tensors as plainly as they can be written: every op builds a new list, index by index. There are
//! no strides, no sharing and nothing pending, so it has no mistake in common with the library.

use twinsor::{DType, f16};

#[derive(Clone, Debug)]
pub struct Model {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In row-major order. An f64 holds every value of the dtypes that programs use.
    pub elements: Vec<f64>,
}

impl Model {
    /// The tensor whose element at each index is `element` of it, wrapped or rounded to `dtype`.
    pub fn build(dtype: DType, shape: &[usize], element: impl Fn(&[usize]) -> f64) -> Self {
        let narrow = |value: f64| match dtype {
            DType::U8 => f64::from(value as i64 as u8),
            DType::I32 => f64::from(value as i64 as i32),
            DType::F16 => f16::from_f32(value as f32).to_f64(),
            _ => f64::from(value as f32),
        };
        let elements = indices(shape).iter().map(|index| narrow(element(index))).collect();
        Self { dtype, shape: shape.into(), elements }
    }

    /// The element at an index of this shape, or of one that it broadcasts to.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = index[index.len() - self.shape.len()..].iter().zip(&self.shape);
        self.elements
            [own.fold(0, |position, (&i, &size)| position * size + if size == 1 { 0 } else { i })]
    }

    /// A tensor of `shape`, each of whose indices `source` turns into one of this tensor.
    pub fn moved(&self, shape: &[usize], source: impl Fn(&mut Vec<usize>)) -> Self {
        Self::build(self.dtype, shape, |index| {
            let mut index = index.to_vec();
            source(&mut index);
            self.at(&index)
        })
    }

    /// The elements at `positions` along `axis`.
    pub fn taken(&self, axis: usize, positions: &[usize]) -> Self {
        let shape = replaced(&self.shape, axis, positions.len());
        self.moved(&shape, |index| index[axis] = positions[index[axis]])
    }

    /// `reduce` of each lane along `axis`, which stays with size 1.
    pub fn reduced(&self, axis: usize, dtype: DType, reduce: impl Fn(&[f64]) -> f64) -> Self {
        Self::build(dtype, &replaced(&self.shape, axis, 1), |index| {
            let lane = (0..self.shape[axis]).map(|i| self.at(&replaced(index, axis, i)));
            reduce(&lane.collect::<Vec<_>>())
        })
    }

    pub fn cast(&self, dtype: DType) -> Self {
        Self::build(dtype, &self.shape, |index| match dtype {
            DType::U8 if self.dtype.is_float() => f64::from(self.at(index) as u8),
            DType::I32 if self.dtype.is_float() => f64::from(self.at(index) as i32),
            _ => self.at(index),
        })
    }
}

pub fn replaced(list: &[usize], place: usize, value: usize) -> Vec<usize> {
    let mut list = list.to_vec();
    list[place] = value;
    list
}

/// The shape that both broadcast to, if there is one.
pub fn common_shape(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let padded = |shape: &[usize]| [&vec![1; rank - shape.len()], shape].concat();
    let size = |sizes| match sizes {
        (1, size) | (size, 1) => Some(size),
        (a, b) => (a == b).then_some(a),
    };
    padded(a).into_iter().zip(padded(b)).map(size).collect()
}

/// Every index of `shape`, in row-major order.
fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |outer, &size| {
        outer.iter().flat_map(|outer| (0..size).map(move |i| [&outer[..], &[i]].concat())).collect()
    })
}
