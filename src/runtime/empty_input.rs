//! Stops a run in which an empty input, as a failed transfer leaves one, would wipe out the last run's rows.

use std::path::Path;

use super::Report;
use crate::batch::SourceFile;
use crate::diagnostic::Result;
use crate::format::FileProfile;
use crate::io::matches_as_written;
use crate::io::pattern::Pattern;
use crate::operator::{StageContext, Target};

pub fn check(targets: &[Target], context: &StageContext, report: &Report) -> Result {
    for source in context.sources.iter().filter(|source| source.min_records.is_none()) {
        let has_records = report.sources.iter().any(|(name, counts)| *name == source.name && counts.records > 0);
        for index in source.files.clone().filter(|&index| is_empty(context, index, has_records)) {
            let file = &context.files[index];
            if let Some(output) = replaced_output(file, targets, context)? {
                let harm = format!("{} is empty, and the run would replace {output} without its rows", file.label);
                return Err(source.refusal_of_empty(&harm));
            }
        }
    }
    Ok(())
}

/// Fails if `stage` has compared its rows with nothing because all records of one of `sources` were rejected, as those of
/// a file that lacks its trailer are.
pub fn check_counterpart(stage: &str, sources: &[usize], context: &StageContext, report: &Report) -> Result {
    for source in sources.iter().map(|&source| &context.sources[source]).filter(|source| !source.may_be_empty()) {
        let counts = report.sources.iter().find(|(name, _)| *name == source.name);
        if counts.is_some_and(|(_, counts)| counts.rejected >= counts.details.max(1)) {
            let harm =
                format!("all records of `{}` were rejected, so `{stage}` would match nothing with it", source.name);
            return Err(source.refusal_of_empty(&harm));
        }
    }
    Ok(())
}

/// Names an older output that the run would replace, and that the rows of `file` would have gone to. How many rows the
/// new output has does not matter, since a total of no rows is still a row.
fn replaced_output(file: &SourceFile, targets: &[Target], context: &StageContext) -> Result<Option<String>> {
    let is_fed = |target: &&Target| !target.with_reasons && !target.appends && target.sources.contains(&file.source);
    for Target { template, .. } in targets.iter().filter(is_fed) {
        let exact = template.fixed().or_else(|| template.for_file(file)?.ok());
        let pattern = Pattern::new(&template.pattern_for(file));
        let is_of_target = |path: &Path| match &exact {
            Some(exact) => path == exact,
            None => pattern.as_ref().is_ok_and(|pattern| matches_as_written(pattern, path)),
        };
        if let Some(path) = context.publisher.find_overwritten(is_of_target)? {
            return Ok(Some(path.display().to_string()));
        }
    }
    Ok(context.publisher.table_replaced_by(file.source)?.map(|table| format!("the table {table}")))
}

/// A header row or a title with no records below it says that the sender had none, and is not empty.
fn is_empty(context: &StageContext, index: usize, source_has_records: bool) -> bool {
    let file = &context.files[index];
    match source_has_records {
        _ if file.excerpt.is_some() => false,
        true => context.has_no_bytes(index),
        false => {
            let has_top = |profile: &FileProfile| profile.preamble.iter().any(u8::is_ascii_alphanumeric);
            !context.profile(index as u32).is_some_and(|profile| has_top(&profile) || profile.codec.marks_its_end())
        }
    }
}
