//! What the history keeps of one run. It is stored as JSON, and `history --json` prints it, so fields may only be added.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::batch::{FileStamp, RunStamp};
use crate::io::pattern::Pattern;
use crate::io::remote::is_remote;
use crate::io::template::Template;
use crate::io::{
    Digest, PublishMode, Published, awaits_publishing, identity, matches_as_written, require_no_unappended_rows,
};
use crate::runtime::{Balance, Fates, FileReport, Report, StageOutput, Status};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    #[default]
    Run,
    Replay,
    Watch,
    Merge,
    Csv2table,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// Its number in the history.
    #[serde(skip)]
    pub(super) number: i64,
    /// The id by which state files and audit logs name the run.
    pub id: String,
    pub command: Command,
    pub started: Timestamp,
    pub seconds: f64,
    pub status: Status,
    /// The start of the message with which it failed.
    pub error: Option<String>,
    pub user: String,
    /// The working directory, to which the paths of inputs and outputs are relative.
    pub directory: String,
    /// The absolute path of the job file. It is empty if the run failed before that was known.
    pub job: String,
    /// The SHA-256 of the job's text.
    pub job_hash: String,
    /// The parameters that are not secret.
    pub params: BTreeMap<String, String>,
    /// The balance of all sources together. It is all zeros unless the run finished.
    pub balance: Balance,
    /// The rows that went to files and tables, totals among them.
    pub rows_delivered: u64,
    pub sources: BTreeMap<String, Source>,
    pub inputs: Vec<Input>,
    /// The paths of the inputs that it passed over, since an earlier run had delivered them.
    pub passed_over: BTreeSet<String>,
    /// When the latest run began that it was a retry of, as the receipts have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<Timestamp>,
    /// If it failed after its commit, these are the files that it left to the next run. It is stored as it will be once
    /// they are in place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_to_publish: Vec<String>,
    pub outputs: Vec<Output>,
    pub tables: Vec<Table>,
    /// The commonest is first.
    pub causes: Vec<Cause>,
    /// The stages, in the order of the job file.
    pub stages: Vec<Stage>,
    /// The rows on each link, by `FROM>TO`.
    #[serde(default)]
    pub links: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub records: u64,
    pub balance: Option<Balance>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    pub source: String,
    pub path: String,
    /// This is missing if the run did not read all of the file.
    #[serde(flatten)]
    pub digest: Option<Digest>,
    pub encoding: String,
    pub has_plain_text: bool,
    pub delimiter: String,
    /// What the captures in the source's path matched.
    pub captures: Vec<String>,
    /// A pipe has no stamp.
    pub stamp: Option<FileStamp>,
    /// Whether it was the result of a query, which has no stamp either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_query: bool,
    /// Its position among the run's files.
    pub index: usize,
    /// The line of its last record. It is 0 unless the history has the fates of its records.
    pub last_line: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    pub path: String,
    pub rows: u64,
    #[serde(flatten)]
    pub digest: Option<Digest>,
    pub holds_rejects: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    pub database: String,
    pub table: String,
    pub rows: u64,
}

/// How often a stage gave one kind of reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub stage: String,
    pub code: String,
    pub field: String,
    pub count: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// Where it put its rows, in words that can follow "to".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// How many of its dropped rows a change capture found unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchanged: Option<u64>,
    #[serde(flatten)]
    pub rows: StageRows,
}

/// A stage's counts, as the report has them.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StageRows {
    pub rows_in: u64,
    pub rows_out: u64,
    pub rejected: u64,
    pub dropped: u64,
}

