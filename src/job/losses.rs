//! Has each stage that compares keys observe the reject links above it, so that it takes no rejected row for an absent
//! one.
//!
//! The search goes up from one of the stage's links. A stage may be reached in several ways, as the source of a self
//! join is, and its rejects then have the effects of all of them.

use super::plan::{Input, InputRole, PlannedStage, RejectFate};
use crate::operator::{Link, Loss, LossEffect, Matching, merged_records};

/// Adds the inputs that bring those rejects. Whether a reject is kept is known only once all stages are bound.
pub fn connect(stages: &mut [PlannedStage]) {
    let feeds_snapshot = feeds_snapshot(stages);
    for index in 0..stages.len() {
        let stage = &stages[index];
        let [reference, rows] = stage.inputs[..] else { continue };
        let losses = match stage.bound.matching {
            Some(matching) => lost_matches(stages, index, matching, [reference, rows], feeds_snapshot[index]),
            None if stage.bound.compares_snapshots => find(stages, rows, true),
            None => continue,
        };
        let row_sources = stages[rows.stage].bound.ports[rows.port].link.sources.clone();
        let stage = &mut stages[index];
        // A row of the reference is rejected only for want of a row of the input.
        if let Some(port) = stage.reject_port().filter(|_| !losses.iter().any(|(_, loss)| loss.is_of_input)) {
            stage.bound.ports[port].link.sources = row_sources;
        }
        stage.bound.rejects_only_for_losses = !stage.bound.may_reject && !losses.is_empty();
        stage.bound.may_reject |= !losses.is_empty();
        stage.inputs.splice(1..1, losses.iter().map(|(input, _)| *input));
        stage.bound.losses = losses.into_iter().map(|(_, loss)| loss).collect();
    }
}

/// Returns, for each stage, whether its rows go into the input of a change capture.
fn feeds_snapshot(stages: &[PlannedStage]) -> Vec<bool> {
    let mut feeds = vec![false; stages.len()];
    for (index, stage) in stages.iter().enumerate().rev() {
        for input in stage.inputs.iter().filter(|input| input.role.is_stated()) {
            feeds[input.stage] |= feeds[index] || (stage.bound.compares_snapshots && input.role == InputRole::Rows);
        }
    }
    feeds
}

/// Returns the reject links that can change the result of a lookup or a join.
fn lost_matches(
    stages: &[PlannedStage],
    stage: usize,
    matching: Matching,
    [reference, rows]: [Input; 2],
    feeds_snapshot: bool,
) -> Vec<(Input, Loss)> {
    let of_input = find(stages, rows, true);
    let mut losses = find(stages, reference, false);
    losses.retain(|(input, loss)| {
        // Rows that look up their own totals get those of the accepted rows, as they would from a window.
        let also_comes_untotalled = |(other, way): &(Input, Loss)| other == input && !way.effect.alters_rows;
        let is_own_total = loss.effect.alters_rows && of_input.iter().any(also_comes_untotalled);
        (matching.accepts_none || matching.needs_all(loss)) && (feeds_snapshot || !is_own_total)
    });
    if matching.unmatched_port.is_some_and(|port| PlannedStage::is_read(stages, stage, port)) {
        losses.extend(of_input);
    }
    losses.retain(|(input, loss)| {
        // A reject that nothing takes ends the run.
        let mut readers = PlannedStage::readers(stages, input.stage, input.port);
        let is_possible = stages[input.stage].bound.may_reject;
        is_possible && if loss.is_kept { readers.any(InputRole::is_stated) } else { feeds_snapshot }
    });
    losses
}

/// What lies between a link and the stage that compares keys.
#[derive(Clone, Default)]
struct Way {
    effect: LossEffect,
    /// Whether some stage on the way chooses among its rows.
    has_filter: bool,
}

impl Way {
    fn unite(mut self, other: Way) -> Way {
        self.effect.add(&other.effect);
        Way { has_filter: self.has_filter || other.has_filter, ..self }
    }

    /// Extends the way up through a stage.
    fn through(mut self, stage: &PlannedStage) -> Way {
        let bound = &stage.bound;
        self.effect.is_filtered_after_merge |= bound.merges && self.has_filter;
        self.has_filter |= stage.chooses_rows();
        let makes_totals = |link: &Link| link.computed || merged_records::position(&link.schema).is_some();
        self.effect.is_merged |= bound.merges;
        self.effect.alters_rows |= bound.merges && bound.ports.iter().any(|port| makes_totals(&port.link));
        // A window gives the other rows other values, by which a filter may then drop them.
        self.effect.takes_other_rows |= bound.needs_other_rows && bound.matching.is_none() && self.has_filter;
        self
    }

    /// Continues the way from `stage` along one of its inputs, unless the rejects there can take no key away unseen.
    fn along(&self, stage: &PlannedStage, input: &Input) -> Option<Way> {
        let mut way = self.clone();
        if input.role.is_reference() {
            way.effect.takes_own_row = false;
            way.effect.takes_other_rows = true;
        }
        // A stage that gives a row one match at most rejects the rows that may have lost theirs.
        let shows_keys = input.role.is_reference() && stage.bound.matching.is_some() && !stage.bound.repeats;
        (input.role.is_stated() && !shows_keys).then_some(way)
    }
}

/// Returns the reject links above `end`. One whose rows come back to it loses nothing, and is left out.
fn find(stages: &[PlannedStage], end: Input, is_of_input: bool) -> Vec<(Input, Loss)> {
    let direct = Way { effect: LossEffect { takes_own_row: true, ..LossEffect::default() }, has_filter: false };
    let mut ways = vec![(end, direct)];
    let mut losses = Vec::new();
    for (index, stage) in stages.iter().enumerate().rev() {
        let own: Vec<(Input, Way)> = ways.extract_if(.., |(input, _)| input.stage == index).collect();
        let Some(way) = own.iter().map(|(_, way)| way.clone()).reduce(Way::unite) else { continue };
        let way = way.through(stage);
        let comes_back = |port: usize| {
            own.iter().any(|(input, back)| input.port == port && back.effect.takes_own_row == way.effect.takes_own_row)
        };
        if let Some(port) = stage.reject_port().filter(|&port| !comes_back(port)) {
            let loss = Loss {
                link: stage.bound.ports[port].link.clone(),
                effect: LossEffect { ports: own.iter().map(|(input, _)| input.port).collect(), ..way.effect },
                is_kept: matches!(stage.reject_fate, RejectFate::Kept | RejectFate::Filed),
                is_of_input,
                is_from_source: stage.inputs.is_empty(),
            };
            losses.push((Input { stage: index, port, role: InputRole::RejectedKeys }, loss));
        }
        ways.extend(stage.inputs.iter().filter_map(|input| Some((*input, way.along(stage, input)?))));
    }
    losses
}
