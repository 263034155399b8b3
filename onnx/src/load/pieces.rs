//! External data that is read asynchronously, a tensor at a time, before the graph is loaded.

use std::collections::HashMap;

use twinsor::Device;
use twinsor::interop::{ByteSource, read_range};

use super::external::{EXTERNAL, External, locate};
use super::tensors::{Decoder, stored_length};
use crate::Result;
use crate::proto::{GraphProto, ModelProto, NodeProto, TensorProto};
use crate::value::Value;

/// The value of each dense tensor that has external data, by the address of its message.
pub struct Fetched(HashMap<usize, Value>);

impl Fetched {
    /// Reads those of `model` from the `sources` of their names.
    pub async fn new(
        model: &ModelProto,
        sources: &[impl ByteSource],
        device: &Device,
    ) -> Result<Self> {
        let (mut tensors, mut values) = (Vec::new(), HashMap::new());
        model.graph.iter().for_each(|graph| of_graph(graph, &mut tensors));
        model.functions.iter().for_each(|function| of_nodes(&function.node, &mut tensors));
        tensors.retain(|tensor| tensor.data_location == EXTERNAL);
        for tensor in tensors {
            let value = fetch(tensor, sources, device).await;
            let value =
                value.map_err(|error| error.about(format_args!("the tensor `{}`", tensor.name)))?;
            values.insert(address(tensor), value);
        }
        Ok(Self(values))
    }

    pub fn get(&self, tensor: &TensorProto) -> Option<&Value> {
        self.0.get(&address(tensor))
    }
}

fn address(tensor: &TensorProto) -> usize {
    std::ptr::from_ref(tensor).addr()
}

async fn fetch(
    tensor: &TensorProto,
    sources: &[impl ByteSource],
    device: &Device,
) -> Result<Value> {
    let length = stored_length(tensor)?;
    let (location, offset) = locate(&tensor.external_data, length)?;
    let name = location.trim_start_matches("./");
    let Some(source) = sources.iter().find(|source| source.name() == name) else {
        bail!(File, "its external data {location:?} is not among the sources");
    };
    let raw_data = read_range(source, offset, length as u64).await?.into();
    let inline = TensorProto { raw_data, data_location: 0, ..tensor.clone() };
    let value = Decoder { external: External::Absent, device }.dense(&inline)?;
    // Uploads must not pile up on the host.
    device.synchronize_async().await?;
    Ok(value)
}

/// Protobuf's decoder has bounded the depth.
fn of_graph<'a>(graph: &'a GraphProto, tensors: &mut Vec<&'a TensorProto>) {
    tensors.extend(&graph.initializer);
    of_nodes(&graph.node, tensors);
}

fn of_nodes<'a>(nodes: &'a [NodeProto], tensors: &mut Vec<&'a TensorProto>) {
    for attribute in nodes.iter().flat_map(|node| &node.attribute) {
        tensors.extend(attribute.t.as_deref());
        attribute.g.iter().for_each(|graph| of_graph(graph, tensors));
    }
}
