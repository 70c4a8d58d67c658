//! Whole steps and short trainings on `cpu` agree with `burn`.

use gnn::config::Device;
use gnn::random::Key;
use gnn::task::{Model, Problem, Schedule};

use crate::planted::*;

const DROPOUT: &str =
    "model.input_dropout=0.2 model.attention_dropout=0.2 model.edge_dropout=0.2 model.output_dropout=0.2";

/// The first step's loss, and then each weight's gradient.
fn first_step(problem: &Problem, device: Device) -> Vec<(String, Vec<f32>)> {
    let model = Model::new(problem, gnn::ops::device::open(device).unwrap()).unwrap();
    let (loss, gradients) =
        model.gradients(model.planner.plan(Schedule::new(problem).batch(0), Key::new(0))).unwrap();
    let named = model.weights.list.iter().zip(gradients).map(|(weight, gradient)| {
        (
            weight.name.clone(),
            gradient.values.unwrap_or_else(|| panic!("the loss does not reach {}", weight.name)),
        )
    });
    let all = [("loss".to_owned(), loss)].into_iter().chain(named);
    all.map(|(name, tensor)| (name, model.ops().download(&tensor).unwrap())).collect()
}

fn agree(kind: &str, objective: &str, settings: &str) {
    let project = planted_with(kind, objective, 60);
    let settings = format!(
        "model.hidden=18 model.heads=3 train.batch_size=24 train.max_steps=4 train.lr=0.005 {settings}"
    );
    let problem = project.problem(&settings);
    let [cpu, burn] = [Device::Cpu, Device::Burn].map(|device| first_step(&problem, device));
    for ((name, cpu), (_, burn)) in cpu.iter().zip(&burn) {
        let tolerance = 1e-6 + 1e-4 * burn.iter().fold(0.0, |most, x| x.abs().max(most));
        assert!(
            cpu.iter().zip(burn).all(|(a, b)| (a - b).abs() <= tolerance),
            "{name} in {kind}, {settings}"
        );
    }

    let [cpu, burn] =
        ["cpu", "burn"].map(|device| project.fit(device, &format!("{settings} device={device}")));
    assert_eq!([&cpu["device"], &burn["device"]], ["cpu", "burn"]);
    let result = match (kind, objective) {
        ("link", _) => "/test/mrr",
        (_, "regress") => "/test/rmse",
        _ => "/test/loss",
    };
    // One pair of ranks that swaps moves the mean of so few.
    for (figure, share) in [("/loss", 1e-3), (result, if kind == "link" { 0.05 } else { 1e-3 })] {
        let [cpu, burn] = [&cpu, &burn].map(|summary| number(summary, figure));
        assert!((cpu - burn).abs() <= share * burn, "{figure} is {cpu} and {burn} in {kind}, {settings}");
    }
}

#[test]
fn every_layer_agrees() {
    for layer in ["gat", "gatv2", "transformer", "sage", "gcn", "gin"] {
        agree("node", "classify", &format!("model.layer={layer} model.residual=previous"));
        agree(
            "link",
            "",
            &format!(
                "model.layer={layer} model.relations=shared model.root=loop edges.knows.features.weight=number train.fanout=[3,2] {DROPOUT}"
            ),
        );
    }
}

#[test]
fn every_decoder_and_loss_agrees() {
    for decoder in ["distmult", "complex", "dot"] {
        agree("link", "", &format!("task.decoder={decoder} model.vectors=all"));
        agree("link", "", &format!("task.decoder={decoder} task.loss=softmax task.negatives=all"));
    }
    agree("link", "", "task.decoder=complex task.loss=softmax edges.knows.undirected=true");
    agree("link", "", "task.negatives=all");
}

#[test]
fn paths_agree() {
    agree("link", "", "model.paths=typed model.path_width=7 task.reciprocal=true task.penalty=0.1");
    agree("link", "", "model.paths=attend model.path_budget=20 task.loss=softmax");
    agree("link", "", "model.paths=typed model.path_weight=0.5 train.path_batch=8 task.negatives=all");
}

#[test]
fn every_task_and_objective_agrees() {
    for (objective, pool, settings) in [
        ("classify", "mean", "task.class_weights=balanced model.norm=layer"),
        ("multilabel", "sum", "model.residual=input model.identity=0.5 model.activation=relu"),
        ("regress", "max", DROPOUT),
    ] {
        agree("node", objective, &format!("{settings} nodes.person.features.words=tokens"));
        agree("edge", objective, &format!("{settings} edges.knows.features.weight=number"));
        agree("graph", objective, &format!("{settings} model.pool={pool} edges.bond.features.weight=number"));
    }
}

/// Training folds the last layer into the classifier, and evaluation does not.
#[test]
fn a_folded_classifier_has_the_plain_loss() {
    for (kind, settings) in [
        ("node", "model.layer=gat model.heads=2"),
        ("node", "model.layer=gat model.heads=4"),
        ("node", "model.layer=gcn model.root=loop"),
        ("graph", "model.layer=gat model.heads=2 model.pool=sum"),
        ("graph", "model.layer=sage model.pool=mean"),
    ] {
        let project = planted_with(kind, "classify", 600);
        let problem =
            project.problem(&format!("model.hidden=32 model.dropout=0 train.batch_size=all {settings}"));
        let mut model = Model::new(&problem, gnn::ops::device::open(Device::Cpu).unwrap()).unwrap();
        // The biases start at zero, which would hide a misplaced one.
        let mut weights = model.weights.download().unwrap();
        let values = weights.values_mut().flat_map(|array| &mut array.values);
        values.zip(0..).for_each(|(value, at)| *value += 0.05 * Key::new(1).signed(at));
        model.weights.upload(&weights).unwrap();
        let loss =
            model.gradients(model.planner.plan(Schedule::new(&problem).batch(0), Key::new(0))).unwrap().0;
        let folded = f64::from(model.ops().download(&loss).unwrap()[0]);
        let plain = model.evaluate(gnn::data::Split::Train, gnn::task::Depth::Quick).unwrap().metrics["loss"];
        assert!((folded - plain).abs() < 1e-4 * plain, "{folded} and {plain} in {kind}, {settings}");
    }
}

#[test]
fn the_sparse_optimizer_moves_only_the_vectors_that_a_step_read() {
    let (project, settings) = (
        planted("link", ""),
        "model.layers=0 model.vectors=all task.negatives=1 train.batch_size=4 train.max_steps=1",
    );
    let [first, dense, sparse] = ["train.lr=1e-30", "train.sparse=false", "train.sparse=true"].map(|more| {
        let problem = project.problem(&format!("{settings} {more}"));
        let model = Model::new(&problem, gnn::ops::device::open(Device::Cpu).unwrap()).unwrap();
        let mut trainer = gnn::train::Trainer::new(model).unwrap();
        trainer.advance().unwrap();
        trainer.model.weights.download().unwrap().shift_remove("input.person.vectors").unwrap()
    });
    let rows =
        |array: &gnn::nn::Array| array.values.chunks(array.shape[1]).map(<[f32]>::to_vec).collect::<Vec<_>>();
    let (first, dense, sparse) = (rows(&first), rows(&dense), rows(&sparse));
    let moved: Vec<_> = (0..first.len()).filter(|&row| sparse[row] != first[row]).collect();
    assert!(
        (4..=12).contains(&moved.len()) && moved.iter().all(|&row| sparse[row] == dense[row]),
        "{moved:?}"
    );
    assert!(dense.iter().zip(&first).all(|(after, before)| after != before));
    agree("link", "", "train.sparse=true model.vectors=all train.fanout=[2,2]");
}
