//! Each layer gives what PyG's does with the same weights. scripts/expected_layers.py wrote the cases.

use std::collections::HashMap;

use gnn::config::Device;
use gnn::graph::Lists;
use gnn::nn::Pass;
use gnn::task::Model;
use serde::Deserialize;

use crate::harness::Project;
use crate::planted::LINK;

#[derive(Deserialize)]
struct Expected {
    nodes: String,
    edges: String,
    /// A model with fewer relations takes the first rows.
    weights: HashMap<String, Vec<f32>>,
    /// By the settings, a row per node.
    outputs: HashMap<String, Vec<f32>>,
}

#[test]
fn layers_agree_with_pyg() {
    let expected: Expected = serde_json::from_str(include_str!("expected_layers.json")).unwrap();
    let project = Project::new();
    project.write("nodes.csv", &expected.nodes).write("edges.csv", &expected.edges).write(
        "job.toml",
        format!("nodes.n.file = 'nodes.csv'\nedges.e.file = 'edges.csv'\nmodel = {{ layers = 1, hidden = 4, heads = 2, activation = 'elu' }}{LINK}valid = 0\ntest = 0"),
    );
    assert_eq!(expected.outputs.len(), 17);
    for (settings, output) in &expected.outputs {
        let problem = project.problem(settings);
        for device in [Device::Cpu, Device::Burn] {
            let mut model = Model::new(&problem, gnn::ops::device::open(device).unwrap()).unwrap();
            let mut weights = model.weights.download().unwrap();
            for (name, array) in
                weights.iter_mut().filter(|(name, _)| name.starts_with("layers") || name.starts_with("input"))
            {
                array.values = expected.weights[name][..array.values.len()].into();
            }
            model.weights.upload(&weights).unwrap();
            let request = model.encoder.request(Lists::one((0..output.len() as u32 / 4).collect()));
            let (_, vectors) = model.encode(&mut Pass::new(&model.weights, None), request, false).unwrap();
            let found = model.ops().download(&vectors).unwrap();
            let agrees =
                found.len() == output.len() && found.iter().zip(output).all(|(a, b)| (a - b).abs() < 2e-5);
            assert!(agrees, "{settings} on {device}: {found:?}, not {output:?}");
        }
    }
}
