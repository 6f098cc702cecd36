//! Record types, and which group each record belongs to. `record` and `carry_forward` both rest on this.
//!
//! The open groups form a stack. A record closes the groups below its parent's, and belongs to the group that is then
//! innermost. A record that has no place (an orphan, an unknown tag) closes nothing and belongs to the innermost
//! group as it is, so that a reject file shows it where it stood.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MAX_LEVELS;
use crate::batch::{Chunk, Kind, NO_PARENT, Place, Rejects, Schema, code};
use crate::diagnostic::{Fault, quoted};

/// The kind of a record whose tag matches no type.
pub const UNKNOWN: Kind = Kind::MAX;

/// What to do with a record whose tag matches no type.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Unknown {
    #[default]
    RejectFollowing,
    Reject,
    Skip,
}

#[derive(Debug, Clone)]
pub struct RecordType {
    pub name: String,
    pub tag: String,
    pub parent: Option<Kind>,
    pub has_children: bool,
}

#[derive(Debug, Clone)]
pub struct Hierarchy {
    pub types: Vec<RecordType>,
    /// The source's column that holds the tag, when that is not simply the first field.
    pub tag_column: Option<usize>,
    by_one_byte: Box<[Kind; 256]>,
}

impl Hierarchy {
    pub fn new(tag_column: Option<usize>) -> Hierarchy {
        Hierarchy { types: Vec::new(), tag_column, by_one_byte: Box::new([UNKNOWN; 256]) }
    }

    pub fn add(&mut self, name: &str, tag: &str) -> Result<Kind, Fault> {
        let (kind, tag) = (self.types.len() as Kind, tag.trim());
        if tag.is_empty() {
            return Err(Fault::new("a tag cannot be empty"));
        } else if self.kind_of(tag.as_bytes()) != UNKNOWN {
            return Err(Fault::new(format!("two record types have the tag `{tag}`")).help("tags ignore case"));
        } else if kind == UNKNOWN {
            return Err(Fault::new("there are too many record types"));
        }
        if let [byte] = *tag.as_bytes() {
            self.by_one_byte[usize::from(byte.to_ascii_lowercase())] = kind;
            self.by_one_byte[usize::from(byte.to_ascii_uppercase())] = kind;
        }
        self.types.push(RecordType { name: name.to_owned(), tag: tag.to_owned(), parent: None, has_children: false });
        Ok(kind)
    }

    pub fn set_parent(&mut self, child: Kind, parent: Kind) -> Result<(), Fault> {
        if self.lineage(parent).any(|ancestor| ancestor == child) {
            return Err(Fault::new(format!("`{}` would be its own ancestor", self.get(child).name)));
        }
        self.types[usize::from(child)].parent = Some(parent);
        self.types[usize::from(parent)].has_children = true;
        match self.kinds().any(|kind| self.lineage(kind).count() > MAX_LEVELS) {
            true => Err(Fault::new(format!("records nest deeper than the limit of {MAX_LEVELS} levels"))),
            false => Ok(()),
        }
    }

    pub fn kinds(&self) -> std::ops::Range<Kind> {
        0..self.types.len() as Kind
    }

    #[inline]
    pub fn get(&self, kind: Kind) -> &RecordType {
        &self.types[usize::from(kind)]
    }

    /// A type and then its ancestors, innermost first.
    pub fn lineage(&self, kind: Kind) -> impl Iterator<Item = Kind> {
        std::iter::successors(Some(kind), |&kind| self.get(kind).parent)
    }

    #[inline(always)]
    pub fn kind_of(&self, tag: &[u8]) -> Kind {
        if let [byte] = *tag { self.by_one_byte[usize::from(byte)] } else { self.kind_of_long(tag) }
    }

    fn kind_of_long(&self, tag: &[u8]) -> Kind {
        let position = match tag.is_ascii() {
            true => self.types.iter().position(|each| each.tag.as_bytes().eq_ignore_ascii_case(tag)),
            false => str::from_utf8(tag)
                .ok()
                .and_then(|tag| self.types.iter().position(|each| Schema::same_name(&each.tag, tag))),
        };
        position.map_or(UNKNOWN, |position| position as Kind)
    }

