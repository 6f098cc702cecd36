//! A `read` or `query` stage, as far as others need to know it, and how to open its files.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::{QueryInput, SourceKeys};
use crate::batch::{Files, RecordTypeId, SourceFile};
use crate::diagnostic::{IoContext, Result, Spanned};
use crate::format::reader::Reader;
use crate::format::{Content, ExtraFields, FileProfile, Format, Framer, OpenFile, OpenRequest};
use crate::hierarchy::builder::GroupBuilder;
use crate::hierarchy::record_types::RecordTypes;
use crate::hierarchy::tree::{Hierarchy, OnUnknown};
use crate::io::pattern::Pattern;
use crate::io::{ByteStream, Digest, Meter, StreamCopy};
use crate::receipts::OnResend;

/// Among how many of the files before it a file looks for one that is alike.
const PROFILES_COMPARED: usize = 16;

/// How a file is to be read.
#[derive(Clone)]
pub struct ReadSettings {
    pub format: Arc<dyn Format>,
    pub content: Content,
    pub extra_fields: ExtraFields,
}

/// Gives a file the settings for its format and its sender.
pub type SettingsByFile = Arc<dyn Fn(&SourceFile) -> Result<ReadSettings> + Send + Sync>;

#[derive(Clone)]
pub struct SourceSpec {
    pub name: String,
    pub pattern: Spanned<Pattern>,
    /// Set for a `query` stage.
    pub query: Option<Arc<QueryInput>>,
    /// Its part of the catalog's files.
    pub files: Range<usize>,
    /// One for each of those.
    pub file_states: Arc<[FileState]>,
    /// Whether its files were given, rather than found by its path.
    pub is_substituted: bool,
    pub keys: Arc<SourceKeys>,
    pub settings: ReadSettings,
    pub settings_by_file: SettingsByFile,
    /// From its own `record`, or from a `carry_forward` further down. Either way the reader builds the groups, so that
    /// a record rejected on the way still has its parents.
    pub hierarchy: Option<Hierarchy>,
    pub unknown: OnUnknown,
    /// The record types and `carry_forward` stages by which its groups are known.
    pub groups: Vec<(String, RecordTypeId)>,
    /// Those of them that some stage must see whole, so that no shard may have a part of one.
    pub indivisible: Vec<RecordTypeId>,
    /// For each `whole_groups` stage that its rows reach, the type of header that it keeps groups of.
    pub whole_groups: Vec<Option<RecordTypeId>>,
    pub min_records: Option<u64>,
    pub on_resend: OnResend,
    /// Whether an `acknowledge` stage needs its log of companions.
    pub is_acknowledged: bool,
    /// Whether its rows reach a window function, or a rule that looks at earlier rows. The rows of
    /// [withheld](super::Units) records then travel on until a gate stops them, so that a window which rejects their unit
    /// has the same results in every pass.
    pub has_windows: bool,
}

/// What a run keeps about one of its files.
pub struct FileState {
    /// Set for a pipe, and for a query's result.
    pub stream_copy: Option<Arc<StreamCopy>>,
    /// Set once a record of the file has been written to a reject file.
    pub reject_file: OnceLock<PathBuf>,
    /// Set once the file has been read to its end without giving a record.
    has_no_records: AtomicBool,
    /// From the last time that the file was opened.
    profile: Mutex<Option<Arc<FileProfile>>>,
    /// Set once the file has been read to its end.
    digest: Arc<OnceLock<Digest>>,
}

impl FileState {
    pub fn new(stream_copy: Option<Arc<StreamCopy>>) -> FileState {
        FileState {
            stream_copy,
            reject_file: OnceLock::new(),
            has_no_records: AtomicBool::new(false),
            profile: Mutex::default(),
            digest: Arc::default(),
        }
    }
}

/// A file that stands at its first record. The fields are those of [`OpenFile`].
pub struct OpenInput {
    pub profile: Arc<FileProfile>,
    pub framer: Box<dyn Framer>,
    pub names: Vec<String>,
    pub lines_above: u64,
    pub skipped_lines: u64,
    pub warnings: Vec<String>,
}

impl SourceSpec {
    /// From its own `record`.
    pub fn record_types(&self) -> Option<&Arc<RecordTypes>> {
        self.settings.content.record_types()
    }

    /// Whether the group of a type of header is a unit that is declared `whole`, or lies within one.
    pub fn is_in_unit(&self, header: RecordTypeId) -> bool {
        self.hierarchy.as_ref().is_some_and(|types| types.lineage(header).any(|kind| types.get(kind).is_whole))
    }

    /// For each record type, its level as a header, from 1. A type without children has 0.
    pub fn header_levels(&self) -> Vec<u8> {
        let Some(hierarchy) = &self.hierarchy else { return Vec::new() };
        let level = |kind| if hierarchy.get(kind).has_children { hierarchy.lineage(kind).count() as u8 } else { 0 };
        hierarchy.kinds().map(level).collect()
    }

