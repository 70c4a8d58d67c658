//! Link evaluation, against brute force.

use std::collections::{BTreeMap, BTreeSet};

use gnn::config::Device;
use gnn::data::Split;
use gnn::task::{Depth, Model};
use serde_json::Value;

use crate::harness::Project;
use crate::planted::*;

const NODES: u32 = 48;

type Pair = (u32, u32);

/// One relation with a given split. The last three nodes have no training edge.
struct Graph {
    project: Project,
    undirected: bool,
    train: Vec<Pair>,
    test: Vec<Pair>,
    known: BTreeSet<Pair>,
}

impl Graph {
    fn new(undirected: bool) -> Self {
        let (project, mut pairs) = (Project::new(), Dice::new(7).pairs(NODES - 3, 220, 3));
        pairs.extend([(45, 0), (1, 46), (46, 47)]);
        let (train, valid, test) = (&pairs[..120], &pairs[120..140], &pairs[140..]);
        let files = "{ train = 'train.csv', valid = 'valid.csv', test = 'test.csv' }";
        project
            .write("nodes.csv", node_table(NODES))
            .write("train.csv", edge_table(train))
            .write("valid.csv", edge_table(valid))
            .write("test.csv", edge_table(&[test, &train[..2]].concat()))
            .write("job.toml", format!("nodes.n.file = 'nodes.csv'\nedges.e = {{ file = {files}, undirected = {undirected} }}{LINK}{MODEL}"));
        let known = both_ways(&pairs, undirected).collect();
        Self { project, undirected, train: train.into(), test: test.into(), known }
    }

    /// A test edge's filtered ranks at its source and at its destination. `score` is told whether the
    /// source is the end that is ranked.
    fn ranks(&self, edge: Pair, score: &impl Fn(Pair, bool) -> f32) -> [f64; 2] {
        [true, false].map(|at_src| {
            let rivals = (0..NODES).map(|node| if at_src { (node, edge.1) } else { (edge.0, node) });
            let points = rivals.filter(|rival| !self.known.contains(rival)).map(|rival| {
                let (rival, own) = (score(rival, at_src), score(edge, at_src));
                f64::from(rival > own) + f64::from(rival == own) / 2.0
            });
            1.0 + points.sum::<f64>()
        })
    }

    #[track_caller]
    fn assert_metrics(&self, metrics: &Value, score: impl Fn(Pair, bool) -> f32) {
        let ranks: Vec<_> = self.test.iter().flat_map(|&edge| self.ranks(edge, &score)).collect();
        assert_mean(metrics, "/mrr", ranks.iter().map(|rank| 1.0 / rank));
        for most in [1, 3, 10] {
            assert_mean(
                metrics,
                &format!("/hits@{most}"),
                ranks.iter().map(|&rank| f64::from(rank <= most.into())),
            );
        }
    }
}

fn both_ways(pairs: &[Pair], mirrored: bool) -> impl Iterator<Item = Pair> {
    pairs.iter().flat_map(move |&(src, dst)| [(src, dst)].into_iter().chain(mirrored.then_some((dst, src))))
}

#[track_caller]
fn assert_mean(json: &Value, pointer: &str, values: impl Iterator<Item = f64> + Clone) {
    let (found, mean) = (number(json, pointer), values.clone().sum::<f64>() / values.count() as f64);
    assert!((found - mean).abs() < 1e-9, "{pointer} is {found}, not {mean}");
}

fn pair(row: &Row) -> Pair {
    (row["src"].parse().unwrap(), row["dst"].parse().unwrap())
}

