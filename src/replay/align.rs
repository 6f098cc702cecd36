//! Matches a reject file's records, as they now stand, with those that were written.

use std::time::{Duration, Instant};

use similar::{Algorithm, capture_diff_slices_deadline};

use crate::batch::Mark;
use crate::stage::Entry;

/// After this, what is left unmatched is paired in order, which is right for one correction made to many records.
const PATIENCE: Duration = Duration::from_secs(1);
/// A file that has as many records as before, and none that has moved by up to this many places, was edited in place.
const MOST_SHIFT: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct Standing {
    pub line: u64,
    pub fingerprint: u32,
    /// Whether it is a header or a trailer.
    pub frames_others: bool,
}

/// A changed record takes the place of the one that stood there. That is only likely, so a changed detail is never
/// taken for context, which would lose its row.
pub fn marks(written: &[Entry], standing: &[Standing]) -> Vec<Mark> {
    let old: Vec<u32> = written.iter().map(|entry| entry.fingerprint).collect();
    let new: Vec<u32> = standing.iter().map(|record| record.fingerprint).collect();
    let mut marks: Vec<Mark> =
        standing.iter().map(|record| Mark { line: record.line, is_changed: true, ..Mark::default() }).collect();
    let has_shifted =
        old.len() != new.len() || (1..=MOST_SHIFT).any(|by| is_shifted(&old, &new, by) || is_shifted(&new, &old, by));
    let pairs: Vec<(usize, usize)> = match has_shifted {
        false => (0..old.len()).zip(0..).collect(),
        true => {
            let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
            steps.iter().flat_map(|step| step.old_range().zip(step.new_range())).collect()
        }
    };
    for (before, now) in pairs {
        let (mark, is_changed) = (written[before].mark, old[before] != new[now]);
        let is_context = mark.is_context && (!is_changed || standing[now].frames_others);
        marks[now] = Mark { line: standing[now].line, is_context, is_changed, ..mark };
    }
    marks
}

/// Whether some record that is not in its place stands `by` places further on, as when lines were added and removed.
fn is_shifted(a: &[u32], b: &[u32], by: usize) -> bool {
    (0..a.len().saturating_sub(by)).any(|at| a[at] != b[at] && a[at] == b[at + by] && a[at + by] != b[at + by])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character is a record, and capitals are headers that were context.
    fn matched(written: &str, standing: &str) -> Vec<(u64, bool)> {
        let entry = |(each, source_line): (char, u64)| Entry {
            mark: Mark { source_line, is_context: each.is_uppercase(), ..Mark::default() },
            fingerprint: each.into(),
            has_broken_quote: false,
        };
        let record = |each: char| Standing { line: 0, fingerprint: each.into(), frames_others: each.is_uppercase() };
        let marks = marks(
            &written.chars().zip(1..).map(entry).collect::<Vec<_>>(),
            &standing.chars().map(record).collect::<Vec<_>>(),
        );
        marks.iter().map(|mark| (mark.source_line, mark.is_context)).collect()
    }

    #[test]
    fn records_keep_their_source_lines_through_edits() {
        assert_eq!(matched("AbCd", "XbCy"), [(1, true), (2, false), (3, true), (4, false)]);
        assert_eq!(matched("AbCd", "Cd"), [(3, true), (4, false)]);
        assert_eq!(matched("AbcDe", "AcDxe"), [(1, true), (3, false), (4, true), (0, false), (5, false)]);
    }

    #[test]
    fn a_detail_in_the_place_of_a_header_is_not_context() {
        assert_eq!(matched("AbCd", "Abxd")[2], (3, false));
    }
}
