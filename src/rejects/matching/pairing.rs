//! Pairs the records of a reject file, as an editor has left them, with the records that were written.
//!
//! Unchanged records are paired by their text, with Heckel's linear method: a text that occurs once on each side is an
//! anchor, and equal neighbours follow it. Changed records are paired by their children, or by their position and their
//! words, which is only a guess. A pairing therefore supplies source lines and warnings, and never decides that a row has
//! been delivered.

use super::join::{Repeats, among, equal_pairs};
use super::side::{Node, Side};
use crate::store::{PagedVec, Pager};

/// The most missing records that are passed over, in one gap, for those that are more like the changed ones.
const MAX_PASSED_OVER: usize = 64;

pub struct Pairing {
    /// The file as it was written.
    pub old: Side,
    /// The file as it is now.
    pub new: Side,
    pager: Pager,
}

impl Pairing {
    pub fn new(old: Side, new: Side, pager: &Pager) -> Pairing {
        let mut pairing = Pairing { old, new, pager: pager.clone() };
        if pairing.is_edited_in_place() {
            for index in 0..pairing.old.len() {
                pairing.old.partners.set(index, Some(index));
                pairing.new.partners.set(index, Some(index));
            }
            return pairing;
        }
        pairing.pair_equal(|node| node.path);
        pairing.pair_equal(|node| node.fingerprint);
        pairing.pair_headers_by_children();
        pairing.pair_by_position(|old, new| old.level == new.level && old.is_trailer == new.is_trailer);
        pairing.pair_headers_by_children();
        pairing.keep_within_headers();
        // Mending a damaged tag changes a record's level.
        pairing.pair_by_position(|old, _| old.level == 0);
        pairing
    }

    /// Whether a record of the new file has the text of its partner.
    fn has_partners_text(&self, new: usize) -> bool {
        self.new.partner(new).is_some_and(|old| self.is_same_text(old, new))
    }

    pub fn is_same_text(&self, old: usize, new: usize) -> bool {
        self.old.node(old).fingerprint == self.new.node(new).fingerprint
    }

    /// Whether each record stands where it stood, as after a search and replace.
    fn is_edited_in_place(&self) -> bool {
        if self.old.len() != self.new.len() {
            return false;
        }
        let changed = self.pager.collect((0..self.old.len()).filter(|&index| !self.is_same_text(index, index)));
        let new_texts = changed.iter().map(|index| (self.new.node(index).fingerprint, index));
        let replaced_texts = changed.iter().map(|index| self.old.node(index).fingerprint);
        changed.iter().all(|index| self.old.node(index).level == self.new.node(index).level)
            && among(&self.pager, new_texts, replaced_texts).count == 0
    }

    /// Pairs two records, and frees any that they were paired with before.
    fn pair(&mut self, old: usize, new: usize) {
        if let Some(former) = self.old.partner(old) {
            self.new.partners.set(former, None);
        }
        if let Some(former) = self.new.partner(new) {
            self.old.partners.set(former, None);
        }
        self.old.partners.set(old, Some(new));
        self.new.partners.set(new, Some(old));
    }

    /// Pairs the free records that have equal keys.
    fn pair_equal(&mut self, key: fn(Node) -> u64) {
        self.pair_by_key(key, Repeats::Skip);
        let count = self.new.len();
        for (new, step) in (0..count).map(|new| (new, 1)).chain((0..count).rev().map(|new| (new, -1))) {
            if self.new.is_unpaired(new)
                && let Some(neighbour) = new.checked_add_signed(-step)
                && let Some(old) = self.new.partner(neighbour).and_then(|old| old.checked_add_signed(step))
                && self.old.is_unpaired(old)
                && key(self.old.node(old)) == key(self.new.node(new))
            {
                self.pair(old, new);
            }
        }
        self.pair_by_key(key, Repeats::InOrder);
    }

    fn pair_by_key(&mut self, key: fn(Node) -> u64, repeats: Repeats) {
        let old = self.old.unpaired().map(|old| (key(self.old.node(old)).into(), old));
        let new = self.new.unpaired().map(|new| (key(self.new.node(new)).into(), new));
        equal_pairs(&self.pager, old, new, repeats).iter().for_each(|(old, new)| self.pair(old, new));
    }

