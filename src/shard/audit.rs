//! Whether the pieces of a file add up to one reading of it, the controls of the groups that they share included.

use std::sync::Arc;

use super::cut::Cutter;
use crate::batch::Rejects;
use crate::diagnostic::Result;
use crate::format::piece::{Piece, PieceSummary, Share};
use crate::format::reader::ReadChunk;
use crate::hierarchy::decoded::DecodedChunk;
use crate::hierarchy::record_types::RecordTypes;
use crate::hierarchy::validator::GroupValidator;
use crate::operator::{SourceSpec, StageContext};
use crate::workers::Workers;

/// Returns what a shard has found in its pieces, once it has read them.
///
/// Where a cut is a guess, the shard reads across the end of its piece. If the piece starts between two records, that
/// shows whether it also ends between two. The first piece does start so, and so all cuts are right unless some summary
/// has a doubt.
pub fn summaries(share: &Share, context: &StageContext) -> Result<Vec<PieceSummary>> {
    let mut summaries = share.take_summaries();
    for summary in summaries.iter_mut().filter(|summary| summary.doubt.is_none()) {
        let index = summary.file as usize;
        let Some(Some(piece @ Piece { is_guessed: true, end: Some(_), .. })) = share.pieces.get(&index) else {
            continue;
        };
        let cutter = Cutter::open(&context.sources[context.files[index].source], &context.files, index)?;
        if !cutter.confirms_end(piece, summary.settled) {
            summary.doubt = Some(format!("the cut at byte {} may be inside a value that spans lines", piece.bytes.end));
        }
    }
    Ok(summaries)
}

/// Returns the reason why the pieces cannot be used, if there is one. They must be in the order of the file.
pub fn doubt(source: &SourceSpec, cutter: Cutter<'_>, pieces: &[&PieceSummary]) -> Result<Option<String>> {
    let unjoined = Some("the shards have cut it in different places".to_owned());
    let Ok(cutter) = cutter.survey() else { return Ok(unjoined) };
    let mut offset = cutter.whole.bytes.start;
    let mut lingers = false;
    for piece in pieces {
        if piece.bytes.start != offset {
            return Ok(unjoined);
        }
        if let Some(doubt) = &piece.doubt {
            return Ok(Some(doubt.clone()));
        }
        if lingers && let Some(line) = piece.stray {
            return Ok(Some(format!("line {line} is out of place, and may belong to a group in another shard")));
        }
        offset = piece.bytes.end;
        lingers |= piece.lingers;
    }
    if offset != cutter.whole.bytes.end {
        return Ok(unjoined);
    }
    if pieces.iter().map(|piece| piece.records).sum::<u64>() < source.min_records.unwrap_or(0) {
        return Ok(Some("it has too few records".to_owned()));
    }
    match source.record_types() {
        Some(types) if types.hierarchy.has_group_rules() => validate_shared_groups(types, &cutter, pieces),
        _ => Ok(None),
    }
}

/// Reads the file from its closing trailers on, with the sums and counts of all that stands above them.
fn validate_shared_groups(
    types: &Arc<RecordTypes>,
    cutter: &Cutter<'_>,
    pieces: &[&PieceSummary],
) -> Result<Option<String>> {
    let whole = &cutter.whole;
    let (offset, line) = pieces.last().and_then(|last| last.tail).unwrap_or((whole.bytes.end, 1));
    let mut reader =
        cutter.reader(&Piece { bytes: offset..whole.bytes.end, lines: line - 1, start: Some(0), ..whole.clone() })?;
    let is_shared = |kind| whole.headers.iter().any(|header| header.record.kind == kind);
    let mut validator = GroupValidator::new(types.clone(), cutter.files.clone(), whole.file);
    validator.has_records = true;
    for (kind, record_type) in types.hierarchy.types.iter().enumerate() {
        if !record_type.parent.is_none_or(is_shared) || record_type.has_own_controls {
            continue;
        }
        for piece in pieces {
            if let Some(controls) = &types.types[kind].controls {
                controls.join(&mut validator.sums[kind], &piece.sums[kind]);
            }
            if !record_type.is_trailer
                && let Some(groups) = &mut reader.groups
            {
                groups.stack.counts[kind] += piece.counts[kind];
            }
        }
    }
    loop {
        let ReadChunk { records, groups, is_last, .. } = reader.next_chunk(&Workers::new(1))?;
        let decoded = DecodedChunk::new(&records, types, &cutter.profile.advice, Rejects::new(""))?;
        validator.add(&records, &decoded, &groups, is_last, None)?;
        if let Some(verdict) = validator.verdicts.values().flatten().next() {
            return Ok(Some(format!("a group that spans shards is rejected: {}", verdict.message)));
        } else if is_last {
            return Ok(None);
        }
    }
}
