//! What a run did, as `--report` writes it. Fields may be added, but never removed or changed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize, Serializer};

use super::balance::{Balance, Fates, Tally};
use super::counters::{Counters, ReasonCount};
use super::files::{LeftOver, Peers};
use super::receipts::PassedOver;
use crate::batch::Files;
use crate::diagnostic::Result;
use crate::io::template::Template;
use crate::io::{Digest, Loaded, PublishMode, Published, UnfinishedCommit};
use crate::job::{Input, InputRole, Plan, PlannedStage, hazards};
use crate::operator::{Count, IfUnread, Provenance, StageContext, Target};
use crate::receipts::Marker;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Finished,
    #[default]
    Failed,
    TooManyRejects,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub version: u32,
    pub status: Status,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    pub error: Option<String>,
    pub job: Option<String>,
    pub seconds: f64,
    pub spilled_bytes: u64,
    #[serde(serialize_with = "by_name")]
    pub sources: Vec<(String, SourceReport)>,
    #[serde(serialize_with = "by_name")]
    pub stages: Vec<(String, StageReport)>,
    pub links: Vec<LinkReport>,
    pub reasons: Vec<ReasonCount>,
    pub outputs: Vec<Published>,
    pub passed_over: Vec<PassedOver>,
    pub left_over: LeftOver,
    pub tables: Vec<Loaded>,
    #[serde(skip)]
    pub peers: Peers,
    /// This and the mode are `None` for a run that failed before it began.
    #[serde(skip)]
    pub provenance: Option<Arc<Provenance>>,
    #[serde(skip)]
    pub publish_mode: Option<PublishMode>,
    #[serde(skip)]
    pub files: Files,
    /// The fate of each record, once the stages have ended and the run balances.
    #[serde(skip)]
    pub fates: Option<Fates>,
    /// This is set if the run failed after its commit. It has what the history needs once the outputs are in place.
    #[serde(skip)]
    pub unfinished: Option<UnfinishedRun>,
    /// Whoever started the run removes this once there is nothing else left to do.
    #[serde(skip)]
    pub marker: Option<Marker>,
}

#[derive(Debug)]
pub struct UnfinishedRun {
    pub commit: UnfinishedCommit,
    /// The balance of each source, in the order of the report.
    pub balances: Vec<Option<Balance>>,
}

#[derive(Debug, Serialize)]
pub struct SourceReport {
    pub records: u64,
    pub rejected: u64,
    pub skipped: u64,
    pub empty_groups: u64,
    /// Only a whole run that has finished has a balance.
    pub balance: Option<Balance>,
    /// The source's records other than the sound headers and trailers. A reject limit is a share of these.
    #[serde(skip)]
    pub details: u64,
    /// The delimiter of the source's files, if they all have the same.
    pub delimiter: Option<String>,
    pub files: Vec<FileReport>,
}

#[derive(Debug, Serialize)]
pub struct FileReport {
    pub path: String,
    /// This is missing if the run did not read all of the file.
    #[serde(flatten)]
    pub digest: Option<Digest>,
    pub encoding: &'static str,
    pub delimiter: String,
    /// Its position among the run's files.
    #[serde(skip)]
    pub index: usize,
    /// Whether its records' text can be found in its bytes.
    #[serde(skip)]
    pub has_plain_text: bool,
    #[serde(skip)]
    pub is_query: bool,
}

#[derive(Debug, Serialize)]
pub struct StageReport {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub rows_in: u64,
    pub rows_out: u64,
    pub rejected: u64,
    pub dropped: u64,
    pub busy_seconds: f64,
    /// The time spent waiting for input, or for a later stage to take the output.
    pub waiting_seconds: f64,
    /// How many of `rows_out` were written as data rather than as rejects.
    #[serde(skip)]
    pub delivered: u64,
    /// How many of the dropped rows a change capture found unchanged.
    #[serde(skip)]
    pub unchanged: u64,
    #[serde(skip)]
    pub output: Option<StageOutput>,
}

/// Where a stage puts its rows.
#[derive(Debug, Clone)]
pub enum StageOutput {
    Files(Template),
    Table(String),
}

#[derive(Debug, Serialize)]
pub struct LinkReport {
    pub from: String,
    pub to: String,
    pub rows: u64,
}

fn by_name<S: Serializer>(entries: &[(String, impl Serialize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(name, entry)| (name, entry)))
}

impl Report {
    const VERSION: u32 = 1;

    /// For a run that failed before it began.
    pub fn unstarted(job: Option<&Path>, error: String) -> Report {
        let job = job.map(|path| path.display().to_string());
        Report { version: Report::VERSION, job, error: Some(error), ..Report::default() }
    }

