//! Which op or function a node calls, and whether all of a model's are supported.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::Result;
use crate::ops::{self, Op};
use crate::proto::{FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto};

/// The opsets of the default domain that are implemented.
const OLDEST: i64 = 7;
pub const NEWEST: i64 = 27;

/// The ops that meant something else before [`OLDEST`]. Other ops run in any older opset.
#[rustfmt::skip]
const REDEFINED: &[&str] = &[
    "Add", "And", "BatchNormalization", "Cast", "Concat", "Div", "Dropout", "Equal", "GRU", "Gemm", "GlobalLpPool",
    "Greater", "LSTM", "Less", "LpPool", "Mul", "Or", "PRelu", "Pad", "Pow", "RNN", "Reshape", "Selu", "Split",
    "Sub", "Tile", "Upsample", "Xor",
];

/// The default domain has two names.
fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

/// The version of each domain.
pub struct Opsets<'a>(HashMap<&'a str, i64>);

impl<'a> Opsets<'a> {
    pub fn new(imports: &'a [OperatorSetIdProto]) -> Self {
        Self(imports.iter().map(|import| (domain(&import.domain), import.version)).collect())
    }

    /// With the default domain's version from `outer`, if it has none.
    pub fn or(mut self, outer: &Self) -> Self {
        if let Some(&version) = outer.0.get("") {
            self.0.entry("").or_insert(version);
        }
        self
    }
}

/// A model's local functions, by domain, name and overload.
pub struct Functions<'a>(HashMap<[&'a str; 3], &'a FunctionProto>);

impl<'a> Functions<'a> {
    pub fn new(model: &'a ModelProto) -> Self {
        Self(
            model
                .functions
                .iter()
                .map(|it| ([domain(&it.domain), &it.name, &it.overload], it))
                .collect(),
        )
    }

    /// An op of ours goes before a function of its name.
    pub fn called_by(&self, node: &NodeProto, opsets: &Opsets<'_>) -> Option<&'a FunctionProto> {
        let function = self.0.get(&[domain(&node.domain), &node.op_type, &node.overload]);
        function.copied().filter(|_| op_of(node, opsets).is_err())
    }
}

/// The op of `node` and the version of its domain, or else what to call it in a list of those that are lacking.
pub fn op_of(node: &NodeProto, opsets: &Opsets<'_>) -> Result<(&'static Op, i64), String> {
    let (domain, name) = (domain(&node.domain), &node.op_type);
    if !domain.is_empty() {
        let name = format!("{domain}.{name}");
        return ops::find(&name).map(|op| (op, NEWEST)).ok_or(name);
    }
    let op = ops::find(name).filter(|_| !name.contains('.')).ok_or_else(|| name.clone())?;
    match opsets.0.get(domain) {
        Some(&version @ OLDEST..=NEWEST) => Ok((op, version)),
        Some(&version @ 1..OLDEST) if !REDEFINED.contains(&op.name) => Ok((op, version)),
        Some(version) => {
            Err(format!("opset {version} (convert the model to one from {OLDEST} to {NEWEST})"))
        }
        None => Err("an opset that the model does not state".into()),
    }
}

/// Fails with all the ops that the model uses and we lack.
pub fn check(main: &GraphProto, opsets: &Opsets<'_>, functions: &Functions<'_>) -> Result<()> {
    let (mut lacking, mut seen) = (BTreeSet::new(), HashSet::new());
    let mut bodies = vec![(&main.node, &[][..], None)];
    while let Some((nodes, defaults, imports)) = bodies.pop() {
        let own = imports.map(|imports| Opsets::new(imports).or(opsets));
        let opsets = own.as_ref().unwrap_or(opsets);
        let mut lists = vec![(&nodes[..], defaults)];
        while let Some((nodes, attributes)) = lists.pop() {
            let attributes = nodes.iter().flat_map(|node| &node.attribute).chain(attributes);
            lists.extend(attributes.flat_map(|it| &it.g).map(|graph| (&graph.node[..], &[][..])));
            for node in nodes {
                match functions.called_by(node, opsets) {
                    Some(it) if seen.insert(std::ptr::from_ref(it)) => {
                        bodies.push((&it.node, &it.attribute_proto, Some(&it.opset_import[..])));
                    }
                    Some(_) => {}
                    None => lacking.extend(op_of(node, opsets).err()),
                }
            }
        }
    }
    let list =
        Vec::from_iter(lacking.iter().map(|name| name.escape_debug().to_string())).join(", ");
    ensure!(lacking.is_empty(), Unsupported, "the model needs what is not supported: {list}");
    Ok(())
}
