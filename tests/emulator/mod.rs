//! Builds the stand-in driver, and puts it in a process's way. docs/gpu.md lists what it can play.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard};

use gnn::ops::cuda::Cuda;

/// Compute capabilities, as `EMULATE_CARDS` takes them.
pub const H100: &str = "90";
pub const V100: &str = "70";

/// Makes each buffer an allocation of its own, which the emulator then guards.
pub const EXACT: &str = "GNN_EXACT_BUFFERS";

/// Where `libcuda.so` and `faults` are.
pub fn folder() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/emulator");
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("emulator");
        std::fs::create_dir_all(&out).unwrap();
        // Make can't take spaces in a path, so it runs in the folder that it fills, beside a link.
        _ = std::fs::remove_file(out.join("source"));
        std::os::unix::fs::symlink(root, out.join("source")).unwrap();
        let made = Command::new("make").current_dir(&out).args(["-j2", "-f", "source/Makefile"]).output();
        let made = made.expect("the emulator needs make and a C++17 compiler");
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        out
    });
    &BUILT
}

/// Gives `command` these cards.
pub fn plug<'a>(command: &'a mut Command, cards: &str) -> &'a mut Command {
    command
        .env("LD_LIBRARY_PATH", folder())
        .env("EMULATE_CARDS", cards)
        .env(EXACT, "1")
        .env_remove("CUDA_VISIBLE_DEVICES")
}

/// An H100 in this very process, which serves one test at a time. The card must be dropped first.
pub fn card() -> (MutexGuard<'static, ()>, Cuda) {
    unsafe extern "C" {
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    }
    static TURN: Mutex<()> = Mutex::new(());
    const RTLD_NOW: c_int = 2;
    let path = CString::new(folder().join("libcuda.so").as_os_str().as_encoded_bytes()).unwrap();
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    // SAFETY: Rust locks its own reads of the environment, and the emulator reads it only during a turn.
    unsafe { std::env::set_var(EXACT, "1") };
    // SAFETY: the path ends in a zero byte. Once loaded, the library answers to the name that cudarc asks for.
    assert!(!unsafe { dlopen(path.as_ptr(), RTLD_NOW) }.is_null());
    (turn, Cuda::open(0).unwrap())
}
