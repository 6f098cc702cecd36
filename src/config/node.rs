//! A TOML document as a tree whose keys and values have spans.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use toml::de::{DeTable, DeValue};

use super::Params;
use crate::diagnostic::{ConfigError, Diagnostics, Document, Span, Spanned};

pub type Node = Spanned<Item>;

#[derive(Debug, Clone)]
pub enum Item {
    /// A string. A date or a number with a point is also kept as text, exactly as it was written.
    Text(String),
    Int(i64),
    Bool(bool),
    List(Vec<Node>),
    Table(Vec<(Spanned<String>, Node)>),
}

/// A table that is left for another part of the program to load.
#[derive(Debug, Clone)]
pub struct Section {
    pub document: Arc<Document>,
    pub node: Node,
    pub params: Params,
}

impl Item {
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(entry_key, _)| entry_key.value == key).map(|(_, value)| value)
    }

    pub fn entries(&self) -> &[(Spanned<String>, Node)] {
        if let Item::Table(entries) = self { entries } else { &[] }
    }

    /// Returns the table with only those keys that `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Item {
        Item::Table(self.entries().iter().filter(|(key, _)| keep(key)).cloned().collect())
    }

    /// Returns the keys that lead to the value at `span`, joined by dots.
    pub fn path_to(&self, span: Span) -> String {
        let holds =
            |(key, value): &&(Spanned<String>, Node)| key.span.start <= span.start && span.end <= value.span.end;
        let Some((key, value)) = self.entries().iter().find(holds) else { return String::new() };
        [key.value.clone(), value.path_to(span)].join(".").trim_end_matches('.').to_owned()
    }

    /// Returns a single value as text, or `None` for a list or a table.
    pub fn scalar(&self) -> Option<String> {
        match self {
            Item::Text(text) => Some(text.clone()),
            Item::Int(int) => Some(int.to_string()),
            Item::Bool(boolean) => Some(boolean.to_string()),
            Item::List(_) | Item::Table(_) => None,
        }
    }
}

/// Reads a file that the user wrote. `what` says in messages what kind of file it is.
pub fn read_text(path: &Path, what: &str, diagnostics: &mut Diagnostics) -> Option<Arc<Document>> {
    let name = path.display().to_string();
    let bytes = diagnostics
        .keep(read_bytes(path).map_err(|error| ConfigError::new(format!("cannot read the {what} {name}: {error}"))))?;
    let (text, _, has_invalid_bytes) = encoding_rs::UTF_8.decode(&bytes);
    let document = Arc::new(Document { name, text: text.into_owned() });
    if has_invalid_bytes && let Some(at) = document.text.find(char::REPLACEMENT_CHARACTER) {
        let error = ConfigError::new(format!("the {what} is not UTF-8")).help("save it as UTF-8");
        diagnostics.add(error.at((at..at + char::REPLACEMENT_CHARACTER.len_utf8()).into()).within(&document));
        return None;
    }
    Some(document)
}

/// Reads a file of settings. A command may bind its job several times, so what came through a pipe is remembered.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    static PIPED: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
    if fs::metadata(path).is_ok_and(|found| found.is_file()) {
        return fs::read(path);
    }
    match PIPED.lock().unwrap_or_else(PoisonError::into_inner).entry(path.to_owned()) {
        Entry::Occupied(known) => Ok(known.get().clone()),
        Entry::Vacant(new) => Ok(new.insert(fs::read(path)?).clone()),
    }
}

/// Reads and parses a TOML file.
pub fn read_document(path: &Path, what: &str, diagnostics: &mut Diagnostics) -> Option<(Arc<Document>, Node)> {
    parse_document(read_text(path, what, diagnostics)?, diagnostics)
}

pub fn parse_document(document: Arc<Document>, diagnostics: &mut Diagnostics) -> Option<(Arc<Document>, Node)> {
    let mut errors = Diagnostics::default();
    let root = parse_at(&document.text, 0, &mut errors);
    diagnostics.adopt(errors, &document);
    Some((document, root?))
}

/// Parses TOML whose spans are to be counted from `offset`.
pub fn parse_at(text: &str, offset: usize, diagnostics: &mut Diagnostics) -> Option<Node> {
    let (table, errors) = DeTable::parse_recoverable(text);
    let mut last_line = None;
    for error in &errors {
        let span = error.span().unwrap_or_default();
        // One mistake often causes several parse errors on its line, so only the first is reported.
        let line = text.get(..span.start).map(|above| above.matches('\n').count());
        if line != last_line {
            last_line = line;
            diagnostics.add(ConfigError::new(error.message()).at(shifted(span, offset)));
        }
    }
    errors.is_empty().then(|| to_node(&toml::Spanned::new(0..0, DeValue::Table(table.into_inner())), offset))
}

fn shifted(range: Range<usize>, offset: usize) -> Span {
    Span { start: offset + range.start, end: offset + range.end }
}

fn to_node(spanned: &toml::Spanned<DeValue<'_>>, offset: usize) -> Node {
    let value = match spanned.get_ref() {
        DeValue::String(text) => Item::Text(text.to_string()),
        DeValue::Integer(int) => {
            i64::from_str_radix(int.as_str(), int.radix()).map_or_else(|_| Item::Text(int.to_string()), Item::Int)
        }
        DeValue::Float(float) => Item::Text(float.as_str().to_owned()),
        DeValue::Boolean(boolean) => Item::Bool(*boolean),
        DeValue::Datetime(time) => Item::Text(time.to_string()),
        DeValue::Array(items) => Item::List(items.iter().map(|item| to_node(item, offset)).collect()),
        DeValue::Table(table) => Item::Table(
            table
                .iter()
                .map(|(key, value)| {
                    let key = Spanned { value: key.get_ref().to_string(), span: shifted(key.span(), offset) };
                    (key, to_node(value, offset))
                })
                .collect(),
        ),
    };
    Spanned { value, span: shifted(spanned.span(), offset) }
}
