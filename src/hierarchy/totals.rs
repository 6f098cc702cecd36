//! Computes control totals. The same code checks a trailer that is read, and fills in one that is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::chunk::RecordChunk;
use super::controls::{Check, Controls, Total};
use super::decoded::DecodedChunk;
use super::record_types::RecordLayout;
use super::tree::SKIPPED;
use crate::batch::{Batch, Column, ColumnRef, Decimal, NO_PARENT, Rejects, Type, Value};
use crate::diagnostic::Result;
use crate::expr::Accumulator;

const NO_GROUP: u32 = u32::MAX;

/// What the records of the group that is open have added up to.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sums {
    /// The line of the group's header, or 0 for the file.
    group: u64,
    lines: i64,
    totals: Vec<Sum>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Sum {
    accumulator: Accumulator,
    /// The first line with a value that could not be read or computed.
    spoilt_by: Option<u64>,
}

/// What the records of one chunk add up to, for each of its groups of one type.
pub struct ChunkSums {
    /// The line of each group's header.
    header_lines: Vec<u64>,
    line_counts: Vec<i64>,
    /// The totals of each group, one after another.
    sums: Vec<Sum>,
    /// For each record, the position of its group.
    group_of: Vec<u32>,
}

impl DecodedChunk {
    /// Adds up the chunk for those controls that do not depend on the order of additions, which any thread can do.
    pub fn add_up_controls(&mut self, records: &RecordChunk) -> Result {
        let add_up = |layout: &RecordLayout| {
            let controls = layout.controls.as_ref().filter(|controls| controls.is_mergeable());
            controls.map(|controls| controls.add_up(&Sums::default(), records, self, u64::MAX)).transpose()
        };
        self.sums = self.types.types.iter().map(add_up).collect::<Result<_>>()?;
        Ok(())
    }
}

/// What a chunk's trailers of one type should say.
pub struct Computed {
    /// The positions of the trailers among the chunk's records of their type.
    pub trailers: Vec<u32>,
    /// For each check, a value for each trailer, and why some have none.
    pub values: Vec<(Arc<Column>, BTreeMap<u32, String>)>,
}

impl Controls {
    /// Adds what the next records of the same group gave.
    pub fn join(&self, sums: &mut Sums, later: &Sums) {
        sums.totals.resize(self.totals.len(), Sum::default());
        sums.group = sums.group.max(later.group);
        sums.lines += later.lines;
        for ((total, sum), more) in self.totals.iter().zip(&mut sums.totals).zip(&later.totals) {
            total.aggregate.join(&mut sum.accumulator, &more.accumulator);
            sum.spoilt_by = sum.spoilt_by.into_iter().chain(more.spoilt_by).min();
        }
    }

    /// Adds the records of a chunk that stand above the line `until` to the sums of the group that is `open`.
    fn add_up(&self, open: &Sums, records: &RecordChunk, decoded: &DecodedChunk, until: u64) -> Result<ChunkSums> {
        let table = &records.chunk.records[..];
        let lines: Vec<u64> = self.header.map_or(vec![0], |header| {
            decoded.records(header).indices.iter().map(|&index| table[index as usize].line).collect()
        });
        let width = self.totals.len();
        let mut line_counts = vec![0; lines.len()];
        let mut sums = vec![Sum::default(); lines.len() * width];
        if let Some(group) = lines.iter().position(|&line| line == open.group).filter(|_| open.totals.len() == width) {
            line_counts[group] = open.lines;
            sums[group * width..][..width].clone_from_slice(&open.totals);
        }
        let mut group_of = self.groups(records, decoded);
        for index in records.new.clone().rev().take_while(|&index| table[index as usize].line >= until) {
            group_of[index as usize] = NO_GROUP;
        }
        if self.checks.iter().any(|check| self.uses(check, self.lines_at)) {
            for index in records.new.clone().filter(|&index| group_of[index as usize] != NO_GROUP) {
                line_counts[group_of[index as usize] as usize] += records.decoder.line_count(index) as i64;
            }
        }
        for (number, total) in self.totals.iter().enumerate() {
            total.add_up(decoded, &mut sums, |index| {
                Some(group_of[index as usize])
                    .filter(|&group| group != NO_GROUP)
                    .map(|group| group as usize * width + number)
            })?;
        }
        Ok(ChunkSums { header_lines: lines, line_counts, sums, group_of })
    }

