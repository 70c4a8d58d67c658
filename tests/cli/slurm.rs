//! docs/train.sbatch, with this test in the scheduler's place.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::planted::{planted, set};

#[test]
fn the_job_requeues_itself_only_when_its_time_is_up_and_then_resumes() {
    let project = planted("link", "");
    project.write("bin/scontrol", "#!/bin/sh\necho \"$@\" >>requeued\n").write("requeued", "");
    std::fs::set_permissions(project.path("bin/scontrol"), PermissionsExt::from_mode(0o755)).unwrap();
    let built = Path::new(env!("CARGO_BIN_EXE_gnn")).parent().unwrap();
    let path =
        format!("{}:{}:{}", project.path("bin").display(), built.display(), std::env::var("PATH").unwrap());
    let submit = |settings: &str| {
        let mut job = Command::new("bash");
        job.args([concat!(env!("CARGO_MANIFEST_DIR"), "/docs/train.sbatch"), "job.toml", "run"]);
        job.args(set(settings).split_whitespace()).current_dir(project.path(""));
        job.envs([("PATH", &*path), ("SLURM_JOB_ID", "42"), ("CUDA_VISIBLE_DEVICES", "")]);
        job.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let epochs = || {
        std::fs::read_to_string(project.path("run/metrics.csv")).map_or(0, |text| text.lines().count() - 1)
    };

    // The time limit's warning, a cancellation, and the warning again.
    for (signal, requeued) in [("USR1", 1), ("TERM", 1), ("USR1", 2)] {
        let (before, mut job) = (epochs(), submit("train.epochs=1000000"));
        while epochs() <= before {
            assert_eq!(job.try_wait().unwrap(), None);
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", job.id())])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(job.wait().unwrap().code(), Some(143));
        assert_eq!(project.text("requeued"), "requeue 42\n".repeat(requeued));
    }
    let length = format!("train.epochs={}", epochs() + 2);
    assert_eq!(submit("train.lr=-1").wait().unwrap().code(), Some(2));
    assert_eq!(submit(&length).wait().unwrap().code(), Some(0));
    assert_eq!(project.text("requeued").lines().count(), 2);
    assert_eq!(project.text("run/train.log").matches("resuming from step").count(), 3);
    project.fit("whole", &length);
    project.assert_same_runs("whole", "run");
}
