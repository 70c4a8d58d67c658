//! The edges that one prediction rests on: each is taken out of the graph, and the score worked out again.

use std::ops::Range;

use super::explanation::{Explanation, Influence, Node, Path, Triple};
use super::field::{Reached, reach};
use super::{Question, Served};
use crate::config::{Objective, TaskKind};
use crate::error::{Error, Result, suggest};
use crate::nn::Pass;
use crate::sample::Request;
use crate::task::Head;
use crate::task::labelled::{self, likeliest, log_sum_exp};
use crate::task::link::{Link, Route};

/// Each try works through every edge within reach, so trying them all takes the square of their number.
const ALL_TRIED: usize = 1000;
/// With more edges than that, the tries fall as the reach grows.
const WORK: usize = 2_000_000;
const TRIES: Range<usize> = 128..256;
/// The edges that get no try of their own start out in this many groups.
const GROUPS: usize = 16;
/// The edges of this many paths are tried, and the heaviest few paths are shown.
const ROUTES: usize = 30;
const SHOWN_ROUTES: usize = 5;
/// A graph task's graph is drawn whole up to this many edges.
const DRAWN_EDGES: usize = 80;

#[derive(Clone, Copy)]
enum Subject {
    Link(Link),
    /// With one of its outputs.
    Example(u32, usize),
}

impl Served<'_> {
    /// The `top` edges that move the score most. Without a whole pair, a link task explains its best new link.
    pub fn explain(&self, question: &Question, label: Option<&str>, top: usize) -> Result<Explanation> {
        let (problem, subject) = (self.model.problem, self.subject(question, label)?);
        let (seeds, link, id, label) = match subject {
            Subject::Link(link) => (vec![link.src, link.dst], Some(link), None, None),
            Subject::Example(example, output) => {
                let link = (problem.kind() == TaskKind::Edge).then(|| Link::of(problem, example));
                let id = link.is_none().then(|| problem.example_id(example));
                (self.seeds(example), link, id, Some(problem.labels().names[output].clone()))
            }
        };
        let routes = match (subject, &self.model.head) {
            (Subject::Link(link), Head::Link(head)) => head.routes(&self.model, link, top.max(ROUTES))?,
            _ => Vec::new(),
        };
        let (field, score) = (reach(&self.model, &seeds, &routes)?, self.score(subject, Vec::new())?);
        let mut drops = search(field.len(), top, |edges| {
            Ok(score
                - self.score(subject, field[edges].iter().flat_map(|edge| &edge.ids).copied().collect())?)
        })?;
        let (edges_tried, objective) = (drops.len(), problem.truth.as_ref().map(|truth| truth.objective));
        drops.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        drops.truncate(top);
        if objective != Some(Objective::Regress) {
            drops.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        let influence = |&(at, drop): &(usize, f64)| {
            let Reached { link, hop, attention, .. } = &field[at];
            let (nearest, attention_by_layer) = (attention[attention.len() - hop], attention.clone());
            Influence { edge: self.triple(*link), hop: *hop, attention: nearest, attention_by_layer, drop }
        };
        let is_graph = problem.kind() == TaskKind::Graph;
        let along = |route: &Route| {
            route
                .edges
                .iter()
                .filter_map(|&(id, _)| problem.graph.edge(id))
                .map(|edge| Link::of(problem, edge))
                .collect::<Vec<_>>()
        };
        let path = |route: &Route| Path {
            weight: route.weight,
            nodes: route.nodes.iter().map(|&node| problem.id_of(node).into()).collect(),
            edges: along(route).into_iter().map(|link| self.triple(link)).collect(),
        };
        let shown = &routes[..routes.len().min(top).min(SHOWN_ROUTES)];
        let mut context: Vec<_> = match is_graph && field.len() <= DRAWN_EDGES {
            true => field.iter().map(|edge| edge.link).collect(),
            false => ways_back(&field, drops.iter().map(|&(at, _)| at)),
        };
        context.extend(shown.iter().flat_map(along));
        Ok(Explanation {
            task: problem.kind(),
            id,
            edge: link.map(|link| self.triple(link)),
            label,
            score,
            probability: objective
                .filter(|&own| own != Objective::Regress)
                .map(|_| 1.0 / (1.0 + (-score).exp())),
            cold: self.is_cold(&seeds),
            edges_in_reach: field.len(),
            edges_tried,
            edges: drops.iter().map(influence).collect(),
            paths: shown.iter().map(path).collect(),
            subjects: seeds.iter().filter(|_| !is_graph).map(|&node| self.node(node)).collect(),
            context: context.iter().map(|link| [link.src, link.dst].map(|node| self.node(node))).collect(),
        })
    }

    fn node(&self, node: u32) -> Node {
        let problem = self.model.problem;
        Node {
            node_type: problem.data.nodes[problem.edges.type_of(node)].name.clone(),
            id: problem.id_of(node).into(),
        }
    }

    fn triple(&self, link: Link) -> Triple {
        let (relation, [src, dst]) = (
            &self.model.problem.data.relations[link.relation],
            [link.src, link.dst].map(|node| self.node(node)),
        );
        Triple {
            src: src.id,
            relation: relation.name.clone(),
            dst: dst.id,
            src_type: src.node_type,
            dst_type: dst.node_type,
            undirected: relation.is_symmetric(),
        }
    }

    fn subject(&self, question: &Question, label: Option<&str>) -> Result<Subject> {
        let problem = self.model.problem;
        if question.pairs().len() > 1 {
            let names = question.pairs().iter().map(|pair| problem.data.relations[pair.0].name.as_str());
            return Err(Error::input("several relations could join these two: name one with --relation")
                .hint(suggest("", names)));
        }
        let Some(truth) = &problem.truth else {
            if label.is_some() {
                return Err(Error::input("--label has no effect in a link task").hint("leave it out"));
            }
            let mut all = Vec::new();
            self.links(question, 1, |link, score| {
                all.push((link, score));
                Ok(())
            })?;
            let best = all.into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1));
            let none = || {
                Error::input("this node has no new link left to explain")
                    .hint("name a pair with --src and --dst")
            };
            return best.map(|(link, _)| Subject::Link(link)).ok_or_else(none);
        };
        if matches!(question, Question::Around(_)) {
            return Err(
                Error::input("an edge task explains one edge").hint("name it with both --src and --dst")
            );
        }
        let examples = self.examples(question)?;
        let example = examples[examples.len() - 1];
        if examples.len() > 1 {
            tracing::info!("{} rows join these two: explaining the last", examples.len());
        }
        let mut output = 0;
        self.labels(&[example], |_, values| {
            output = if truth.objective == Objective::Regress { 0 } else { likeliest(values) };
            Ok(())
        })?;
        let Some(label) = label else { return Ok(Subject::Example(example, output)) };
        let names = || truth.names.iter().map(String::as_str);
        let unknown = || Error::input(format!("there is no label {label:?}")).hint(suggest(label, names()));
        Ok(Subject::Example(example, names().position(|name| name == label).ok_or_else(unknown)?))
    }

    /// Log-odds, not a probability, which near 1 would hide every change.
    fn score(&self, subject: Subject, hidden: Vec<u32>) -> Result<f64> {
        let (model, problem) = (&self.model, self.model.problem);
        let (example, output) = match (subject, &model.head) {
            (Subject::Link(link), Head::Link(head)) => {
                return Ok(head.scores(model, &[link], &hidden)?[0].into());
            }
            (Subject::Example(example, output), _) => (example, output),
            _ => unreachable!("only a link task has links"),
        };
        let request = Request { hidden, ..model.encoder.request(labelled::Head::seeds(problem, &[example])) };
        let outputs = self.labelled().outputs(
            model,
            &mut Pass::new(&model.weights, None),
            &[example],
            request,
            false,
        )?;
        let outputs = self.calibrated(model.ops().download(&outputs)?);
        let others = outputs.iter().enumerate().filter(|&(at, _)| at != output).map(|(_, &x)| f64::from(x));
        Ok(match problem.labels().objective {
            Objective::Classify => f64::from(outputs[output]) - log_sum_exp(others),
            Objective::Multilabel => outputs[output].into(),
            Objective::Regress => problem.labels().interpret(&outputs)[output],
        })
    }
}

