//! Edits to a reject file that would lose a record, deliver one twice, garble it or give it another parent.

use super::align::Standing;
use crate::diagnostic::{counted, grouped};
use crate::stage::{Entry, State};

const SHOWN_LINES: usize = 5;

/// A reject file as it was written and as it stands.
pub struct Comparison<'a> {
    pub state: &'a State,
    pub written: &'a [Entry],
    pub standing: &'a [Standing],
    pub pairs: &'a [Option<usize>],
    /// The fingerprint of what now stands above the first record.
    pub top: u32,
}

impl Comparison<'_> {
    /// For each record that was written, where it stands.
    fn places(&self) -> Vec<Option<usize>> {
        let mut places = vec![None; self.written.len()];
        self.pairs
            .iter()
            .enumerate()
            .filter_map(|(now, pair)| Some((now, (*pair)?)))
            .for_each(|(now, before)| places[before] = Some(now));
        places
    }

    /// Says which rejected records are gone, if any are.
    pub fn removals(&self) -> Option<String> {
        let gone =
            self.written.iter().zip(self.places()).filter(|(entry, place)| place.is_none() && !entry.mark.is_context);
        let lines: Vec<u64> = gone.map(|(entry, _)| entry.mark.source_line).collect();
        let shown: Vec<String> = lines.iter().take(SHOWN_LINES).map(|&line| grouped(line).replace(',', "")).collect();
        let more = if lines.len() > shown.len() { ", …" } else { "" };
        (!lines.is_empty()).then(|| {
            format!(
                "no longer has {} (source line {}{more})",
                counted(lines.len() as u64, "rejected record"),
                shown.join(", ")
            )
        })
    }

    /// The first, and what to do about it.
    pub fn slip(&self) -> Option<String> {
        let places = self.places();
        if places.first() == Some(&None) && self.top != self.state.file.top {
            return Some("the lines above its records have changed, and its first record is missing or is taken for one of them; put them back".to_owned());
        }
        let mut removed_header: Option<&Entry> = None;
        for (entry, place) in self.written.iter().zip(&places) {
            match (place.map(|now| &self.standing[now]), removed_header) {
                (None, _) if entry.level > 0 && removed_header.is_none_or(|outer| entry.level <= outer.level) => {
                    removed_header = Some(entry)
                }
                (None, _) => {}
                (Some(record), Some(header)) if record.depth >= header.level => {
                    return Some(format!(
                        "line {} would go to another header, since its own, from source line {}, is gone; put that back, or remove its whole group",
                        record.line, header.mark.source_line
                    ));
                }
                (Some(_), _) => removed_header = None,
            }
        }
        self.standing.iter().zip(self.pairs).find_map(|(record, pair)| {
            let is_changed = pair.is_none_or(|before| self.written[before].fingerprint != record.fingerprint);
            if is_changed && record.looks_recoded {
                Some(format!("line {} seems to have been saved as UTF-8; save the file in the source's encoding", record.line))
            } else if pair.is_none() && !record.frames_others && self.state.earlier.binary_search(&record.fingerprint).is_ok() {
                Some(format!("line {} is like a record that an earlier replay took, as when an editor saves an older copy; remove such lines", record.line))
            } else {
                None
            }
        })
    }
}
