//! Which groups are rejected as a whole: for their controls, a missing trailer, a count, or one bad part of a unit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::chunk::{RecordChunk, index_of_line};
use super::companion;
use super::decoded::DecodedChunk;
use super::record_types::{OnMismatch, RecordTypes};
use super::stack::{Breach, BreachKind, GroupEvents};
use super::totals::{Sums, agree};
use super::tree::{RecordType, SKIPPED};
use super::verdicts::{ChunkVerdicts, Verdict, Verdicts};
use crate::batch::{Chunk, Files, Placement, Record, RecordMark, RecordTypeId, Rejects, SourceFile, code};
use crate::diagnostic::{Result, RunError, counted, quoted, shown_reason};

/// The most mismatches in one file that get a warning of their own.
const MAX_WARNINGS: u64 = 10;
/// The longest control that a message quotes.
const MAX_QUOTED_FORMULA: usize = 80;

/// The groups that reach into other pieces of a file: the file itself, and the groups of the file's headers. A shard only
/// adds them up, and the merge validates them.
#[derive(Debug, Clone)]
pub struct SharedGroups {
    pub headers: Vec<Record>,
    /// The line of their first trailer, from which the merge reads on.
    pub until: u64,
}

/// Validates the groups of one file. Each chunk goes to [`add`](Self::add), in order, and then to
/// [`verdicts_on`](Self::verdicts_on) once the groups of its records have ended.
pub struct GroupValidator {
    types: Arc<RecordTypes>,
    files: Files,
    file: u32,
    /// Set where shards read a file in pieces.
    pub shared: Option<SharedGroups>,
    /// The running totals for each type of trailer.
    pub sums: Vec<Sums>,
    /// The verdicts on groups whose records are still waiting to be sent.
    pub verdicts: Verdicts,
    warnings: u64,
    pub has_records: bool,
}

impl GroupValidator {
    pub fn new(types: Arc<RecordTypes>, files: Files, file: u32) -> GroupValidator {
        GroupValidator {
            files,
            file,
            shared: None,
            sums: vec![Sums::default(); types.types.len()],
            verdicts: Verdicts::new(),
            warnings: 0,
            has_records: false,
            types,
        }
    }

    /// Whether the groups of a type of header are [`SharedGroups`]. `None` asks about the file.
    pub fn is_shared(&self, header: Option<RecordTypeId>) -> bool {
        let has = |shared: &SharedGroups, kind| shared.headers.iter().any(|record| record.kind == kind);
        self.shared.as_ref().is_some_and(|shared| header.is_none_or(|kind| has(shared, kind)))
    }

    fn file(&self) -> &SourceFile {
        &self.files[self.file as usize]
    }

    fn type_of(&self, record: &Record) -> Option<&RecordType> {
        self.types.hierarchy.types.get(usize::from(record.kind))
    }

    /// Validates the groups that end in a chunk, and appends the chunk's companions to `log` if there is one.
    pub fn add(
        &mut self,
        records: &RecordChunk,
        decoded: &DecodedChunk,
        events: &GroupEvents,
        is_last: bool,
        log: Option<&mut Vec<u8>>,
    ) -> Result {
        let mut mismatches = Vec::new();
        let mut failed = vec![false; records.chunk.records.len()];
        for kind in self.types.hierarchy.kinds() {
            self.check_controls(kind, records, decoded, &events.open, &mut failed, &mut mismatches)?;
        }
        // The records that came in place of a trailer, each with the line of the header whose group it cut short.
        let mut cutters = BTreeMap::new();
        for &Breach { header, kind } in &events.breaches {
            let header = records.chunk.record(header);
            match kind {
                _ if self.is_shared(Some(header.kind)) => {}
                // The rest of such a group has been delivered.
                BreachKind::Count { of, count }
                    if self.mark(header).is_context && count < self.types.hierarchy.get(of).min_count => {}
                BreachKind::Count { of, count } => {
                    let message = self.wrong_count_message("this record's group", of, count);
                    let hierarchy = &self.types.hierarchy;
                    // An acknowledgement of EDI names the segment, and finds it by this value.
                    let value = hierarchy.catch_all().map(|_| format!("{count} {}", hierarchy.get(of).name));
                    let verdict = Verdict::on(header.line, code::WRONG_COUNT, message);
                    self.add_verdict(header.line, Verdict { value: value.unwrap_or_default(), ..verdict });
                }
                BreachKind::NoTrailer { cut_by } => {
                    let (policy, verdict) =
                        self.missing_trailer(Some(header), cut_by.map(|index| records.chunk.record(index)));
                    if let Some(index) = cut_by
                        && policy == OnMismatch::Reject
                    {
                        cutters.insert(index, header.line);
                    }
                    mismatches.push((header.line, policy, verdict));
                }
            }
        }
        self.has_records |= records.new.clone().any(|index| records.chunk.record(index).kind != SKIPPED);
        if is_last
            && self.has_records
            && !events.has_ended
            && self.types.hierarchy.validates_groups(None)
            && !self.is_shared(None)
        {
            let (policy, verdict) = self.missing_trailer(None, None);
            mismatches.push((0, policy, verdict));
        }
        mismatches.sort_by_key(|(_, _, verdict)| verdict.line);
        for (group, policy, verdict) in mismatches {
            self.apply_policy(group, policy, verdict)?;
        }
        self.spread_faults(records, &decoded.rejects);
        if let Some(log) = log {
            companion::log_chunk(&self.types.hierarchy, records, &failed, &cutters, log);
        }
        if is_last { self.end(events) } else { Ok(()) }
    }

