//! The files that a job reads and writes, gathered while its stages are bound.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::Link;
use crate::batch::{Kind, SourceFile, Stamp};
use crate::diagnostic::At;
use crate::format::hierarchy::{Hierarchy, Unknown};
use crate::format::layouts::Layouts;
use crate::format::pattern::{Match, Pattern};
use crate::format::template::Template;

/// A `read` stage, as far as others need to know it.
#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub pattern: At<Pattern>,
    /// Its part of [`Catalog::files`].
    pub files: Range<usize>,
    /// From its own `record`, or from a `carry_forward` further down. Either way the reader builds the groups, so that
    /// a record rejected on the way still has its parents.
    pub hierarchy: Option<Hierarchy>,
    pub unknown: Unknown,
    /// From its own `record`.
    pub layouts: Option<Arc<Layouts>>,
    /// The record types and `carry_forward` stages by which its groups are known.
    pub groups: Vec<(String, Kind)>,
}

/// A path that a stage writes.
#[derive(Debug, Clone)]
pub struct Target {
    pub template: At<Template>,
    pub sources: Vec<usize>,
    pub with_reasons: bool,
    pub appends: bool,
}

/// Files for a source to read in place of those that its path matches.
#[derive(Debug, Clone)]
pub struct Substitute {
    pub source: String,
    pub files: Vec<(Option<Stamp>, Match)>,
}

#[derive(Default)]
pub struct Catalog {
    pub sources: Vec<Source>,
    pub files: Vec<SourceFile>,
    pub targets: Vec<Target>,
    /// Files that stages read besides their sources.
    pub other_inputs: Vec<PathBuf>,
    pub substitutes: Vec<Substitute>,
}

impl Catalog {
    pub fn files_of<'a>(&'a self, sources: &'a [usize]) -> impl Iterator<Item = &'a SourceFile> {
        sources.iter().flat_map(|&source| &self.files[self.sources[source].files.clone()])
    }

    /// What a clerk would call the place that a link's rows come from.
    pub fn describe(&self, link: &Link) -> Option<String> {
        let [source] = link.sources[..] else { return None };
        Some(match &self.files[self.sources[source].files.clone()] {
            [file] => file.name.clone(),
            _ => self.sources[source].pattern.text.clone(),
        })
    }
}
