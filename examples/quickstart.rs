//! Runs a small network on the best device, and checks its answer on every other backend.
//!
//! ```text
//! cargo run --release --example quickstart
//! ```

use std::error::Error;

use twinsor::{DType, Device, Generator, Result, Tensor, s};

/// How far two backends may be apart. They add in different orders, so they round differently.
const TOLERANCE: f32 = 1e-5;

/// The probabilities that a two-layer network gives to 4 classes, for 256 samples.
fn classify(device: &Device) -> Result<Tensor> {
    // A seed gives the same numbers on every device.
    let generator = Generator::new(42);
    let random =
        |shape: [usize; 2]| Tensor::rand(shape, DType::F32, device, &generator).map(|x| x - 0.5);
    let (samples, first, second) = (random([256, 100])?, random([100, 64])?, random([64, 4])?);

    // The scaling and the tanh run inside the product's kernel.
    let hidden = (samples.matmul(&first)? * 0.5).tanh();
    hidden.matmul(&second)?.softmax(-1)
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::best()?;
    println!("Computing on {device}");
    let probabilities = classify(&device)?;
    probabilities.check()?;
    println!("The first samples' probabilities:\n{}", probabilities.slice(s![..3])?);
    println!("Their classes: {}", probabilities.argmax(-1)?.slice(s![..3])?);

    for backend in ["opencl", "wgpu", "cpu"].into_iter().filter(|&b| b != device.info().backend) {
        let other = match Device::open(backend) {
            Ok(other) => other,
            Err(error) => {
                println!("Not cross-checked on {backend}: {}", error.details().message());
                continue;
            }
        };
        let second_opinion = classify(&other)?.to_device(&device)?;
        let gap: f32 = (&probabilities - second_opinion).abs().amax(..)?.to_scalar()?;
        if gap.is_nan() || gap > TOLERANCE {
            return Err(format!("{other} disagrees with {device} by {gap:.1e}").into());
        }
        println!("Cross-checked on {other}: they agree within {gap:.1e}");
    }
    Ok(())
}
