//! One column's mapping, as a declaration for `read` and, where that is not enough, items for a `transform`.
//!
//! A value goes through `nullIf` and `nullIfEmpty`, then `valueIf`, then `expression`, then `format`.

use toml_edit::{Array, InlineTable};

use super::settings::Mapping;
use super::spelling::{date_picture, number_picture};
use crate::batch::{Field, Schema, Type};
use crate::config::Params;
use crate::database::{Capacity, Engine};
use crate::diagnostic::{At, Fault, Faults};
use crate::expr::{Scope, Sql};

/// What an expression calls its own column.
pub const VALUE: &str = "value";

pub struct Column {
    /// As it is known within the job.
    pub name: String,
    pub mapping: Mapping,
    pub definition: String,
    kind: Type,
    /// A time of day, which is text here.
    is_clock: bool,
    picture: Option<String>,
}

pub fn name_in_sql(name: &str) -> String {
    Engine::Sqlite.name(name)
}

fn text_in_sql(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Column {
    pub fn new(name: String, mapping: Mapping, usual_definition: &str) -> Column {
        let definition = mapping.definition.clone().unwrap_or(usual_definition.to_owned());
        let is_clock = definition.to_lowercase().split([' ', '(']).next() == Some("time");
        // What the table cannot hold exactly is for the load to say.
        let kind = match Capacity::of(&definition, Engine::Mysql).kind {
            Some(Type::Decimal(_) | Type::Float) => Type::Decimal(None),
            kind => kind.unwrap_or(Type::Text),
        };
        let picture = mapping.format.as_deref().filter(|format| !format.is_empty()).and_then(|format| match kind {
            _ if kind.is_number() => Some(number_picture(format)),
            _ => (kind.is_time() || is_clock).then(|| date_picture(format)),
        });
        Column { name, mapping, definition, kind, is_clock, picture }
    }

    fn replacement(&self) -> Option<(&str, &[At<Sql>])> {
        let (first, others) = self.mapping.value_if.as_ref()?.split_first()?;
        (!others.is_empty()).then_some((&first.0, others))
    }

    /// Whether `read` can do it all.
    fn is_simple(&self) -> bool {
        self.replacement().is_none() && self.mapping.expression.is_none() && !(self.is_clock && self.picture.is_some())
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, if self.is_simple() { self.kind } else { Type::Text })
    }

    pub fn declaration(&self, from: toml_edit::Value) -> InlineTable {
        let mut table = InlineTable::from_iter([("name", self.name.as_str().into()), ("from", from)]);
        let (kind, is_nullable) = (self.field().kind, self.mapping.null_if_empty == Some(true));
        if is_nullable || !kind.is_text() {
            table.insert("type", format!("{kind}{}", if is_nullable { "?" } else { "" }).into());
        }
        table.extend(
            self.picture.as_deref().filter(|_| self.is_simple()).map(|picture| ("format", super::job::plain(picture))),
        );
        let nulls: Array = self.mapping.null_if.iter().flatten().map(|text| super::job::plain(&text.0)).collect();
        table.extend((!nulls.is_empty()).then_some(("null_if", nulls)));
        table
    }

    /// SQL that reads `text` as the column's type.
    fn converted(&self, text: &str, picture: Option<&str>) -> String {
        let function = match self.kind {
            _ if self.is_clock
                && let Some(picture) = picture =>
            {
                let picture = text_in_sql(&format!("%F {picture}"));
                return format!("to_char(to_timestamp('2000-01-01 ' || {text}, {picture}), '%T%.f')");
            }
            Type::Date => "to_date",
            Type::Timestamp => "to_timestamp",
            kind if kind.is_number() => "to_number",
            _ => return text.to_owned(),
        };
        format!(
            "{function}({text}{})",
            picture.map(|picture| format!(", {}", text_in_sql(picture))).unwrap_or_default()
        )
    }

    /// The value after `valueIf`: as text, or else in the column's type.
    fn value(&self, is_converted: bool) -> String {
        let convert = |text: &str, picture: Option<&str>| {
            if is_converted { self.converted(text, picture) } else { text.to_owned() }
        };
        let (name, picture) = (name_in_sql(&self.name), self.picture.as_deref());
        let Some((first, others)) = self.replacement() else { return convert(&name, picture) };
        let others: Vec<String> = others.iter().map(|other| text_in_sql(&other.0)).collect();
        let first = convert(&text_in_sql(first), picture.filter(|_| !self.mapping.replacement_is_plain));
        format!("CASE WHEN {name} IN ({}) THEN {first} ELSE {} END", others.join(", "), convert(&name, picture))
    }

    /// The item for a column that has no expression, if it needs one.
    pub fn conversion(&self) -> Option<String> {
        (!self.is_simple() && self.mapping.expression.is_none())
            .then(|| format!("{} AS {}", self.value(true), name_in_sql(&self.name)))
    }

    /// The items for its expression, which follow `earlier`. `value` is text, unless the expression makes sense only of a
    /// number or a date.
    pub fn computation(&self, schema: &Schema, earlier: &[String], faults: &mut Faults) -> Vec<String> {
        let (Some(expression), Some(document)) = (&self.mapping.expression, &self.mapping.document) else {
            return Vec::new();
        };
        let is_in_file = schema.position(&self.name).is_some();
        let attempt = |is_converted: bool| -> Result<(String, Type), Fault> {
            let value = format!(
                "{} AS {VALUE}",
                if is_in_file { self.value(is_converted) } else { "CAST(NULL AS text)".to_owned() }
            );
            let items: Vec<At<Sql>> =
                earlier.iter().chain([&value]).map(|item| expression.with(Sql(item.clone()))).collect();
            let params = Params::default();
            let mut scope = Scope::new(schema, &params);
            scope.select(&items, schema, &mut Faults::default());
            scope.formula(expression).map(|formula| (value, formula.kind()))
        };
        let bound = attempt(false).or_else(|fault| attempt(true).map_err(|_| fault.within(document)));
        let Some((value, kind)) = faults.keep(bound) else { return Vec::new() };
        let result = if kind.is_text() {
            self.converted(&format!("({}\n)", expression.0), self.picture.as_deref())
        } else {
            format!("{}\n", expression.0)
        };
        let result =
            if expression.0.contains("--") { result } else { result.replace("\n)", ")").trim_end().to_owned() };
        vec![value, format!("{result} AS {}", name_in_sql(&self.name))]
    }
}
