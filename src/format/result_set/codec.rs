//! What handles a result's records after the framer: decoders for stored records, and reject files.

use std::borrow::Cow;
use std::sync::Arc;

use super::decoder::ResultDecoder;
use super::framer::count_lines;
use super::split::{Ending, FieldIndex};
use crate::batch::{Chunk, Type};
use crate::diagnostic::Result;
use crate::format::{FileCodec, RecordWriter};
use crate::hierarchy::decoder::{Decoder, RecordCodec};
use crate::store::Store;

pub struct ResultCodec {
    pub header: Vec<u8>,
}

impl RecordCodec for ResultCodec {
    fn decoder(self: Arc<Self>, chunk: &Chunk) -> Arc<dyn Decoder> {
        let mut index = FieldIndex::default();
        for record in &chunk.records {
            let bytes = record.bytes.range();
            if !matches!(index.split(&chunk.bytes[..bytes.end], bytes.start, true), Ending::At(_)) {
                index.push_empty();
            }
        }
        Arc::new(ResultDecoder::new(chunk.bytes.clone(), &chunk.records, index))
    }
}

impl FileCodec for ResultCodec {
    fn record_writer(self: Arc<Self>, _: &Arc<Store>) -> Box<dyn RecordWriter> {
        Box::new(RejectWriter { codec: self, lines: 0 })
    }

    /// The types of a reject file's columns are in its state file.
    fn column_type(&self, _: &str) -> Option<Type> {
        None
    }

    fn text<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]> {
        record.into()
    }

    /// A result that is cut short is an error, so one with no rows really has none.
    fn marks_its_end(&self) -> bool {
        true
    }
}

struct RejectWriter {
    codec: Arc<ResultCodec>,
    lines: u64,
}

impl RecordWriter for RejectWriter {
    fn write(&mut self, record: &[u8], out: &mut Vec<u8>) -> Result<u64> {
        if self.lines == 0 {
            self.lines = put_record(&self.codec.header, out);
        }
        let line = self.lines + 1;
        self.lines += put_record(record, out);
        Ok(line)
    }
}

/// Appends a record, with the line end that an editor may have taken from it. Returns how many lines that makes.
fn put_record(record: &[u8], out: &mut Vec<u8>) -> u64 {
    out.extend_from_slice(record);
    if !record.ends_with(b"\n") {
        out.push(b'\n');
    }
    count_lines(record)
}
