//! The operations one by one: against burn, and against the CPU at sizes where the launch code changes course.

use std::process::Command;
use std::sync::Arc;

use gnn::config::Pool;
use gnn::error::Result;
use gnn::graph::{Adjacency, EdgeList, Lists};
use gnn::ops::cpu::Cpu;
use gnn::ops::{AdamW, Attend, Backend, Candidates, Rows, Score, Tape, Target, Tensor, Update};
use gnn::random::{Dropout, Key};
use gnn::sample::{Negatives, Request};

use super::emulator::{self, H100, V100};
use crate::harness::{Outcome, Project};

/// The whole of `doctor --thorough` takes minutes on the emulator, so these are cross-sections of it.
fn agrees_with_burn(card: &str, cases: &str) {
    let project = Project::new();
    let mut doctor = project.command("doctor --device cuda --thorough --threads 1 --only");
    Outcome::of(emulator::plug(doctor.arg(cases), card)).ok();
}

#[test]
fn every_operation_agrees_with_burn_at_an_odd_width() {
    agrees_with_burn(H100, "small, 3 x 7");
    agrees_with_burn(H100, "empty");
}

#[test]
fn every_operation_agrees_with_burn_at_a_usual_width() {
    agrees_with_burn(H100, "small, 4 x 16");
}

#[test]
fn every_operation_agrees_with_burn_on_hubs() {
    agrees_with_burn(H100, "large, 3 x 7");
}

#[test]
fn products_agree_with_burn_without_tensor_cores() {
    agrees_with_burn(V100, "linear");
}

#[test]
fn the_emulator_finds_planted_faults() {
    for (kernel, report) in [
        ("past_the_end", "an access out of bounds"),
        ("never_written", "never written"),
        ("misaligned", "a misaligned access"),
        ("two_blocks_write", "a race in global memory"),
        ("missing_barrier", "a race in shared memory"),
        ("divergent_barrier", "a barrier is not reached by every thread"),
        ("wrong_mask", "waits for a lane that never comes"),
    ] {
        let outcome = Outcome::of(Command::new(emulator::folder().join("faults")).arg(kernel));
        assert!(
            outcome.status == Some(70) && outcome.stderr.contains(report),
            "{kernel}: {}",
            outcome.stderr
        );
    }
    Outcome::of(Command::new(emulator::folder().join("faults")).arg("sound")).ok();
}

/// Holds the card's results against the CPU's.
#[track_caller]
fn compare(tolerance: f32, work: impl Fn(&dyn Backend) -> Result<Vec<Vec<f32>>>) {
    let (_turn, card) = emulator::card();
    for (at, (found, expected)) in work(&card).unwrap().iter().zip(work(&Cpu::default()).unwrap()).enumerate()
    {
        assert_eq!(found.len(), expected.len(), "result {at}");
        let room = tolerance * expected.iter().fold(1f32, |most, value| most.max(value.abs()));
        let wrong = found.iter().zip(&expected).find(|(a, b)| a.is_nan() || (*a - *b).abs() > room);
        assert_eq!(wrong, None, "result {at}");
    }
}

/// Sixteenths, which TF32 holds exactly.
fn random(ops: &dyn Backend, seed: u64, rows: usize, cols: usize) -> Result<Tensor> {
    let value = |at| Key::new(seed).below(at as u32, 33) as f32 / 16.0 - 1.0;
    ops.upload(&(0..rows * cols).map(value).collect::<Vec<_>>(), rows, cols)
}

/// An output, and the gradients of `inputs` under a random gradient of it.
fn with_gradients<const N: usize>(
    ops: &dyn Backend,
    shapes: [(usize, usize); N],
    forward: impl FnOnce(&mut Tape, [Tensor; N]) -> Result<Tensor>,
) -> Result<Vec<Vec<f32>>> {
    let mut tape = Tape::default();
    let inputs = shapes.map(|(rows, cols)| tape.watch(random(ops, rows as u64, rows, cols).unwrap()));
    let vars = inputs.each_ref().map(|input| input.var);
    let y = forward(&mut tape, inputs)?;
    let values = ops.download(&y)?;
    let mut gradients = tape.backward(y.var, random(ops, 0, values.len() / y.cols, y.cols)?)?;
    std::iter::once(Ok(values)).chain(vars.map(|var| ops.download(&gradients.take(var).unwrap()))).collect()
}

/// 40 islands of 50 nodes in two node types, each with two relations and a hub.
fn islands() -> Arc<Adjacency> {
    let list = |seed: u32| {
        let end = |side: u64, edge: u32, spread| {
            edge % 40 * 50 + Key::new(side).with(seed.into()).below(edge, spread)
        };
        EdgeList {
            src: (0..3000).map(|edge| end(0, edge, 50)).collect(),
            dst: (0..3000).map(|edge| end(1, edge, if seed == 0 { 50 } else { 1 })).collect(),
            ids: (0..3000).map(|edge| 1 + 2 * edge + seed).collect(),
            undirected: seed == 0,
        }
    };
    Arc::new(Adjacency::new(vec![0, 975, 2000], &[list(0), list(1)]))
}