    pub fn settings_for(&self, file: &SourceFile) -> Result<ReadSettings> {
        let settings = (self.settings_by_file)(file)?;
        Ok(match &self.settings.content {
            // The files' columns are found only after their settings.
            Content::Discovered(_) => ReadSettings { content: self.settings.content.clone(), ..settings },
            _ => settings,
        })
    }

    /// Here and below, `index` is the position of one of its files among all of the run.
    pub fn state_of(&self, index: usize) -> &FileState {
        &self.file_states[index - self.files.start]
    }

    /// What a file turned out to look like. Every file that has given a record has one.
    pub fn profile(&self, index: usize) -> Option<Arc<FileProfile>> {
        self.state_of(index).profile.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn note_no_records(&self, index: usize) {
        self.state_of(index).has_no_records.store(true, Relaxed);
    }

    /// Whether a file has been read to its end without giving a record.
    pub fn has_no_records(&self, index: usize) -> bool {
        self.state_of(index).has_no_records.load(Relaxed)
    }

    /// The query whose result a file is. A reject file that is read in its place is a file like any other.
    pub fn query_of(&self, file: &SourceFile) -> Option<&Arc<QueryInput>> {
        self.query.as_ref().filter(|_| file.excerpt.is_none() && file.stamp.is_none())
    }

    pub fn bytes(&self, files: &[SourceFile], index: usize, meter: Meter) -> Result<ByteStream> {
        let state = self.state_of(index);
        let bytes = match self.query_of(&files[index]).zip(state.stream_copy.as_ref()) {
            Some((input, copy)) => {
                let label = Path::new(&input.label);
                ByteStream::metered(label, copy.open(|| input.start()).cannot("read", label)?, meter)
            }
            None => ByteStream::open_metered(&files[index].path, state.stream_copy.as_ref(), meter)?,
        };
        let bytes = self.keys.check(&files[index], bytes)?;
        Ok(if state.digest.get().is_some() { bytes } else { bytes.hashed_into(state.digest.clone()) })
    }

    /// The digest of a file that this process has read to its end. Shards read only pieces, and a merge reads nothing.
    pub fn known_digest(&self, index: usize) -> Option<Digest> {
        self.state_of(index).digest.get().copied()
    }

    /// The digest of a file, which is read for the purpose if need be. It must not be a pipe.
    pub fn digest(&self, files: &[SourceFile], index: usize) -> Result<Digest> {
        let digest = self.known_digest(index).map_or_else(|| Digest::of_file(&files[index].path), Ok)?;
        self.note_digest(index, digest);
        Ok(digest)
    }

    /// Keeps the digest of a file that was read beforehand, so that the run need not hash it again.
    pub fn note_digest(&self, index: usize, digest: Digest) {
        self.state_of(index).digest.get_or_init(|| digest);
    }

    pub fn open(&self, files: &[SourceFile], index: usize) -> Result<OpenInput> {
        self.open_bytes(files, index, self.bytes(files, index, Meter::default())?)
    }

    /// Has the format read the top of a file, and keeps the profile. Files that are alike share one.
    pub fn open_bytes(&self, files: &[SourceFile], index: usize, bytes: ByteStream) -> Result<OpenInput> {
        let ReadSettings { format, content, extra_fields } = self.settings_for(&files[index])?;
        let excerpt = files[index].excerpt.as_deref();
        let request = OpenRequest { content: &content, extra_fields, hierarchy: self.hierarchy.as_ref(), excerpt };
        let OpenFile { profile, framer, names, lines_above, skipped_lines, warnings } = format.open(bytes, &request)?;
        let mut earlier =
            (self.files.start..index).rev().take(PROFILES_COMPARED).filter_map(|index| self.profile(index));
        let profile = earlier.find(|earlier| profile.is_like(earlier)).unwrap_or_else(|| Arc::new(profile));
        *self.state_of(index).profile.lock().unwrap_or_else(PoisonError::into_inner) = Some(profile.clone());
        Ok(OpenInput { profile, framer, names, lines_above, skipped_lines, warnings })
    }

    /// What places a file's records in their groups, if the source has any.
    pub fn group_builder(&self, profile: &FileProfile) -> Option<GroupBuilder> {
        let hierarchy = self.hierarchy.as_ref()?;
        let request = OpenRequest { hierarchy: Some(hierarchy), ..OpenRequest::of(&self.settings.content) };
        let tag_at = request.tag_location(profile.shape.as_ref());
        Some(GroupBuilder::new(
            Arc::new(hierarchy.clone()),
            self.record_types(),
            tag_at,
            self.unknown,
            profile.codec.clone(),
        ))
    }

    /// A reader for all of a file.
    pub fn reader(&self, files: &Files, index: usize, input: OpenInput, chunk_bytes: usize) -> Reader {
        Reader::new(input.framer, files.clone(), index as u32, chunk_bytes, self.group_builder(&input.profile))
    }
}
