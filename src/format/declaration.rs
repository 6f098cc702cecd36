//! Columns as a job declares them: `"qty: int"`, or a table with more to say.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor, value::MapAccessDeserializer};

use super::MAX_FIELDS;
use super::fields::{FieldSpec, WhenEmpty};
use crate::batch::spelling::Spelling;
use crate::batch::{Field, Type};
use crate::config::VERBATIM;
use crate::diagnostic::{At, Fault, Faults};

/// Something with a short form, a string, and a long form, a table.
#[derive(Debug, Clone)]
pub enum ShortOrLong<T, S = String> {
    Short(S),
    Long(T),
}

pub type Declaration = At<ShortOrLong<LongColumn>>;

/// A column in its long form.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "column")]
pub struct LongColumn {
    /// The column's name.
    name: String,
    /// Its type, with `?` if it may be null. Without one it is text that may be empty.
    #[serde(rename = "type")]
    kind: Option<At<String>>,
    /// How its dates or numbers are spelt.
    format: Option<At<String>>,
    /// Where it is found: a name in the header row, or a position from 0.
    from: Option<Locator>,
    /// Values that are read as null.
    #[serde(default)]
    null_if: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name in the header row, or a position from 0")]
#[schemars(inline)]
pub enum Locator {
    Position(usize),
    Name(String),
}

/// The sound ones among `declarations`. A column with a faulty type stays, as text, to spare its users false alarms.
pub fn field_specs(declarations: &[Declaration], faults: &mut Faults) -> Vec<FieldSpec> {
    let mut specs: Vec<FieldSpec> = Vec::new();
    for (position, declaration) in declarations.iter().enumerate() {
        let spec = field_spec(declaration, faults);
        if let Err(fault) = Field::check_name(&spec.name) {
            faults.add(fault.at(declaration.span));
        } else if spec.spelling.kind() == Type::Rest && position + 1 < declarations.len() {
            faults.add(declaration.fault("only the last column can be `rest`"));
        } else if matches!(spec.from, Some(Locator::Position(position)) if position >= MAX_FIELDS) {
            faults.add(declaration.fault(format!("a record has at most {MAX_FIELDS} fields")));
        }
        if specs.iter().any(|earlier| crate::batch::Schema::same_name(&earlier.name, &spec.name)) {
            faults.add(declaration.fault(format!("two columns are named `{}`", spec.name)));
        } else {
            specs.push(spec);
        }
    }
    specs
}

/// As [`field_specs`], for fields that have no header row above them.
pub fn positional_specs(declarations: &[Declaration], faults: &mut Faults) -> Vec<FieldSpec> {
    for declaration in declarations {
        if let ShortOrLong::Long(LongColumn { from: Some(Locator::Name(name)), .. }) = &declaration.value {
            let fault = declaration.fault(format!("there is no header row in which to find `{name}`"));
            faults.add(fault.help("give `from` a position, from 0"));
        }
    }
    field_specs(declarations, faults)
}

fn field_spec(declaration: &Declaration, faults: &mut Faults) -> FieldSpec {
    let column = match &declaration.value {
        ShortOrLong::Long(column) => column.clone(),
        ShortOrLong::Short(text) => {
            let (name, kind) = text.rsplit_once(':').map_or((&text[..], None), |(name, kind)| (name, Some(kind)));
            let kind = kind.map(|kind| declaration.with(kind.to_owned()));
            LongColumn { name: name.to_owned(), kind, format: None, from: None, null_if: Vec::new() }
        }
    };
    let (kind, when_empty) = match &column.kind {
        None => (Type::Text, WhenEmpty::Keep),
        Some(written) => match faults.keep(written.parse(|name| Type::parse(name.trim().trim_end_matches('?')))) {
            Some(kind) if written.trim().ends_with('?') => (kind, WhenEmpty::Null),
            Some(Type::Rest) => (Type::Rest, WhenEmpty::Keep),
            kind => (kind.unwrap_or(Type::Text), WhenEmpty::Reject),
        },
    };
    let spelling =
        column.format.and_then(|format| faults.keep(format.parse(|picture| Spelling::for_reading(kind, picture))));
    FieldSpec {
        name: column.name.trim().to_owned(),
        spelling: spelling.unwrap_or(Spelling::plain(kind)),
        when_empty,
        null_if: column.null_if,
        from: column.from,
    }
}

/// A delimiter as a job spells it.
pub fn delimiter(text: &str) -> Result<Vec<u8>, Fault> {
    match text {
        "\\t" | "tab" => Ok(b"\t".to_vec()),
        _ if text.is_empty() || text.contains(['\n', '\r']) => {
            Err(Fault::new("a delimiter can be neither empty nor a line end"))
        }
        _ => Ok(text.into()),
    }
}

/// The quote that a job gives, or else the usual one.
pub fn quote_for(written: Option<&At<String>>, delimiter: &[u8]) -> Result<Option<u8>, Fault> {
    written.map_or_else(|| quote("\"", delimiter), |written| written.parse(|text| quote(text, delimiter)))
}

/// A quote as a job spells it. The empty string turns quoting off.
pub fn quote(text: &str, delimiter: &[u8]) -> Result<Option<u8>, Fault> {
    match *text.as_bytes() {
        [] => Ok(None),
        [quote] if delimiter.contains(&quote) => Err(Fault::new("the quote and the delimiter must differ")),
        [quote] if quote.is_ascii_punctuation() => Ok(Some(quote)),
        _ => Err(Fault::new("a quote is one ASCII punctuation mark, or \"\" for none")),
    }
}

/// The text of a short form.
pub trait Short: From<String> {
    /// Whether its `${name}`s stay as they are.
    const IS_VERBATIM: bool = false;
}

impl Short for String {}

impl<'de, T: Deserialize<'de>, S: Short> Deserialize<'de> for ShortOrLong<T, S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T, S>(PhantomData<(T, S)>);

        impl<'de, T: Deserialize<'de>, S: Short> Visitor<'de> for Either<T, S> {
            type Value = ShortOrLong<T, S>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a table")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(ShortOrLong::Short(text.to_owned().into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(ShortOrLong::Long)
            }
        }

        match S::IS_VERBATIM {
            true => deserializer.deserialize_newtype_struct(VERBATIM, Either(PhantomData)),
            false => deserializer.deserialize_any(Either(PhantomData)),
        }
    }
}

impl<T: JsonSchema, S> JsonSchema for ShortOrLong<T, S> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<T>()] })
    }
}
