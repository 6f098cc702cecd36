//! What a format implements to be read, and to have reject files.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Acknowledger;
use crate::batch::{Excerpt, Extent, Record, Type};
use crate::diagnostic::{ConfigError, Diagnostics, Result, Spanned};
use crate::hierarchy::MAX_FIELDS;
use crate::hierarchy::declaration::Addressing;
use crate::hierarchy::decoder::{Advice, Decoder, RecordCodec};
use crate::hierarchy::fields::{FieldSpec, Shape};
use crate::hierarchy::record_types::RecordTypes;
use crate::hierarchy::supplier::TypeSupplier;
use crate::hierarchy::tree::Hierarchy;
use crate::io::{ByteStream, Encoding, Out};
use crate::store::Store;
use crate::workers::Workers;

/// A format as one `read` stage has set it up.
///
/// While the job is bound, the stage asks it how fields are addressed. It then calls [`open`](Self::open) for each file,
/// perhaps more than once and from any thread: binding may look at a file's column names before the run reads it.
pub trait Format: Send + Sync {
    /// Reads what stands above the first record. An error ends the run, so it is for a file that cannot be read at all.
    fn open(&self, bytes: ByteStream, request: &OpenRequest<'_>) -> Result<OpenFile>;

    /// How a job says where a field or a tag is.
    fn addressing(&self) -> &dyn Addressing {
        &ByNumber
    }

    /// What supplies or completes the stage's record types, if the format has layouts of its own.
    fn type_supplier(&self) -> Option<&dyn TypeSupplier> {
        None
    }

    /// What answers the stage's files for an `acknowledge` stage, which may name the `kind` of answer.
    fn acknowledger(&self, _kind: Option<&str>) -> Result<Box<dyn Acknowledger>, ConfigError> {
        Err(ConfigError::new("this format has no acknowledgements").help("`x12` and `edifact` have"))
    }

    /// Whether its decoder gives [tags](Decoder::tag), so that a job may declare record types.
    fn has_tags(&self) -> bool {
        false
    }

    /// Whether files name their fields, so that a column's `from` may be a name.
    fn names_fields(&self) -> bool {
        false
    }

    /// The format with the settings of one entry of a `formats` file, or `None` if it takes no such settings.
    fn with_overrides(&self, _overrides: &Overrides, _diagnostics: &mut Diagnostics) -> Option<Arc<dyn Format>> {
        None
    }
}

/// Addresses a field by its number, or by its name.
pub struct ByNumber;

impl Addressing for ByNumber {
    fn check_field(&self, _name: &str, at: Option<&Range<usize>>) -> Result<(), ConfigError> {
        let error = || ConfigError::new("`at` is for fixed width").help("give the stage `fixed = { width = ... }`");
        at.map_or(Ok(()), |_| Err(error()))
    }

    fn locate_tag(&self, _tag: &str, stated: Option<Spanned<Range<usize>>>) -> Result<Range<usize>, ConfigError> {
        match stated {
            Some(at) if at.len() > 1 => Err(at.error("in a delimited file, `tag_at` is the number of one field")),
            stated => Ok(stated.map_or(0..1, |at| at.value)),
        }
    }
}

/// An entry of a `formats` file. What it leaves out is as the stage has it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overrides {
    pub charset: Option<Spanned<String>>,
    pub skip_lines: Option<u64>,
    pub separator: Option<Spanned<String>>,
    pub enclosure: Option<Spanned<String>>,
    pub named_columns: Option<bool>,
    #[cfg(feature = "xlsx")]
    pub sheet: Option<String>,
}

/// What the job expects a file to hold.
pub struct OpenRequest<'a> {
    pub content: &'a Content,
    pub extra_fields: ExtraFields,
    /// From the content's record types, or from `carry_forward` stages.
    pub hierarchy: Option<&'a Hierarchy>,
    /// Set for a reject file, which has too few records to show what its source showed.
    pub excerpt: Option<&'a Excerpt>,
}

impl<'a> OpenRequest<'a> {
    /// For a file that is neither a reject file nor has groups.
    pub fn of(content: &'a Content) -> OpenRequest<'a> {
        OpenRequest { content, extra_fields: ExtraFields::Reject, hierarchy: None, excerpt: None }
    }

    /// Where all records have their tags, unless their types say otherwise.
    pub fn tag_location(&self, shape: Option<&Shape>) -> Range<usize> {
        let Some(hierarchy) = self.hierarchy else { return 0..1 };
        match shape.zip(hierarchy.tag_column) {
            Some((shape, column)) => {
                let position = shape.positions[column].unwrap_or(MAX_FIELDS);
                shape.specs[column].at.clone().unwrap_or(position..position + 1)
            }
            None => hierarchy.types.first().map_or(0..1, |first| first.tag_at.clone()),
        }
    }
}

/// What a source's records hold.
#[derive(Clone)]
pub enum Content {
    /// One kind of record, with the columns that the job declares.
    Columns(Vec<FieldSpec>),
    /// The same, with the columns that the source's files name between them. It is empty until those have been opened.
    Discovered(Vec<FieldSpec>),
    Records(Arc<RecordTypes>),
}

impl Content {
    pub fn declared_columns(&self) -> &[FieldSpec] {
        if let Content::Columns(specs) = self { specs } else { &[] }
    }