    /// Computes the controls of the groups that end in a chunk, from its records above the line `until`. `open` holds
    /// the sums of the group that earlier chunks left open, and is updated for the next chunk. `open_headers` are those
    /// whose groups go on there.
    pub fn compute(
        &self,
        open: &mut Sums,
        records: &RecordChunk,
        decoded: &DecodedChunk,
        until: u64,
        open_headers: &[u32],
    ) -> Result<Computed> {
        let table = &records.chunk.records[..];
        let width = self.totals.len();
        let added_ahead = decoded.sums.get(usize::from(self.trailer)).and_then(Option::as_ref);
        let ChunkSums { header_lines: lines, line_counts, sums, group_of } = match added_ahead {
            Some(added) => added,
            None => &self.add_up(open, records, decoded, until)?,
        };
        let mut line_counts = line_counts.clone();
        let mut sums = sums.clone();
        if let Some(group) = lines.iter().position(|&line| line == open.group).filter(|_| added_ahead.is_some()) {
            let totals = &mut sums[group * width..][..width];
            self.join(open, &Sums { group: open.group, lines: line_counts[group], totals: totals.to_vec() });
            line_counts[group] = open.lines;
            totals.clone_from_slice(&open.totals);
        }
        if let Some((last, &group)) = lines.iter().enumerate().max_by_key(|&(_, line)| line) {
            *open = Sums { group, lines: line_counts[last], totals: sums[last * width..][..width].to_vec() };
        }

        let indices = &decoded.records(self.trailer).indices;
        let is_closing = |row: u32| {
            let record = &table[indices[row as usize] as usize];
            let closes = self.header == table.get(record.parent as usize).map(|header| header.kind);
            closes && !record.place.is_orphan() && group_of[indices[row as usize] as usize] != NO_GROUP
        };
        let has_ended = |&row: &u32| {
            let index = indices[row as usize];
            !open_headers.contains(&index) && !table[index as usize].place.is_orphan()
        };
        let trailers = if self.header == Some(self.trailer) {
            (0..indices.len() as u32).filter(has_ended).collect()
        } else {
            Batch::rows_where(&decoded.new_rows(self.trailer), is_closing)
        };
        let groups: Vec<u32> = trailers.iter().map(|&row| group_of[indices[row as usize] as usize]).collect();
        let mut batch = match self.header.filter(|_| !groups.is_empty()) {
            Some(header) => decoded.by_record(header, Vec::new()).take(&groups),
            None => Batch::computed(&records.chunk.files, groups.len()),
        };
        let counts = groups.iter().map(|&group| line_counts[group as usize]).collect();
        batch.put_column(self.lines_at, Arc::new(Column::from_ints(Type::Int, counts)));
        let sum_of = |row: u32, number: usize| &sums[groups[row as usize] as usize * width + number];
        for (number, total) in self.totals.iter().enumerate() {
            let mut column = Column::blank(total.aggregate.kind, 0);
            for &row in &batch.rows {
                column.push(total.result(sum_of(row, number)));
            }
            batch.put_column(total.position, Arc::new(column));
        }
        let values =
            self.checks.iter().filter(|_| !groups.is_empty()).map(|check| self.evaluate(check, &batch, &sum_of));
        Ok(Computed { trailers, values: values.collect::<Result<_>>()? })
    }

    /// For each record, the position of its header among those of that type. A group ends with its trailer.
    fn groups(&self, records: &RecordChunk, decoded: &DecodedChunk) -> Vec<u32> {
        let table = &records.chunk.records[..];
        let mut group_of = vec![NO_GROUP; table.len()];
        // A record without a parent belongs to the file, which is a group only for the file's trailer.
        let mut outside = if self.header.is_none() { 0 } else { NO_GROUP };
        if let Some(header) = self.header {
            for (position, &index) in (0..).zip(decoded.records(header).indices.iter()) {
                group_of[index as usize] = position;
            }
        }
        let mut ended = NO_PARENT;
        for index in records.in_order().map(|index| index as usize).filter(|&index| table[index].kind != SKIPPED) {
            let record = &table[index];
            if Some(record.kind) != self.header && (record.parent != ended || ended == NO_PARENT) {
                group_of[index] = group_of.get(record.parent as usize).copied().unwrap_or(outside);
            }
            if record.kind == self.trailer && self.header == table.get(record.parent as usize).map(|header| header.kind)
            {
                ended = record.parent;
                outside = NO_GROUP;
            }
        }
        group_of
    }

