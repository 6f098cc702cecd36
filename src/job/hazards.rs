//! Examines a job for stages that could deliver a part of a unit, or that could make a later run over the rejects
//! deliver a row twice or a total in two parts.

use super::plan::{Input, InputRole, PlannedStage, RejectFate};
use crate::batch::RecordTypeId;
use crate::operator::{Granularity, SourceSpec, UnitRule};

/// Returns each stage that reads a stage's rows, with its input. Links whose rows stay rejects are left out.
fn row_readers(stages: &[PlannedStage], stage: usize) -> impl Iterator<Item = (usize, &Input)> {
    let inputs =
        stages.iter().enumerate().flat_map(|(index, reader)| reader.inputs.iter().map(move |input| (index, input)));
    inputs.filter(move |(_, input)| {
        input.stage == stage
            && matches!(input.role, InputRole::Rows | InputRole::Counterpart)
            && !stages[stage].loses_by(input.port)
    })
}

/// Returns, for each stage, whether its rows can reach a stage for which `is_end` is true, without passing one for
/// which `stops` is.
fn can_reach(
    stages: &[PlannedStage],
    is_end: impl Fn(&PlannedStage) -> bool,
    stops: impl Fn(&PlannedStage) -> bool,
) -> Vec<bool> {
    let mut reaches = vec![false; stages.len()];
    for stage in (0..stages.len()).rev().filter(|&stage| !stops(&stages[stage])) {
        reaches[stage] = is_end(&stages[stage]) || row_readers(stages, stage).any(|(reader, _)| reaches[reader]);
    }
    reaches
}

fn delivers(stage: &PlannedStage) -> bool {
    stage.bound.delivers
}

fn read_stage_of(stages: &[PlannedStage], source: &str) -> Option<usize> {
    stages.iter().position(|stage| stage.name == source)
}

/// Whether the rows of a `read` stage go to an output, rather than serving only as a reference.
pub fn is_delivered(stages: &[PlannedStage], source: &str) -> bool {
    read_stage_of(stages, source).is_some_and(|reader| can_reach(stages, delivers, |_| false)[reader])
}

/// Whether a source's rows go to an output other than as the `before` of a change capture, so that a replay can deliver
/// its rejects.
pub fn is_replayable(stages: &[PlannedStage], source: &str) -> bool {
    let mut reaches = vec![false; stages.len()];
    for stage in (0..stages.len()).rev() {
        let leads_on = |(reader, input): (usize, &Input)| {
            reaches[reader] && !(stages[reader].bound.compares_snapshots && input.role == InputRole::Counterpart)
        };
        reaches[stage] = delivers(&stages[stage]) || row_readers(stages, stage).any(leads_on);
    }
    read_stage_of(stages, source).is_some_and(|reader| reaches[reader])
}

/// For each record type of a source, whether its records go to an output as rows of their own.
pub fn delivered_types(stages: &[PlannedStage], source: &SourceSpec) -> Vec<bool> {
    let Some(hierarchy) = &source.hierarchy else {
        return Vec::new();
    };
    let Some(reader) = read_stage_of(stages, &source.name) else {
        return Vec::new();
    };
    let is_delivered = |kind: RecordTypeId| {
        if source.record_types().is_some() {
            let reaches = can_reach(stages, delivers, |_| false);
            let gives_rows = |input: &Input| {
                hierarchy.kinds().any(|other| usize::from(other) == input.port && hierarchy.host(other) == kind)
            };
            return row_readers(stages, reader).any(|(next, input)| gives_rows(input) && reaches[next]);
        }
        // A `carry_forward` stage uses up the rows of its headers.
        let uses_up =
            |stage: &PlannedStage| source.groups.iter().any(|(name, header)| *name == stage.name && *header == kind);
        can_reach(stages, delivers, uses_up)[reader]
    };
    hierarchy.kinds().map(is_delivered).collect()
}

/// The ports of a source's record types that only frame others: trailers, and the headers above the innermost types
/// that the job reads.
pub fn framing_ports(stages: &[PlannedStage], source: &SourceSpec) -> Vec<usize> {
    let Some(layouts) = source.record_types() else {
        return Vec::new();
    };
    let Some(reader) = read_stage_of(stages, &source.name) else {
        return Vec::new();
    };
    let hierarchy = &layouts.hierarchy;
    let is_read = |kind: RecordTypeId| {
        !hierarchy.get(kind).is_trailer && PlannedStage::readers(stages, reader, kind.into()).next().is_some()
    };
    let is_above_read = |kind: RecordTypeId| {
        let headers = |other| hierarchy.lineage(hierarchy.host(other)).skip(1);
        hierarchy.kinds().any(|other| is_read(other) && headers(other).any(|above| above == kind))
    };
    let is_framing =
        |&kind: &RecordTypeId| layouts.get(kind).repeat.is_none() && (!is_read(kind) || is_above_read(kind));
    hierarchy.kinds().filter(is_framing).map(usize::from).collect()
}

