//! A job that is ready to run.

use std::path::PathBuf;
use std::sync::Arc;

use super::names::{NamedLink, Names};
use super::parameters::Job;
use super::unit_mixing::{self, UnitMixing};
use super::{Included, RejectLimit};
use crate::batch::Files;
use crate::config::{ParamUsage, Section};
use crate::diagnostic::ConfigError;
use crate::io::{Inputs, Participant, PublishMode};
use crate::operator::{BoundStage, Catalog, OrderUse, Provenance, REJECT, SourceSpec, Target, Trial, merged_records};
use crate::rejects::ReplayAudit;
use crate::store::RowUsage;

pub struct Plan {
    pub(super) job: Arc<Job>,
    /// The job file.
    pub name: String,
    pub provenance: Provenance,
    pub publish_mode: PublishMode,
    pub trial: Option<Arc<Trial>>,
    /// Each stage comes after those that it reads.
    pub stages: Vec<PlannedStage>,
    pub sources: Arc<[SourceSpec]>,
    pub files: Files,
    pub inputs: Inputs,
    /// Files that stages read besides their sources.
    pub other_inputs: Vec<PathBuf>,
    pub asked: ParamUsage,
    pub targets: Vec<Target>,
    pub participants: Vec<Arc<dyn Participant>>,
    /// Files to publish with the data, each with its content.
    pub receipts: Vec<(PathBuf, Vec<u8>)>,
    /// Whether inputs are delivered even to append targets that have had them.
    pub again: bool,
    /// Whether the run publishes nothing, but heeds receipts as one that publishes would.
    pub is_dry_run: bool,
    /// What a replay adds to the audit logs.
    pub audit: Option<ReplayAudit>,
    pub max_rejects: Option<RejectLimit>,
    pub notify: Option<Section>,
}

pub struct PlannedStage {
    pub name: String,
    pub kind: &'static str,
    /// Where it stands in the job, once each include is replaced by its stages.
    pub position: usize,
    pub inputs: Vec<Input>,
    pub bound: BoundStage,
    pub reject_fate: RejectFate,
    /// Whether all rows that come to it have been rejected before, and are still rejects.
    pub takes_rejects: bool,
    /// Set if the rows of one unit can affect others here, though the stage is no output.
    pub unit_mixing: Option<UnitMixing>,
    /// Whether it mixes units or reads from a stage that does, so that a broken unit's faulty rows may not come to it.
    pub may_miss_broken_units: bool,
}

/// What becomes of the records that a stage rejects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RejectFate {
    /// The records stay rejects for `rejects_of` to take, even if some stages also list them.
    Kept,
    /// The records stay rejects, and the job's own links lead them to a reject file.
    Filed,
    /// Later stages deal with the records, so that they are rejects no longer.
    Handled,
    Dropped,
}

/// A port of an earlier stage, and what is taken from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Input {
    pub stage: usize,
    pub port: usize,
    pub role: InputRole,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputRole {
    Rows,
    Reference,
    /// The reader compares its rows with these, as with a reference, and passes on those that have no match.
    Counterpart,
    /// The reader takes only the rejects of this source.
    RejectsOf(usize),
    /// The reader only observes these rejects. Another stage must still read them.
    Losses,
    /// The reader observes these rejects for their keys, as one of its [losses](crate::operator::Loss).
    RejectedKeys,
    /// The reader watches this reject link only to learn when its stage has ended.
    Turn,
}

impl InputRole {
    /// Whether the rows go on through the reader.
    pub fn passes_on(self) -> bool {
        matches!(self, InputRole::Rows | InputRole::Counterpart | InputRole::RejectsOf(_))
    }

    /// Whether the job names this input, as opposed to one that the reader only observes.
    pub fn is_stated(self) -> bool {
        !matches!(self, InputRole::Losses | InputRole::RejectedKeys | InputRole::Turn)
    }

    /// Whether the reader is responsible for every row of the link.
    pub fn takes_all(self) -> bool {
        self == InputRole::Rows || self.is_reference()
    }

    /// Whether the reader needs all rows of the link, even when it has only a part of its other input.
    pub fn is_reference(self) -> bool {
        matches!(self, InputRole::Reference | InputRole::Counterpart)
    }
}

impl PlannedStage {
    pub fn link_name(&self, port: usize) -> String {
        match self.bound.ports[port].name.as_str() {
            "" => self.name.clone(),
            port => format!("{}.{port}", self.name),
        }
    }

    pub fn reject_port(&self) -> Option<usize> {
        self.bound.ports.iter().position(|port| port.name == REJECT)
    }

    /// Whether the rows of a port are rejects that stay rejects.
    pub fn loses_by(&self, port: usize) -> bool {
        self.reject_port() == Some(port) && self.reject_fate != RejectFate::Handled
    }

    /// Whether the values of a row decide if it goes on, or by which link.
    pub fn chooses_rows(&self) -> bool {
        let links = self.bound.ports.iter().filter(|port| port.name != REJECT).count();
        self.bound.may_drop || (links > 1 && !self.inputs.is_empty())
    }

