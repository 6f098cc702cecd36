//! What in a job would make a replay deliver a row twice, or a total in two parts.

use super::plan::{Input, Planned, Reading};

/// Each reader of a stage's ports, other than its reject port, that takes the rows on.
fn onward(stages: &[Planned], stage: usize) -> impl Iterator<Item = (usize, &Input)> {
    let inputs =
        stages.iter().enumerate().flat_map(|(reader, own)| own.inputs.iter().map(move |input| (reader, input)));
    inputs.filter(move |(_, input)| {
        input.stage == stage && input.reading == Reading::Rows && Some(input.port) != stages[stage].reject_port()
    })
}

/// For each stage, whether rows that come to it can be delivered, passing none of the stages that `stops` picks.
fn reach_output(stages: &[Planned], stops: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut reaches = vec![false; stages.len()];
    for stage in (0..stages.len()).rev().filter(|&stage| !stops(stage)) {
        reaches[stage] = stages[stage].bound.delivers || onward(stages, stage).any(|(reader, _)| reaches[reader]);
    }
    reaches
}

/// Whether the rows of a `read` stage go to an output, rather than serving only as a reference.
pub fn is_delivered(stages: &[Planned], source: &str) -> bool {
    stages.iter().zip(reach_output(stages, |_| false)).any(|(stage, reaches)| reaches && stage.name == source)
}

/// A stage that can reject one row of a record whose other rows are delivered.
pub fn splitting(stages: &[Planned]) -> Option<&Planned> {
    let splits = |rejecter: usize| {
        let is_healer = |stage: usize| {
            stages[stage].inputs.iter().any(|input| input.reading == Reading::Losses && input.stage == rejecter)
        };
        let (escapes, mut on_the_way) = (reach_output(stages, is_healer), vec![false; stages.len()]);
        on_the_way[rejecter] = true;
        (0..rejecter).rev().any(|stage| {
            let used: Vec<(usize, &Input)> = onward(stages, stage).filter(|&(reader, _)| on_the_way[reader]).collect();
            on_the_way[stage] = !used.is_empty();
            let is_other_way = |(reader, input): (usize, &Input)| {
                let forks = used.iter().any(|(own, taken)| *own != reader && taken.port == input.port);
                escapes[reader] && (forks || (stages[stage].bound.repeats && !used.is_empty()))
            };
            (on_the_way[stage] && stages[stage].bound.delivers) || onward(stages, stage).any(is_other_way)
        })
    };
    let rejects_alone = |own: &Planned| {
        let is_of_records = own.reject_port().is_some_and(|port| !own.bound.ports[port].link.computed);
        own.bound.may_reject
            && is_of_records
            && !own.drops_rejects
            && own.inputs.iter().all(|input| input.reading != Reading::Losses)
    };
    (0..stages.len()).find(|&stage| rejects_alone(&stages[stage]) && splits(stage)).map(|stage| &stages[stage])
}

/// A stage that makes one row of several of a source's, with results that are delivered or looked up.
pub fn merging(stages: &[Planned], source: usize) -> Option<&Planned> {
    let mut matters = reach_output(stages, |_| false);
    for (stage, own) in stages.iter().enumerate().rev() {
        for input in own
            .inputs
            .iter()
            .filter(|input| input.reading != Reading::Losses && Some(input.port) != stages[input.stage].reject_port())
        {
            matters[input.stage] |= matters[stage];
        }
    }
    let has_source = |input: &Input| stages[input.stage].bound.ports[input.port].link.sources.contains(&source);
    let is_merging = |own: &Planned| {
        let mut inputs = own.inputs.iter().filter(|input| has_source(input));
        inputs.any(|input| own.bound.merges || input.reading == Reading::Reference)
    };
    stages.iter().zip(matters).find(|(own, matters)| *matters && is_merging(own)).map(|(own, _)| own)
}
