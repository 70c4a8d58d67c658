//! No input makes a reader panic: each test changes sound files at random, and reads them.
//!
//! By default each tries a fixed set of cases. `GNN_FUZZ_SECONDS=120` goes on for that long, from `GNN_FUZZ_SEED`.

mod mutate;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use gnn::config::{Config, Device};
use gnn::data::Split;
use gnn::error::Result;
use gnn::serve::{Need, Trained};
use gnn::task::{Depth, Model, Problem};
use gnn::train::{Memory, Trainer};

use crate::harness::{Project, setting};
use crate::layouts;
use crate::planted::{Dice, planted_with};
use crate::tables::{gzip, npy, parquet};

/// Runs `case`, which says whether its input was accepted. Both answers have to come up, or it tries too little.
fn fuzz(cases: u64, mut case: impl FnMut(&mut Dice) -> bool) {
    let (start, seconds, first) =
        (Instant::now(), setting("GNN_FUZZ_SECONDS"), setting("GNN_FUZZ_SEED").unwrap_or(0));
    let goes_on =
        |seed: &u64| seconds.map_or(seed - first < cases, |seconds| start.elapsed().as_secs() < seconds);
    let mut outcomes = BTreeMap::<_, Vec<_>>::new();
    for seed in (first..).take_while(goes_on) {
        let outcome = catch_unwind(AssertUnwindSafe(|| case(&mut Dice::new(seed))));
        outcomes.entry(outcome.ok()).or_default().push(seed);
    }
    let [accepted, refused] = [true, false].map(|answer| outcomes.get(&Some(answer)).map_or(0, Vec::len));
    println!("{accepted} accepted, {refused} refused");
    assert_eq!(outcomes.get(&None), None, "the cases of these seeds panicked");
    assert!(accepted > 0 && refused > 0);
}

/// Runs `read` with one of `files` changed, and then puts that back. A checksum is made to agree.
fn with_damage<T>(
    project: &Project,
    files: &[String],
    dice: &mut Dice,
    read: impl FnOnce(&mut Dice) -> T,
) -> T {
    let name = dice.pick(files);
    let sound = project.bytes(name);
    let mut plain = sound.clone();
    if name.ends_with(".gz") && dice.below(8) > 0 {
        plain = std::io::read_to_string(flate2::read::GzDecoder::new(&sound[..])).unwrap().into();
    }
    let changed = match serde_json::from_slice(&plain) {
        Ok(mut json) if name.ends_with(".json") && dice.below(8) > 0 => {
            dice.change_json(&mut json);
            json.to_string().into()
        }
        _ if name.ends_with(".safetensors") && dice.below(4) > 0 => {
            dice.changed_arrays(&safetensors::SafeTensors::deserialize(&plain).unwrap())
        }
        _ => dice.mutated(&plain),
    };
    project.reseal(name, &changed);
    let result = catch_unwind(AssertUnwindSafe(|| read(dice)));
    project.reseal(name, &sound);
    result.unwrap_or_else(|_| {
        panic!("with {name} as \"{}\"", changed[..changed.len().min(4000)].escape_ascii())
    })
}

/// Loads and splits, and unless that would take long, trains a step and evaluates.
fn train(config: Config) -> Result<()> {
    let data = gnn::data::load(&config, None)?;
    gnn::data::giveaway::find(&data);
    let problem = Problem::new(config, data)?;
    let memory = Memory::estimate(&problem)?;
    if memory.weights + memory.batch < 4 << 20 {
        let mut trainer = Trainer::new(Model::new(&problem, gnn::ops::device::open(Device::Cpu)?)?)?;
        trainer.advance()?;
        if !problem.examples(Split::Test).is_empty() {
            trainer.model.evaluate(Split::Test, Depth::Full)?;
        }
    }
    Ok(())
}

fn trains(project: &Project, config: &str) -> bool {
    Config::load(&project.path(config), &[]).and_then(train).is_ok()
}

