//! The Mandelbrot set: a kernel of our own in both languages, coloured with tensor ops.
//!
//! ```sh
//! cargo run --example mandelbrot -- [PICTURE.png [TRACE.json]]
//! ```
//!
//! With `TWINSOR_DEVICE=opencl+wgpu`, the two sources check each other.

use std::error::Error;
use std::path::PathBuf;

use twinsor::{DType, Device, Grid, Kernel, Tensor, args};

const WIDTH: usize = 1200;
const HEIGHT: usize = 900;
const STEPS: u32 = 256;
/// The kernel counts in units of 2⁻¹³, and so many of them lie between two pixels.
const FRACTION: u32 = 13;
const PITCH: i32 = 22;

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let path = paths.next().unwrap_or("mandelbrot.png".into());
    let device = Device::best()?;

    let profiler = device.profile().inspect_err(|why| eprintln!("no profile: {why}"));
    let pixels = colour(&escape_times(&device)?)?.to_vec::<u8>()?;
    if let Ok(profiler) = profiler {
        let profile = profiler.finish()?;
        println!("{profile}");
        paths.next().map_or(Ok(()), |trace| profile.save_trace(trace))?;
    }

    let mut picture = Vec::new();
    let mut encoder = png::Encoder::new(&mut picture, WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    std::fs::write(&path, picture)?;
    println!("wrote {}, after {} download", path.display(), device.stats().downloads);
    Ok(())
}

/// `[HEIGHT, WIDTH]`: the steps that each pixel's orbit takes to escape.
fn escape_times(device: &Device) -> twinsor::Result<Tensor> {
    let escape = Kernel::new("escape")
        .opencl(include_str!("escape.cl"))
        .wgsl(include_str!("escape.wgsl"))
        .define("FRACTION", FRACTION)
        .define("STEPS", STEPS);

    let mut steps = Tensor::zeros([HEIGHT, WIDTH], DType::U32, device)?;
    let size = [WIDTH as u32, HEIGHT as u32];
    let corner = [-(WIDTH as i32) * PITCH * 7 / 10, -(HEIGHT as i32) * PITCH / 2];
    let grid = Grid::new([WIDTH, HEIGHT]).group([8, 8]);
    #[expect(unsafe_code, reason = "OpenCL C is not checked")]
    // SAFETY: a work-item writes its own pixel, if that is within `size`, which is the tensor's.
    unsafe { escape.launch(grid, args![&mut steps, size, corner, PITCH]) }?;
    Ok(steps)
}

/// `[HEIGHT, WIDTH, 3]` of u8: a wave for each channel, and black inside the set.
fn colour(steps: &Tensor) -> twinsor::Result<Tensor> {
    let steps = steps.unsqueeze(-1)?;
    let phases = Tensor::new([3.0f32, 3.6, 4.2], steps.device())?;
    let waves = (steps.sqrt() * 0.7 + phases).cos() * 127.0 + 128.0;
    Ok((waves * steps.lt(STEPS)).to_dtype(DType::U8))
}
