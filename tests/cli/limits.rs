//! What is too large for the machine, or past a stated limit, is refused before it is allocated.

use insta::assert_snapshot;

use crate::harness::{Outcome, Project};
use crate::layouts::{self, MOLECULES};
use crate::planted::{planted, set};
use crate::tables::gzip;

fn with_memory(project: &Project, gigabytes: &str, line: &str) -> Outcome {
    Outcome::of(project.command(line).env("GNN_MEMORY_GB", gigabytes))
}

#[test]
fn a_config_that_cannot_fit_is_refused_with_the_setting_to_lower() {
    let project = planted("link", "");
    // No machine has the terabytes that these weights would take.
    let vast = set("model.layer=transformer model.hidden=8192 model.layers=256");
    let refusal = with_memory(&project, "16", &format!("train job.toml{vast}")).to_string();
    for part in [
        "exit 2\nerror: --set model.hidden: training needs about 3.",
        " TiB for 1202",
        "and GNN_MEMORY_GB allows 16.00 GiB\nhint: lower `model.hidden` or `model.layers`",
    ] {
        assert!(refusal.contains(part), "{refusal}");
    }
    assert_eq!(project.gnn(&format!("train job.toml{vast}")).status, Some(2));
    assert!(
        project.gnn(&format!("check job.toml{vast}")).ok().stdout.contains("warning: training needs about")
    );
    for (settings, advice) in [
        ("task.negatives=65536", "`task.negatives`"),
        ("model.paths=attend model.path_width=512 model.path_budget=9999", "`model.path_budget`"),
        (
            "model.paths=attend model.path_width=1024 model.path_hops=32 model.path_budget=1",
            "`model.path_hops`",
        ),
        ("model.layers=256 model.hidden=128 model.relations=shared model.root=loop", "`train.fanout`"),
    ] {
        let outcome = with_memory(&project, "0.2", &format!("train job.toml{}", set(settings)));
        assert!(outcome.status == Some(2) && outcome.stderr.contains(advice), "{settings}: {outcome}");
    }
    assert!(!project.path("runs").exists());
}

