//! Finds the stages in which a row of one unit can change what becomes of other rows. Like a total, such a stage must
//! not see the rows of a rejected unit, so the runtime puts a gate in front of it.

use super::plan::{Input, InputRole, PlannedStage};
use crate::batch::RecordTypeId;
use crate::operator::{SourceSpec, UnitRule};

/// How a stage lets the rows of a unit affect others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnitMixing {
    /// It has a window that reaches beyond one unit, or remembers earlier rows.
    Window,
    /// It makes one row of several.
    Rows,
    /// It is a join whose second link has units, or a lookup whose reference has.
    SecondLink,
}

/// Marks the stages that mix units, and those that their rows reach. A source's units are known only once all stages
/// are bound.
pub fn mark(stages: &mut [PlannedStage], sources: &[SourceSpec]) {
    for index in 0..stages.len() {
        let stage = &stages[index];
        if stage.takes_rejects {
            continue;
        }
        let mixing = mixing_of(stage, stages, sources);
        let is_after_mixing = |input: &Input| input.role.passes_on() && stages[input.stage].may_miss_broken_units;
        stages[index].may_miss_broken_units = mixing.is_some() || stage.inputs.iter().any(is_after_mixing);
        stages[index].unit_mixing = mixing;
    }
}

fn mixing_of(stage: &PlannedStage, stages: &[PlannedStage], sources: &[SourceSpec]) -> Option<UnitMixing> {
    let sources_in = |role: InputRole| {
        let inputs = stage.inputs.iter().filter(move |input| input.role == role);
        let links = inputs.map(|input| &stages[input.stage].bound.ports[input.port].link);
        // The stage that has made a total has a gate of its own.
        let links = links.filter(move |link| role != InputRole::Reference || !link.computed);
        links.flat_map(|link| &link.sources).map(|&source| &sources[source])
    };
    let bound = &stage.bound;
    let mut with_units = sources_in(InputRole::Rows).filter(|source| !UnitRule::of(source).is_empty());
    let has_groups_as_units = |source: &SourceSpec| !UnitRule::of(source).headers.is_empty();
    if bound.window_groups.iter().any(|&(source, header)| crosses_units(&sources[source], header)) {
        Some(UnitMixing::Window)
    } else if stage.is_output() || bound.compares_snapshots {
        None
    } else if sources_in(InputRole::Counterpart).chain(sources_in(InputRole::Reference)).any(has_groups_as_units) {
        Some(UnitMixing::SecondLink)
    } else {
        // Without windows the source withholds a broken unit's valid rows, which is enough unless rows become one.
        let is_mixed = |source: &SourceSpec| bound.mixes_values || source.has_windows;
        (bound.merges && with_units.any(is_mixed)).then_some(UnitMixing::Rows)
    }
}

/// Whether a window over the groups of a type of `header`, or else over any rows, can hold a unit and other rows too.
fn crosses_units(source: &SourceSpec, header: Option<RecordTypeId>) -> bool {
    let rule = UnitRule::of(source);
    let is_in_unit = header
        .zip(source.hierarchy.as_ref())
        .is_some_and(|(header, types)| types.lineage(header).any(|kind| rule.headers.contains(&kind)));
    !rule.is_empty() && !is_in_unit
}
