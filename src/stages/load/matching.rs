//! Matches the keys of replayed rows with the [marks](super::marks) of other loads, in bounded memory.
//!
//! Rows and marks are sorted together by hash, with the marks first. One pass then gives the verdicts, which are sorted
//! back into the order of the rows.

use std::sync::Arc;

use super::log::{Comparison, Effect, LoggedLoad};
use super::marks::{self, Place};
use super::target::LoadTarget;
use crate::batch::{Batch, Column, varint};
use crate::database::receipts::{Entry, Kind, Receipts};
use crate::diagnostic::Result;
use crate::interrupt;
use crate::store::{Sorted, Sorter, Store};

/// The size of the filter that keeps most marks, which match no row, out of the sort.
const FILTER_BITS: u64 = 1 << 23;
/// A sort key is the position of an effect, a hash, and one of these.
const MARK: u8 = 0;
const ROW: u8 = 1;

pub enum Verdict {
    Superseded(String),
    /// The row's own night, or an earlier replay of it, has deleted the older rows in its scope.
    AlreadyReplaced,
}

pub struct Matcher {
    /// Each effect that goes by keys, with the positions of its columns.
    effects: Vec<(Effect, Vec<usize>)>,
    own_effect: Effect,
    filter: Vec<u64>,
    sorter: Sorter,
    rows: u64,
}

/// The latest place from which a key was written.
struct Latest {
    night: u64,
    file: String,
    line: u64,
    /// The position of the load that wrote it.
    load: usize,
}

impl Latest {
    fn place(&self) -> Place<'_> {
        Place { night: self.night, file: &self.file, line: self.line }
    }
}

/// A replayed row, by its position among all of them.
struct Row<'a> {
    number: u64,
    place: Place<'a>,
}

fn sort_key(effect: usize, hash: u64, kind: u8) -> Vec<u8> {
    [&(effect as u32).to_be_bytes()[..], &hash.to_be_bytes(), &[kind]].concat()
}

fn filter_bit(hash: u64) -> (usize, u64) {
    ((hash % FILTER_BITS / 64) as usize, 1 << (hash % 64))
}

fn numbers(values: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.iter().for_each(|&value| varint::put(&mut bytes, value));
    bytes
}