impl Run {
    /// Describes a run that has just ended.
    pub(super) fn of(command: Command, report: &Report) -> Run {
        let is_replay = report.publish_mode == Some(PublishMode::Beside);
        let provenance = report.provenance.as_deref();
        let stamp = provenance.map_or_else(RunStamp::now, |made_by| made_by.run.clone());
        let sources = report.sources.iter();
        let inputs = sources.clone().flat_map(|(name, source)| source.files.iter().map(move |file| (name, file)));
        let commit = report.unfinished.as_ref().map(|unfinished| &unfinished.commit);
        let published = published_by(report);
        let balances = match &report.unfinished {
            Some(unfinished) => unfinished.balances.clone(),
            None => sources.clone().map(|(_, source)| source.balance).collect(),
        };
        let mut balance = Balance::default();
        balances.iter().flatten().for_each(|&of_source| balance += of_source);
        let status = committed_status(report);
        let outputs = published.iter().map(|output| Output {
            path: output.path.clone(),
            rows: output.rows,
            digest: output.digest,
            holds_rejects: !output.is_data,
        });
        let tables = commit.map_or(&report.tables, |commit| &commit.tables).iter().map(|loaded| Table {
            database: loaded.database.clone(),
            table: loaded.table.clone(),
            rows: loaded.rows,
        });
        let causes = report.reasons.iter().map(|reason| Cause {
            stage: reason.stage.clone(),
            code: reason.code.clone(),
            field: reason.field.clone(),
            count: reason.count,
        });
        let stages = report.stages.iter().map(|(name, stage)| Stage {
            name: name.clone(),
            rows: StageRows {
                rows_in: stage.rows_in,
                rows_out: stage.rows_out,
                rejected: stage.rejected,
                dropped: stage.dropped,
            },
            unchanged: (stage.unchanged > 0).then_some(stage.unchanged),
            destination: stage.output.as_ref().filter(|_| !is_replay).map(|output| match output {
                StageOutput::Files(template) => describe_files(template, report),
                StageOutput::Table(description) => description.clone(),
            }),
        });
        Run {
            number: 0,
            command: if is_replay { Command::Replay } else { command },
            started: stamp.timestamp(),
            id: stamp.id,
            seconds: report.seconds,
            status,
            error: report.error.as_deref().map(without_data),
            user: ["USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default(),
            directory: std::env::current_dir().unwrap_or_default().display().to_string(),
            job: report.job.as_deref().map(|job| job_key(Path::new(job))).unwrap_or_default(),
            job_hash: provenance.map(|made_by| made_by.digest.clone()).unwrap_or_default(),
            params: provenance.map(|made_by| made_by.params.clone()).unwrap_or_default(),
            balance,
            rows_delivered: match status {
                Status::Finished => report.stages.iter().map(|(_, stage)| stage.delivered).sum(),
                Status::Failed | Status::TooManyRejects => 0,
            },
            sources: sources
                .zip(balances)
                .map(|((name, source), balance)| (name.clone(), Source { records: source.records, balance }))
                .collect(),
            inputs: inputs.map(|(source, file)| Input::of(source, file, report)).collect(),
            passed_over: report.passed_over.iter().map(|input| input.path.clone()).collect(),
            retry_of: report.passed_over.iter().filter_map(|input| input.retry_of).max(),
            left_to_publish: (commit.iter().flat_map(|commit| &commit.outputs))
                .map(|output| identity(Path::new(&output.path)))
                .filter(|path| awaits_publishing(path))
                .map(|path| path.display().to_string())
                .collect(),
            outputs: outputs.collect(),
            tables: tables.collect(),
            causes: causes.collect(),
            stages: stages.collect(),
            links: report.rows_by_link(),
        }
    }

    /// Shows a run as failed for as long as a file that it left to the next run lacks its rows.
    pub(super) fn with_present_outcome(mut self) -> Run {
        let lacks_rows = |path: &Path| awaits_publishing(path) || require_no_unappended_rows(path).is_err();
        if self.left_to_publish.iter().map(Path::new).any(lacks_rows) {
            self.status = Status::Failed;
            self.balance = Balance::default();
            self.rows_delivered = 0;
            self.sources.values_mut().for_each(|source| source.balance = None);
        }
        self
    }

    pub(super) fn stamp(&self) -> RunStamp {
        RunStamp { id: self.id.clone(), time: self.started.as_microsecond() }
    }

    /// Whether it left one of its inputs unread, since its targets had had that.
    pub fn has_passed_over(&self, input: &Input) -> bool {
        input.last_line == 0 && self.passed_over.contains(&input.path)
    }

    /// Where one of its inputs or outputs is.
    pub(super) fn locate(&self, path: &str) -> PathBuf {
        if is_remote(Path::new(path)) { path.into() } else { Path::new(&self.directory).join(path) }
    }
}

impl Input {
    fn of(source: &str, file: &FileReport, report: &Report) -> Input {
        let found = &report.files[file.index];
        Input {
            source: source.to_owned(),
            path: if file.is_query { found.label.clone() } else { found.path.display().to_string() },
            digest: file.digest,
            encoding: file.encoding.to_owned(),
            delimiter: file.delimiter.clone(),
            has_plain_text: file.has_plain_text,
            captures: found.captures.iter().map(|(_, value)| value.clone()).collect(),
            stamp: found.stamp,
            is_query: file.is_query,
            index: file.index,
            last_line: kept_fates(report).map_or(0, |fates| fates.last_lines[file.index]),
        }
    }

