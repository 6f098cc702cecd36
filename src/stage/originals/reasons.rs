//! The file of reasons that stands beside a reject file.

use std::cell::RefCell;
use std::io;

use crate::batch::{SourceFile, reasons_in};

pub const HEADER: &[u8] = b"reject_line,source_file,source_line,stage,code,field,value,message\n";

/// Formats rows of a reasons file.
pub struct ReasonRows {
    writer: csv::Writer<Formatted>,
    row: csv::ByteRecord,
}

/// A buffer that can be emptied while the CSV writer owns it.
#[derive(Default)]
struct Formatted(RefCell<Vec<u8>>);

impl io::Write for Formatted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ReasonRows {
    pub fn new() -> ReasonRows {
        ReasonRows { writer: csv::Writer::from_writer(Formatted::default()), row: csv::ByteRecord::new() }
    }

    pub fn write(
        &mut self,
        reject_line: u64,
        file: &SourceFile,
        source_line: u64,
        packed: &[u8],
        out: &mut Vec<u8>,
    ) -> u64 {
        let (mut numbers, mut rows) = ([itoa::Buffer::new(); 2], 0);
        let [first, second] = &mut numbers;
        let place = [first.format(reject_line), &file.label, second.format(source_line)].map(str::as_bytes);
        for reason in reasons_in(packed) {
            self.row.clear();
            for cell in place.into_iter().chain(reason.parts()) {
                if is_formula(cell) { self.row.push_field(&[b"'", cell].concat()) } else { self.row.push_field(cell) }
            }
            // Rows of one width, written to memory, cannot fail.
            _ = self.writer.write_byte_record(&self.row);
            rows += 1;
        }
        _ = self.writer.flush();
        out.append(&mut self.writer.get_ref().0.borrow_mut());
        rows
    }
}

/// Whether a spreadsheet would evaluate `cell`. It takes a negative number for just that.
#[inline]
fn is_formula(cell: &[u8]) -> bool {
    match cell {
        [b'-', digits @ ..] => !digits.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.'),
        [b'=' | b'+' | b'@' | b'\t' | b'\r', ..] => true,
        [b' ' | b'\n', ..] => is_formula(cell.trim_ascii_start()),
        _ => false,
    }
}
