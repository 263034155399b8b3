//! A host that must not block, as in a browser: reads that are begun and finished, bounds checks that
//! settle without a wait, and the labels that say where an error came from.

mod common;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use twinsor_backend_cpu::Cpu;
use twinsor_core::backend::{
    Backend, Buffer, Call, Download, Elementwise, Indexing, Layers, Memory, Numerics, Products,
    Provider, Reductions,
};
use twinsor_core::device::{DeviceInfo, Options};
use twinsor_core::expr::Binary::Add;
use twinsor_core::op::{Gather, Map, Matmul, Reduce, Scan, Scatter, Sort};
use twinsor_core::raw::{Indices, OpenChecks, Reading};
use twinsor_core::{DType, Error, Label, RawDevice, RawTensor, Result, Site};

/// The built-in CPU as a device that is busy until it is told otherwise, and cannot be waited for.
struct Busy(Cpu, Arc<AtomicBool>);

struct Late(Box<dyn Download>, Arc<AtomicBool>);

impl Download for Late {
    fn is_done(&mut self) -> Result<bool> {
        Ok(self.1.load(Relaxed))
    }

    fn finish(self: Box<Self>, bytes: &mut [u8]) -> Result<()> {
        assert!(self.1.load(Relaxed), "the host waits for a download");
        self.0.finish(bytes)
    }
}

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $method(&self, $($name: $type),*) -> Result<$result> {
            self.0.$method($($name),*)
        }
    )*};
}

impl Memory for Busy {
    forward! {
        allocate(bytes: usize) -> Buffer;
        write(buffer: &Buffer, bytes: &[u8]) -> ();
        flush() -> ();
    }

