//! Choosing a device, each way in which that fails, and `gnn doctor`.

use insta::assert_snapshot;
use serde_json::Value;

use super::emulator::{H100, V100};
use super::{on, shop};
use crate::harness::Project;

/// `--device cuda` fails before it reads any data, and `auto` trains on the CPU and gives the cause in a line.
#[track_caller]
fn refusal(cards: &str, settings: &[(&str, &str)]) -> String {
    let project = shop();
    let auto = on(&project, cards, settings, "train node.toml --out auto").ok();
    assert_eq!(project.json("auto/summary.json")["device"], "cpu");
    std::fs::remove_file(project.path("users.csv")).unwrap();
    let forced = on(&project, cards, settings, "train node.toml --device cuda --out forced");
    assert!(!project.path("forced").exists());
    let cause = forced.stderr.lines().find_map(|line| line.strip_prefix("error: ")).unwrap();
    let said: Vec<_> = auto.stderr.lines().filter(|line| line.contains("CPU")).collect();
    assert_eq!(said, [format!("using the CPU, as {cause}")]);
    forced.to_string()
}

#[test]
fn no_driver() {
    let project = shop();
    // A real driver can't be hidden from the loader.
    if project.result("doctor --device cpu --only adamw")["driver"].is_null() {
        assert!(project.gnn("train node.toml").ok().stderr.contains("using the CPU, as no NVIDIA driver"));
        assert_snapshot!(project.gnn("train node.toml --device cuda"), @"
        exit 1
        error: no NVIDIA driver is installed (libcuda.so.1 was not found)
        hint: install driver 515 or newer (in a container, start it with `--gpus all`), or use `--device cpu`
        ");
    }
}

#[test]
fn a_driver_too_old() {
    assert_snapshot!(refusal(V100, &[("EMULATE_DRIVER", "11040")]), @"
    exit 1
    error: the NVIDIA driver is too old: it supports CUDA 11.4
    hint: install driver 515 (CUDA 11.7) or newer, or use `--device cpu`
    ");
    on(&Project::new(), V100, &[("EMULATE_DRIVER", "11070")], "doctor --device cuda --only adamw").ok();
}

#[test]
fn a_driver_half_updated() {
    assert_snapshot!(refusal(H100, &[("EMULATE_INIT_STATUS", "803")]), @"
    exit 1
    error: the NVIDIA driver's library does not match its kernel module
    hint: reboot after a driver update, and keep any `compat` folder out of LD_LIBRARY_PATH, or use `--device cpu`
    ");
}

#[test]
fn a_card_too_old() {
    assert_snapshot!(refusal("60", &[]), @"
    exit 1
    error: the Emulated P100 is too old: its compute capability is 6.0
    hint: use a card of capability 7.0 or higher (V100, T4 or later), or use `--device cpu`
    ");
}

#[test]
fn no_card() {
    assert_snapshot!(refusal("", &[]), @"
    exit 1
    error: the NVIDIA driver finds no card
    hint: check that `nvidia-smi` lists one (a cluster job must ask for it), or use `--device cpu`
    ");
}

#[test]
fn a_hidden_card() {
    assert_snapshot!(refusal(H100, &[("CUDA_VISIBLE_DEVICES", "3")]), @r#"
    exit 1
    error: no card is visible: CUDA_VISIBLE_DEVICES is "3"
    hint: unset it or set it to an index from `nvidia-smi -L`, or use `--device cpu`
    "#);
}

#[test]
fn a_card_that_others_have_filled() {
    assert_snapshot!(refusal(H100, &[("EMULATE_BYTES", "0")]), @"
    exit 1
    error: the card is full: there is no room even for the kernels
    hint: see what holds its memory with `nvidia-smi`, and pick a free one with `--device cuda:N`, or use `--device cpu`
    ");
}

#[test]
fn a_card_that_computes_wrongly() {
    assert_snapshot!(refusal(H100, &[("EMULATE_WRONG_RESULTS", "1")]), @"
    exit 1
    error: the kernels give wrong results on the Emulated H100 (in `attend`)
    hint: report it with the output of `gnn doctor`, and use `--device cpu`
    ");
    let doctor = on(&Project::new(), H100, &[("EMULATE_WRONG_RESULTS", "1")], "doctor");
    assert_eq!(doctor.status, Some(1));
    assert!(doctor.stdout.contains("is off by") && doctor.stderr.contains("cuda:0 disagrees with burn"));
}

#[test]
fn a_wrong_index() {
    assert_snapshot!(on(&shop(), "90,70", &[], "train node.toml --device cuda:2"), @"
    exit 2
    error: there is no card `cuda:2`
    hint: choose from `cuda:0` (Emulated H100), `cuda:1` (Emulated V100)
    ");
    assert_snapshot!(on(&shop(), "90,70", &[("CUDA_VISIBLE_DEVICES", "1")], "train node.toml --device cuda:1"), @r#"
    exit 2
    error: there is no card `cuda:1`
    hint: choose from `cuda:0` (Emulated V100); CUDA_VISIBLE_DEVICES is "1", and the cards it lets through count from 0
    "#);
}

#[test]
fn a_model_too_large_names_what_to_lower() {
    let line = "train node.toml --device cuda --set model.hidden=512";
    let outcome = on(&shop(), H100, &[("EMULATE_BYTES", "4194304")], line).to_string();
    assert!(outcome.starts_with("exit 1\nerror: the Emulated H100 is full: gnn holds"), "{outcome}");
    assert!(outcome.contains("hint: lower `train.batch_size`, `train.fanout` or `model.hidden`"));
}

#[test]
fn auto_takes_the_first_card_that_works() {
    let project = shop();
    assert!(!on(&project, "60,70", &[], "train node.toml --out run").ok().stderr.contains("CPU"));
    let summary = project.json("run/summary.json");
    assert_eq!(summary["device"], "cuda:1");
    assert!(summary["gpu_mb"].as_f64().unwrap() > 0.0 && summary["step_ms"].as_f64().unwrap() > 0.0);
}

#[test]
fn doctor_describes_the_machine_and_tests_each_device() {
    let project = Project::new();
    let text = on(&project, "60,90", &[], "doctor --only linear").ok().stdout;
    let lines: Vec<_> = text.lines().map(|line| line.split(" (largest").next().unwrap()).collect();
    assert!(lines[0].starts_with("processor") && lines[1].starts_with("memory"));
    assert_snapshot!(lines[2..].join("\n"), @"
    driver     supports CUDA 12.2
    cuda:0     Emulated P100, compute capability 6.0, 16.0 GB
               the Emulated P100 is too old: its compute capability is 6.0
    cuda:1     Emulated H100, compute capability 9.0, 16.0 GB
    device     cuda:1, as it is the first card that passes the self-test
    self-test  cpu agrees with burn in 1 of 1 cases
    self-test  cuda:1 agrees with burn in 1 of 1 cases
    ");

    let hidden = on(&project, H100, &[("CUDA_VISIBLE_DEVICES", "")], "doctor --json").ok().stdout;
    let hidden: Value = serde_json::from_str(&hidden).unwrap();
    assert_eq!(hidden["device"], "cpu");
    assert_eq!(hidden["reason"], "no card is visible: CUDA_VISIBLE_DEVICES is \"\"");
    assert!(
        hidden["memory_mb"].as_u64().unwrap() > 0 && hidden["self_tests"][0]["cases"].as_u64().unwrap() > 20
    );
    assert_eq!(on(&project, "60", &[], "doctor --device cuda").status, Some(1));
    assert_eq!(project.gnn("doctor --only nothing").status, Some(2));
}
