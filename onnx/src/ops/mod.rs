//! ONNX's ops, as tensor ops. Each family has a table of its own.

mod attention;
mod control;
mod conv;
mod creation;
mod elementwise;
pub mod fused;
mod indexing;
mod loss;
pub mod nbits;
mod norm;
mod pool;
mod products;
mod quantized;
mod recurrent;
pub mod reduce;
mod resize;
mod sequence;
mod shape;
mod signal;
mod vision;
mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

use twinsor::Tensor;

use crate::Result;
use crate::call::Call;
use crate::graph::Node;
use crate::run::Frame;
use crate::value::Value;

const FAMILIES: [&[Op]; 20] = [
    attention::OPS,
    control::OPS,
    conv::OPS,
    creation::OPS,
    elementwise::OPS,
    fused::OPS,
    indexing::OPS,
    loss::OPS,
    nbits::OPS,
    norm::OPS,
    pool::OPS,
    products::OPS,
    quantized::OPS,
    recurrent::OPS,
    reduce::OPS,
    resize::OPS,
    sequence::OPS,
    shape::OPS,
    signal::OPS,
    vision::OPS,
];

pub struct Op {
    /// With its domain and a dot in front, unless that is the default one.
    pub name: &'static str,
    pub run: Run,
    pub folding: Folding,
    /// Whether an integer result may be larger than its inputs' dtype holds.
    pub can_overflow: bool,
}

#[derive(Clone, Copy)]
pub enum Run {
    One(fn(&Call<'_>) -> Result<Tensor>),
    /// It may leave out the last results, if they are not wanted.
    Many(fn(&Call<'_>) -> Result<Vec<Tensor>>),
    /// It takes or gives more than tensors, or passes values on where they are.
    Values(fn(&Call<'_>) -> Result<Vec<Value>>),
    /// It runs subgraphs.
    Control(fn(&Node, &mut Frame<'_>) -> Result<Vec<Value>>),
    /// It stands for the subgraph `unfused`, which runs if it gives `None`.
    Fused(fn(&Call<'_>) -> Result<Option<Tensor>>),
}

/// When an op is computed ahead of the device. An op that folds is lazy, or makes no more than it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Folding {
    Never,
    /// On the host, if its inputs are known.
    Known,
    /// The same, if the counts in its second input are small too. So it need not be lazy.
    SmallCounts,
    /// Also at loading, if its inputs are constants on the device.
    Constants,
    /// Always on the host: it reads only a shape.
    Shape,
}

impl Op {
    const fn new(name: &'static str, run: Run) -> Self {
        Self { name, run, folding: Folding::Never, can_overflow: false }
    }

    const fn folding(self, folding: Folding) -> Self {
        Self { folding, ..self }
    }

    const fn folds(self) -> Self {
        self.folding(Folding::Constants)
    }

    const fn can_overflow(self) -> Self {
        Self { can_overflow: true, ..self }
    }
}

const fn one(name: &'static str, run: fn(&Call<'_>) -> Result<Tensor>) -> Op {
    Op::new(name, Run::One(run))
}

const fn many(name: &'static str, run: fn(&Call<'_>) -> Result<Vec<Tensor>>) -> Op {
    Op::new(name, Run::Many(run))
}

const fn values(name: &'static str, run: fn(&Call<'_>) -> Result<Vec<Value>>) -> Op {
    Op::new(name, Run::Values(run))
}

static BY_NAME: LazyLock<HashMap<&str, &Op>> =
    LazyLock::new(|| FAMILIES.into_iter().flatten().map(|op| (op.name, op)).collect());

/// The op that a model calls `name`.
pub fn find(name: &str) -> Option<&'static Op> {
    BY_NAME.get(name).copied().filter(|op| !matches!(op.run, Run::Fused(_)))
}

/// An op that is in the tables.
pub fn named(name: &'static str) -> &'static Op {
    BY_NAME[name]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::io::{Cursor, Read};

    use prost::Message;

    use super::*;
    use crate::proto::ModelProto;

    /// Those without one right answer, or without a node, have tests of their own.
    #[test]
    fn every_op_has_a_case() {
        let mut untested: BTreeSet<_> =
            BY_NAME.keys().copied().filter(|name| find(name).is_some()).collect();
        let mut archive =
            zip::ZipArchive::new(Cursor::new(include_bytes!("../../tests/cases.zip"))).unwrap();
        for index in 0..archive.len() {
            let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
            if entry.name().unwrap().ends_with(".onnx") {
                entry.read_to_end(&mut bytes).unwrap();
                for node in ModelProto::decode(&*bytes).unwrap().graph.unwrap().node {
                    untested.remove(
                        format!("{}.{}", node.domain, node.op_type).trim_start_matches('.'),
                    );
                }
            }
        }
        untested.retain(|name| !name.starts_with("Random"));
        assert_eq!(Vec::from_iter(untested), ["Bernoulli", "Constant", "Multinomial"]);
    }

    #[test]
    fn no_op_stands_twice() {
        assert_eq!(BY_NAME.len(), FAMILIES.into_iter().flatten().count());
    }
}