    /// Rejects `row`, whose record is at `index` in `chunk` and has `tag`, because of where it stands.
    pub fn reject_misplaced(&self, chunk: &Chunk, index: u32, tag: &[u8], row: u32, rejects: &mut Rejects<'_>) {
        let record = chunk.record(index);
        let parent = self.types.get(usize::from(record.kind)).and_then(|own| own.parent);
        let (own, header) = (quoted(tag), parent.map_or("header", |parent| &self.get(parent).tag));
        let (code, message) = match record.place {
            Place::Unknown => {
                let tags: Vec<&str> = self.types.iter().map(|each| each.tag.as_str()).collect();
                let advice = chunk.file_of(record).map_or("", |file| &file.layout().advice);
                (code::UNKNOWN_RECORD, format!("the tag {own} is not one of {}{advice}", tags.join(", ")))
            }
            Place::AfterUnknown => (
                code::AFTER_UNKNOWN,
                format!(
                    "this {own} record follows an unreadable one, which may be its damaged header; mend or remove that one"
                ),
            ),
            Place::Orphan => (code::ORPHAN, format!("this {own} record has no {header} record above it")),
            Place::Sound => {
                let line = chunk.lineage(index).nth(1).map_or(0, |parent| chunk.record(parent).line);
                (code::PARENT_REJECTED, format!("its {header} record on line {line} was rejected; mend that one"))
            }
        };
        rejects.add(row, code, "", if record.place == Place::Unknown { tag } else { b"" }, &message);
    }
}

#[derive(Debug)]
pub struct Group {
    /// Its header in the current chunk.
    pub index: u32,
    kind: Kind,
    after_unknown: bool,
    empty: bool,
}

/// The groups that are open at the reader's position, outermost first.
#[derive(Debug, Default)]
pub struct Nest {
    pub open: Vec<Group>,
    pub empty_groups: u64,
}

impl Nest {
    /// Places the next record, which is at `index` in its chunk, and gives its parent there.
    #[inline(always)]
    pub fn place(&mut self, hierarchy: &Hierarchy, kind: Kind, index: u32) -> (u32, Place) {
        let own = hierarchy.get(kind);
        let below_parent = match own.parent {
            Some(parent) => self.open.iter().rposition(|group| group.kind == parent).map(|depth| depth + 1),
            None => Some(0),
        };
        // An orphan replaces an earlier orphan of its type, which bounds the stack.
        let depth =
            below_parent.or_else(|| self.open.iter().position(|group| group.kind == kind)).unwrap_or(self.open.len());
        let closes = depth < self.open.len();
        self.close_to(depth);
        let (parent, after_unknown) = self.open.last_mut().map_or((NO_PARENT, false), |group| {
            group.empty = false;
            (group.index, group.after_unknown)
        });
        // A childless record that closed a group stays on the stack too. An orphan after it is then written below it,
        // where the closed group cannot adopt it when the reject file is fed back.
        if own.has_children || closes {
            self.open.push(Group { index, kind, after_unknown, empty: own.has_children });
        }
        let place = match below_parent {
            _ if after_unknown => Place::AfterUnknown,
            Some(_) => Place::Sound,
            None => Place::Orphan,
        };
        (parent, place)
    }

    /// Places a record of no known type. If it may have been a header of any level, no open group can be trusted.
    pub fn place_unknown(&mut self, may_be_header: bool) -> (u32, Place) {
        for group in &mut self.open {
            group.after_unknown |= may_be_header;
            group.empty = false;
        }
        (self.open.last().map_or(NO_PARENT, |group| group.index), Place::Unknown)
    }

    #[inline]
    pub fn close_to(&mut self, depth: usize) {
        while self.open.len() > depth {
            self.empty_groups += u64::from(self.open.pop().is_some_and(|group| group.empty));
        }
    }
}