    /// The columns, declared or discovered, unless there are record types.
    pub fn columns(&self) -> Option<&[FieldSpec]> {
        if let Content::Columns(specs) | Content::Discovered(specs) = self { Some(specs) } else { None }
    }

    pub fn record_types(&self) -> Option<&Arc<RecordTypes>> {
        if let Content::Records(types) = self { Some(types) } else { None }
    }
}

/// Which values past the last column are a reason to reject a record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum ExtraFields {
    #[default]
    Reject,
    Ignore,
    // Columns that are picked by position say nothing of how many there are, so the file's first records must.
    #[serde(skip)]
    BeyondUsual,
}

/// A file whose top has been read.
pub struct OpenFile {
    pub profile: FileProfile,
    /// It stands at the first record.
    pub framer: Box<dyn Framer>,
    /// The names that the file gives its columns. Only a source with [`Content::Discovered`] needs them.
    pub names: Vec<String>,
    /// The lines above the first record, and how many of them count as skipped.
    pub lines_above: u64,
    pub skipped_lines: u64,
    /// Sentences for the operator about guesses that the format has made. Each follows the file's name.
    pub warnings: Vec<String>,
}

/// What a file turned out to look like. It is kept for as long as the run lasts.
pub struct FileProfile {
    pub codec: Arc<dyn FileCodec>,
    /// Where the file has the source's columns. `None` if the source has record types.
    pub shape: Option<Shape>,
    pub encoding: Encoding,
    /// The bytes above the first record, such as a byte order mark and a header row.
    pub preamble: Vec<u8>,
    pub splitting: Splitting,
    /// How many fields its records have, where only the file itself can tell. Otherwise 0.
    pub usual_width: usize,
    pub advice: Advice,
}

impl FileProfile {
    /// Whether the profile of another file can stand in for this one.
    pub fn is_like(&self, other: &FileProfile) -> bool {
        let FileProfile { codec, shape, encoding, preamble, splitting, usual_width, advice } = other;
        (&self.preamble, &self.encoding, &self.usual_width) == (preamble, encoding, usual_width)
            && (&self.shape, &self.splitting, &self.advice) == (shape, splitting, advice)
            && self.codec.is_like(&**codec as &dyn Any)
    }

    /// Starts a file at `path` of some of this file's records.
    pub fn record_writer(&self, path: &Path, store: &Arc<Store>) -> Box<dyn RecordWriter> {
        let mut writer = self.codec.clone().record_writer(store);
        writer.name_file(path);
        writer
    }
}

/// How `column_import` and `carry_forward` split a value that came from a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Splitting {
    pub delimiter: Vec<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub trim: bool,
}

impl Default for Splitting {
    fn default() -> Splitting {
        Splitting { delimiter: b",".to_vec(), quote: Some(b'"'), escape: None, trim: true }
    }
}

/// Finds where records begin and end in the raw bytes of one file.
///
/// The reader calls [`next_chunk`](Self::next_chunk) and then [`inspect`](Self::inspect), in turn and from one thread,
/// until a chunk is the last. After an error it calls nothing more. Which records a framer finds must not depend on the
/// size of the chunks, and every byte that is not padding must be in a record, even if that is garbage.
pub trait Framer: Send {
    fn next_chunk(&mut self, request: &FrameRequest<'_>) -> Result<Frames>;

    /// Sees the new records of the last chunk once they have their types, and may mark the file's last as cut short.
    fn inspect(&mut self, _records: &mut [Record]) -> Result {
        Ok(())
    }

    /// Where in the file the next chunk starts.
    fn offset(&self) -> u64;

    /// Says, before the first chunk, that only the job's columns will be decoded and no record will be written back. A
    /// format that must assemble its records may then leave their bytes empty.
    fn omit_records(&mut self) {}
}

pub struct FrameRequest<'a> {
    /// How many bytes to frame, roughly. A chunk has at least one record, unless it is the last.
    pub size: usize,
    /// The bytes of the headers of the open groups, which the chunk must hold again after its new records.
    pub carried: &'a [&'a [u8]],
    /// Whether the file's last record must come in the chunk that says that it is the last.
    pub needs_last: bool,
    /// The file's position among the run's files.
    pub file: u32,
    pub workers: &'a Workers,
}

impl FrameRequest<'_> {
    /// A record that has no type yet. `line` counts from 1, and a format without lines counts records.
    #[inline]
    pub fn record(&self, bytes: Extent, line: u64) -> Record {
        Record { bytes, line, file: self.file, ..Record::NONE }
    }
}

