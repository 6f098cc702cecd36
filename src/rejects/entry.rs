//! What a state file says of one record, which gives the record its identity.
//!
//! An entry is a list: the record's id, its line in the source, its flags, its fingerprint, and the text with which it
//! was rejected. If stagerun has edited the record since, the fingerprint of that first text follows. Version 1 has no
//! lists, but three numbers for each record: the source line, the flags and the fingerprint.

use std::borrow::Cow;
use std::fmt;
use std::io::BufReader;
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::state::{Closing, RejectState, unusable};
use crate::diagnostic::Result;
use crate::io::layers::open_decrypted;
use crate::store::Item;

const CONTEXT: u64 = 1;
const COMPUTED: u64 = 2;
const MISFRAMED: u64 = 4;
/// The next six bits of the flags are a header's level.
const LEVEL: u64 = 8;
const HIDES_HEADER: u64 = 512;
const FOLLOWS_UNKNOWN: u64 = 1024;
const DISCARDED: u64 = 2048;
const GUESSED: u64 = 4096;

#[derive(Debug, Clone, Copy, Default)]
pub struct StateEntry {
    /// Names the record until the next replay. It is the line on which the record was written, as in the reasons file.
    /// A record that was added later has a higher number than all of those.
    pub id: u64,
    /// The record's line in the source, or 0 if it was added later.
    pub source_line: u64,
    pub fingerprint: u64,
    /// The fingerprint that the record was written with, or 0 if it was added later.
    pub original: u64,
    /// A header's level, from 1. It is 0 for any other record.
    pub level: u8,
    /// Whether the record is there only for the sake of other records. Its row, if it has one, has been delivered.
    pub is_context: bool,
    /// Whether the record was written as a trailer whose controls were right, or were computed.
    pub is_computed: bool,
    /// Whether the record was rejected for how it was framed.
    pub is_misframed: bool,
    /// Whether a header seemed to be glued to the record, or to stand inside its quotes.
    pub hides_header: bool,
    /// Whether the record had no known type, or followed such a record in its group.
    pub follows_unknown: bool,
    /// Whether the record was discarded. Its entry stays, so that this can be undone.
    pub is_discarded: bool,
    /// Whether an editor had changed the record before stagerun did, so that its identity rests on a guess.
    pub is_guessed: bool,
}

impl StateEntry {
    /// Whether stagerun has edited or added the record.
    pub fn is_edited(&self) -> bool {
        self.fingerprint != self.original
    }

    fn flags(&self) -> u64 {
        let flag = |flag: u64, is_set: bool| flag * u64::from(is_set);
        flag(CONTEXT, self.is_context)
            | flag(COMPUTED, self.is_computed)
            | flag(MISFRAMED, self.is_misframed)
            | (LEVEL * u64::from(self.level) % HIDES_HEADER)
            | flag(HIDES_HEADER, self.hides_header)
            | flag(FOLLOWS_UNKNOWN, self.follows_unknown)
            | flag(DISCARDED, self.is_discarded)
            | flag(GUESSED, self.is_guessed)
    }

    #[inline]
    pub(super) fn write(&self, text: &[u8], is_first: bool, out: &mut Vec<u8>) {
        StateEntry::write_id(self.id, is_first, out);
        self.write_rest(text, out);
    }

    #[inline]
    pub(super) fn write_id(id: u64, is_first: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(if is_first { b"\n[" } else { b",\n[" });
        out.extend_from_slice(itoa::Buffer::new().format(id).as_bytes());
    }

    /// Writes all that follows the id.
    #[inline]
    pub(super) fn write_rest(&self, text: &[u8], out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        out.push(b',');
        for number in [self.source_line, self.flags(), self.fingerprint] {
            out.extend_from_slice(digits.format(number).as_bytes());
            out.push(b',');
        }
        _ = serde_json::to_writer(&mut *out, &shown_text(text));
        if self.is_edited() {
            out.push(b',');
            out.extend_from_slice(digits.format(self.original).as_bytes());
        }
        out.push(b']');
    }
}

