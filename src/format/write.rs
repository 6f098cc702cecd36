//! What a format implements to be written.

use std::sync::Arc;

use super::{ByNumber, Container, Envelope};
use crate::batch::{Column, Rejects};
use crate::diagnostic::{ConfigError, Result, RunError};
use crate::hierarchy::declaration::Addressing;
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::fields::FieldSpec;
use crate::hierarchy::supplier::TypeSupplier;
use crate::hierarchy::tree::RecordType;
use crate::io::ByteStream;

/// A format as one `write` stage has set it up. The stage calls it only while the job is bound.
pub trait WriteFormat: Send + Sync {
    /// An encoder for rows with these columns. A stage with record types asks for one with no columns, which starts
    /// and finishes its file.
    fn encoder(&self, columns: Vec<FieldSpec>) -> Result<Arc<dyn Encoder>, ConfigError>;

    /// An encoder for the records of one type. If the type has a tag, that is one of the columns.
    fn record_encoder(&self, _of: &RecordType, columns: Vec<FieldSpec>) -> Result<Arc<dyn Encoder>, ConfigError> {
        self.encoder(columns)
    }

    /// How a job says where a field or a tag is.
    fn addressing(&self) -> &dyn Addressing {
        &ByNumber
    }

    /// What supplies or completes the stage's record types, if the format has layouts of its own.
    fn type_supplier(&self) -> Option<&dyn TypeSupplier> {
        None
    }

    /// Whether the file names the fields and the tables of its record types.
    fn names_fields(&self) -> bool {
        false
    }

    /// Whether a file with record types can be appended to. Its outermost type's encoder then resumes the older file, and
    /// must keep its columns in order.
    fn appends_records(&self) -> bool {
        false
    }

    /// Reads back what its encoders write, so that trailers can be computed. `None` if it cannot hold record types.
    fn record_codec(&self) -> Option<Arc<dyn RecordCodec>> {
        None
    }

    /// Whether a folder such as `day={day}` in the path is a [partition](crate::io::partition).
    fn is_partitioned(&self) -> bool {
        false
    }

    /// What puts numbered envelopes around the records of a file, if the format has any.
    fn envelope(&self) -> Option<Box<dyn Envelope>> {
        None
    }
}

/// Turns rows into the bytes of a file.
///
/// A new file is [`start`](Self::start), then the rows of any number of calls to [`encode`](Self::encode), and then
/// [`finish`](Self::finish). `encode` may be called for several batches at once, on any thread or machine, so what it
/// gives must not depend on earlier rows. One encoder serves all files of a stage.
///
/// If the encoder has a [`container`](Self::container), that makes the file from the encoded rows instead.
pub trait Encoder: Send + Sync {
    /// What stands above the first row, such as a header row.
    fn start(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Encodes `rows` of `columns`. A row that the file could not hold exactly gets a reason in `rejects`.
    fn encode<'a>(&self, columns: &'a [Arc<Column>], rows: &[u32], rejects: &mut Rejects) -> Box<dyn EncodedRows + 'a>;

    /// What each encoded row starts with to set it off from the row before, as the comma does in a JSON array. The
    /// stage takes it off a file's first row. A file whose rows have one cannot be appended to.
    fn separator(&self) -> &[u8] {
        &[]
    }

    /// What ends a file of so many rows.
    fn finish(&self, _rows: u64) -> Vec<u8> {
        Vec::new()
    }

    /// Whether `encode` could reject any row.
    fn may_refuse(&self) -> bool;

    /// Looks at the top of a file that is to be appended to. `None` if it is empty, so that it can start anew.
    fn resume(&self, older: ByteStream) -> Result<Option<Resumed>> {
        Err(RunError::new(format!("cannot append to {}: its format does not allow that", older.path.display())))
    }

    /// Works like [`resume`](Self::resume) for a file of so many bytes that is still as a run left it. It therefore ends with
    /// a whole record, and must not be read to its end.
    fn resume_untouched(&self, older: ByteStream, _bytes: u64) -> Result<Option<Resumed>> {
        self.resume(older)
    }

    /// What must follow an older file, whose last bytes are `tail`, before more rows can.
    fn joint(&self, _tail: &[u8]) -> Vec<u8> {
        Vec::new()
    }

    /// Set if the encoded rows must be packed to make a file. Such a file cannot be appended to.
    fn container(&self) -> Option<&dyn Container> {
        None
    }

    /// Set for an embedded type, whose rows are encoded as occurrences.
    fn table(&self) -> Option<&dyn TableEncoder> {
        None
    }
}

/// Puts the occurrences of an [embedded](crate::hierarchy::embedded) type in what holds them.
///
/// The stage calls [`embed`](Self::embed) once for each holder, when all its occurrences are known, and for inner tables
/// before outer ones.
pub trait TableEncoder {
    /// The most occurrences in one holder.
    fn capacity(&self) -> usize;

    /// Whether a row whose values for the table are all empty gives its holder no occurrence.
    fn skips_empty_rows(&self) -> bool {
        false
    }

    /// `holder` is a record or an occurrence as its own encoder gave it. `occurrences` have ascending numbers, from 1 to
    /// the capacity, of which some may be missing.
    fn embed(&self, holder: &[u8], occurrences: &[(usize, Vec<u8>)]) -> Vec<u8>;
}

/// Rows that have been encoded, and may go to different files.
pub trait EncodedRows {
    /// Appends some of the rows that were not rejected.
    fn write(&self, rows: &[u32], out: &mut Vec<u8>);
}

/// How to go on with an older file.
pub struct Resumed {
    pub encoder: Arc<dyn Encoder>,
    /// For each of that encoder's columns, which of the stage's it is. `None` stays empty.
    pub order: Vec<Option<usize>>,
    /// Equal for files that need the same encoder, given the same order.
    pub style: String,
}
