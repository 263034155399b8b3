//! Tuning files, one for each device, driver and setting that changes the kernels.
//!
//! One is lines of text: [`HEADER`], what it is for, `class = variant` for each class that has been tuned, and a
//! checksum. It only ever saves time, so a file that is damaged, of another version or for something else counts as
//! empty. Files appear by renaming, so a tuner may be stopped at any moment.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fs, io};

use twinsor_core::device::{DeviceInfo, Options};
use twinsor_core::{Result, error};

use crate::cache::hash;

const HEADER: &str = "twinsor tuning 1";
/// A larger file is not one of ours.
const MOST_BYTES: u64 = 16 << 20;

/// The name of each class's variant. Names that this version does not know are kept.
pub type Choices = BTreeMap<String, String>;

pub struct TuningFile {
    pub path: PathBuf,
    /// The lines before the choices.
    heading: String,
}

impl TuningFile {
    pub fn new(folder: &Path, info: &DeviceInfo, options: &Options) -> Self {
        let (kernels, tf32) = (format!("{:?}", options.kernels).to_lowercase(), options.tf32);
        let profile = options.gpu_profile.as_deref().unwrap_or("own");
        let [platform, name, driver] =
            [&info.platform, &info.name, &info.driver].map(|text| text.replace(['\r', '\n'], " "));
        let purpose = format!(
            "platform: {platform}\ndevice: {name}\ndriver: {driver}\nkernels: {kernels}\nprofile: {profile}\ntf32: {tf32}\n"
        );
        let words = name
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let stem = words.take(6).collect::<Vec<_>>().join("-").to_lowercase();
        let path = folder.join(format!("{stem:.64}-{:08x}.txt", hash([purpose.as_bytes()]) as u32));
        Self { path, heading: format!("{HEADER}\n{purpose}") }
    }

    pub fn load(&self) -> Choices {
        let Ok(about) = fs::metadata(&self.path) else { return Choices::new() };
        let text = (about.len() <= MOST_BYTES).then(|| fs::read_to_string(&self.path).ok());
        self.parse(&text.flatten().unwrap_or_default()).unwrap_or_else(|| {
            tracing::warn!(path = ?self.path, "a tuning file is damaged or for something else, and is ignored");
            Choices::new()
        })
    }

    /// Adds one choice to those that the file has now.
    pub fn add(&self, class: &str, variant: &str) -> Result<()> {
        let mut choices = self.load();
        choices.insert(class.into(), variant.into());
        let draft =
            self.path.with_extension(format!("{:016x}.tmp", RandomState::new().hash_one(class)));
        let write = || -> io::Result<()> {
            self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&draft, self.text(&choices))?;
            fs::rename(&draft, &self.path)
        };
        write().map_err(|cause| {
            let _ = fs::remove_file(&draft);
            error!(Io, "cannot save {}: {cause}", self.path.display())
        })
    }

    fn text(&self, choices: &Choices) -> String {
        let lines = choices.iter().map(|(class, variant)| format!("{class} = {variant}\n"));
        let body = lines.fold(self.heading.clone(), |body, line| body + &line);
        format!("{body}checksum: {:016x}\n", hash([body.as_bytes()]) as u64)
    }

    /// A file may have been through an editor or Git, which change the ends of lines and may add a byte order mark.
    fn parse(&self, text: &str) -> Option<Choices> {
        let lines = || text.trim_start_matches('\u{feff}').trim_end().lines();
        let pairs =
            lines().skip(self.heading.lines().count()).filter_map(|line| line.split_once(" = "));
        let choices = pairs.map(|(class, variant)| (class.into(), variant.into())).collect();
        lines().eq(self.text(&choices).lines()).then_some(choices)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 1 was first written.
    const STORED: &str = "twinsor tuning 1
platform: ARM Platform
device: Mali-G78 r1p1
driver: 3.0 (OpenCL 3.0 v1.r43p0)
kernels: auto
profile: own
tf32: false
conv f32 b1 g1 c64 f64 p4096 t9 s1 d1 i1 = winograd-registers-8x4
matmul f32 b1 m128 k512 n512 lk4 rk4 = usual
checksum: 70edaaf13ca4150c
";

    fn file(folder: &Path, driver: &str) -> TuningFile {
        let mut info = DeviceInfo::default();
        (info.platform, info.name, info.driver) =
            ("ARM Platform".into(), "Mali-G78 r1p1".into(), driver.into());
        TuningFile::new(folder, &info, &Options::default())
    }

    #[test]
    fn only_a_whole_file_for_the_same_driver_is_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, other] = ["3.0 (OpenCL 3.0 v1.r43p0)", "3.0 (OpenCL 3.0 v1.r44p0)"]
            .map(|it| file(folder.path(), it));
        ours.add("matmul f32 b1 m128 k512 n512 lk4 rk4", "usual").unwrap();
        ours.add("conv f32 b1 g1 c64 f64 p4096 t9 s1 d1 i1", "winograd-registers-8x4").unwrap();
        assert_eq!(fs::read_to_string(&ours.path).unwrap(), STORED);
        assert_eq!(ours.path.file_name().unwrap(), "mali-g78-r1p1-38c81fe5.txt");
        assert_eq!(ours.load().len(), 2);
        assert_eq!(
            ours.parse(&format!("\u{feff}{}", STORED.replace('\n', "\r\n"))),
            Some(ours.load())
        );

        fs::write(&other.path, STORED).unwrap();
        assert!(other.load().is_empty());
        for position in 0..STORED.len() - 1 {
            let mut garbled = STORED.as_bytes().to_vec();
            garbled[position] ^= 1;
            for damaged in [&STORED.as_bytes()[..position], &garbled] {
                fs::write(&ours.path, damaged).unwrap();
                assert!(ours.load().is_empty(), "damage at byte {position}");
            }
        }
    }
}