    /// For a run that had nothing to do.
    pub fn empty() -> Report {
        Report { version: Report::VERSION, status: Status::Finished, ..Report::default() }
    }

    /// Says that the run has ended, so that the same command is no retry of it.
    pub fn remove_marker(&mut self) {
        self.marker.take().into_iter().for_each(Marker::remove);
    }

    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// The records of all sources, and how many of them were rejected.
    pub fn totals(&self) -> (u64, u64) {
        let records = self.sources.iter().map(|(_, source)| source.records).sum();
        let rejected = self.sources.iter().map(|(_, source)| source.rejected).sum();
        (records, rejected)
    }

    /// The balance of all sources together.
    pub fn total_balance(&self) -> Balance {
        let mut total = Balance::default();
        self.sources.iter().filter_map(|(_, source)| source.balance).for_each(|balance| total += balance);
        total
    }

    /// Adds each source's balance, and fails if a record is missing from it.
    pub(super) fn balance(&mut self, tally: &Tally, context: &StageContext) -> Result {
        let (balances, fates) = tally.close(&context.files, context.sources.len())?;
        for (spec, balance) in context.sources.iter().zip(balances) {
            if let Some((name, source)) = self.sources.iter_mut().find(|(name, _)| *name == spec.name) {
                balance.check(name, source.records)?;
                source.balance = Some(balance);
            }
        }
        self.fates = Some(fates);
        Ok(())
    }

    /// The rows on each link, by `FROM>TO`.
    pub fn rows_by_link(&self) -> BTreeMap<String, u64> {
        self.links.iter().map(|link| (format!("{}>{}", link.from, link.to), link.rows)).collect()
    }

    pub fn has_rejects(&self) -> bool {
        !self.reasons.is_empty()
    }
}

/// What the report needs to know of a plan. It is copied out first, because running consumes the plan.
pub struct Outline {
    job: String,
    stages: Vec<StageOutline>,
    pub targets: Vec<Target>,
    peers: Peers,
}

struct StageOutline {
    name: String,
    kind: &'static str,
    position: usize,
    inputs: Vec<(Input, String)>,
    /// The ports whose rows count as the stage's output. That leaves out rejects, and ports that nothing reads.
    out_ports: Vec<usize>,
    reject_port: Option<usize>,
    /// The port by which a change capture drops its unchanged rows, unless a stage reads them.
    unchanged_port: Option<usize>,
    takes_rejects: bool,
    /// The sources of the stage's rows.
    sources: Vec<usize>,
    /// For a `read` stage, the ports of the record types that only frame others.
    framing_ports: Vec<usize>,
    output: Option<StageOutput>,
}

impl Outline {
    pub fn of(plan: &Plan) -> Outline {
        let stages = plan.stages.iter().enumerate().map(|(index, stage)| {
            let is_read = |port: &usize| PlannedStage::readers(&plan.stages, index, *port).next().is_some();
            let link = |input: &Input| &plan.stages[input.stage].bound.ports[input.port].link;
            let target = plan.targets.iter().find(|target| target.stage == stage.name);
            let files = target.map(|target| StageOutput::Files(target.template.value.clone()));
            StageOutline {
                output: files.or(stage.bound.table.clone().map(StageOutput::Table)),
                name: stage.name.clone(),
                kind: stage.kind,
                position: stage.position,
                inputs: stage
                    .inputs
                    .iter()
                    .filter(|input| input.role.is_stated())
                    .map(|input| (*input, plan.stages[input.stage].link_name(input.port)))
                    .collect(),
                out_ports: (0..stage.bound.ports.len())
                    .filter(|&port| Some(port) != stage.reject_port())
                    .filter(is_read)
                    .collect(),
                reject_port: stage.reject_port(),
                unchanged_port: (stage.bound.ports.iter().position(|port| port.if_unread == IfUnread::Drop))
                    .filter(|port| stage.bound.compares_snapshots && !is_read(port)),
                takes_rejects: stage.inputs.iter().any(|input| link(input).holds_rejects),
                sources: stage.bound.ports.first().map_or(Vec::new(), |port| port.link.sources.clone()),
                framing_ports: (plan.sources.iter().find(|source| source.name == stage.name))
                    .map_or(Vec::new(), |source| hazards::framing_ports(&plan.stages, source)),
            }
        });
        Outline {
            job: plan.name.clone(),
            stages: stages.collect(),
            targets: plan.targets.clone(),
            peers: Peers::of(plan),
        }
    }

    /// Adds the older files that a finished run has left standing among its outputs.
    pub fn name_left_over(&self, report: &mut Report, context: &StageContext) {
        if report.status == Status::Finished && context.publisher.publish_mode == PublishMode::InPlace {
            report.left_over =
                LeftOver::find(&self.targets, &context.files, |input| context.keeps_rejects_of(input), &report.outputs);
        }
    }

