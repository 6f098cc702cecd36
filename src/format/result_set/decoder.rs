//! Reads the fields of a result's records as typed columns.

use std::borrow::Cow;
use std::sync::Arc;

use super::split::{FieldIndex, unquoted};
use crate::batch::{Column, Extent, Purity, Record, Rejects, Text, code};
use crate::diagnostic::counted;
use crate::format::text::values::{ValueContext, decode_columns, read_column};
use crate::hierarchy::decoder::{Decoded, Decoder, OnBadValue};
use crate::hierarchy::editor::Editor;
use crate::hierarchy::fields::{FieldSpec, Shape, WhenEmpty};

pub struct ResultDecoder {
    pub bytes: Arc<Vec<u8>>,
    pub records: Vec<Extent>,
    pub index: FieldIndex,
    has_quotes: bool,
    is_garbled: bool,
}

impl ResultDecoder {
    pub fn new(bytes: Arc<Vec<u8>>, records: &[Record], index: FieldIndex) -> ResultDecoder {
        ResultDecoder {
            has_quotes: memchr::memchr(b'"', &bytes).is_some(),
            is_garbled: str::from_utf8(&bytes).is_err(),
            records: records.iter().map(|record| record.bytes).collect(),
            bytes,
            index,
        }
    }

    pub fn value(&self, field: Extent) -> Cow<'_, [u8]> {
        unquoted(&self.bytes[field.range()])
    }

    fn values(&self, fields: &[Extent]) -> Text {
        if !self.has_quotes {
            return Text { data: self.bytes.clone(), extents: fields.to_vec(), purity: Purity::Field(b',') };
        }
        let rows: Vec<u32> = (0..fields.len() as u32).collect();
        Text::build(rows.len(), &rows, |row, out| out.extend_from_slice(&self.value(fields[row])))
    }

    /// Only a field with no bytes at all is null. Empty text stays what it is, and is no value of any other type.
    fn column(&self, spec: &FieldSpec, fields: &[Extent], on_bad_value: OnBadValue<'_>) -> Column {
        let allows_null = spec.when_empty != WhenEmpty::Reject;
        let allows_empty = allows_null && spec.value_format.kind().is_text();
        let when_empty = if allows_empty { WhenEmpty::Keep } else { WhenEmpty::Reject };
        let spec = FieldSpec { when_empty, ..spec.clone() };
        let context = ValueContext { points_are_decimal: true, may_be_garbled: self.is_garbled, advice: "" };
        let mut column = read_column(&spec, self.values(fields), context, &mut |row, code, value, message| {
            if !(allows_null && fields[row].is_empty()) {
                on_bad_value(row, code, value, message);
            }
        });
        if allows_empty {
            (0..fields.len()).filter(|&row| fields[row].is_empty()).for_each(|row| column.set_null(row));
        }
        column
    }
}

impl Decoder for ResultDecoder {
    fn text(&self, record: u32) -> &[u8] {
        &self.bytes[self.records[record as usize].range()]
    }

    fn reject_unreadable<'a>(
        &self,
        records: &mut dyn Iterator<Item = u32>,
        shape_of: &dyn Fn(u32) -> Option<&'a Shape>,
        rejects: &mut Rejects,
    ) {
        for record in records {
            let Some(shape) = shape_of(record) else { continue };
            let fields = self.index.fields_of(record);
            if let Some(width) = shape.width.filter(|&width| width != fields.len()) {
                let code = if fields.len() > width { code::TOO_MANY_FIELDS } else { code::TOO_FEW_FIELDS };
                let count = counted(fields.len() as u64, "field");
                rejects.add(record, code, "", b"", &format!("the record has {count}, and the header row has {width}"));
            } else if self.is_garbled {
                for (position, &field) in fields.iter().enumerate() {
                    let value = self.value(field);
                    if let Some(spec) = shape.reader_of(position).filter(|_| str::from_utf8(&value).is_err()) {
                        let message = format!("{} holds bytes that are not UTF-8", spec.name);
                        rejects.add(record, code::BAD_ENCODING, &spec.name, &value, &message);
                    }
                }
            }
        }
    }

    fn decode(&self, shape: &Shape, records: &[u32], rejects: &mut Rejects) -> Decoded {
        decode_columns(shape, records, rejects, |spec, position, on_bad_value| {
            let field = |&record: &u32| self.index.fields_of(record).get(position).copied().unwrap_or_default();
            self.column(spec, &records.iter().map(field).collect::<Vec<_>>(), on_bad_value)
        })
    }

    fn editor(&self) -> &dyn Editor {
        self
    }
}
