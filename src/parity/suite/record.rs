//! What the catalogue says of an op.
//!
//! A sample is a recipe for inputs and a function of them, so it can be run again on any device, in
//! any dtype, and on inputs that have been nudged.

use twinsor_core::error;

use super::arrangement::Arrangement;
use super::data::Input;
use crate::{DType, Result, Tensor};
use twinsor_twin::tolerance::Tolerance;

/// A [`Sample`], written `x = input, y = input => call`. The call owns its inputs, and may use `?`.
/// Variables listed after a `;` are shown with their values when the sample differs.
macro_rules! sample {
    ($($name:ident = $input:expr),+ => $call:expr $(; $($setting:ident),+)?) => {
        $crate::parity::suite::record::Sample::new(
            [$($input.named(stringify!($name))),+],
            [stringify!($call).to_owned()
                $($(, format!("{} = {:?}", stringify!($setting), $setting))+)?].join(", "),
            Box::new(move |#[allow(unused_mut)] [$(mut $name),+]| {
                $crate::parity::suite::record::Outputs::list($call)
            }),
        )
    };
}

const BRIEF: &[Arrangement] = &[Arrangement::Contiguous, Arrangement::Mixed];

/// An op with its samples.
pub struct Record {
    pub name: &'static str,
    /// The dtypes that its samples are crossed with. The first is the op's usual one.
    pub dtypes: &'static [DType],
    pub tolerance: Tolerance,
    pub samples: Vec<Sample>,
}

/// The record of the op `name`.
pub fn op(
    name: &'static str,
    dtypes: &'static [DType],
    tolerance: Tolerance,
    samples: impl IntoIterator<Item = Sample>,
) -> Record {
    Record { name, dtypes, tolerance, samples: samples.into_iter().collect() }
}

/// The record of an op that is composed of others, whose own records cover the dtypes.
pub fn composed(name: &'static str, tolerance: Tolerance, sample: Sample) -> Record {
    op(name, &[DType::F32], tolerance, [sample])
}

impl Record {
    /// With more samples.
    pub fn and(mut self, samples: impl IntoIterator<Item = Sample>) -> Self {
        self.samples.extend(samples);
        self
    }

    /// Keeps the samples whose inputs have at most `elements` each, in one dtype and at most two
    /// arrangements.
    pub fn thin_out(&mut self, elements: usize) {
        let is_small = |input: &Input| input.shape.iter().product::<usize>() <= elements;
        self.samples.retain(|sample| sample.inputs.iter().all(is_small));
        for sample in &mut self.samples {
            sample.dtypes = match sample.dtypes {
                Dtypes::These(dtypes) => Dtypes::These(&dtypes[..1]),
                _ => Dtypes::Usual,
            };
            if sample.arrangements == Arrangement::ALL {
                sample.arrangements = BRIEF;
            }
        }
    }
}

type Call<Inputs> = Box<dyn Fn(Inputs) -> Result<Vec<Tensor>> + Send + Sync>;

/// One call of an op. Unless it says otherwise, it runs in each of the record's dtypes, and in
/// every arrangement.
pub struct Sample {
    pub inputs: Vec<Input>,
    /// The call as it is written.
    pub text: String,
    pub call: Call<Vec<Tensor>>,
    pub arrangements: &'static [Arrangement],
    /// Part of the error that the call must give.
    pub refusal: Option<&'static str>,
    pub tolerance: Option<Tolerance>,
    dtypes: Dtypes,
}

enum Dtypes {
    All,
    Usual,
    These(&'static [DType]),
}

impl Sample {
    pub fn new<const N: usize>(inputs: [Input; N], text: String, call: Call<[Tensor; N]>) -> Self {
        let counted = |_| error!(Argument, "the sample takes {N} tensors");
        Self {
            inputs: inputs.into(),
            text,
            call: Box::new(move |tensors| call(tensors.try_into().map_err(counted)?)),
            arrangements: Arrangement::ALL,
            refusal: None,
            tolerance: None,
            dtypes: Dtypes::All,
        }
    }

    /// In these dtypes, whatever the record's are.
    pub fn only(self, dtypes: &'static [DType]) -> Self {
        Self { dtypes: Dtypes::These(dtypes), ..self }
    }

    /// Contiguous, and in one mix of other arrangements: for what adds no addressing of its own.
    pub fn briefly(self) -> Self {
        Self { arrangements: BRIEF, ..self }
    }

    /// [Briefly](Self::briefly), and in the op's usual dtype: for a size at some kernel's edge.
    pub fn edge(self) -> Self {
        Self { dtypes: Dtypes::Usual, ..self.briefly() }
    }

    /// In the op's usual dtype, with each input as it is [pinned](Input::pinned), or contiguous.
    pub fn once(self) -> Self {
        Self { dtypes: Dtypes::Usual, arrangements: &[Arrangement::Contiguous], ..self }
    }

    /// With a tolerance of its own.
    pub fn within(self, tolerance: Tolerance) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// A call that must fail, with `cause` in its error.
    pub fn refused(self, cause: &'static str) -> Self {
        Self { refusal: Some(cause), ..self.once() }
    }

    /// The dtypes that it runs in, as a sample of `record`.
    pub fn dtypes(&self, record: &Record) -> &'static [DType] {
        match self.dtypes {
            Dtypes::All => record.dtypes,
            Dtypes::Usual => &record.dtypes[..1],
            Dtypes::These(dtypes) => dtypes,
        }
    }
}

/// What an op may return.
pub trait Outputs {
    fn list(self) -> Result<Vec<Tensor>>;
}

impl Outputs for Tensor {
    fn list(self) -> Result<Vec<Tensor>> {
        Ok(vec![self])
    }
}

impl Outputs for (Tensor, Tensor) {
    fn list(self) -> Result<Vec<Tensor>> {
        Ok(vec![self.0, self.1])
    }
}

impl<const N: usize> Outputs for [Tensor; N] {
    fn list(self) -> Result<Vec<Tensor>> {
        Ok(self.into())
    }
}

impl Outputs for Vec<Tensor> {
    fn list(self) -> Result<Vec<Tensor>> {
        Ok(self)
    }
}

impl<T: Outputs> Outputs for Result<T> {
    fn list(self) -> Result<Vec<Tensor>> {
        self?.list()
    }
}
