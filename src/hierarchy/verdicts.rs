//! Why groups are rejected, and the reasons that their records get for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::chunk::RecordChunk;
use super::tree::SKIPPED;
use crate::batch::{Files, Rejects, SourceFile, code};

/// Why a group is rejected.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Verdict {
    /// The line of the record at fault, or 0 if there is none.
    pub(super) line: u64,
    pub(super) code: String,
    pub(super) field: String,
    pub(super) value: String,
    pub message: String,
}

/// The verdicts on each group, by the line of its header. Line 0 stands for the whole file.
pub type Verdicts = BTreeMap<u64, Vec<Verdict>>;

impl Verdict {
    /// An empty `code` means that the record on `line` already has a reason.
    pub(super) fn on(line: u64, code: &str, message: String) -> Verdict {
        Verdict { line, code: code.to_owned(), field: String::new(), value: String::new(), message }
    }
}

/// The verdicts on the groups of one chunk, which any thread can apply.
pub struct ChunkVerdicts {
    pub(super) verdicts: Verdicts,
    pub(super) files: Files,
    pub(super) file: u32,
}

impl ChunkVerdicts {
    fn file(&self) -> &SourceFile {
        &self.files[self.file as usize]
    }

    /// Rejects the records of the chunk whose groups have a verdict.
    pub fn apply(&self, records: &RecordChunk, rejects: &mut Rejects) {
        if self.verdicts.is_empty() {
            return;
        }
        // For each record, the innermost rejected group that it is in, and that group's first verdict.
        let mut rejected_with: Vec<Option<(u64, &Verdict)>> = vec![None; records.chunk.records.len()];
        let first_on =
            |group: u64| Some((group, self.verdicts.get(&group)?.iter().min_by_key(|verdict| verdict.line)?));
        for index in records.in_order() {
            let record = records.chunk.record(index);
            let outer = rejected_with.get(record.parent as usize).copied().unwrap_or_else(|| first_on(0));
            rejected_with[index as usize] = first_on(record.line).or(outer);
            let Some((group, cause)) =
                rejected_with[index as usize].filter(|_| record.kind != SKIPPED && !rejects.has(index))
            else {
                continue;
            };
            let groups = [record.line, records.chunk.parent_line(record)]
                .into_iter()
                .filter_map(|group| self.verdicts.get(&group));
            for verdict in
                groups.flatten().filter(|verdict| [0, record.line].contains(&verdict.line) && !verdict.code.is_empty())
            {
                rejects.add(index, &verdict.code, &verdict.field, verdict.value.as_bytes(), &verdict.message);
            }
            if !rejects.has(index) {
                let whole = if group == 0 {
                    "the file".to_owned()
                } else {
                    format!("the group from line {}", self.file().source_line(group))
                };
                let at_fault = if cause.line == 0 {
                    "its trailer".to_owned()
                } else {
                    format!("line {}", self.file().source_line(cause.line))
                };
                rejects.add(
                    index,
                    code::GROUP_REJECTED,
                    "",
                    b"",
                    &format!("{whole} is rejected as a whole; see {at_fault}"),
                );
            }
        }
    }
}
