//! The keys that a file's first records have. They give columns to a job that declares none, show a key that a job has
//! misspelt, and are what `init` drafts a job from.

use ahash::AHashMap;

use super::syntax::Kind;
use super::tree::{Element, ITSELF, Tree, path_of};
use super::values::exact_decimal;
use crate::batch::{RecordTypeId, Schema};
use crate::diagnostic::{closest, printable};
use crate::hierarchy::MAX_FIELDS;
use crate::hierarchy::fields::FieldSpec;
use crate::hierarchy::record_types::RecordTypes;

/// The most values that are kept of one key.
const MAX_VALUES: usize = 1000;
/// A longer path gives no column.
pub const MAX_PATH_BYTES: usize = 1000;

/// What some records have in common, or the elements of some arrays.
#[derive(Default)]
pub struct Outline {
    pub objects: usize,
    pub keys: Vec<Key>,
    /// The position of each of those, by its path in lower case.
    positions: AHashMap<String, usize>,
}

#[derive(Default)]
pub struct Key {
    pub path: String,
    /// Its first values that are neither null, empty nor arrays. Numbers are written without exponents.
    pub values: Vec<String>,
    /// How many objects have such a value, and in how many that is a string.
    pub filled: usize,
    pub strings: usize,
    /// Set if some of its values are arrays.
    pub elements: Option<Outline>,
}

impl Outline {
    /// Of those of a tree's records that are valid.
    pub fn of(tree: &Tree, records: u32) -> Outline {
        let mut outline = Outline::default();
        (0..records).filter(|&record| !tree.is_faulty(record)).for_each(|record| outline.add(tree.root(record)));
        outline
    }

    fn add(&mut self, object: Element<'_>) {
        self.objects += 1;
        match object.kind() {
            Kind::Object => object.walk(&mut String::new(), &mut |path, value| {
                // A key that is only a dot cannot be told from the object itself.
                if value.kind() != Kind::Object && path != ITSELF {
                    self.add_value(path, value);
                }
                true
            }),
            Kind::Null => {}
            _ => self.add_value(ITSELF, object),
        }
    }

    fn add_value(&mut self, path: &str, value: Element<'_>) {
        if path.len() > MAX_PATH_BYTES || self.keys.len() == MAX_FIELDS {
            return;
        }
        let position = *self.positions.entry(path.to_lowercase()).or_insert_with(|| {
            self.keys.push(Key { path: path.to_owned(), ..Key::default() });
            self.keys.len() - 1
        });
        let key = &mut self.keys[position];
        if value.kind() == Kind::Array {
            let elements = key.elements.get_or_insert_default();
            value.children().for_each(|element| elements.add(element));
        } else if value.kind() != Kind::Null {
            key.strings += usize::from(value.kind().is_string());
            key.filled += usize::from(!value.raw().is_empty());
            if key.values.len() < MAX_VALUES && !value.raw().is_empty() {
                let mut digits = Vec::new();
                match exact_decimal(value.raw()).filter(|_| value.kind() == Kind::Number) {
                    Some(number) => number.write(&mut digits),
                    None => digits = value.shown().into_bytes(),
                }
                key.values.push(String::from_utf8_lossy(&digits).into_owned());
            }
        }
    }

    /// The keys, without those that are only ever null in place of an object.
    pub fn columns(&self) -> impl Iterator<Item = &Key> {
        let is_null = |key: &Key| key.filled + key.strings == 0 && key.elements.is_none();
        self.keys.iter().filter(move |key| !(is_null(key) && self.has_object(&key.path)))
    }

    fn get(&self, path: &str) -> Option<&Key> {
        self.positions.get(&path.to_lowercase()).map(|&position| &self.keys[position])
    }

    fn has_object(&self, path: &str) -> bool {
        let is_inside = |key: &Key| {
            key.path
                .split_at_checked(path.len())
                .is_some_and(|(start, rest)| rest.starts_with('.') && Schema::same_name(start, path))
        };
        self.keys.iter().any(is_inside)
    }

    pub fn has(&self, path: &str) -> bool {
        path == ITSELF || self.get(path).is_some() || self.has_object(path)
    }

    /// Warnings about the fields that no object has.
    pub fn check_fields(&self, specs: &[FieldSpec], warnings: &mut Vec<String>) {
        warnings.extend(specs.iter().filter_map(path_of).filter_map(|path| self.warning(path)));
    }

    /// The same for a record type, and for the arrays in it.
    pub fn check_type(&self, types: &RecordTypes, kind: RecordTypeId, warnings: &mut Vec<String>) {
        // The first records may all be of other types.
        if types.get(kind).when.is_some() || types.hierarchy.get(kind).is_last_line {
            return;
        }
        self.check_fields(&types.get(kind).shape.specs, warnings);
        for (_, child) in types.hierarchy.embedded_in(kind) {
            let path = &types.hierarchy.get(child).key;
            warnings.extend(self.warning(path));
            if let Some(elements) = self.get(path).and_then(|key| key.elements.as_ref()) {
                elements.check_type(types, child, warnings);
            }
        }
    }

    fn warning(&self, path: &str) -> Option<String> {
        if self.objects == 0 || self.has(path) {
            return None;
        }
        let advice = match closest(path, self.keys.iter().map(|key| key.path.as_str())).map(printable) {
            Some(near) => format!("; if `{near}` is meant, set from = \"{near}\""),
            None => String::new(),
        };
        Some(format!(" has no key `{path}` in its first records{advice}"))
    }
}
