//! Writing models.

use prost::Message;
use twinsor::Device;
use twinsor_onnx::{Model, Result};

use crate::proto::*;

pub const FLOAT: i32 = 1;
pub const INT64: i32 = 7;

/// From `outputs = Op inputs`, with a domain in front of the op if it has one. It is named after its first output.
pub fn node(text: &str) -> NodeProto {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let words = |text: &str| Vec::from_iter(text.split(' ').map(String::from));
    let (output, mut input) = (words(outputs), words(call));
    let op = input.remove(0);
    let (domain, op_type) = op.rsplit_once('.').unwrap_or(("", &op));
    let name = format!("of_{}", output[0]);
    NodeProto {
        name,
        op_type: op_type.into(),
        domain: domain.into(),
        input,
        output,
        ..Default::default()
    }
}

impl NodeProto {
    fn with(mut self, name: &str, r#type: i32, value: AttributeProto) -> Self {
        self.attribute.push(AttributeProto { name: name.into(), r#type, ..value });
        self
    }

    pub fn int(self, name: &str, i: i64) -> Self {
        self.with(name, attribute_type::INT, AttributeProto { i, ..Default::default() })
    }

    pub fn float(self, name: &str, f: f32) -> Self {
        self.with(name, attribute_type::FLOAT, AttributeProto { f, ..Default::default() })
    }

    pub fn ints(self, name: &str, ints: &[i64]) -> Self {
        self.with(
            name,
            attribute_type::INTS,
            AttributeProto { ints: ints.into(), ..Default::default() },
        )
    }

    pub fn graph(self, name: &str, graph: GraphProto) -> Self {
        self.with(
            name,
            attribute_type::GRAPH,
            AttributeProto { g: Some(graph.into()), ..Default::default() },
        )
    }
}

pub fn integers(name: &str, dims: &[i64], values: &[i64]) -> TensorProto {
    TensorProto {
        name: name.into(),
        dims: dims.into(),
        data_type: INT64,
        int64_data: values.into(),
        ..Default::default()
    }
}

pub fn floats(name: &str, dims: &[i64], values: &[f32]) -> TensorProto {
    TensorProto {
        name: name.into(),
        dims: dims.into(),
        data_type: FLOAT,
        float_data: values.into(),
        ..Default::default()
    }
}

/// One whose inputs and outputs have these names, and no declared types.
pub fn graph(
    inputs: &str,
    nodes: impl IntoIterator<Item = NodeProto>,
    outputs: &str,
) -> GraphProto {
    let values = |names: &str| {
        names
            .split_whitespace()
            .map(|name| ValueInfoProto { name: name.into(), r#type: None })
            .collect()
    };
    GraphProto {
        input: values(inputs),
        node: nodes.into_iter().collect(),
        output: values(outputs),
        ..Default::default()
    }
}

impl GraphProto {
    pub fn holding(mut self, constant: TensorProto) -> Self {
        self.initializer.push(constant);
        self
    }

    /// Declares the first input. A negative size is named `batch`.
    pub fn taking(mut self, elem_type: i32, sizes: &[i64]) -> Self {
        let dim = |&size: &i64| DimensionProto {
            dim_value: (size >= 0).then_some(size),
            dim_param: "batch".into(),
        };
        let shape = Some(TensorShapeProto { dim: sizes.iter().map(dim).collect() });
        let tensor_type = Some(TensorTypeProto { elem_type, shape });
        self.input[0].r#type = Some(TypeProto { tensor_type, ..Default::default() });
        self
    }

    pub fn model(self) -> ModelProto {
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 21 }];
        ModelProto { graph: Some(self), opset_import, ..Default::default() }
    }

    pub fn load(self, device: &Device) -> Result<Model> {
        self.model().load(device)
    }
}

impl ModelProto {
    pub fn load(&self, device: &Device) -> Result<Model> {
        Model::from_bytes(self.encode_to_vec(), device)
    }
}
