//! The answers that each query is known to have.

use rayon::prelude::*;

use super::{Link, Query};
use crate::nn::End;
use crate::task::Problem;

#[derive(Clone, Default)]
pub struct Known {
    /// Ascending, and in step with `answers`.
    queries: Vec<u64>,
    answers: Vec<u32>,
}

fn code(query: Query) -> u64 {
    u64::from(query.kind()) << 32 | u64::from(query.anchor)
}

impl Known {
    pub fn new(problem: &Problem, links: impl IntoIterator<Item = Link>) -> Self {
        let mut all = Vec::new();
        for link in links {
            let mirror = problem.data.relations[link.relation].is_symmetric().then_some(Link {
                src: link.dst,
                dst: link.src,
                ..link
            });
            let asked =
                mirror.into_iter().chain([link]).flat_map(|link| [link.ask(End::Dst), link.ask(End::Src)]);
            all.extend(asked.map(|(query, answer)| (code(query), answer)));
        }
        all.par_sort_unstable();
        all.dedup();
        let (queries, answers) = all.into_iter().unzip();
        Self { queries, answers }
    }

    /// In ascending order.
    pub fn answers(&self, query: Query) -> &[u32] {
        let code = code(query);
        &self.answers[self.queries.partition_point(|&own| own < code)
            ..self.queries.partition_point(|&own| own <= code)]
    }

    pub fn has(&self, link: Link) -> bool {
        let (query, answer) = link.ask(End::Dst);
        self.answers(query).binary_search(&answer).is_ok()
    }
}
