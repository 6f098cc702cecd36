//! The names and types of a link's columns. Names are resolved here, once, when the job is bound.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{OwnedValue, Type};
use crate::diagnostic::ConfigError;

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    pub kind: Type,
    /// Whether `*` leaves the column out, as it does a path's captures.
    pub hidden: bool,
    /// The column's position in its source, for as long as it is unchanged since it was read.
    pub as_read: Option<usize>,
    /// The record type that the field belongs to, or empty. The field can then also be named as `type.name`.
    pub record: String,
    /// Whether `change_capture` made the column, so that it says what became of each row.
    pub is_change: bool,
    pub lineage: Lineage,
    /// The value that the column has in every row, if the job gives it one.
    pub constant: Option<OwnedValue>,
}

/// Follows a column from link to link. It stays the same for as long as the values do, whatever the column's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lineage(u64);

impl Lineage {
    pub fn unique() -> Lineage {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Lineage(NEXT.fetch_add(1, Relaxed))
    }
}

impl Field {
    /// Whether the column serves the engine alone, so that no message names it.
    pub fn is_internal(&self) -> bool {
        self.hidden && self.name.starts_with('@')
    }

    pub fn new(name: impl Into<String>, kind: Type) -> Field {
        Field {
            name: name.into(),
            kind,
            hidden: false,
            as_read: None,
            record: String::new(),
            is_change: false,
            lineage: Lineage::unique(),
            constant: None,
        }
    }

    /// Checks a name that the job gives to a column.
    pub fn check_name(name: &str) -> Result<(), ConfigError> {
        if name.is_empty() || name.starts_with('@') {
            return Err(ConfigError::new("a column needs a name, which may not start with `@`"));
        }
        Ok(())
    }
}

/// The `@` columns, which are made on demand from a row's origin and reasons.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meta {
    File,
    Name,
    Line,
    Stage,
    Code,
    Field,
    Value,
    Message,
}

impl Meta {
    const ALL: [Meta; 8] =
        [Meta::File, Meta::Name, Meta::Line, Meta::Stage, Meta::Code, Meta::Field, Meta::Value, Meta::Message];

    pub fn name(self) -> &'static str {
        ["@file", "@name", "@line", "@stage", "@code", "@field", "@value", "@message"][self as usize]
    }

    fn needs_reason(self) -> bool {
        !matches!(self, Meta::File | Meta::Name | Meta::Line)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnRef {
    Data(usize),
    Meta(Meta),
}

#[derive(Debug, Clone, Default)]
pub struct Schema {
    pub fields: Vec<Field>,
    /// Whether rows may carry reasons.
    pub rejected: bool,
}

impl Schema {
    pub fn new(fields: Vec<Field>) -> Schema {
        Schema { fields, rejected: false }
    }

    /// Names ignore case, as they do in header rows and in SQL.
    pub fn same_name(a: &str, b: &str) -> bool {
        a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let is_qualified = |field: &Field| {
            name.split_once('.').is_some_and(|(record, field_name)| {
                Schema::same_name(&field.record, record) && Schema::same_name(&field.name, field_name)
            })
        };
        let plain = self.fields.iter().position(|field| Schema::same_name(&field.name, name));
        plain.or_else(|| self.fields.iter().position(is_qualified))
    }

    pub fn find(&self, name: &str) -> Result<ColumnRef, ConfigError> {
        if let Some(position) = self.position(name) {
            return Ok(ColumnRef::Data(position));
        }
        match Meta::ALL.into_iter().find(|meta| Schema::same_name(meta.name(), name)) {
            Some(meta) if meta.needs_reason() && !self.rejected => {
                Err(ConfigError::new(format!("only rejected rows have `{name}`")).help("read a `.reject` link"))
            }
            Some(meta) => Ok(ColumnRef::Meta(meta)),
            None if name.starts_with('@') => Err(ConfigError::unknown("column", name, Meta::ALL.map(Meta::name))),
            None => Err(self.unknown(name)),
        }
    }

    /// Works like [`Schema::find`], but does not accept an `@` column.
    pub fn find_data(&self, name: &str) -> Result<usize, ConfigError> {
        self.position(name).ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> ConfigError {
        let names = self.fields.iter().filter(|field| !field.is_internal());
        ConfigError::unknown("column", name, names.map(|field| field.name.as_str()))
    }

    pub fn field(&self, column: ColumnRef) -> Field {
        match column {
            ColumnRef::Data(position) => self.fields[position].clone(),
            ColumnRef::Meta(Meta::Line) => Field::new(Meta::Line.name(), Type::Int),
            ColumnRef::Meta(meta) => Field::new(meta.name(), Type::Text),
        }
    }

    /// Returns the positions of the columns that `*` stands for.
    pub fn visible(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|&position| !self.fields[position].hidden)
    }

    pub fn types(&self) -> Vec<Type> {
        self.fields.iter().map(|field| field.kind).collect()
    }

    /// Returns a name that two columns share, if there is one.
    pub fn repeated_name(&self) -> Option<&str> {
        let mut seen = ahash::AHashSet::new();
        self.fields.iter().map(|field| field.name.as_str()).find(|name| !seen.insert(name.to_lowercase()))
    }
}