    fn begin_read(
        &self,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<Box<dyn Download>> {
        Ok(Box::new(Late(self.0.begin_read(buffer, offset, bytes)?, self.1.clone())))
    }

    fn read(&self, _: &Buffer, _: usize, _: &mut [u8]) -> Result<()> {
        panic!("the host waits for a read")
    }

    fn synchronize(&self) -> Result<()> {
        panic!("the host waits for the queue")
    }
}

impl Elementwise for Busy {
    forward! { map(op: &Map, call: &Call<'_>) -> (); }
}

impl Reductions for Busy {
    forward! {
        reduce(op: &Reduce, call: &Call<'_>) -> ();
        scan(op: &Scan, call: &Call<'_>) -> ();
        sort(op: &Sort, call: &Call<'_>) -> ();
    }
}

impl Indexing for Busy {
    forward! {
        gather(op: &Gather, call: &Call<'_>) -> ();
        scatter(op: &Scatter, call: &Call<'_>) -> ();
    }
}

impl Products for Busy {
    forward! { matmul(op: &Matmul, call: &Call<'_>) -> (); }
}

impl Layers for Busy {}

impl Numerics for Busy {}

impl Backend for Busy {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn max_operands(&self) -> usize {
        self.0.max_operands()
    }
}

fn options() -> Options {
    Options { runs_ahead: true, ..Options::default() }
}

fn on_each_backend(test: impl Fn(&RawDevice) -> Result<()>) {
    let providers: &[&dyn Provider] = &[
        #[cfg(feature = "opencl")]
        &twinsor_backend_cl::OpenCl,
        #[cfg(feature = "wgpu")]
        &twinsor_backend_wgpu::Wgpu,
    ];
    for target in common::targets() {
        let spec = target.open().info().spec.clone();
        let (name, number) = spec.split_once(':').unwrap_or_default();
        let backend = match providers.iter().find(|provider| provider.name() == name) {
            Some(provider) => provider.open(number.parse().unwrap(), &options()).unwrap(),
            None => Box::new(Cpu::default()),
        };
        test(&RawDevice::new(backend, options())).unwrap_or_else(|error| panic!("{spec}: {error}"));
    }
}

fn uploaded(values: &[i32], device: &RawDevice) -> Result<RawTensor> {
    RawTensor::from_bytes(bytemuck::cast_slice(values), &[values.len()], DType::I32, device)
}

/// Polls until the one element has arrived.
fn arrived(mut reading: Reading) -> Result<i32> {
    while !reading.is_done()? {
        std::thread::yield_now();
    }
    let mut bytes = [0; 4];
    reading.finish(&mut bytes).map(|()| i32::from_ne_bytes(bytes))
}

/// Begins to read the running sums of 600 lookups, which take several rounds of checks. The index of number
/// 300 is out of range. With each sum comes the flag that says whether it depends on that.
fn running_sums(device: &RawDevice) -> Result<Vec<[Reading; 2]>> {
    let (table, mut sum) = (uploaded(&[0, 1], device)?, uploaded(&[0], device)?);
    let mut kept = Vec::new();
    for number in 0..600 {
        let index = uploaded(&[if number == 300 { 2 } else { 1 }], device)?;
        let next = table.gather(0, &index, Indices::Checked)?;
        // Once the failure is known, nothing more can be built on it.
        match sum.with(Add, &next).and_then(|sum| sum.realized()) {
            Err(Error::Index(_)) => {}
            other => sum = other?,
        }
        kept.extend(
            [(299, &sum), (599, &next)].iter().filter(|it| it.0 == number).map(|it| it.1.clone()),
        );
    }
    let begin = |value: &RawTensor| {
        let flag = match OpenChecks::behind(&[value])? {
            Some(checks) => checks.flag()?.cast(DType::I32)?,
            None => uploaded(&[0], device)?,
        };
        Ok([value.begin_read()?, flag.begin_read()?])
    };
    let mut readings = kept.iter().map(begin).collect::<Result<Vec<_>>>()?;
    match begin(&sum) {
        Err(Error::Index(_)) => {}
        other => readings.push(other?),
    }
    Ok(readings)
}

#[test]
fn nothing_waits_for_a_device_that_is_busy() -> Result<()> {
    let is_idle = Arc::new(AtomicBool::new(false));
    let device = RawDevice::new(Box::new(Busy(Cpu::default(), is_idle.clone())), options());
    let mut readings = running_sums(&device)?;
    assert!(readings.iter_mut().flatten().all(|reading| !reading.is_done().unwrap()));

    is_idle.store(true, Relaxed);
    let found: Vec<_> = readings.into_iter().map(|pair| pair.map(|it| arrived(it).ok())).collect();
    assert_eq!(found, [[Some(300), Some(0)], [Some(1), Some(0)], [None, Some(1)]]);
    Ok(())
}

#[test]
fn a_bad_index_costs_only_its_own_results_on_every_backend() {
    on_each_backend(|device| {
        let found = running_sums(device)?.into_iter().map(|pair| pair.map(|it| arrived(it).ok()));
        // A quick device may have told of the failure before the last read could begin.
        let wanted = [[Some(300), Some(0)], [Some(1), Some(0)], [None, Some(1)]];
        let found: Vec<_> = found.collect();
        assert!(found == wanted || found == wanted[..2], "{found:?}");
        Ok(())
    });
}

#[test]
fn a_read_has_the_elements_of_its_beginning() {
    on_each_backend(|device| {
        let bytes = Vec::from_iter((0..9_000_001).map(|i| (i % 251) as u8));
        let mut x = RawTensor::from_bytes(&bytes, &[bytes.len()], DType::U8, device)?;
        let part = |start, len| x.view(x.layout().narrow(0, start, len)).begin_read();
        let readings =
            [(0, 0), (3, 6), (1, 9_000_000)].map(|(start, len)| (start, len, part(start, len)));
        drop(part(0, 64)?);
        x.assign(&|all| Ok(all.clone()), 0.into())?;
        for (start, len, reading) in readings.into_iter().rev() {
            let mut found = vec![0; len];
            reading?.finish(&mut found)?;
            assert!(found == bytes[start..start + len], "{len} bytes from {start}");
        }
        assert!(matches!(x.begin_read()?.finish(&mut [0; 3]), Err(Error::Shape(_))));
        Ok(())
    });
}

#[test]
fn an_error_names_the_label_of_its_op_however_late_it_is_found() -> Result<()> {
    let device = RawDevice::new(Box::new(Cpu::default()), Options::default());
    let table = uploaded(&[0, 1], &device)?;
    let look_up = |index| {
        let _call = Site::enter("gather");
        table.gather(0, &uploaded(&[index], &device)?, Indices::Checked)
    };
    let labelled = Label::new(format!("node `lookup_{}`", 7)).apply(|| look_up(5))?;
    let [labelled, plain] =
        [labelled, look_up(5)?].map(|it| it.to_bytes().unwrap_err().to_string());
    assert!(labelled.contains("(in node `lookup_7`, at tests/running_ahead.rs:"), "{labelled}");
    assert!(plain.contains("(at tests/running_ahead.rs:"), "{plain}");
    Ok(())
}
