//! Writes rows as delimited text or as JSON Lines.

use std::sync::Arc;

use encoding_rs::UTF_8;

use super::encoding::Charset;
use super::scan::{Marks, Needles};
use crate::batch::spelling::{Spelling, write_int};
use crate::batch::{Column, Extent, Rejects, Type, Value, Values, code};
use crate::diagnostic::quoted;

#[derive(Debug, Clone)]
pub enum Syntax {
    Delimited { delimiter: Vec<u8>, quote: Option<u8> },
    JsonLines,
}

#[derive(Debug, Clone)]
pub struct Table {
    pub syntax: Syntax,
    pub charset: Charset,
    pub line_end: &'static str,
    pub columns: Vec<(String, Spelling)>,
}

/// A value that the table cannot hold.
struct Unwritable {
    column: usize,
    code: &'static str,
    /// The end of a sentence about it.
    why: String,
}

fn bad_value(column: usize) -> impl Fn(String) -> Unwritable {
    move |why| Unwritable { column, code: code::BAD_VALUE, why }
}

/// One batch's column, in the form that is quickest to write.
enum Cells<'a> {
    Text {
        data: &'a [u8],
        extents: &'a [Extent],
    },
    Int(&'a [i64]),
    /// Its plain spelling holds nothing that needs quotes.
    Plain(&'a Column),
    Other,
}

impl Table {
    /// The start of a new file, or why the names cannot be written.
    pub fn top(&self, header: bool) -> Result<Vec<u8>, String> {
        let mut out = Vec::new();
        if self.charset.bom {
            _ = self.charset.encode("\u{feff}", &mut out);
        }
        if header && matches!(self.syntax, Syntax::Delimited { .. }) && !self.columns.is_empty() {
            let as_text = self.columns.iter().map(|(name, _)| (name.clone(), Spelling::plain(Type::Text)));
            let names = self.columns.iter().map(|(name, _)| {
                let mut column = Column::blank(Type::Text, 1);
                column.set(0, Value::Text(name.as_bytes()));
                Arc::new(column)
            });
            let mut refusal = None;
            let table = Table { columns: as_text.collect(), ..self.clone() };
            table
                .rows(&names.collect::<Vec<_>>())
                .write_each(&[0], &mut out, |_, unwritable| refusal = Some(unwritable));
            if let Some(Unwritable { column, why, .. }) = refusal {
                return Err(format!("the name `{}` {why}", self.columns[column].0));
            }
        }
        Ok(out)
    }

    /// Prepares to write rows of `columns`, which are in the table's order.
    pub fn rows<'a>(&'a self, columns: &'a [Arc<Column>]) -> Rows<'a> {
        let (delimiter, quote) = match &self.syntax {
            Syntax::Delimited { delimiter, quote } => (delimiter[0], quote.unwrap_or(b'\n')),
            Syntax::JsonLines => (b',', b'"'),
        };
        let unlike_numbers =
            [delimiter, quote].iter().all(|byte| !byte.is_ascii_alphanumeric() && !b"+-.:".contains(byte));
        let cells = columns.iter().zip(&self.columns).map(|(column, (_, spelling))| match &column.values {
            Values::Text(text) => Cells::Text { data: &text.data, extents: &text.extents },
            _ if !unlike_numbers || !spelling.is_plain() => Cells::Other,
            Values::Int(ints) if column.kind == Type::Int && column.nulls.is_empty() => Cells::Int(ints),
            _ => Cells::Plain(column),
        });
        Rows {
            table: self,
            columns,
            cells: cells.collect(),
            needles: Needles::new([delimiter, quote, b'\n', b'\r']),
            scratch: Vec::new(),
        }
    }
}

pub struct Rows<'a> {
    table: &'a Table,
    columns: &'a [Arc<Column>],
    cells: Vec<Cells<'a>>,
    needles: Needles,
    scratch: Vec<u8>,
}

