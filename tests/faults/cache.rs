//! The caches of kernels: their bounds, their keys, and folders that are hostile or crowded.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use twinsor::{Device, Kernel, Result, Tensor, args};

use crate::common::targets;
use crate::process::{again, passes, role, run};
use crate::shim::{last_source, with_shim};
use crate::{assert_works, backend, counting, specs};

/// Gives `test` an empty folder, and the command for a process that needs one program.
fn with_cache(test: impl Fn(&Path, &dyn Fn(&Path) -> Command)) -> Result<()> {
    if let Some(spec) = role() {
        let device = Device::open(&spec)?;
        assert_works(&counting(8, &device)?)?;
        println!("{} of {} were cached", device.stats().cache_hits, device.stats().compiles);
        return Ok(());
    }
    if let Some(target) = targets().iter().find(|target| backend(target) == "opencl") {
        test(tempfile::tempdir().unwrap().path(), &|folder| {
            let mut command = again(&target.spec);
            command.env("TWINSOR_CACHE_DIR", folder);
            command
        });
    }
    Ok(())
}

#[track_caller]
fn assert_cached(mut command: Command, cached: bool) {
    let printed = run(&mut command);
    assert!(printed.contains(&format!("{} of 1 were cached", u8::from(cached))), "{printed}");
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder.join("opencl")).unwrap().map(|file| file.unwrap().path()).collect()
}

#[test]
fn truncated_files_are_written_anew() -> Result<()> {
    with_cache(|folder, command| {
        assert_cached(command(folder), false);
        let [file] = &files(folder)[..] else { panic!("{:?}", files(folder)) };
        let whole = fs::read(file).unwrap();
        for length in [0, whole.len() / 2] {
            fs::write(file, &whole[..length]).unwrap();
            assert_cached(command(folder), false);
        }
        assert_cached(command(folder), true);
    })
}

#[test]
fn a_folder_that_cannot_be_written_costs_only_time() -> Result<()> {
    with_cache(|folder, command| {
        let [filled, empty, blocked] = ["filled", "empty", "blocked"].map(|it| folder.join(it));
        assert_cached(command(&filled), false);
        fs::create_dir_all(empty.join("opencl")).unwrap();
        let set_modes = |mode| {
            for root in [&filled, &empty] {
                fs::set_permissions(root.join("opencl"), Permissions::from_mode(mode)).unwrap();
            }
        };
        set_modes(0o555);
        assert_cached(command(&filled), true);
        assert_cached(command(&empty), false);
        set_modes(0o755);

        // Permissions do not stop root, but a file in the folder's place does.
        fs::write(&blocked, "").unwrap();
        for _ in 0..2 {
            assert_cached(command(&blocked), false);
        }
    })
}

#[test]
fn eight_processes_share_a_folder() -> Result<()> {
    with_cache(|folder, command| {
        for child in [(); 8].map(|()| command(folder).spawn().unwrap()) {
            passes(child);
        }
        assert_eq!(files(folder).len(), 1);
        assert_cached(command(folder), true);
    })
}

#[test]
fn the_folder_is_bounded_and_the_least_recently_used_go_first() -> Result<()> {
    with_cache(|folder, command| {
        let hours_ago = |hours: u64| SystemTime::now() - Duration::from_secs(3600 * hours);
        assert_cached(command(folder), false);
        let ours = files(folder).remove(0);
        File::open(&ours).unwrap().set_modified(hours_ago(100)).unwrap();
        assert_cached(command(folder), true);
        assert!(fs::metadata(&ours).unwrap().modified().unwrap() > hours_ago(1));

        let plant = |name: String, bytes: u64, hours: u64| {
            let path = folder.join("opencl").join(name);
            let file = File::create(&path).unwrap();
            file.set_len(bytes).and_then(|()| file.set_modified(hours_ago(hours))).unwrap();
            path
        };
        let entries =
            [3, 1, 4, 2].map(|hours| plant(format!("{hours:032x}.bin"), 100 << 20, hours));
        let drafts = [0, 1].map(|hours| plant(format!("{hours:016x}.tmp"), 10, hours));
        let users = ["cafe.bin", "notes.tmp"].map(|name| plant(name.into(), 10, 200));
        fs::remove_file(&ours).unwrap();
        assert_cached(command(folder), false);
        assert_eq!(entries.map(|path| path.exists()), [false, true, false, true]);
        assert_eq!(drafts.map(|path| path.exists()), [true, false]);
        assert!(ours.exists() && users.iter().all(|path| path.exists()));
    })
}

#[test]
#[expect(unsafe_code, reason = "a user's kernel")]
fn only_so_many_kernels_stay_in_memory() -> Result<()> {
    let Some(spec) = role() else {
        for spec in specs().into_iter().filter(|&spec| spec != "cpu") {
            run(&mut again(spec));
        }
        return Ok(());
    };
    let device = Device::open(&spec)?;
    let mut x = Tensor::new([0], &device)?;
    let mut compiles = |number: usize| -> Result<u64> {
        let opencl = "kernel void count(global int *x) { x[0] += 1; }";
        let wgsl = "@group(0) @binding(0) var<storage, read_write> x: i32;
                    @compute @workgroup_size(1) fn count() { x += 1; }";
        // Only the source that is not used differs, so the driver's own cache makes this quick.
        let (kernel, other) = (Kernel::new("count"), &number.to_string());
        let kernel = match device.info().backend {
            "opencl" => kernel.opencl(opencl).wgsl(other),
            _ => kernel.wgsl(wgsl).opencl(other),
        };
        let before = device.stats().compiles;
        // SAFETY: one work-item touches the one element.
        unsafe { kernel.launch(1, args![&mut x]) }?;
        Ok(device.stats().compiles - before)
    };
    for number in 0..256 {
        assert_eq!(compiles(number)?, 1);
    }
    assert_eq!([0, 256, 0, 2, 1].map(|number| compiles(number).unwrap()), [0, 1, 0, 0, 1]);
    assert_eq!(x.to_vec::<i32>()?, [261]);
    Ok(())
}

/// NVIDIA's own cache is keyed by the source as it is passed.
#[test]
#[expect(unsafe_code, reason = "a user's kernel")]
fn the_driver_gets_another_source_when_an_included_file_changes() -> Result<()> {
    with_shim(|target| {
        let (mut x, folder) = (Tensor::new([0], &target.open())?, tempfile::tempdir().unwrap());
        let header = folder.path().join("value.h");
        let source =
            format!("#include {header:?}\nkernel void set(global int *x) {{ *x = VALUE; }}");
        let [first, second] = [1, 2].map(|value| {
            fs::write(&header, format!("#define VALUE {value}")).unwrap();
            // SAFETY: one work-item touches the one element.
            unsafe { Kernel::new("set").opencl(&source).launch(1, args![&mut x]) }.unwrap();
            last_source()
        });
        assert_ne!(first, second);
        Ok(())
    })
}
