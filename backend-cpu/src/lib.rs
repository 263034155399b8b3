//! The reference backend of Twinsor, and the device that is always there.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! It is written to be plainly right rather than fast: every value is an f64 or an i64 from its
//! load to its rounding, sums are kept in f64, and there is no `unsafe`. Ops run before they
//! return.

mod attention;
mod conv;
mod distances;
mod elementwise;
mod factor;
mod fft;
mod indexing;
mod lanes;
mod matmul;
mod max_pool;
mod memory;
mod parallel;
mod quantized;
mod reduce;
mod scatter_reduce;
mod search_sorted;
mod sparse_product;
mod weighted_gather;

use twinsor_core::backend::{
    Backend, Call, Elementwise, Indexing, Layers, Numerics, Outcome, Products, Reductions,
};
use twinsor_core::device::{DeviceInfo, DeviceKind};
use twinsor_core::op::{
    Attention, AttentionBackward, Conv, Dequantize, Distances, Factor, Fft, Gather, Map, MapBatch,
    MapReduce, Matmul, MaxPool, Normalize, QuantizedMatmul, Reduce, Rows, Scan, Scatter,
    ScatterReduce, SearchSorted, Softmax, Sort, SparseProduct, WeightedGather,
};
use twinsor_core::{DType, Result};

/// The host's processor, without a driver.
pub struct Cpu {
    info: DeviceInfo,
}

impl Default for Cpu {
    fn default() -> Self {
        let mut info = DeviceInfo::default();
        info.spec = "cpu".into();
        info.backend = "cpu";
        info.platform = "Rust".into();
        info.name = "built-in CPU".into();
        info.vendor = "Twinsor".into();
        info.driver = concat!("Twinsor ", env!("CARGO_PKG_VERSION")).into();
        info.kind = DeviceKind::Cpu;
        info.largest_buffer = memory::LARGEST_BUFFER;
        info.unified_memory = true;
        info.compute_units = u32::try_from(twinsor_core::cores()).ok();
        info.max_group_size = 1;
        info.max_group_shape = [1; 3];
        info.dtypes = DType::ALL.to_vec();
        Self { info }
    }
}

impl Backend for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn max_operands(&self) -> usize {
        12
    }
}

/// Runs an op as one launch.
fn launch<T>(run: fn(&T, &Call<'_>) -> Result<()>, op: &T, call: &Call<'_>) -> Result<()> {
    call.counters().launched();
    run(op, call)
}

impl Elementwise for Cpu {
    fn map(&self, op: &Map, call: &Call<'_>) -> Result<()> {
        launch(elementwise::map, op, call)
    }

    fn map_batch(&self, op: &MapBatch, call: &Call<'_>) -> Result<Outcome> {
        call.counters().launched();
        op.maps.iter().try_for_each(|map| elementwise::map(map, call)).map(|()| Outcome::Enqueued)
    }

    fn fits_one_launch(&self, _: &[Map]) -> bool {
        true
    }
}

impl Reductions for Cpu {
    fn reduce(&self, op: &Reduce, call: &Call<'_>) -> Result<()> {
        launch(reduce::reduce, op, call)
    }

    fn scan(&self, op: &Scan, call: &Call<'_>) -> Result<()> {
        launch(lanes::scan, op, call)
    }

    fn sort(&self, op: &Sort, call: &Call<'_>) -> Result<()> {
        launch(lanes::sort, op, call)
    }

    fn map_reduce(&self, op: &MapReduce, call: &Call<'_>) -> Result<Outcome> {
        if op.length() > reduce::LONGEST_ROW {
            return Ok(Outcome::Declined);
        }
        launch(reduce::map_reduce, op, call).map(|()| Outcome::Enqueued)
    }

    fn takes_whole_rows(&self, rows: Rows) -> bool {
        rows.length <= reduce::LONGEST_ROW
    }
}

impl Indexing for Cpu {
    fn gather(&self, op: &Gather, call: &Call<'_>) -> Result<()> {
        launch(indexing::gather, op, call)
    }

    fn scatter(&self, op: &Scatter, call: &Call<'_>) -> Result<()> {
        launch(indexing::scatter, op, call)
    }

    fn search_sorted(&self, op: &SearchSorted, call: &Call<'_>) -> Result<Outcome> {
        launch(search_sorted::search_sorted, op, call).map(|()| Outcome::Enqueued)
    }

    fn scatter_reduce(&self, op: &ScatterReduce, call: &Call<'_>) -> Result<Outcome> {
        launch(scatter_reduce::scatter_reduce, op, call).map(|()| Outcome::Enqueued)
    }

    fn weighted_gather(&self, op: &WeightedGather, call: &Call<'_>) -> Result<Outcome> {
        launch(weighted_gather::weighted_gather, op, call).map(|()| Outcome::Enqueued)
    }
}

impl Products for Cpu {
    fn matmul(&self, op: &Matmul, call: &Call<'_>) -> Result<()> {
        launch(matmul::matmul, op, call)
    }
}

impl Layers for Cpu {
    fn softmax(&self, op: &Softmax, call: &Call<'_>) -> Result<Outcome> {
        launch(lanes::softmax, op, call).map(|()| Outcome::Enqueued)
    }

    fn normalize(&self, op: &Normalize, call: &Call<'_>) -> Result<Outcome> {
        launch(lanes::normalize, op, call).map(|()| Outcome::Enqueued)
    }

    fn conv(&self, op: &Conv, call: &Call<'_>) -> Result<Outcome> {
        launch(conv::conv, op, call).map(|()| Outcome::Enqueued)
    }

    fn max_pool(&self, op: &MaxPool, call: &Call<'_>) -> Result<Outcome> {
        launch(max_pool::max_pool, op, call).map(|()| Outcome::Enqueued)
    }

    fn attention(&self, op: &Attention, call: &Call<'_>) -> Result<Outcome> {
        launch(attention::attention, op, call).map(|()| Outcome::Enqueued)
    }

    fn attention_backward(&self, op: &AttentionBackward, call: &Call<'_>) -> Result<Outcome> {
        launch(attention::attention_backward, op, call).map(|()| Outcome::Enqueued)
    }

    fn dequantize(&self, op: &Dequantize, call: &Call<'_>) -> Result<Outcome> {
        launch(quantized::dequantize, op, call).map(|()| Outcome::Enqueued)
    }

    fn quantized_matmul(&self, op: &QuantizedMatmul, call: &Call<'_>) -> Result<Outcome> {
        launch(quantized::matmul, op, call).map(|()| Outcome::Enqueued)
    }
}

impl Numerics for Cpu {
    fn fft(&self, op: &Fft, call: &Call<'_>) -> Result<Outcome> {
        launch(fft::fft, op, call).map(|()| Outcome::Enqueued)
    }

    fn distances(&self, op: &Distances, call: &Call<'_>) -> Result<Outcome> {
        launch(distances::distances, op, call).map(|()| Outcome::Enqueued)
    }

    fn sparse_product(&self, op: &SparseProduct, call: &Call<'_>) -> Result<Outcome> {
        launch(sparse_product::sparse_product, op, call).map(|()| Outcome::Enqueued)
    }

    fn factor(&self, op: &Factor, call: &Call<'_>) -> Result<Outcome> {
        launch(factor::factor, op, call).map(|()| Outcome::Enqueued)
    }
}