impl Rows<'_> {
    /// Appends `rows`, and rejects those that the table cannot hold. Gives the number written.
    pub fn write(&mut self, rows: &[u32], out: &mut Vec<u8>, rejects: &mut Rejects<'_>) -> u64 {
        let (table, columns, mut written) = (self.table, self.columns, rows.len() as u64);
        self.write_each(rows, out, |row, Unwritable { column, code, why }| {
            let (name, value) = (&table.columns[column].0, columns[column].plain(row as usize));
            rejects.add(row, code, name, &value, &format!("{name} {} {why}", quoted(&value)));
            written -= 1;
        });
        written
    }

    fn write_each(&mut self, rows: &[u32], out: &mut Vec<u8>, mut refuse: impl FnMut(u32, Unwritable)) {
        let table = self.table;
        for &row in rows {
            let start = out.len();
            let mut written = match &table.syntax {
                Syntax::Delimited { delimiter, quote } => self.delimited(row as usize, delimiter, *quote, out),
                Syntax::JsonLines => self.json(row as usize, out),
            };
            append(table.line_end.as_bytes(), out);
            if table.charset.encoding != UTF_8 && written.is_ok() {
                written = self.transcode(row as usize, start, out);
            }
            if let Err(unwritable) = written {
                out.truncate(start);
                refuse(row, unwritable);
            }
        }
    }

    #[inline(always)]
    fn delimited(
        &mut self,
        row: usize,
        delimiter: &[u8],
        quote: Option<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Unwritable> {
        let row_start = out.len();
        for (column, cells) in self.cells.iter().enumerate() {
            if column > 0 {
                append(delimiter, out);
            }
            let start = out.len();
            match *cells {
                Cells::Text { data, extents } => {
                    // A copy of fixed size, cut afterwards, does not branch on the value's length.
                    let extent = extents[row];
                    match data[extent.start as usize..].first_chunk() {
                        Some(block)
                            if extent.len() <= 16 && self.needles.find(block) & ((1 << extent.len()) - 1) == 0 =>
                        {
                            out.extend_from_slice(block);
                            out.truncate(start + extent.len());
                            continue;
                        }
                        _ => out.extend_from_slice(&data[extent.range()]),
                    }
                }
                Cells::Int(ints) => {
                    write_int(ints[row], out);
                    continue;
                }
                Cells::Plain(values) => {
                    values.write_plain(row, out);
                    continue;
                }
                Cells::Other => {
                    self.table.columns[column].1.write(self.columns[column].get(row), out).map_err(bad_value(column))?
                }
            }
            if Marks::<16>::new(&self.needles, out, start, out.len()).next().is_some() {
                let whole_lines = self.cells.len() == 1 || self.columns[column].kind == Type::Rest;
                protect(start, delimiter, quote, whole_lines, &mut self.scratch, out).map_err(bad_value(column))?;
            }
        }
        // An empty line would be no row.
        if let Some(quote) = quote.filter(|_| out.len() == row_start) {
            out.extend_from_slice(&[quote, quote]);
        }
        Ok(())
    }

    fn json(&mut self, row: usize, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        let string = |text: &[u8], out: &mut Vec<u8>| _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
        out.push(b'{');
        for (position, (column, (name, spelling))) in self.columns.iter().zip(&self.table.columns).enumerate() {
            out.extend_from_slice(if position > 0 { b"," } else { b"" });
            string(name.as_bytes(), out);
            out.push(b':');
            match column.get(row) {
                Value::Null => out.extend_from_slice(b"null"),
                Value::Text(text) => string(text, out),
                _ if spelling.is_plain() && !column.kind.is_time() => column.write_plain(row, out),
                value => {
                    self.scratch.clear();
                    spelling.write(value, &mut self.scratch).map_err(bad_value(position))?;
                    string(&self.scratch, out);
                }
            }
        }
        out.push(b'}');
        Ok(())
    }

    /// Replaces the UTF-8 from `start` on by the table's encoding.
    fn transcode(&mut self, row: usize, start: usize, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        self.scratch.clear();
        self.scratch.extend(out.drain(start..));
        self.table.charset.encode(&String::from_utf8_lossy(&self.scratch), out).map_err(|character| {
            let column =
                self.columns.iter().position(|column| String::from_utf8_lossy(&column.plain(row)).contains(character));
            let why = format!("holds `{character}`, which the output's encoding {} lacks", self.table.charset.name());
            Unwritable { column: column.unwrap_or(0), code: code::BAD_ENCODING, why }
        })
    }
}

#[inline(always)]
fn append(bytes: &[u8], out: &mut Vec<u8>) {
    match *bytes {
        [byte] => out.push(byte),
        _ => out.extend_from_slice(bytes),
    }
}

/// Quotes the value from `start` on, if it needs that. With quoting off, only a value that stands for the whole of a
/// line, or the rest of one, may hold what would split it.
fn protect(
    start: usize,
    delimiter: &[u8],
    quote: Option<u8>,
    whole_lines: bool,
    scratch: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let value = &out[start..];
    // The start of a long delimiter, at the end of a value, would run into the delimiter that follows.
    let splits = memchr::memchr2(b'\n', b'\r', value).is_some()
        || value.windows(delimiter.len()).any(|window| window == delimiter)
        || (1..delimiter.len()).any(|length| value.ends_with(&delimiter[..length]));
    match quote {
        Some(quote) if splits || value.contains(&quote) => {
            scratch.clear();
            scratch.extend(out.drain(start..));
            out.push(quote);
            for piece in scratch.split_inclusive(|&byte| byte == quote) {
                out.extend_from_slice(piece);
                out.extend(piece.last().filter(|&&last| last == quote));
            }
            out.push(quote);
            Ok(())
        }
        None if splits && !whole_lines => {
            Err("holds the delimiter or a line end, and the output has quoting turned off".to_owned())
        }
        _ => Ok(()),
    }
}
