//! Shared layouts. Where `columns` or `record` names a file, that file's key of the same name takes its place.
//!
//! A layout describes a data file as `read` does. For `write` it is turned round, so that the same layout reads what it
//! has written.

use super::files::JobFiles;
use super::parse::WrittenStage;
use crate::config::{Item, Node, Params};
use crate::diagnostic::{ConfigError, Diagnostics, Spanned};

const KEYS: [&str; 2] = ["columns", "record"];
const EXTENSION: &str = ".toml";
/// These formats write a field that is declared as for reading, so their layouts stay as they are.
const SYMMETRIC_FORMATS: [&str; 2] = ["x12", "edifact"];

type Entries = Vec<(Spanned<String>, Node)>;

/// Replaces the names of layouts in a stage's keys. After an error the stage is no longer valid.
pub fn fill_in(stage: &mut WrittenStage, files: &mut JobFiles, diagnostics: &mut Diagnostics) {
    let kind = stage.kind();
    let format = stage.keys.get("format").and_then(|name| stage.params.fill(&name.scalar()?).ok()).unwrap_or_default();
    let is_symmetric = SYMMETRIC_FORMATS.iter().any(|name| name.eq_ignore_ascii_case(&format));
    let ("read" | "write", Item::Table(entries)) = (kind, &mut stage.keys.value) else { return };
    for (key, value) in entries {
        let Some(path) = named_file(key, value, &stage.params) else { continue };
        let errors_before = diagnostics.errors();
        let layout = diagnostics.keep(path).and_then(|path| read(key, &path, files, diagnostics));
        // The list keeps the span of the file's name, so an error about the list as a whole points at the stage.
        value.value = Item::List(layout.unwrap_or_default());
        if kind == "write" && !is_symmetric {
            turn_round(key, value, diagnostics);
        }
        stage.is_valid &= diagnostics.errors() == errors_before;
    }
}

/// Returns the path that a key's value is, if it is one. Any other text in `columns` declares a single column.
fn named_file(key: &str, value: &Node, params: &Params) -> Option<Result<Spanned<String>, ConfigError>> {
    let Item::Text(text) = &value.value else { return None };
    let path = params.fill(text).map(|path| value.with(path)).map_err(|error| error.at(value.span));
    let has_extension = path.as_ref().map_or(text.as_str(), |path| path).ends_with(EXTENSION);
    (key == "record" || (key == "columns" && has_extension)).then_some(path)
}

/// Reads the items of one key of a layout.
fn read(key: &str, path: &Spanned<String>, files: &mut JobFiles, diagnostics: &mut Diagnostics) -> Option<Vec<Node>> {
    let root = files.read(path, "layout", diagnostics)?.root;
    for (unknown, _) in root.entries().iter().filter(|(key, _)| !KEYS.contains(&key.as_str())) {
        diagnostics.add(ConfigError::unknown("key", unknown, KEYS).at(unknown.span));
    }
    let missing = || path.error(format!("the layout {path} has no `{key}`"));
    let mut node = diagnostics.keep(root.get(key).ok_or_else(missing))?.clone();
    Some(items(&mut node).to_vec())
}

/// The items of a list, for which a single value may stand.
fn items(node: &mut Node) -> &mut [Node] {
    match node {
        Spanned { value: Item::List(items), .. } => items,
        single => std::slice::from_mut(single),
    }
}

/// Makes a layout's `columns` or `record` fit for `write`.
fn turn_round(key: &str, list: &mut Node, diagnostics: &mut Diagnostics) {
    for (position, item) in items(list).iter_mut().enumerate() {
        if key == "columns" {
            turn_column_round(item, position, diagnostics);
        } else if let Item::Table(entries) = &mut item.value {
            let fields = entries.iter_mut().filter(|(key, _)| key.value == "fields").flat_map(|(_, list)| items(list));
            for field in fields {
                if let Item::Table(entries) = &mut field.value {
                    swap_names(entries);
                }
            }
        }
    }
}

fn turn_column_round(column: &mut Node, position: usize, diagnostics: &mut Diagnostics) {
    if let Item::Text(short) = &column.value {
        let entry = |key: &str, text: &str| (column.with(key.to_owned()), column.with(Item::Text(text.trim().into())));
        // The colon of `${env:NAME}` does not start a type.
        column.value = Item::Table(match short.rsplit_once(':').filter(|(name, _)| !name.ends_with("${env")) {
            Some((name, kind)) => vec![entry("name", name), entry("type", kind)],
            None => vec![entry("name", short)],
        });
    }
    let Item::Table(entries) = &mut column.value else { return };
    swap_names(entries);
    entries.retain(|(key, value)| match (key.as_str(), &value.value) {
        ("null_if", _) => false,
        ("from", Item::Int(stated)) => {
            if usize::try_from(*stated) != Ok(position) {
                let error = value.error(format!("`write` would put this column at position {position}"));
                diagnostics.add(error.help("list all of the file's columns, in their order"));
            }
            false
        }
        _ => true,
    });
}

/// In reading, `from` is a column's name in the file, and `name` is its name in the job. In writing they are reversed.
fn swap_names(entries: &mut Entries) {
    if entries.iter().any(|(key, value)| key.value == "from" && matches!(value.value, Item::Text(_))) {
        for (key, _) in entries {
            match key.as_str() {
                "name" => key.value = "from".to_owned(),
                "from" => key.value = "name".to_owned(),
                _ => {}
            }
        }
    }
}