    fn uses(&self, check: &Check, position: usize) -> bool {
        check.formula.columns().any(|(column, _)| column == ColumnRef::Data(position))
    }

    fn evaluate<'s>(
        &self,
        check: &Check,
        batch: &Batch,
        sum_of: &dyn Fn(u32, usize) -> &'s Sum,
    ) -> Result<(Arc<Column>, BTreeMap<u32, String>)> {
        let mut errors = Rejects::new("");
        let mut why_not = BTreeMap::new();
        let values = check.formula.column(batch, "", &mut errors)?;
        let used: Vec<usize> =
            (0..self.totals.len()).filter(|&number| self.uses(check, self.totals[number].position)).collect();
        for &row in &batch.rows {
            if let Some(line) = used.iter().filter_map(|&number| sum_of(row, number).spoilt_by).min() {
                why_not.insert(row, format!("a value on line {line} is unreadable"));
            } else if errors.has(row) || values.is_null(row as usize) {
                why_not
                    .insert(row, errors.message(row).unwrap_or_else(|| format!("{} has no value", check.formula.text)));
            }
        }
        Ok((values, why_not))
    }
}

impl Total {
    /// Adds every record of the type, rejected or not. `slot_of` gives the position in `sums` for a record's group.
    fn add_up(&self, decoded: &DecodedChunk, sums: &mut [Sum], slot_of: impl Fn(u32) -> Option<usize>) -> Result {
        let records = decoded.records(self.over);
        let rows = decoded.new_rows(self.over);
        let mut errors = Rejects::new("");
        let is_new = |row: u32| rows.binary_search(&row).is_ok();
        let unreadable = records.unreadable.iter().filter(|&&(field, row)| self.fields.contains(&field) && is_new(row));
        let unreadable: Vec<u32> = unreadable.map(|&(_, row)| records.indices[row as usize]).collect();
        let batch = match (self.by_value, self.reads_inherited) {
            (true, _) => decoded.by_value(self.over, rows),
            (false, true) => decoded.by_record(self.over, rows),
            (false, false) => decoded.without_inheritance(self.over, rows),
        };
        let contribution = self.aggregate.contribution(&batch, &mut errors)?;
        let slot_of_row = |row: u32| slot_of(batch.origins[row as usize]);
        for rows in contribution.rows.chunk_by(|&a, &b| slot_of_row(a) == slot_of_row(b)) {
            if let Some(slot) = slot_of_row(rows[0]) {
                self.aggregate.add_rows(&mut sums[slot].accumulator, &contribution.values, rows);
            }
        }
        for index in unreadable.into_iter().chain(errors.rows().map(|row| batch.origins[row as usize])) {
            if let Some(slot) = slot_of(index) {
                let line = batch.chunk.source_line(batch.chunk.record(index));
                sums[slot].spoilt_by = Some(sums[slot].spoilt_by.map_or(line, |other| other.min(line)));
            }
        }
        Ok(())
    }

    /// The value of the total. Unlike in SQL, a sum of no values is 0. A sum that overflows is null.
    fn result<'a>(&self, sum: &'a Sum) -> Value<'a> {
        match (self.aggregate.result(&sum.accumulator), self.aggregate.kind) {
            (Ok(Value::Null), Type::Int) if self.aggregate.is_sum() => Value::Int(0),
            (Ok(Value::Null), Type::Float) if self.aggregate.is_sum() => Value::Float(0.0),
            (Ok(Value::Null), Type::Decimal(scale)) if self.aggregate.is_sum() => {
                Decimal::new(0, scale.unwrap_or(0)).map_or(Value::Null, Value::Decimal)
            }
            (result, _) => result.unwrap_or(Value::Null),
        }
    }
}

/// Returns a test of whether a trailer's field has the computed value. A null field always agrees.
pub fn agree(stated: &Arc<Column>, computed: &Arc<Column>) -> impl Fn(u32, u32) -> bool {
    let kind = stated.kind.common(computed.kind).unwrap_or(stated.kind);
    let widen = |column: &Arc<Column>| if kind.is_text() { column.clone() } else { column.widen(kind, &[]) };
    let stated = widen(stated);
    let computed = widen(computed);
    move |trailer, row| stated.is_null(trailer as usize) || stated.get(trailer as usize) == computed.get(row as usize)
}
