//! The files of one job, laid end to end so that a span alone says which of them it is in.
//!
//! A stage may be made of several files, such as a job and a layout, and the code that checks it knows only spans. The
//! job file starts at offset 0. A file that is named twice is added twice, since each use has errors of its own.

use std::ops::Range;
use std::sync::Arc;

use super::{ConfigError, Diagnostics, Document, Span};

pub struct SourceMap {
    files: Vec<MappedFile>,
}

struct MappedFile {
    document: Arc<Document>,
    start: usize,
    /// Where an earlier file names this one. The job file has no such place.
    named_at: Option<Span>,
}

impl MappedFile {
    /// The file's offsets, with one more for an error at its very end.
    fn offsets(&self) -> Range<usize> {
        self.start..self.start + self.document.text.len() + 1
    }

    fn local(&self, span: Span) -> Span {
        Span { start: span.start - self.start, end: span.end.saturating_sub(self.start) }
    }
}

impl SourceMap {
    pub fn new(job: &Arc<Document>) -> SourceMap {
        SourceMap { files: vec![MappedFile { document: job.clone(), start: 0, named_at: None }] }
    }

    /// Adds a file, and returns the offsets that its spans must have.
    pub fn add(&mut self, document: Arc<Document>, named_at: Span) -> Range<usize> {
        let start = self.files.last().map_or(0, |last| last.offsets().end);
        let file = MappedFile { document, start, named_at: Some(named_at) };
        let offsets = file.offsets();
        self.files.push(file);
        offsets
    }

    /// The files in the order in which they were added.
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.files.iter().map(|file| &*file.document)
    }

    /// The position among the [`documents`](Self::documents) of the one that holds a span.
    pub fn file_of(&self, span: Span) -> usize {
        self.files.partition_point(|file| file.start <= span.start) - 1
    }

    /// Returns `span`, then the place that names its file, and so on up to the job file.
    pub fn trail(&self, span: Span) -> impl Iterator<Item = Span> {
        std::iter::successors(Some(span), |&span| self.files[self.file_of(span)].named_at)
    }

    /// The text at a span, as it is written.
    pub fn text_at(&self, span: Span) -> &str {
        let file = &self.files[self.file_of(span)];
        let Span { start, end } = file.local(span);
        file.document.text.get(start..end).unwrap_or_default()
    }

    /// Gives each error its file and the places that lead there, and adds them all in the order of the job.
    pub fn report(&self, found: &Diagnostics, diagnostics: &mut Diagnostics) {
        let mut errors: Vec<&ConfigError> = found.iter().collect();
        errors.sort_by_cached_key(|error| {
            let mut starts: Vec<usize> = match error.span() {
                Some(span) if !error.has_file() => self.trail(span).map(|span| span.start).collect(),
                other => other.iter().map(|span| span.start).collect(),
            };
            starts.reverse();
            starts
        });
        for error in errors {
            diagnostics.add(self.locate(error.clone()));
        }
    }

    fn locate(&self, error: ConfigError) -> ConfigError {
        let Some(span) = error.span().filter(|_| !error.has_file()) else { return error };
        let place = |span: Span| {
            let file = &self.files[self.file_of(span)];
            (file.document.clone(), file.local(span))
        };
        error.placed(place(span), self.trail(span).skip(1).map(place).collect())
    }
}