/// The drops of single edges out of `0..count`: of all, if that is affordable. If not, the first get a
/// try each, and the rest are taken out in groups, of which the one that matters most is halved.
fn search(
    count: usize,
    least: usize,
    drop: impl Fn(Range<usize>) -> Result<f64>,
) -> Result<Vec<(usize, f64)>> {
    let tries = (WORK / count.max(1)).clamp(TRIES.start, TRIES.end).max(least.saturating_mul(2));
    let (singles, tries) = if count <= tries.max(ALL_TRIED) { (count, count) } else { (tries / 2, tries) };
    let size = (count - singles).div_ceil(GROUPS).max(1);
    let groups = (singles..count).step_by(size).map(|first| first..count.min(first + size));
    let mut waiting: Vec<_> = groups.chain((0..singles).rev().map(|at| at..at + 1)).collect();
    let (mut found, mut open) = (Vec::new(), Vec::<(Range<usize>, f64)>::new());
    for _ in 0..tries {
        if waiting.is_empty() {
            open.sort_by(|a, b| a.1.total_cmp(&b.1));
            let Some((Range { start, end }, _)) = open.pop() else { break };
            waiting = vec![start..start.midpoint(end), start.midpoint(end)..end];
        }
        let edges = waiting.pop().expect("it was just filled");
        match drop(edges.clone())? {
            drop if edges.len() == 1 => found.push((edges.start, drop)),
            // By the root of its size, or the sum of many small parts would hide the one large one.
            drop => open.push((edges.clone(), drop.abs() / (edges.len() as f64).sqrt())),
        }
    }
    Ok(found)
}

/// Edges that lead from each of the `shown` ones back to the prediction.
fn ways_back(field: &[Reached], shown: impl Iterator<Item = usize>) -> Vec<Link> {
    let touches = |a: Link, b: Link| [a.src, a.dst].iter().any(|node| [b.src, b.dst].contains(node));
    let nearer = |edge: &&Reached| {
        field.iter().find(|other| other.hop + 1 == edge.hop && touches(other.link, edge.link))
    };
    shown
        .flat_map(|at| std::iter::successors(Some(&field[at]), nearer).skip(1))
        .map(|edge| edge.link)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_edge_that_matters_is_found_among_more_than_can_be_tried() {
        let drop = |edges: Range<usize>| Ok(1e-4 * edges.len() as f64 + f64::from(edges.contains(&71_234)));
        let found = search(100_000, 10, drop).unwrap();
        assert!(found.len() < TRIES.start && found.iter().any(|&(at, drop)| at == 71_234 && drop > 1.0));
    }
}
