//! Puts records' bytes in their files, below the source's top lines, and counts the lines for the reasons.

use std::path::{Path, PathBuf};

use super::reasons;
use crate::batch::{Layout, Record};
use crate::diagnostic::Outcome;
use crate::format::encoding::{Charset, count_lines};
use crate::stage::Setup;
use crate::store::{OutputId, Outputs, REASONS_SUFFIX, Role, is_stream, with_suffix};

pub struct Files {
    setup: Setup,
    outputs: Outputs,
    role: Role,
    /// For each input file of the run: where its records go, until that is opened.
    paths: Vec<Option<PathBuf>>,
    open: Vec<Option<Open>>,
    /// The last record written, and the line on which it starts.
    last: (Record, u64),
}

struct Open {
    records: OutputId,
    reasons: Option<OutputId>,
    count: u64,
    /// The line on which the next record starts, or 0 before the first.
    line: u64,
    /// The last record was the last of its file, and had no line end.
    unended: bool,
}

impl Open {
    /// Gives the line on which `bytes` start.
    #[inline]
    fn append(&mut self, bytes: &[u8], layout: &Layout, out: &mut Vec<u8>) -> u64 {
        if self.line == 0 {
            out.extend_from_slice(&layout.preamble);
            self.line = 1 + count_lines(layout.encoding, &layout.preamble).0;
        } else if self.unended {
            _ = Charset::of(layout.encoding).encode(layout.line_end, out);
            self.line += 1;
        }
        out.extend_from_slice(bytes);
        let ((lines, ended), start) = (count_lines(layout.encoding, bytes), self.line);
        (self.line, self.unended, self.count) = (start + lines, !ended, self.count + 1);
        start
    }
}

impl Files {
    /// With `at_once`, the files are made even if they get no records.
    pub fn new(setup: &Setup, role: Role, paths: Vec<Option<PathBuf>>, at_once: bool) -> Outcome<Files> {
        let (open, outputs) = (paths.iter().map(|_| None).collect(), setup.outputs());
        let mut files = Files { setup: setup.clone(), outputs, role, paths, open, last: (Record::NONE, 0) };
        (0..files.paths.len()).filter(|_| at_once).try_for_each(|index| files.open(index))?;
        Ok(files)
    }

    fn reasons_path(&self, path: &Path) -> Option<PathBuf> {
        (self.role != Role::Data && !is_stream(path)).then(|| with_suffix(path, REASONS_SUFFIX))
    }

    #[inline]
    fn open(&mut self, index: usize) -> Outcome {
        let Some(path) = self.paths[index].take() else { return Ok(()) };
        let records = self.outputs.open(&path, self.role)?;
        let reasons = self.reasons_path(&path).map(|path| self.outputs.open(&path, Role::Rejects)).transpose()?;
        reasons.map_or(Ok(()), |reasons| self.outputs.put(reasons, reasons::HEADER))?;
        self.open[index] = Some(Open { records, reasons, count: 0, line: 0, unended: false });
        Ok(())
    }

    pub fn write(&mut self, record: &Record, bytes: &[u8]) -> Outcome {
        let index = record.file as usize;
        self.open(index)?;
        let (Some(open), layout) = (&mut self.open[index], self.setup.files[index].layout()) else { return Ok(()) };
        self.outputs.write(open.records, |out| {
            self.last = (*record, open.append(bytes, layout, out));
            1
        })
    }

    /// Writes the reasons of the last record.
    pub fn explain(&mut self, packed: &[u8]) -> Outcome {
        let (record, line) = self.last;
        let Some(output) = self.open[record.file as usize].as_ref().and_then(|open| open.reasons) else {
            return Ok(());
        };
        let file = &self.setup.files[record.file as usize];
        self.outputs.write(output, |out| reasons::write(line, file, record.line, packed, out))
    }

    /// Ends the files. An input that gave no records has no file, so an older one is withdrawn.
    pub fn finish(&mut self) -> Outcome {
        for (open, file) in
            self.open.iter_mut().zip(self.setup.files.iter()).filter_map(|(open, file)| Some((open.as_mut()?, file)))
        {
            let layout = file.layout();
            for filler in layout.dialect.fixed.iter().flat_map(|fixed| fixed.filling(open.count)).collect::<Vec<_>>() {
                let mut bytes = Vec::new();
                _ = Charset::of(layout.encoding).encode(&(filler + layout.line_end), &mut bytes);
                self.outputs.write(open.records, |out| {
                    open.append(&bytes, layout, out);
                    0
                })?;
            }
        }
        for path in self.paths.iter().flatten().filter(|path| path.is_file()) {
            self.setup.publisher.claim(path, self.role)?;
            self.reasons_path(path).map(|path| self.setup.publisher.claim(&path, Role::Rejects)).transpose()?;
        }
        self.outputs.finish()
    }
}
