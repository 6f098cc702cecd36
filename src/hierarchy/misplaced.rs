//! The reasons for records that are rejected because of where they stand.

use super::decoder::Advice;
use super::tree::{Hierarchy, Role, UNKNOWN};
use crate::batch::{Chunk, NO_PARENT, Placement, Record, Rejects, code};
use crate::diagnostic::quoted;

/// How far down an unknown record may stand for its message to suggest that it is a title.
const MAX_TITLE_LINES: u64 = 10;
const OTHER_LOOP: &str =
    "; if its tag also stands in another loop, declare it there too, or tell them apart with `when`";

impl Hierarchy {
    /// Rejects `row`, whose record is at `index` in `chunk` and has `tag`.
    pub fn reject_misplaced(
        &self,
        (chunk, index): (&Chunk, u32),
        tag: &[u8],
        advice: &Advice,
        row: u32,
        rejects: &mut Rejects,
    ) {
        let record = chunk.record(index);
        let record_type = self.types.get(usize::from(record.kind));
        let untagged =
            record_type.filter(|record_type| record_type.tag.is_empty() && record_type.role != Role::CatchAll);
        let label = quoted(untagged.map_or(tag, |record_type| record_type.name.as_bytes()));
        let (code, message) = match record.place {
            Placement::Unknown if self.kind_of(tag) != UNKNOWN => {
                (code::UNKNOWN_RECORD, format!("the job has no layout for a {label} record under these headers"))
            }
            Placement::Unknown => (code::UNKNOWN_RECORD, self.unknown_tag(chunk, record, &label, advice)),
            Placement::HidesHeader => (
                code::TOO_MANY_FIELDS,
                format!("this {label} record seems to have a header glued to it; put that on a line of its own"),
            ),
            Placement::QuotesHeader => (code::BAD_QUOTE, advice.swallowed_header.replace("{tag}", &label)),
            Placement::CutShort => (code::TOO_FEW_FIELDS, advice.cut_short.to_owned()),
            Placement::AfterUnknown | Placement::OrphanAfterUnknown => (
                code::AFTER_UNKNOWN,
                format!(
                    "this {label} record follows an unreadable one, which may be or hold its header; \
                     mend that one, and remove it only if no header is lost with it"
                ),
            ),
            Placement::Orphan => {
                let place = match record_type.and_then(|record_type| record_type.parent).map(|kind| self.get(kind)) {
                    // The next record of an outer type ends a group too.
                    Some(header) if header.has_trailer || header.parent.is_some() => {
                        format!("has no {} record above it whose group is still open", header.label())
                    }
                    Some(header) => format!("has no {} record above it", header.label()),
                    None => "follows the file's trailer".to_owned(),
                };
                let is_in_loop = record_type
                    .and_then(|record_type| record_type.parent)
                    .is_some_and(|parent| self.catch_all().is_some() && !self.is_envelope(parent));
                let advice = if is_in_loop { OTHER_LOOP } else { "" };
                (code::ORPHAN, format!("this {label} record {place}{advice}"))
            }
            Placement::Sound => {
                let parent = chunk.lineage(index).nth(1).map_or(record, |parent| chunk.record(parent));
                let header = self.get(parent.kind).label();
                let line = chunk.source_line(parent);
                (code::PARENT_REJECTED, format!("its {header} record on line {line} was rejected; mend that one"))
            }
        };
        rejects.add(row, code, "", if record.place == Placement::Unknown { tag } else { b"" }, &message);
    }

    fn unknown_tag(&self, chunk: &Chunk, record: &Record, tag: &str, advice: &Advice) -> String {
        let mut tags: Vec<&str> = self.types.iter().map(|known| known.tag.as_str()).collect();
        tags.retain(|tag| !tag.is_empty());
        tags.dedup();
        if tags.is_empty() {
            return format!("the `when` of no record type holds for this record{}", advice.wrong_settings);
        }
        let advice = match advice.wrong_settings.as_str() {
            "" if record.parent == NO_PARENT && chunk.source_line(record) <= MAX_TITLE_LINES => {
                "; if the line is a title, set skip_lines"
            }
            advice => advice,
        };
        format!("the tag {tag} is not one of {}{advice}", tags.join(", "))
    }
}
