//! One column of a batch.

use std::borrow::Cow;
use std::sync::Arc;

use super::calendar::DAY;
use super::{Batch, Decimal, Extent, Purity, Text, Type, Value, value_format};

#[derive(Debug, Clone)]
pub enum Values {
    Text(Text),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Decimal(Vec<Decimal>),
}

#[derive(Debug, Clone)]
pub struct Column {
    pub kind: Type,
    /// A null row holds any number, or empty text.
    pub values: Values,
    /// Whether each row is null. Rows past the end of this vector are not, so a column without nulls pays nothing.
    pub nulls: Vec<bool>,
}

impl Column {
    /// The row number for which [`Column::take_or_null`] gives null.
    pub const NO_ROW: u32 = u32::MAX;

    /// Makes a column of `length` zeros or empty texts.
    pub fn blank(kind: Type, length: usize) -> Column {
        let values = match kind {
            Type::Text | Type::Rest => Values::Text(Text::new(Arc::default(), vec![Extent::default(); length])),
            Type::Bool | Type::Int | Type::Date | Type::Timestamp => Values::Int(vec![0; length]),
            Type::Float => Values::Float(vec![0.0; length]),
            Type::Decimal(_) => Values::Decimal(vec![Decimal::default(); length]),
        };
        Column { kind, values, nulls: Vec::new() }
    }

    pub fn null(kind: Type, length: usize) -> Column {
        Column { nulls: vec![true; length], ..Column::blank(kind, length) }
    }

    pub fn from_text(text: Text) -> Column {
        Column { kind: Type::Text, values: Values::Text(text), nulls: Vec::new() }
    }

