//! One version of a reject file, as a tree of fingerprints.

use crate::rejects::StateEntry;
use crate::rejects::sketch::Sketch;
use crate::store::{Item, PagedVec, Pager};

/// What pairing needs to know of a record.
#[derive(Debug, Clone, Copy)]
pub struct Signature {
    pub fingerprint: u64,
    pub sketch: Sketch,
    /// A header's level, from 1. It is 0 for any other record.
    pub level: u8,
    pub is_trailer: bool,
}

impl Signature {
    pub fn of(entry: StateEntry, sketch: Sketch) -> Signature {
        Signature { fingerprint: entry.fingerprint, sketch, level: entry.level, is_trailer: entry.is_computed }
    }
}

/// A record in its place.
#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub fingerprint: u64,
    pub sketch: Sketch,
    pub level: u8,
    pub is_trailer: bool,
    /// The nearest header above the record that it could stand under.
    pub parent: Option<usize>,
    /// A hash of the record's text and the text of its headers.
    pub path: u64,
}

impl Item for Node {
    const WORDS: usize = 4;

    fn load(words: &[u64]) -> Node {
        Node {
            fingerprint: words[0],
            path: words[1],
            sketch: Sketch(words[3]),
            level: words[2] as u8,
            is_trailer: words[2] & 1 << 8 != 0,
            parent: Item::load(&[words[2] >> 9]),
        }
    }

    fn store(self, words: &mut [u64]) {
        self.parent.store(words);
        words[2] = words[0] << 9 | u64::from(self.is_trailer) << 8 | u64::from(self.level);
        words[0] = self.fingerprint;
        words[1] = self.path;
        words[3] = self.sketch.0;
    }
}

pub struct Side {
    nodes: PagedVec<Node>,
    /// Each record's position in the other version.
    pub(super) partners: PagedVec<Option<usize>>,
}

impl Side {
    pub fn new(records: impl Iterator<Item = Signature>, pager: &Pager) -> Side {
        let mut nodes = pager.vec();
        let mut open_headers: Vec<(usize, Node)> = Vec::new();
        for (index, Signature { fingerprint, sketch, level, is_trailer }) in records.enumerate() {
            while open_headers.pop_if(|(_, header)| level > 0 && header.level >= level).is_some() {}
            let parent = open_headers.last().map(|(parent, _)| *parent);
            let above = open_headers.last().map_or(0, |(_, header)| header.path);
            let path = above.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31) ^ fingerprint;
            let node = Node { fingerprint, sketch, level, is_trailer, parent, path };
            nodes.push(node);
            if level > 0 {
                open_headers.push((index, node));
            }
        }
        Side { nodes, partners: pager.vec() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, index: usize) -> Node {
        self.nodes.get(index)
    }

    pub fn parent(&self, index: usize) -> Option<usize> {
        self.node(index).parent
    }

    pub fn partner(&self, index: usize) -> Option<usize> {
        self.partners.get(index)
    }

    /// Whether there is a record at this position, and it has no partner.
    pub fn is_unpaired(&self, index: usize) -> bool {
        index < self.len() && self.partner(index).is_none()
    }

    pub fn unpaired(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.len()).filter(|&index| self.partner(index).is_none())
    }

    /// The records from `first` on that have no partner, up to the next that has one. `step` is 1 or -1.
    pub fn unpaired_run(&self, first: Option<usize>, step: isize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(first, move |index| index.checked_add_signed(step))
            .take_while(|&index| self.is_unpaired(index))
    }

    /// Counts the records of one level under each header, without trailers.
    pub fn count_children(&self, level: u8, pager: &Pager) -> PagedVec<usize> {
        let mut counts: PagedVec<usize> = pager.vec();
        let children = self.nodes.iter().filter(|node| node.level == level && !node.is_trailer);
        for parent in children.filter_map(|node| node.parent) {
            counts.set(parent, counts.get(parent) + 1);
        }
        counts
    }
}