    /// Returns each stage whose [counterpart](InputRole::Counterpart) has given no rows, with the sources of that link.
    pub fn empty_counterparts<'a>(&'a self, counters: &'a Counters) -> impl Iterator<Item = (&'a str, &'a [usize])> {
        self.stages.iter().filter_map(|stage| {
            let (input, _) = stage.inputs.iter().find(|(input, _)| input.role == InputRole::Counterpart)?;
            let is_empty = counters.stages[input.stage].sent[input.port].load(Relaxed) == 0;
            is_empty.then(|| (stage.name.as_str(), &self.stages[input.stage].sources[..]))
        })
    }

    /// The counts so far, with the status of a failed run.
    pub fn report(&self, counters: &Counters, context: &StageContext) -> Report {
        let sent = |stage: usize, port: usize| counters.stages[stage].sent[port].load(Relaxed);
        let counted = |stage: usize, what: Count| counters.stages[stage].counted[what as usize].load(Relaxed);
        let mut stages: Vec<(usize, &StageOutline)> = self.stages.iter().enumerate().collect();
        stages.sort_by_key(|(_, stage)| stage.position);
        let mut report = Report {
            version: Report::VERSION,
            job: Some(self.job.clone()),
            spilled_bytes: context.store.spilled_bytes.load(Relaxed),
            reasons: counters.reasons(),
            peers: self.peers.clone(),
            provenance: Some(context.provenance.clone()),
            files: context.files.clone(),
            publish_mode: Some(context.publisher.publish_mode),
            ..Report::default()
        };
        for (index, stage) in stages {
            let main_inputs = stage.inputs.iter().filter(|(input, _)| input.role.passes_on());
            let written = counted(index, Count::Written);
            let [waiting, working, blocked] = counters.stages[index].times().map(|time| time.load(Relaxed) / 1_000_000);
            let stage_report = StageReport {
                kind: stage.kind,
                rows_in: counted(index, Count::Records)
                    + main_inputs.map(|(input, _)| sent(input.stage, input.port)).sum::<u64>(),
                rows_out: written.max(stage.out_ports.iter().map(|&port| sent(index, port)).sum()),
                rejected: stage.reject_port.map_or(0, |port| sent(index, port)),
                dropped: counted(index, Count::Dropped),
                busy_seconds: working.saturating_sub(blocked) as f64 / 1000.0,
                waiting_seconds: (waiting + blocked) as f64 / 1000.0,
                delivered: if stage.takes_rejects { 0 } else { written },
                unchanged: stage.unchanged_port.map_or(0, |port| sent(index, port)),
                output: stage.output.clone(),
            };
            report.stages.push((stage.name.clone(), stage_report));
            let link = |(input, from): &(Input, String)| LinkReport {
                from: from.clone(),
                to: stage.name.clone(),
                rows: sent(input.stage, input.port),
            };
            report.links.extend(stage.inputs.iter().map(link));
            if let Some(source) = context.sources.iter().position(|source| source.name == stage.name) {
                let files = file_reports(context, source);
                let below = (0..self.stages.len()).filter(|&other| self.stages[other].sources == [source]);
                let carried = below.map(|other| counted(other, Count::Headers)).sum::<u64>();
                let framing = stage.framing_ports.iter().map(|&port| sent(index, port)).sum::<u64>();
                let source_report = SourceReport {
                    details: counted(index, Count::Records).saturating_sub(carried + framing),
                    records: counted(index, Count::Records),
                    rejected: counters.rejected[source].load(Relaxed),
                    skipped: counted(index, Count::Skipped),
                    empty_groups: counted(index, Count::EmptyGroups),
                    balance: None,
                    delimiter: files
                        .first()
                        .map(|first| first.delimiter.clone())
                        .filter(|first| files.iter().all(|file| file.delimiter == *first)),
                    files,
                };
                report.sources.push((stage.name.clone(), source_report));
            }
        }
        report
    }
}

/// The files of a source that have been opened.
fn file_reports(context: &StageContext, source: usize) -> Vec<FileReport> {
    let files = context.sources[source].files.clone().filter_map(|index| {
        let profile = context.profile(index as u32)?;
        let delimiter = String::from_utf8_lossy(&profile.splitting.delimiter).into_owned();
        Some(FileReport {
            path: context.files[index].label.clone(),
            digest: context.sources[source].known_digest(index),
            encoding: profile.encoding.name(),
            delimiter,
            index,
            has_plain_text: profile.codec.has_plain_text(),
            is_query: context.sources[source].query_of(&context.files[index]).is_some(),
        })
    });
    files.collect()
}
