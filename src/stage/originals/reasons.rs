//! The file of reasons that stands beside a reject file.

use crate::batch::spelling::write_int;
use crate::batch::{SourceFile, reasons_in};
use crate::format::table::enclose;

pub const HEADER: &[u8] = b"reject_line,source_file,source_line,stage,code,field,value,message\n";

/// Appends a row for each reason of one record, and gives their number.
pub fn write(reject_line: u64, file: &SourceFile, source_line: u64, packed: &[u8], out: &mut Vec<u8>) -> u64 {
    let mut rows = 0;
    for reason in reasons_in(packed) {
        write_int(reject_line as i64, out);
        put_cell(file.label.as_bytes(), out);
        out.push(b',');
        write_int(source_line as i64, out);
        reason.parts().into_iter().for_each(|part| put_cell(part, out));
        out.push(b'\n');
        rows += 1;
    }
    rows
}

#[inline]
fn put_cell(cell: &[u8], out: &mut Vec<u8>) {
    out.push(b',');
    let escaped = is_formula(cell).then(|| [b"'", cell].concat());
    let cell = escaped.as_deref().unwrap_or(cell);
    match cell.iter().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        true => enclose(cell, b'"', out),
        false => out.extend_from_slice(cell),
    }
}

/// Whether a spreadsheet would evaluate `cell`. It takes a negative number for just that.
#[inline]
pub fn is_formula(cell: &[u8]) -> bool {
    match cell {
        [b'-', digits @ ..] => !digits.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.'),
        [b'=' | b'+' | b'@' | b'\t' | b'\r', ..] => true,
        [b' ' | b'\n', ..] => is_formula(cell.trim_ascii_start()),
        _ => false,
    }
}
