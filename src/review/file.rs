//! One reject file of a review.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::index::{Index, Segment};
use crate::batch::{FileStamp, RecordTypeId, fingerprint};
use crate::format::FileProfile;
use crate::hierarchy::chunk::RecordChunk;
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::editor::FieldText;
use crate::hierarchy::fields::Shape;
use crate::hierarchy::tree::RecordType;
use crate::operator::SourceSpec;
use crate::replay::{Pending, RejectFile, Shapes};

/// What is known of how a replay of a file would go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outlook {
    Untried,
    /// The index says which records would pass.
    Tried,
    /// The replay would be refused, or would fail, with this message.
    Refused(String),
}

#[derive(Clone)]
pub struct ReviewedFile {
    pub path: PathBuf,
    pub stamp: Option<FileStamp>,
    /// Names the records of one source file and night, wherever their reject file has been moved.
    pub key: String,
    /// The file that the records came from.
    pub source_path: String,
    /// Each is the name and the value of a capture in the source's path. The last has no name, and is the whole path.
    pub senders: Vec<(String, String)>,
    /// When the records were rejected, and the local date of that.
    pub time: Timestamp,
    pub night: String,
    pub is_archived: bool,
    pub source: Arc<SourceSpec>,
    pub profile: Arc<FileProfile>,
    shapes: Shapes,
    pub index: Index,
    pub outlook: Outlook,
}

impl ReviewedFile {
    pub fn new(pending: &Pending, file: &RejectFile, source: Arc<SourceSpec>, index: Index) -> ReviewedFile {
        let state = file.state();
        let input = file.file();
        let identity = (&state.night.id, state.night.time, &state.source, &state.file.path, state.file.stamp);
        let time = state.night.timestamp();
        ReviewedFile {
            path: pending.path.clone(),
            stamp: pending.stamp,
            key: format!("{:016x}", fingerprint(format!("{identity:?}").as_bytes())),
            source_path: input.label.clone(),
            senders: input.captures.iter().cloned().chain([(String::new(), input.label.clone())]).collect(),
            time,
            night: local_date(time).to_string(),
            is_archived: pending.is_archived,
            shapes: Shapes::new(&source, &file.profile),
            source,
            profile: file.profile.clone(),
            outlook: if index.segments.is_empty() { Outlook::Tried } else { Outlook::Untried },
            index,
        }
    }

    /// How many midnights have passed since the records were rejected.
    pub fn age_in_days(&self) -> u64 {
        (local_date(Timestamp::now()) - local_date(self.time)).get_days().try_into().unwrap_or(0)
    }

    /// The records of a segment with their format's decoder, at the same indexes.
    pub fn decode(&self, segment: &Segment) -> RecordChunk {
        let codec: Arc<dyn RecordCodec> = self.profile.codec.clone();
        RecordChunk::reopen(Arc::new(segment.to_chunk()), segment.own(), &codec)
    }

    pub fn record_type(&self, kind: RecordTypeId) -> Option<&RecordType> {
        self.source.hierarchy.as_ref()?.types.get(usize::from(kind))
    }

    /// The fields that the job declares for a type of record, if it knows the type.
    pub fn shape(&self, kind: RecordTypeId) -> Option<&Shape> {
        self.shapes.of(kind)
    }

    pub fn fields(&self, records: &RecordChunk, index: u32) -> Vec<FieldText> {
        records.decoder.editor().fields(index, self.shape(records.chunk.record(index).kind))
    }

    /// What the job calls a type of header.
    pub fn group_name(&self, kind: RecordTypeId) -> &str {
        self.source.groups.iter().find(|(_, header)| *header == kind).map_or("header", |(name, _)| name)
    }
}

fn local_date(time: Timestamp) -> Date {
    TimeZone::system().to_datetime(time).date()
}
