//! Shows and changes the fields of a rejected row.

use std::ops::Range;

use super::decoder::ResultDecoder;
use super::split::{Ending, FieldIndex, enclose};
use crate::batch::{Extent, Type};
use crate::format::text::TextChunk;
use crate::format::text::mending::{shown_text, spelled};
use crate::hierarchy::decoder::Decoder;
use crate::hierarchy::editor::{Editor, FieldText, RawRecord, Splice};
use crate::hierarchy::fields::Shape;

impl ResultDecoder {
    /// Where a field is in its record.
    fn span(&self, record: u32, field: Extent) -> Range<usize> {
        let start = self.records[record as usize].start;
        Extent { start: field.start - start, end: field.end - start }.range()
    }

    fn shown(&self, field: Option<&Extent>) -> String {
        field.map_or(String::new(), |&field| String::from_utf8_lossy(&self.value(field)).into_owned())
    }

    /// A chunk of only this record, which is edited as a line of any text format is.
    fn as_text(&self, record: u32) -> TextChunk {
        TextChunk::of_record(self.text(record))
    }
}

impl Editor for ResultDecoder {
    fn fields(&self, record: u32, shape: Option<&Shape>) -> Vec<FieldText> {
        let fields = self.index.fields_of(record);
        let field = |position: usize| {
            let spec = shape.and_then(|shape| shape.spec_at(position));
            FieldText {
                name: spec.map(|spec| spec.name.clone()).unwrap_or_default(),
                value: shown_text(spec, self.shown(fields.get(position))),
                kind: spec.map_or(Type::Text, |spec| spec.value_format.kind()),
                span: fields.get(position).map(|&field| self.span(record, field)),
            }
        };
        (0..fields.len().max(shape.and_then(|shape| shape.width).unwrap_or(0))).map(field).collect()
    }

    fn set_field(
        &self,
        record: RawRecord<'_>,
        shape: Option<&Shape>,
        field: usize,
        typed: &str,
    ) -> Result<Splice, String> {
        let fields = self.index.fields_of(record.index);
        let spec = shape.and_then(|shape| shape.spec_at(field));
        let old = self.shown(fields.get(field));
        let mut text = spelled(spec, typed, &old)?;
        if old.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        let text = self.as_text(record.index).encode(&text)?;
        let end = fields.last().map_or(0, |&last| self.span(record.index, last).end);
        let range = fields.get(field).map_or(end..end, |&field| self.span(record.index, field));
        let mut bytes = vec![b','; (field + 1).saturating_sub(fields.len())];
        // Text that is emptied stays text, and a null that is left empty stays null.
        let stays_text = spec.is_none_or(|spec| spec.value_format.kind().is_text()) && !range.is_empty();
        if !text.is_empty() || stays_text {
            enclose(&text, &mut bytes);
        }
        Ok(Splice { range, bytes })
    }

    fn line(&self, record: u32) -> Option<String> {
        Some(self.as_text(record).editable_line(0))
    }

    fn set_record(&self, record: RawRecord<'_>, text: &str) -> Result<Splice, String> {
        let splice = self.as_text(record.index).set_lines(RawRecord { index: 0, ..record }, text, "\n")?;
        let mut start = 0;
        while start < splice.bytes.len() {
            let Ending::At(end) = FieldIndex::default().split(&splice.bytes, start, true) else {
                return Err("has a quote that is not closed at the end of its field".to_owned());
            };
            start = end;
        }
        Ok(splice)
    }
}
