//! The files that users write, and ranges of their text. A [`Document`] and a [`Span`] together are a place in a job.

use std::ops::Range;

/// A file that the user wrote, such as a job or a parameter file. Its name is the one that messages show.
#[derive(Debug)]
pub struct Document {
    pub name: String,
    pub text: String,
}

impl Document {
    /// The line on which a span starts, from 1.
    pub(super) fn line_of(&self, span: Span) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }
}

/// A range of bytes in a document's text. Among the files of a job, a [`SourceMap`](super::SourceMap) tells which
/// document it belongs to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Span { start: range.start, end: range.end }
    }
}
