//! Rust's own containers of modules, which are modules too.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Layer, Module, Visitor};
use crate::{Result, Tensor};

impl<T: Module> Module for Option<T> {
    fn visit(&self, visitor: &mut Visitor) {
        if let Some(module) = self {
            module.visit(visitor);
        }
    }
}

impl<T: Module> Module for [T] {
    fn visit(&self, visitor: &mut Visitor) {
        for (position, module) in self.iter().enumerate() {
            visitor.part(&position.to_string(), module);
        }
    }
}

impl<T: Module, const N: usize> Module for [T; N] {
    fn visit(&self, visitor: &mut Visitor) {
        self[..].visit(visitor);
    }
}

impl<T: Module> Module for Vec<T> {
    fn visit(&self, visitor: &mut Visitor) {
        self[..].visit(visitor);
    }
}

/// PyTorch's `ModuleDict`.
impl<K: AsRef<str>, T: Module> Module for BTreeMap<K, T> {
    fn visit(&self, visitor: &mut Visitor) {
        for (name, module) in self {
            visitor.part(name.as_ref(), module);
        }
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: Module + ?Sized> Module for $pointer {
            fn visit(&self, visitor: &mut Visitor) {
                (**self).visit(visitor);
            }
        }

        impl<T: Layer + ?Sized> Layer for $pointer {
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                (**self).forward(x)
            }
        }
    )*};
}

pointers!(&T, Box<T>, Arc<T>);

macro_rules! tuples {
    ($(($($item:ident $position:tt),*))*) => {$(
        impl<$($item: Module),*> Module for ($($item,)*) {
            fn visit(&self, _visitor: &mut Visitor) {
                $(_visitor.part(stringify!($position), &self.$position);)*
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
