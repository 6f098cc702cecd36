//! Decides for each record whether its row has been delivered.

use ahash::AHashSet;

use super::Comparison;
use super::join::{Positions, among};
use super::pairing::Pairing;
use super::side::{Side, Signature};
use crate::rejects::StateEntry;
use crate::rejects::sketch::Sketch;
use crate::store::{Item, PagedVec};

/// What a record of the file is, as far as that can be proved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// It is still to be delivered.
    Open,
    /// It is there for the sake of other records, and any row of it has been delivered.
    Context,
    /// It may be either.
    Doubtful,
}

impl Item for Status {
    const WORDS: usize = 1;

    fn load(words: &[u64]) -> Status {
        match words[0] {
            0 => Status::Open,
            1 => Status::Context,
            _ => Status::Doubtful,
        }
    }

    fn store(self, words: &mut [u64]) {
        words[0] = self as u64;
    }
}

/// What only a look at the whole file can tell about its records.
struct Evidence {
    /// The headers that have the text of a context header, under headers with the texts of that one's.
    context_copies: Positions,
    /// The records that are paired with a context record, and could as well be a rejected one with the same text.
    twins: [Positions; 2],
    /// Whether a record is a changed header that may be a missing context header.
    may_be_missing_context: PagedVec<bool>,
    /// The levels of the rejected records that are missing.
    missing_levels: AHashSet<u8>,
}

impl Comparison {
    pub(super) fn find_statuses(&self) -> PagedVec<Status> {
        let evidence = Evidence {
            context_copies: self.context_copies(),
            twins: self.twins(),
            may_be_missing_context: self.changed_headers_in_doubt(),
            missing_levels: self.removed().map(|position| self.entries.get(position).level).collect(),
        };
        self.pager.collect((0..self.len()).map(|new| self.status(new, &evidence)))
    }

    fn status(&self, new: usize, evidence: &Evidence) -> Status {
        let record = self.records.get(new);
        let is_paired_with_context = self.entry_of(new).map(|entry| entry.is_context);
        let doubtful_or = |is_doubtful: bool, status: Status| if is_doubtful { Status::Doubtful } else { status };
        let may_be_context = record.level > 0 && record.gives_rows && evidence.may_be_missing_context.get(new);
        match is_paired_with_context {
            Some(false) => doubtful_or(may_be_context, Status::Open),
            Some(true) if !record.gives_rows => Status::Context,
            Some(true) if self.is_unchanged(new) => {
                doubtful_or(evidence.twins.iter().any(|twins| twins.contains(new)), Status::Context)
            }
            // A header may be copied to start a group anew, but a rejected one may also have been mended to that text.
            _ if evidence.context_copies.contains(new) => {
                doubtful_or(record.gives_rows && evidence.missing_levels.contains(&record.level), Status::Context)
            }
            Some(true) if record.level > 0 || record.is_trailer => Status::Doubtful,
            _ => doubtful_or(may_be_context, Status::Open),
        }
    }

    /// What was delivered is the text that a header was rejected with, whatever stagerun has done to it since.
    fn context_copies(&self) -> Positions {
        let new_side = &self.pairing.new;
        let headers = || (0..self.len()).filter(|&new| !self.is_unchanged(new) && new_side.node(new).level > 0);
        let stored = if headers().next().is_some() { self.entries.stored() } else { 0 };
        let entries = || (0..stored).map(|position| self.entries.get(position)).filter(|entry| entry.original != 0);
        // Only the paths are compared, so no sketch is needed.
        let as_rejected =
            |entry: StateEntry| Signature { fingerprint: entry.original, ..Signature::of(entry, Sketch::default()) };
        let rejected = Side::new(entries().map(as_rejected), &self.pager);
        let context = entries().enumerate().filter(|(_, entry)| entry.is_context);
        let paths = context.map(|(index, _)| rejected.node(index).path);
        among(&self.pager, headers().map(|new| (new_side.node(new).path, new)), paths)
    }

    /// A record may be the twin of a rejected one that is missing, or of any rejected one if it has moved.
    fn twins(&self) -> [Positions; 2] {
        let Pairing { old: old_side, new: new_side, .. } = &self.pairing;
        let context = self.pager.collect((0..self.len()).filter(|&new| {
            self.records.get(new).gives_rows && self.entry_of(new).is_some_and(|entry| entry.is_context)
        }));
        let with_text = |new: usize| (new_side.node(new).fingerprint, new);
        let has_moved = |&new: &usize| {
            self.pairing.old_header_of(new) != new_side.partner(new).and_then(|old| old_side.parent(old))
        };
        let missing = self.removed().map(|position| self.entries.get(position).fingerprint);
        let rejected = (0..old_side.len()).map(|old| self.written(old)).filter(|entry| !entry.is_context);
        [
            among(&self.pager, context.iter().map(with_text), missing),
            among(
                &self.pager,
                context.iter().filter(has_moved).map(with_text),
                rejected.map(|entry| entry.fingerprint),
            ),
        ]
    }

    /// Finds the changed headers that may be a context header which is missing, whatever the pairing takes them for.
    /// Only an unchanged child, of a text that no such context header had, proves that a header is another one.
    fn changed_headers_in_doubt(&self) -> PagedVec<bool> {
        let Pairing { old: old_side, new: new_side, .. } = &self.pairing;
        let mut in_doubt = self.pager.vec();
        let is_missing_context = |old: usize| old_side.is_unpaired(old) && self.written(old).is_context;
        let missing = (0..old_side.len()).filter(|&old| is_missing_context(old));
        let levels: AHashSet<u8> = missing.map(|old| self.written(old).level).filter(|&level| level > 0).collect();
        if levels.is_empty() {
            return in_doubt;
        }
        for new in (0..self.len()).filter(|&new| !self.is_unchanged(new)) {
            in_doubt.set(new, levels.contains(&new_side.node(new).level));
        }

        let is_at_home = |new: usize| {
            let header = self.pairing.old_header_of(new);
            header.is_some() && new_side.partner(new).is_some_and(|old| old_side.parent(old) == header)
        };
        let witnesses = self.pager.collect((0..self.len()).filter(|&new| {
            new_side.parent(new).is_some_and(|parent| in_doubt.get(parent)) && self.is_unchanged(new) && is_at_home(new)
        }));
        let children = (0..old_side.len()).filter(|&old| old_side.parent(old).is_some_and(is_missing_context));
        let ambiguous = among(
            &self.pager,
            witnesses.iter().map(|new| (new_side.node(new).fingerprint, new)),
            children.map(|old| old_side.node(old).fingerprint),
        );
        for parent in witnesses.iter().filter(|&new| !ambiguous.contains(new)).filter_map(|new| new_side.parent(new)) {
            in_doubt.set(parent, false);
        }
        in_doubt
    }
}
