//! One record for each op, by family.
//!
//! A kernel is specialised by its expression and dtypes, and compiling is most of a check's cost.
//! So an op that a backend implements is crossed with all that changes its code, while one that is
//! composed of those needs few dtypes and layouts. Sizes and layouts cost no compiles, except
//! in products, whose kernels depend on how each operand is stored.

mod attention;
mod binary;
mod blocks;
mod composed;
mod convolution;
mod creation;
mod detection;
mod fft;
mod filters;
mod gradients;
mod images;
mod indexing;
mod linalg;
mod losses;
mod maps;
mod normalize;
mod pooling;
mod products;
mod quantized;
mod reductions;
mod scans;
mod sorting;
mod sparse;
mod unary;
mod views;

use super::Entry;
use super::record::Record;

/// What the families' files are written in.
mod prelude {
    pub use super::super::arrangement::Arrangement::{self, *};
    pub use super::super::data::*;
    pub use super::super::record::{Record, Sample, composed, op};
    pub use crate::DType::{self, *};
    pub use crate::{Keep, Result, Tensor, s};
    pub use twinsor_twin::tolerance::Tolerance::{self, *};

    pub const ALL: &[DType] = &[F32, F16, BF16, F64, I32, U32, I64, U8, I8, Bool];
    pub const NUMBERS: &[DType] = &[F32, F16, BF16, F64, I32, U32, I64, U8, I8];
    pub const FLOATS: &[DType] = &[F32, F16, BF16, F64];
    pub const INTEGERS: &[DType] = &[I32, U32, I64, U8, I8];
    pub const BITS: &[DType] = &[I32, U32, I64, U8, I8, Bool];
    /// One dtype of each width, for ops that only move elements.
    pub const WIDTHS: &[DType] = &[F32, F16, U8, I64];

    /// Lengths around those of vectors, work-groups and blocks.
    pub const LENGTHS: [usize; 24] = [
        1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 63, 64, 65, 255, 256, 257, 1023, 1024, 1025, 4096,
        4097, 8193,
    ];

    /// Shapes, each with an axis: short, medium and very long lanes, few and many of them, along
    /// the first, a middle and the last axis.
    pub fn lanes() -> impl Iterator<Item = (Vec<usize>, i32)> {
        let others: [(&[usize], i32); 13] = [
            (&[1031, 3], 1),
            (&[67, 130], 1),
            (&[2, 20_001], 1),
            (&[140_003], 0),
            (&[1, 70], 0),
            (&[3, 1031], 0),
            (&[64, 256], 0),
            (&[257, 17], 0),
            (&[20_001, 3], 0),
            (&[4099, 33], 0),
            (&[130, 2, 5], 1),
            (&[3, 65, 67], 1),
            (&[2, 5003, 4], 1),
        ];
        let rows = LENGTHS.into_iter().map(|length| (vec![3, length], 1));
        rows.chain(others.map(|(shape, axis)| (shape.into(), axis)))
    }
}

/// Every record, under its entry.
pub fn records() -> Vec<(Entry, Record)> {
    let families = [
        ("views", views::records()),
        ("maps", maps::records()),
        ("creation", creation::records()),
        ("unary", unary::records()),
        ("binary", binary::records()),
        ("composed", composed::records()),
        ("reductions", reductions::records()),
        ("scans", scans::records()),
        ("sorting", sorting::records()),
        ("indexing", indexing::records()),
        ("products", products::records()),
        ("normalize", normalize::records()),
        ("convolution", convolution::records()),
        ("attention", attention::records()),
        ("pooling", pooling::records()),
        ("images", images::records()),
        ("detection", detection::records()),
        ("losses", losses::records()),
        ("quantized", quantized::records()),
        ("blocks", blocks::records()),
        ("gradients", gradients::records()),
        ("fft", fft::records()),
        ("filters", filters::records()),
        ("linalg", linalg::records()),
        ("sparse", sparse::records()),
    ];
    let entries = |(family, records): (_, Vec<Record>)| {
        records.into_iter().map(move |record| (Entry { name: record.name, family }, record))
    };
    families.into_iter().flat_map(entries).collect()
}
