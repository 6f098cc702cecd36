//! Writes rows as records. Each starts as a blank record, whose fields are then filled a column at a time.

mod blank;
mod table;

use std::sync::Arc;

use self::table::TableFiller;
use super::codec::CobolCodec;
use super::copybook::ItemId;
use super::framer::CobolFramer;
use super::framing::{Framing, MAX_BLOCK, PREFIX};
use super::keys::{Filling, LayoutKeys, WriteKeys};
use super::layout::Layout;
use crate::batch::value_format::ValueFormat;
use crate::batch::{Column, Rejects, Value, code};
use crate::diagnostic::{ConfigError, Result, RunError, quoted};
use crate::format::{EncodedRows, Encoder, FormatKeys, Resumed, TableEncoder, WriteFormat};
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::fields::{FieldSpec, Locator};
use crate::hierarchy::supplier::TypeSupplier;
use crate::hierarchy::tree::RecordType;
use crate::io::ByteStream;

#[derive(Clone)]
struct CobolOutput {
    layout: Arc<Layout>,
    null_as: Option<Filling>,
}

pub fn bind(keys: &mut FormatKeys<'_>) -> Option<Arc<dyn WriteFormat>> {
    let WriteKeys { null_as } = keys.load()?;
    let layout = LayoutKeys::layout(keys)?;
    let layout = Layout { null_if: Vec::from_iter(null_as), includes_block: layout.framing == Framing::Bdw, ..layout };
    let room = MAX_BLOCK - 2 * PREFIX;
    if layout.framing.has_prefix() && layout.record_length > room {
        let length = layout.record_length;
        keys.error(ConfigError::new(format!(
            "a record may have {length} bytes, and this framing holds at most {room}"
        )));
        return None;
    }
    Some(Arc::new(CobolOutput { layout: Arc::new(layout), null_as }))
}

impl WriteFormat for CobolOutput {
    fn encoder(&self, columns: Vec<FieldSpec>) -> Result<Arc<dyn Encoder>, ConfigError> {
        let first = self.layout.copybook.records.first().map_or("", |&record| &self.layout.copybook.items[record].name);
        self.record_encoder(&RecordType::tagged(first, ""), columns)
    }

    fn record_encoder(&self, of: &RecordType, columns: Vec<FieldSpec>) -> Result<Arc<dyn Encoder>, ConfigError> {
        let layout = &self.layout;
        let copybook = &layout.copybook;
        let item_of =
            |spec: FieldSpec| if let Some(Locator::Position(item)) = spec.from { Some((item, spec)) } else { None };
        let fields: Vec<(ItemId, FieldSpec)> = columns.into_iter().filter_map(item_of).collect();
        let named = copybook.item_for_type(&of.name);
        let scope = of.embedded.or(named.map(|item| copybook.record_of(item))).unwrap_or_default();
        let chosen: Vec<ItemId> = fields.iter().map(|&(item, _)| item).chain(named).collect();
        let mut blank = layout.blank(scope, &chosen)?;
        let ends =
            fields.iter().map(|&(item, _)| layout.blank_offset(&copybook.items[item]) + copybook.items[item].size);
        blank.resize(ends.fold(blank.len(), usize::max), layout.alphabet.space);
        let table = of.embedded.map(|table| TableFiller::new(layout, table, &blank)).transpose()?;
        Ok(Arc::new(CobolEncoder { output: self.clone(), fields, blank, table }))
    }

    fn type_supplier(&self) -> Option<&dyn TypeSupplier> {
        Some(&self.layout.copybook)
    }

    fn record_codec(&self) -> Option<Arc<dyn RecordCodec>> {
        Some(CobolCodec::new(&self.layout, None))
    }
}

#[derive(Clone)]
struct CobolEncoder {
    output: CobolOutput,
    /// The item that each column fills.
    fields: Vec<(ItemId, FieldSpec)>,
    /// The data of a record, or of an occurrence, before any column has filled it.
    blank: Vec<u8>,
    /// Set if the rows are occurrences.
    table: Option<TableFiller>,
}