    pub fn from_ints(kind: Type, ints: Vec<i64>) -> Column {
        Column { kind, values: Values::Int(ints), nulls: Vec::new() }
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Text(text) => text.extents.len(),
            Values::Int(ints) => ints.len(),
            Values::Float(floats) => floats.len(),
            Values::Decimal(decimals) => decimals.len(),
        }
    }

    pub fn text(&self) -> Option<&Text> {
        match &self.values {
            Values::Text(text) => Some(text),
            _ => None,
        }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&true)
    }

    /// Returns those of `rows` at which none of `columns` is null.
    pub fn rows_without_null(columns: &[Arc<Column>], rows: &[u32]) -> Vec<u32> {
        if columns.iter().all(|column| column.nulls.is_empty()) {
            return rows.to_vec();
        }
        Batch::rows_where(rows, |row| !columns.iter().any(|column| column.is_null(row as usize)))
    }

    /// Whether a bool column is true at `row`. Null is not true.
    #[inline]
    pub fn is_true(&self, row: usize) -> bool {
        matches!(&self.values, Values::Int(ints) if ints[row] == 1) & !self.is_null(row)
    }

    /// Whether the column holds so much text that a little more might overflow the 32 bits of an extent.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.text().is_some_and(|text| text.data.len() >= 1 << 30)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value<'_> {
        match &self.values {
            _ if self.is_null(row) => Value::Null,
            Values::Text(text) => Value::Text(text.get(row)),
            Values::Int(ints) => Value::Int(ints[row]),
            Values::Float(floats) => Value::Float(floats[row]),
            Values::Decimal(decimals) => Value::Decimal(decimals[row]),
        }
    }

    pub fn set_null(&mut self, row: usize) {
        if self.nulls.len() <= row {
            self.nulls.resize(row + 1, false);
        }
        self.nulls[row] = true;
    }

    /// Fills a blank row. Text is copied.
    #[inline]
    pub fn set(&mut self, row: usize, value: Value<'_>) {
        match (&mut self.values, value) {
            (Values::Text(text), Value::Text(bytes)) => {
                let data = Arc::make_mut(&mut text.data);
                text.extents[row] = Extent::new(data.len(), data.len() + bytes.len());
                data.extend_from_slice(bytes);
                text.purity = Purity::Unknown;
            }
            (Values::Int(ints), Value::Int(int)) => ints[row] = int,
            (Values::Float(floats), Value::Float(float)) => floats[row] = float,
            (Values::Decimal(decimals), Value::Decimal(decimal)) => decimals[row] = decimal,
            _ => self.set_null(row),
        }
    }

    #[inline]
    pub fn push(&mut self, value: Value<'_>) {
        match &mut self.values {
            Values::Text(text) => text.extents.push(Extent::default()),
            Values::Int(ints) => ints.push(0),
            Values::Float(floats) => floats.push(0.0),
            Values::Decimal(decimals) => decimals.push(Decimal::default()),
        }
        self.set(self.len() - 1, value);
    }

    /// Returns a column of the given rows, in that order. Text is not copied.
    pub fn take(&self, rows: &[u32]) -> Column {
        self.gather(rows.iter().copied())
    }

    #[inline]
    pub fn gather(&self, rows: impl Iterator<Item = u32> + Clone) -> Column {
        fn pick<T: Copy>(values: &[T], rows: impl Iterator<Item = u32>) -> Vec<T> {
            rows.map(|row| values[row as usize]).collect()
        }
        let nulls = if self.nulls.is_empty() {
            Vec::new()
        } else {
            rows.clone().map(|row| self.is_null(row as usize)).collect()
        };
        let values = match &self.values {
            Values::Text(text) => {
                Values::Text(Text { data: text.data.clone(), extents: pick(&text.extents, rows), purity: text.purity })
            }
            Values::Int(ints) => Values::Int(pick(ints, rows)),
            Values::Float(floats) => Values::Float(pick(floats, rows)),
            Values::Decimal(decimals) => Values::Decimal(pick(decimals, rows)),
        };
        Column { kind: self.kind, values, nulls }
    }

    /// Works like [`Column::take`], but gives null for each row that is [`Column::NO_ROW`].
    pub fn take_or_null(&self, rows: &[u32]) -> Column {
        if !rows.contains(&Column::NO_ROW) {
            return self.take(rows);
        }
        let Some(last) = (self.len() as u32).checked_sub(1) else { return Column::null(self.kind, rows.len()) };
        let mut taken = self.gather(rows.iter().map(|&row| row.min(last)));
        for (position, _) in rows.iter().enumerate().filter(|&(_, &row)| row == Column::NO_ROW) {
            taken.set_null(position);
            if let Values::Text(text) = &mut taken.values {
                text.extents[position] = Extent::default();
            }
        }
        taken
    }

    /// Converts the column to `kind`, which is text or the [`Type::common`] of the column's type and another.
    pub fn widen(self: &Arc<Column>, kind: Type, rows: &[u32]) -> Arc<Column> {
        let values = match (&self.values, kind) {
            _ if self.kind == kind => return self.clone(),
            (Values::Int(ints), Type::Decimal(_)) => Values::Decimal(ints.iter().map(|&int| int.into()).collect()),
            (Values::Int(ints), Type::Float) => Values::Float(ints.iter().map(|&int| int as f64).collect()),
            (Values::Int(days), Type::Timestamp) => {
                Values::Int(days.iter().map(|day| day.saturating_mul(DAY)).collect())
            }
            (Values::Decimal(decimals), Type::Float) => {
                Values::Float(decimals.iter().map(|decimal| decimal.to_float()).collect())
            }
            (Values::Int(_) | Values::Float(_) | Values::Decimal(_), Type::Text) => {
                Values::Text(Text::build(self.len(), rows, |row, out| self.write_plain(row, out)))
            }
            (values, _) => values.clone(),
        };
        Arc::new(Column { kind, values, nulls: self.nulls.clone() })
    }

    /// Appends a row's value as it is written when no format is given. Null is empty.
    #[inline]
    pub fn write_plain(&self, row: usize, out: &mut Vec<u8>) {
        value_format::write_plain(self.kind, self.get(row), out);
    }

    /// Returns the same bytes as [`Column::plain`], but borrows them from a text column.
    #[inline]
    pub fn plain_bytes(&self, row: usize) -> Cow<'_, [u8]> {
        self.text().map_or_else(|| self.plain(row).into(), |text| text.get(row).into())
    }

    /// Returns a row's value as it is written when no format is given.
    pub fn plain(&self, row: usize) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_plain(row, &mut out);
        out
    }
}
