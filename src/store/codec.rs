//! Encodes a row as self-contained bytes, and decodes it: its values, its reasons, and its record with all its
//! ancestors.

use std::sync::Arc;

use crate::batch::{
    Batch, Chunk, Column, Decimal, Extent, Files, NO_PARENT, Record, Text, Type, Value, Values, varint,
};

#[derive(Debug, Clone)]
pub struct RowCodec {
    pub files: Files,
    /// The types of the leading columns. Any other columns are not encoded.
    pub types: Vec<Type>,
    pub usage: RowUsage,
}

/// Which parts of a row some later stage looks at. The rest need not be kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RowUsage {
    pub values: bool,
    /// Whether the original bytes of the row's records are needed.
    pub originals: bool,
}

#[inline(always)]
fn put_signed(out: &mut Vec<u8>, int: i64) {
    varint::put(out, ((int << 1) ^ (int >> 63)) as u64);
}

#[inline(always)]
fn take_signed(input: &mut &[u8]) -> i64 {
    let zigzag = varint::take(input);
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[inline]
pub fn put_values(columns: &[Arc<Column>], row: usize, out: &mut Vec<u8>) {
    for column in columns {
        put_value(column.get(row), out);
    }
}

/// Appends a value. Its encoding starts with a number, which is 0 for null.
#[inline(always)]
pub fn put_value(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(0),
        Value::Text(text) => {
            varint::put(out, text.len() as u64 + 1);
            out.extend_from_slice(text);
        }
        Value::Int(int) => {
            out.push(1);
            put_signed(out, int);
        }
        Value::Float(float) => {
            out.push(1);
            varint::put(out, float.to_bits().swap_bytes());
        }
        Value::Decimal(decimal) => {
            let low = decimal.units() as i64;
            out.push(decimal.scale() + 1);
            put_signed(out, low);
            put_signed(out, ((decimal.units() - i128::from(low)) >> 64) as i64);
        }
    }
}

#[inline(always)]
pub fn take_value<'a>(kind: Type, input: &mut &'a [u8]) -> Value<'a> {
    let Some(head) = varint::take(input).checked_sub(1) else { return Value::Null };
    match kind {
        Type::Text | Type::Rest => Value::Text(varint::take_exactly(input, head as usize)),
        Type::Bool | Type::Int | Type::Date | Type::Timestamp => Value::Int(take_signed(input)),
        Type::Float => Value::Float(f64::from_bits(varint::take(input).swap_bytes())),
        Type::Decimal(_) => {
            let low = i128::from(take_signed(input));
            let high = i128::from(take_signed(input));
            Decimal::new((high << 64) + low, head as u8).map_or(Value::Null, Value::Decimal)
        }
    }
}

/// Appends bytes that are equal when the values are, as `1.0` and `1.00` are.
#[inline]
pub fn put_comparable(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Decimal(decimal) => put_value(Value::Decimal(decimal.trimmed_to(0)), out),
        Value::Float(float) => put_value(Value::Float(float + 0.0), out),
        _ => put_value(value, out),
    }
}

/// Decodes a column for each of `types` from rows whose values stand in `data`. An empty row is all nulls.
pub fn decode_columns(types: &[Type], data: &Arc<Vec<u8>>, mut rows: Vec<Extent>) -> Vec<Arc<Column>> {
    let decode = |&kind: &Type| {
        let mut column = Column::blank(kind, rows.len());
        for (position, unread) in rows.iter_mut().enumerate() {
            let mut rest = &data[unread.range()];
            let value = take_value(kind, &mut rest);
            unread.start = unread.end - rest.len() as u32;
            match (&mut column.values, value) {
                (Values::Text(text), Value::Text(bytes)) => {
                    text.extents[position] = Extent { start: unread.start - bytes.len() as u32, end: unread.start };
                }
                _ => column.set(position, value),
            }
        }
        if let Values::Text(text) = &mut column.values {
            text.data = data.clone();
        }
        Arc::new(column)
    };
    types.iter().map(decode).collect()
}

impl RowCodec {
    fn stored(&self) -> &[Type] {
        if self.usage.values { &self.types } else { &[] }
    }

    #[inline]
    pub fn encode(&self, batch: &Batch, row: usize, out: &mut Vec<u8>) {
        put_values(&batch.columns[..self.stored().len()], row, out);
        varint::put_bytes(out, batch.reasons_of(row));
        varint::put(out, batch.record(row).file.into());
        self.put_record(&batch.chunk, batch.record(row), 1, out);
    }

    /// Decodes the rows that stand one after another in `bytes`, if there are any.
    pub fn decode(&self, mut bytes: &[u8]) -> Option<Batch> {
        let mut builder = BatchBuilder { data: bytes.to_vec(), ..BatchBuilder::new(self) };
        while !bytes.is_empty() {
            builder.push(&mut bytes);
        }
        builder.take()
    }

