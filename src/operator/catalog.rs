//! The files that a job reads and writes, gathered while its stages are bound.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{FileState, Link, SourceSpec};
use crate::batch::{Excerpt, FileStamp, SourceFile};
use crate::database::{Address, Database};
use crate::diagnostic::{Result, Spanned};
use crate::io::layers::Packing;
use crate::io::pattern::{Match, Pattern};
use crate::io::template::Template;
use crate::io::{ArchivedName, Participant, Participants, Publisher, StreamCopy, matches_as_written};

/// A path that a stage writes.
#[derive(Debug, Clone)]
pub struct Target {
    pub stage: String,
    /// If the stage writes members of archives, this is the path of the archives.
    pub template: Spanned<Template>,
    pub packing: Packing,
    pub sources: Vec<usize>,
    pub with_reasons: bool,
    pub appends: bool,
}

impl Target {
    /// Returns how a reject file and its side files are packed, for whoever changes them other than their own stage.
    pub fn packing_of_rejects(targets: &[Target], file: &SourceFile) -> Packing {
        let path = ArchivedName::parse(&file.path).map_or_else(|| file.path.clone(), |name| name.original);
        let has_written = |target: &&Target| {
            Pattern::new(&target.template.as_pattern()).is_ok_and(|pattern| matches_as_written(&pattern, &path))
        };
        let mut candidates =
            targets.iter().filter(|target| target.with_reasons && target.sources.contains(&file.source));
        let target = candidates.clone().find(has_written).or_else(|| candidates.next());
        target.map(|target| target.packing.clone()).unwrap_or_default()
    }

    /// Whether any two files that `inputs` matches lead to different paths.
    pub fn tells_apart(&self, inputs: &Pattern) -> bool {
        let (has_folder_star, has_name_star) = inputs.uncaptured_wildcards();
        let file_name = inputs.text.rsplit('/').next().unwrap_or_default();
        let is_in_output = |capture: &String| {
            self.uses(capture) || (self.uses("@name") && file_name.contains(&format!("{{{capture}")))
        };
        !has_folder_star && (self.uses("@name") || !has_name_star) && inputs.captures.iter().all(is_in_output)
    }

    /// Whether each file that `inputs` matches gets a path of its own, which is made from its name.
    pub fn is_named_after(&self, inputs: &Pattern) -> bool {
        self.tells_apart(inputs) && (self.uses("@name") || !inputs.captures.is_empty())
    }

    fn uses(&self, name: &str) -> bool {
        self.template.placeholders.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(name))
    }

    /// Finishes or undoes killed runs that wrote where these targets lead.
    pub fn recover(targets: &[Target], participants: &Participants) -> Result {
        let templates = targets.iter().map(|target| &target.template).filter(|template| !template.is_standard_output());
        let folders: BTreeSet<(&Path, usize)> =
            templates.map(|template| (template.folder(), template.depth())).collect();
        folders.into_iter().try_for_each(|(folder, depth)| Publisher::recover(folder, depth, participants))
    }
}

/// Files for a source to read in place of those that its path matches.
#[derive(Debug, Clone)]
pub struct Substitute {
    pub source: String,
    pub files: Vec<InputFile>,
}

/// A file for a source to read. The fields are those of [`SourceFile`].
#[derive(Debug, Clone)]
pub struct InputFile {
    pub at: Match,
    pub label: String,
    pub name: String,
    pub stamp: Option<FileStamp>,
    pub excerpt: Option<Arc<Excerpt>>,
    pub stream_copy: Option<Arc<StreamCopy>>,
}

impl InputFile {
    pub fn new(at: Match, stamp: Option<FileStamp>) -> InputFile {
        let label = at.path.display().to_string();
        let name = at.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        InputFile { at, label, name, stamp, excerpt: None, stream_copy: stamp.is_none().then(Arc::default) }
    }

    /// A file as it was found for an earlier pass.
    pub fn again(file: &SourceFile, state: &FileState) -> InputFile {
        let captures = file.captures.iter().map(|(_, value)| value.clone()).collect();
        InputFile {
            at: Match { path: file.path.clone(), captures },
            label: file.label.clone(),
            name: file.name.clone(),
            stamp: file.stamp,
            excerpt: file.excerpt.clone(),
            stream_copy: state.stream_copy.clone(),
        }
    }
}

#[derive(Default)]
pub struct Catalog {
    pub sources: Vec<SourceSpec>,
    pub files: Vec<SourceFile>,
    pub targets: Vec<Target>,
    /// Files that stages read besides their sources.
    pub other_inputs: Vec<PathBuf>,
    pub databases: Vec<Arc<Database>>,
    /// The tables that the job loads, each as its database, schema and name.
    pub tables: Vec<String>,
    /// The address and the bare name of each of those.
    pub loads: Vec<(Address, String)>,
    pub substitutes: Vec<Substitute>,
    /// Whether binding is to go on past a source whose columns cannot be found.
    pub is_survey: bool,
    /// Whether a link may have no reader.
    pub allows_unread: bool,
}

impl Catalog {
    /// Stages that name one database share it.
    pub fn database(&mut self, address: Address) -> Arc<Database> {
        let is_same = |known: &&Arc<Database>| {
            known.address.identity() == address.identity() && known.address.user == address.user
        };
        if let Some(known) = self.databases.iter().find(is_same) {
            return known.clone();
        }
        let database = Database::new(address, self.databases.last().map(Arc::as_ref));
        self.databases.push(database.clone());
        database
    }

    pub fn participants(&self) -> Vec<Arc<dyn Participant>> {
        self.databases.iter().map(|database| database.clone() as _).collect()
    }

    pub fn files_of<'a>(&'a self, sources: &'a [usize]) -> impl Iterator<Item = &'a SourceFile> {
        sources.iter().flat_map(|&source| &self.files[self.sources[source].files.clone()])
    }

    /// What messages call the file or files that a link's rows come from.
    pub fn describe(&self, link: &Link) -> Option<String> {
        let [source] = link.sources[..] else { return None };
        Some(match &self.files[self.sources[source].files.clone()] {
            [file] => file.name.clone(),
            _ => self.sources[source].pattern.text.clone(),
        })
    }
}