impl Matcher {
    pub fn new<'a>(
        store: &Arc<Store>,
        own_effect: &'a Effect,
        logged: impl Iterator<Item = &'a Effect>,
        columns: &[String],
    ) -> Matcher {
        let mut effects: Vec<(Effect, Vec<usize>)> = Vec::new();
        for effect in logged.chain([own_effect]) {
            if effects.iter().all(|(known, _)| known != effect) {
                effects.extend(effect.columns(columns).map(|positions| (effect.clone(), positions)));
            }
        }
        let filter = vec![0; (FILTER_BITS / 64) as usize];
        Matcher { effects, own_effect: own_effect.clone(), filter, sorter: Sorter::new(store), rows: 0 }
    }

    pub fn has_keys(&self) -> bool {
        !self.effects.is_empty()
    }

    pub fn add_rows(
        &mut self,
        receipts: &mut Receipts<'_>,
        comparison: &Comparison,
        batch: &Batch,
        columns: &[Arc<Column>],
    ) -> Result {
        let mut lookup = receipts.lookup();
        for (position, (effect, key_columns)) in self.effects.iter().enumerate() {
            let is_exact = lookup.is_exact(key_columns);
            let keys = lookup.keys(key_columns, columns, &batch.rows, !is_exact);
            let stored = if is_exact { vec![None; keys.len()] } else { lookup.stored_hashes(key_columns, &keys)? };
            for (key, stored) in keys.iter().zip(stored) {
                let record = batch.record(key.row as usize);
                let number = self.rows + batch.rows.partition_point(|&row| row < key.row) as u64;
                // The rows of a key are met as they are loaded. Those of a scope are met latest night first, since a
                // later night replaces an earlier one's rows in any order.
                let order = if matches!(effect, Effect::Upsert(_)) {
                    number
                } else {
                    !comparison.night_of(record.file as usize)
                };
                let payload = numbers(&[number, record.file.into(), batch.chunk.source_line(record)]);
                for hash in key.hashes(stored) {
                    let (word, bit) = filter_bit(hash);
                    self.filter[word] |= bit;
                    self.sorter.push(&[&sort_key(position, hash, ROW)[..], &order.to_be_bytes()].concat(), &payload)?;
                }
            }
        }
        self.rows += batch.rows.len() as u64;
        Ok(())
    }

    pub fn add_marks(&mut self, receipts: &mut Receipts<'_>, loads: &[(Entry, LoggedLoad)]) -> Result {
        for (load_position, (entry, load)) in loads.iter().enumerate().filter(|_| self.rows > 0) {
            let Some(position) = self.effects.iter().position(|(effect, _)| *effect == load.effect) else { continue };
            let mut count = 0;
            receipts.for_each(&Kind::Marks.all().with_id(&entry.id), |block| {
                interrupt::check()?;
                count += 1;
                marks::read(&block, |hash, place| {
                    let (word, bit) = filter_bit(hash);
                    if self.filter[word] & bit == 0 {
                        return Ok(());
                    }
                    let mut payload = numbers(&[place.night, place.line, load_position as u64]);
                    payload.extend_from_slice(place.file.as_bytes());
                    self.sorter.push(&sort_key(position, hash, MARK), &payload)
                })
            })?;
            if count != load.mark_entries {
                return Err(entry.damaged("some of its keys are missing"));
            }
        }
        Ok(())
    }

    pub fn verdicts(
        &mut self,
        target: &LoadTarget,
        comparison: &Comparison,
        loads: &[(Entry, LoggedLoad)],
    ) -> Result<Verdicts> {
        let files = &target.context.files;
        let mut verdicts = Sorter::new(&target.context.store);
        let mut sorted = self.sorter.finish()?;
        let mut group = [0; 12];
        let mut latest: Option<Latest> = None;
        // The latest night among the replay's own rows that have been met with this key.
        let mut latest_replayed = 0;
        while let Some((key, mut payload)) = sorted.peek()
            && let Some((effect_and_hash, [kind, ..])) = key.split_first_chunk()
        {
            interrupt::check()?;
            if std::mem::replace(&mut group, *effect_and_hash) != group {
                latest = None;
                latest_replayed = 0;
            }
            let [first, second, third] = [(); 3].map(|()| varint::take(&mut payload));
            if *kind == MARK {
                let file = String::from_utf8_lossy(payload).into_owned();
                let mark = Latest { night: first, file, line: second, load: third as usize };
                latest = latest.filter(|latest| latest.place() > mark.place()).or(Some(mark));
            } else {
                let file = files.get(second as usize).map_or("", |file| &file.label);
                let row = Row {
                    number: first,
                    place: Place { night: comparison.night_of(second as usize), file, line: third },
                };
                let effect = &self.effects[u32::from_be_bytes([group[0], group[1], group[2], group[3]]) as usize].0;
                let verdict = self.verdict(effect, &row, latest.as_ref(), latest_replayed, loads);
                if *effect == self.own_effect {
                    latest_replayed = latest_replayed.max(row.place.night);
                }
                match verdict {
                    Some(Verdict::Superseded(why)) => verdicts.push(&row.number.to_be_bytes(), why.as_bytes())?,
                    Some(Verdict::AlreadyReplaced) => verdicts.push(&row.number.to_be_bytes(), b"")?,
                    None => {}
                }
            }
            sorted.advance()?;
        }
        Ok(Verdicts { sorted: verdicts.finish()?, next_number: 0 })
    }

    fn verdict(
        &self,
        effect: &Effect,
        row: &Row<'_>,
        latest: Option<&Latest>,
        latest_replayed: u64,
        loads: &[(Entry, LoggedLoad)],
    ) -> Option<Verdict> {
        let is_upsert = matches!(effect, Effect::Upsert(_));
        let why = match latest.map(|latest| (latest, &loads[latest.load].1)) {
            Some((latest, load)) if is_upsert && latest.place() > row.place => {
                let source =
                    if latest.line > 0 { format!("line {} of {}", latest.line, latest.file) } else { load.job.clone() };
                format!("{source} came later, and wrote or deleted the same key at {}", load.time)
            }
            Some((latest, load)) if !is_upsert && latest.night > row.place.night => {
                format!("a later run of {} replaced this row's scope at {}", load.job, load.time)
            }
            _ if latest_replayed > row.place.night => {
                format!(
                    "this replay also has a later run's record with the same {}",
                    if is_upsert { "key" } else { "scope" }
                )
            }
            Some((latest, _)) if *effect == self.own_effect && latest.night == row.place.night => {
                return Some(Verdict::AlreadyReplaced);
            }
            _ => return None,
        };
        Some(Verdict::Superseded(why))
    }
}

/// The verdicts in the order of the rows. A payload is why the row is superseded, or else is empty.
pub struct Verdicts {
    sorted: Sorted,
    next_number: u64,
}

impl Verdicts {
    /// Returns the verdict on the next row, or `None` if no mark bears on it.
    pub fn next_row(&mut self) -> Result<Option<Verdict>> {
        let mut verdict = None;
        while let Some((_, why)) = self.sorted.peek().filter(|(key, _)| *key == self.next_number.to_be_bytes()) {
            if !why.is_empty() {
                verdict = Some(Verdict::Superseded(String::from_utf8_lossy(why).into_owned()));
            }
            verdict.get_or_insert(Verdict::AlreadyReplaced);
            self.sorted.advance()?;
        }
        self.next_number += 1;
        Ok(verdict)
    }
}
