//! Writes rows as delimited text, with quotes only where they are needed.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::dialect::{Dialect, enclose, parse_delimiter, parse_quote};
use super::head::Head;
use super::settings::Delimited;
use super::syntax::DelimitedSyntax;
use crate::batch::{Column, Purity, Schema, Text, Type, code};
use crate::diagnostic::{ConfigError, Result, RunError, Spanned, listed};
use crate::format::text::scan::Needles;
use crate::format::text::{
    CellSyntax, OlderColumns, OnRefusal, Style, StyleKeys, TextCodec, TextEncoder, TextFile, Top, padding,
};
use crate::format::{Content, Encoder, FormatKeys, OpenRequest, WriteFormat};
use crate::hierarchy::decoder::RecordCodec;
use crate::hierarchy::fields::FieldSpec;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteKeys {
    /// What separates fields, which is a comma unless given.
    delimiter: Option<Spanned<String>>,
    /// What encloses a value that needs it, which is `"` unless given. `""` turns quoting off.
    quote: Option<Spanned<String>>,
}

#[derive(Clone)]
struct DelimitedWriter {
    delimiter: Vec<u8>,
    quote: Option<u8>,
    has_header_row: bool,
    style: Style,
}

pub fn bind(keys: &mut FormatKeys<'_>) -> Option<Arc<dyn WriteFormat>> {
    let (WriteKeys { delimiter, quote }, style_keys) = Option::zip(keys.load(), keys.load::<StyleKeys>())?;
    if keys.has_record_types {
        style_keys.refuse_header(keys);
    }
    let delimiter =
        delimiter.and_then(|text| keys.keep(text.parse(|text| parse_delimiter(text)))).unwrap_or(b",".to_vec());
    Some(Arc::new(DelimitedWriter {
        quote: keys.keep(parse_quote(quote.as_ref(), &delimiter)).flatten(),
        delimiter,
        has_header_row: !keys.has_record_types && style_keys.header.as_ref().is_none_or(|header| header.value),
        style: style_keys.style(keys, true),
    }))
}

impl DelimitedWriter {
    fn dialect(&self) -> Dialect {
        Dialect { delimiter: self.delimiter.clone(), quote: self.quote, multiline: true, ..Dialect::default() }
    }
}

impl WriteFormat for DelimitedWriter {
    fn encoder(&self, columns: Vec<FieldSpec>) -> Result<Arc<dyn Encoder>, ConfigError> {
        TextEncoder::create(self.clone(), self.style, columns)
    }

    fn record_codec(&self) -> Option<Arc<dyn RecordCodec>> {
        let file = Arc::new(TextFile::new(self.style.charset.encoding));
        let syntax = Arc::new(DelimitedSyntax::new(Dialect { trim: false, ..self.dialect() }, file.clone()));
        Some(Arc::new(TextCodec { file, syntax }))
    }
}

impl CellSyntax for DelimitedWriter {
    fn joints(&self, columns: &[FieldSpec]) -> Vec<Vec<u8>> {
        let is_between = |position: usize| 0 < position && position < columns.len();
        (0..=columns.len())
            .map(|position| if is_between(position) { self.delimiter.clone() } else { Vec::new() })
            .collect()
    }

    fn cells<'a>(
        &self,
        columns: &[FieldSpec],
        position: usize,
        column: &Column,
        text: Cow<'a, Text>,
        rows: &[u32],
        refuse: OnRefusal<'_>,
    ) -> Cow<'a, Text> {
        let quoting = Quoting::new(&self.delimiter, self.quote, columns.len() == 1, column.kind);
        let is_literal = !column.kind.is_text() && columns[position].value_format.is_plain();
        if is_literal && quoting.spares_literals() { text } else { quoting.apply(text, rows, refuse) }
    }

    fn may_refuse(&self) -> bool {
        self.quote.is_none()
    }

    fn writes_names(&self) -> bool {
        self.has_header_row
    }

    fn has_header_row(&self) -> bool {
        self.has_header_row
    }

    /// Follows the column order of the older file's header row. A column that only that file has stays empty.
    fn resume(&self, top: &mut Top, columns: &[FieldSpec]) -> Result<Option<OlderColumns>> {
        let format = Delimited {
            dialect: self.dialect(),
            is_delimiter_stated: true,
            has_header_row: self.has_header_row,
            ..Delimited::default()
        };
        let content = Content::Columns(columns.iter().map(|spec| FieldSpec::text(&spec.name)).collect());
        let (names, advice) = Head::names_below(top, &format, &OpenRequest::of(&content))?;
        if names.is_empty() && top.window.at_end() {
            return Ok(None);
        } else if !self.has_header_row {
            return Ok(Some(columns.iter().cloned().zip((0..).map(Some)).collect()));
        }
        let position_of = |name: &String| columns.iter().position(|spec| Schema::same_name(spec.name.trim(), name));
        let order: Vec<Option<usize>> = names.iter().map(position_of).collect();
        let is_lacking = |&position: &usize| !order.contains(&Some(position));
        let lacking: Vec<&String> =
            (0..columns.len()).filter(is_lacking).map(|position| &columns[position].name).collect();
        if !lacking.is_empty() {
            return Err(RunError::new(format!(
                "cannot append to {}: its header row lacks {}; it has {}{advice}. \
                 Add the new columns to that row, or move the file away",
                top.window.path().display(),
                listed(&lacking),
                listed(&names),
            )));
        }
        let column = |(name, position): (&String, Option<usize>)| {
            (position.map_or_else(|| FieldSpec::text(name), |position| columns[position].clone()), position)
        };
        Ok(Some(names.iter().zip(order).map(column).collect()))
    }
}