#[test]
fn the_models_ranks_recall_and_ndcg_agree_with_brute_force() {
    for (undirected, decoder) in [(false, "complex"), (true, "distmult")] {
        let graph = Graph::new(undirected);
        let every: Vec<_> = (0..NODES * NODES).map(|at| (at / NODES, at % NODES)).collect();
        graph.project.write("every.csv", edge_table(&every)).fit("run", &format!("task.decoder={decoder}"));
        let (others, rows) = graph.project.scored("run --edges every.csv");
        assert_eq!(others["left_out"], graph.train.len());
        let scores: BTreeMap<_, f32> =
            rows.iter().map(|row| (pair(row), row["score"].parse().unwrap())).collect();
        let score = |(src, dst): Pair, _| *scores.get(&(src, dst)).unwrap_or_else(|| &scores[&(dst, src)]);

        let (result, rows) = graph.project.scored("run");
        assert_eq!(
            [&result["examples"], &result["left_out"], &result["unseen"]["examples"]],
            [graph.test.len(), 2, 3]
        );
        assert_eq!(rows.iter().map(pair).collect::<Vec<_>>(), graph.test);
        graph.assert_metrics(&result["metrics"], score);
        graph.assert_metrics(&result["by_relation"]["e"], score);
        for (end, name) in ["src", "dst"].into_iter().enumerate() {
            let ranks: Vec<f64> =
                rows.iter().map(|row| row[&format!("{name}_rank")].parse().unwrap()).collect();
            assert_eq!(
                ranks,
                graph.test.iter().map(|&edge| graph.ranks(edge, &score)[end]).collect::<Vec<_>>()
            );
            assert_mean(&result, &format!("/by_end/{name}/mrr"), ranks.iter().map(|rank| 1.0 / rank));
        }

        let of_source = |&src: &u32| {
            let offered = (0..NODES)
                .map(|dst| (src, dst))
                .filter(|edge| graph.test.contains(edge) || !graph.known.contains(edge));
            let mut list: Vec<_> = offered.collect();
            list.sort_by(|&a, &b| score(b, false).total_cmp(&score(a, false)));
            let hits = (0..10).filter(|&place| graph.test.contains(&list[place]));
            let wanted = graph.test.iter().filter(|edge| edge.0 == src).count();
            let gain = |place: usize| 1.0 / (place as f64 + 2.0).log2();
            [
                hits.clone().count() as f64 / wanted as f64,
                hits.map(gain).sum::<f64>() / (0..wanted.min(10)).map(gain).sum::<f64>(),
            ]
        };
        let sources: BTreeSet<_> = graph.test.iter().map(|edge| edge.0).collect();
        assert_mean(&result, "/metrics/recall@10", sources.iter().map(|src| of_source(src)[0]));
        assert_mean(&result, "/metrics/ndcg@10", sources.iter().map(|src| of_source(src)[1]));
    }
}

#[test]
fn the_baselines_agree_with_brute_force() {
    for graph in [false, true].map(Graph::new) {
        let baselines = &graph.project.fit("run", "train.epochs=1")["baselines"];
        graph.assert_metrics(&baselines["popularity"], |(src, dst), at_src| {
            both_ways(&graph.train, graph.undirected)
                .filter(|edge| if at_src { edge.0 == src } else { edge.1 == dst })
                .count() as f32
        });
        let joined: BTreeSet<_> = both_ways(&graph.train, true).collect();
        let neighbours = |node: u32| joined.range((node, 0)..(node + 1, 0)).map(|edge| edge.1);
        graph.assert_metrics(&baselines["common_neighbours"], |(src, dst), _| {
            let common = neighbours(src).filter(|&middle| src != dst && joined.contains(&(middle, dst)));
            common.map(|middle| 1.0 / neighbours(middle).count() as f32).sum()
        });
        let edges: BTreeSet<_> = both_ways(&graph.train, graph.undirected).collect();
        let by_paths = |(src, dst): Pair, at_src: bool| {
            let (anchor, end) = if at_src { (dst, src) } else { (src, dst) };
            let ends = |b: &u32| {
                *b != anchor && end != anchor && edges.contains(&if at_src { (end, *b) } else { (*b, end) })
            };
            let weight =
                |a: u32, b: u32| 1.0 / (neighbours(a).count() as f64 * (neighbours(b).count() as f64).sqrt());
            neighbours(anchor)
                .flat_map(|a| neighbours(a).filter(ends).map(move |b| weight(a, b)))
                .sum::<f64>() as f32
        };
        // Sums that are equal but for their order may round apart, and break a tie.
        let ranks = graph.test.iter().flat_map(|&edge| graph.ranks(edge, &by_paths));
        let mrr = ranks.map(f64::recip).sum::<f64>() / (2 * graph.test.len()) as f64;
        assert!((number(baselines, "/paths/mrr") - mrr).abs() < 1e-3, "{mrr} and {baselines}");
    }
}

