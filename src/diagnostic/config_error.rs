//! Errors in a job, a parameter file or the command line, shown with the line that holds them.

use std::fmt;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::secrets::blank_secrets;
use super::{Document, Span, closest, listed, masked};

/// An error or a warning about something that the user wrote.
///
/// Its place is a file and a span, which are attached separately. The code that finds the error usually knows only the
/// span, and sets it with [`at`](Self::at). The code that read the file adds that with [`within`](Self::within) or
/// [`Diagnostics::adopt`]. The first span and the first file to be set are kept, so an error in a file that a job
/// refers to still points into that file after it has been passed up. An error that lacks either is shown with no
/// source line.
#[derive(Debug, Clone)]
pub struct ConfigError {
    message: String,
    help: Option<String>,
    span: Option<Span>,
    document: Option<Arc<Document>>,
    /// If the file is a shared one, these are the place that names it, the place that names that file, and so on.
    used_at: Vec<Place>,
    is_warning: bool,
}

type Place = (Arc<Document>, Span);

impl ConfigError {
    pub fn new(message: impl Into<String>) -> Self {
        ConfigError {
            message: masked(&message.into()).into_owned(),
            help: None,
            span: None,
            document: None,
            used_at: Vec::new(),
            is_warning: false,
        }
    }

    /// Reports that there is no `kind` called `name`. The help suggests the closest of `known`, or lists them.
    pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let error = ConfigError::new(format!("unknown {kind} `{name}`"));
        match closest(name, known.iter().copied()) {
            Some(suggestion) => error.help(format!("did you mean `{suggestion}`?")),
            None if known.is_empty() => error.help("there are none"),
            None => error.help(format!("choose from {}", listed(&known))),
        }
    }

    /// Sets the span, unless it is set already: the innermost caller knows the most precise one.
    pub fn at(mut self, span: Span) -> Self {
        self.span.get_or_insert(span);
        self
    }

    /// Sets the file that the span refers to, unless it is set already.
    pub fn within(mut self, document: &Arc<Document>) -> Self {
        self.document.get_or_insert_with(|| document.clone());
        self
    }

    /// Replaces a span of a [`SourceMap`](super::SourceMap) by the place in a file that it stands for.
    pub(super) fn placed(self, (document, span): Place, used_at: Vec<Place>) -> Self {
        ConfigError { document: Some(document), span: Some(span), used_at, ..self }
    }

    pub(super) fn has_file(&self) -> bool {
        self.document.is_some()
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(masked(&help.into()).into_owned());
        self
    }

    /// Prefixes the message with what the error is part of, for cases where a span cannot show that.
    pub fn inside(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    pub fn warning(mut self) -> Self {
        self.is_warning = true;
        self
    }

    pub fn span(&self) -> Option<Span> {
        self.span
    }

    pub fn is_warning(&self) -> bool {
        self.is_warning
    }

    /// Returns the file and the span, if both are set and the span lies within the file.
    fn location(&self) -> Option<(&Document, Span)> {
        let document = self.document.as_deref()?;
        let span = self.span?;
        document.text.get(span.start..span.end).map(|_| (document, span))
    }

    /// Renders the error over several lines, with its source line and with secrets blanked out.
    pub fn render(&self, colour: bool) -> String {
        let level = if self.is_warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&self.message));
        let shown = self.location().map(|(document, span)| (document, span, blank_secrets(&document.text)));
        if let Some((document, span, text)) = &shown {
            let mark = AnnotationKind::Primary.span(span.start..span.end);
            group = group.element(Snippet::source(text).path(&document.name).annotation(mark));
        }
        let users: Vec<String> = self.used_at.iter().map(|(document, _)| blank_secrets(&document.text)).collect();
        for ((document, span), text) in self.used_at.iter().zip(&users) {
            let mark = AnnotationKind::Context.span(span.start..span.end).label("used here");
            group = group.element(Snippet::source(text).path(&document.name).annotation(mark));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}

/// Writes the error on one line, for logs and reports.
impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((document, span)) = self.location() {
            write!(f, "{}:{}: ", document.name, document.line_of(span))?;
        }
        f.write_str(&self.message)?;
        for (document, span) in &self.used_at {
            write!(f, ", used at {}:{}", document.name, document.line_of(*span))?;
        }
        if let Some(help) = &self.help {
            write!(f, "; {help}")?;
        }
        Ok(())
    }
}

/// The errors and warnings that one pass over a job has found.
#[derive(Debug, Default)]
pub struct Diagnostics(Vec<ConfigError>);

impl Diagnostics {
    pub fn add(&mut self, error: ConfigError) {
        self.0.push(error);
    }

    /// Returns the value, or records the error and returns `None`, so that checking can go on.
    pub fn keep<T>(&mut self, result: Result<T, ConfigError>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    /// Appends the errors found in one document, in the order of their lines. Those that have no file yet get this one.
    pub fn adopt(&mut self, mut found: Diagnostics, document: &Arc<Document>) {
        found.0.sort_by_key(|error| error.span.map(|span| span.start));
        self.0.extend(found.0.into_iter().map(|error| error.within(document)));
    }

    pub fn errors(&self) -> usize {
        self.iter().filter(|error| !error.is_warning).count()
    }

    /// Lists the errors, one on each line, without the warnings.
    pub fn summary(&self) -> String {
        self.iter().filter(|error| !error.is_warning).map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    pub fn iter(&self) -> impl Iterator<Item = &ConfigError> {
        self.0.iter()
    }
}
