//! What a stage is. Its [`StageConfig`] is bound against its input links, which gives a [`BoundStage`]. When the run
//! begins, that starts a [`Stage`].

mod binder;
mod bound;
mod catalog;
mod column_pair;
mod conflicts;
mod deferred;
mod destinations;
mod diverted;
mod empty_input;
mod fate;
mod file_source;
mod loss;
pub mod merged_records;
mod pgp_keys;
mod query_input;
mod rejected_keys;
mod rejected_matches;
mod row_tally;
mod rows;
mod shuffled;
mod sink;
mod snapshot_keys;
mod source;
mod source_spec;
mod speculation;
mod steps;
mod suggestions;
mod trial;
mod units;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

pub use binder::{Binder, StageConfig, TargetKeys, Wiring, chosen_columns, split_alias};
pub use bound::{BoundStage, Granularity, IfUnread, Link, OpenLedger, OrderUse, Port, REJECT};
pub use catalog::{Catalog, InputFile, Substitute, Target};
pub use column_pair::{ColumnPair, SchemaPair};
pub use deferred::Deferred;
pub use destinations::{Destination, Destinations};
pub use diverted::diverted;
pub use fate::Fate;
pub use file_source::{FileSource, discover_columns};
pub use loss::{Loss, LossEffect};
pub use pgp_keys::{ReadPgp, SourceKeys, WritePgp};
pub use query_input::QueryInput;
pub use rejected_keys::{KeyReader, rows_with_key};
pub use rejected_matches::{Matches, Matching, RejectedMatches};
pub use row_tally::RowTally;
pub use rows::{ByRow, NextInput, Operator, RowOperator, TwoPhase};
pub use shuffled::ShuffledInput;
pub use sink::{BatchEncoder, Encoded, PartPath, Sink, StartPart};
pub use snapshot_keys::{KeyGroup, Snapshot, SnapshotKeys, folded_hash};
pub use source::{AnySource, Preview, Source, Split};
pub use source_spec::{FileState, ReadSettings, SourceSpec};
pub use speculation::Speculation;
pub use steps::Steps;
pub use suggestions::{KeySuggestions, MissingKey};
pub use trial::{Trial, TrialCursor};
pub use units::{UnitRule, Units, group_rejected};

use serde::{Deserialize, Serialize};

use crate::batch::{Batch, Files, RecordId, Rejects, RunStamp, SourceFile, Type, Watermark};
use crate::diagnostic::Result;
use crate::format::FileProfile;
use crate::format::piece::Share;
use crate::io::{ControlNumbers, Numbering, Outputs, PublishMode, Publisher};
use crate::receipts::{Admission, Admissions, Screen};
use crate::store::{BatchBuilder, Log, RowCodec, RowUsage, Sorted, SortedBlock, Store};
use crate::workers::Workers;

/// A stage that has been started. Each runs on a thread of its own.
pub enum Stage {
    Source(Box<dyn AnySource>),
    Operator(Box<dyn Operator>),
    Sink(Box<dyn Sink>),
}

/// Where a stage puts its results. The runtime implements this, and a stage calls it from its own thread, in any order.
///
/// A call may block until a later stage has room. An error from it means that the run is over, and should simply be
/// returned.
pub trait Emitter {
    /// Sends rows out of one of the ports that the stage was bound with.
    fn send(&mut self, port: usize, batch: Batch) -> Result;

    /// Sends rows that have reasons to the `reject` port.
    fn reject(&mut self, batch: Batch) -> Result;

    /// Says that some rows of `batch` end in this stage, and how. Each row that a stage takes must be sent, rejected or
    /// settled, or else the run does not balance and fails.
    fn settle(&mut self, fate: Fate, batch: &Batch, rows: &[u32]) -> Result;

    fn count(&mut self, what: Count, number: u64);

    /// Promises later stages that no row to come, on any port, stands before `watermark` in the source.
    fn send_watermark(&mut self, watermark: Watermark) -> Result;

    /// Returns what is to be shown a source's records, if they are read only to be looked at.
    fn preview(&mut self) -> Option<&mut dyn Preview> {
        None
    }
}

impl dyn Emitter + '_ {
    /// Rejects those rows of `input` that have a reason.
    pub fn reject_from(&mut self, input: &Batch, rejects: Rejects) -> Result {
        if rejects.is_empty() { Ok(()) } else { self.reject(rejects.of(input)) }
    }
}

/// What only a stage itself can count.
#[derive(Debug, Clone, Copy)]
pub enum Count {
    Records,
    Skipped,
    EmptyGroups,
    /// The sound headers that a `carry_forward` stage has used up.
    Headers,
    /// The runtime counts these, as they are [settled](Emitter::settle).
    Dropped,
    Written,
}

impl Count {
    pub const KINDS: usize = Count::Written as usize + 1;
}

/// The job and the values that a run is made of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Provenance {
    pub job: PathBuf,
    /// The SHA-256 of the job's text.
    pub digest: String,
    /// The values of the parameters that are not secret.
    pub params: BTreeMap<String, String>,
    pub now: i64,
    #[serde(skip)]
    pub run: RunStamp,
}

