//! Puts records' bytes in their files, below the source's top lines. A reject file also gets its reasons and its state.

mod encoded;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::encoded::RecordEncoder;
use super::sides::{SideNotes, SideRows};
use super::state::Closing;
use super::units::RejectedUnits;
use super::{RejectState, StateEntry, audit, reasons};
use crate::batch::{Placement, Record, RecordId, RecordMark, reasons_in};
use crate::diagnostic::{Result, RunError};
use crate::format::{FileProfile, RecordWriter};
use crate::io::{OutputId, OutputRole, Outputs, REASONS_SUFFIX, is_stream, with_suffix};
use crate::operator::{Destination, SourceSpec, StageContext};
use crate::workers::Pipeline;

pub struct Files {
    context: StageContext,
    outputs: Outputs,
    role: OutputRole,
    /// Whether a file is there even if it gets no records.
    is_always_made: bool,
    /// For each input file of the run: where its records go, until that is opened.
    paths: Vec<Option<PathBuf>>,
    open: Vec<Option<Open>>,
    last: Option<Last>,
    /// The notes on the last few records, which are all of one file.
    notes: SideNotes,
    formatting: Pipeline<Formatted>,
    /// For each source and record type, as in [`StateEntry`].
    levels: Vec<Vec<u8>>,
    pub units: RejectedUnits,
}

struct Open {
    records: OutputId,
    sides: Option<Sides>,
    reasons: reasons::Rows,
    count: u64,
    /// Set with the first record, by when the source's format has opened its file.
    writer: Option<(Arc<FileProfile>, Box<dyn RecordWriter>)>,
    closing: Closing,
    path: PathBuf,
}

#[derive(Clone, Copy)]
struct Sides {
    reasons: OutputId,
    state: OutputId,
}

/// Rows for a reasons file and for a state file.
type Formatted = (Sides, [SideRows; 2]);

/// The last record of a reject file, which may yet get reasons.
struct Last {
    record: RecordId,
    sides: Sides,
    was_context: bool,
}

impl Files {
    /// A file that is being replayed is claimed before it is read, so that no two replays deliver its rows.
    pub fn new(
        context: &StageContext,
        role: OutputRole,
        paths: Vec<Option<PathBuf>>,
        is_always_made: bool,
    ) -> Result<Files> {
        let (open, outputs) = (paths.iter().map(|_| None).collect(), context.outputs());
        let levels = context.sources.iter().map(SourceSpec::header_levels).collect();
        let units = RejectedUnits::new(&context.sources);
        let mut files = Files {
            levels,
            units,
            context: context.clone(),
            outputs,
            role,
            is_always_made,
            paths,
            open,
            last: None,
            notes: SideNotes::default(),
            formatting: Pipeline::new(&context.workers.for_streaming()),
        };
        let is_due =
            |&index: &usize| is_always_made || (role != OutputRole::Data && context.files[index].excerpt.is_some());
        (0..files.paths.len()).filter(is_due).try_for_each(|index| files.open(index))?;
        Ok(files)
    }

    fn side_paths(&self, path: &Path) -> Option<[PathBuf; 2]> {
        (self.role != OutputRole::Data && !is_stream(path))
            .then(|| [with_suffix(path, REASONS_SUFFIX), RejectState::path_for(path)])
    }

    /// An older file's audit log goes to the archive with it. Otherwise it stays, and is continued.
    fn claim_audit_log(&self, rejects: &Path, role: OutputRole) -> Result {
        let log = audit::path_for(rejects);
        let is_archived = role == OutputRole::ArchivedRejects;
        if is_archived && self.context.publisher.replaces(role) && log.exists() {
            self.context.publisher.claim(&log, OutputRole::Rejects)?;
        }
        Ok(())
    }

