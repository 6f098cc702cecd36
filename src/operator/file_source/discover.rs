//! Finds the columns of a source that declares none, from the names in its files.

use ahash::AHashMap;

use crate::batch::Type;
use crate::batch::value_format::ValueFormat;
use crate::diagnostic::{Result, RunError};
use crate::format::Content;
use crate::hierarchy::fields::{FieldSpec, WhenEmpty};
use crate::io::{ByteStream, Meter, is_stream};
use crate::operator::{Catalog, SourceSpec};

/// A pipe that has been looked at, and so cannot be opened again, with its position among the run's files.
pub type OpenPipe = (usize, ByteStream);

pub fn require_files(source: &SourceSpec) -> Result {
    if source.files.is_empty() && !source.is_substituted {
        return Err(RunError::new(format!("no file matches {}", source.pattern.text)));
    }
    Ok(())
}

/// Gives a source the columns of all its files, united by name. A replay starts with those of its run.
pub fn discover_columns(catalog: &mut Catalog, source_index: usize) -> Result<Vec<OpenPipe>> {
    let source = &catalog.sources[source_index];
    require_files(source)?;
    if catalog.is_survey && source.pattern.is_standard_input() {
        return Err(RunError::new("standard input is not read ahead of a run"));
    }
    let mut united = UnitedColumns::default();
    let mut pipes = Vec::new();
    for index in source.files.clone() {
        let file = &catalog.files[index];
        let bytes = source.bytes(&catalog.files, index, Meter::default())?;
        let read_names =
            |bytes| source.open_bytes(&catalog.files, index, bytes).map(|input| (input.names, input.profile));
        let (names, profile) = if is_stream(&file.path) {
            let (names, bytes) = bytes.peek(read_names);
            pipes.push((index, bytes));
            names?
        } else {
            read_names(bytes)?
        };
        if !united.columns.is_empty() && !names.is_empty() && names.iter().all(|name| !united.has(name)) {
            let path = file.path.display();
            tracing::warn!("{path} shares no column with the files before it; does it lack its header row?");
        }
        for (name, kind) in file.excerpt.iter().flat_map(|excerpt| &excerpt.columns) {
            united.add(name, Some(*kind));
        }
        for name in &names {
            // The tool that mended a reject file may have changed its types, which must not change the replay's.
            if file.excerpt.is_none() || !united.has(name) {
                united.add(name, profile.codec.column_type(name));
            }
        }
    }
    catalog.sources[source_index].settings.content = Content::Discovered(united.specs());
    Ok(pipes)
}

/// The columns of several files. Each has a type that holds the values of all.
#[derive(Default)]
struct UnitedColumns {
    /// A column has no type while its files have only nulls of no type.
    columns: Vec<(String, Option<Type>)>,
    /// By the name in lower case.
    positions: AHashMap<String, usize>,
}

impl UnitedColumns {
    fn has(&self, name: &str) -> bool {
        self.positions.contains_key(&name.to_lowercase())
    }

    fn add(&mut self, name: &str, kind: Option<Type>) {
        let position = *self.positions.entry(name.to_lowercase()).or_insert(self.columns.len());
        match self.columns.get_mut(position) {
            Some((_, known)) => *known = known.iter().copied().chain(kind).reduce(Type::lossless_common),
            None => self.columns.push((name.to_owned(), kind)),
        }
    }

    fn specs(&self) -> Vec<FieldSpec> {
        let spec = |(name, kind): &(String, Option<Type>)| {
            let kind = kind.unwrap_or(Type::Text);
            let when_empty = if kind.is_text() { WhenEmpty::Keep } else { WhenEmpty::Null };
            FieldSpec { value_format: ValueFormat::plain(kind), when_empty, ..FieldSpec::text(name) }
        };
        self.columns.iter().map(spec).collect()
    }
}
