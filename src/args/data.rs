//! Nested host data that has a shape of its own.

use twinsor_core::{Element, Shape};

use crate::{bf16, f16};

/// What [`Tensor::new`](crate::Tensor::new) takes: one [`Element`], arrays of them nested to any
/// depth, or a slice or `Vec` of those.
pub trait TensorData: Nested {}

impl<T: Nested> TensorData for T {}

pub trait Nested {
    type Leaf: Element;

    fn shape(&self) -> Shape;

    /// Appends the elements in row-major order.
    fn flatten(&self, elements: &mut Vec<Self::Leaf>);
}

/// Data whose type alone tells its shape, so that a list of it cannot be ragged.
pub trait Regular: Nested {
    fn fixed_shape() -> Shape;
}

macro_rules! leaves {
    ($($element:ty),*) => {$(
        impl Nested for $element {
            type Leaf = Self;

            fn shape(&self) -> Shape {
                Shape::new()
            }

            fn flatten(&self, elements: &mut Vec<Self>) {
                elements.push(*self);
            }
        }

        impl Regular for $element {
            fn fixed_shape() -> Shape {
                Shape::new()
            }
        }
    )*};
}

leaves!(bool, u8, i8, u16, i16, i32, u32, i64, f16, bf16, f32, f64);

impl<T: Regular, const N: usize> Regular for [T; N] {
    fn fixed_shape() -> Shape {
        [N].into_iter().chain(T::fixed_shape().iter().copied()).collect()
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<T: Regular, $($generics)*> Nested for $list {
            type Leaf = T::Leaf;

            fn shape(&self) -> Shape {
                [self.len()].into_iter().chain(T::fixed_shape().iter().copied()).collect()
            }

            fn flatten(&self, elements: &mut Vec<T::Leaf>) {
                self.iter().for_each(|item| item.flatten(elements));
            }
        }
    )*};
}

lists!([const N: usize] [T; N], [] [T], [] Vec<T>);

impl<T: Nested + ?Sized> Nested for &T {
    type Leaf = T::Leaf;

    fn shape(&self) -> Shape {
        T::shape(self)
    }

    fn flatten(&self, elements: &mut Vec<T::Leaf>) {
        T::flatten(self, elements);
    }
}