#[test]
fn a_constant_scorer_gets_the_middle_rank() {
    // With no features, vectors or layers, all nodes are alike.
    let graph = Graph::new(false);
    let summary = graph.project.fit("run", "model.vectors=none model.layers=0 train.epochs=1");
    graph.assert_metrics(&summary["test"], |_, _| 0.0);
    assert_eq!([&summary["test"]["auc"], &summary["test"]["hits@10"]], [0.5, 0.0]);
}

#[test]
fn nan_ranks_last() {
    let graph = Graph::new(false);
    let problem = graph.project.problem("");
    for device in [Device::Cpu, Device::Burn] {
        let mut model = Model::new(&problem, gnn::ops::device::open(device).unwrap()).unwrap();
        let mut weights = model.weights.download().unwrap();
        weights.values_mut().for_each(|array| array.values.fill(f32::NAN));
        model.weights.upload(&weights).unwrap();
        let metrics = serde_json::json!(model.evaluate(Split::Test, Depth::Overall).unwrap().metrics);
        graph.assert_metrics(&metrics, |edge, _| f32::from(!graph.known.contains(&edge)));
    }
}

#[test]
fn odd_ids_and_nodes_first_seen_in_the_test_split_are_ranked() {
    let project = Project::new();
    project
        .write("train.csv", "src,dst\n007,7\n7,nan\nnan,NA\nNA,7.0\n")
        .write("test.csv", "src,dst\n007,NA\nnan,7\nnew,\"a, \"\"b\"\"\"\n")
        .write(
            "job.toml",
            format!(
                "nodes.n = {{}}\nedges.e.file = {{ train = 'train.csv', test = 'test.csv' }}{LINK}{MODEL}"
            ),
        )
        .fit("run", "train.epochs=1");
    let (result, rows) = project.scored("run");
    let ends: Vec<_> = rows.iter().map(|row| [&*row["src"], &*row["dst"]]).collect();
    assert_eq!(ends, [["007", "NA"], ["nan", "7"], ["new", "a, \"b\""]]);
    assert_eq!([&result["by_end"]["dst"]["candidates"], &result["unseen"]["examples"]], [7, 1]);
}

#[test]
fn the_usual_job_just_works() {
    let (project, pairs) = (Project::new(), Dice::new(8).pairs(600, 6200, 10));
    let mut tables = String::from("nodes.n = {}\n");
    for (name, range) in [("large", 0..5000), ("medium", 5000..6000), ("small", 6000..6200)] {
        project.write(&format!("{name}.csv"), edge_table(&pairs[range]));
        tables += &format!("edges.{name}.file = '{name}.csv'\n");
    }
    project.write("job.toml", format!("{tables}{LINK}valid = 0\ntest = 0.2{MODEL}"));
    let summary = project.result("train job.toml --set train.batch_size=1024 --set train.fanout=[-1,-1]");
    let run = summary["run"].as_str().unwrap();
    assert!(
        run.starts_with("runs")
            && project.weights(run) == project.bytes(&format!("{run}/checkpoints/best/model.safetensors"))
    );
    assert_eq!([&summary["steps"], &summary["best_step"]], [40, 40]);
    assert!(project.text(&format!("{run}/metrics.csv")).starts_with("step,epoch,seconds,lr,loss\n5,1,"));

    let result = project.result("eval");
    assert_eq!(
        [&result["split"], &result["metrics"], &result["baselines"]],
        [&"test".into(), &summary["test"], &summary["baselines"]]
    );
    for (name, examples) in [("large", 1000), ("medium", 200), ("small", 40)] {
        assert_eq!(result["by_relation"][name]["examples"], examples);
        assert!(number(&result["by_relation"][name], "/auc") > 0.85, "{result:#}");
    }
    insta::assert_snapshot!(project.gnn("eval --split valid").to_string().replace(run, "RUN"), @"
    exit 2
    error: RUN: this run has no valid examples
    hint: train with `task.valid` or `task.test` above 0, or with a split that has them
    ");
}