/// One chunk of a file.
pub struct Frames {
    /// The file's bytes from [`Framer::offset`] on, and then those that were carried.
    pub bytes: Arc<Vec<u8>>,
    /// The new records, and then the carried ones, whose lines do not matter.
    pub records: Vec<Record>,
    pub decoder: Arc<dyn Decoder>,
    /// Lines that are no records, such as empty ones.
    pub skipped_lines: u64,
    pub is_last: bool,
}

/// What a format knows of one file, for whatever handles its records after the framer. Any thread may call it.
pub trait FileCodec: RecordCodec + Any {
    /// Starts a reject file, or another file of some of this file's records.
    fn record_writer(self: Arc<Self>, store: &Arc<Store>) -> Box<dyn RecordWriter>;

    /// Whether even a file of no records takes a record writer to make, as a workbook does.
    fn is_container(&self) -> bool {
        false
    }

    /// The type of a column, for a source that declares none. `None` if it has only nulls, of no type.
    fn column_type(&self, _name: &str) -> Option<Type> {
        Some(Type::Text)
    }

    /// Whether the folders above such files may be [partitions](crate::io::partition).
    fn is_partitioned(&self) -> bool {
        false
    }

    /// What [`Decoder::text`] gives for a record with these bytes.
    fn text<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]>;

    /// Whether a reason with this code says how the record was framed, which a reject file could not show again. Such
    /// records are in [`Excerpt::misframed`] when that file is read.
    fn is_framing_fault(&self, _code: &[u8]) -> bool {
        false
    }

    /// Whether the text of each record stands unbroken in the file's bytes, in the file's encoding. A search can then
    /// pass over most files without framing them.
    fn has_plain_text(&self) -> bool {
        true
    }

    /// Whether the file shows that it is whole, so that one with no records says that its sender had none.
    fn marks_its_end(&self) -> bool {
        self.is_container()
    }

    /// Whether the codec of another file can stand in for this one. A run keeps a codec for each of its files, and may have
    /// very many that are alike.
    fn is_like(&self, _other: &dyn Any) -> bool {
        false
    }

    /// A way to read the file in pieces, or else the end of a sentence that says why there is none.
    fn divisible(self: Arc<Self>) -> Result<Arc<dyn Divisible>, &'static str> {
        Err("its format cannot be cut")
    }

    /// The bytes below the last record, with which a record writer ends. `None` until the framer has come to them.
    fn footer(&self) -> Option<&[u8]> {
        Some(&[])
    }
}

/// Writes records of a source file, as they are, so that they make a valid file in its format.
///
/// It is given the records in source order, and then [`finish`](Self::finish) if there was any. The writer of a
/// [container](FileCodec::is_container) may also be finished without any. By then the source's framer has come to its
/// end. An error is the end of a sentence that starts "cannot write PATH: ", and nothing is called after it.
///
/// A run may have a writer alive for each of thousands of inputs, so one that holds records back puts them in a spool.
pub trait RecordWriter: Send {
    /// Is told first where the file is to be, for a format whose content depends on its extension.
    fn name_file(&mut self, _path: &Path) {}

    /// Appends a record, and before the first one the top of the file. Returns the record's line in the new file.
    fn write(&mut self, record: &[u8], out: &mut Vec<u8>) -> Result<u64>;

    /// Takes the packed reasons of the last record, for a format whose reject files show them.
    fn explain(&mut self, _reasons: &[u8]) {}

    fn finish(&mut self, _out: Out<'_>) -> Result {
        Ok(())
    }
}

/// Lets shards read a file in pieces. A framer that starts anywhere must have found the true records by its third,
/// unless it [guesses](Self::guesses_records) them.
pub trait Divisible: Send + Sync {
    /// A piece starts at a multiple of this many bytes from the first record.
    fn alignment(&self) -> usize;

    /// An offset in some bytes from the middle of the file at which a framer may start, or `None` if they do not show
    /// one. A format overrides this if its framer must start at a record.
    fn find_start(&self, _bytes: &[u8]) -> Option<usize> {
        Some(0)
    }

    /// Whether a line end may stand inside a record, so that a framer which starts in the middle of the file only guesses
    /// where the records are. The shard above each cut then confirms it.
    fn guesses_records(&self) -> bool {
        false
    }

    /// Whether two framers, of which one ends with the record `above` and one starts with the record `below`, would
    /// judge those as one framer does. Both are given as text.
    fn may_cut_between(&self, _above: &[u8], _below: &[u8]) -> bool {
        true
    }

    /// How many lines a piece has that starts and ends between two records.
    fn count_lines(self: Arc<Self>, piece: ByteStream) -> Result<u64>;

    /// A framer for a piece below `lines_above` lines. `ends_file` says that no other piece follows.
    fn framer(self: Arc<Self>, piece: ByteStream, lines_above: u64, ends_file: bool) -> Box<dyn Framer>;
}
