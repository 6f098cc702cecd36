//! Finds the files of earlier runs that remain among a run's outputs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ahash::AHashSet;

use super::inputs_of;
use crate::batch::{FileStamp, SourceFile};
use crate::io::pattern::Pattern;
use crate::io::{
    Parts, Published, SIDE_SUFFIXES, identity, is_replay_output, is_stream, matches_as_written, parts_pattern, whole_of,
};
use crate::operator::Target;

/// Older files that fit an output's path, and for which this run had no rows.
///
/// They are reported and never removed, because a file whose value has since been corrected looks the same as a file
/// from another night.
#[derive(Debug, Default, serde::Serialize)]
#[serde(transparent)]
pub struct LeftOver {
    /// The paths, grouped by output, with the newest of each first.
    pub paths: Vec<String>,
    /// Whether the run seems to take the place of the one that wrote them, rather than to follow it.
    #[serde(skip)]
    pub seems_stale: bool,
}

impl LeftOver {
    /// `is_passed_over` says whether the input at a position had been delivered before.
    pub fn find(
        targets: &[Target],
        inputs: &[SourceFile],
        is_passed_over: impl Fn(usize) -> bool,
        published: &[Published],
    ) -> LeftOver {
        let mut left_over = LeftOver::default();
        let is_split = |target: &&Target| !target.appends && !target.with_reasons && target.template.fixed().is_none();
        if !targets.iter().any(|target| is_split(&target)) {
            return left_over;
        }
        let written = published.iter().map(|output| Path::new(&output.path));
        let mut known: AHashSet<PathBuf> = written.chain(inputs.iter().map(|file| &*file.path)).map(identity).collect();
        for target in targets.iter().filter(is_split) {
            let whole = target.template.as_pattern();
            let Ok(pattern) = Pattern::new(&whole) else { continue };
            let parts =
                Pattern::new(&parts_pattern(&whole)).into_iter().flat_map(|parts| parts.matches().unwrap_or_default());
            let parts = parts.filter(|part| whole_of(&part.path).is_some_and(|whole| Parts::has_marker(&whole)));
            let found = parts.chain(pattern.matches().unwrap_or_default());
            let found: BTreeSet<OsString> = found.map(|found| found.path.into()).collect();
            let mut paths: Vec<PathBuf> = found
                .into_iter()
                .map(PathBuf::from)
                .filter(|path| is_data_file(path) && !known.contains(&identity(path)))
                .collect();

            // A file that is named after another input belongs to the run of that input.
            let mut narrowed: BTreeSet<String> =
                inputs_of(target, inputs).map(|file| target.template.pattern_for(file)).collect();
            let is_per_input = !narrowed.contains(&whole);
            if is_per_input && !paths.is_empty() {
                // What an input got when it was delivered, such as its acknowledgement, still holds.
                for (_, file) in inputs.iter().enumerate().filter(|&(input, _)| is_passed_over(input)) {
                    narrowed.remove(&target.template.pattern_for(file));
                }
                let patterns: Vec<Pattern> = narrowed.iter().filter_map(|text| Pattern::new(text).ok()).collect();
                paths.retain(|path| patterns.iter().any(|pattern| fits(pattern, path)));
            }

            let outputs: Vec<&Published> =
                published.iter().filter(|output| fits(&pattern, output.path.as_ref())).collect();
            let is_rerun = is_per_input || outputs.is_empty() || outputs.iter().any(|output| output.has_replaced);
            left_over.seems_stale |= is_rerun && !paths.is_empty();
            paths.sort_by_cached_key(|path| Reverse(FileStamp::of(path).map(|stamp| stamp.modified)));
            known.extend(paths.iter().map(|path| identity(path)));
            left_over.paths.extend(paths.iter().map(|path| path.display().to_string()));
        }
        left_over
    }
}

/// Whether a pattern matches a file, or the output that the file is a part of.
fn fits(pattern: &Pattern, path: &Path) -> bool {
    matches_as_written(pattern, path) || whole_of(path).is_some_and(|whole| matches_as_written(pattern, &whole))
}

fn is_data_file(path: &Path) -> bool {
    !is_stream(path)
        && !is_replay_output(path)
        && !SIDE_SUFFIXES.iter().any(|suffix| path.to_string_lossy().ends_with(suffix))
}
