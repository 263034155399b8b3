//! The core's compositions of convolution, attention and quantized weights, against this backend's direct versions.

use proptest::array::uniform3;
use proptest::prelude::*;
use twinsor_backend_cpu::Cpu;
use twinsor_core::backend::{
    Backend, Buffer, Call, Elementwise, Indexing, Layers, Memory, Numerics, Products, Reductions,
};
use twinsor_core::blocks::{BlockFormat, Packing};
use twinsor_core::device::{DeviceInfo, Options};
use twinsor_core::expr::Binary;
use twinsor_core::op::{ConvGeometry, Gather, Map, Matmul, Reduce, Scan, Scatter, Sort};
use twinsor_core::raw::QuantizedRows;
use twinsor_core::raw::Scoring;
use twinsor_core::{DType, RawDevice, RawTensor, Result};

/// The CPU with only the ops that every backend must have.
struct Minimal(Cpu, DeviceInfo);

macro_rules! forward {
    ($($trait:ident { $($method:ident($($name:ident: $type:ty),*) -> $result:ty;)* })*) => {$(
        impl $trait for Minimal {$(
            fn $method(&self, $($name: $type),*) -> Result<$result> {
                self.0.$method($($name),*)
            }
        )*}
    )*};
}

forward! {
    Memory {
        allocate(bytes: usize) -> Buffer;
        write(buffer: &Buffer, bytes: &[u8]) -> ();
        read(buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> ();
        flush() -> ();
        synchronize() -> ();
    }
    Elementwise { map(op: &Map, call: &Call<'_>) -> (); }
    Reductions {
        reduce(op: &Reduce, call: &Call<'_>) -> ();
        scan(op: &Scan, call: &Call<'_>) -> ();
        sort(op: &Sort, call: &Call<'_>) -> ();
    }
    Indexing {
        gather(op: &Gather, call: &Call<'_>) -> ();
        scatter(op: &Scatter, call: &Call<'_>) -> ();
    }
    Products { matmul(op: &Matmul, call: &Call<'_>) -> (); }
    Layers {}
    Numerics {}
}

impl Backend for Minimal {
    fn info(&self) -> &DeviceInfo {
        &self.1
    }

    fn max_operands(&self) -> usize {
        6
    }
}

fn direct() -> RawDevice {
    RawDevice::new(Box::new(Cpu::default()), Options::default())
}

fn composing(largest_buffer: u64, fusion: bool) -> RawDevice {
    let mut info = Cpu::default().info().clone();
    info.largest_buffer = largest_buffer;
    let options = Options { fusion, poison: true, ..Options::default() };
    RawDevice::new(Box::new(Minimal(Cpu::default(), info)), options)
}

/// Small whole numbers. The bits of `seed` also say which axes are reversed, and which two swapped.
fn numbers(shape: &[usize], seed: u64, dtype: DType, device: &RawDevice) -> Result<RawTensor> {
    let [a, b] = [8, 16].map(|shift| (seed >> shift) as usize % shape.len());
    let mut stored = shape.to_vec();
    stored.swap(a, b);
    let bits = RawTensor::random_bits(seed, 0, &stored, device)?.with(Binary::Shr, 29)?;
    let values = bits.cast(DType::I32)?.with(Binary::Sub, 3)?.cast(dtype)?;
    values.storage()?;
    let reversed = (0..shape.len()).filter(|axis| seed >> axis & 1 == 1);
    Ok(values
        .view(reversed.fold(values.layout().transpose(a, b), |layout, axis| layout.flip(axis))))
}

fn read(tensor: &RawTensor) -> Result<Vec<f32>> {
    tensor.cast(DType::F32)?.to_vec()
}

#[derive(Clone, Debug)]
struct ConvCase {
    /// Batch, groups, channels and filters.
    counts: [usize; 4],
    /// For each axis: the input's, the kernel's and the output's size.
    sizes: [[usize; 3]; 3],
    geometries: [ConvGeometry; 3],
    dtype: DType,
    seed: u64,
}

impl ConvCase {
    /// `relu(conv + bias + residual)`, and the launches that it took.
    fn run(&self, device: &RawDevice) -> Result<(Vec<f32>, u64)> {
        let [batch, groups, channels, filters] = self.counts;
        let spatial = |which: usize| self.sizes.map(|sizes| sizes[which]);
        let tensor = |counts: [usize; 3], sizes: [usize; 3], number: u64| {
            numbers(&[counts, sizes].concat(), self.seed.wrapping_mul(number), self.dtype, device)
        };
        let input = tensor([batch, groups, channels], spatial(0), 1)?;
        let weight = tensor([groups, filters, channels], spatial(1), 3)?;
        let bias = tensor([1, groups, filters], [1; 3], 5)?;
        let residual = tensor([batch, groups, filters], spatial(2), 7)?;

        let before = device.stats().launches;
        let dtype = twinsor_core::dtype::summed(self.dtype);
        let mut result = input.conv(&weight, self.geometries, spatial(2), dtype)?;
        result = result.with(Binary::Add, &bias)?;
        result = result.with(Binary::Add, &residual)?;
        result = result.with(Binary::Max, 0)?;
        result.storage()?;
        let launches = device.stats().launches - before;
        Ok((read(&result)?, launches))
    }

    fn image(counts: [usize; 4], size: usize, taps: usize) -> Self {
        let geometry = ConvGeometry { padding: taps as isize / 2, ..ConvGeometry::PLAIN };
        let sizes = [[1; 3], [size, taps, size], [size, taps, size]];
        Self {
            counts,
            sizes,
            geometries: [ConvGeometry::PLAIN, geometry, geometry],
            dtype: DType::F32,
            seed: 0,
        }
    }
}

fn conv_cases() -> impl Strategy<Value = ConvCase> {
    let geometry = (uniform3(prop_oneof![Just(1), 1..4usize]), -2..5isize).prop_map(
        |([stride, dilation, input_dilation], padding)| ConvGeometry {
            stride,
            dilation,
            input_dilation,
            padding,
        },
    );
    let counts = [1..3usize, 1..3, 1..4, 1..5];
    let dtype = prop::sample::select(&[DType::F32, DType::F16, DType::I8, DType::I64][..]);
    (counts, uniform3([1..6usize, 1..4, 1..5]), uniform3(geometry), dtype, any::<u64>()).prop_map(
        |(counts, sizes, geometries, dtype, seed)| ConvCase {
            counts,
            sizes,
            geometries,
            dtype,
            seed,
        },
    )
}

#[derive(Clone, Debug)]
struct AttentionCase {
    /// Batch, key heads, heads to a key head, queries, keys, depth and width.
    sizes: [usize; 7],
    mask: Option<DType>,
    diagonal: Option<isize>,
    seed: u64,
}

impl AttentionCase {
    fn run(&self, device: &RawDevice) -> Result<Vec<f32>> {
        let [batch, key_heads, group, queries, keys, depth, width] = self.sizes;
        let tensor = |shape: [usize; 4], number: u64| {
            numbers(&shape, self.seed.wrapping_mul(number), DType::F32, device)
        };
        let query = tensor([batch, key_heads * group, queries, depth], 1)?;
        let key = tensor([batch, key_heads, keys, depth], 3)?;
        let value = tensor([batch, key_heads, keys, width], 5)?;
        let mask = self.mask.map(|dtype| {
            let entries = tensor([batch, 1, queries, keys], 7)?;
            let mut mask = entries.with(Binary::Le, 0)?;
            if dtype.is_float() {
                mask = mask.select((&entries).into(), f32::NEG_INFINITY.into())?.cast(dtype)?;
            }
            mask.broadcast(&[batch, key_heads * group, queries, keys])
        });
        let mask = mask.transpose()?;
        let seeds = tensor([batch, key_heads * group, queries, 1], 13)?
            .cast(DType::I32)?
            .cast(DType::U32)?;
        let scoring = Scoring {
            mask: mask.as_ref(),
            seeds: (self.seed % 2 == 1).then_some(&seeds),
            threshold: 5 << 20,
            ..Scoring::new(self.diagonal, 0.3)
        };
        let mut results = vec![query.attention([&key, &value], scoring)?];
        if keys > 0 && depth > 0 {
            let small = |last, number| {
                tensor([batch, key_heads * group, queries, last], number)?
                    .with(Binary::Mul, 1.0 / 64.0)
            };
            let operands = [&key, &value, &small(width, 9)?, &small(1, 11)?];
            results.extend(query.attention_backward(operands, scoring, DType::F32)?);
        }
        Ok(results.iter().map(read).collect::<Result<Vec<_>>>()?.concat())
    }

    fn check(&self, device: &RawDevice) -> Result<()> {
        for (got, want) in self.run(device)?.into_iter().zip(self.run(&direct())?) {
            assert!((got - want).abs() < 1e-5, "{got} is not {want} in {self:?}");
        }
        Ok(())
    }
}

fn attention_cases() -> impl Strategy<Value = AttentionCase> {
    let sizes = [1..3usize, 1..3, 1..4, 1..9, 0..9, 0..4, 1..4];
    let mask = prop::option::of(prop::sample::select(&[DType::Bool, DType::F32, DType::F16][..]));
    (sizes, mask, prop::option::of(-9..9isize), any::<u64>())
        .prop_map(|(sizes, mask, diagonal, seed)| AttentionCase { sizes, mask, diagonal, seed })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(400)
    })]

    #[test]
    fn conv_is_composed_rightly(case in conv_cases(), small: bool, fusion: bool) {
        let device = composing(if small { 1 << 13 } else { 1 << 30 }, fusion);
        prop_assert_eq!(case.run(&device)?.0, case.run(&direct())?.0);
    }

    #[test]
    fn attention_is_composed_rightly(case in attention_cases(), small: bool, fusion: bool) {
        case.check(&composing(if small { 1 << 11 } else { 1 << 30 }, fusion))?;
    }
}

#[test]
fn temporaries_that_no_buffer_could_hold_are_cut_up() -> Result<()> {
    let device = composing(1 << 16, true);
    for counts in [[1, 1, 4, 4], [2, 2, 1, 1]] {
        let case = ConvCase::image(counts, 63, 7);
        assert_eq!(case.run(&device)?.0, case.run(&direct())?.0);
    }
    let sizes = [1, 1, 2, 301, 333, 4, 4];
    AttentionCase { sizes, mask: None, diagonal: Some(32), seed: 0 }.check(&device)
}

#[test]
fn the_epilogue_stays_in_the_product() -> Result<()> {
    let launches = |counts, taps, device| Ok(ConvCase::image(counts, 5, taps).run(&device)?.1);
    assert_eq!(launches([2, 1, 4, 4], 3, direct())?, 1);
    assert_eq!(launches([2, 1, 4, 4], 1, composing(1 << 30, true))?, 1, "only the product");
    assert_eq!(launches([2, 1, 4, 4], 3, composing(1 << 30, true))?, 4, "zeros, input and columns");
    Ok(())
}

#[test]
fn quantized_weights_are_composed_rightly() -> Result<()> {
    for &format in BlockFormat::ALL {
        let (packing, rows) = (Packing { format, columns: 3 * format.block_len() }, 11);
        let (planes, all) = (packing.planes(), rows * packing.planes().end);
        let mut words: Vec<u32> = RawTensor::random_bits(1, 0, &[all], &direct())?.to_vec()?;
        // Factors of 1 and -1 keep the sums exact.
        let factors = words.chunks_mut(planes.end).flat_map(|row| &mut row[planes.factors..]);
        factors.for_each(|word| *word = *word & 0x8000_8000 | 0x3C00_3C00);
        let run = |device: RawDevice| {
            let matrix = QuantizedRows::upload(&words, rows, packing, &device)?;
            let sums = matrix
                .multiply(&numbers(&[2, packing.columns], 5, DType::F16, &device)?, DType::F32)?;
            Result::Ok([
                read(&matrix.dequantize(DType::BF16)?)?,
                read(&sums.with(Binary::Max, 0)?)?,
            ])
        };
        for (largest_buffer, fusion) in [(1 << 30, true), (1 << 16, false)] {
            assert_eq!(run(composing(largest_buffer, fusion))?, run(direct())?, "{format}");
        }
    }
    Ok(())
}
