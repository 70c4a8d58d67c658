//! A map of a sample of the model's vectors.

use std::rc::Rc;

use maud::{Markup, html};

use super::colouring::Colouring;
use super::html::{count, legend, text};
use super::subject::Subject;
use super::tsne;
use crate::config::TaskKind;
use crate::data::Split;
use crate::error::{Error, Result};
use crate::graph::Lists;
use crate::nn::Pass;
use crate::ops::Backend;
use crate::random::Key;
use crate::run::Run;
use crate::sample::Request;
use crate::task::{Head, Model, labelled};
use crate::text::printable;
use crate::train::folds_of;

/// Enough to show clusters. The projection's time grows with its square.
const MOST_POINTS: usize = 1200;
/// With fewer held-out examples than this, training examples fill the map up.
const FEW_POINTS: usize = 200;
const HEIGHT: f32 = 380.0;
const MARGIN: f32 = 8.0;

pub struct Map {
    /// Which points these are.
    about: String,
    names: Vec<String>,
    places: Vec<[f32; 2]>,
    colouring: Colouring,
}

struct Sample {
    about: String,
    names: Vec<String>,
    vectors: Vec<f32>,
    colouring: Colouring,
}

impl Map {
    /// `overrides` may say where a run's tables are now.
    pub fn new(subject: &mut Subject, overrides: &[String], ops: Rc<dyn Backend>) -> Result<Self> {
        let key = Key::new(subject.config.seed).named("map");
        let Sample { about, names, vectors, colouring } = match subject.export.take() {
            // It holds no labels and no split, so its map is of nodes whatever the task.
            Some(export) => export.serve(ops, &[], |served| nodes(&served.model, key))?,
            None if subject.summary.is_none() => {
                return Err(Error::input("the run is unfinished").hint("continue it with `gnn resume`"));
            }
            None => of_run(&Run::open(&subject.folder)?.or_first_fold()?, overrides, ops, key)?,
        };
        if !vectors.iter().all(|value| value.abs() < 1e15) {
            return Err(Error::failure("the model's vectors are not finite"));
        }
        let about = if folds_of(&subject.config).is_some() { format!("{about}, in fold 1") } else { about };
        Ok(Self {
            about,
            places: tsne::project(&vectors, vectors.len() / names.len(), key),
            names,
            colouring,
        })
    }

    /// A wide map has the page's whole width, and any other half of it.
    pub(super) fn draw(&self, is_wide: bool) -> Markup {
        let ends = |axis: usize| {
            let all = self.places.iter().map(|place| place[axis]);
            (all.clone().fold(f32::MAX, f32::min), all.fold(f32::MIN, f32::max))
        };
        let size = [if is_wide { 1100.0 } else { 520.0 }, HEIGHT];
        // t-SNE keeps no distances, so each axis may be stretched to fit.
        let place = |axis: usize, (low, high): (f32, f32), at: usize| {
            let share = if high > low { (self.places[at][axis] - low) / (high - low) } else { 0.5 };
            format!("{:.1}", MARGIN + share * (size[axis] - 2.0 * MARGIN))
        };
        let (xs, ys, Colouring { by, legend: entries, points }) = (ends(0), ends(1), &self.colouring);
        html! {
            p { (self.about) ", placed by t-SNE and coloured by " (text(by)) ". Near points have like vectors; long distances mean nothing." }
            svg.map viewBox=(format!("0 0 {} {}", size[0], size[1])) role="img" aria-label="Map of the embeddings" {
                @for (entry, (colour, _)) in entries.iter().enumerate().rev() {
                    g style=(colour) {
                        @for (at, (_, value)) in points.iter().enumerate().filter(|(_, point)| point.0 == entry) {
                            circle cx=(place(0, xs, at)) cy=(place(1, ys, at)) r=(if points.len() > 400 { 3 } else { 4 }) {
                                title { (printable(&self.names[at])) " · " (printable(value)) }
                            }
                        }
                    }
                }
            }
            (legend(entries.iter().map(|(colour, name)| (colour.clone(), name.as_str()))))
        }
    }
}

