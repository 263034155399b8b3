//! What a twin has checked so far.

use std::fmt;

use twinsor_core::Site;
use twinsor_core::op::Op;

use crate::disagreement::Disagreement;
use crate::judge::{Against, Judgement};
use twinsor_core::DType;

/// What a twin has checked so far. It prints as a table, and then the disagreements.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// In the order that each first ran.
    pub tallies: Vec<Tally>,
}

/// The runs of one kind of kernel, in one dtype, for one of the functions that the user called.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tally {
    /// The function, such as `linear`. Of those that were fused, it is the product, or else the last.
    pub op: &'static str,
    /// The kind of kernel, such as `matmul`.
    pub kernel: String,
    /// The dtype of its result.
    pub dtype: DType,
    /// How often it ran.
    pub runs: u64,
    /// The runs that were checked against the reference, because the second device could not do them.
    pub against_reference: u64,
    /// The runs that nothing else could do: those of a user's own kernel with one source.
    pub unchecked: u64,
    /// The runs that differed by more than rounding explains.
    pub disagreements: u64,
    /// The first of those.
    pub first_disagreement: Option<Disagreement>,
    /// The largest difference between two elements, within tolerance or not. It is infinite if one
    /// was NaN.
    pub largest_error: f64,
    /// The same in units in the last place of the larger element. For integers, a unit is 1.
    pub largest_error_in_ulps: f64,
}

impl Summary {
    /// Whether nothing differed by more than rounding explains.
    pub fn agrees(&self) -> bool {
        self.disagreements().next().is_none()
    }

    /// The first disagreement of each tally that has one.
    pub fn disagreements(&self) -> impl Iterator<Item = &Disagreement> {
        self.tallies.iter().filter_map(|tally| tally.first_disagreement.as_ref())
    }

    /// The tally of `op`, which the call at `site` asked for.
    pub(crate) fn tally(&mut self, op: &Op, site: Option<Site>) -> &mut Tally {
        // Only a user's own kernel can be without an output.
        let dtype = op.outputs().first().map_or(DType::U8, |output| output.dtype);
        let (op, kernel) = (site.map_or("", |site| site.op), op.description().name());
        let is_same =
            |tally: &Tally| (tally.op, &tally.kernel, tally.dtype) == (op, &kernel, dtype);
        let index = self.tallies.iter().position(is_same).unwrap_or(self.tallies.len());
        if index == self.tallies.len() {
            self.tallies.push(Tally {
                op,
                kernel,
                dtype,
                runs: 0,
                against_reference: 0,
                unchecked: 0,
                disagreements: 0,
                first_disagreement: None,
                largest_error: 0.0,
                largest_error_in_ulps: 0.0,
            });
        }
        &mut self.tallies[index]
    }
}

impl Tally {
    pub(crate) fn count(&mut self, judgement: &Judgement) {
        self.runs += 1;
        self.against_reference += u64::from(judgement.against == Against::Reference);
        self.unchecked += u64::from(judgement.against == Against::Nothing);
        if let Some(disagreement) = &judgement.disagreement {
            self.disagreements += 1;
            self.first_disagreement.get_or_insert_with(|| disagreement.clone());
        }
        if judgement.largest[0] > self.largest_error {
            [self.largest_error, self.largest_error_in_ulps] = judgement.largest;
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = [
            "op",
            "kernel",
            "dtype",
            "runs",
            "by reference",
            "unchecked",
            "differ",
            "largest error",
        ];
        let mut rows = vec![heading.map(String::from)];
        rows.extend(self.tallies.iter().map(|tally| {
            let error = match (tally.largest_error, tally.largest_error_in_ulps) {
                (0.0, _) => "0".into(),
                (error, ulps) if ulps.is_finite() && tally.dtype.is_float() => {
                    format!("{error:.1e} ({ulps:.0} ulp)")
                }
                (error, _) => error.to_string(),
            };
            [
                tally.op.into(),
                tally.kernel.clone(),
                tally.dtype.to_string(),
                tally.runs.to_string(),
                tally.against_reference.to_string(),
                tally.unchecked.to_string(),
                tally.disagreements.to_string(),
                error,
            ]
        }));
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: [_; 7] = std::array::from_fn(width);
        for row in &rows {
            for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
                if column < 3 {
                    write!(f, "{cell:<width$}  ")
                } else {
                    write!(f, "{cell:>width$}  ")
                }?;
            }
            writeln!(f, "{}", row[7])?;
        }
        self.disagreements().try_for_each(|disagreement| writeln!(f, "\n{disagreement}"))
    }
}
