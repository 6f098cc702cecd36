//! Matches a reject file's records, as they now stand, with those that were written.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use crate::batch::Mark;
use crate::stage::Entry;

/// After this, what is left unmatched is paired in order, which is right for one correction made to many records.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default)]
pub struct Standing {
    pub line: u64,
    pub fingerprint: u32,
    /// Whether it is a header or a trailer.
    pub frames_others: bool,
    /// How many headers it stands under.
    pub depth: u8,
    /// Whether it has characters in UTF-8, in a file that has another encoding.
    pub looks_recoded: bool,
}

/// For each record that stands, the one that was written. A changed record takes the place of the one that stood there.
pub fn pair(written: &[Entry], standing: &[Standing]) -> Vec<Option<usize>> {
    let old: Vec<u32> = written.iter().map(|entry| entry.fingerprint).collect();
    let new: Vec<u32> = standing.iter().map(|record| record.fingerprint).collect();
    let changes = || old.iter().zip(&new).filter(|(old, new)| old != new);
    let displaced: AHashSet<&u32> = changes().map(|(old, _)| old).collect();
    if old.len() == new.len() && !changes().any(|(_, new)| displaced.contains(new)) {
        return (0..old.len()).map(Some).collect();
    }
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    let (same, others): (Vec<&DiffOp>, Vec<&DiffOp>) = steps.iter().partition(|step| step.tag() == DiffTag::Equal);
    let (mut pairs, mut has_moved) = (vec![None; new.len()], vec![false; old.len()]);
    same.iter()
        .flat_map(|step| step.old_range().zip(step.new_range()))
        .for_each(|(before, now)| pairs[now] = Some(before));
    let mut missing: AHashMap<u32, VecDeque<usize>> = AHashMap::new();
    others
        .iter()
        .flat_map(|step| step.old_range())
        .for_each(|before| missing.entry(old[before]).or_default().push_back(before));
    for now in others.iter().flat_map(|step| step.new_range()) {
        pairs[now] =
            missing.get_mut(&new[now]).and_then(VecDeque::pop_front).inspect(|&before| has_moved[before] = true);
    }
    for step in others {
        let unpaired: Vec<usize> = step.new_range().filter(|&now| pairs[now].is_none()).collect();
        step.old_range()
            .filter(|&before| !has_moved[before])
            .zip(unpaired)
            .for_each(|(before, now)| pairs[now] = Some(before));
    }
    pairs
}

/// The pairing of a changed record is only likely. So a changed detail is never taken for context, which would lose its
/// row, and a changed trailer is checked.
pub fn marks(written: &[Entry], standing: &[Standing], pairs: &[Option<usize>]) -> Vec<Mark> {
    let mark = |(record, pair): (&Standing, &Option<usize>)| {
        let Entry { mark, fingerprint, .. } = pair.map(|before| written[before]).unwrap_or_default();
        let is_changed = pair.is_none() || fingerprint != record.fingerprint;
        let is_context = mark.is_context && (!is_changed || record.frames_others);
        Mark { line: record.line, is_context, is_changed, is_computed: mark.is_computed && !is_changed, ..mark }
    };
    standing.iter().zip(pairs).map(mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character is a record, and capitals are headers that were context.
    fn matched(written: &str, standing: &str) -> Vec<(u64, bool)> {
        let entry = |(each, source_line): (char, u64)| Entry {
            mark: Mark { source_line, is_context: each.is_uppercase(), ..Mark::default() },
            fingerprint: each.into(),
            ..Entry::default()
        };
        let record = |each: char| Standing {
            fingerprint: each.into(),
            frames_others: each.is_uppercase(),
            ..Standing::default()
        };
        let (written, standing): (Vec<_>, Vec<_>) =
            (written.chars().zip(1..).map(entry).collect(), standing.chars().map(record).collect());
        marks(&written, &standing, &pair(&written, &standing))
            .iter()
            .map(|mark| (mark.source_line, mark.is_context))
            .collect()
    }

    #[test]
    fn records_keep_their_source_lines_through_edits() {
        assert_eq!(matched("AbCd", "XbCy"), [(1, true), (2, false), (3, true), (4, false)]);
        assert_eq!(matched("AbCd", "Cd"), [(3, true), (4, false)]);
        assert_eq!(matched("AbCd", "CdAb"), [(3, true), (4, false), (1, true), (2, false)]);
        assert_eq!(matched("AbcDe", "AcDxe"), [(1, true), (3, false), (4, true), (0, false), (5, false)]);
    }

    #[test]
    fn a_detail_in_the_place_of_a_header_is_not_context() {
        assert_eq!(matched("AbCd", "Abxd")[2], (3, false));
    }
}