impl Item for StateEntry {
    const WORDS: usize = 5;

    fn load(words: &[u64]) -> StateEntry {
        let flags = words[2];
        StateEntry {
            id: words[0],
            source_line: words[1],
            fingerprint: words[3],
            original: words[4],
            level: (flags % HIDES_HEADER / LEVEL) as u8,
            is_context: flags & CONTEXT != 0,
            is_computed: flags & COMPUTED != 0,
            is_misframed: flags & MISFRAMED != 0,
            hides_header: flags & HIDES_HEADER != 0,
            follows_unknown: flags & FOLLOWS_UNKNOWN != 0,
            is_discarded: flags & DISCARDED != 0,
            is_guessed: flags & GUESSED != 0,
        }
    }

    fn store(self, words: &mut [u64]) {
        words[..Self::WORDS].copy_from_slice(&[
            self.id,
            self.source_line,
            self.flags(),
            self.fingerprint,
            self.original,
        ]);
    }
}

/// A record's text as the state file and the audit log have it, without its line end.
#[inline]
pub fn shown_text(mut text: &[u8]) -> Cow<'_, str> {
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    String::from_utf8_lossy(text)
}

impl Closing {
    pub fn count(&mut self, entry: &StateEntry) {
        self.open += u64::from(!entry.is_context && !entry.is_discarded);
        self.edited += u64::from(entry.is_edited() && !entry.is_discarded);
        self.discarded += u64::from(entry.is_discarded);
        self.has_misframed |= entry.is_misframed;
    }
}

impl RejectState {
    /// Streams the entries of the reject file at a path, each with the text that it was rejected with.
    pub fn read_entries(&self, rejects: &Path, take: &mut dyn FnMut(StateEntry, &str)) -> Result {
        let mut read = || {
            let file = open_decrypted(&RejectState::path_for(rejects)).map_err(serde_json::Error::io)?;
            let reader = EntryReader { version: self.version, take };
            serde_json::Deserializer::from_reader(BufReader::new(file)).deserialize_map(reader)
        };
        read().map_err(|error| unusable(rejects, &error))
    }

    /// The sorted short fingerprints of the records that were rejected for how they were framed.
    pub fn misframed(&self, rejects: &Path) -> Result<Vec<u32>> {
        let mut misframed = Vec::new();
        if self.has_misframed {
            self.read_entries(rejects, &mut |entry, _| {
                misframed.extend(entry.is_misframed.then_some(entry.original as u32));
            })?;
        }
        misframed.sort_unstable();
        misframed.dedup();
        Ok(misframed)
    }
}

#[derive(Deserialize)]
struct StoredEntry(u64, u64, u64, u64, String, #[serde(default)] Option<u64>);

/// Visits the object of a state file, and then the list under its key `records`.
struct EntryReader<'a> {
    version: u32,
    take: &'a mut dyn FnMut(StateEntry, &str),
}

impl<'de> DeserializeSeed<'de> for EntryReader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for EntryReader<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object with a list of records")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "records" {
                map.next_value_seed(EntryReader { version: self.version, take: &mut *self.take })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if self.version > 1 {
            while let Some(StoredEntry(id, source_line, flags, fingerprint, text, original)) = list.next_element()? {
                let words = [id, source_line, flags, fingerprint, original.unwrap_or(fingerprint)];
                (self.take)(StateEntry::load(&words), &text);
            }
            return Ok(());
        }
        let mut id = 0;
        while let Some(source_line) = list.next_element()? {
            let mut next = || list.next_element::<u64>()?.ok_or_else(|| A::Error::custom("a record is cut short"));
            let flags = next()?;
            let fingerprint = next()?;
            id += 1;
            (self.take)(StateEntry::load(&[id, source_line, flags, fingerprint, fingerprint]), "");
        }
        Ok(())
    }
}
