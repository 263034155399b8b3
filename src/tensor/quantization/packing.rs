//! Making a [`QuantizedMatrix`]. The host packs it, some rows at a time on each of its cores.

use std::ops::Range;
use std::sync::Mutex;

use half::f16;
use twinsor_core::blocks::{Packing, quantizer};
use twinsor_core::layout::element_count;
use twinsor_core::raw::QuantizedRows;
use twinsor_core::{Site, bail, ensure, lock, on_threads};

use super::QuantizedMatrix;
use crate::{BlockFormat, DType, Device, Result, Tensor};

/// The weights that a thread packs at a time.
const BATCH: usize = 1 << 20;

/// Fills its second argument with the blocks of some rows, as a file holds them.
pub(crate) type ReadRows<'a> = &'a (dyn Fn(Range<usize>, &mut [u8]) -> Result<()> + Sync);

impl QuantizedMatrix {
    /// Uploads a matrix of `shape` from its `blocks`, row by row, as a GGUF file holds them.
    ///
    /// # Errors
    /// If a row is not a whole number of blocks, the bytes are too few or too many, or the device lacks the memory.
    #[track_caller]
    pub fn from_blocks(
        blocks: &[u8],
        shape: [usize; 2],
        format: BlockFormat,
        device: &Device,
    ) -> Result<Self> {
        let _call = Site::enter("QuantizedMatrix::from_blocks");
        let row = packing(shape, format)?.stored_bytes();
        let (needed, given) = (shape[0] * row, blocks.len());
        ensure!(needed == given, Shape, "{shape:?} in {format} takes {needed} bytes, not {given}");
        Self::pack(shape, format, device, &|rows, bytes| {
            bytes.copy_from_slice(&blocks[rows.start * row..rows.end * row]);
            Ok(())
        })
    }

    /// Rounds a matrix of floats to `Q8_0` or `Q4_0`, as llama.cpp does, and puts it on `device`.
    ///
    /// The host does the rounding, so it is quickest for `weights` that are on [`Device::cpu`].
    ///
    /// # Errors
    /// If the format is another, a row is not a multiple of 32 long, or a weight is not finite or too large for a
    /// scale of f16.
    #[track_caller]
    pub fn quantize(weights: &Tensor, format: BlockFormat, device: &Device) -> Result<Self> {
        let _call = weights.enter("QuantizedMatrix::quantize")?;
        let Some(round) = quantizer(format) else {
            bail!(Unsupported, "only Q8_0 and Q4_0 are made here: `llama-quantize` makes {format}");
        };
        let (&[rows, columns], dtype) = (weights.shape(), weights.dtype()) else {
            bail!(Shape, "needs a matrix, not {:?}", weights.shape());
        };
        ensure!(dtype.is_float(), DType, "needs floats, not {dtype}");
        weights.check()?;
        Self::pack([rows, columns], format, device, &|rows, bytes| {
            let values = weights
                .detach()
                .narrow(0, rows.start, rows.len())?
                .to_dtype(DType::F32)
                .to_vec()?;
            let blocks = bytes.chunks_exact_mut(format.block_bytes());
            for (values, block) in values.chunks_exact(format.block_len()).zip(blocks) {
                round(values, block);
                let scale = f16::from_le_bytes([block[0], block[1]]);
                ensure!(
                    scale.is_finite() && values.iter().all(|value: &f32| value.is_finite()),
                    Argument,
                    "a weight is not finite, or too large for {format}"
                );
            }
            Ok(())
        })
    }

    /// The host holds the packed matrix, and of its blocks only those that are being packed.
    pub(crate) fn pack(
        shape: [usize; 2],
        format: BlockFormat,
        device: &Device,
        read: ReadRows<'_>,
    ) -> Result<Self> {
        let packing = packing(shape, format)?;
        let (packed_row, stored_row) = (packing.planes().end, packing.stored_bytes());
        let bytes = shape[0].saturating_mul(4 * packed_row);
        device.raw().admit(bytes)?;
        let Ok(mut words) = bytemuck::allocation::try_zeroed_vec(bytes / 4) else {
            bail!(OutOfMemory, "the host has no room for {bytes} bytes");
        };
        let (site, each) = (Site::current(), BATCH.div_ceil(shape[1].max(1)));
        let batches = words.chunks_mut((each * packed_row).max(1)).enumerate();
        let (count, batches) = (batches.len(), Mutex::new(batches));
        on_threads(count, &|| {
            let (_call, mut stored) = (Site::resume(site), Vec::new());
            for (number, words) in std::iter::from_fn(|| lock(&batches).next()) {
                let rows = words.len() / packed_row;
                stored.resize(rows * stored_row, 0);
                read(number * each..number * each + rows, &mut stored)?;
                let pairs = stored.chunks_exact(stored_row).zip(words.chunks_exact_mut(packed_row));
                pairs.for_each(|(stored, row)| packing.pack(stored, row));
            }
            Ok(())
        })?;
        QuantizedRows::upload(&words, shape[0], packing, device.raw()).map(Self)
    }
}

fn packing(shape: [usize; 2], format: BlockFormat) -> Result<Packing> {
    let (columns, len) = (shape[1], format.block_len());
    element_count(&shape).and(element_count(&[columns]))?;
    ensure!(
        columns.is_multiple_of(len),
        Shape,
        "the rows of {shape:?} are not whole blocks of {format}, which hold {len} weights"
    );
    Ok(Packing { format, columns })
}
