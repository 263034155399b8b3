//! Fourier transforms, windows and the mel scale. A last axis of 1 holds real numbers, and one of 2 complex ones.

use twinsor::fft::{self, Complex, FftOptions, StftOptions, Symmetry};
use twinsor::{DType, Tensor};

use super::{Op, one};
use crate::Result;
use crate::call::{Call, resolve};

pub const OPS: &[Op] = &[
    one("DFT", dft),
    one("STFT", stft),
    one("HannWindow", |call| window(call, &[0.5, 0.5])),
    one("HammingWindow", |call| window(call, &[25.0 / 46.0, 21.0 / 46.0])),
    one("BlackmanWindow", |call| window(call, &[0.42, 0.5, 0.08])),
    one("MelWeightMatrix", mel_weights),
];

/// The most bands in a mel scale, whose edges the host works out.
const MOST_BANDS: usize = 1 << 16;

/// The real part of the first input, and its imaginary part if it has one.
fn parts(call: &Call<'_>) -> Result<(Tensor, Option<Tensor>)> {
    let x = call.input(0)?;
    ensure!(
        matches!(x.shape(), [.., _, 1 | 2]),
        Invalid,
        "the last axis of {:?} is not 1 or 2",
        x.shape()
    );
    Ok((x.select(-1, 0)?, (x.size(-1)? == 2).then(|| x.select(-1, 1)).transpose()?))
}

fn dft(call: &Call<'_>) -> Result<Tensor> {
    let (real, imag) = parts(call)?;
    let axis = if call.opset < 20 {
        call.int("axis")?.unwrap_or(1)
    } else {
        call.integer(2)?.unwrap_or(-2)
    };
    let axis = resolve(axis, real.rank() + 1)?;
    let length = call.given(1).map(|_| call.length(1)).transpose()?;
    let options = length.into_iter().fold(FftOptions::default(), FftOptions::n);
    let is_real = imag.is_none();
    let signal = Complex::new(&real, &imag.map_or_else(|| real.zeros_like(), Ok)?)?;
    let result = match (call.flag("inverse")?, call.flag("onesided")?) {
        (true, true) => return Ok(fft::irfft(&signal, axis, options)?.unsqueeze(-1)?),
        (true, false) => fft::ifft(&signal, axis, options)?,
        (false, true) if is_real => fft::rfft(&real, axis, options)?,
        (false, true) => bail!(Invalid, "the spectrum of a complex signal has two sides"),
        (false, false) => fft::fft(&signal, axis, options)?,
    };
    Ok(result.to_interleaved()?)
}

fn stft(call: &Call<'_>) -> Result<Tensor> {
    // Some exporters leave the last axis out.
    let (real, imag) =
        if call.shape(0)?.len() == 2 { (call.input(0)?, None) } else { parts(call)? };
    let (window, is_onesided) = (call.optional(2)?, call.int("onesided")? != Some(0));
    ensure!(
        imag.is_none() || !is_onesided,
        Invalid,
        "the spectrum of a complex signal has two sides"
    );
    let length = match (&window, call.given(3)) {
        (_, Some(_)) => call.length(3)?,
        (Some(window), None) => window.numel(),
        (None, None) => real.size(-1)?,
    };
    let options = StftOptions::default()
        .hop_length(call.length(1)?)
        .window(window.as_ref())
        .center(false)
        .onesided(is_onesided);
    let mut spectra = fft::stft(&real, length, options)?;
    if let Some(imag) = imag {
        let other = fft::stft(&imag, length, options)?;
        spectra = Complex::new(&(spectra.real() - other.imag()), &(spectra.imag() + other.real()))?;
    }
    Ok(spectra.map(Tensor::t)?.to_interleaved()?)
}

fn output_dtype(call: &Call<'_>) -> Result<DType> {
    Ok(call.dtype("output_datatype")?.unwrap_or(DType::F32))
}

fn window(call: &Call<'_>, coefficients: &[f64]) -> Result<Tensor> {
    let symmetry =
        if call.int("periodic")? == Some(0) { Symmetry::Symmetric } else { Symmetry::Periodic };
    let dtype = output_dtype(call)?;
    Ok(fft::cosine_window(
        coefficients,
        call.length(0)?,
        symmetry,
        dtype.promote(DType::F32),
        call.device,
    )?
    .to_dtype(dtype))
}

/// `[frequencies, bands]`: triangles between edges that are evenly spaced in mels, and rounded down to a frequency.
fn mel_weights(call: &Call<'_>) -> Result<Tensor> {
    let (bands, length, rate) = (call.length(0)?, call.length(1)?, call.length(2)?);
    ensure!(bands <= MOST_BANDS, Unsupported, "there are at most {MOST_BANDS} bands");
    let mels =
        |index| Result::<_>::Ok(2595.0 * (1.0 + call.real(index)?.unwrap_or(0.0) / 700.0).log10());
    let (low, high) = (mels(3)?, mels(4)?);
    let edge = |number: usize| {
        let hertz = 700.0
            * (10f64.powf((low + (high - low) * number as f64 / (bands + 2) as f64) / 2595.0)
                - 1.0);
        ((length + 1) as f64 * hertz / rate as f64).floor() as f32
    };
    let edges = Tensor::new(Vec::from_iter((0..bands + 2).map(edge)), call.device)?;
    let (left, peak, right) =
        (edges.narrow(0, 0, bands)?, edges.narrow(0, 1, bands)?, edges.narrow(0, 2, bands)?);
    let bin = call.positions(length / 2 + 1, 0, 2)?;
    let slope =
        bin.lt(&peak).if_else((&bin - &left) / (&peak - &left), (&right - &bin) / (&right - &peak));
    Ok(bin.eq(peak).if_else(1, slope.clamp_min(0)).to_dtype(output_dtype(call)?))
}
