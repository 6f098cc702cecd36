//! Refuses an input that is empty, as a failed transfer leaves one, where a stage would take that for the truth.

use super::{SourceSpec, StageContext};
use crate::diagnostic::{Result, RunError};
use crate::io::compression::is_empty_file;

impl SourceSpec {
    pub fn may_be_empty(&self) -> bool {
        self.min_records == Some(0)
    }

    /// Returns the error for an empty input. `harm` says what is missing, and what would come of that.
    pub fn refusal_of_empty(&self, harm: &str) -> RunError {
        RunError::new(format!("{harm}; if it may be empty, set min_records = 0 on `{}`", self.name))
    }
}

impl StageContext {
    /// Whether the input at a position of `files` is empty once it is unpacked. A pipe or a replayed file never is.
    pub fn has_no_bytes(&self, file: usize) -> bool {
        let file = &self.files[file];
        file.excerpt.is_none() && file.stamp.is_some() && is_empty_file(&file.path).unwrap_or(false)
    }

    /// Fails if some `sources` have a file without a byte. `harm` says what the stage would otherwise do.
    pub fn refuse_empty_files(&self, sources: &[usize], harm: &str) -> Result {
        self.refuse_files(sources, "is empty", harm, |_, file| self.has_no_bytes(file))
    }

    /// Does the same for a file that has only a header.
    pub fn refuse_files_without_records(&self, sources: &[usize], harm: &str) -> Result {
        self.refuse_files(sources, "has no records", harm, |source, file| {
            source.query.is_none() && source.has_no_records(file)
        })
    }

    fn refuse_files(
        &self,
        sources: &[usize],
        state: &str,
        harm: &str,
        is_empty: impl Fn(&SourceSpec, usize) -> bool,
    ) -> Result {
        for source in sources.iter().map(|&source| &self.sources[source]).filter(|source| source.min_records.is_none())
        {
            if let Some(file) = source.files.clone().find(|&file| is_empty(source, file)) {
                let label = &self.files[file].label;
                return Err(source.refusal_of_empty(&format!("{label} {state}, so `{}` {harm}", self.name)));
            }
        }
        Ok(())
    }
}