    /// Pairs a changed header with the missing header under which its first known child was written.
    fn pair_headers_by_children(&mut self) {
        let mut first_children: PagedVec<Option<usize>> = self.pager.vec();
        // Going upwards settles inner headers before they speak for outer ones.
        for new in (0..self.new.len()).rev() {
            let record = self.new.node(new);
            if record.level > 0
                && let Some(old) = first_children.get(new).and_then(|child| self.old.parent(child))
                && self.old.is_unpaired(old)
                && self.old.node(old).level == record.level
                && (!self.has_partners_text(new) || self.is_same_text(old, new))
            {
                self.pair(old, new);
            }
            if let Some((parent, old)) = record.parent.zip(self.new.partner(new)).filter(|_| !record.is_trailer) {
                first_children.set(parent, Some(old));
            }
        }
    }

    /// Equal lines are easily paired across groups. Where a record's own group lacks one like it, that is its partner.
    fn keep_within_headers(&mut self) {
        let mut strays = self.pager.vec();
        for new in 0..self.new.len() {
            if let (Some(old), Some(header)) = (self.new.partner(new), self.old_header_of(new))
                && self.old.parent(old) != Some(header)
                && (self.new.node(new).level == 0 || !self.has_partners_text(new))
            {
                strays.push((old, new));
                self.old.partners.set(old, None);
                self.new.partners.set(new, None);
            }
        }
        // A stray with the text of its partner may have been moved, and is paired again only by its text.
        for by_text in [true, false] {
            let key = |header: Option<usize>, record: Node| {
                let likeness = if by_text { record.fingerprint } else { record.level.into() };
                header.map_or(0, |header| header as u128 + 1) << 64 | u128::from(likeness)
            };
            let missing = self.old.unpaired().filter(|&old| !self.old.node(old).is_trailer);
            let homeless = strays.iter().filter(|&(former, new)| {
                self.new.is_unpaired(new)
                    && !self.new.node(new).is_trailer
                    && (by_text || !self.is_same_text(former, new))
            });
            let old = missing.map(|old| (key(self.old.parent(old), self.old.node(old)), old));
            let new = homeless.map(|(_, new)| (key(self.old_header_of(new), self.new.node(new)), new));
            equal_pairs(&self.pager, old, new, Repeats::InOrder).iter().for_each(|(old, new)| self.pair(old, new));
        }
        for (old, new) in strays.iter() {
            if self.old.is_unpaired(old) && self.new.is_unpaired(new) {
                self.pair(old, new);
            }
        }
    }

    /// The partner of the header that a record of the new file stands under.
    pub fn old_header_of(&self, new: usize) -> Option<usize> {
        self.new.partner(self.new.parent(new)?)
    }

    /// Pairs each free record with a missing one that stood beside the same neighbour, first above and then below.
    /// Where some were removed as well, it takes the one with the closest words.
    fn pair_by_position(&mut self, fits: impl Fn(Node, Node) -> bool) {
        let old_count = self.old.len();
        let new_count = self.new.len();
        for step in [1, -1] {
            let first = if step > 0 { Some(0) } else { old_count.checked_sub(1) };
            // The gap is the run of missing records beside the last paired one. It is searched once for what it lacks.
            let mut gap = first;
            let mut lacking: Vec<(u8, bool)> = Vec::new();
            // How many more records the gap has than have taken its place. So many must have been removed.
            let mut surplus: Option<usize> = None;
            for new in (0..new_count).map(|index| if step > 0 { index } else { new_count - 1 - index }) {
                if !self.new.is_unpaired(new) {
                    lacking.clear();
                    surplus = None;
                } else if let record = self.new.node(new)
                    && !lacking.contains(&(record.level, record.is_trailer))
                {
                    let surplus = surplus.get_or_insert_with(|| {
                        let changed = self.new.unpaired_run(Some(new), step).count();
                        self.old.unpaired_run(gap, step).skip(changed).take(MAX_PASSED_OVER).count()
                    });
                    let candidates = self.old.unpaired_run(gap, step);
                    match self.closest(record, candidates, *surplus, &fits) {
                        Some((passed_over, old)) => {
                            *surplus -= passed_over;
                            self.pair(old, new);
                        }
                        None => lacking.push((record.level, record.is_trailer)),
                    }
                }
                if let Some(old) = self.new.partner(new) {
                    gap = old.checked_add_signed(step);
                }
            }
        }
    }

