//! Splits by time, repeated events and row filters.

use std::collections::BTreeSet;

use gnn::data::Split;

use crate::harness::Project;
use crate::planted::*;

const EVENTS: u32 = 1000;
const USERS: u32 = 40;

/// Event `t` joins a user to the new item `t`. Only a tag on the item tells the user's class and the label,
/// and it is put there `delay` after the event.
fn tagged(kind: &str, delay: f64) -> Project {
    let (project, mut dice) = (Project::new(), Dice::new(10));
    let users: Vec<_> = (0..EVENTS).map(|_| dice.below(USERS)).collect();
    let rows = |row: &dyn Fn(u32, u32) -> String| {
        users.iter().zip(0..).map(|(&user, time)| row(user, time)).collect::<Vec<_>>()
    };
    project
        .write("users.csv", table("id,class", (0..USERS).map(|user| format!("{user},c{}", user % 4))))
        .write("tags.csv", table("id,class", (0..4).map(|tag| format!("{tag},c{tag}"))));
    // In labelled tasks the tag has nothing to do with the user.
    let tag = |user: u32, time: u32| if kind == "link" { user % 4 } else { Dice::new(time.into()).below(4) };
    project
        .write(
            "events.csv",
            table(
                "src,dst,time,label",
                rows(&|user, time| format!("{user},{time},{time},{}", tag(user, time) % 2)),
            ),
        )
        .write(
            "tagged.csv",
            table(
                "src,dst,time",
                rows(&|user, time| format!("{time},{},{}", tag(user, time), f64::from(time) + delay)),
            ),
        );
    let shared = "
nodes.item = {}
nodes.tag = { file = 'tags.csv', features.class = 'category' }
edges.tagged = { file = 'tagged.csv', from = 'item', to = 'tag', time = 'time' }";
    let events = "
nodes.user = { file = 'users.csv', features.class = 'category' }
edges.event = { file = 'events.csv', from = 'user', to = 'item', time = 'time' }";
    let task = match kind {
        "link" => format!("{events}{LINK}rank = 'src'"),
        "edge" => format!("{events}\n[task]\nkind = 'edge'\nlabel = 'label'"),
        // The event is a node, which is one hop from its item and two from the tag.
        _ => "
nodes.event = { file = 'events.csv', id = 'dst', time = 'time' }
edges.about = { file = 'about.csv', from = 'event', to = 'item' }
[task]
kind = 'node'
label = 'label'"
            .into(),
    };
    project
        .write("about.csv", table("src,dst", rows(&|_, time| format!("{time},{time}"))))
        .write("job.toml", format!("{shared}{task}\ntarget = 'event'\nvalid = 0.1\ntest = 0.3{MODEL}"));
    project
}

fn auc(project: &Project, settings: &str) -> f64 {
    number(
        &project.fit("run", &format!("model.vectors=none train.epochs=4 task.snapshots=8 {settings}")),
        "/test/auc",
    )
}

#[test]
fn a_signal_helps_only_if_it_comes_before_the_example() {
    for (kind, split) in [
        ("link", "time"),
        ("link", "time_per_src"),
        ("edge", "time"),
        ("edge", "time_per_src"),
        ("node", "time"),
    ] {
        // A node comes with the edges of its own moment, and an edge does not.
        let soonest = if kind == "node" { 0.5 } else { 0.0 };
        let [before, after] =
            [-2000.0, soonest].map(|delay| auc(&tagged(kind, delay), &format!("task.split_by={split}")));
        assert!(before > 0.8 && (after - 0.5).abs() < 0.1, "{kind}, {split}: {before} and {after}");
    }
}

#[test]
fn paths_cross_no_later_edge() {
    let settings = "model.paths=typed model.path_width=8 model.path_budget=100 model.layers=0 task.loss=softmax train.batch_size=32";
    let [before, after] = [-2000.0, 0.0].map(|delay| auc(&tagged("link", delay), settings));
    assert!(before > 0.8 && (after - 0.5).abs() < 0.1, "{before} and {after}");
}

#[test]
fn a_node_sees_its_edges_up_to_its_own_time() {
    let [before, after] = [0.0, 0.5].map(|delay| auc(&tagged("node", delay), "edges.tagged.from=event"));
    assert!(before > 0.95 && (after - 0.5).abs() < 0.1, "{before} and {after}");
}

#[test]
fn the_latest_examples_are_held_out_overall_or_per_source() {
    let project = tagged("link", 0.0);
    let items = |rows: &[Row]| rows.iter().map(|row| row["dst"].parse().unwrap()).collect::<BTreeSet<u32>>();
    project.fit("overall", "train.epochs=1");
    assert_eq!(items(&project.scored("overall --split valid").1), (600..700).collect());
    assert_eq!(items(&project.scored("overall").1), (700..1000).collect());

    project.fit("each", "train.epochs=1 task.split_by=time_per_src");
    let mut events = project.rows("events.csv");
    events.sort_by_key(|row| row["src"].clone());
    let latest = |own: &[Row]| items(&own[own.len() - (0.3 * own.len() as f64).round() as usize..]);
    assert_eq!(
        items(&project.scored("each").1),
        events.chunk_by(|a, b| a["src"] == b["src"]).flat_map(latest).collect()
    );
}

