//! Reads an einsum equation against the shapes of its operands.

use std::collections::BTreeMap;
use std::fmt;

use twinsor_core::{Result, bail, ensure};

/// What an axis is called. The order is that of an implicit output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// One of those that `...` stands for, counted from its end: -1 is the last.
    Ellipsis(isize),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ellipsis(_) => f.write_str("an axis of `...`"),
            Self::Letter(letter) => write!(f, "`{letter}`"),
        }
    }
}

/// An equation in which every axis has a label, and every label one size.
pub struct Equation {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    /// An operand may have size 1 instead, which is broadcast.
    pub sizes: BTreeMap<Label, usize>,
}

impl Equation {
    pub fn new(text: &str, shapes: &[&[usize]]) -> Result<Self> {
        let text: String = text.split_whitespace().collect();
        let (left, right) = text.split_once("->").map_or((&*text, None), |(l, r)| (l, Some(r)));
        let (terms, operands) = (left.split(',').count(), shapes.len());
        ensure!(terms == operands, Argument, "`{text}` has {terms} terms for {operands} operands");

        let (mut inputs, mut sizes) = (Vec::new(), BTreeMap::new());
        for (term, shape) in left.split(',').zip(shapes) {
            let letters = term.chars().filter(|&symbol| symbol != '.').count();
            let labels = labels(term, shape.len().saturating_sub(letters))?;
            ensure!(
                labels.len() == shape.len(),
                Shape,
                "`{term}` does not fit the shape {shape:?}"
            );
            for (axis, (&label, &size)) in labels.iter().zip(*shape).enumerate() {
                let twin = labels[..axis].iter().position(|&other| other == label);
                let known = sizes.entry(label).or_insert(size);
                let fits = twin
                    .map_or(size == 1 || *known == 1 || size == *known, |twin| shape[twin] == size);
                ensure!(fits, Shape, "{label} has different sizes in `{text}` of {shapes:?}");
                *known = if size == 1 { *known } else { size };
            }
            inputs.push(labels);
        }

        let uses =
            |label: &Label, among: &[Label]| among.iter().filter(|&other| other == label).count();
        let hidden = |label: &Label| matches!(label, Label::Ellipsis(_));
        let output: Vec<_> = match right {
            Some(term) => labels(term, sizes.keys().filter(|label| hidden(label)).count())?,
            None => {
                let all = inputs.concat();
                sizes
                    .keys()
                    .copied()
                    .filter(|label| hidden(label) || uses(label, &all) == 1)
                    .collect()
            }
        };
        for label in &output {
            ensure!(sizes.contains_key(label), Argument, "{label} is in no operand of `{text}`");
            ensure!(
                uses(label, &output) == 1,
                Argument,
                "{label} is twice in the output of `{text}`"
            );
        }
        Ok(Self { inputs, output, sizes })
    }
}

/// The labels of one term, whose `...`, if it has one, stands for `hidden` axes.
fn labels(term: &str, hidden: usize) -> Result<Vec<Label>> {
    let (before, hidden, after) =
        term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, hidden, after));
    if let Some(symbol) = before.chars().chain(after.chars()).find(|c| !c.is_ascii_alphabetic()) {
        bail!(
            Argument,
            "`{symbol}` cannot stand in `{term}`: a term has letters, and one `...` at most"
        );
    }
    let letters = |part| str::chars(part).map(Label::Letter);
    let ellipsis = (-(hidden as isize)..0).map(Label::Ellipsis);
    Ok(letters(before).chain(ellipsis).chain(letters(after)).collect())
}
