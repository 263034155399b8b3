//! The samples' seeded data.

use std::fmt;

use super::arrangement::Arrangement;
use crate::DType;
use twinsor_twin::host::Host;

/// The recipe for one input of a sample.
#[derive(Clone)]
pub struct Input {
    name: &'static str,
    pub shape: Vec<usize>,
    values: Values,
    dtype: Option<DType>,
    pub pinned: Option<Arrangement>,
}

/// What an input holds. No float is denormal in f32, since a device may read such a one as 0.
#[derive(Clone, Copy, Debug)]
enum Values {
    Any,
    Between(f64, f64),
    Grid,
    Spiked,
    Growing,
    Factors,
    Sorted,
}

macro_rules! recipes {
    ($($(#[$doc:meta])* $name:ident = $values:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(shape: impl AsRef<[usize]>) -> Input {
            Input::new(shape.as_ref(), Values::$values)
        }
    )*};
}

recipes! {
    /// The dtype's hard cases, and then numbers of all sizes. Given [`PAIRS`] elements, a sample's
    /// first two inputs meet in every pair of hard cases.
    any = Any;
    /// Small multiples of a quarter, or small integers, but never 0. Sums of them and of their
    /// products are exact in any order, so one lost or doubled term shows at any length.
    grid = Grid;
    /// A [`grid`], so full of ties, with a few NaNs, infinities, zeros or extreme integers.
    spiked = Spiked;
    /// Of either sign and growing in size, so that a lane's extremes stand near its end.
    growing = Growing;
    /// Values whose products are exact in any order, and neither vanish nor overflow.
    factors = Factors;
    /// Rising in row-major order, with ties, over the range of a [`grid`].
    sorted = Sorted;
}

/// Uniform in `low..high`. Floats use every bit of their precision.
pub fn between(low: impl Into<f64>, high: impl Into<f64>, shape: impl AsRef<[usize]>) -> Input {
    Input::new(shape.as_ref(), Values::Between(low.into(), high.into()))
}

/// Uniform in `-2..2`.
pub fn real(shape: impl AsRef<[usize]>) -> Input {
    between(-2, 2, shape)
}

/// Indices into an axis of `extent`, as i32.
pub fn indices(extent: usize, shape: impl AsRef<[usize]>) -> Input {
    between(0, extent as f64, shape).of(DType::I32)
}

/// Random bools.
pub fn mask(shape: impl AsRef<[usize]>) -> Input {
    between(0, 2, shape).of(DType::Bool)
}

const HARD_CASES: usize = 32;

/// A shape that holds every pair of hard cases, and half as many other elements.
pub const PAIRS: [usize; 2] = [35, 45];

#[rustfmt::skip]
const HARD_REALS: [f64; HARD_CASES] = [
    f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, -2.5, 2.0,
    -2.0, 3.0, -3.0, 0.999, 1.001, 1e-30, -1e-10, 3e-6, 20.0, -20.0, 88.0, -100.0, 229.0, 300.0,
    -129.0, 65504.0, 8_388_609.0, 2_147_483_648.0, -1e10, 1e30,
];

#[rustfmt::skip]
const HARD_INTEGERS: [i64; HARD_CASES] = [
    i64::MIN, i64::MAX, i32::MIN as i64, i32::MAX as i64, u32::MAX as i64, 0, -1, 1, 2, -2, 3, -3,
    7, -7, 8, 31, 32, 33, 63, 64, 127, -128, 229, 255, 256, 2049, 65520, 16_777_217, -16_777_219,
    1 << 32, (1 << 53) + 1, -(1 << 40) - 1,
];