    /// Chooses the missing record whose words are closest to those of `record`, from the first run of `candidates` that
    /// fit it. At most `surplus` of that run are passed over. Returns how many are, and the chosen record.
    fn closest(
        &self,
        record: Node,
        candidates: impl Iterator<Item = usize>,
        surplus: usize,
        fits: impl Fn(Node, Node) -> bool,
    ) -> Option<(usize, usize)> {
        let is_fit = |old: &usize| fits(self.old.node(*old), record);
        let fitting = candidates.skip_while(|old| !is_fit(old)).take_while(is_fit);
        fitting.take(surplus + 1).enumerate().min_by_key(|&(_, old)| self.old.node(old).sketch.distance(record.sketch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rejects::matching::side::Signature;
    use crate::rejects::sketch::Sketch;
    use crate::store::Store;

    /// Each character is a record, and capitals are headers. Gives each new record's old position, or `-`.
    fn paired(old: &str, new: &str) -> String {
        let signature = |letter: char| Signature {
            fingerprint: letter.into(),
            sketch: Sketch::default(),
            level: letter.is_uppercase().into(),
            is_trailer: false,
        };
        let pager = Pager::new(&Store::new(1, std::env::temp_dir(), 1));
        let side = |records: &str| Side::new(records.chars().map(signature), &pager);
        let pairing = Pairing::new(side(old), side(new), &pager);
        let partners = (0..new.len()).map(|new| pairing.new.partner(new));
        partners.map(|old| old.map_or("-".to_owned(), |old| old.to_string())).collect()
    }

    #[test]
    fn records_are_followed_through_edits_removals_moves_and_additions() {
        assert_eq!(paired("AbCd", "XbCy"), "0123");
        assert_eq!(paired("AbCd", "Cd"), "23");
        assert_eq!(paired("AbCd", "CdAb"), "2301");
        assert_eq!(paired("AbcDe", "AcDxe"), "023-4");
    }

    #[test]
    fn a_mended_line_is_not_taken_for_a_neighbour_that_was_removed() {
        let pager = Pager::new(&Store::new(1, std::env::temp_dir(), 1));
        let signature = |line: &&str| {
            let text = line.as_bytes();
            Signature {
                fingerprint: crate::batch::fingerprint(text),
                sketch: Sketch::of(text),
                level: 0,
                is_trailer: false,
            }
        };
        let old = ["L,7801,7,P2,many", "L,7803,20,P2,many", "L,7804,9,P1,many", "L,7805,3,P2,many", "L,7807,4,P2,many"];
        let new = ["L,7803,20,P2,6", "L,7805,3,P2,1"];
        let side = |lines: &[&str]| Side::new(lines.iter().map(signature), &pager);
        let pairing = Pairing::new(side(&old), side(&new), &pager);
        assert_eq!([pairing.new.partner(0), pairing.new.partner(1)], [Some(1), Some(3)]);
    }

    #[test]
    fn equal_lines_stay_with_their_headers() {
        assert_eq!(paired("AxBx", "BxAx"), "2301");
        assert_eq!(paired("AxAxy", "Axy"), "234");
        assert_eq!(paired("AxxByxC", "DxxC"), "0126");
    }

    #[test]
    fn a_changed_header_is_known_by_its_children() {
        assert_eq!(paired("AbCdEf", "XfAb"), "4501");
        assert_eq!(paired("ACd", "Xy"), "12");
    }

    #[test]
    fn a_damaged_header_is_followed_when_it_is_mended() {
        assert_eq!(paired("Abxd", "AbXd"), "0123");
    }
}
