//! A model as it is run.
//!
//! Names are resolved and functions are inlined. Each value of the model, those of subgraphs too, has a slot of
//! its own, so a subgraph reads the values around it like any others.

use std::collections::BTreeSet;
use std::sync::Mutex;

use twinsor::{Generator, Label};

use crate::ops::Op;
use crate::run::Memo;
use crate::value::Value;
use crate::{Result, ValueInfo};

pub type Slot = usize;

/// The value of each slot, if it is a constant.
#[derive(Default)]
pub struct Constants(pub Vec<Option<Value>>);

impl Constants {
    /// A new slot.
    pub fn add(&mut self, value: Option<Value>) -> Slot {
        self.0.push(value);
        self.0.len() - 1
    }

    pub fn get(&self, slot: Slot) -> Option<&Value> {
        self.0[slot].as_ref()
    }
}

#[derive(Default)]
pub struct Graph {
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// What is declared of each output, if it is a tensor.
    pub declared: Vec<Option<ValueInfo>>,
    pub nodes: Vec<Node>,
    /// The slots that it reads and does not write, as of the last [`find_captures`](Self::find_captures).
    pub captures: Vec<Slot>,
}

impl Graph {
    /// Those of its subgraphs must have been found.
    pub fn find_captures(&mut self) {
        let mut read: BTreeSet<Slot> = self.reads().collect();
        let written = self.nodes.iter().flat_map(Node::writes).chain(self.inputs.iter().copied());
        written.for_each(|slot| _ = read.remove(&slot));
        self.captures = read.into_iter().collect();
    }

    /// The slots that its nodes read and that it gives out, as often as they do.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        self.nodes.iter().flat_map(Node::reads).chain(self.outputs.iter().copied())
    }
}

pub struct Node {
    /// What errors and profiles call it.
    pub name: String,
    pub label: Label,
    pub op: &'static Op,
    /// The version of its domain.
    pub opset: i64,
    /// `None` for an optional one that is left out.
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
    pub attributes: Vec<(String, Attribute)>,
    pub graphs: Vec<(String, Graph)>,
    /// The slots that no later node reads.
    pub last_uses: Vec<Slot>,
    pub memo: Mutex<Memo>,
}

pub enum Attribute {
    Int(i64),
    Float(f64),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
    Tensor(Value),
    /// What a `seed` starts.
    Generator(Generator),
}

macro_rules! getters {
    ($($name:ident -> $type:ty, $kind:literal, $variant:ident($value:ident) => $result:expr;)*) => {$(
        #[doc = concat!("The attribute `name`, which is ", $kind, " if it is there.")]
        pub fn $name(&self, name: &str) -> Result<Option<$type>> {
            match self.attributes.iter().find(|(own, _)| own == name) {
                Some((_, Attribute::$variant($value))) => Ok(Some($result)),
                Some(_) => bail!(Invalid, "the attribute `{name}` must be {}", $kind),
                None => Ok(None),
            }
        }
    )*};
}

impl Node {
    pub fn new(
        name: String,
        op: &'static Op,
        opset: i64,
        inputs: Vec<Option<Slot>>,
        outputs: Vec<Option<Slot>>,
    ) -> Self {
        Self {
            label: Label::new(name.as_str()),
            name,
            op,
            opset,
            inputs,
            outputs,
            attributes: Vec::new(),
            graphs: Vec::new(),
            last_uses: Vec::new(),
            memo: Mutex::default(),
        }
    }

    pub fn with(mut self, name: &str, attribute: Attribute) -> Self {
        self.attributes.push((name.into(), attribute));
        self
    }

    pub fn input_slot(&self, index: usize) -> Option<Slot> {
        *self.inputs.get(index)?
    }

    /// Its one result, if it has just the first.
    pub fn sole_output(&self) -> Option<Slot> {
        self.outputs.first()?.filter(|_| self.writes().count() == 1)
    }

    /// Its inputs, and what its subgraphs capture.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        let captures = self.graphs.iter().flat_map(|(_, graph)| &graph.captures);
        self.inputs.iter().flatten().chain(captures).copied()
    }

    pub fn writes(&self) -> impl Iterator<Item = Slot> {
        self.outputs.iter().flatten().copied()
    }

    /// Whether anything reads the optional output `index`.
    pub fn wants(&self, index: usize) -> bool {
        self.outputs.get(index).is_some_and(Option::is_some)
    }

    getters! {
        int -> i64, "an integer", Int(value) => *value;
        float -> f64, "a float", Float(value) => *value;
        text -> &str, "a string", Text(value) => value;
        ints -> &[i64], "a list of integers", Ints(values) => values;
        floats -> &[f64], "a list of floats", Floats(values) => values;
        texts -> &[String], "a list of strings", Texts(values) => values;
        tensor -> &Value, "a tensor", Tensor(value) => value;
        generator -> &Generator, "a number", Generator(generator) => generator;
    }

    /// An attribute that is 0 by default, as a bool.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int(name)?.is_some_and(|value| value != 0))
    }

    /// A positive attribute. Without a `default`, it must be there.
    pub fn count(&self, name: &str, default: impl Into<Option<i64>>) -> Result<usize> {
        let value = self.int(name)?.or(default.into()).ok_or_else(|| missing(name))?;
        ensure!(
            (1..=i32::MAX.into()).contains(&value),
            Invalid,
            "`{name}` must be from 1 to 2^31 - 1, not {value}"
        );
        Ok(value as usize)
    }

    /// What goes with the string attribute `name` among `choices`. The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.text(name)?;
        let found = choices.iter().find(|(text, _)| given.is_none_or(|given| given == *text));
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let texts = Vec::from_iter(choices.iter().map(|(text, _)| *text)).join(", ");
            error!(
                Invalid,
                "`{name}` is {:?}, and must be one of {texts}",
                given.unwrap_or_default()
            )
        })
    }

    pub fn graph(&self, name: &str) -> Result<&Graph> {
        let found = self.graphs.iter().find(|(own, _)| own == name);
        found.map(|(_, graph)| graph).ok_or_else(|| missing(name))
    }
}

pub fn missing(attribute: &str) -> crate::Error {
    error!(Invalid, "the attribute `{attribute}` is missing")
}
