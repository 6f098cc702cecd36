//! Rejects the rows of a lookup or a join whose matches were rejected.
//!
//! ```text
//! invoices   payments      how = "anti"
//! no         no  paid                       no
//! 1       +  1   oops           →           2
//! 2                                         rejected: 1
//! ```
//!
//! Invoice 1 is neither paid nor unpaid until its payment has been mended. It is then replayed like any other reject.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::{KeyReader, Loss, RowTally, StageContext};
use crate::batch::{Batch, Column, Field, Rejects, code};
use crate::diagnostic::{Result, RunError, quoted};
use crate::io::ContentHash;
use crate::store::{PagedHashSet, Pager, put_ordered};

/// What a stage makes of the matches of a row.
#[derive(Debug, Clone, Copy)]
pub struct Matching {
    pub matches: Matches,
    /// Whether a row without a match is kept or dropped, rather than taken for a fault.
    pub accepts_none: bool,
    /// Whether the result depends on other values of a match than its key.
    pub uses_values: bool,
    /// The port by which the rows of the reference leave if nothing has matched them.
    pub unmatched_port: Option<usize>,
}

/// Which of a row's matches a stage needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matches {
    /// One match settles the result.
    Any,
    /// Each match gives a row.
    Each,
    /// One is chosen among them, such as the last.
    Best,
}

impl Matching {
    /// Whether a reject on a link can change the result of a row that has a match.
    pub fn needs_all(&self, loss: &Loss) -> bool {
        self.matches != Matches::Any || self.minds_merge(loss)
    }

    /// Whether it matters which rows a match was made of, or chosen among.
    fn minds_merge(&self, Loss { effect, .. }: &Loss) -> bool {
        effect.is_merged && (self.uses_values || effect.alters_rows || effect.is_filtered_after_merge)
    }
}

/// The keys that were rejected on their way to one link of a stage.
pub struct RejectedMatches {
    matching: Matching,
    ignores_case: bool,
    /// Whether the link is the stage's last input, whose rows a replay takes from its rejects.
    is_of_input: bool,
    /// This has a reader at the position of each of the stage's losses that is above the link.
    readers: Vec<Option<KeyReader>>,
    /// The names of the key's columns in the rows that look for matches.
    key_names: Vec<String>,
    context: StageContext,
    has_any: AtomicBool,
    pager: Pager,
    keys: Mutex<Keys>,
    /// The rejected rows whose keys could not be read, and which may therefore match any row.
    unread: RowTally,
    /// Those of them for want of which a row that has a match could get wrong values.
    unread_rivals: RowTally,
}

struct Keys {
    all: PagedHashSet,
    /// The keys whose other rows do not settle the result.
    incomplete: PagedHashSet,
}

/// What the rejected keys mean for the rows of one batch.
pub struct Doubts<'a> {
    matches: &'a RejectedMatches,
    keys: &'a [Arc<Column>],
    by_position: Vec<Doubt>,
    pub rejects: Rejects,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    None,
    /// A rejected row whose key is not known may be the row's only match.
    Unread,
    /// A rejected row has the key, which matters only if no other has.
    IfUnmatched,
    Always,
}

impl RejectedMatches {
    /// `keys` are the key's columns in the link, with the types in which they are compared. `is_of_input` chooses the
    /// stage's last input rather than its first.
    pub fn new(
        matching: Matching,
        keys: &[Field],
        key_names: Vec<String>,
        is_of_input: bool,
        context: &StageContext,
    ) -> RejectedMatches {
        let reader = |loss: &Loss| (loss.is_of_input == is_of_input).then(|| KeyReader::new(keys, loss, context));
        let pager = Pager::new(&context.store);
        RejectedMatches {
            matching,
            ignores_case: false,
            is_of_input,
            readers: context.losses.iter().map(reader).collect(),
            key_names,
            context: context.clone(),
            has_any: AtomicBool::new(false),
            keys: Mutex::new(Keys { all: PagedHashSet::new(&pager), incomplete: PagedHashSet::new(&pager) }),
            pager,
            unread: RowTally::default(),
            unread_rivals: RowTally::default(),
        }
    }

