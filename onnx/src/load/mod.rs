//! From protobuf to a [`Graph`]: names become slots, functions are inlined, and tensors are decoded.

mod external;
mod order;
mod pieces;
mod support;
mod tensors;

use std::collections::{HashMap, HashSet};

use prost::{DecodeError, Message};
use twinsor::{Device, Generator, Tensor};

pub use self::external::{External, Folder};
pub use self::pieces::Fetched;
pub use self::support::NEWEST;
use self::support::{Functions, Opsets};
use self::tensors::Decoder;
pub use self::tensors::decode_tensor;
use crate::graph::{Attribute, Constants, Graph, Node, Slot};
use crate::proto::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, attribute_type,
};
use crate::value::Value;
use crate::{Error, Result, ValueInfo, ops};

/// The most subgraphs and calls of functions within each other.
const DEEPEST: usize = 30;
/// The bytes of nodes that inlining may make beyond the file's own.
const MOST_INLINED: usize = 16 << 20;
/// What a node counts for besides its bytes.
const NODE_BYTES: usize = 64;

pub struct Loaded {
    pub graph: Graph,
    pub constants: Constants,
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
}

/// The error for `bytes` that are no protobuf message of a model.
pub fn undecodable(bytes: &[u8], cause: &DecodeError) -> Error {
    let cause = cause.to_string();
    let what = match bytes {
        _ if bytes.starts_with(b"version https://git-lfs") => {
            "a pointer of Git LFS: fetch the model with `git lfs pull`"
        }
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "an archive or a pickle, as PyTorch saves: export the model to ONNX"
        }
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            "in ONNX Runtime's own format: use the .onnx file that it was made from"
        }
        _ if cause.ends_with("recursion limit reached") => {
            "a model whose subgraphs are nested too deeply"
        }
        _ => "no ONNX model, or one that is cut short or damaged",
    };
    error!(Invalid, "this is {what}")
}

pub fn model(proto: &ModelProto, external: External<'_>, device: &Device) -> Result<Loaded> {
    let Some(main) = &proto.graph else { bail!(Invalid, "this is no ONNX model: it has no graph") };
    let functions = Functions::new(proto);
    let opsets = Opsets::new(&proto.opset_import);
    support::check(main, &opsets, &functions)?;
    let weights: HashSet<&str> = main.initializer_names().collect();
    let inputs = main.input.iter().filter(|input| !weights.contains(&*input.name));
    let inputs = inputs.map(ValueInfo::new).collect::<Result<_>>()?;
    let outputs = main.output.iter().map(ValueInfo::new).collect::<Result<_>>()?;

    let mut loader = Loader {
        functions: &functions,
        decoder: Decoder { external, device },
        constants: Constants::default(),
        unpacked: HashSet::new(),
        room: MOST_INLINED + proto.encoded_len(),
    };
    let outermost = Scope {
        names: HashMap::new(),
        outer: None,
        opsets: &opsets,
        arguments: None,
        caller: "",
        depth: 0,
    };
    let graph = loader.graph(main, &outermost)?;
    Ok(Loaded { graph, constants: loader.constants, inputs, outputs })
}

impl GraphProto {
    fn initializer_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.sparse_initializer.iter().flat_map(|sparse| &sparse.values);
        self.initializer.iter().chain(sparse).map(|tensor| &*tensor.name)
    }
}

/// What the names in a graph or in a function's body mean.
struct Scope<'a> {
    /// `None` for an input of a function that its caller left out.
    names: HashMap<&'a str, Option<Slot>>,
    outer: Option<&'a Scope<'a>>,
    opsets: &'a Opsets<'a>,
    /// In a function, its attributes.
    arguments: Option<&'a HashMap<&'a str, &'a AttributeProto>>,
    /// In a function, the name of the main graph's node that called it.
    caller: &'a str,
    depth: usize,
}

impl<'a> Scope<'a> {
    /// An empty scope within this one.
    fn inner(&'a self) -> Result<Self> {
        ensure!(
            self.depth <= DEEPEST,
            Invalid,
            "subgraphs and functions are nested more than {DEEPEST} deep, or a function calls itself"
        );
        Ok(Self { names: HashMap::new(), outer: Some(self), depth: self.depth + 1, ..*self })
    }

    fn declare(&mut self, name: &'a str, slot: Option<Slot>) -> Result<()> {
        let is_new = name.is_empty() || self.names.insert(name, slot).is_none();
        ensure!(is_new, Invalid, "`{name}` is defined twice");
        Ok(())
    }

