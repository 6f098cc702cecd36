//! Finds the reject links that bear on a snapshot, and what a reject on each can do to it.
//!
//! The search goes up from the snapshot's link. A stage may be reached in several ways, as the source of a self join is,
//! and its rejects then have the effects of all of them.

use super::plan::{Input, InputRole, PlannedStage};
use crate::operator::{Link, LossEffect, merged_records};

/// What lies between a link and the snapshot.
#[derive(Clone, Default)]
struct Way {
    effect: LossEffect,
    /// Whether some stage on the way chooses among its rows.
    has_filter: bool,
}

impl Way {
    fn unite(mut self, other: Way) -> Way {
        self.effect.add(other.effect);
        Way { has_filter: self.has_filter || other.has_filter, ..self }
    }

    /// Extends the way up through a stage.
    fn through(mut self, stage: &PlannedStage) -> Way {
        let bound = &stage.bound;
        self.has_filter |= stage.chooses_rows();
        let makes_totals = |link: &Link| link.computed || merged_records::position(&link.schema).is_some();
        let is_join = stage.inputs.iter().any(|input| input.role == InputRole::Counterpart);
        self.effect.alters_rows |= bound.merges && bound.ports.iter().any(|port| makes_totals(&port.link));
        // A window gives the other rows other values, by which a filter may then drop them.
        self.effect.takes_other_rows |= bound.needs_other_rows && !is_join && self.has_filter;
        self
    }

    /// Continues the way from `stage` along one of its inputs, unless the rejects there cannot change the snapshot's keys.
    fn along(&self, stages: &[PlannedStage], stage: &PlannedStage, input: &Input) -> Option<Way> {
        let mut way = self.clone();
        if input.role.is_reference() {
            way.effect.takes_own_row = false;
            way.effect.takes_other_rows |= input.role == InputRole::Counterpart || self.has_filter;
        }
        if input.role == InputRole::Reference && !way.effect.takes_other_rows {
            // A lookup that rejects the rows without a match shows their keys itself.
            let rows = stage.inputs.last().filter(|_| !stage.bound.may_reject)?;
            let fields = &stages[rows.stage].bound.ports[rows.port].link.schema.fields;
            way.effect.before_lookups.push(fields.iter().map(|field| field.lineage).collect());
        }
        input.role.is_stated().then_some(way)
    }
}

/// Returns the reject links above `snapshot`. One whose rows come back to it loses nothing, and is left out.
pub fn find(stages: &[PlannedStage], snapshot: Input) -> Vec<(Input, LossEffect)> {
    let direct = Way { effect: LossEffect { takes_own_row: true, ..LossEffect::default() }, has_filter: false };
    let mut ways = vec![(snapshot, direct)];
    let mut losses = Vec::new();
    for (index, stage) in stages.iter().enumerate().rev() {
        let own: Vec<(Input, Way)> = ways.extract_if(.., |(input, _)| input.stage == index).collect();
        let Some(way) = own.iter().map(|(_, way)| way.clone()).reduce(Way::unite) else { continue };
        let way = way.through(stage);
        let comes_back = |port: usize| {
            own.iter().any(|(input, back)| input.port == port && back.effect.takes_own_row == way.effect.takes_own_row)
        };
        if let Some(port) = stage.reject_port().filter(|&port| !comes_back(port)) {
            losses.push((Input { stage: index, port, role: InputRole::Losses }, way.effect.clone()));
        }
        ways.extend(stage.inputs.iter().filter_map(|input| Some((*input, way.along(stages, stage, input)?))));
    }
    losses
}
