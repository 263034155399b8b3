//! Damaged models give an error or a result, and never a panic.
//!
//! `TWINSOR_FUZZ_ROUNDS` is how many damaged copies of each case are tried, and `TWINSOR_FUZZ_SEED` chooses them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::{env, panic};

use prost::Message;
use twinsor::{DType, Device, Tensor};
use twinsor_onnx::{Model, Result};

use crate::cases;
use crate::proto::{GraphProto, ModelProto};

const HARD: [i64; 14] =
    [0, 1, -1, 2, -2, 3, 5, 8, -9, 1 << 20, (1 << 31) - 1, 1 << 32, i64::MAX, i64::MIN];

struct Rng(DefaultHasher);

impl Rng {
    fn below(&mut self, count: usize) -> usize {
        self.0.write_u8(0);
        self.0.finish() as usize % count.max(1)
    }

    fn pick<'a, T>(&mut self, items: &'a mut [T]) -> Option<&'a mut T> {
        items.get_mut(self.below(items.len()))
    }

    fn hard(&mut self) -> i64 {
        HARD[self.below(HARD.len())]
    }
}

/// Changes what the graph says, and leaves it a protobuf message.
fn damage(graph: &mut GraphProto, others: &[GraphProto], rng: &mut Rng) -> Option<()> {
    let other = &others[rng.below(others.len())].node;
    let other = &other[rng.below(other.len())];
    let mut names = Vec::from_iter(
        graph.node.iter().flat_map(|node| node.input.clone()).chain([String::new()]),
    );
    let node = rng.pick(&mut graph.node)?;
    match rng.below(8) {
        0 => (node.op_type, node.domain) = (other.op_type.clone(), other.domain.clone()),
        1 => node.attribute.extend(other.attribute.clone()),
        2 => *rng.pick(&mut node.input)? = rng.pick(&mut names)?.clone(),
        3 => drop(node.input.pop()),
        4 | 5 => {
            let attribute = rng.pick(&mut node.attribute)?;
            (attribute.i, attribute.f) = (rng.hard(), [0.0, -1.0, 1e30, f32::NAN][rng.below(4)]);
            match &mut attribute.g {
                Some(inner) => damage(inner, others, rng)?,
                None if rng.below(4) == 0 => drop(attribute.ints.pop()),
                None => *rng.pick(&mut attribute.ints)? = rng.hard(),
            }
        }
        6 => drop(node.attribute.pop()),
        _ => {
            let constant = rng.pick(&mut graph.initializer)?;
            let mut bytes = constant.raw_data.to_vec();
            *rng.pick(bytes.as_chunks_mut().0)? = rng.hard().to_le_bytes();
            constant.raw_data = bytes.into();
        }
    }
    Some(())
}

fn damage_input(x: &mut Tensor, rng: &mut Rng) -> Option<()> {
    let axis = rng.below(x.rank());
    *x = match rng.below(4) {
        0 => x.narrow(axis, 0, rng.below(2)).ok()?,
        1 => x.select(axis, 0).ok()?,
        2 => x.to_dtype(DType::ALL[rng.below(DType::ALL.len())]),
        _ => x.full_like(rng.hard()).ok()?,
    };
    Some(())
}

fn run(bytes: Vec<u8>, inputs: &[Tensor], may_loop: bool) -> Result<()> {
    // Large results that are valid would only take time.
    let device = Device::builder("cpu").memory_limit(1 << 20).build()?;
    let model = Model::from_bytes(bytes, &device)?;
    if may_loop {
        return Ok(());
    }
    let outputs = model.run(model.inputs().iter().map(|input| &input.name).zip(inputs))?;
    Ok(outputs.values().try_for_each(Tensor::check)?)
}

#[test]
fn damaged_models_never_panic() {
    let setting =
        |name, default| env::var(name).map_or(default, |text| text.parse::<usize>().unwrap());
    let (rounds, seed, cases) =
        (setting("TWINSOR_FUZZ_ROUNDS", 50), setting("TWINSOR_FUZZ_SEED", 0), cases::own());
    let protos = Vec::from_iter(cases.iter().map(|case| ModelProto::decode(case.model()).unwrap()));
    let graphs = Vec::from_iter(protos.iter().map(|proto| proto.graph.clone().unwrap()));
    let (mut panics, mut results) = (Vec::new(), 0);
    for (case, proto) in cases.iter().zip(&protos) {
        for round in 0..rounds {
            let (mut rng, mut proto) = (Rng(DefaultHasher::new()), proto.clone());
            (seed, &case.name, round).hash(&mut rng.0);
            let (graph, mut inputs) =
                (proto.graph.as_mut().unwrap(), case.tensors(0, "input").unwrap());
            graph.input.iter_mut().for_each(|input| input.r#type = None);
            for _ in 0..1 + rng.below(3) {
                match rng.pick(&mut inputs).filter(|_| rng.below(3) == 0) {
                    Some(input) => damage_input(input, &mut rng),
                    None => damage(graph, &graphs, &mut rng),
                };
            }
            // A loop is free to take 2^63 iterations.
            let may_loop = graph.node.iter().any(|node| node.op_type == "Loop");
            if rng.below(8) == 0 {
                proto.opset_import[0].version = 7 + rng.below(21) as i64;
            }
            let mut bytes = proto.encode_to_vec();
            for _ in 0..rng.below(12).saturating_sub(9) {
                *rng.pick(&mut bytes).unwrap() ^= 1 << rng.below(8);
            }
            match panic::catch_unwind(panic::AssertUnwindSafe(|| run(bytes, &inputs, may_loop))) {
                Ok(outcome) => results += usize::from(outcome.is_ok()),
                Err(_) => panics.push(format!("{} in round {round}", case.name)),
            }
        }
    }
    assert!(panics.is_empty(), "{} panics: {panics:?}", panics.len());
    // Both the errors and the ops behind them were reached.
    let tried = rounds * cases.len();
    assert!(results > tried / 10 && results < tried * 9 / 10, "{results} of {tried} ran");
}