    /// Whether accepted rows leave the job here, as themselves or in totals.
    pub fn is_output(&self) -> bool {
        let computes_totals = self.bound.merges && self.bound.ports.iter().any(|port| port.link.computed);
        (self.bound.delivers || computes_totals) && !self.takes_rejects
    }

    /// Whether the rows of a rejected unit must be kept out of the stage.
    pub fn needs_whole_units(&self) -> bool {
        self.is_output() || self.unit_mixing.is_some()
    }

    pub fn is_read(stages: &[PlannedStage], stage: usize, port: usize) -> bool {
        PlannedStage::readers(stages, stage, port).next().is_some()
    }

    /// How a port of `stages[stage]` is read, once for each reader.
    pub fn readers(stages: &[PlannedStage], stage: usize, port: usize) -> impl Iterator<Item = InputRole> {
        let inputs = stages.iter().flat_map(|reader| &reader.inputs);
        inputs.filter(move |input| (input.stage, input.port) == (stage, port)).map(|input| input.role)
    }
}

impl Plan {
    /// The position of the column of [`merged_records`] in the rows that a stage writes or loads, if they have it.
    pub fn delivered_merged_column(&self, stage: &PlannedStage) -> Option<usize> {
        let mut inputs = stage.inputs.iter().filter(|input| input.role != InputRole::Turn);
        let input = inputs.next().filter(|_| stage.bound.delivers && inputs.next().is_none())?;
        merged_records::folded_position(&self.stages[input.stage].bound.ports[input.port].link)
    }

    pub(super) fn new(job: Arc<Job>, mut stages: Vec<PlannedStage>, mut catalog: Catalog, inputs: Inputs) -> Plan {
        unit_mixing::mark(&mut stages, &catalog.sources);
        let mut labels: Vec<String> = catalog.files.iter().map(|file| file.label.clone()).collect();
        labels.sort_unstable();
        for file in &mut catalog.files {
            file.rank = labels.partition_point(|label| *label < file.label) as u32;
        }
        for input in catalog.sources.iter().filter_map(|source| source.query.as_ref()) {
            input.note_loads(&catalog.loads);
        }
        Plan {
            name: job.document.name.clone(),
            provenance: job.provenance(),
            publish_mode: PublishMode::InPlace,
            trial: None,
            participants: catalog.participants(),
            stages,
            sources: catalog.sources.into(),
            files: catalog.files.into(),
            inputs,
            other_inputs: catalog.other_inputs,
            asked: job.asked(),
            targets: catalog.targets,
            receipts: Vec::new(),
            again: false,
            is_dry_run: false,
            audit: None,
            max_rejects: job.max_rejects,
            notify: None,
            job: job.clone(),
        }
    }

    /// The job's includes, each before those inside it.
    pub fn includes(&self) -> &[Included] {
        &self.job.outline.includes
    }

    /// Rewrites the name of a link so that it starts with the name of a stage, where it had that of an include.
    pub fn resolve_link_name(&self, name: &str) -> Result<String, ConfigError> {
        let NamedLink { position, port } = Names::new(&self.job.outline).link_by_full_name(name)?;
        let stage = &self.job.outline.stages[position].name;
        Ok(port.map_or_else(|| stage.to_string(), |port| format!("{stage}.{port}")))
    }

    /// Returns, for each stage, which parts of a row are needed by it or by the stages that its rows reach.
    pub fn usage(&self) -> Vec<RowUsage> {
        let mut usage: Vec<RowUsage> = self.stages.iter().map(|stage| stage.bound.usage).collect();
        for (index, stage) in self.stages.iter().enumerate().rev() {
            for input in &stage.inputs {
                usage[input.stage].values |= usage[index].values;
                usage[input.stage].originals |= usage[index].originals && input.role.passes_on();
            }
        }
        usage
    }

    /// Whether a stage that would give its inputs one after another may interleave them, as [`OrderUse`] explains.
    pub fn may_interleave(&self, stage: usize) -> bool {
        self.stages[stage].bound.order_use == OrderUse::PortByPort && self.feeds_only_sorts(stage)
    }

    fn feeds_only_sorts(&self, stage: usize) -> bool {
        let mut readers = (0..self.stages.len())
            .filter(|&reader| self.stages[reader].inputs.iter().any(|input| input.stage == stage));
        readers.all(|reader| match self.stages[reader].bound.order_use {
            OrderUse::Sorts => true,
            OrderUse::Ignored => self.feeds_only_sorts(reader),
            OrderUse::Matters | OrderUse::PortByPort => false,
        })
    }

    /// For each stage, whether a record that it rejects may also be rejected in another row, or by another stage.
    pub fn may_reject_twice(&self) -> Vec<bool> {
        let mut twice: Vec<bool> = Vec::new();
        for stage in &self.stages {
            let repeats = |input: &Input| {
                twice[input.stage] || PlannedStage::readers(&self.stages, input.stage, input.port).count() > 1
            };
            twice.push(stage.bound.repeats || stage.inputs.iter().filter(|input| input.role.passes_on()).any(repeats));
        }
        twice
    }
}