impl Input {
    fn new(shape: &[usize], values: Values) -> Self {
        Self { name: "", shape: shape.into(), values, dtype: None, pinned: None }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Of this dtype, whichever the sample runs in.
    pub fn of(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// In this arrangement, whichever the sample runs in.
    pub fn pinned(self, arrangement: Arrangement) -> Self {
        Self { pinned: Some(arrangement), ..self }
    }

    /// If it holds floats: of the sample's dtype, and without ties or hard cases. Where the recipe
    /// names no range, they come from `domain`.
    #[cfg(test)]
    pub fn smooth(self, domain: (f64, f64)) -> Self {
        let values = match self.values {
            _ if self.dtype.is_some_and(|dtype| !dtype.is_float()) => return self,
            Values::Between(..) | Values::Sorted => self.values,
            _ => Values::Between(domain.0, domain.1),
        };
        Self { values, dtype: None, ..self }
    }

    /// The elements, as input number `place` of a sample that runs in `dtype`.
    pub fn generate(&self, dtype: DType, place: usize) -> Host {
        let (dtype, count) = (self.dtype.unwrap_or(dtype), self.shape.iter().product());
        let seed = (self.shape.iter()).fold(place as u64, |seed, &size| mix(seed) ^ size as u64);
        let draws = (0..count).map(|position| {
            let bits = mix(mix(seed).wrapping_add(position as u64));
            Draw { position, count, place, bits }
        });
        if dtype.is_float() {
            Host::of_reals(dtype, &self.shape, draws.map(|draw| draw.real(self.values)))
        } else {
            let integers = draws.map(|draw| draw.integer(self.values, dtype));
            Host::of_integers(dtype, &self.shape, integers)
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name, self.shape)?;
        self.dtype.map_or(Ok(()), |dtype| write!(f, " of {dtype}"))
    }
}

/// The randomness of one element.
struct Draw {
    position: usize,
    count: usize,
    place: usize,
    bits: u64,
}

impl Draw {
    fn real(&self, values: Values) -> f64 {
        match values {
            Values::Any => match self.hard_case() {
                Some(case) => HARD_REALS[case],
                None => self.sign() as f64 * (self.unit() * 16.0 - 9.0).exp2(),
            },
            Values::Between(low, high) => low + (high - low) * self.unit(),
            Values::Spiked if self.is_one_of(8) => HARD_REALS[self.below(5)],
            Values::Grid | Values::Spiked => self.step() as f64 / 4.0,
            Values::Growing => self.sign() as f64 * (1.0 + self.progress()),
            Values::Factors if self.is_one_of(12) => [-2.0, 0.5][self.below(2)],
            Values::Factors => self.sign() as f64,
            Values::Sorted => (self.progress() * 32.0).floor() / 8.0 - 2.0,
        }
    }

    fn integer(&self, values: Values, dtype: DType) -> i64 {
        let unsigned = dtype.is_integer() && !dtype.is_signed();
        match values {
            Values::Any => match self.hard_case() {
                Some(case) => HARD_INTEGERS[case],
                None => self.bits as i64 >> self.below(64),
            },
            Values::Between(..) => self.real(values).floor() as i64,
            Values::Spiked if self.is_one_of(8) => HARD_INTEGERS[self.below(6)],
            Values::Grid | Values::Spiked if unsigned => self.step().abs(),
            Values::Grid | Values::Spiked => self.step(),
            Values::Growing => self.sign() * self.position as i64,
            Values::Factors => self.bits as i64 | 1,
            Values::Sorted => (self.progress() * 16.0) as i64 - if unsigned { 0 } else { 8 },
        }
    }

    /// Even inputs run through the hard cases, while odd ones hold each for a whole such run.
    fn hard_case(&self) -> Option<usize> {
        let (run, case) = (self.position / HARD_CASES, self.position % HARD_CASES);
        let runs = HARD_CASES.min(self.count * 2 / 3 / HARD_CASES + 1);
        (run < runs).then_some(if self.place.is_multiple_of(2) { case } else { run })
    }

    /// Whether this is among some `few` elements of the input, or of each 16 times as many.
    fn is_one_of(&self, few: usize) -> bool {
        mix(self.bits) as usize % self.count.max(16 * few) < few
    }

    fn below(&self, bound: usize) -> usize {
        (self.bits >> 1) as u32 as usize % bound
    }

    fn sign(&self) -> i64 {
        1 - 2 * (self.bits & 1) as i64
    }

    fn step(&self) -> i64 {
        self.sign() * (1 + self.below(8) as i64)
    }

    fn unit(&self) -> f64 {
        (self.bits >> 11) as f64 / (1u64 << 53) as f64
    }

    fn progress(&self) -> f64 {
        self.position as f64 / self.count as f64
    }
}

/// The output function of SplitMix64, from Steele, Lea and Flood, "Fast splittable pseudorandom
/// number generators". The data owes nothing to the generator that the devices run.
pub fn mix(state: u64) -> u64 {
    let state = state.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let state = (state ^ (state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    state ^ (state >> 31)
}