impl CobolEncoder {
    fn encode_column(&self, field: usize, column: &Column, rows: &[u32], data: &mut [u8], rejects: &mut Rejects) {
        let CobolOutput { layout, null_as } = &self.output;
        let (item, spec) = &self.fields[field];
        let item = &layout.copybook.items[*item];
        let offset = layout.blank_offset(item);
        let plain = ValueFormat::plain(column.kind);
        let format = if spec.value_format.kind() == column.kind { &spec.value_format } else { &plain };
        let name = &spec.name;
        let is_numeric = item.numeric_storage().is_some();
        for (&row, record) in rows.iter().zip(data.chunks_exact_mut(self.blank.len().max(1))) {
            let field = &mut record[offset..][..item.size];
            let value = column.get(row as usize);
            let is_null = value == Value::Null || (is_numeric && value == Value::Text(b""));
            match null_as.or((!is_numeric).then_some(Filling::Spaces)) {
                Some(filling) if is_null => field.fill(filling.byte(&layout.alphabet)),
                None if is_null => {
                    let message =
                        format!("{name} is empty, and needs a value; to leave it blank, set null_as = \"spaces\"");
                    rejects.add(row, code::MISSING_VALUE, name, b"", &message);
                }
                _ => {
                    let written = layout.write_value(item, value, format, field);
                    let known_offset = Some(offset).filter(|_| self.table.is_none() && item.after.is_empty());
                    if let Err(why) = written.and_then(|()| layout.check_line_ends(known_offset, field)) {
                        let value = column.plain(row as usize);
                        rejects.add(row, code::BAD_VALUE, name, &value, &format!("{name} {} {why}", quoted(&value)));
                    }
                }
            }
        }
    }

    fn resumed(&self) -> Resumed {
        let order = (0..self.fields.len()).map(Some).collect();
        Resumed { encoder: Arc::new(self.clone()), order, style: String::new() }
    }
}

impl Encoder for CobolEncoder {
    fn start(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode<'a>(&self, columns: &'a [Arc<Column>], rows: &[u32], rejects: &mut Rejects) -> Box<dyn EncodedRows + 'a> {
        let mut data = self.blank.repeat(rows.len());
        for (field, column) in columns.iter().enumerate() {
            self.encode_column(field, column, rows, &mut data, rejects);
        }
        let mut slots = vec![0; rows.iter().max().map_or(0, |&last| last as usize + 1)];
        rows.iter().enumerate().for_each(|(slot, &row)| slots[row as usize] = slot);
        let layout = self.table.is_none().then(|| self.output.layout.clone());
        Box::new(Records { layout, data, length: self.blank.len(), slots })
    }

    fn finish(&self, _: u64) -> Vec<u8> {
        Vec::new()
    }

    fn may_refuse(&self) -> bool {
        true
    }

    /// Records that followed a part of one could not be read, so the older file is read to its end.
    fn resume(&self, older: ByteStream) -> Result<Option<Resumed>> {
        let path = older.path.clone();
        let (records, is_whole) = CobolFramer::new(CobolCodec::new(&self.output.layout, None), older, 0).skip_all()?;
        if !is_whole {
            return Err(RunError::new(format!(
                "cannot append to {}: it has bytes after its last record",
                path.display()
            )));
        }
        Ok((records > 0).then(|| self.resumed()))
    }

    /// The job may have had another layout when it wrote the file. That shows in the file's length or its first records.
    fn resume_untouched(&self, older: ByteStream, bytes: u64) -> Result<Option<Resumed>> {
        let layout = &self.output.layout;
        if layout.framing == Framing::Fixed && !bytes.is_multiple_of(layout.record_length as u64) {
            return self.resume(older);
        }
        CobolFramer::new(CobolCodec::new(layout, None), older, 0).check_first_records()?;
        Ok(Some(self.resumed()))
    }

    fn joint(&self, tail: &[u8]) -> Vec<u8> {
        let layout = &self.output.layout;
        let is_open = layout.framing == Framing::Lines && tail.last().is_some_and(|&last| !layout.is_line_end(last));
        is_open.then(|| layout.line_end()).into_iter().collect()
    }

    fn table(&self) -> Option<&dyn TableEncoder> {
        self.table.as_ref().map(|table| table as _)
    }
}

struct Records {
    /// What frames the records. Occurrences have no frames.
    layout: Option<Arc<Layout>>,
    /// The data of all, of which each has `length` bytes.
    data: Vec<u8>,
    length: usize,
    /// For each row, which of them it has.
    slots: Vec<usize>,
}

impl EncodedRows for Records {
    fn write(&self, rows: &[u32], out: &mut Vec<u8>) {
        for &row in rows {
            let data = &self.data[self.slots[row as usize] * self.length..][..self.length];
            match &self.layout {
                Some(layout) => layout.frame(data, out),
                None => out.extend_from_slice(data),
            }
        }
    }
}

impl Layout {
    /// Refuses a field that would end its line. `offset` is the field's in its record, if that is known.
    pub fn check_line_ends(&self, offset: Option<usize>, field: &[u8]) -> Result<(), String> {
        let is_safe = |(position, &byte): (usize, &u8)| {
            offset.is_some_and(|offset| self.is_binary_at(offset + position))
                || !(self.is_line_end(byte) || byte == b'\r')
        };
        if self.framing != Framing::Lines || field.iter().enumerate().all(is_safe) {
            return Ok(());
        }
        Err("has a byte that would end the line".to_owned())
    }
}
