//! The text that stagerun last gave each record of a reject file.
//!
//! The state file has the text with which a record was rejected, and the audit log that of an edit in a review.

use crate::batch::fingerprint;
use crate::diagnostic::Result;
use crate::rejects::audit;
use crate::rejects::matching::{Repeats, equal_pairs};
use crate::replay::RejectFile;
use crate::store::{Heap, PagedVec};

/// The bounds on the search for zeros that a record has lost.
const MAX_ZEROS: usize = 16;
const MAX_SEARCHED_BYTES: usize = 1024;

pub struct LastTexts<'a> {
    file: &'a RejectFile,
    /// For each entry that was edited, the offset of its text in `texts`.
    edited: PagedVec<Option<usize>>,
    texts: Heap,
}

impl<'a> LastTexts<'a> {
    pub fn of(file: &'a RejectFile) -> Result<LastTexts<'a>> {
        let pager = &file.pager;
        let mut last = LastTexts { file, edited: pager.vec(), texts: pager.heap() };
        if file.state().edited == 0 {
            return Ok(last);
        }
        let entries = &file.comparison.entries;
        let edited = (0..entries.stored()).map(|position| (entries.get(position), position));
        // An editor had changed a guessed record before its edit, so the text of that edit may be damaged already.
        let edited = edited.filter(|(entry, _)| entry.is_edited() && !entry.is_guessed);
        let log = audit::read(&file.file().path)?.flatten().filter(|event| !event.action.is_of_replay());
        let logged = log.map(|event| {
            let text = event.new_text().as_bytes();
            (file.state().as_stored(fingerprint(text)).into(), last.texts.put(text))
        });
        let edited = edited.map(|(entry, position)| (entry.fingerprint.into(), position));
        for (text, position) in equal_pairs(pager, logged, edited, Repeats::InOrder).iter() {
            last.edited.set(position, Some(text));
        }
        Ok(last)
    }

    /// The text of the entry at a position, whose record is now `saved`. It is empty if it is not known.
    pub fn get(&self, entry: usize, saved: &str) -> String {
        match self.edited.get(entry) {
            Some(offset) => String::from_utf8(self.texts.get(offset)).unwrap_or_default(),
            None if self.file.state().is_from_version_1 => self.with_lost_zeros(entry, saved).unwrap_or_default(),
            None => self.file.comparison.entries.text(entry),
        }
    }

    /// Version 1 of the state file has only a fingerprint, which gives the text away if one number has lost its zeros.
    fn with_lost_zeros(&self, entry: usize, saved: &str) -> Option<String> {
        let wanted = self.file.comparison.entries.get(entry).fingerprint;
        let bytes = Some(saved.as_bytes()).filter(|bytes| bytes.len() <= MAX_SEARCHED_BYTES)?;
        let starts_number = |&at: &usize| bytes[at].is_ascii_digit() && (at == 0 || !bytes[at - 1].is_ascii_digit());
        let padded =
            |at: usize| (1..=MAX_ZEROS).map(move |zeros| [&saved[..at], &"0".repeat(zeros), &saved[at..]].concat());
        let mut texts = (0..bytes.len()).filter(starts_number).flat_map(padded);
        texts.find(|text| self.file.state().as_stored(fingerprint(text.as_bytes())) == wanted)
    }
}
