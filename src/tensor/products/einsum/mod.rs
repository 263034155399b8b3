//! Einstein summation: diagonals and sums of single operands, then one matmul for each pair.

mod equation;

use std::borrow::Borrow;

use twinsor_core::dtype::{summed, widened};
use twinsor_core::{Shape, Site, bail};

use self::equation::{Equation, Label};
use crate::args::check_rank;
use crate::autocast::Autocast;
use crate::tensor::reduction::overflow::{bound_of_products, check_overflow};
use crate::{DType, Result, Tensor};

/// # Einstein summation
impl Tensor {
    /// Multiplies `operands`, owned or borrowed, and sums over the axes that the output leaves out.
    ///
    /// The equation gives each axis a letter, with commas between operands, and after `->` those of
    /// the output. Without `->`, the output has the letters that stand once, in ASCII order. A
    /// letter twice in one operand takes a diagonal, `...` stands for the axes without a letter,
    /// and axes of size 1 broadcast. If anything is summed, the dtype is that of a
    /// [`matmul`](Self::matmul).
    ///
    /// # Errors
    /// If the equation is malformed or does not fit the shapes, or a step needs more than 8 axes.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([[1, 2], [3, 4]], &Device::cpu())?;
    /// assert_eq!(Tensor::einsum("ij,kj->ik", &[&x, &x])?.to_string(), "[[ 5 11]\n [11 25]]");
    /// assert_eq!(Tensor::einsum("...ii", &[&x])?.to_string(), "5");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "tensordot")]
    #[track_caller]
    pub fn einsum(equation: &str, operands: &[impl Borrow<Self>]) -> Result<Self> {
        evaluate(equation, &operands.iter().map(Borrow::borrow).collect::<Vec<_>>())
    }
}

#[track_caller]
fn evaluate(text: &str, operands: &[&Tensor]) -> Result<Tensor> {
    let call = Site::enter("einsum");
    let narrowed =
        Vec::from_iter(operands.iter().map(|operand| Autocast::of(&call).narrow(operand)));
    let operands = &Vec::from_iter(narrowed.iter().map(|operand| &**operand))[..];
    let [first, rest @ ..] = operands else { bail!(Argument, "needs at least one tensor") };
    let _call = first.enter_with("einsum", rest.iter().copied())?;
    let shapes: Vec<_> = operands.iter().map(|operand| operand.shape()).collect();
    let equation = Equation::new(text, &shapes)?;
    let Equation { output, sizes, .. } = &equation;
    let shape: Shape = output.iter().map(|label| sizes[label]).collect();
    check_rank(&shape)?;

    let promoted = rest.iter().map(|operand| operand.dtype()).fold(first.dtype(), DType::promote);
    let is_summed = output.len() < sizes.len();
    let dtype = if is_summed { summed(promoted) } else { promoted };
    let inner = sizes.iter().filter(|(label, _)| !output.contains(label));
    let terms: f64 = inner.map(|(_, &size)| size as f64).product();
    let bound = if is_summed { bound_of_products(operands, terms) } else { 0.0 };
    check_overflow(dtype, bound, first.device(), &|dtype| {
        contract(operands, &equation, dtype)?.reshaped(&shape)
    })
}

/// The result as `dtype`, without its axes of size 1. Integers wrap.
fn contract(operands: &[&Tensor], equation: &Equation, dtype: DType) -> Result<Tensor> {
    let Equation { inputs, output, sizes } = equation;
    // A single product rounds once as it is, and is quickest in its own dtype.
    let working = if operands.len() > 2 { widened(dtype) } else { dtype };
    let term = |(operand, labels): (&&Tensor, _)| Term::new(operand.to_dtype(working), labels);
    let mut terms: Vec<_> =
        operands.iter().zip(inputs.iter().cloned()).map(term).collect::<Result<_>>()?;

    let mut result = terms.remove(0);
    while !terms.is_empty() {
        // The partner that leaves the fewest elements keeps an outer product for last.
        let left_over = |partner: &usize| {
            let kept = labels_outside(&terms, *partner, output);
            let held =
                |label| result.labels.contains(label) || terms[*partner].labels.contains(label);
            let sizes = sizes.iter().filter(|(label, _)| held(label) && kept.contains(label));
            sizes.map(|(_, &size)| size).fold(1, usize::saturating_mul)
        };
        let partner = (0..terms.len()).min_by_key(left_over).unwrap_or(0);
        let kept = labels_outside(&terms, partner, output);
        result = result.times(terms.remove(partner), &kept)?;
    }
    result.summed_to(output)?.ordered(output)?.to_dtype(dtype).checked()
}

