//! The steady temperature of a plate with a few heaters and coolers, whose rim is held at zero:
//! Poisson's equation on a grid, solved by conjugate gradients with multigrid, and drawn as a heat map.
//!
//! ```sh
//! cargo run --example poisson -- [PICTURE.png]
//! ```

use std::error::Error;
use std::path::PathBuf;

use twinsor::sparse::{Amg, AmgOptions, Csr, SolveOptions, cg};
use twinsor::{DType, Device, Result, Tensor};

const SIDE: usize = 256;

/// Round patches: the centre from the top left and the radius, in sides of the plate, and the power.
const SOURCES: [[f64; 4]; 4] = [
    [0.30, 0.35, 0.08, 1.0],
    [0.72, 0.70, 0.05, 2.2],
    [0.68, 0.28, 0.06, -1.4],
    [0.28, 0.74, 0.04, -2.0],
];

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).map_or("poisson.png".into(), PathBuf::from);
    let device = Device::best()?;

    let matrix = laplacian(&device)?;
    let multigrid = Amg::new(&matrix, AmgOptions::default())?;
    let options = SolveOptions::default()
        .preconditioner(&multigrid)
        .progress(|now| eprintln!("{:5}  {:.1e}", now.iterations, now.residual));
    let solution = cg(&matrix, &heating(&device)?.flatten(0, 1)?, options)?;
    println!("iterations {}", solution.iterations);
    println!("residual {:e}", solution.residual);

    let pixels = colour(&solution.x)?.to_vec::<u8>()?;
    let side = SIDE as u32;
    image_0_25::save_buffer(&path, &pixels, side, side, image_0_25::ColorType::Rgb8)
        .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}

/// The heat that each point of the grid loses to its four neighbours.
fn laplacian(device: &Device) -> Result<Csr> {
    let (own, beside) = (Tensor::new(2.0f32, device)?, Tensor::new(-1.0f32, device)?);
    let line = Csr::from_diagonals(&[(-1, &beside), (0, &own), (1, &beside)], [SIDE; 2])?;
    let identity = Csr::identity(SIDE, DType::F32, device)?;
    line.kron(&identity)?.add(&identity.kron(&line)?)
}

/// `[SIDE, SIDE]`: the heat that each point is given.
fn heating(device: &Device) -> Result<Tensor> {
    let across = Tensor::linspace(0.0, 1.0, SIDE, DType::F32, device)?;
    let down = across.unsqueeze(1)?;
    let patch = |[x, y, radius, power]: [f64; 4]| {
        ((&across - x).square() + (&down - y).square()).lt(radius * radius).if_else(power, 0.0)
    };
    Ok(SOURCES.map(patch).into_iter().fold(across.zeros_like()?, |sum, patch| sum + patch))
}

/// A last axis of red, green and blue: from blue through white at zero to red, in bands.
fn colour(temperature: &Tensor) -> Result<Tensor> {
    let level = ((temperature / temperature.abs().amax(..)? * 16).round() / 16).unsqueeze(-1)?;
    let warm = Tensor::new([180.0f32, 4.0, 38.0], level.device())?;
    let cold = Tensor::new([40.0f32, 70.0, 190.0], level.device())?;
    let extreme = level.gt(0).if_else(warm, cold);
    Ok((level.abs() * (extreme - 255) + 255).to_dtype(DType::U8))
}
