//! Turns framed records into typed columns, a column at a time.

use std::sync::Arc;

use super::declaration::Locator;
use super::scan::Needles;
use super::split::{self, Frame, Split};
use crate::batch::spelling::{Spelling, parse_int};
use crate::batch::{Column, Dialect, Extent, Field, Rejects, Text, Type, Values, code};
use crate::diagnostic::quoted;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhenEmpty {
    Keep,
    Null,
    Reject,
}

#[derive(Debug, Clone)]
pub struct FieldSpec {
    pub name: String,
    pub spelling: Spelling,
    pub when_empty: WhenEmpty,
    pub null_if: Vec<String>,
    pub from: Option<Locator>,
}

impl FieldSpec {
    /// Text that may be empty.
    pub fn text(name: &str) -> FieldSpec {
        let spelling = Spelling::plain(Type::Text);
        FieldSpec { name: name.to_owned(), spelling, when_empty: WhenEmpty::Keep, null_if: Vec::new(), from: None }
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.spelling.kind())
    }

    pub fn is_rest(&self) -> bool {
        self.spelling.kind() == Type::Rest
    }
}

/// The fields of one kind of record, and where in it they stand.
#[derive(Debug, Clone)]
pub struct Shape {
    pub specs: Vec<FieldSpec>,
    /// `None` for a column that this file lacks.
    pub positions: Vec<Option<usize>>,
    /// How many fields a record may fill, if that is limited.
    pub width: Option<usize>,
}

impl Shape {
    pub fn new(specs: Vec<FieldSpec>, positions: Vec<Option<usize>>, width: Option<usize>) -> Shape {
        let width = width.filter(|_| !specs.iter().any(FieldSpec::is_rest));
        Shape { specs, positions, width }
    }

    /// Fields in their declared order, after `offset` others such as a tag.
    pub fn positional(specs: &[FieldSpec], offset: usize, ignore_extra: bool) -> Shape {
        let position = |(index, spec): (usize, &FieldSpec)| match spec.from {
            Some(Locator::Position(position)) => position,
            _ => offset + index,
        };
        let positions: Vec<usize> = specs.iter().enumerate().map(position).collect();
        let width = positions.iter().max().map_or(offset, |last| last + 1);
        Shape::new(specs.to_vec(), positions.into_iter().map(Some).collect(), (!ignore_extra).then_some(width))
    }

    /// The column that reads the field at `position`.
    pub fn reader_of(&self, position: usize) -> Option<&FieldSpec> {
        let reads = |(spec, own): &(&FieldSpec, &Option<usize>)| {
            own.is_some_and(|own| own == position || (spec.is_rest() && own < position))
        };
        self.specs.iter().zip(&self.positions).find(reads).map(|(spec, _)| spec)
    }
}

/// Framed text, ready to be converted.
pub struct Framed<'a> {
    pub data: &'a Arc<Vec<u8>>,
    pub split: &'a Split,
    dialect: &'a Dialect,
    /// Appended to a message that a wrong delimiter could explain.
    advice: &'a str,
    bare: bool,
}

