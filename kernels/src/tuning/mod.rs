//! What a tuner needs to know: the classes that ops fall into, the variants that it may choose among, and an op of
//! each class to try those on.

mod class;
mod specimen;
mod variant;

use twinsor_core::op;

pub use self::class::Class;
pub use self::specimen::Specimen;
pub use self::variant::Variant;

/// An op that may have [`Variant`]s. One that has none keeps the defaults.
pub trait Tunable {
    /// The ops that are likely to be quickest with the same variant as this one.
    fn class(&self) -> Option<Class> {
        None
    }

    /// What stands for it in trials.
    fn specimen(&self) -> Option<Specimen> {
        None
    }
}

macro_rules! tunable {
    ($($op:ident: $name:ident),*; not $($other:ident),*) => {
        $(impl Tunable for op::$op {
            fn class(&self) -> Option<Class> {
                Some(Class::$name(self))
            }

            fn specimen(&self) -> Option<Specimen> {
                Some(Specimen::$name(self))
            }
        })*
        $(impl Tunable for op::$other {})*
    };
}

tunable! {
    Matmul: matmul, Conv: conv, Attention: attention, Reduce: reduce;
    not Map, MapBatch, MapReduce, Scan, Sort, Gather, Scatter, Softmax, Normalize, Fft, SparseProduct, Factor
}