    fn mark(&self, record: &Record) -> RecordMark {
        self.file().excerpt.as_ref().map_or(RecordMark::default(), |excerpt| excerpt.mark(record.line))
    }

    fn policy(&self, trailer: RecordTypeId) -> OnMismatch {
        let is_accepted = self.file().excerpt.as_ref().is_some_and(|excerpt| excerpt.accepts_controls);
        if is_accepted { OnMismatch::Warn } else { self.types.get(trailer).on_mismatch }
    }

    fn add_verdict(&mut self, group: u64, verdict: Verdict) {
        self.verdicts.entry(group).or_default().push(verdict);
    }

    fn check_controls(
        &mut self,
        kind: RecordTypeId,
        records: &RecordChunk,
        decoded: &DecodedChunk,
        open_headers: &[u32],
        failed: &mut [bool],
        mismatches: &mut Vec<(u64, OnMismatch, Verdict)>,
    ) -> Result {
        let layout = self.types.get(kind);
        let trailers = decoded.records(kind);
        let Some(controls) = &layout.controls else { return Ok(()) };
        let is_header = controls.header == Some(kind);
        let shared = self.shared.as_ref().filter(|_| self.is_shared(controls.header));
        let until = shared.map_or(u64::MAX, |shared| shared.until);
        let computed = controls.compute(&mut self.sums[usize::from(kind)], records, decoded, until, open_headers)?;
        for &(_, row) in &trailers.unreadable {
            failed[trailers.indices[row as usize] as usize] = true;
        }
        for (check, (values, why_not)) in controls.checks.iter().zip(&computed.values) {
            let stated = &trailers.fields[check.field];
            let name = &layout.shape.specs[check.field].name;
            let agree = agree(stated, values);
            for (row, &trailer) in
                (0..).zip(&computed.trailers).filter(|&(_, &trailer)| !stated.is_null(trailer as usize))
            {
                let index = trailers.indices[trailer as usize];
                let record = records.chunk.record(index);
                let finding = match why_not.get(&row) {
                    // What stagerun computed for a reject file says nothing of the records once they are mended.
                    _ if self.mark(record).is_computed => continue,
                    // The rest of such a group has been delivered.
                    _ if is_header && self.mark(record).is_context => continue,
                    Some(why) => format!("which cannot be checked: {why}"),
                    None if agree(trailer, row) => continue,
                    None => {
                        let what = if check.formula.text.len() <= MAX_QUOTED_FORMULA {
                            &check.formula.text
                        } else {
                            "the computed value"
                        };
                        format!("but {what} is {}", quoted(&values.plain(row as usize)))
                    }
                };
                let value = stated.plain(trailer as usize);
                let verdict = Verdict::on(
                    record.line,
                    code::CONTROL_MISMATCH,
                    format!("{name} is stated as {}, {finding}", quoted(&value)),
                );
                let verdict =
                    Verdict { field: name.clone(), value: String::from_utf8_lossy(&value).into_owned(), ..verdict };
                failed[index as usize] |= self.policy(kind) != OnMismatch::Warn;
                let group = if is_header { record.line } else { records.chunk.parent_line(record) };
                mismatches.push((group, self.policy(kind), verdict));
            }
        }
        Ok(())
    }

    fn missing_trailer(&self, header: Option<&Record>, cut_by: Option<&Record>) -> (OnMismatch, Verdict) {
        let hierarchy = &self.types.hierarchy;
        let closes = |kind: &RecordTypeId| {
            hierarchy.get(*kind).is_trailer && hierarchy.get(*kind).parent == header.map(|header| header.kind)
        };
        let trailer = hierarchy.kinds().find(closes).unwrap_or_default();
        let message = format!(
            "{} has no {} record at its end, {}",
            if header.is_some() { "this record's group" } else { "the file" },
            hierarchy.get(trailer).label(),
            cut_by.map_or("so the file may be cut short".to_owned(), |record| format!(
                "which is before line {}",
                self.file().source_line(record.line)
            ))
        );
        (self.policy(trailer), Verdict::on(header.map_or(0, |header| header.line), code::MISSING_TRAILER, message))
    }

