//! Runs a part of a test on several ranks: `mpirun` starts the test program again, with that test alone.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, thread};

use tempfile::TempDir;
use twinsor::Tensor;
use twinsor_distributed::World;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const FOLDER: &str = "TWINSOR_TEST_JOB_FOLDER";
const CASE: &str = "TWINSOR_TEST_JOB_CASE";
/// `mpirun` ends a job that hangs after so many seconds, and then exits with `ETIMEDOUT`.
const TIME_LIMIT: &str = "600";
const TIMED_OUT: i32 = 110;

/// Open MPI's variables.
fn settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../one-host.env").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once('='))
}

/// What the ranks of a job are told.
pub struct Task {
    /// The same in all runs of a [`Job`].
    pub folder: PathBuf,
    pub case: String,
}

pub struct Job(TempDir);

impl Job {
    /// In a rank, this runs `work` and exits as a `main` would that returns its result.
    pub fn new(work: impl FnOnce(&World, &Task) -> Result) -> Self {
        let (Some(folder), Ok(case)) = (env::var_os(FOLDER), env::var(CASE)) else {
            return Self(tempfile::tempdir().unwrap());
        };
        let main = || work(&World::init()?, &Task { folder: folder.into(), case });
        process::exit(main().inspect_err(|error| eprintln!("Error: {error}")).is_err().into())
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Runs the job on so many ranks, or with 0 without `mpirun`. It must succeed.
    #[track_caller]
    pub fn passes(&self, ranks: usize, device: &str, case: &str) {
        let (code, printed) = self.run(ranks, device, case);
        assert_eq!(code, Some(0), "{ranks} ranks on {device}, {case}:\n{printed}");
    }

    /// What the job prints. It must end by itself, with a failure.
    #[track_caller]
    pub fn fails(&self, ranks: usize, device: &str, case: &str) -> String {
        let (code, printed) = self.run(ranks, device, case);
        assert!(
            ![Some(0), Some(TIMED_OUT)].contains(&code),
            "{case} ended with {code:?}:\n{printed}"
        );
        printed
    }

    fn run(&self, ranks: usize, device: &str, case: &str) -> (Option<i32>, String) {
        let program = env::current_exe().unwrap();
        let mut command = Command::new(if ranks == 0 { &*program } else { Path::new("mpirun") });
        if ranks > 0 {
            command
                .args(["--timeout", TIME_LIMIT, "--bind-to", "none", "-n", &ranks.to_string()])
                .arg(&program);
        }
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture", "--quiet"]);
        command
            .envs(settings())
            .env("TWINSOR_DEVICE", device)
            .env(FOLDER, self.folder())
            .env(CASE, case);
        let output = command.current_dir(self.folder()).output().expect("mpirun is installed");
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(!printed.contains("running 0 tests"), "the ranks did not find the test");
        (output.status.code(), printed)
    }
}

/// Checks that `result` is an error which says `expected`.
#[track_caller]
pub fn assert_says<T, E: ToString>(result: std::result::Result<T, E>, expected: &str) {
    let said = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(said.contains(expected), "`{said}` does not say `{expected}`");
}

/// Checks that every rank has the same bits.
#[track_caller]
pub fn assert_same_on_all(world: &World, values: &[f32]) -> Result {
    let bits = Vec::from_iter(values.iter().map(|value| value.to_bits()));
    let all = world.all_gather(&Tensor::from_slice(&bits, bits.len(), &twinsor::Device::cpu())?)?;
    assert!(all.to_vec::<u32>()? == bits.repeat(world.size()), "the ranks differ");
    Ok(())
}

#[track_caller]
pub fn assert_close(values: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(values.len(), expected.len());
    for (at, (value, expected)) in values.iter().zip(expected).enumerate() {
        assert!((value - expected).abs() <= tolerance, "element {at} is {value}, not {expected}");
    }
}
