//! Activations, layer norm, losses and AdamW, on `kernels/pointwise.cu`.

use super::card::Card;
use super::dense::{Count, Dense, Output};
use super::launch::{Argument, Packed, Record, THREADS, WARP, args, cells, team};
use super::lists::{RowLists, Slices};
use super::memory::Buffer;
use crate::config::Activation;
use crate::error::Result;
use crate::ops::{AdamW, Choices, NORM_EPSILON, Tape, Target, Tensor, Update};
use crate::random::Dropout;

/// As in the kernel.
const MOST_UPDATES: usize = 80;

impl Card {
    pub fn activate(
        &self,
        tape: &mut Tape,
        x: Dense,
        activation: Activation,
        dropout: Dropout,
    ) -> Result<Tensor> {
        let kind: u32 = match activation {
            Activation::Elu => 0,
            Activation::Relu => 1,
            Activation::None => 2,
            Activation::Sigmoid => 3,
        };
        let (y, input) = (self.dense_over(&x, &x.shape.rows)?, x.shape.clone());
        self.launch("activate", input.cells(), args![x, input.rows, input.cols, kind, dropout, y])?;
        let (card, kept) = (self.clone(), (activation != Activation::None).then(|| y.values.clone()));
        Ok(tape.record(y.tensor(), &[input.var], move |dy, gradients| {
            let dy = Dense::from(dy);
            let dx = match gradients.slot(input.var) {
                Some(slot @ None) => {
                    let dx = card.dense_over(&dy, &input.rows)?;
                    *slot = Some(dx.tensor());
                    dx.output()
                }
                _ => card.gradient(gradients, &input)?.expect("it was recorded for this input"),
            };
            let arguments = args![kept.unwrap_or_default(), dy, input.rows, input.cols, kind, dropout, dx];
            card.launch("activate_backward", input.cells(), arguments)
        }))
    }

    pub fn norm(&self, tape: &mut Tape, x: Dense, gain: Dense, bias: Dense) -> Result<Tensor> {
        let (rows, width) = (x.shape.rows.clone(), x.shape.cols);
        let (y, moments) = (self.dense(&rows, width)?, self.allocate(2 * rows.bound)?);
        let (team, threads) = (team(width), rows.bound * team(width));
        self.launch(
            "layer_norm",
            threads,
            args![x, gain, bias, rows, width, NORM_EPSILON, team, moments, y],
        )?;
        let (card, bias) = (self.clone(), bias.shape);
        Ok(tape.record(y.tensor(), &[x.shape.var, gain.shape.var, bias.var], move |dy, gradients| {
            let (dy, all) = (Dense::from(dy), RowLists::every(&rows));
            if let Some(dx) = card.gradient(gradients, &x.shape)? {
                card.launch(
                    "layer_norm_backward",
                    threads,
                    args![x, gain, moments, dy, rows, width, team, dx],
                )?;
            }
            let arguments = args![x, moments, dy, all, width];
            let slices =
                card.sum_slices("layer_norm_weights_backward", &all, [2 * width, width], arguments)?;
            let dgain = card.gradient(gradients, &gain.shape)?.unwrap_or_default();
            card.fold_two(&slices, width, [&dgain, &card.gradient(gradients, &bias)?.unwrap_or_default()])
        }))
    }

    pub fn mix(&self, tape: &mut Tape, a: Dense, b: Dense, shares: [f32; 2]) -> Result<Tensor> {
        let rows = a.shape.rows.tighter(&b.shape.rows);
        let y = self.dense_over(if a.values.is_sole_owner() { &a } else { &b }, &rows)?;
        self.launch(
            "mix",
            y.shape.cells(),
            args![a, shares[0], b, shares[1], rows, y.shape.cols, y.output()],
        )?;
        let (card, inputs) = (self.clone(), [a.shape, b.shape]);
        Ok(tape.record(y.tensor(), &[inputs[0].var, inputs[1].var], move |dy, gradients| {
            let dy = Dense::from(dy);
            inputs
                .iter()
                .zip(shares)
                .try_for_each(|(input, share)| card.pass_on(gradients, input, &dy, share))
        }))
    }

    pub fn multiply(&self, tape: &mut Tape, a: Dense, b: Dense, complex: bool) -> Result<Tensor> {
        let (card, rows, width) = (self.clone(), a.shape.rows.tighter(&b.shape.rows), a.shape.cols);
        let y = self.dense(&rows, width)?;
        let (half, turn) = if complex { (width / 2, 1f32) } else { (width, 0.0) };
        let product = move |card: &Card, a: &Dense, b: &Dense, turn: f32, out: Output| {
            card.launch("multiply", cells(rows.bound, half, half), args![*a, *b, rows, width, turn, out])
        };
        product(self, &a, &b, turn, y.output())?;
        Ok(tape.record(y.tensor(), &[a.shape.var, b.shape.var], move |dy, gradients| {
            let dy = Dense::from(dy);
            for (input, other) in [(&a, &b), (&b, &a)] {
                if let Some(dx) = card.gradient(gradients, &input.shape)? {
                    product(&card, &dy, other, -turn, dx)?;
                }
            }
            Ok(())
        }))
    }

