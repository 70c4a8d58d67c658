//! The input and the stack of layers: from a batch to its top level's vectors.

use super::input::Input;
use super::layer::Layer;
use super::state::State;
use super::weights::{Axis, Id, Init};
use super::{Linear, Narrow, Pass, Weights};
use crate::config::{self, Activation, Model, Norm, Residual};
use crate::data::Dataset;
use crate::error::Result;
use crate::graph::{Lists, Messages};
use crate::ops::{Batch, Tensor};
use crate::sample::Request;

/// Each layer is followed by its residual and its norm, and all but the last by activation and dropout.
pub struct Encoder {
    model: Model,
    input: Input,
    layers: Vec<(Layer, Option<[Id; 2]>)>,
    edge_features: Option<Tensor>,
}

impl Encoder {
    pub fn new(weights: &mut Weights, model: &Model, data: &Dataset, graph: &Messages) -> Result<Self> {
        let input = Input::new(weights, model, data, graph.relations.len())?;
        let mut layers = Vec::new();
        for depth in 0..model.layers {
            let layer = Layer::new(weights, model, graph, depth)?;
            let mut add = |name, init| {
                weights.add(format!("layers.{depth}.{name}"), Axis::Whole, [1, model.hidden], init)
            };
            let norm = match model.norm {
                Norm::Layer => Some([add("norm_gain", Init::ONE)?, add("norm_bias", Init::ZERO)?]),
                Norm::None => None,
            };
            layers.push((layer, norm));
        }
        let edge_features =
            graph.features.as_ref().map(|features| weights.ops.features(features)).transpose()?;
        Ok(Self { model: model.clone(), input, layers, edge_features })
    }

    /// A request for all that this encoder needs to work out `seeds` exactly.
    pub fn request(&self, seeds: Lists) -> Request {
        Request {
            degrees: matches!(self.model.layer, config::Layer::Gcn | config::Layer::Gin),
            whole_input: self.input.in_place,
            ..Request::exact(seeds, self.layers.len())
        }
    }

    /// The last layer folded into `output`, if nothing comes between the two and that saves work.
    pub fn narrow(&self, weights: &Weights, output: &Linear, relations: usize) -> Result<Option<Narrow>> {
        let model = &self.model;
        let is_linear =
            model.residual == Residual::None && model.norm == Norm::None && model.output_dropout == 0.0;
        if !is_linear || !self.layers.last().is_some_and(|(layer, _)| layer.can_narrow()) {
            return Ok(None);
        }
        let matrix = &weights.list[output.weight.0].tensor;
        Narrow::new(
            &*weights.ops,
            output.weight,
            [matrix.rows, matrix.cols],
            model.attending_heads(),
            relations,
        )
    }

    /// `[top level, hidden]`, or that times the matrix of `narrow`.
    pub fn forward(&self, pass: &mut Pass, batch: &Batch, narrow: Option<&Narrow>) -> Result<Tensor> {
        self.forward_from(pass, batch, None, narrow)
    }

    /// With `start`, the batch's blocks are those of the layers from that one on, which reads those states.
    pub fn forward_from(
        &self,
        pass: &mut Pass,
        batch: &Batch,
        start: Option<(usize, Tensor)>,
        narrow: Option<&Narrow>,
    ) -> Result<Tensor> {
        let (model, skipped) = (&self.model, start.as_ref().map_or(0, |start| start.0));
        let mut state = match &start {
            Some((_, states)) if model.residual != Residual::Input => State::new(states.clone()),
            _ => self.input.forward(pass, batch.inputs.as_deref())?,
        };
        // Where the input goes on past the layers, it is a hidden layer of its own.
        let mut first = None;
        if model.residual == Residual::Input || self.layers.is_empty() {
            let x = pass.activate(state.x, model.activation, 0.0)?;
            first = (model.residual == Residual::Input).then(|| x.clone());
            state = State::new(pass.activate(x, Activation::None, model.dropout)?);
        }
        state = start.map_or(state, |(_, states)| State::new(states));
        for ((depth, (layer, norm)), block) in self.layers.iter().enumerate().skip(skipped).zip(&batch.blocks)
        {
            let is_last = depth + 1 == self.layers.len();
            let mut x = layer.forward(
                pass,
                model,
                &state,
                block,
                self.edge_features.as_ref(),
                narrow.filter(|_| is_last),
            )?;
            if model.residual == Residual::Previous {
                let previous = state.select(pass, &block.own)?;
                x = pass.sum([x, previous])?;
            }
            if let Some(first) = &mut first {
                *first = pass.gather(first.clone(), &block.own)?;
                let share = model.input_share as f32;
                x = pass.ops.mix(&mut pass.tape, x, first.clone(), [1.0 - share, share])?;
            }
            if let Some([gain, bias]) = norm.map(|ids| ids.map(|id| pass.weight(id))) {
                x = pass.ops.norm(&mut pass.tape, x, gain, bias)?;
            }

            let (activation, rate) = if is_last {
                (Activation::None, model.output_dropout)
            } else {
                (model.activation, model.dropout)
            };
            state = State::new(pass.activate(x, activation, rate)?);
        }
        Ok(state.x)
    }
}