#[test]
fn configs() {
    const SETTINGS: &str = "seed task.kind task.target task.label task.objective task.split task.valid task.test \
        task.split_by task.snapshots task.folds task.fold task.metric task.positive task.class_weights task.rank \
        task.negatives task.decoder task.reciprocal task.penalty task.loss model.layer model.layers model.hidden \
        model.heads model.root model.norm model.residual model.identity model.relations model.vectors model.paths \
        model.path_hops model.path_width model.path_budget model.pool model.edge_dropout model.input_dropout \
        train.epochs train.max_steps train.batch_size train.fanout train.lr train.checkpoint_every sweep.trials \
        sweep.train.lr sweep.model.hidden nodes.person.time nodes.person.where nodes.person.id nodes.person.skip \
        nodes.person.features.words nodes.person.features.x0 nodes.person.delimiter nodes.person.columns \
        nodes.other edges.knows.time edges.knows.where edges.knows.relation edges.knows.undirected edges.knows.from \
        edges.knows.src edges.knows.features.weight edges.knows.file edges.knows.date_format edges.knows.missing \
        edges.knows.encoding edges.knows.decimal edges.knows.graph edges.bond.graph nodes.atom.graph graphs.id";
    const VALUES: &str = "0 1 2 3 5 -1 0.5 0.99 1e-300 1e300 nan inf 8192 2147483647 9223372036854775807 true all \
        none '' é % , {} [] [''] [1] [-1,2] [0.1,0.2] ['y0','y0'] ['id','x0'] {min=1,max=9} link node edge graph \
        person knows class amount weight x0 y0 dst src red regress multilabel time time_per_src loss auc dot complex \
        softmax gcn gin transformer loop layer input shared typed attend max balanced number date category text \
        sparse vector x0>0 weight>9 class=='red' %Y%s%Q utf-16le *.csv {kind='tokens',vocabulary=0} \
        {kind='tokens',separator=''} {train='edges.csv',test='edges.csv'}";
    let [settings, values] = [SETTINGS, VALUES].map(|words| words.split_whitespace().collect::<Vec<_>>());
    let tasks = [("link", ""), ("node", "classify"), ("edge", "regress"), ("graph", "multilabel")];
    let projects = tasks.map(|(kind, objective)| planted_with(kind, objective, 42));
    fuzz(150, |dice| {
        let project = dice.pick(&projects);
        if dice.below(3) == 0 {
            return with_damage(project, &["job.toml".into()], dice, |_| trains(project, "job.toml"));
        }
        // The settings that work are piled up, to try how they fit together.
        let (mut config, mut kept) = (Config::load(&project.path("job.toml"), &[]).unwrap(), Vec::new());
        for _ in 0..60 {
            let setting = [format!("{}={}", dice.pick(&settings), dice.pick(&values))];
            let tried =
                catch_unwind(|| config.with(&setting).ok().filter(|changed| train(changed.clone()).is_ok()));
            if let Some(changed) = tried.unwrap_or_else(|_| panic!("with {kept:?} and {setting:?}")) {
                config = changed;
                kept.extend(setting);
            }
        }
        !kept.is_empty()
    });
}

#[test]
fn tables() {
    let project = Project::new();
    let person = |id: u8| {
        let split = ["train", "train", "valid", "test"][usize::from(id % 4)];
        format!(
            "{id};\"1.{id}00,5\";Köln;1{id}.02.2024 10:30;['a', 'b{id}'];3:0.5 {id}:2;Free text;[1, {id}];{};{split}\r\n",
            id % 2
        )
    };
    let people: String = (2..10).map(person).collect();
    project
        .write("people.csv", format!("Staff\r\nid;worth;town;born;tags;pairs;note;vector;label;split\r\n{people}"))
        .write("people.npy", npy("<f4", false, [8, 2], (0..16u8).flat_map(|x| f32::from(x).to_le_bytes())))
        .write("things.parquet", parquet(2))
        .write("things.npy", npy(">i2", true, [2, 3], 0..12))
        .write("owns.tsv.gz", gzip("# who owns what\nsrc\tdst\thow\tsince\n2\t2\ta\t2024-01-31\n3\t3\tb\t2024-02-01T10:00+02:00\n4\t2\ta\t2023-12-01\n"))
        .write("knows.txt", "2 3 0.5\n3  4 1\n5 6 7\n% more\n8 9 -1\n");
    project.write(
        "gnn.toml",
        "task = { kind = 'node', target = 'person', label = 'label', split = 'split' }\nmodel = { layer = 'gat', hidden = 4 }
        edges.owns = { file = 'owns.tsv.gz', from = 'person', to = 'thing', relation = 'how', features.since = 'date', where = 'since > 2020-01-01' }
        edges.knows = { file = 'knows.txt', from = 'person', to = 'person', columns = ['src', 'dst', 'w'], features.w = 'number' }
        nodes.thing = { file = 'things.parquet', matrix = 'things.npy', features = { weight = 'number', seen = 'date', vector = 'vector', tags = 'tokens' } }
        [nodes.person]\nfile = 'people.csv'\nmatrix = 'people.npy'
        features = { worth = 'number', town = 'category', born = 'date', tags = 'tokens', pairs = 'sparse', note = 'text', vector = 'vector' }",
    );
    train(Config::load(&project.path("gnn.toml"), &[]).unwrap()).unwrap();
    let mut files = project.files("");
    files.retain(|name| name != "gnn.toml");
    let paths: Vec<_> = files.iter().map(|name| project.path(name)).collect();
    files.extend(["people.csv", "things.parquet"].map(String::from));
    fuzz(500, |dice| {
        with_damage(&project, &files, dice, |_| {
            drop(gnn::data::guess::guess(&paths).map(|draft| draft.render(&project.path(""))));
            trains(&project, "gnn.toml")
        })
    });
}