    pub fn loss(&self, scores: Dense, target: &Target) -> Result<(Tensor, Tensor)> {
        let (width, null) = (scores.shape.cols, Buffer::default);
        let choices = |kind: u32, Choices { labels, weights, ranges }: &Choices| -> Result<_> {
            let ends: Vec<_> = ranges.iter().flatten().flat_map(|range| [range.start, range.end]).collect();
            let [at, ends, weights] = self.send_all([labels, &ends, bytemuck::cast_slice(weights)])?;
            Ok((kind, labels.len(), [at, if ranges.is_some() { ends } else { null() }, null(), weights]))
        };
        let numbers = |kind: u32, values: &[f32], weights: &[f32]| -> Result<_> {
            let [at, weights] = self.send_all([values, weights].map(bytemuck::cast_slice))?;
            Ok((kind, values.len() / width.max(1), [null(), null(), at, weights]))
        };
        let (kind, rows, [labels, ranges, values, weights]) = match target {
            Target::Softmax(target) => choices(0, target),
            Target::OneHot(target) => choices(1, target),
            Target::Binary { values, weights } => numbers(2, values, weights),
            Target::Squared { values, weights } => numbers(3, values, weights),
        }?;
        let (count, target) = (Count::exact(rows), Record(args![labels, ranges, values, weights, kind]));
        let (terms, dscores, loss) =
            (self.allocate(rows)?, self.dense(&count, width)?, self.dense(&Count::exact(1), 1)?);
        let team = width.next_power_of_two().min(WARP);
        self.launch("loss", rows * team, args![scores, rows, width, target, team, terms, dscores])?;
        // One block folds this many rows sooner than a second launch would start.
        let slices = if rows <= 32 * THREADS {
            Slices::of_rows(terms, rows, 1)
        } else {
            let all = RowLists::every(&count);
            self.sum_slices("column_sums", &all, [1; 2], args![terms, all, 1u32])?
        };
        self.fold(&slices, &loss.output())?;
        Ok((loss.tensor(), dscores.tensor()))
    }

    pub fn adamw(&self, mut updates: Vec<Update>, settings: AdamW) -> Result<()> {
        let (AdamW { lr, weight_decay, l2, .. }, [mean, square]) = (settings, settings.corrections());
        let settings =
            args![lr, 1.0 - lr * weight_decay, l2, AdamW::BETA1, AdamW::BETA2, AdamW::EPSILON, mean, square];
        for Update { weight, mean, square, gradient, rows } in
            updates.extract_if(.., |update| update.rows.is_some())
        {
            let (rows, cols) = (rows.expect("it was picked for them"), weight.cols);
            let (rows, gradient) = (&rows.on_card().rows, Dense::or_null(gradient).values);
            let [weight, mean, square] = [self.unshare(weight)?, self.unshare(mean)?, self.unshare(square)?];
            self.launch(
                "adamw_rows",
                cells(rows.total.bound, cols, cols),
                args![weight, mean, square, gradient, *rows, cols, settings],
            )?;
        }
        for updates in updates.chunks_mut(MOST_UPDATES) {
            let (mut table, mut blocks) = (Table(Vec::new()), 0);
            for Update { weight, mean, square, gradient, .. } in updates {
                let (size, gradient) = (weight.rows * weight.cols, Dense::or_null(gradient.take()).values);
                blocks += size.div_ceil(4 * THREADS);
                table.0.push((
                    [self.unshare(weight)?, self.unshare(mean)?, self.unshare(square)?, gradient],
                    [size, blocks],
                ));
            }
            self.launch_grid("adamw", [blocks, 1], args![table, settings])?;
        }
        Ok(())
    }
}

/// `Updates` of the kernel: each weight's buffers, its size and the end of its blocks.
struct Table(Vec<([Buffer; 4], [usize; 2])>);

impl Argument for Table {
    fn pack(&self, packed: &mut Packed) {
        for (buffers, numbers) in
            self.0.iter().chain(std::iter::repeat(&Default::default())).take(MOST_UPDATES)
        {
            buffers.iter().for_each(|buffer| buffer.pack(packed));
            numbers.iter().for_each(|&number| (number as u64).pack(packed));
        }
    }
}