    /// The encoding in which its bytes can be searched for the text of a record, if they can.
    pub(super) fn plain_encoding(&self) -> Option<&str> {
        self.has_plain_text.then_some(&self.encoding)
    }
}

/// A run that has committed has delivered its rows, even if the next one has to put them in place.
fn committed_status(report: &Report) -> Status {
    if report.unfinished.is_some() { Status::Finished } else { report.status }
}

fn published_by(report: &Report) -> &[Published] {
    report.unfinished.as_ref().map_or(&report.outputs, |unfinished| &unfinished.commit.outputs)
}

/// The fates that the history keeps of a run. Those of a replay are in the audit logs, under the lines that the records
/// had in their sources.
pub(super) fn kept_fates(report: &Report) -> Option<&Fates> {
    report
        .fates
        .as_ref()
        .filter(|_| committed_status(report) != Status::Failed && report.publish_mode == Some(PublishMode::InPlace))
}

/// The name by which the history knows a job.
pub(super) fn job_key(job: &Path) -> String {
    identity(job).display().to_string()
}

/// Names the file that a stage wrote or, if it wrote several, their pattern.
fn describe_files(template: &Template, report: &Report) -> String {
    if template.is_standard_output() {
        return "standard output".to_owned();
    } else if let Some(path) = template.fixed() {
        return path.display().to_string();
    }
    let pattern = Pattern::new(&template.as_pattern());
    let mut paths = published_by(report)
        .iter()
        .map(|output| &output.path)
        .filter(|path| pattern.as_ref().is_ok_and(|pattern| matches_as_written(pattern, Path::new(path))));
    match (paths.next(), paths.next()) {
        (Some(only), None) => only.clone(),
        _ => format!("one of the files {}", template.text),
    }
}

/// Cuts an error's message where it might begin to repeat a record. A message says first where or what failed, perhaps
/// by a stage's name, and any text from a file follows one of these marks.
fn without_data(message: &str) -> String {
    const MARKS: [&str; 6] = [": ", "; ", "\"", "'", "`", "("];
    let line = message.lines().next().unwrap_or_default();
    let is_system_error = line.starts_with("cannot ") && line.contains("(os error ");
    let name_end = line.strip_prefix('`').and_then(|rest| rest.find('`')).map_or(0, |length| length + 2);
    match MARKS.iter().filter_map(|mark| line[name_end..].find(mark)).min() {
        Some(length) if !is_system_error => format!("{} …", line[..name_end + length].trim_end()),
        _ => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_what_failed_and_loses_what_it_quotes() {
        for (message, kept) in [
            ("in.csv line 2: qty 17 is too large\nAdvice.", "in.csv line 2 …"),
            ("`total`: 17 / 0 divides by zero", "`total` …"),
            ("in.csv names `Smith` twice", "in.csv names …"),
            ("in.csv is empty", "in.csv is empty"),
            ("cannot read in.csv: Is a directory (os error 21)", "cannot read in.csv: Is a directory (os error 21)"),
        ] {
            assert_eq!(without_data(message), kept);
        }
    }
}