/// The labels that the output, or any term but one, still needs.
fn labels_outside(terms: &[Term], except: usize, output: &[Label]) -> Vec<Label> {
    let others = terms.iter().enumerate().filter(|&(place, _)| place != except);
    others.flat_map(|(_, term)| &term.labels).chain(output).copied().collect()
}

/// A tensor with a different label on each axis.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

impl Term {
    /// Takes the diagonals of repeated labels, and drops the axes of size 1: an operand that lacks
    /// a label is constant along it, which is what broadcasting means.
    fn new(tensor: Tensor, labels: Vec<Label>) -> Result<Self> {
        let axes = labels.into_iter().zip(tensor.shape());
        let mut labels: Vec<_> =
            axes.filter(|&(_, &size)| size != 1).map(|(label, _)| label).collect();
        let mut tensor = tensor.squeeze(..)?;
        let repeat = |labels: &[Label]| {
            (0..labels.len())
                .find_map(|b| Some((labels[..b].iter().position(|&a| a == labels[b])?, b)))
        };
        while let Some((a, b)) = repeat(&labels) {
            tensor = tensor.diagonal(0, a, b)?;
            let label = labels.remove(b);
            labels.remove(a);
            labels.push(label);
        }
        Ok(Self { tensor, labels })
    }

    /// The product with `other`, summed over the labels that are not `kept`.
    fn times(self, other: Self, kept: &[Label]) -> Result<Self> {
        let left = self.summed_to(&[kept, &other.labels].concat())?;
        let right = other.summed_to(&[kept, &left.labels].concat())?;
        let (shared, rows): (Vec<_>, Vec<_>) =
            left.labels.iter().partition(|label| right.labels.contains(label));
        let (batch, contracted): (Vec<_>, Vec<_>) =
            shared.iter().partition(|label| kept.contains(label));
        let columns: Vec<_> =
            right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();

        let labels = [&batch[..], &rows, &columns].concat();
        let shape: Shape =
            labels.iter().filter_map(|label| left.size(label).or(right.size(label))).collect();
        check_rank(&shape)?;
        if contracted.is_empty() {
            let singly: Vec<_> = labels.chunks(1).collect();
            let tensor = left.grouped(&singly)? * right.grouped(&singly)?;
            return Ok(Self { tensor, labels });
        }
        // Batch axes stay apart where the rank allows it, because joining them may copy.
        let batches: Vec<_> = batch.chunks(if batch.len() > 6 { 2 } else { 1 }).collect();
        let lhs = left.grouped(&[&batches[..], &[&rows, &contracted]].concat())?;
        let rhs = right.grouped(&[&batches[..], &[&contracted, &columns]].concat())?;
        Ok(Self { tensor: lhs.matmul(&rhs)?.reshaped(&shape)?, labels })
    }

    /// Summed, without rounding, over the labels that are not `kept`.
    fn summed_to(self, kept: &[Label]) -> Result<Self> {
        let Self { mut tensor, mut labels } = self;
        let axes: Vec<_> =
            (0..labels.len()).filter(|&axis| !kept.contains(&labels[axis])).collect();
        if !axes.is_empty() {
            tensor = tensor.to_dtype(widened(tensor.dtype())).wrapping_sum(axes)?;
            labels.retain(|label| kept.contains(label));
        }
        Ok(Self { tensor, labels })
    }

    /// The tensor with one axis for each group of labels. A label that it lacks has size 1.
    fn grouped(&self, groups: &[&[Label]]) -> Result<Tensor> {
        let size = |group: &&[Label]| group.iter().filter_map(|label| self.size(label)).product();
        self.ordered(&groups.concat())?.reshaped(&groups.iter().map(size).collect::<Shape>())
    }

    /// The tensor with its axes in the order that their labels have in `order`.
    fn ordered(&self, order: &[Label]) -> Result<Tensor> {
        self.tensor.permute(order.iter().filter_map(|label| self.axis(label)).collect::<Vec<_>>())
    }

    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn size(&self, label: &Label) -> Option<usize> {
        self.axis(label).map(|axis| self.tensor.shape()[axis])
    }
}