#[test]
fn layouts() {
    let projects = [
        ("ogb", "graph", &layouts::MOLECULES[..]),
        ("ogb", "node", layouts::PAPERS),
        ("tu", "graph", layouts::TU),
        ("dgl", "graph", layouts::DGL_GRAPHS),
        ("neo4j", "link", layouts::NEO4J),
    ]
    .map(|(layout, kind, files)| {
        layouts::project(layout, &format!("task.kind = '{kind}'\nmodel.hidden = 4"), files)
    });
    fuzz(500, |dice| {
        let project = dice.pick(&projects);
        let files: Vec<_> = project.files("set").iter().map(|name| format!("set/{name}")).collect();
        with_damage(project, &files, dice, |_| {
            drop(
                gnn::data::guess::guess(&[project.path("set")]).map(|draft| draft.render(&project.path(""))),
            );
            trains(project, "gnn.toml")
        })
    });
}

fn fixtures() -> Project {
    let (project, version) = (Project::new(), gnn::run::files::FORMAT_VERSION);
    project.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/v{version}")), ".");
    project
}

/// The files in `folder` that gnn reads, with the descriptions, which have most to go wrong, thrice.
fn stored_files(project: &Project, folder: &str) -> Vec<String> {
    let times = |name: &str| match name {
        _ if name.ends_with("README.md") || name.contains("previous/") => 0,
        _ if name.ends_with("checksums.json") || name.ends_with(".u64") => 1,
        _ => 3,
    };
    project.files(folder).iter().flat_map(|name| vec![format!("{folder}/{name}"); times(name)]).collect()
}

/// In a process of its own, which also shows a crash in a kernel, and a loop without end.
fn succeeds(project: &Project, line: &str) -> bool {
    let outcome =
        project.gnn_after("rm -rf out && ulimit -t 20", &format!("{line} --threads 1 --device cpu"));
    assert!(matches!(outcome.status, Some(0..=2)), "gnn {line}: {:?} {}", outcome.status, outcome.stderr);
    outcome.status == Some(0)
}

/// On the emulated card, which fails at any access out of a buffer's bounds.
#[cfg(target_os = "linux")]
fn succeeds_on_a_card(project: &Project, line: &str) -> bool {
    let _ = std::fs::remove_dir_all(project.path("out"));
    let outcome = crate::cuda::on(project, "70", &[], &format!("{line} --threads 1 --device cuda"));
    let is_orderly = matches!(outcome.status, Some(0 | 2)) || outcome.stderr.contains(gnn::train::DIVERGED);
    assert!(is_orderly, "gnn {line}: {:?} {}", outcome.status, outcome.stderr);
    outcome.status == Some(0)
}

#[cfg(not(target_os = "linux"))]
use succeeds as succeeds_on_a_card;

#[test]
fn exports() {
    let project = fixtures();
    let files = ["link", "node"].map(|task| (task, stored_files(&project, &format!("{task}/model"))));
    fuzz(200, |dice| {
        let (task, files) = dice.pick(&files);
        with_damage(&project, files, dice, |dice| {
            let asked = if *task == "link" { "--src p1 --relation knows --dst p4" } else { "--src p1" };
            let lines = [
                "predict TASK/model",
                "predict TASK/model --data TASK/job.toml",
                "embed TASK/model --output out/vectors.csv",
                &format!("explain TASK/model {asked}"),
                "report TASK/model --output out/report.html",
                "export TASK/model --out out",
                "train TASK/job.toml --from TASK/model --out out --set train.max_steps=1",
            ];
            // Most damage is refused at once, which is quicker to see in this process.
            let opens =
                |need| Trained::open(&project.path(&format!("{task}/model")), None, &[], need).is_ok();
            let run = if dice.below(8) == 0 { succeeds_on_a_card } else { succeeds };
            (opens(Need::Predictions) || opens(Need::Everything) || dice.below(8) == 0)
                && run(&project, &dice.pick(&lines).replace("TASK", task))
        })
    });
}

#[test]
fn runs() {
    let project = fixtures();
    let files = ["link", "node"].map(|task| (task, stored_files(&project, &format!("{task}/run"))));
    fuzz(60, |dice| {
        let (task, files) = dice.pick(&files);
        with_damage(&project, files, dice, |dice| {
            let _ = std::fs::remove_dir_all(project.path("copy"));
            project.copy_in(&project.path(&format!("{task}/run")), "copy/run");
            let lines = [
                "resume copy/run --set train.epochs=13",
                "resume copy/run --set train.max_steps=5",
                "eval copy/run",
                "predict copy/run",
                "report copy/run",
                "export copy/run --out out",
            ];
            succeeds(&project, lines[dice.index(lines.len())])
        })
    });
}