#[test]
fn times_that_cannot_be_split_are_pointed_out() {
    let project = tagged("link", 0.0);
    project.edit("events.csv", |_, cells| cells[2] = "2020".into());
    insta::assert_snapshot!(project.gnn("train job.toml -q --set train.epochs=1").ok().stderr, @"
    warning: the valid split is empty, as there are too few different times
    warning: the test split is empty, as there are too few different times
    ");
}

#[test]
fn a_mirror_image_is_held_out_with_its_edge_per_source_too() {
    let (project, pairs) = (Project::new(), Dice::new(11).pairs(60, 600, 1));
    let rows = pairs
        .iter()
        .zip(0..)
        .flat_map(|((a, b), time)| [format!("{a},{b},{time}"), format!("{b},{a},{time}")]);
    project
        .write("edges.csv", table("src,dst,time", rows))
        .write("job.toml", format!("nodes.n = {{}}\nedges.e = {{ file = 'edges.csv', time = 'time' }}{LINK}split_by = 'time_per_src'{MODEL}"))
        .fit("run", "train.epochs=1");
    let test: BTreeSet<_> =
        project.scored("run").1.iter().map(|row| (row["src"].clone(), row["dst"].clone())).collect();
    assert!(test.len() > 100 && test.iter().all(|(src, dst)| test.contains(&(dst.clone(), src.clone()))));
}

#[test]
fn repeated_rows_are_separate_events_only_with_a_time_or_a_label() {
    let project = Project::new();
    project.write(
        "edges.csv",
        table(
            "src,dst,time,label",
            (0..200).map(|row| format!("{},{},{row},{}", row % 20, 20 + row % 20, row % 3)),
        ),
    );
    for (run, keys, task, examples) in [
        ("plain", "", LINK, 4),
        ("timed", ", time = 'time'", LINK, 0),
        ("labelled", "", "\n[task]\nkind = 'edge'\nlabel = 'label'\nobjective = 'regress'\n", 40),
    ] {
        project.write(
            "job.toml",
            format!("nodes.n = {{}}\nedges.e = {{ file = 'edges.csv'{keys} }}{task}test = 0.2{MODEL}"),
        );
        let problem = project.problem("");
        assert_eq!(problem.examples(Split::Test).len(), examples, "{run}");
        // A link that only repeats a training edge stays an event, but is nothing new to predict.
        assert_eq!(
            [problem.edges.count(), problem.left_out(Split::Test)],
            match run {
                "plain" => [20, 0],
                "timed" => [200, 40],
                _ => [200, 0],
            },
            "{run}"
        );
    }
}

#[test]
fn recommending_the_films_that_are_rated_highly_is_one_config() {
    let (project, mut dice) = (Project::new(), Dice::new(12));
    let ratings = (0..60 * 80).filter_map(|at| {
        let (user, film) = (at / 80, at % 80);
        let rating = if user % 8 == film % 8 { 4 + dice.below(2) } else { 1 + dice.below(3) };
        (rating >= 4 || dice.below(4) == 0)
            .then(|| format!("{user},{film},{rating},{}", dice.below(1_000_000)))
    });
    let tables = r#"
nodes.user = {}
nodes.film = { file = "films.csv", features.genres = { kind = "tokens", separator = "|" } }
edges.likes = { file = "ratings.csv", from = "user", to = "film", time = "time", where = "rating >= 4" }"#;
    project
        .write("ratings.csv", table("src,dst,rating,time", ratings))
        .write("films.csv", table("id,genres", (0..80).map(|film| format!("{film},Genre {}|Any", film % 8))))
        .write("job.toml", format!("{tables}{LINK}split_by = 'time_per_src'\nrank = 'dst'\ntest = 0.2\nmetric = 'ndcg@10'\nsnapshots = 4{MODEL}"))
        .fit("run", "");
    let (result, rows) = project.scored("run");
    let genre = |id: &String| id.parse::<u32>().unwrap() % 8;
    assert!(
        rows.len() == 120
            && rows.iter().all(|row| genre(&row["src"]) == genre(&row["dst"]) && row["src_rank"].is_empty())
    );
    assert_eq!(result["by_end"]["dst"]["candidates"], 80);
    assert!(
        number(&result, "/metrics/recall@10") > 0.9
            && number(&result, "/baselines/popularity/recall@10") < 0.2,
        "{result:#}"
    );
}
