//! The file of reasons that stands beside a reject file.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{RejectState, StateEntry};
use crate::batch::value_format::write_int;
use crate::batch::{Reason, SourceFile, reasons_in, varint};
use crate::format::delimited::dialect::enclose;
use crate::io::layers::open_decrypted;
use crate::io::{REASONS_SUFFIX, with_suffix};
use crate::store::{Heap, PagedVec, Pager};

pub const HEADER: &[u8] = b"reject_line,source_file,source_line,stage,code,field,value,message\n";

/// A line number above this is damage, since no file is that long.
const MAX_LINE: usize = 1 << 36;

/// One reason for which a record was rejected.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordReason {
    pub stage: String,
    pub code: String,
    pub field: String,
    pub value: String,
    pub message: String,
}

impl From<Reason<'_>> for RecordReason {
    fn from(reason: Reason<'_>) -> RecordReason {
        let [stage, code, field, value, message] =
            reason.parts().map(|part| String::from_utf8_lossy(part).into_owned());
        RecordReason { stage, code, field, value, message }
    }
}

/// The rows of a reasons file, by their records. They may be in any order, as after a sort in a spreadsheet.
pub struct Reasons {
    /// For each line, the offset of its record's last row.
    last_rows: PagedVec<Option<usize>>,
    /// Each row is the offset of the record's previous row plus one, or 0, and then a packed reason.
    rows: Heap,
    /// Whether rows are found by `source_line`, since version 1 of the state file does not know their `reject_line`.
    is_by_source_line: bool,
}

impl Reasons {
    /// Reads the reasons of the reject file at a path. Records can be replayed without them, so a fault is a warning.
    pub fn read(rejects: &Path, state: &RejectState, pager: &Pager) -> Reasons {
        let mut reasons =
            Reasons { last_rows: pager.vec(), rows: pager.heap(), is_by_source_line: state.is_from_version_1 };
        let path = with_suffix(rejects, REASONS_SUFFIX);
        if let Err(error) = reasons.add_rows(&path) {
            tracing::warn!("cannot read {} ({error}); a replay writes it again", path.display());
        }
        reasons
    }

    fn add_rows(&mut self, path: &Path) -> csv::Result<()> {
        let mut reader = csv::Reader::from_reader(open_decrypted(path)?);
        let mut cells = csv::ByteRecord::new();
        let mut row = Vec::new();
        while reader.read_byte_record(&mut cells)? {
            let line = cells.get(if self.is_by_source_line { 2 } else { 0 });
            let line = line.and_then(|line| str::from_utf8(line).ok()?.parse().ok());
            let Some(line) = line.filter(|line| (1..MAX_LINE).contains(line)) else { continue };
            row.clear();
            varint::put(&mut row, self.last_rows.get(line).map_or(0, |offset| offset as u64 + 1));
            for column in 3..8 {
                varint::put_bytes(&mut row, unescaped(cells.get(column).unwrap_or_default()));
            }
            self.last_rows.set(line, Some(self.rows.put(&row)));
        }
        Ok(())
    }

    /// The packed reasons of a record.
    pub fn of(&self, entry: &StateEntry) -> Vec<u8> {
        let line = if self.is_by_source_line { entry.source_line } else { entry.id };
        let mut next = self.last_rows.get(line as usize);
        let mut rows = Vec::new();
        while let Some(offset) = next {
            let row = self.rows.get(offset);
            let mut reason = &row[..];
            next = (varint::take(&mut reason) as usize).checked_sub(1);
            rows.push(reason.to_vec());
        }
        rows.reverse();
        rows.concat()
    }
}

/// Takes off the mark that keeps a spreadsheet from evaluating a cell.
fn unescaped(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"'").filter(|rest| is_formula(rest)).unwrap_or(cell)
}

/// Encodes the rows of one reasons file. Most cells repeat those of the row before, and so are kept encoded.
#[derive(Clone)]
pub struct Rows {
    label: Vec<u8>,
    /// The stage, code and field of the last row.
    cause: [Vec<u8>; 3],
    /// The encoded cells of `cause`.
    cells: Vec<u8>,
}

impl Rows {
    pub fn of(file: &SourceFile) -> Rows {
        let mut label = Vec::new();
        put_cell(file.label.as_bytes(), &mut label);
        label.push(b',');
        Rows { label, cause: Default::default(), cells: b",,,".to_vec() }
    }

    /// Appends a row for each reason of one record, and gives their number.
    pub fn write(&mut self, reject_line: u64, source_line: u64, packed: &[u8], out: &mut Vec<u8>) -> u64 {
        let mut rows = 0;
        for reason in reasons_in(packed) {
            write_int(reject_line as i64, out);
            self.write_rest(source_line, reason, out);
            rows += 1;
        }
        rows
    }

    /// Appends all of a row that follows its `reject_line`.
    #[inline]
    pub fn write_rest(&mut self, source_line: u64, reason: Reason<'_>, out: &mut Vec<u8>) {
        let Reason { stage, code, field, value, message } = reason;
        if self.cause != [stage, code, field] {
            self.cells.clear();
            for (kept, part) in self.cause.iter_mut().zip([stage, code, field]) {
                part.clone_into(kept);
                put_cell(part, &mut self.cells);
            }
        }
        out.extend_from_slice(&self.label);
        write_int(source_line as i64, out);
        out.extend_from_slice(&self.cells);
        put_cell(value, out);
        put_cell(message, out);
        out.push(b'\n');
    }
}

#[inline]
fn put_cell(cell: &[u8], out: &mut Vec<u8>) {
    out.push(b',');
    let escaped = is_formula(cell).then(|| [b"'", cell].concat());
    let cell = escaped.as_deref().unwrap_or(cell);
    if cell.iter().any(|&byte| byte <= b',' && matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        enclose(cell, b'"', out);
    } else {
        out.extend_from_slice(cell);
    }
}

/// Whether a spreadsheet would evaluate `cell` as a formula. A negative number is not one.
#[inline]
pub fn is_formula(cell: &[u8]) -> bool {
    match cell {
        [b'-', digits @ ..] => !digits.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.'),
        [b'=' | b'+' | b'@' | b'\t' | b'\r', ..] => true,
        [b' ' | b'\n', ..] => is_formula(cell.trim_ascii_start()),
        _ => false,
    }
}
