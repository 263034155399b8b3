//! The `twinsor` binary, run as a user runs it.

use std::io::{self, Write};
use std::process::{Command, Output};

use serde_json::Value;
use twinsor::{Device, DeviceInfo};

fn twinsor(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_twinsor"));
    command.args(arguments.split(' ')).env_remove("TWINSOR_DEVICE");
    command
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn succeeding(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}{}", text(&stdout), text(&stderr));
    text(&stdout).into()
}

/// What a command that fails without a panic prints: stdout and stderr.
fn failing(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(matches!(status.code(), Some(1 | 2)), "{status}: {}", text(&stderr));
    (text(&stdout).into(), text(&stderr).into())
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

#[test]
fn devices_lists_every_device_with_the_spec_that_opens_it() {
    let report = json(&succeeding(&mut twinsor("devices --json")));
    let listed =
        items(&report["platforms"]).iter().flat_map(|platform| items(&platform["devices"]));
    let (listed, available) = (listed.collect::<Vec<_>>(), Device::available());
    assert_eq!(listed.len(), available.len());
    assert!(listed.iter().any(|device| device["spec"] == report["best"]));

    let table = succeeding(&mut twinsor("devices"));
    for device in listed {
        let opened = Device::open(device["spec"].as_str().unwrap()).unwrap();
        let info = opened.info();
        assert_eq!(device["name"], info.name);
        assert_eq!(device["largest_buffer"], info.largest_buffer);
        assert!(items(&device["dtypes"]).contains(&"f32".into()));
        assert!(table.contains(&format!("{}  {}", info.spec, info.name)), "{table}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn devices_says_what_to_install_when_there_is_no_driver() {
    let hidden = ["OCL_ICD_VENDORS", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
    let without_drivers = |arguments| {
        let hidden = hidden.map(|name| (name, "/nonexistent"));
        succeeding(twinsor(arguments).envs(hidden).env_remove("OCL_ICD_FILENAMES"))
    };
    let report = json(&without_drivers("devices --json"));
    assert_eq!(report["best"], "cpu");
    let table = without_drivers("devices");
    assert_eq!(items(&report["advice"]).len(), 2);
    for advice in items(&report["advice"]).iter().map(|advice| advice.as_str().unwrap()) {
        assert!(table.contains(advice), "{table}");
    }
    assert!(table.contains("Device::best() takes cpu"), "{table}");
}

#[test]
fn devices_still_lists_when_the_chosen_one_is_unknown() {
    let (table, error) = failing(twinsor("devices").env("TWINSOR_DEVICE", "abacus"));
    assert!(table.contains("[cpu]"), "{table}");
    assert!(error.contains("unknown device `abacus`"), "{error}");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for arguments in ["devices", "devices --json", "bench --device cpu --filter tiny-add"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let Output { status, stderr, .. } = twinsor(arguments).stdout(writer).output().unwrap();
        assert!(status.success() && !text(&stderr).contains("pipe"), "{}", text(&stderr));
    }
}

#[test]
fn bench_times_and_checks_rows_on_every_device() {
    for device in Device::available() {
        let arguments = "bench --json --filter odd,softmax,upload --size 33x17x9,5x70,100 --device";
        let rows = json(&succeeding(twinsor(arguments).arg(&device.spec)));
        let names: Vec<_> = items(&rows).iter().map(|row| row["row"].as_str().unwrap()).collect();
        assert_eq!(names, ["matmul-f32-odd", "softmax", "upload"]);
        assert_eq!(rows[0]["inputs"], json("[[33, 17], [17, 9]]"));
        assert!(items(&rows).iter().all(|row| row["median_ms"].as_f64().unwrap() > 0.0));
    }
}

#[test]
fn bench_lists_rows_without_running_them() {
    let rows = json(&succeeding(&mut twinsor("bench --device cpu --list --json")));
    let mut names: Vec<_> = items(&rows).iter().map(|row| row["row"].as_str().unwrap()).collect();
    assert!(items(&rows).iter().all(|row| row["median_ms"].is_null() && row["error"].is_null()));
    assert_eq!(rows[0]["sizes"], json("[1024, 1024, 1024]"));
    names.sort_unstable();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "{names:?}");
}

#[test]
fn a_row_that_fails_does_not_stop_the_others() {
    let mut command = twinsor("bench --device cpu --filter softmax --size 999x999,3x3");
    let (table, error) = failing(command.env("TWINSOR_MEMORY_LIMIT", "1MiB"));
    let lines: Vec<_> = table.lines().collect();
    assert!(lines[1].contains("FAILED") && lines[2].contains("GB/s"), "{table}");
    assert!(error.contains("failed: softmax") && !table.contains(".rs:"), "{error}{table}");
}

#[test]
fn bench_runs_though_nobody_reads_its_progress() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let table = succeeding(twinsor("bench --device cpu --filter tiny-add").stderr(writer));
    assert!(table.contains("GB/s"), "{table}");
}

#[test]
fn bench_names_what_is_wrong_with_its_arguments() {
    for (arguments, cause) in [
        ("bench --device abacus", "unknown device `abacus`"),
        ("bench --device cpu --filter add,nonesuch", "no row has `nonesuch` in its name"),
        ("bench --device cpu --filter softmax --size 1x2x3", "softmax is 8192x8192"),
        ("bench --device cpu --list --filter add,", "a name is empty"),
        ("bench --size 4x0", "positive sizes"),
        ("bench --device cpu --filter softmax --size 99999999999x99999999999", "failed: softmax"),
    ] {
        let (_, error) = failing(&mut twinsor(arguments));
        assert!(error.contains(cause), "{arguments}: {error}");
    }
}

#[test]
fn check_prints_each_op_by_dtype() {
    let table = succeeding(&mut twinsor("check --device cpu --only floor,shl"));
    let line = |start: &str| table.lines().find(|line| line.starts_with(start)).unwrap();
    let under = |op, dtype: &str| line(op).chars().nth(line("op").find(dtype).unwrap() + 2);
    assert_eq!([under("floor", "f32"), under("floor", "i32")], [Some('0'), Some(' ')], "{table}");
    assert_eq!([under("shl", "f32"), under("shl", "i32")], [None, Some('0')], "{table}");
    assert!(table.ends_with("0 differ\n"), "{table}");
    assert!(failing(&mut twinsor("check --device cpu --only abacus")).1.contains("`abacus`"));
}

#[test]
fn check_fails_on_a_driver_that_is_wrong() {
    let is_pocl = |device: &DeviceInfo| device.platform == "Portable Computing Language";
    let Some(pocl) = Device::available().into_iter().find(is_pocl) else {
        return writeln!(io::stderr(), "skipped: it takes PoCL to plant a fault").unwrap();
    };
    // PoCL gives its functions a prefix. What is built with the fault must reach no other program.
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/planted");
    let check = |arguments: &str| {
        let mut command = twinsor(&format!("check --device {} {arguments}", pocl.spec));
        command.env("POCL_EXTRA_BUILD_FLAGS", "-D_cl_floor=_cl_ceil");
        let output =
            command.envs(["TWINSOR_CACHE_DIR", "POCL_CACHE_DIR"].map(|it| (it, cache))).output();
        let Output { status, stdout, stderr } = output.unwrap();
        assert_eq!(status.code(), Some(1), "{}{}", text(&stdout), text(&stderr));
        assert!(text(&stderr).ends_with("error: the answers differ\n"), "{}", text(&stderr));
        text(&stdout).to_owned()
    };
    let table = check("--only floor,ceil");
    let differs = |op| table.lines().any(|line| line.starts_with(op) && line.contains("DIFFERS"));
    assert!(differs("floor") && !differs("ceil") && table.contains("floor in f32 on"), "{table}");
    let report = json(&check("--only floor --json"));
    assert_eq!(report["agrees"], false);
    assert_eq!(report["findings"][0]["verdict"], "differs");
}

#[test]
fn check_takes_a_twin_from_the_environment() {
    let mut command = twinsor("check --only floor --json");
    let report = json(&succeeding(command.env("TWINSOR_DEVICE", "cpu+cpu")));
    assert_eq!((&report["agrees"], &report["devices"][0]["spec"]), (&true.into(), &"cpu".into()));
    let findings = items(&report["findings"]);
    assert!(findings.iter().any(|finding| finding["dtype"] == "f32"));
    assert!(findings.iter().all(|it| it["verdict"] == "agrees" && it["worst_error"] == 0.0));
}

#[test]
fn check_replays_a_saved_op() {
    let replay = |file: &str| {
        let mut command = twinsor(&format!("check --replay {file}"));
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        command
    };
    let said = succeeding(&mut replay("tests/replays/matmul.safetensors"));
    assert!(said.contains("is wrong\n\nnow, on cpu+cpu") && said.ends_with("agrees\n"), "{said}");
    let report =
        json(&succeeding(&mut replay("tests/replays/map.safetensors --device cpu --json")));
    assert_eq!([&report["agrees"], &report["against_reference"]], [true, true]);
    let (_, said) = failing(&mut replay("models/tests/tiny-bert/model.safetensors"));
    assert!(said.contains("but no replay"), "{said}");
}

#[test]
fn a_twin_that_carries_on_by_its_variable_prints_its_table_at_the_end() {
    let mut command = twinsor("bench --device cpu+cpu --filter softmax --size 3x5");
    let output = command.env("TWINSOR_CARRY_ON", "1").output().unwrap();
    let said = text(&output.stderr);
    assert!(said.contains("what the twin cpu+cpu found:") && said.contains("\nsoftmax "), "{said}");
}

#[test]
fn tune_saves_its_choices_and_then_has_nothing_left_to_do() {
    let folder = tempfile::tempdir().unwrap();
    let tune = |more: &str| {
        let mut command = twinsor(&format!("tune --filter matmul-f32-odd --size 40x30x20 {more}"));
        command.env("TWINSOR_TUNING_DIR", folder.path());
        command
    };
    let (_, said) = failing(&mut tune("--device cpu"));
    assert!(said.contains("only OpenCL's kernels can be tuned"), "{said}");
    if Device::open("opencl").is_err() {
        return;
    }
    for (more, expected) in [
        ("--device opencl", "[1/1] matmul f32 b1 m32 k32 n16"),
        ("--device opencl", "nothing is left to tune"),
        ("--device opencl --again", "of 1 classes are quicker"),
    ] {
        let said = succeeding(&mut tune(more));
        assert!(
            said.contains(expected) && said.contains(folder.path().to_str().unwrap()),
            "{said}"
        );
    }
}
