//! Working the layers out in pieces, as very large graphs do, gives the vectors that one batch does.

use gnn::config::Device;
use gnn::graph::Lists;
use gnn::nn::Pass;
use gnn::sample::Request;
use gnn::task::Model;

use crate::planted::planted;

#[test]
fn pieces_agree_with_one_batch() {
    let (people, atoms) = (planted("node", "classify"), planted("graph", "classify"));
    for (project, settings) in [
        (&people, ""),
        (&people, "model.layers=1 model.layer=gatv2 edges.knows.features.weight=number"),
        (&people, "model.layers=3 model.residual=input model.norm=layer nodes.person.features.words=tokens"),
        (&people, "model.layer=transformer model.relations=shared model.residual=previous"),
        (&atoms, "model.layers=3 model.root=loop"),
    ] {
        let problem = project.problem(settings);
        let model = Model::new(&problem, gnn::ops::device::open(Device::Cpu).unwrap()).unwrap();
        let last = problem.graph.adjacency.nodes() as u32 - 1;
        let some =
            model.encoder.request(Lists::one((0..last).rev().step_by(7).chain([last, last]).collect()));
        let part = Request { hidden: (1..100).collect(), horizon: 700, ..some.clone() };
        for request in [Request { whole_output: true, ..some.clone() }, some, part] {
            let mut pass = Pass::new(&model.weights, None);
            assert!(model.encode_in_pieces(&request, 1 << 24).unwrap().is_none());
            let pieces = model.encode_in_pieces(&request, 4000).unwrap().expect(settings);
            let [pieces, whole] =
                [pieces, model.encode(&mut pass, request, false).unwrap()].map(|(batch, top)| {
                    let seeds = pass.gather(top.clone(), &batch.seeds).unwrap();
                    [top, seeds].map(|tensor| model.ops().download(&tensor).unwrap()).concat()
                });
            assert_eq!(pieces.len(), whole.len(), "{settings}");
            assert!(pieces.iter().zip(&whole).all(|(a, b)| (a - b).abs() < 1e-4), "{settings}");
        }
    }
}
