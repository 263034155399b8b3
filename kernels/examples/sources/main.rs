//! Writes the programs that the benchmark's single ops and numerics take on each [`Profile`], as
//! `FOLDER/PROFILE/ROW-NUMBER-KERNEL.cl`. `scripts/check-kernels` compiles them.

mod recorder;
mod rows;

use std::error::Error;
use std::path::PathBuf;
use std::sync::mpsc;
use std::{env, fs};

use twinsor_core::RawDevice;
use twinsor_core::device::Options;
use twinsor_kernels::Profile;

use self::recorder::Recorder;

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::args_os().nth(1).ok_or("usage: sources FOLDER")?);
    for profile in Profile::ALL {
        let folder = root.join(profile.name);
        fs::create_dir_all(&folder)?;
        let (sender, planned) = mpsc::channel();
        let recorder = Recorder::new(profile.typical.with_extensions(), sender);
        let (device, mut known) = (RawDevice::new(Box::new(recorder), Options::default()), vec![]);
        // These GPUs have no f64.
        let lacks_f64 =
            matches!(profile.name, "intel-xe-lp" | "intel-arc" | "mali" | "adreno" | "apple");
        for (row, run) in rows::ROWS.iter().filter(|(row, _)| !(lacks_f64 && row.ends_with("f64")))
        {
            run(&device)?.storage()?;
            for kernel in planned.try_iter() {
                if !known.contains(&kernel) {
                    let name = format!("{row}-{}-{}.cl", known.len(), kernel.name());
                    fs::write(folder.join(name), kernel.source())?;
                    known.push(kernel);
                }
            }
        }
    }
    Ok(())
}