struct Quoting<'a> {
    delimiter: &'a [u8],
    quote: Option<u8>,
    needles: Needles,
    /// An empty value would then make an empty line, which is no row.
    only_column: bool,
    /// With quoting off, only a value that stands for a whole line, or the rest of one, may hold what would split it.
    may_split: bool,
    /// Whether a value is quoted for the spaces around it, which a reader would otherwise trim.
    keeps_spaces: bool,
}

impl<'a> Quoting<'a> {
    fn new(delimiter: &'a [u8], quote: Option<u8>, only_column: bool, kind: Type) -> Quoting<'a> {
        let needles = Needles::new([delimiter[0], quote.unwrap_or(b'\n'), b'\n', b'\r']);
        let may_split = only_column || kind == Type::Rest;
        Quoting { delimiter, quote, needles, only_column, may_split, keeps_spaces: quote.is_some() && kind.is_text() }
    }

    /// Whether plain numbers, dates and truth values can never need quotes.
    fn spares_literals(&self) -> bool {
        let in_literals = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.:".contains(byte);
        !self.only_column && !self.delimiter.iter().chain(&self.quote).any(in_literals)
    }

    fn apply<'t>(&self, text: Cow<'t, Text>, rows: &[u32], refuse: OnRefusal<'_>) -> Cow<'t, Text> {
        let data = &text.data[..];
        let extents = &text.extents[..];
        let Quoting { needles, only_column, .. } = *self;
        let is_own = |lacked: u8| self.delimiter == [lacked] && matches!(self.quote, None | Some(b'"'));
        let lacks_needles =
            matches!(text.purity, Purity::Field(lacked) | Purity::TrimmedField(lacked) if is_own(lacked));
        let checks_spaces = self.keeps_spaces && !matches!(text.purity, Purity::TrimmedField(_));
        let has_spaces = |row: usize| padding::trim(data, extents[row]) != extents[row];
        let needs_any = (!lacks_needles && rows.iter().any(|&row| needles.any_in(data, extents[row as usize])))
            || (checks_spaces && rows.iter().any(|&row| has_spaces(row as usize)))
            || (only_column && rows.iter().any(|&row| extents[row as usize].is_empty()));
        if !needs_any {
            return text;
        }
        let is_suspect = |row: usize| needles.any_in(data, extents[row]) || (only_column && extents[row].is_empty());
        Cow::Owned(Text::build(extents.len(), rows, |row, out| {
            let value = text.get(row);
            let breaks = |quote: u8| value.is_empty() || self.splits(value) || value.contains(&quote);
            match self.quote {
                Some(quote) if (checks_spaces && has_spaces(row)) || (is_suspect(row) && breaks(quote)) => {
                    enclose(value, quote, out)
                }
                None if is_suspect(row) && !self.may_split && self.splits(value) => {
                    refuse(
                        row,
                        code::BAD_VALUE,
                        "holds the delimiter or a line end, and the output has quoting turned off".to_owned(),
                    );
                }
                _ => out.extend_from_slice(value),
            }
        }))
    }

    /// The start of a long delimiter counts at the end of a value, where it would run into the one that follows.
    fn splits(&self, value: &[u8]) -> bool {
        match *self.delimiter {
            [delimiter] => memchr::memchr3(delimiter, b'\n', b'\r', value).is_some(),
            _ => {
                memchr::memchr2(b'\n', b'\r', value).is_some()
                    || memchr::memmem::find(value, self.delimiter).is_some()
                    || (1..self.delimiter.len()).any(|length| value.ends_with(&self.delimiter[..length]))
            }
        }
    }
}