#[test]
fn resuming_and_sweeping_look_at_the_memory_too() {
    let project = crate::sweep::with_sweep("node", "classify", "'model.hidden' = [4096, 16]\nseeds = 1");
    project.fit("run", "train.epochs=1");
    assert_eq!(with_memory(&project, "0.01", "resume run --set train.epochs=2").status, Some(2));
    with_memory(&project, "1", "sweep job.toml --out search").ok();
    let trials = project.rows("search/trials.csv");
    assert_eq!([&trials[0]["status"], &trials[1]["status"]], ["finished", "invalid"]);
    assert!(project.text("search/trials.csv").contains("training needs about"));
    assert_snapshot!(with_memory(&project, "lots", "train job.toml"), @r#"
    exit 2
    error: GNN_MEMORY_GB is "lots"
    hint: set it to a number of gigabytes, such as 16, or unset it
    "#);
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_gets_the_memory_and_the_threads_that_it_was_granted() {
    let project = planted("node", "classify");
    for (limit, source) in [
        ("export SLURM_MEM_PER_NODE=900", "this Slurm job has 900.00 MiB"),
        ("export SLURM_MEM_PER_CPU=300 SLURM_CPUS_PER_TASK=2", "this Slurm job has 600.00 MiB"),
        ("ulimit -v 1048576", "`ulimit -v` allows 1.00 GiB"),
    ] {
        let outcome = project.gnn_after(limit, "train job.toml --threads 1 --set model.hidden=4096");
        assert!(outcome.status == Some(2) && outcome.stderr.contains(source), "{limit}: {outcome}");
    }
    let threads = |granted: &str, option: &str| {
        let line = format!("train job.toml --json --set train.max_steps=1 {option}");
        let summary = project.gnn_after(&format!("export {granted}"), &line).ok().stdout;
        serde_json::from_str::<serde_json::Value>(&summary).unwrap()["hardware"]["threads"].clone()
    };
    assert_eq!(threads("SLURM_CPUS_PER_TASK=1 SLURM_CPUS_ON_NODE=8", ""), "1");
    assert_eq!(threads("SLURM_CPUS_PER_TASK=1", "--threads 3"), "3");
    assert_eq!(
        threads("SLURM_CPUS_PER_TASK=5000", ""),
        std::thread::available_parallelism().unwrap().to_string()
    );
}

/// The first line of the error. Where it can be, the process is held to 2 GB and a minute of processor time.
fn refusal(project: &Project, line: &str) -> String {
    let caps = if cfg!(target_os = "linux") { "ulimit -v 2097152 && ulimit -t 60" } else { "true" };
    let outcome = project.gnn_after(caps, &format!("{line} --threads 2"));
    assert_eq!(outcome.status, Some(2), "{}", outcome.stderr);
    outcome.to_string().lines().nth(1).unwrap().into()
}

#[cfg(target_os = "linux")]
#[test]
fn a_table_past_a_limit_is_refused() {
    let project = Project::new();
    project.write("n.csv", "id,x\na,1\nb,2\n").write("e.csv", "src,dst\na,b\n");
    project.write(
        "gnn.toml",
        "nodes.n = { file = 'n.csv', features.x = 'vector' }\nedges.e.file = 'e.csv'\ntask.kind = 'link'",
    );
    let megabyte = |piece: &str| gzip(&piece.repeat((1 << 20) / piece.len()));
    let empty_vectors: String = (0..9000).map(|row| format!("{row},\n")).collect();
    let tables = [
        [gzip("id,x\na,"), megabyte("1").repeat(40)].concat(),
        [gzip("id,x\na,\"1\nb,2\n"), megabyte("c,3\n").repeat(40)].concat(),
        format!("id,x{}\n", ",y".repeat(100_000)).into(),
        format!("id,x\na,{}\n", "1 ".repeat(100_001)).into(),
        format!("id,x\n{empty_vectors}a,{}\n", "1 ".repeat(100_000)).into(),
        [gzip("id,x\n"), megabyte(&format!("# {}\n", "-".repeat(65_533))).repeat(400)].concat(),
    ];
    let mut refusals: Vec<_> =
        tables.iter().map(|table| refusal(project.write("n.csv", table), "check gnn.toml")).collect();
    refusals.push(refusal(&project, "check gnn.toml --set nodes.n.file=/dev/zero"));
    refusals.push(refusal(&project, "check /dev/zero"));
    assert_snapshot!(refusals.join("\n"), @"
    error: n.csv:2: this row is longer than 16 MB
    error: n.csv:2: a cell opens with a quote that does not close at the cell's end
    error: n.csv:1: it has over 100000 columns
    error: n.csv:2: column `x`: this vector has 100001 numbers, and the limit is 100000
    error: n.csv:9002: 9001 vectors of 100000 numbers would take about 3.35 GiB, and `ulimit -v` allows 2.00 GiB
    error: n.csv: it unpacks to over 256 MB, and over 300 times its own size
    error: /dev/zero:1: this row is longer than 16 MB
    error: /dev/zero: it is over 4 MB, too long for a config
    ");
}

#[cfg(target_os = "linux")]
#[test]
fn a_layout_that_claims_too_much_is_refused() {
    let ogb = layouts::project("ogb", "task.kind = 'graph'", &MOLECULES);
    ogb.write("set/raw/num-node-list.csv.gz", "2\n1\n2000000000\n");
    let doubling = (0..60).map(|at| format!("k{}: &k{0} [*k{at}, *k{at}]\n", at + 1));
    let descriptions = [format!("k0: &k0 x\n{}", doubling.collect::<String>()), "- ".repeat(500_000)];
    let [aliased, nested] =
        descriptions.map(|text| layouts::project("dgl", "task.kind = 'link'", &[("meta.yaml", &text)]));
    assert_snapshot!([ogb, aliased, nested].map(|project| refusal(&project, "check gnn.toml")).join("\n"), @"
    error: set/raw/num-node-list.csv.gz: its 2000000003 nodes would take about 111.76 GiB, and `ulimit -v` allows 2.00 GiB
    error: set/meta.yaml: it is too long, or too deeply nested, for a data set's description
    error: set/meta.yaml: it is too long, or too deeply nested, for a data set's description
    ");
}
