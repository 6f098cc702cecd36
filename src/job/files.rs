//! The files that a job is written in: its own, those that it includes, and its shared layouts.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::config::{Node, parse_at, read_text};
use crate::diagnostic::{Diagnostics, Document, SourceMap, Span, Spanned, hex};
use crate::io::identity;

/// Each file is read once for a run, so every pass sees the same text.
pub struct JobFiles {
    pub source_map: SourceMap,
    /// The path of each file of the source map.
    paths: Vec<PathBuf>,
}

/// A file that another file of the job names.
pub struct SharedFile {
    pub root: Node,
    /// The offsets of its spans in the source map.
    pub offsets: Range<usize>,
}

impl JobFiles {
    pub fn new(path: PathBuf, job: &Arc<Document>) -> JobFiles {
        JobFiles { source_map: SourceMap::new(job), paths: vec![path] }
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Resolves a path against the folder of the file that it is written in. If that file is a symbolic link, the folder
    /// is that of its target, so that a file means the same by every name.
    pub fn resolve(&self, written: &Spanned<String>) -> PathBuf {
        let file = &self.paths[self.source_map.file_of(written.span)];
        if file.is_symlink() { beside(&identity(file), written) } else { beside(file, written) }
    }

    /// The files by which the job comes to a place, from the job file to the one that holds the place.
    pub fn chain_to(&self, span: Span) -> Vec<&Path> {
        let mut chain: Vec<&Path> =
            self.source_map.trail(span).map(|span| &*self.paths[self.source_map.file_of(span)]).collect();
        chain.reverse();
        chain
    }

    /// Reads and parses the file at a path. `what` says in messages what kind of file it is.
    pub fn read(&mut self, written: &Spanned<String>, what: &str, diagnostics: &mut Diagnostics) -> Option<SharedFile> {
        let path = self.resolve(written);
        if path.exists() && !path.is_file() {
            diagnostics.add(written.error(format!("the {what} {} is not a regular file", path.display())));
            return None;
        }
        let mut failures = Diagnostics::default();
        let Some(document) = read_text(&path, what, &mut failures) else {
            let error = written.error(failures.summary());
            diagnostics.add(if path.exists() { error } else { error.help("the path is relative to this file") });
            return None;
        };
        let offsets = self.source_map.add(document.clone(), written.span);
        self.paths.push(path);
        Some(SharedFile { root: parse_at(&document.text, offsets.start, diagnostics)?, offsets })
    }

    /// The SHA-256 of the text of all the files. Their paths are left out, since those differ between machines.
    pub fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        for (position, document) in self.source_map.documents().enumerate() {
            if position > 0 {
                // No UTF-8 text has this byte, so it keeps the files apart.
                hasher.update([0xff]);
            }
            hasher.update(&document.text);
        }
        hex(&hasher.finalize())
    }
}

/// Resolves `relative` against the folder of `file`. A leading `../` is removed where that leads to the same place.
pub fn beside(file: &Path, relative: &str) -> PathBuf {
    let folder = file.parent().unwrap_or(Path::new(""));
    let is_plain_folder = matches!(folder.components().next_back(), Some(Component::Normal(_))) && !folder.is_symlink();
    match relative.strip_prefix("../") {
        Some(rest) if is_plain_folder => beside(folder, rest),
        _ => folder.join(relative),
    }
}
