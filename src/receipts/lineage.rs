//! Works out which runs' rows an appended file still has.
//!
//! Each append records the file's digest before and after. The versions of a file thus form a tree, which branches
//! where an older copy was put back. The file has the rows of the runs on the way from the root to its present version.
//! A version that no run has seen was edited by another program, and is taken to have all that the last one had,
//! unless it is a [cut copy](super::cut_copy).
//!
//! Only the runs from the oldest that is asked about need be known, unless a version turns up that none of them has seen.

use std::path::{Path, PathBuf};

use ahash::{AHashMap, AHashSet};
use serde::{Deserialize, Serialize};

use crate::io::Digest;

/// What one run did to one file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Append {
    /// The file's path below the folder of the target's path. It is empty for a path without placeholders.
    #[serde(default, skip_serializing_if = "is_empty")]
    pub name: PathBuf,
    /// This is `None` if the run began the file.
    pub before: Option<Digest>,
    pub after: Digest,
}

fn is_empty(name: &Path) -> bool {
    name.as_os_str().is_empty()
}

/// The files that one run appended to, by whether they still have its rows.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RunFiles {
    pub kept: AHashSet<PathBuf>,
    pub lost: AHashSet<PathBuf>,
}

/// The versions of one file. Runs are numbered in the order in which they are added.
#[derive(Default)]
pub struct Lineage {
    /// For each run that appended to the file, the run that it followed on.
    parents: AHashMap<usize, Option<usize>>,
    /// For each known version, the last run whose rows it has.
    versions: AHashMap<Digest, Option<usize>>,
    latest: Option<usize>,
    /// Whether a run other than the first found a version that seemed edited.
    has_edits: bool,
}

impl Lineage {
    /// `blank` is the digest of a file that has a header row and nothing else.
    pub fn add(&mut self, run: usize, append: &Append, blank: Digest) {
        self.has_edits |= self.latest.is_some() && self.seems_edited(append.before, blank);
        let parent = self.last_run_in(append.before, blank);
        self.parents.insert(run, parent);
        self.versions.extend(append.before.map(|before| (before, parent)));
        self.versions.insert(append.after, Some(run));
        self.latest = Some(run);
    }

    /// Returns each run that appended to the file, and whether the `present` version has its rows.
    pub fn runs(&self, present: Option<Digest>, blank: Digest) -> impl Iterator<Item = (usize, bool)> {
        let parent = |run: &usize| self.parents.get(run).copied().flatten();
        let kept: AHashSet<usize> = std::iter::successors(self.last_run_in(present, blank), parent).collect();
        self.parents.keys().map(move |run| (*run, kept.contains(run)))
    }

    /// Whether it could answer otherwise if it knew of earlier runs, since what seems edited may be a copy from their time.
    pub fn needs_earlier_runs(&self, present: Option<Digest>, blank: Digest) -> bool {
        self.has_edits || self.seems_edited(present, blank)
    }

    pub fn seems_edited(&self, version: Option<Digest>, blank: Digest) -> bool {
        version.is_some_and(|version| version.bytes > 0 && version != blank && !self.versions.contains_key(&version))
    }

    fn last_run_in(&self, version: Option<Digest>, blank: Digest) -> Option<usize> {
        if self.seems_edited(version, blank) { self.latest } else { *self.versions.get(&version?)? }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(appends: &[(Option<&str>, &str)], present: Option<&str>) -> Vec<usize> {
        let digest = |text: &str| Digest::of(text.as_bytes());
        let mut lineage = Lineage::default();
        for (run, (before, after)) in appends.iter().enumerate() {
            let append = Append { name: PathBuf::new(), before: before.map(digest), after: digest(after) };
            lineage.add(run, &append, digest("h"));
        }
        let runs = lineage.runs(present.map(digest), digest("h"));
        let mut kept: Vec<usize> = runs.filter(|(_, is_kept)| *is_kept).map(|(run, _)| run).collect();
        kept.sort_unstable();
        kept
    }

    #[test]
    fn a_file_has_the_rows_of_the_runs_that_led_to_it() {
        let appends = [(None, "ha"), (Some("ha"), "hab"), (Some("ha"), "hac"), (Some("hAc"), "hAcd")];
        assert_eq!(kept(&appends, Some("hAcd")), [0, 2, 3]);
        assert_eq!(kept(&appends, Some("hAc")), [0, 2]);
        assert_eq!(kept(&appends, Some("hab")), [0, 1]);
        assert_eq!(kept(&appends, Some("edited")), [0, 2, 3]);
        for emptied in [None, Some(""), Some("h")] {
            assert!(kept(&appends, emptied).is_empty());
        }
    }
}