/// The stages that can reject a source record by themselves, with the sources of those records.
fn rejecters(stages: &[PlannedStage]) -> impl Iterator<Item = (usize, &[usize])> {
    stages.iter().enumerate().filter_map(|(index, stage)| {
        let link = &stage.bound.ports[stage.reject_port()?].link;
        let rejects = stage.bound.may_reject
            && !link.computed
            && stage.reject_fate != RejectFate::Handled
            && stage.inputs.iter().all(|input| input.role != InputRole::Losses);
        rejects.then_some((index, &link.sources[..]))
    })
}

/// Whether a stage is a `whole_groups` that learns of another's rejects.
fn observes_rejects_of(stage: &PlannedStage, rejecter: usize) -> bool {
    let observes = |input: &Input| input.role == InputRole::Losses && input.stage == rejecter;
    stage.inputs.iter().any(observes)
}

/// Whether a record that a stage rejects can have other rows, which go to a stage that is marked in `escapes`.
fn has_other_rows(stages: &[PlannedStage], rejecter: usize, escapes: &[bool]) -> bool {
    let mut leads_to_rejecter = vec![false; stages.len()];
    leads_to_rejecter[rejecter] = true;
    (0..rejecter).rev().any(|stage| {
        let used: Vec<(usize, &Input)> =
            row_readers(stages, stage).filter(|&(reader, _)| leads_to_rejecter[reader]).collect();
        leads_to_rejecter[stage] = !used.is_empty();
        let is_other_branch = |(reader, input): (usize, &Input)| {
            let forks = used.iter().any(|(other, taken)| *other != reader && taken.port == input.port);
            escapes[reader] && (forks || (stages[stage].bound.repeats && !used.is_empty()))
        };
        (leads_to_rejecter[stage] && stages[stage].bound.delivers) || row_readers(stages, stage).any(is_other_branch)
    })
}

/// Returns, for each record type whose link is read, how many levels above it the outermost header of its unit is. That
/// is `None` for a type that is in no unit.
fn depths_in_units(stages: &[PlannedStage], source: &SourceSpec, rule: &UnitRule) -> Vec<Option<usize>> {
    let Some(hierarchy) = &source.hierarchy else {
        return vec![None];
    };
    let Some(reader) = read_stage_of(stages, &source.name) else {
        return vec![None];
    };
    let is_read = |kind: &RecordTypeId| {
        source.record_types().is_none()
            || row_readers(stages, reader).any(|(_, input)| input.port == usize::from(*kind))
    };
    let depth = |kind: RecordTypeId| {
        let host = hierarchy.host(kind);
        let lineage = hierarchy.lineage(host).enumerate();
        let outermost = lineage.filter(|(_, above)| rule.headers.contains(above)).last();
        outermost.map(|(depth, _)| depth).or(rule.hosts.contains(&host).then_some(0))
    };
    hierarchy.kinds().filter(is_read).map(depth).collect()
}

/// Whether a lookup that must not see the rows of a rejected unit has its reference from a stage.
fn gives_gated_reference(stages: &[PlannedStage], stage: &PlannedStage) -> bool {
    let mut inputs = stages.iter().filter(|reader| reader.unit_mixing.is_some()).flat_map(|reader| &reader.inputs);
    inputs.any(|input| input.role == InputRole::Reference && stages[input.stage].position == stage.position)
}

/// Whether one pass could send a part of a unit to an output and reject another part, so that units must be tracked.
pub fn may_break_units(stages: &[PlannedStage], sources: &[SourceSpec]) -> bool {
    let may_break = |rejecter: usize, source: &SourceSpec| {
        let rule = UnitRule::of(source);
        let Some(reader) = read_stage_of(stages, &source.name).filter(|_| !rule.is_empty()) else { return false };
        // The reader itself rejects a unit that is declared `whole`.
        if rejecter == reader && !rule.covers_all {
            return false;
        }
        let is_only_rule = source.whole_groups.iter().all(|header| header.as_slice() == rule.headers);
        let is_end = |stage: &PlannedStage| stage.needs_whole_units() || gives_gated_reference(stages, stage);
        let escapes = can_reach(stages, is_end, |stage| is_only_rule && observes_rejects_of(stage, rejecter));
        let has_several_records = if rejecter == reader {
            !rule.headers.is_empty()
        } else {
            depths_in_units(stages, source, &rule).iter().any(|depth| *depth > Some(0))
        };
        if has_several_records { escapes[reader] } else { has_other_rows(stages, rejecter, &escapes) }
    };
    rejecters(stages).filter(|&(rejecter, _)| !stages[rejecter].takes_rejects).any(|(rejecter, rejected_sources)| {
        rejected_sources.iter().any(|&source| may_break(rejecter, &sources[source]))
    })
}