/// Each bit of `choice` picks one feature of the request.
fn request(choice: u32) -> Request {
    let (key, has) = (Key::new(choice.into()), |bit: u32| choice >> bit & 1 == 1);
    let seeds = match choice % 4 {
        0 => [950..1000, 0..50].into_iter().collect(),
        1 => Lists::one((0..2000).rev().collect()),
        _ => Lists::one((0..30).map(|at| key.below(at, 2000)).collect()),
    };
    let mut request = Request { key, degrees: true, whole_input: has(2), ..Request::exact(seeds, 3) };
    if choice % 4 == 3 {
        // Too many for the host to draw as well.
        request.negatives =
            Some(Negatives { answers: vec![3, 1999], ranges: vec![0..40, 1900..2000], count: 9000, key });
    }
    if has(3) {
        request.fanouts = vec![None, Some(2), None];
        (request.hidden, request.horizon) = ((1..6000).step_by(7).collect(), 5000);
        request.dropout = Dropout::new(0.1, key);
    }
    request
}

#[test]
fn batches_are_the_hosts_whatever_the_host_knows_of_their_size() {
    let graph = islands();
    compare(1e-6, |ops| {
        let (resident, tape, mut results) = (ops.graph(&graph)?, &mut Tape::default(), Vec::new());
        let numbers = ops.upload(&(0..2000).map(|row| row as f32).collect::<Vec<_>>(), 2000, 1)?;
        for request in (0..16).map(request) {
            let batch = ops.sample(&resident, &request)?;
            let mut lists: Vec<&Rows> = batch.inputs.iter().flatten().chain(&batch.candidates).collect();
            lists.push(&batch.seeds);
            for block in &batch.blocks {
                lists.extend([&block.own, &block.sources, &block.queries]);
                // The mask depends on each edge's number, and the weights on the degrees.
                let (values, dropout) =
                    (ops.gather(tape, numbers.clone(), &block.sources)?, Dropout::new(0.5, request.key));
                let attend = Attend {
                    block: block.clone(),
                    heads: 1,
                    values,
                    score: Score::Symmetric,
                    edges: None,
                    base: None,
                    dropout,
                };
                results.push(ops.download(&ops.attend(tape, attend)?.output)?);
            }
            for rows in lists {
                results.push(ops.download(&ops.gather(tape, numbers.clone(), rows)?)?);
            }
        }
        Ok(results)
    });
}

#[test]
fn more_groups_than_a_block_has_threads() {
    compare(1e-6, |ops| {
        let rows =
            ops.rows((0..300).map(|group| (group % 7..70).step_by(9 + group as usize % 50)).collect())?;
        with_gradients(ops, [(70, 4), (300 * 4, 6), (300, 6)], |tape, [x, weight, bias]| {
            ops.linear(tape, x, Some(&rows), weight, Some(bias))
        })
    });
}

#[test]
fn a_sort_of_three_passes_and_a_sum_of_many_blocks() {
    compare(1e-6, |ops| {
        let rows = ops.rows(Lists::one(
            (0..70_000).map(|at| Key::new(0).below(at, 270_000) * (at % 3).min(1)).collect(),
        ))?;
        with_gradients(ops, [(270_000, 1)], |tape, [x]| ops.gather(tape, x, &rows))
    });
}

#[test]
fn long_rows_and_long_lists() {
    compare(1e-6, |ops| {
        with_gradients(ops, [(5, 8), (3000, 8)], |tape, [queries, x]| ops.dot(tape, queries, x, None))
    });
    compare(1e-6, |ops| {
        let rows = ops.rows([0..900, 900..901, 1000..3000].into_iter().collect())?;
        with_gradients(ops, [(3000, 8)], |tape, [x]| ops.pool(tape, x, &rows, Pool::Max))
    });
    compare(1e-5, |ops| {
        let target = Target::Squared { values: vec![0.5; 9000], weights: vec![1e-3; 9000] };
        Ok(vec![ops.download(&ops.loss(random(ops, 0, 9000, 1)?, &target)?.0)?])
    });
}

#[test]
fn more_weights_than_one_launch_of_adamw_takes() {
    compare(1e-6, |ops| {
        let state = |at: usize| {
            Ok([random(ops, 1, at * 13, 1)?, random(ops, 2, at * 13, 1)?, ops.zeros(at * 13, 1)?])
        };
        let mut states = (0..100).map(state).collect::<Result<Vec<_>>>()?;
        let updates = states.iter_mut().map(|[weight, mean, square]| Update {
            rows: None,
            gradient: Some(mean.clone()),
            weight,
            mean,
            square,
        });
        ops.adamw(updates.collect(), AdamW { lr: 0.1, weight_decay: 0.1, l2: 0.0, step: 3 })?;
        states.iter().flatten().map(|tensor| ops.download(tensor)).collect()
    });
}

#[test]
fn ranking_takes_its_queries_a_window_at_a_time() {
    compare(0.0, |ops| {
        // So many rows make the windows small, and the ranges keep the work so.
        let (queries, x) = (random(ops, 1, 40, 1)?, random(ops, 2, 1 << 20, 1)?);
        let answers: Lists = (0..40).map(|query| (10 * query..).take(query as usize % 3)).collect();
        let candidates =
            Candidates { ranges: (0..40).map(|query| 10 * query..600).collect(), excluded: answers.clone() };
        let standings = ops.rank(&queries, &x, &candidates, &answers)?;
        let best = ops.top(&queries, &x, &candidates, 7)?;
        Ok(vec![
            standings
                .iter()
                .flat_map(|standing| [standing.score, standing.above as f32, standing.tied as f32])
                .collect(),
            best.items.iter().flat_map(|&(row, score)| [row as f32, score]).collect(),
        ])
    });
}

#[test]
fn uploads_outlast_a_turn_of_the_staging_ring() {
    compare(0.0, |ops| {
        let tensors = (0..7).map(|seed| random(ops, seed, 700_001, 1)).collect::<Result<Vec<_>>>()?;
        [0, 5, 6].into_iter().map(|at| ops.download(&tensors[at])).collect()
    });
}
