//! Files in a source's own format, and the reasons beside them. `write_original` and `rebuild` both write these.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};

use ahash::AHashMap;

use super::{Binder, Link, Setup};
use crate::batch::{Chunk, Record, SourceFile, reasons_in};
use crate::diagnostic::{At, Failure, Fault, Outcome};
use crate::format::encoding::{Charset, count_lines};
use crate::format::template::Template;
use crate::store::{OutputId, Outputs, REASONS_SUFFIX, Role, is_stream, with_suffix};

const REASONS_HEADER: &[u8] = b"reject_line,source_file,source_line,stage,code,field,value,message\n";

pub struct OriginalsPlan {
    template: Template,
    sources: Vec<usize>,
    role: Role,
}

impl OriginalsPlan {
    pub fn bind(binder: &mut Binder<'_>, path: &At<String>, archive: bool, link: &Link) -> Option<OriginalsPlan> {
        binder.require_records(link);
        let template = binder.target(path, link, link.schema.rejected, !(link.schema.rejected && archive))?;
        for source in link.sources.iter().map(|&source| &binder.catalog.sources[source]) {
            let known = || source.pattern.captures.iter().map(String::as_str).chain(["@name"]);
            for name in template.placeholders.iter().filter(|name| !known().any(|own| own.eq_ignore_ascii_case(name))) {
                binder.faults.add(Fault::unknown("part of the input file's path", name, known()).at(path.span));
            }
        }
        let role = match (link.schema.rejected, archive) {
            (false, _) => Role::Data,
            (true, false) => Role::Rejects,
            (true, true) => Role::ArchivedRejects,
        };
        Some(OriginalsPlan { template, sources: link.sources.clone(), role })
    }

    pub fn start(self, setup: &Setup) -> Outcome<OriginalFiles> {
        let mut paths = vec![None; setup.files.len()];
        let mut owners: AHashMap<PathBuf, &SourceFile> = AHashMap::new();
        for index in self.sources.iter().flat_map(|&source| setup.sources[source].files.clone()) {
            let file = &setup.files[index];
            let Some(path) = self.template.for_file(file) else { continue };
            let path = path.map_err(|bad| Failure::new(format!("{}: {}", file.label, bad.message)))?;
            if let Some(other) = owners.insert(path.clone(), file) {
                return Err(Failure::new(format!(
                    "{} and {} would both go to {}, which can have the format of only one; \
                     tell them apart in the path of `{}` with {{@name}} or a capture",
                    other.label,
                    file.label,
                    path.display(),
                    setup.name
                )));
            }
            paths[index] = Some(path);
        }
        let mut files = OriginalFiles {
            setup: setup.clone(),
            outputs: setup.outputs(),
            role: self.role,
            open: paths.iter().map(|_| None).collect(),
            paths,
            reasons: ReasonRows::new(),
        };
        if self.template.fixed().is_some() {
            (0..files.paths.len()).try_for_each(|index| files.open(index))?;
        }
        Ok(files)
    }
}

pub struct OriginalFiles {
    setup: Setup,
    outputs: Outputs,
    role: Role,
    /// For each input file of the run: where its records go, until that is opened.
    paths: Vec<Option<PathBuf>>,
    open: Vec<Option<Open>>,
    reasons: ReasonRows,
}

struct Open {
    records: OutputId,
    reasons: Option<OutputId>,
    /// The line on which the next record starts, or 0 before the first.
    line: u64,
    /// The last record was the last of its file, and had no line end.
    unended: bool,
}

impl OriginalFiles {
    fn reasons_path(&self, path: &Path) -> Option<PathBuf> {
        (self.role != Role::Data && !is_stream(path)).then(|| with_suffix(path, REASONS_SUFFIX))
    }

    fn open(&mut self, index: usize) -> Outcome {
        let Some(path) = self.paths[index].take() else { return Ok(()) };
        let records = self.outputs.open(&path, self.role)?;
        let reasons = self.reasons_path(&path).map(|path| self.outputs.open(&path, Role::Rejects)).transpose()?;
        reasons.map_or(Ok(()), |reasons| self.outputs.put(reasons, REASONS_HEADER))?;
        self.open[index] = Some(Open { records, reasons, line: 0, unended: false });
        Ok(())
    }

    /// Writes a record's bytes, and gives the line on which they start.
    pub fn write(&mut self, chunk: &Chunk, record: &Record) -> Outcome<u64> {
        let index = record.file as usize;
        self.open(index)?;
        let (Some(open), layout) = (&mut self.open[index], self.setup.files[index].layout()) else { return Ok(0) };
        let (bytes, mut start) = (chunk.bytes_of(record), 0);
        self.outputs.write(open.records, |out| {
            if open.line == 0 {
                out.extend_from_slice(&layout.preamble);
                open.line = 1 + count_lines(layout.encoding, &layout.preamble).0;
            } else if open.unended {
                _ = Charset::of(layout.encoding).encode(layout.line_end, out);
                open.line += 1;
            }
            out.extend_from_slice(bytes);
            let (lines, ended) = count_lines(layout.encoding, bytes);
            (start, open.line, open.unended) = (open.line, open.line + lines, !ended);
            1
        })?;
        Ok(start)
    }

    /// Writes the reasons of a record that was written at `line`.
    pub fn explain(&mut self, record: &Record, line: u64, packed: &[u8]) -> Outcome {
        let index = record.file as usize;
        let Some(output) = self.open[index].as_ref().and_then(|open| open.reasons).filter(|_| !packed.is_empty())
        else {
            return Ok(());
        };
        let file = &self.setup.files[index];
        self.outputs.write(output, |out| self.reasons.write(line, file, record.line, packed, out))
    }

    /// Ends the files. An input that gave no records has no file, so an older one is withdrawn.
    pub fn finish(&mut self) -> Outcome {
        for path in self.paths.iter().flatten().filter(|path| path.is_file()) {
            self.setup.publisher.claim(path, self.role)?;
            self.reasons_path(path).map(|path| self.setup.publisher.claim(&path, Role::Rejects)).transpose()?;
        }
        self.outputs.finish()
    }
}

/// Formats rows of a reasons file.
struct ReasonRows {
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
    fn new() -> ReasonRows {
        ReasonRows { writer: csv::Writer::from_writer(Formatted::default()), row: csv::ByteRecord::new() }
    }

    fn write(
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