/// Finds the stages that can reject one row of a record whose other rows are delivered. That cannot happen to a record
/// in a unit of one of the `sources`.
pub fn splitting_stages<'a>(stages: &'a [PlannedStage], sources: &[SourceSpec]) -> Vec<&'a PlannedStage> {
    let is_all_units = |source: &SourceSpec| {
        let rule = UnitRule::of(source);
        rule.covers_all || depths_in_units(stages, source, &rule).iter().all(Option::is_some)
    };
    let splits = |&(rejecter, rejected_sources): &(usize, &[usize])| {
        stages[rejecter].reject_fate != RejectFate::Dropped
            && !rejected_sources.iter().all(|&source| sources.get(source).is_some_and(is_all_units))
            && has_other_rows(
                stages,
                rejecter,
                &can_reach(stages, delivers, |stage| observes_rejects_of(stage, rejecter)),
            )
    };
    rejecters(stages).filter(splits).map(|(stage, _)| &stages[stage]).collect()
}

/// How to change a job so that one of its [`splitting_stages`] no longer splits records.
pub fn cure_for_splitting(stage: &PlannedStage) -> String {
    let or_chain =
        format!(", or let the other outputs read from `{}`, which passes on the rows that it took", stage.name);
    format!("put a whole_groups stage before the outputs{}", if stage.kind == "load" { &or_chain } else { "" })
}

/// Finds a stage whose results are delivered or looked up, and depend on more than one row of a source.
pub fn find_merging_stage(stages: &[PlannedStage], source: usize) -> Option<&PlannedStage> {
    let mut matters = can_reach(stages, delivers, |_| false);
    for (index, stage) in stages.iter().enumerate().rev() {
        let is_source_of_rows = |input: &&Input| {
            !matches!(input.role, InputRole::Losses | InputRole::RejectedKeys)
                && !stages[input.stage].loses_by(input.port)
        };
        for input in stage.inputs.iter().filter(is_source_of_rows) {
            matters[input.stage] |= matters[index];
        }
    }
    let has_source = |input: &Input| stages[input.stage].bound.ports[input.port].link.sources.contains(&source);
    let is_merging = |stage: &PlannedStage| {
        let bound = &stage.bound;
        let sees_others = bound.merges || bound.needs_other_rows || bound.granularity == Granularity::Preceding;
        stage.inputs.iter().any(|input| has_source(input) && (sees_others || input.role.is_reference()))
    };
    stages.iter().zip(matters).find(|(stage, matters)| *matters && is_merging(stage)).map(|(stage, _)| stage)
}

/// Whether the rows that one file of a source gives can depend on the source's other files.
pub fn mixes_files(stages: &[PlannedStage], source: usize) -> bool {
    let compares =
        |stage: &PlannedStage| stage.bound.compares_snapshots && stage.bound.ports[0].link.sources.contains(&source);
    stages.iter().any(compares) || find_merging_stage(stages, source).is_some()
}

/// Returns the sources whose rows come to a stage in their own right, rather than as the second link of a join or the
/// `before` of a change capture.
pub fn leading_sources(stages: &[PlannedStage], reader: usize) -> Vec<usize> {
    sources_above(stages, reader, |_, input| input.role.passes_on() && !input.role.is_reference())
}

/// Returns the sources whose rows come to a stage after a join has paired them with others, as its second link. A semi
/// or anti join pairs no rows, and only chooses among those of its first link.
pub fn paired_sources(stages: &[PlannedStage], reader: usize) -> Vec<usize> {
    let is_paired = |stage: &PlannedStage, input: &Input| input.role == InputRole::Counterpart && stage.bound.repeats;
    let is_delivered = |stage: &PlannedStage, input: &Input| {
        is_paired(stage, input) || (input.role.passes_on() && !input.role.is_reference())
    };
    let above = stages.iter().zip(stages_above(stages, reader, is_delivered)).filter(|(_, leads)| *leads);
    let second_links = above.flat_map(|(stage, _)| stage.inputs.iter().filter(move |input| is_paired(stage, input)));
    second_links.flat_map(|input| sources_above(stages, input.stage, is_delivered)).collect()
}

/// Returns, for each stage, whether it is `reader` or leads there through inputs that the search `follows`.
fn stages_above(stages: &[PlannedStage], reader: usize, follows: impl Fn(&PlannedStage, &Input) -> bool) -> Vec<bool> {
    let mut leads = vec![false; stages.len()];
    leads[reader] = true;
    for (index, stage) in stages.iter().enumerate().rev() {
        for input in stage.inputs.iter().filter(|input| follows(stage, input)) {
            leads[input.stage] |= leads[index];
        }
    }
    leads
}

fn sources_above(
    stages: &[PlannedStage],
    reader: usize,
    follows: impl Fn(&PlannedStage, &Input) -> bool,
) -> Vec<usize> {
    let leads = stages_above(stages, reader, follows);
    let sources = stages.iter().zip(leads).filter(|(stage, leads)| *leads && stage.inputs.is_empty());
    sources.flat_map(|(stage, _)| stage.bound.ports[0].link.sources.clone()).collect()
}