/// What a stage is given when the run starts.
#[derive(Clone)]
pub struct StageContext {
    pub name: String,
    /// The number of the stage's inputs.
    pub ports: usize,
    /// For each of its output ports, whether another stage reads it.
    pub read_ports: Vec<bool>,
    /// The reject links that it observes for their keys. They are its inputs from the second on.
    pub losses: Arc<[Loss]>,
    pub files: Files,
    pub sources: Arc<[SourceSpec]>,
    /// The paths that the job writes.
    pub targets: Arc<[Target]>,
    pub store: Arc<Store>,
    pub workers: Arc<Workers>,
    pub publisher: Arc<Publisher>,
    pub bytes_read: Arc<AtomicU64>,
    pub provenance: Arc<Provenance>,
    pub trial: Option<Arc<Trial>>,
    /// The position of the column of [`merged_records`], if the stage delivers rows that have it.
    pub merged_column: Option<usize>,
    /// What this stage and those after it look at.
    pub usage: RowUsage,
    /// For each source, the records that are written whenever their group is.
    pub companions: Arc<[Log]>,
    /// Set if the job could reject one part of a unit and deliver another.
    pub units: Option<Arc<Units>>,
    /// Set if a source may send rows before it knows that their group is sound.
    pub speculation: Option<Arc<Speculation>>,
    /// What the append targets still take. It is set before any stage but a `load` is started.
    pub admissions: Arc<OnceLock<Admissions>>,
    /// Set if the run keeps an audit log.
    pub destinations: Option<Arc<Destinations>>,
    /// Whether the run is to deliver its input `--again`.
    pub is_repeated_on_purpose: bool,
    /// In a shard, all that a source is to read. Each stage that runs on the shard's share has it.
    pub share: Option<Arc<Share>>,
}

impl StageContext {
    pub fn codec(&self, types: Vec<Type>) -> RowCodec {
        RowCodec { files: self.files.clone(), types, usage: self.usage }
    }

    /// Returns a codec for rows of which nothing is needed but to settle them.
    pub fn codec_of_origins(&self) -> RowCodec {
        RowCodec { usage: RowUsage { values: false, originals: false }, ..self.codec(Vec::new()) }
    }

    pub fn has_no_records(&self, file: usize) -> bool {
        self.sources[self.files[file].source].has_no_records(file)
    }

    /// What the file at a position of `files` turned out to look like.
    pub fn profile(&self, file: u32) -> Option<Arc<FileProfile>> {
        self.sources[self.files.get(file as usize)?.source].profile(file as usize)
    }

    /// Whether the run reads excerpts of an earlier run's input, so that it must add to that run's outputs.
    pub fn adds_to_earlier_run(&self) -> bool {
        self.files.iter().any(|file| file.excerpt.is_some())
    }

    /// Returns the `--now` of the run that first read a file. One replay may have the files of several nights.
    pub fn time_of(&self, file: &SourceFile) -> i64 {
        file.excerpt.as_ref().map_or(self.provenance.now, |excerpt| excerpt.now)
    }

    /// Which rows this stage's target takes, if it has had some of them in earlier runs.
    pub fn screen(&self) -> Option<&Screen> {
        self.admissions.get()?.screens.get(&self.name)
    }

    /// Whether a row is new to this stage's target.
    pub fn admits(&self, batch: &Batch, row: u32) -> bool {
        self.screen().is_none_or(|screen| matches!(screen.admission(batch, row), Admission::All))
    }

    pub fn holds_back_any(&self) -> bool {
        self.screen().is_some()
    }

    /// Whether the reject file of the file at a position of `files` stays as an earlier run left it.
    pub fn keeps_rejects_of(&self, file: usize) -> bool {
        self.admissions.get().is_some_and(|admissions| admissions.keep_rejects.contains(&file))
    }

    /// Says where some rows have gone, in case the run keeps an audit log.
    pub fn note_delivery(&self, batch: &Batch, rows: &[u32], destination: Destination<'_>) -> Result {
        let Some(noted) = &self.destinations else { return Ok(()) };
        match merged_records::records_of(batch, rows, self.merged_column) {
            Some(records) => noted.note_rows(&records, &records.rows, destination),
            None => noted.note_rows(batch, rows, destination),
        }
    }

    /// Does the same for a record that is written as it is.
    #[inline]
    pub fn note_record(&self, record: RecordId, destination: Destination<'_>) -> Result {
        self.destinations.as_ref().map_or(Ok(()), |noted| noted.note_record(record, destination))
    }

    pub fn outputs(&self) -> Outputs {
        let mut outputs = Outputs::new(&self.store, &self.publisher);
        if let Some(target) = self.targets.iter().find(|target| target.stage == self.name) {
            outputs.pack(target.packing.clone());
        }
        outputs
    }

    /// Opens a file of control numbers. A run that publishes nothing takes none.
    pub fn control_numbers(&self, numbering: &Numbering) -> Result<ControlNumbers> {
        ControlNumbers::open(
            numbering,
            self.publisher.publish_mode == PublishMode::Nothing,
            self.is_repeated_on_purpose,
        )
    }

    /// Passes the rows that are the payloads of `sorted` to `take`, in batches and in key order.
    pub fn drain(&self, sorted: Sorted, codec: &RowCodec, mut take: impl FnMut(Batch) -> Result) -> Result {
        let codec = codec.clone();
        let batch_bytes = self.store.batch_bytes;
        let decode = move |block: SortedBlock| {
            let mut builder = BatchBuilder::new(&codec);
            let mut batches: Vec<Batch> = block.iter().filter_map(|(_, row)| builder.fill(row, batch_bytes)).collect();
            batches.extend(builder.take());
            batches
        };
        sorted.for_each_block(decode, |batches| batches.into_iter().try_for_each(&mut take))
    }
}