    /// Appends the number of records in the chain of ancestors, and then each of them, outermost first.
    fn put_record(&self, chunk: &Chunk, record: &Record, depth: u64, out: &mut Vec<u8>) {
        match record.parent {
            NO_PARENT => varint::put(out, depth),
            parent => self.put_record(chunk, chunk.record(parent), depth + 1, out),
        }
        varint::put(out, record.line);
        varint::put(out, record.class());
        varint::put_bytes(out, if self.usage.originals { chunk.bytes_of(record) } else { &[] });
    }
}

/// Gathers encoded rows into a batch. The rows' bytes become its buffer, so each is copied once.
pub struct BatchBuilder<'a> {
    codec: &'a RowCodec,
    data: Vec<u8>,
    columns: Vec<Column>,
    reasons: Vec<Extent>,
    records: Vec<Record>,
    origins: Vec<u32>,
    /// The last row's records, which the next may share.
    path: Vec<u32>,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(codec: &'a RowCodec) -> BatchBuilder<'a> {
        let columns = codec.stored().iter().map(|&kind| Column::blank(kind, 0)).collect();
        BatchBuilder {
            codec,
            data: Vec::new(),
            columns,
            reasons: Vec::new(),
            records: Vec::new(),
            origins: Vec::new(),
            path: Vec::new(),
        }
    }

    /// Adds a row, and returns the rows so far once they fill `batch_bytes`.
    #[inline]
    pub fn fill(&mut self, mut row: &[u8], batch_bytes: usize) -> Option<Batch> {
        self.data.extend_from_slice(row);
        self.push(&mut row);
        if self.data.len() >= batch_bytes { self.take() } else { None }
    }

    /// Takes one row from the front of `input`, which is a copy of the end of the batch's buffer.
    #[inline(always)]
    fn push(&mut self, input: &mut &[u8]) {
        let far_end = self.data.len();
        let extent = |taken: &[u8], rest: &[u8]| Extent::new(far_end - rest.len() - taken.len(), far_end - rest.len());
        for column in &mut self.columns {
            let value = take_value(column.kind, input);
            match (&mut column.values, value) {
                (Values::Text(text), Value::Text(bytes)) => text.extents.push(extent(bytes, input)),
                (Values::Int(ints), Value::Int(int)) => ints.push(int),
                _ => column.push(value),
            }
        }
        self.reasons.push(extent(varint::take_bytes(input), input));
        let file = varint::take(input) as u32;
        let mut parent = NO_PARENT;
        for depth in 0..varint::take(input) as usize {
            let line = varint::take(input);
            let class = varint::take(input);
            let bytes = extent(varint::take_bytes(input), input);
            if self.path.get(depth).is_none_or(|&index| self.records[index as usize].id() != (file, line)) {
                self.path.truncate(depth);
                self.path.push(self.records.len() as u32);
                self.records.push(Record { bytes, line, file, parent, ..Record::of_class(class) });
            }
            parent = self.path[depth];
        }
        self.origins.push(parent);
    }

    /// Takes the rows so far, if there are any.
    pub fn take(&mut self) -> Option<Batch> {
        let BatchBuilder { data, mut columns, reasons, records, origins, .. } =
            std::mem::replace(self, BatchBuilder::new(self.codec));
        let data = Arc::new(data);
        for column in &mut columns {
            if let Values::Text(text) = &mut column.values {
                text.data = data.clone();
            }
        }
        columns.extend(self.codec.types[columns.len()..].iter().map(|&kind| Column::null(kind, origins.len())));
        let one_file = records.iter().all(|record| record.file == records[0].file);
        let chunk = Arc::new(Chunk { files: self.codec.files.clone(), bytes: data.clone(), records, one_file });
        let reasons = reasons.iter().any(|extent| !extent.is_empty()).then(|| Arc::new(Text::new(data, reasons)));
        let batch = Batch { reasons, ..Batch::new(columns.into_iter().map(Arc::new).collect(), chunk, origins) };
        (!batch.rows.is_empty()).then_some(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_values_come_back_unchanged() {
        let decimal = |text: &str| Value::Decimal(Decimal::parse(text.as_bytes()).unwrap());
        let nines = "9".repeat(38);
        for (kind, value) in [
            (Type::Int, Value::Int(i64::MIN)),
            (Type::Int, Value::Null),
            (Type::Text, Value::Text(b"")),
            (Type::Float, Value::Float(-1e-300)),
            (Type::Decimal(None), decimal(&nines)),
            (Type::Decimal(None), decimal(&format!("-0.{nines}"))),
            (Type::Decimal(None), decimal("9223372036854775808")),
        ] {
            let mut column = Column::blank(kind, 0);
            let mut bytes = Vec::new();
            column.push(value);
            put_values(&[Arc::new(column)], 0, &mut bytes);
            assert_eq!(take_value(kind, &mut &bytes[..]), value);
        }
    }
}
