//! Ranks and best candidates, a window of scores at a time.

use std::ops::Range;

use super::card::Card;
use super::dense::{Count, Dense, Output};
use super::launch::{Record, args};
use super::linear::{Extras, Product, TILE};
use super::lists::RowLists;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Candidates, Standing};

/// The scores held at once, unless eight queries alone have more. Fewer would leave a large card idle.
const WINDOW: usize = 1 << 24;

impl Card {
    pub fn rank(
        &self,
        queries: &Dense,
        x: &Dense,
        candidates: &Candidates,
        answers: &Lists,
    ) -> Result<Vec<Standing>> {
        let (sent, standings) = (self.send_lists(answers)?, self.allocate(3 * answers.items.len())?);
        self.for_each_window(queries, x, candidates, |window, queries| {
            let (first, end) = (answers.offsets[queries.start], answers.offsets[queries.end]);
            self.launch_grid(
                "rank_answers",
                [(end - first) as usize, 1],
                args![window, sent, first, standings],
            )
        })?;
        let standing =
            |[score, above, tied]: [u32; 3]| Standing { score: f32::from_bits(score), above, tied };
        Ok(self.fetch(&standings, answers.items.len())?.into_iter().map(standing).collect())
    }

    pub fn top(
        &self,
        queries: &Dense,
        x: &Dense,
        candidates: &Candidates,
        count: usize,
    ) -> Result<Lists<(u32, f32)>> {
        let count = count.min(candidates.ranges.iter().map(|range| range.len()).max().unwrap_or(0));
        if count == 0 {
            return Ok(candidates.ranges.iter().map(|_| []).collect());
        }
        let mut lists = Lists::default();
        self.for_each_window(queries, x, candidates, |window, queries| {
            let best = self.allocate(2 * queries.len() * count)?;
            self.launch_grid("best_candidates", [queries.len(), 1], args![window, count, best])?;
            for places in self.fetch::<[u32; 2]>(&best, queries.len() * count)?.chunks(count) {
                let scored = places.iter().map(|&[row, score]| (row, f32::from_bits(score)));
                let mut found: Vec<_> = scored.filter(|(_, score)| !score.is_nan()).collect();
                found.sort_by(|a, b| b.1.partial_cmp(&a.1).expect("NaN was left out").then(a.0.cmp(&b.0)));
                lists.push(found);
            }
            Ok(())
        })?;
        Ok(lists)
    }

    /// Scores a few queries against the rows that their ranges span, and gives `visit` the kernels' `Window`.
    fn for_each_window(
        &self,
        queries: &Dense,
        x: &Dense,
        Candidates { ranges, excluded }: &Candidates,
        mut visit: impl FnMut(Record, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let ends = self.send(&ranges.iter().map(|range| [range.start, range.end]).collect::<Vec<_>>())?;
        let (excluded, depth) = (self.send_lists(excluded)?, x.shape.cols);
        let at_once = (WINDOW / x.shape.rows.bound.max(1)).max(8);
        let at_once = if at_once > TILE { at_once - at_once % TILE } else { at_once };
        for (ranges, first) in ranges.chunks(at_once).zip((0..).step_by(at_once)) {
            let start = ranges.iter().map(|range| range.start as usize).min().unwrap_or(0);
            let cols = ranges.iter().map(|range| range.end as usize).max().unwrap_or(0).saturating_sub(start);
            let scores = Output { values: self.allocate(ranges.len() * cols)?, adds: false };
            // In full precision: TF32 would tie scores that differ, and the ranks would depend on the card.
            Product {
                kernel: "product_turned_f32",
                x: &queries.values.skip(first * depth),
                weight: &x.values.skip(start * depth),
                rows: &RowLists::every(&Count::exact(ranges.len())),
                depth,
                cols,
            }
            .run(self, &scores, Extras::default())?;
            visit(
                Record(args![scores.values, ends, excluded, first, start, cols]),
                first..first + ranges.len(),
            )?;
        }
        Ok(())
    }
}