fn of_run(run: &Run, overrides: &[String], ops: Rc<dyn Backend>, key: Key) -> Result<Sample> {
    let problem = run.problem(overrides)?;
    let model = Model::trained(&problem, ops, run.load_best()?.1)?;
    match &model.head {
        Head::Link(_) => nodes(&model, key),
        Head::Labelled(head) => examples(&model, head, key),
    }
}

/// At most `most` of the items.
fn draw(items: impl Iterator<Item = u32>, most: usize, key: Key) -> Vec<u32> {
    let mut items: Vec<_> = items.collect();
    if items.len() > most {
        items.select_nth_unstable_by_key(most, |&item| key.with(item.into()).bits());
    }
    items.truncate(most);
    items
}

/// Each type gets an equal part of the sample, so that a rare one shows.
fn nodes(model: &Model, key: Key) -> Result<Sample> {
    model.require_vectors()?;
    let (problem, types) = (model.problem, model.problem.data.nodes.len());
    let of_type = |own| draw(problem.edges.nodes_of(own), MOST_POINTS.div_ceil(types), key);
    let mut nodes: Vec<_> = (0..types).flat_map(of_type).collect();
    nodes.sort_unstable();
    let mut pass = Pass::new(&model.weights, None);
    let (batch, top) = model.encode(&mut pass, model.encoder.request(Lists::one(nodes.clone())), false)?;
    let mut vectors = model.ops().download(&pass.gather(top, &batch.seeds)?)?;
    // A link model's lengths say how popular a node is, and its directions what it is like.
    for vector in vectors.chunks_exact_mut(problem.config.model.hidden) {
        let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12);
        vector.iter_mut().for_each(|value| *value /= length);
    }
    Ok(Sample {
        about: format!("{} of {} nodes", count(nodes.len()), count(problem.graph.adjacency.nodes())),
        names: nodes.iter().map(|&node| problem.id_of(node).into()).collect(),
        colouring: Colouring::of_nodes(problem, &nodes),
        vectors,
    })
}

/// Held-out examples come first, since those that the model trained on flatter it.
fn examples(model: &Model, head: &labelled::Head, key: Key) -> Result<Sample> {
    let problem = model.problem;
    let of = |split| problem.examples(split).iter().copied();
    let held_out = draw(of(Split::Valid).chain(of(Split::Test)), MOST_POINTS, key);
    let trained = draw(of(Split::Train), FEW_POINTS.saturating_sub(held_out.len()), key);
    let (mut chosen, mut examples, mut vectors) =
        ([&held_out[..], &trained].concat(), Vec::new(), Vec::new());
    chosen.sort_unstable();
    for snapshot in problem.snapshots(&chosen) {
        let seeds = labelled::Head::seeds(problem, &snapshot.examples);
        let request = Request { horizon: snapshot.horizon, ..model.encoder.request(seeds) };
        let own =
            head.vectors(model, &mut Pass::new(&model.weights, None), &snapshot.examples, request, false)?;
        vectors.extend(model.ops().download(&own)?);
        examples.extend(snapshot.examples);
    }
    let name = |&example: &u32| match problem.kind() {
        TaskKind::Edge => [&problem.edges.src, &problem.edges.dst]
            .map(|end| problem.id_of(end[example as usize]))
            .join(" → "),
        _ => problem.example_id(example),
    };
    let parts =
        [(held_out.len(), "held-out"), (trained.len(), "training")].into_iter().filter(|part| part.0 > 0);
    let parts: Vec<_> = parts.map(|(size, split)| format!("{} {split}", count(size))).collect();
    Ok(Sample {
        about: format!("{} {}s", parts.join(" and "), problem.kind()),
        names: examples.iter().map(name).collect(),
        colouring: Colouring::of_examples(problem, &examples),
        vectors,
    })
}
