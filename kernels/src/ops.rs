//! Which [`Plan`](crate::Plan) serves each op of a backend, and which ops can be tuned.

use twinsor_core::op;

use crate::{Class, Specimen, Tunable};

/// Implements the op traits of `$backend` by the plans of the same names.
///
/// The backend has two methods: `traits()` gives its [`Traits`](crate::Traits), and `run(plan, op, call)` runs
/// what `plan` makes of `op`, or declines if that is nothing.
#[macro_export]
macro_rules! planned_ops {
    (for $backend:ty) => {
        const _: () = {
            use twinsor_core::backend::{self, Call, Outcome};
            use twinsor_core::{Result, op};
            use $crate::{Plan, planned_ops};

            impl backend::Elementwise for $backend {
                planned_ops!(required map(Map));
                planned_ops!(optional map_batch(MapBatch));

                fn fits_one_launch(&self, maps: &[op::Map]) -> bool {
                    Plan::new(self.traits()).fits_one_launch(maps)
                }
            }

            impl backend::Reductions for $backend {
                planned_ops!(required reduce(Reduce) scan(Scan) sort(Sort));
                planned_ops!(optional map_reduce(MapReduce));

                fn takes_whole_rows(&self, rows: op::Rows) -> bool {
                    self.traits().takes_whole_rows(rows)
                }
            }

            impl backend::Indexing for $backend {
                planned_ops!(required gather(Gather) scatter(Scatter));
                planned_ops!(optional search_sorted(SearchSorted) scatter_reduce(ScatterReduce) weighted_gather(WeightedGather));
            }

            impl backend::Products for $backend {
                planned_ops!(required matmul(Matmul));
            }

            impl backend::Layers for $backend {
                planned_ops!(optional softmax(Softmax) normalize(Normalize) conv(Conv) attention(Attention));
                planned_ops!(optional attention_backward(AttentionBackward));
                planned_ops!(optional dequantize(Dequantize) quantized_matmul(QuantizedMatmul) max_pool(MaxPool));
            }

            impl backend::Numerics for $backend {
                planned_ops!(optional fft(Fft) sparse_product(SparseProduct) factor(Factor) distances(Distances));
            }
        };
    };
    (required $($name:ident($op:ident))*) => {$(
        fn $name(&self, op: &op::$op, call: &Call<'_>) -> Result<()> {
            self.run(Plan::$name, op, call).map(drop)
        }
    )*};
    (optional $($name:ident($op:ident))*) => {$(
        fn $name(&self, op: &op::$op, call: &Call<'_>) -> Result<Outcome> {
            self.run(Plan::$name, op, call)
        }
    )*};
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
    not Map, MapBatch, MapReduce, Scan, Sort, Gather, Scatter, Softmax, Normalize, Fft, SparseProduct, Factor,
    AttentionBackward, Dequantize, QuantizedMatmul, SearchSorted, ScatterReduce, WeightedGather, MaxPool, Distances
}