impl<'a> Framed<'a> {
    pub fn new(data: &'a Arc<Vec<u8>>, split: &'a Split, dialect: &'a Dialect, advice: &'a str) -> Framed<'a> {
        Framed { data, split, dialect, advice, bare: split::is_bare(data, dialect) }
    }

    #[inline]
    pub fn frame(&self, index: u32) -> &'a Frame {
        &self.split.frames[index as usize]
    }

    /// A field without spaces and outer quotes.
    #[inline]
    pub fn value(&self, frame: &Frame, position: usize) -> &'a [u8] {
        let field = self.split.field(frame, position);
        &self.data[if self.bare { field } else { split::unwrap(self.data, field, self.dialect).0 }.range()]
    }

    pub fn reject_bad_quote(&self, index: u32, shape: Option<&Shape>, rejects: &mut Rejects<'_>) {
        let position = self.frame(index).width() - 1;
        let value = &self.data[self.split.field(self.frame(index), position).range()];
        let name = shape
            .and_then(|shape| shape.reader_of(position))
            .filter(|spec| !spec.is_rest())
            .map_or("", |spec| &spec.name);
        let message = format!(
            "the quote in {} does not close at the end of its field; close it, and write a quote inside a field twice",
            quoted(value)
        );
        rejects.add(index, code::BAD_QUOTE, name, value, &message);
    }

    /// The columns of `frames`, in that order. Each faulty field is a reason under its frame's index, unless the frame
    /// was rejected before.
    pub fn convert(&self, shape: &Shape, frames: &[u32], rejects: &mut Rejects<'_>) -> Vec<Column> {
        let earlier: Vec<bool> =
            if rejects.is_empty() { Vec::new() } else { frames.iter().map(|&frame| rejects.has(frame)).collect() };
        let mut reject = |row: usize, code: &str, field: &str, value: &[u8], message: &dyn Fn() -> String| {
            if earlier.get(row) != Some(&true) {
                rejects.add(frames[row], code, field, value, &message());
            }
        };
        let columns = shape.specs.iter().zip(&shape.positions).map(|(spec, position)| match *position {
            Some(position) => self.typed(spec, self.texts(spec, position, frames), &mut reject),
            None => Column::null(spec.spelling.kind(), frames.len()),
        });
        let columns = columns.collect();
        let width = shape.width.unwrap_or(usize::MAX);
        for (row, &index) in frames.iter().enumerate() {
            let frame = self.frame(index);
            if frame.width() > width
                && let Some(extra) =
                    (width..frame.width()).map(|at| self.value(frame, at)).find(|value| !value.is_empty())
            {
                let last = (0..width).rev().find_map(|at| shape.reader_of(at)).map_or("the tag", |spec| &spec.name);
                let message = || {
                    format!(
                        "an extra field {} follows {last}; remove it, or quote a value that holds the delimiter",
                        quoted(extra)
                    )
                };
                reject(row, code::TOO_MANY_FIELDS, "", extra, &message);
            }
        }
        columns
    }

    /// One field of each frame, as text. It shares the source's bytes unless a doubled quote has to be undone.
    fn texts(&self, spec: &FieldSpec, position: usize, frames: &[u32]) -> Text {
        let frames = frames.iter().map(|&index| self.frame(index));
        let data = self.data.clone();
        if spec.is_rest() {
            return Text { data, extents: frames.map(|frame| self.split.rest(frame, position)).collect() };
        }
        let mut extents: Vec<Extent> = frames.map(|frame| self.split.field(frame, position)).collect();
        if self.bare {
            return Text { data, extents };
        }
        let (quote, mut doubled) = (self.dialect.quote.unwrap_or_default(), Vec::new());
        let quotes = Needles::new([quote; 4]);
        for (row, extent) in extents.iter_mut().enumerate() {
            let (inside, was_quoted) = split::unwrap(&data, *extent, self.dialect);
            *extent = inside;
            if was_quoted && quotes.any_in(&data, inside) {
                doubled.push(row);
            }
        }
        let text = Text { data, extents };
        if doubled.is_empty() {
            return text;
        }
        let (rows, mut doubled): (Vec<u32>, _) =
            ((0..text.extents.len() as u32).collect(), doubled.into_iter().peekable());
        Text::build(rows.len(), &rows, |row, out| match doubled.next_if_eq(&row) {
            Some(_) => split::undouble(text.get(row), quote, out),
            None => out.extend_from_slice(text.get(row)),
        })
    }

    fn typed(
        &self,
        spec: &FieldSpec,
        mut text: Text,
        reject: &mut impl FnMut(usize, &str, &str, &[u8], &dyn Fn() -> String),
    ) -> Column {
        let (kind, name) = (spec.spelling.kind(), &spec.name);
        let mut column = Column::blank(kind, if kind.is_text() { 0 } else { text.extents.len() });
        let doubtful = if spec.null_if.is_empty() {
            read_obvious(spec, &text, &mut column)
        } else {
            (0..text.extents.len()).collect()
        };
        for row in doubtful {
            let value = if kind.is_text() {
                text.get(row)
            } else {
                &text.data[split::trim(&text.data, text.extents[row]).range()]
            };
            if spec.null_if.iter().any(|null| null.as_bytes() == value)
                || (value.is_empty() && spec.when_empty == WhenEmpty::Null)
            {
                column.set_null(row);
                text.extents[row] = Extent::default();
            } else if value.is_empty() && spec.when_empty == WhenEmpty::Reject {
                column.set_null(row);
                reject(row, code::MISSING_VALUE, name, b"", &|| {
                    format!("{name} is empty, and needs a value{}", self.advice)
                });
            } else if !kind.is_text() {
                let Some(typed) = spec.spelling.read(value) else {
                    column.set_null(row);
                    reject(row, code::BAD_VALUE, name, value, &|| {
                        format!("{name} {} {}", quoted(value), spec.spelling.complaint(value))
                    });
                    continue;
                };
                column.set(row, typed);
            }
        }
        if kind.is_text() {
            column.values = Values::Text(text);
        }
        column
    }
}

/// Fills `column` with the values that are simply right, and gives the rows that need a closer look.
fn read_obvious(spec: &FieldSpec, text: &Text, column: &mut Column) -> Vec<usize> {
    let (rows, mut doubtful) = (0..text.extents.len(), Vec::new());
    match &mut column.values {
        Values::Text(_) if spec.when_empty == WhenEmpty::Keep => {}
        Values::Text(_) => doubtful.extend(rows.filter(|&row| text.extents[row].is_empty())),
        Values::Int(ints) if column.kind == Type::Int && spec.spelling.is_plain() => {
            for (row, (int, &extent)) in ints.iter_mut().zip(&text.extents).enumerate() {
                match short_int(&text.data, extent).or_else(|| parse_int(&text.data[extent.range()])) {
                    Some(read) => *int = read,
                    None => doubtful.push(row),
                }
            }
        }
        _ => {
            for row in rows {
                match spec.spelling.read(text.get(row)) {
                    Some(value) => column.set(row, value),
                    None => doubtful.push(row),
                }
            }
        }
    }
    doubtful
}

/// Reads one to eight digits as one word, with no branch on how many there are.
#[inline]
fn short_int(data: &[u8], extent: Extent) -> Option<i64> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let word = u64::from_le_bytes(*data.get(extent.start as usize..)?.first_chunk()?);
    // Shifting drops what follows the number and leaves zeros before it.
    let digits = (1..=8).contains(&extent.len()).then(|| (word ^ (0x30 * ONES)) << (64 - 8 * extent.len()))?;
    if (digits | digits.wrapping_add(0x76 * ONES)) & (0x80 * ONES) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours & 0xffff) * 10_000 + (fours >> 32)) as i64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn digits_read_by_the_word_are_read_right(field in "[0-9]{0,9}|[0-9/: é-]{0,8}", after in "[0-9,\n]{8}") {
            let expected = field.parse().ok().filter(|_| field.len() <= 8 && !field.contains('-'));
            prop_assert_eq!(short_int(format!("{field}{after}").as_bytes(), Extent::new(0, field.len())), expected);
        }
    }
}
