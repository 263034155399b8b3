//! BERT's query, key and value.

use twinsor::Result;
use twinsor::nn::{Init, Linear, Module, StateHook, StoredState, Visitor};

use crate::projections::Projections;

const NAMES: [&str; 3] = ["query", "key", "value"];

#[derive(Clone, Debug)]
pub(super) struct QueryKeyValue(pub Projections);

impl QueryKeyValue {
    pub fn new(width: usize, init: &Init) -> Result<Self> {
        let square = || Linear::new(width, width, init);
        Ok(Self(Projections::new(NAMES, [square()?, square()?, square()?])))
    }
}

impl Module for QueryKeyValue {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.hook(SplitFused).part("", &self.0);
    }
}

/// Opens the files of release 0.1, which stored the fused layer.
struct SplitFused;

impl StateHook for SplitFused {
    fn before_load(&self, stored: &mut StoredState<'_, '_>) -> Result<()> {
        ["weight", "bias"].into_iter().try_for_each(|kind| {
            let [query, key, value] = NAMES.map(|name| format!("{name}.{kind}"));
            stored.split(&format!("query_key_value.{kind}"), &[&query, &key, &value])
        })
    }
}