    #[cold]
    fn open(&mut self, index: usize) -> Result {
        let Some(path) = self.paths[index].take() else { return Ok(()) };
        // What a replay leaves is all that is pending, so there is nothing to archive.
        let is_replayed = self.role != OutputRole::Data && self.context.files[index].excerpt.is_some();
        let role = if is_replayed { OutputRole::Rejects } else { self.role };
        let records = self.outputs.open_for_records(&path, role, Some(&self.context.files[index].path))?;
        self.claim_audit_log(&path, role)?;
        let sides = self.side_paths(&path).map(|[reasons, state]| {
            let sides = Sides {
                reasons: self.outputs.open(&reasons, OutputRole::Rejects)?,
                state: self.outputs.open(&state, OutputRole::State)?,
            };
            self.outputs.put(sides.reasons, reasons::HEADER).map(|()| sides)
        });
        let sides: Option<Sides> = sides.transpose()?;
        // The sender gets the rejects of its file once, and not what is left of them after each replay.
        if let Some(sides) = sides.filter(|_| !is_replayed) {
            self.outputs.upload_copy(records)?;
            self.outputs.upload_copy(sides.reasons)?;
        }
        let reasons = reasons::Rows::of(&self.context.files[index]);
        self.open[index] =
            Some(Open { records, sides, reasons, count: 0, writer: None, closing: Closing::default(), path });
        Ok(())
    }

    pub fn write(&mut self, record: &Record, bytes: &[u8], is_computed: bool) -> Result {
        let index = record.file as usize;
        let is_in_rejected_unit = self.units.take(record);
        if self.last.as_ref().is_some_and(|last| last.record.0 != record.file || self.notes.is_full()) {
            self.write_notes(Pipeline::pop_ready)?;
        }
        let Some(line) = self.put(index, bytes)? else { return Ok(()) };
        let Some(open @ Open { writer: Some((profile, _)), .. }) = &self.open[index] else { return Ok(()) };
        if self.role == OutputRole::Data {
            return self.context.note_record(record.id(), Destination::File(&open.path));
        }
        let file = &self.context.files[index];
        self.last = open.sides.map(|sides| {
            let as_read = RecordMark { source_line: record.line, ..RecordMark::default() };
            let before = file.excerpt.as_ref().map_or(as_read, |excerpt| excerpt.mark(record.line));
            let entry = StateEntry {
                id: line,
                source_line: before.source_line,
                is_context: before.is_context || !is_in_rejected_unit,
                is_computed,
                ..entry_of(record, &self.levels[file.source])
            };
            self.notes.add(entry, &profile.codec.text(bytes));
            Last { record: record.id(), sides, was_context: before.is_context }
        });
        self.context.note_record(record.id(), Destination::Rejects(&[]))
    }

    /// Adds a record to the file of the input at `index`, if that has one, and returns the record's line there.
    #[inline]
    fn put(&mut self, index: usize, bytes: &[u8]) -> Result<Option<u64>> {
        if self.paths[index].is_some() {
            self.open(index)?;
        }
        let Some(open) = &mut self.open[index] else { return Ok(None) };
        if open.writer.is_none() {
            let profile = profile_of(&self.context, index)?;
            open.writer = Some((profile.clone(), profile.record_writer(&open.path, &self.context.store)));
            if open.sides.is_some() {
                let source = &self.context.sources[self.context.files[index].source];
                source.state_of(index).reject_file.get_or_init(|| open.path.clone());
            }
        }
        let Some((_, writer)) = &mut open.writer else { return Ok(None) };
        let mut line = Ok(0);
        self.outputs.write(open.records, |out| {
            line = writer.write(bytes, out);
            1
        })?;
        open.count += 1;
        line.map(Some).map_err(|error| error.in_writing(&open.path))
    }

    /// Writes the reasons of the last record.
    pub fn explain(&mut self, packed: &[u8]) -> Result {
        let Some(Last { record, was_context, .. }) = &self.last else { return Ok(()) };
        let Some(entry) = self.notes.explain(packed) else { return Ok(()) };
        let Some(open) = &mut self.open[record.0 as usize] else { return Ok(()) };
        entry.is_context = *was_context;
        let is_framing_fault =
            |code| open.writer.as_ref().is_some_and(|(profile, _)| profile.codec.is_framing_fault(code));
        entry.is_misframed = reasons_in(packed).any(|reason| is_framing_fault(reason.code));
        if let Some((_, writer)) = &mut open.writer {
            writer.explain(packed);
        }
        self.context.note_record(*record, Destination::Rejects(packed))?;
        self.context.trial.iter().try_for_each(|trial| trial.add_reasons(record.0 as usize, record.1, packed))
    }

