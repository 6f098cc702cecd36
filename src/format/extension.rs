//! The formats that a path's extension names. They are listed here, and not in their folders, so that a build without
//! one of them still knows that its files are not text.

use std::path::Path;

use crate::diagnostic::ConfigError;
use crate::io::compression::{ends_in_layer, split_extensions};

/// Each extension, with the name of its format.
const EXTENSIONS: [(&str, &str); 7] = [
    ("json", "json"),
    ("jsonl", "jsonl"),
    ("ndjson", "jsonl"),
    ("parquet", "parquet"),
    ("xls", "xlsx"),
    ("xlsm", "xlsx"),
    ("xlsx", "xlsx"),
];

/// The extensions of the kinds of workbook that cannot be written.
const OTHER_WORKBOOKS: [&str; 4] = ["xls", "xlsm", "xlsb", "ods"];

/// The extension under any that only pack the file: `xlsx` for `in/a.xlsx.gz`.
pub fn inner(path: &str) -> Option<&str> {
    let name = path.rsplit('/').next().unwrap_or(path);
    split_extensions(name).1.split('.').nth(1)
}

/// The format that a path names, if it names one.
pub fn named_by(path: &str) -> Option<&'static str> {
    let extension = inner(path)?;
    EXTENSIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)).map(|&(_, format)| format)
}

/// Whether some extension names the format.
pub(super) fn names(format: &str) -> bool {
    EXTENSIONS.iter().any(|&(_, named)| named == format)
}

/// Whether the files that a pattern matches may have different extensions.
pub fn is_open(pattern: &str) -> bool {
    let is_wild = |text: &str| text.contains(['*', '{', '}']);
    match inner(pattern) {
        Some(extension) if !ends_in_layer(Path::new(&format!("name.{extension}"))) => is_wild(extension),
        _ => is_wild(pattern.rsplit('/').next().unwrap_or(pattern)),
    }
}

/// Refuses a path to write whose extension promises another kind of workbook than the one that it would get.
pub fn check_writable(path: &str) -> Result<(), ConfigError> {
    let is_other_workbook =
        |extension: &&str| OTHER_WORKBOOKS.iter().any(|other| other.eq_ignore_ascii_case(extension));
    match inner(path).filter(is_other_workbook) {
        Some(extension) => Err(ConfigError::new(format!("a workbook cannot be written as `.{extension}`"))
            .help("end the path in `.xlsx`, or set format = \"csv\" to write text")),
        None => Ok(()),
    }
}
