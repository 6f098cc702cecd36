//! Settings that have a short form and a long one.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor, value::MapAccessDeserializer};

use super::deserializer::VERBATIM;

/// A string, or a table.
#[derive(Debug, Clone)]
pub enum ShortOrLong<T, S = String> {
    Short(S),
    Long(T),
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
