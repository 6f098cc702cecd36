//! The names of side files, of part files, and of the outputs of a replay.

use std::path::{Path, PathBuf};

use crate::io::{compression, raw};

pub const REASONS_SUFFIX: &str = ".reasons.csv";
pub const STATE_SUFFIX: &str = ".state.json";
pub const AUDIT_SUFFIX: &str = ".audit.jsonl";
const REPLAY_INFIX: &str = ".replay-";
const PART_INFIX: &str = ".part-";
const PART_DIGITS: usize = 5;
pub const SIDE_SUFFIXES: [&str; 3] = [REASONS_SUFFIX, STATE_SUFFIX, AUDIT_SUFFIX];

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    std::ffi::OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
}

/// Returns the reject file that `path` is a side file of, if it is named like one.
pub fn reject_file_of(path: &Path) -> Option<PathBuf> {
    let name = path.to_string_lossy();
    SIDE_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).map(PathBuf::from)
}

/// Returns the path of one part of an output, such as `orders.part-00000.csv`. Numbers begin at 0.
pub fn part_path(whole: &Path, number: u32) -> PathBuf {
    with_infix(whole, &format!("{PART_INFIX}{number:0PART_DIGITS$}"))
}

/// Turns the text of a pattern for some outputs into one for their parts.
pub fn parts_pattern(pattern: &str) -> String {
    with_infix(pattern.as_ref(), &format!("{PART_INFIX}*")).display().to_string()
}

/// Returns the output that `path` is a part of, if it is named like one.
pub fn whole_of(path: &Path) -> Option<PathBuf> {
    let (stem, rest) = path.file_name()?.to_str()?.rsplit_once(PART_INFIX)?;
    let (digits, extensions) = rest.split_at_checked(PART_DIGITS)?;
    let whole = path.with_file_name([stem, extensions].concat());
    (part_path(&whole, digits.parse().ok()?) == path).then_some(whole)
}

fn with_infix(path: &Path, infix: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extensions) = compression::split_extensions(&name);
    path.with_file_name([stem, infix, extensions].concat())
}

/// Returns the first free name for a replay's output, such as `orders.replay-1.csv`.
pub fn replay_path(path: &Path) -> PathBuf {
    (1..)
        .map(|number| with_infix(path, &format!("{REPLAY_INFIX}{number}")))
        .find(|path| !path.exists() && !matches!(raw::stamp(path), Ok(Some(_))))
        .unwrap_or_default()
}

/// Whether a file is named as a replay names its outputs.
pub fn is_replay_output(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once(REPLAY_INFIX).is_some_and(|(_, rest)| rest.starts_with(|first: char| first.is_ascii_digit()))
}