    fn wrong_count_message(&self, whole: &str, kind: RecordTypeId, count: u64) -> String {
        let record_type = self.types.hierarchy.get(kind);
        let limit = match record_type.max_count {
            Some(max) if count > max => format!("may have at most {max}"),
            _ => format!("needs at least {}", record_type.min_count),
        };
        format!("{whole} has {}, and {limit}", counted(count, &format!("{} record", record_type.label())))
    }

    fn apply_policy(&mut self, group: u64, policy: OnMismatch, verdict: Verdict) -> Result {
        let place = || {
            if verdict.line > 0 {
                format!("{} line {}", self.file().label, self.file().source_line(verdict.line))
            } else {
                self.file().label.clone()
            }
        };
        let described = || format!("{}: {}", place(), shown_reason(&verdict.message, &verdict.code, &verdict.field));
        match policy {
            OnMismatch::Reject => self.add_verdict(group, verdict),
            OnMismatch::Fail => return Err(RunError::of_row(described())),
            OnMismatch::Warn if self.warnings < MAX_WARNINGS => tracing::warn!("{}", described()),
            OnMismatch::Warn => {}
        }
        self.warnings += u64::from(policy == OnMismatch::Warn);
        Ok(())
    }

    /// A faulty trailer takes its group with it, and so does any faulty part of a unit, such as a rejected group.
    fn spread_faults(&mut self, records: &RecordChunk, rejects: &Rejects) {
        let mut faulty: Vec<u32> = rejects.rows().filter(|index| records.new.contains(index)).collect();
        faulty.sort_unstable();
        for index in faulty {
            let record = records.chunk.record(index);
            let is_closing = self.type_of(record).is_some_and(|record_type| record_type.is_trailer)
                && record.place == Placement::Sound;
            let group = self.unit_of(records, index).or(is_closing.then(|| records.chunk.parent_line(record)));
            if let Some(group) = group {
                self.blame(group, record.line);
            }
        }
        let first = records.in_order().next().map_or(u64::MAX, |index| records.chunk.record(index).line);
        let unit_with_cause = |(&group, verdicts): (&u64, &Vec<Verdict>)| {
            Some((self.unit_of(records, records.index_of(group)?)?, verdicts.iter().map(|verdict| verdict.line).min()?))
        };
        let broken: Vec<(u64, u64)> = self.verdicts.range(first..).filter_map(unit_with_cause).collect();
        for (unit, line) in broken {
            self.blame(unit, line);
        }
    }

    /// Rejects a group for a record that has a reason of its own. Messages name a group's first faulty line, which must
    /// not depend on where chunks end.
    fn blame(&mut self, group: u64, line: u64) {
        let verdicts = self.verdicts.entry(group).or_default();
        if verdicts.iter().all(|verdict| verdict.line > line) {
            verdicts.push(Verdict::on(line, "", String::new()));
        }
    }

    /// The line of the outermost header above a record whose group is one unit.
    fn unit_of(&self, records: &RecordChunk, index: u32) -> Option<u64> {
        let above = records.chunk.lineage(index).skip(1).map(|above| records.chunk.record(above));
        above
            .filter(|header| self.type_of(header).is_some_and(|record_type| record_type.is_whole))
            .last()
            .map(|header| header.line)
    }

    /// Checks the counts of the types that have no parent. They have no group to reject, so a wrong count fails the
    /// run.
    fn end(&self, events: &GroupEvents) -> Result {
        if self.warnings > MAX_WARNINGS {
            tracing::warn!("{}: {} in all", self.file().label, counted(self.warnings, "such warning"));
        }
        if self.file().excerpt.is_some() || self.is_shared(None) {
            return Ok(());
        }
        let hierarchy = &self.types.hierarchy;
        for kind in hierarchy.kinds().filter(|&kind| hierarchy.get(kind).parent.is_none()) {
            let count = events.counts[usize::from(kind)];
            if !hierarchy.get(kind).allows_count(count) {
                return Err(RunError::new(self.wrong_count_message(&self.file().label, kind, count)));
            }
        }
        Ok(())
    }

    /// Returns the verdicts on the groups of a chunk. Chunks must come in order.
    pub fn verdicts_on(&mut self, chunk: &Chunk, new: &Range<u32>) -> ChunkVerdicts {
        let mut verdicts = Verdicts::new();
        if let Some(last) = new.clone().last().map(|index| chunk.record(index).line) {
            // A header that this chunk lacks is in no later one.
            self.verdicts.retain(|&group, _| group == 0 || group > last || index_of_line(chunk, new, group).is_some());
            verdicts.extend(self.verdicts.range(..=last).map(|(&group, verdicts)| (group, verdicts.clone())));
        }
        ChunkVerdicts { verdicts, files: self.files.clone(), file: self.file }
    }
}
