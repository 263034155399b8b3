//! Saves that run at once or are killed, and files that change under a reader.

use std::path::Path;
use std::process::Child;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, thread};

use twinsor::io::{self, TensorFile, load_npy};
use twinsor::sparse::{Csr, save_matrix_market};
use twinsor::{DType, Device, Result, Tensor};

use crate::process::{again, passes, role};
use crate::{Folder, NO_METADATA, refused};

const INDEX: &str = "model.safetensors.index.json";
const SHARDS: usize = 6;

/// Saves tensors that all hold `value`, in the format that the path's extension names.
fn save(path: &Path, value: i32) -> Result<()> {
    let (cpu, x) = (Device::cpu(), Tensor::full([1000], value, DType::I32, &Device::cpu())?);
    let tensors = (0..SHARDS).map(|number| (format!("w{number}"), &x));
    match path.extension().unwrap().to_str().unwrap() {
        "json" => io::save_safetensors_sharded(path, tensors, NO_METADATA, 4000),
        "npz" => io::save_npz(path, tensors),
        "npy" => io::save_npy(path, &x),
        "mtx" => save_matrix_market(path, &Csr::from_triplets([(0, 0, 1.0f32)], [1, 1], &cpu)?),
        _ => io::save_safetensors(path, tensors, NO_METADATA),
    }
}

/// Asserts that all the tensors at `path` are there, and from one save.
fn assert_whole(path: &Path) -> Result<()> {
    let tensors = Vec::from_iter(TensorFile::open(path)?.load_all(&Device::cpu())?.into_values());
    let mut values = Tensor::cat(&tensors, 0)?.to_vec::<i32>()?;
    values.dedup();
    assert_eq!((tensors.len(), values.len()), (SHARDS, 1), "{values:?}");
    Ok(())
}

#[test]
fn threads_that_save_at_once_all_succeed_and_a_reader_gets_one_whole() -> Result<()> {
    let folder = Folder::new();
    // The two indexes name their shards alike.
    let paths = [INDEX, "model.json", "one.safetensors"].map(|name| folder.path(name));
    let save_all = |value| paths.iter().try_for_each(|path| save(path, value));
    save_all(0)?;
    thread::scope(|scope| {
        let savers = [100, 200, 300]
            .map(|first| scope.spawn(move || (first..first + 20).try_for_each(save_all)));
        while !savers.iter().all(|saver| saver.is_finished()) {
            paths.iter().try_for_each(|path| assert_whole(path))?;
        }
        savers.into_iter().try_for_each(|saver| saver.join().unwrap())
    })?;
    assert_eq!(folder.names().len(), 2 * SHARDS + 3, "{:?}", folder.names());
    paths.iter().try_for_each(|path| assert_whole(path))
}

#[test]
fn processes_that_save_at_once_leave_one_whole_checkpoint() -> Result<()> {
    if let Some(path) = role() {
        let first = 100 * (std::process::id() % 1_000_000) as i32;
        return (first..first + 30).try_for_each(|value| save(path.as_ref(), value));
    }
    let folder = Folder::new();
    let index = folder.path(INDEX);
    save(&index, 0)?;
    let mut savers = [(); 3].map(|()| again(index.to_str().unwrap()).spawn().unwrap());
    while savers.iter_mut().any(|saver| saver.try_wait().unwrap().is_none()) {
        assert_whole(&index)?;
    }
    for saver in savers {
        passes(saver);
    }
    assert_eq!(folder.names().len(), SHARDS + 1, "{:?}", folder.names());
    assert_whole(&index)
}

/// Kills `saver` when the names in `folder` show the `moment`. Says whether they still do then.
fn kill_at(mut saver: Child, folder: &Folder, moment: impl Fn(&[String]) -> bool) -> bool {
    while !moment(&folder.names()) {
        assert!(saver.try_wait().unwrap().is_none(), "{}", passes(saver));
    }
    saver.kill().unwrap();
    saver.wait().unwrap();
    moment(&folder.names())
}

#[test]
fn the_next_save_clears_what_a_killed_one_left_and_nothing_else() -> Result<()> {
    if let Some(path) = role() {
        return (0..10_000).try_for_each(|value| save(path.as_ref(), value));
    }
    let users = [".tmpAb12Cd", ".twinsor-notes.0", "model-00001-of-00009.safetensors"];
    let has_draft = |names: &[String]| names.iter().filter(|name| name.ends_with(".0")).count() > 1;
    let has_both_sets_of_shards =
        |names: &[String]| names.iter().filter(|name| name.contains("-of-00006")).count() > SHARDS;
    let cases = [INDEX, "x.safetensors", "x.npz", "x.npy", "x.mtx"]
        .map(|name| (name, &has_draft as &dyn Fn(&[String]) -> bool));
    for (name, moment) in cases.into_iter().chain([(INDEX, &has_both_sets_of_shards as _); 4]) {
        let folder = Folder::new();
        let path = folder.path(name);
        save(&path, 0)?;
        for name in users {
            folder.write(name, "precious");
        }
        let before = folder.names().len();
        while !kill_at(again(path.to_str().unwrap()).spawn().unwrap(), &folder, moment) {}

        save(&folder.path("other.npy"), 0)?;
        assert_eq!(folder.names().len(), before + 1, "{:?}", folder.names());
        assert!(users.iter().all(|name| folder.path(name).exists()));
        if !name.ends_with(".npy") && !name.ends_with(".mtx") {
            assert_whole(&path)?;
        }
    }
    Ok(())
}

#[test]
fn a_file_that_is_cut_short_during_a_load_is_an_error() -> Result<()> {
    let (folder, cpu) = (Folder::new(), Device::cpu());
    let x = Tensor::ones(16 << 20, DType::U8, &cpu)?;
    let paths = ["x.safetensors", "x.npz", "x.npy"].map(|name| folder.path(name));
    io::save_safetensors(&paths[0], [("x", &x)], NO_METADATA)?;
    io::save_npz(&paths[1], [("x", &x)])?;
    io::save_npy(&paths[2], &x)?;
    for path in &paths {
        let (file, has_loaded) = (TensorFile::open(path), AtomicBool::new(false));
        let load = || file.as_ref().map_or_else(|_| load_npy(path, &cpu), |x| x.load("x", &cpu));
        let outcome = thread::scope(|scope| {
            let loader = scope.spawn(|| -> Result<()> {
                loop {
                    drop(load()?);
                    has_loaded.store(true, Relaxed);
                }
            });
            while !has_loaded.load(Relaxed) && !loader.is_finished() {
                thread::yield_now();
            }
            fs::File::options().write(true).open(path).unwrap().set_len(4096).unwrap();
            loader.join().unwrap()
        });
        refused(outcome, "truncated");
    }
    Ok(())
}