    pub fn ignoring_case(self, ignores_case: bool) -> RejectedMatches {
        RejectedMatches { ignores_case, ..self }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Relaxed)
    }

    /// Takes the rejects of the stage's loss at `position`, if that is above the link.
    pub fn add_rejects(&self, position: usize, rejected: &Batch) {
        let Some(Some(reader)) = self.readers.get(position) else { return };
        let rejected = &reader.without_other_types(rejected, &self.context);
        let keys = reader.read(rejected, &self.context);
        self.add_keys(&keys.read.columns, &keys.read.rows, self.matching.needs_all(&reader.loss));
        let unread = Batch::rows_except(&keys.unread, &keys.keyless);
        self.unread.add(rejected, &unread);
        if self.matching.matches == Matches::Best || self.matching.minds_merge(&reader.loss) {
            self.unread_rivals.add(rejected, &unread);
        }
    }

    /// Takes rows that have come down the link itself, and belong to rejected units.
    pub fn add_stopped(&self, keys: &[Arc<Column>], rows: &[u32]) {
        if self.readers.iter().any(Option::is_some) {
            self.add_keys(keys, &Column::rows_without_null(keys, rows), self.matching.matches != Matches::Any);
        }
    }

    fn add_keys(&self, keys: &[Arc<Column>], rows: &[u32], is_incomplete: bool) {
        self.has_any.store(true, Relaxed);
        let hashes = self.hashes(keys, rows);
        let mut known = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        for hash in hashes {
            known.all.insert(hash);
            if is_incomplete {
                known.incomplete.insert(hash);
            }
        }
    }

    fn hashes(&self, keys: &[Arc<Column>], rows: &[u32]) -> Vec<u64> {
        let mut bytes = Vec::new();
        let hash = |&row: &u32| {
            bytes.clear();
            for key in keys {
                match key.text().filter(|_| self.ignores_case) {
                    Some(text) => {
                        let folded = String::from_utf8_lossy(text.get(row as usize)).to_uppercase().to_lowercase();
                        bytes.extend(folded.bytes().chain([0]));
                    }
                    None => put_ordered(key.get(row as usize), &mut bytes),
                }
            }
            ContentHash::of(&bytes).short()
        };
        rows.iter().map(hash).collect()
    }

    /// Compares the keys of some `rows`, which have no null, with the rejected ones. It is called once the link's losses
    /// have ended.
    pub fn doubts<'a>(&'a self, keys: &'a [Arc<Column>], rows: &[u32]) -> Result<Doubts<'a>> {
        let name = &self.context.name;
        let mut doubts = Doubts { matches: self, keys, by_position: Vec::new(), rejects: Rejects::new(name) };
        let Some(&last) = rows.last().filter(|_| !self.is_empty()) else { return Ok(doubts) };
        if let Some(place) = self.unread_rivals.first() {
            return Err(RunError::of_row(format!(
                "{place} was rejected, and `{name}` cannot tell its key, so any row could get wrong values without it; \
                 mend or remove that record, and run the job again"
            )));
        }
        doubts.by_position.resize(last as usize + 1, Doubt::None);
        let hashes = self.hashes(keys, rows);
        let known = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        for (&row, hash) in rows.iter().zip(hashes) {
            doubts.by_position[row as usize] = match known.all.contains(hash) {
                true if known.incomplete.contains(hash) => Doubt::Always,
                true => Doubt::IfUnmatched,
                false if self.unread.count() > 0 => Doubt::Unread,
                false => Doubt::None,
            };
        }
        self.pager.check().map(|()| doubts)
    }
}

impl Doubts<'_> {
    /// Rejects a row if its result depends on a rejected one, and returns whether it did.
    #[inline]
    pub fn rejects_row(&mut self, row: u32, has_match: bool) -> bool {
        let doubt = self.by_position.get(row as usize).copied().unwrap_or(Doubt::None);
        let is_rejected = match doubt {
            Doubt::None => false,
            _ if has_match => doubt == Doubt::Always,
            _ => self.matches.matching.accepts_none,
        };
        if is_rejected {
            self.reject(row, doubt);
        }
        is_rejected
    }

    #[cold]
    fn reject(&mut self, row: u32, doubt: Doubt) {
        let RejectedMatches { key_names, unread, is_of_input, .. } = self.matches;
        let field = key_names.join(", ");
        let value = self.keys.iter().map(|key| key.plain(row as usize)).collect::<Vec<_>>().join(&b", "[..]);
        let cause = match unread.first().filter(|_| doubt == Doubt::Unread) {
            Some(place) => format!("{place} was rejected, and may be this row's match"),
            None => format!("a record that matches {field} {} was rejected", quoted(&value)),
        };
        let advice = if *is_of_input {
            "mend and replay that one, and discard this one if they match"
        } else {
            "mend that one in its source"
        };
        self.rejects.add(row, code::MATCH_REJECTED, &field, &value, &format!("{cause}; {advice}"));
    }
}