    /// Has the notes formatted, and adds those that `pop` gives to their side files.
    fn write_notes(&mut self, pop: fn(&mut Pipeline<Formatted>) -> Option<Formatted>) -> Result {
        let notes = std::mem::take(&mut self.notes);
        if let Some(Last { record: (file, _), sides, .. }) = self.last.take()
            && let Some(open) = &mut self.open[file as usize]
        {
            notes.entries().for_each(|entry| open.closing.count(entry));
            let is_first = notes.entries().count() as u64 == open.count;
            let reason_rows = open.reasons.clone();
            self.formatting.submit(move || (sides, notes.format(reason_rows, is_first)));
            if is_first {
                self.begin_state(file as usize)?;
            }
        }
        while let Some((sides, [(reasons, reason_rows), (entries, entry_rows)])) = pop(&mut self.formatting) {
            self.outputs.put_rows(sides.reasons, &reasons, reason_rows)?;
            self.outputs.put_rows(sides.state, &entries, entry_rows)?;
        }
        Ok(())
    }

    #[cold]
    fn begin_state(&mut self, index: usize) -> Result {
        let Some(Open { sides: Some(sides), closing, .. }) = &mut self.open[index] else { return Ok(()) };
        let Some(profile) = self.context.profile(index as u32) else { return Ok(()) };
        let state = RejectState::new(&self.context, index, &profile)?;
        closing.digest = state.digest;
        self.outputs.put(sides.state, &state.opening())
    }

    /// Ends the files. An input that gave no records has no file, so an older one is withdrawn.
    pub fn finish(&mut self) -> Result {
        self.write_notes(Pipeline::pop)?;
        (0..self.open.len()).try_for_each(|index| self.close(index))?;
        for path in self.paths.iter().flatten().filter(|_| self.context.publisher.replaces(self.role)) {
            let sides = self.side_paths(path);
            if path.is_file() || sides.iter().any(|[_, state]| state.is_file()) {
                self.context.publisher.claim(path, self.role)?;
                self.claim_audit_log(path, self.role)?;
                for side in sides.iter().flatten() {
                    self.context.publisher.claim(side, OutputRole::Rejects)?;
                }
            }
        }
        self.outputs.finish()
    }

    /// A replay keeps the state file even if no record is left, since it says what became of the night.
    fn close(&mut self, index: usize) -> Result {
        let is_replayed = self.context.files[index].excerpt.is_some();
        if is_replayed && self.open[index].as_ref().is_some_and(|open| open.count == 0) {
            self.begin_state(index)?;
        }
        let Some(mut open) = self.open[index].take() else { return Ok(()) };
        // A reject file without records has no bytes in any format, which is how all that read such files know it.
        if open.writer.is_none() && self.is_always_made && self.role == OutputRole::Data {
            let container = self.context.profile(index as u32).filter(|profile| profile.codec.is_container());
            open.writer =
                container.map(|profile| (profile.clone(), profile.record_writer(&open.path, &self.context.store)));
        }
        if let Some((profile, writer)) = &mut open.writer {
            open.closing.footer = RejectState::footer_of(profile);
            self.outputs.stream(open.records, &open.path, |out| writer.finish(out))?;
        }
        let Some(Sides { reasons, state }) = open.sides else { return Ok(()) };
        if !is_replayed {
            open.closing.digest = self.context.sources[self.context.files[index].source].known_digest(index);
        }
        self.outputs.put(state, &open.closing.bytes())?;
        if open.count == 0 && !is_replayed {
            self.outputs.withdraw(state);
        }
        if open.count == 0 && !self.is_always_made {
            self.outputs.withdraw(reasons);
            self.outputs.withdraw(open.records);
        }
        Ok(())
    }
}

fn profile_of(context: &StageContext, index: usize) -> Result<Arc<FileProfile>> {
    let unopened =
        || RunError::new(format!("a record of {} came before the file was opened", context.files[index].label));
    context.profile(index as u32).ok_or_else(unopened)
}

/// Returns as much of a record's entry as the record itself tells. `levels` are those of its source's record types.
#[inline]
fn entry_of(record: &Record, levels: &[u8]) -> StateEntry {
    StateEntry {
        source_line: record.line,
        level: levels.get(usize::from(record.kind)).copied().unwrap_or(0),
        hides_header: matches!(record.place, Placement::HidesHeader | Placement::QuotesHeader),
        follows_unknown: matches!(
            record.place,
            Placement::AfterUnknown | Placement::OrphanAfterUnknown | Placement::Unknown
        ),
        ..StateEntry::default()
    }
}
