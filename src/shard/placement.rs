//! Which stages run in the shards, and which in the merge.

use crate::job::{Input, InputRole, Plan, PlannedStage};
use crate::operator::Granularity;
use crate::store::{RowCodec, RowUsage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// Each shard runs the stage on its share.
    Shards,
    /// Each shard does the first phase of the stage's work, and the merge does the second.
    Both,
    /// The stage feeds the reference of a lookup in the shards. Each shard runs it on all its rows, and so does the
    /// merge.
    Everywhere,
    /// Only the merge runs the stage.
    Merge,
}

impl Side {
    pub fn is_in_shards(self) -> bool {
        matches!(self, Side::Shards | Side::Both)
    }
}

/// Whether the shards give a stage's rows, so that they are those of the first shard, then of the second, and so on.
fn is_divided(stages: &[PlannedStage], sides: &[Side], stage: usize) -> bool {
    sides[stage].is_in_shards() && matches!(stages[stage].bound.granularity, Granularity::Row | Granularity::Group)
}

/// Returns, for each stage, whether it feeds the reference of a lookup for which `is_wanted` is true.
fn feeds_reference(stages: &[PlannedStage], is_wanted: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut leads = vec![false; stages.len()];
    for (index, stage) in stages.iter().enumerate().rev() {
        for input in &stage.inputs {
            leads[input.stage] |= leads[index] || (input.role == InputRole::Reference && is_wanted(index));
        }
    }
    leads
}

/// Whether some stage reads a link of this one that is neither its main link nor its rejects, such as its duplicates.
fn has_side_link(stages: &[PlannedStage], index: usize) -> bool {
    let stage = &stages[index];
    let is_side = |port: &usize| ![stage.bound.main, stage.reject_port()].contains(&Some(*port));
    (0..stage.bound.ports.len()).filter(is_side).any(|port| PlannedStage::is_read(stages, index, port))
}

pub fn sides(stages: &[PlannedStage]) -> Vec<Side> {
    let mut sides = Vec::new();
    let mut delivers = Vec::<bool>::new();
    for ((index, stage), is_reference) in stages.iter().enumerate().zip(feeds_reference(stages, |_| true)) {
        let is_available_in_shards = |input: &Input| match input.role {
            InputRole::Reference | InputRole::RejectedKeys => !delivers[input.stage],
            _ => is_divided(stages, &sides, input.stage),
        };
        sides.push(match stage.bound.granularity {
            _ if is_reference || !stage.inputs.iter().all(is_available_in_shards) => Side::Merge,
            _ if stage.bound.is_two_phase && !stage.inputs.is_empty() && !has_side_link(stages, index) => Side::Both,
            Granularity::Row | Granularity::Group => Side::Shards,
            Granularity::Preceding | Granularity::Everything => Side::Merge,
        });
        delivers.push(stage.bound.delivers || stage.inputs.iter().any(|input| delivers[input.stage]));
    }
    let needed = feeds_reference(stages, |stage| sides[stage].is_in_shards());
    sides.into_iter().zip(needed).map(|(side, is_needed)| if is_needed { Side::Everywhere } else { side }).collect()
}

/// The sources that the shards divide among them.
pub fn divided_sources<'a>(stages: &'a [PlannedStage], sides: &'a [Side]) -> impl Iterator<Item = usize> {
    let sources = stages.iter().zip(sides).filter(|(stage, side)| stage.inputs.is_empty() && side.is_in_shards());
    sources.flat_map(|(stage, _)| stage.bound.ports[0].link.sources.clone())
}

/// A link that leads from the shards to the merge.
#[derive(Debug, Clone)]
pub struct Crossing {
    pub stage: usize,
    pub port: usize,
    /// The first stage of the merge that reads the link, and the number of that input.
    pub first_reader: (usize, usize),
    /// The codec keeps the parts of a row that any reader in the merge needs.
    pub codec: RowCodec,
}

pub fn crossings(plan: &Plan, sides: &[Side]) -> Vec<Crossing> {
    let mut links: Vec<Crossing> = Vec::new();
    for (reader, (stage, usage)) in plan.stages.iter().zip(plan.usage()).enumerate() {
        if sides[reader] != Side::Merge {
            continue;
        }
        for (number, input) in stage.inputs.iter().enumerate() {
            if !is_divided(&plan.stages, sides, input.stage) {
                continue;
            }
            // The keys of some rejects are read from their records.
            let has_keys = input.role == InputRole::RejectedKeys;
            let usage = RowUsage { originals: has_keys || (usage.originals && input.role.passes_on()), ..usage };
            if let Some(link) = links.iter_mut().find(|link| (link.stage, link.port) == (input.stage, input.port)) {
                link.codec.usage.values |= usage.values;
                link.codec.usage.originals |= usage.originals;
            } else {
                let types = plan.stages[input.stage].bound.ports[input.port].link.schema.types();
                let codec = RowCodec { files: plan.files.clone(), types, usage };
                links.push(Crossing { stage: input.stage, port: input.port, first_reader: (reader, number), codec });
            }
        }
    }
    links
}
