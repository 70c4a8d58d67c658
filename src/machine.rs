//! The memory and the processors that this process may use, which on a cluster are its job's.

use std::sync::LazyLock;

use indicatif::HumanBytes;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use crate::error::{Error, Result};

/// Replaces every limit that is found, since an estimate may be too high and a machine may have swap.
pub const MEMORY_VARIABLE: &str = "GNN_MEMORY_GB";
/// What Slurm, PBS, Grid Engine and LSF call a job's processors. The first that is set counts.
const PROCESSORS: [&str; 5] =
    ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC"];
/// Less than this is granted without asking the system.
const TRIFLE: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub struct Allowance {
    pub bytes: u64,
    /// What sets it, as in "this machine has".
    pub source: &'static str,
}

fn count(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.trim().parse().ok().filter(|&count| count > 0)
}

fn job_processors() -> Option<u64> {
    PROCESSORS.into_iter().find_map(count)
}

/// The standard library knows of affinity and cgroup quotas, but not every scheduler sets those.
pub fn threads() -> usize {
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    job_processors().map_or(usable, |granted| usable.min(granted as usize))
}

/// The lowest limit on this process's memory.
pub fn memory() -> Result<Allowance> {
    static FOUND: LazyLock<Result<Allowance>> = LazyLock::new(|| {
        let Some(typed) = std::env::var_os(MEMORY_VARIABLE) else { return Ok(lowest_limit()) };
        match typed.to_str().and_then(|text| text.trim().parse::<f64>().ok()).filter(|&gb| gb > 0.0) {
            Some(gb) => {
                Ok(Allowance { bytes: (gb * f64::from(1 << 30)) as u64, source: "GNN_MEMORY_GB allows" })
            }
            None => Err(Error::input(format!("{MEMORY_VARIABLE} is {typed:?}"))
                .hint("set it to a number of gigabytes, such as 16, or unset it")),
        }
    });
    FOUND.clone()
}

/// What other processes leave of the machine's memory just now.
pub fn free_memory() -> Option<u64> {
    system().map(|system| system.available_memory())
}

/// Refuses `what`, before it is allocated, if it cannot fit.
#[inline]
pub fn require(bytes: u64, what: impl FnOnce() -> String) -> Result<()> {
    if bytes < TRIFLE {
        return Ok(());
    }
    let allowed = memory()?;
    if bytes <= allowed.bytes {
        return Ok(());
    }
    let [needed, limit] = [bytes, allowed.bytes].map(HumanBytes);
    Err(Error::input(format!("{} would take about {needed}, and {} {limit}", what(), allowed.source))
        .hint("check that this is the right file, or use a machine with more memory"))
}

fn system() -> Option<System> {
    System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()))
        .ok()
}

fn lowest_limit() -> Allowance {
    let mut system = system();
    let per_processor =
        count("SLURM_MEM_PER_CPU").zip(job_processors()).map(|(mb, cpus)| mb.saturating_mul(cpus));
    let limits = [
        (system.as_ref().map(System::total_memory), "this machine has"),
        (system.as_mut().and_then(cgroup_limit), "this process's cgroup allows"),
        (
            count("SLURM_MEM_PER_NODE").or(per_processor).map(|mb| mb.saturating_mul(1 << 20)),
            "this Slurm job has",
        ),
        (address_limit(), "`ulimit -v` allows"),
    ];
    let known = limits.into_iter().filter_map(|(bytes, source)| Some(Allowance { bytes: bytes?, source }));
    let lowest = known.filter(|limit| limit.bytes > 0).min_by_key(|limit| limit.bytes);
    lowest.unwrap_or(Allowance { bytes: u64::MAX, source: "an address reaches" })
}

/// A scheduler's cgroup lies below the root one, which is all that the system's own figure covers.
fn cgroup_limit(system: &mut System) -> Option<u64> {
    let own = sysinfo::get_current_pid().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted);
    let limits =
        system.process(own).and_then(|process| process.cgroup_limits()).or_else(|| system.cgroup_limits());
    limits.map(|limits| limits.total_memory)
}

#[cfg(target_os = "linux")]
fn address_limit() -> Option<u64> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    limits.split_once("Max address space")?.1.split_whitespace().next()?.parse().ok()
}

#[cfg(not(target_os = "linux"))]
fn address_limit() -> Option<u64> {
    None
}