    /// The empty name leaves an input or an output out.
    fn slot(&self, name: &str) -> Result<Option<Slot>> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        match scopes.find_map(|scope| scope.names.get(name)) {
            Some(&slot) => Ok(slot),
            None if name.is_empty() => Ok(None),
            None => bail!(Invalid, "`{name}` is never defined"),
        }
    }

    fn slots(&self, names: &[String]) -> Result<Vec<Option<Slot>>> {
        names.iter().map(|name| self.slot(name)).collect()
    }

    /// The attributes of `node` by name, with the function's own in place of references to them.
    fn attributes(
        &self,
        node: &'a NodeProto,
    ) -> impl Iterator<Item = (&'a str, &'a AttributeProto)> {
        node.attribute.iter().filter_map(|attribute| match &*attribute.ref_attr_name {
            "" => Some((&*attribute.name, attribute)),
            referred => Some((&*attribute.name, *self.arguments?.get(referred)?)),
        })
    }
}

struct Loader<'a> {
    functions: &'a Functions<'a>,
    decoder: Decoder<'a>,
    constants: Constants,
    /// The constants that hold integers of under 8 bits as bytes.
    unpacked: HashSet<Slot>,
    /// The bytes of nodes that may still be inlined.
    room: usize,
}

impl Loader<'_> {
    fn graph(&mut self, proto: &GraphProto, outer: &Scope<'_>) -> Result<Graph> {
        let (mut scope, mut graph) = (outer.inner()?, Graph::default());
        let dense = proto.initializer.iter().map(|tensor| (tensor, self.decoder.dense(tensor)));
        let sparse = proto
            .sparse_initializer
            .iter()
            .filter_map(|it| Some((it.values.as_ref()?, self.decoder.sparse(it))));
        for (tensor, value) in dense.chain(sparse) {
            let value =
                value.map_err(|error| error.about(format_args!("the tensor `{}`", tensor.name)))?;
            let slot = self.constants.add(Some(value));
            self.unpacked.extend(tensors::is_packed(tensor).then_some(slot));
            scope.declare(&tensor.name, Some(slot))?;
        }
        let weights: HashSet<&str> = proto.initializer_names().collect();
        for input in proto.input.iter().filter(|input| !weights.contains(&*input.name)) {
            graph.inputs.push(self.constants.add(None));
            scope.declare(&input.name, graph.inputs.last().copied())?;
        }
        self.body(&proto.node, &mut scope, &mut graph.nodes)?;
        for output in &proto.output {
            graph.outputs.push(
                scope
                    .slot(&output.name)?
                    .ok_or_else(|| error!(Invalid, "an output has no name"))?,
            );
            graph.declared.push(ValueInfo::new(output).ok());
        }
        let misused = graph.nodes.iter().find(|node| {
            let reads_packed =
                node.inputs.iter().flatten().any(|slot| self.unpacked.contains(slot));
            reads_packed && !node.op.name.ends_with("DequantizeLinear")
        });
        if let Some(node) = misused {
            bail!(
                Unsupported,
                "{}: only DequantizeLinear takes integers of under 8 bits",
                node.name
            );
        }
        graph.nodes = order::sorted(graph.nodes)?;
        graph.find_captures();
        Ok(graph)
    }

    /// Adds the nodes of a graph or a function, which may stand in any order.
    fn body<'a>(
        &mut self,
        protos: &'a [NodeProto],
        scope: &mut Scope<'a>,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        for name in protos.iter().flat_map(|proto| &proto.output).filter(|name| !name.is_empty()) {
            scope.declare(name, Some(self.constants.add(None)))?;
        }
        for proto in protos {
            let mut name = match (&*proto.name, proto.output.first()) {
                ("", Some(output)) => {
                    format!("{} node that makes `{}`", proto.op_type, output.escape_debug())
                }
                (name, _) => format!("{} node `{}`", proto.op_type, name.escape_debug()),
            };
            if !scope.caller.is_empty() {
                name = format!("{name} of {}", scope.caller);
            }
            match self.functions.called_by(proto, scope.opsets) {
                Some(function) => self.inline(function, proto, &name, scope, nodes)?,
                None => nodes
                    .extend(self.node(proto, &name, scope).map_err(|error| error.about(&name))?),
            }
        }
        Ok(())
    }

    fn inline(
        &mut self,
        function: &FunctionProto,
        call: &NodeProto,
        name: &str,
        scope: &Scope<'_>,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let defaults = function.attribute_proto.iter().map(|default| (&*default.name, default));
        let arguments: HashMap<_, _> = defaults.chain(scope.attributes(call)).collect();
        // Each node may be given the caller's name and any of its attributes.
        let given =
            arguments.values().map(|it| it.encoded_len()).sum::<usize>() + name.len() + NODE_BYTES;
        let bytes =
            function.encoded_len().saturating_add(given.saturating_mul(1 + function.node.len()));
        self.room = self.room.checked_sub(bytes).ok_or_else(|| {
            error!(
                Invalid,
                "the model's functions grow by more than {} MiB when they are inlined",
                MOST_INLINED >> 20
            )
        })?;

        let opsets = Opsets::new(&function.opset_import).or(scope.opsets);
        let caller = if scope.caller.is_empty() { name } else { scope.caller };
        let mut inner = Scope {
            outer: None,
            opsets: &opsets,
            arguments: Some(&arguments),
            caller,
            ..scope.inner()?
        };
        let mut inputs = scope.slots(&call.input)?.into_iter();
        function.input.iter().try_for_each(|name| inner.declare(name, inputs.next().flatten()))?;
        self.body(&function.node, &mut inner, nodes)?;

        let results = inner.slots(&function.output)?;
        for (index, output) in
            scope.slots(&call.output)?.into_iter().enumerate().filter(|(_, it)| it.is_some())
        {
            let Some(&result) = results.get(index) else {
                bail!(Invalid, "{name}: there is no output {index}")
            };
            nodes.push(Node::new(
                name.into(),
                ops::named("Identity"),
                NEWEST,
                vec![result],
                vec![output],
            ));
        }
        Ok(())
    }

    /// A `Constant` makes no node.
    fn node(&mut self, proto: &NodeProto, name: &str, scope: &Scope<'_>) -> Result<Option<Node>> {
        let (op, opset) = support::op_of(proto, scope.opsets).map_err(Error::Unsupported)?;
        let mut node = Node::new(
            name.into(),
            op,
            opset,
            scope.slots(&proto.input)?,
            scope.slots(&proto.output)?,
        );
        for (name, attribute) in scope.attributes(proto) {
            match (attribute.r#type, &attribute.g) {
                (attribute_type::GRAPH, Some(graph)) => {
                    node.graphs.push((name.into(), self.graph(graph, scope)?))
                }
                (attribute_type::TYPE_PROTO, _) => {}
                _ => node.attributes.push((name.into(), self.attribute(name, attribute)?)),
            }
        }
        if op.name != "Constant" {
            return Ok(Some(node));
        }
        let (Some(slot), host) = (node.sole_output(), &Device::cpu()) else {
            bail!(Invalid, "needs one output")
        };
        self.constants.0[slot] = Some(match node.attributes.pop().map(|(_, value)| value) {
            Some(Attribute::Tensor(value)) => value,
            Some(Attribute::Int(value)) => self.decoder.place(Tensor::new(value, host)?)?,
            Some(Attribute::Ints(values)) => self.decoder.place(Tensor::new(values, host)?)?,
            Some(Attribute::Float(value)) => {
                self.decoder.place(Tensor::new(value as f32, host)?)?
            }
            Some(Attribute::Floats(values)) => {
                self.decoder.place(Tensor::new(values, host)?.to_dtype(twinsor::DType::F32))?
            }
            Some(Attribute::Text(_) | Attribute::Texts(_)) => {
                bail!(Unsupported, "strings are not supported")
            }
            Some(Attribute::Generator(_)) | None => bail!(Invalid, "needs a value"),
        });
        let tensors = scope.attributes(proto).filter_map(|(_, attribute)| attribute.t.as_deref());
        self.unpacked.extend(tensors.filter(|tensor| tensors::is_packed(tensor)).map(|_| slot));
        Ok(None)
    }

    fn attribute(&self, name: &str, proto: &AttributeProto) -> Result<Attribute> {
        use attribute_type::*;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let tensor = |value: Option<Result<Value>>| {
            value.unwrap_or_else(|| bail!(Invalid, "`{name}` is empty"))
        };
        Ok(match proto.r#type {
            FLOAT if name == "seed" => {
                Attribute::Generator(Generator::new(proto.f.to_bits().into()))
            }
            INT if name == "seed" => Attribute::Generator(Generator::new(proto.i.cast_unsigned())),
            FLOAT => Attribute::Float(proto.f.into()),
            INT => Attribute::Int(proto.i),
            STRING => Attribute::Text(text(&proto.s)),
            FLOATS => Attribute::Floats(proto.floats.iter().copied().map(f64::from).collect()),
            INTS => Attribute::Ints(proto.ints.clone()),
            STRINGS => Attribute::Texts(proto.strings.iter().map(|bytes| text(bytes)).collect()),
            TENSOR => Attribute::Tensor(tensor(proto.t.as_ref().map(|it| self.decoder.dense(it)))?),
            SPARSE_TENSOR => Attribute::Tensor(tensor(
                proto.sparse_tensor.as_ref().map(|it| self.decoder.sparse(it)),
            )?),
            other => {
                bail!(Unsupported, "the attribute `{name}` is of type {other}, which no op takes")
            }
        })
    }
}
