//! Column types, and single values of them.

use std::cmp::Ordering;
use std::fmt;

use super::Decimal;
use crate::diagnostic::ConfigError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Text,
    /// Text that is the unsplit end of a record.
    Rest,
    Bool,
    Int,
    Float,
    /// With a scale, every value has that many places. Without, each keeps its own.
    Decimal(Option<u8>),
    Date,
    Timestamp,
}

impl Type {
    pub fn parse(name: &str) -> Result<Type, ConfigError> {
        const NAMES: [&str; 8] = ["text", "int", "decimal", "float", "bool", "date", "timestamp", "rest"];
        Ok(match name.trim().to_lowercase().as_str() {
            "text" => Type::Text,
            "rest" => Type::Rest,
            "bool" => Type::Bool,
            "int" => Type::Int,
            "float" => Type::Float,
            "decimal" => Type::Decimal(None),
            "date" => Type::Date,
            "timestamp" => Type::Timestamp,
            other => {
                let places = other.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')'));
                let places = places.ok_or_else(|| ConfigError::unknown("type", name.trim(), NAMES))?;
                let scale = places.trim().parse().ok().filter(|&scale| scale <= Decimal::MAX_DIGITS);
                Type::Decimal(Some(scale.ok_or_else(|| {
                    ConfigError::new(format!("`{places}` is not a number of places from 0 to {}", Decimal::MAX_DIGITS))
                        .help("a decimal takes its places alone, as in `decimal(2)`")
                })?))
            }
        })
    }

    pub fn is_text(self) -> bool {
        matches!(self, Type::Text | Type::Rest)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Type::Int | Type::Float | Type::Decimal(_))
    }

    pub fn is_time(self) -> bool {
        matches!(self, Type::Date | Type::Timestamp)
    }

    /// Returns a type that holds the values of both types exactly, which at worst is text.
    pub fn lossless_common(self, other: Type) -> Type {
        self.exact_common(other).unwrap_or(Type::Text)
    }

    /// Returns the [common](Self::common) type, unless it would round the values of either type.
    pub fn exact_common(self, other: Type) -> Option<Type> {
        self.common(other).filter(|&kind| kind != Type::Float || self == other)
    }

    /// Returns the type in which values of both types can be compared, if there is one.
    pub fn common(self, other: Type) -> Option<Type> {
        match (self, other) {
            _ if self == other => Some(self),
            _ if self.is_text() && other.is_text() => Some(Type::Text),
            _ if self.is_time() && other.is_time() => Some(Type::Timestamp),
            (Type::Float, number) | (number, Type::Float) => number.is_number().then_some(Type::Float),
            _ => (self.is_number() && other.is_number()).then_some(Type::Decimal(None)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Text => "text",
            Type::Rest => "rest",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Float => "float",
            Type::Decimal(None) => "decimal",
            Type::Decimal(Some(scale)) => return write!(f, "decimal({scale})"),
            Type::Date => "date",
            Type::Timestamp => "timestamp",
        })
    }
}

/// A value as it is stored. Its column's [`Type`] says what an `Int` counts: a bool is 0 or 1, a date is days and a
/// timestamp microseconds since 1970. Text is UTF-8, and a float is finite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    Text(&'a [u8]),
    Int(i64),
    Float(f64),
    Decimal(Decimal),
}

impl Value<'_> {
    /// Orders two values of one type, nulls first.
    pub fn compare(self, other: Value<'_>) -> Ordering {
        match (self, other) {
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Int(a), Value::Int(b)) => a.cmp(&b),
            (Value::Float(a), Value::Float(b)) => a.partial_cmp(&b).unwrap_or(Ordering::Equal),
            (Value::Decimal(a), Value::Decimal(b)) => a.cmp(&b),
            _ => (self != Value::Null).cmp(&(other != Value::Null)),
        }
    }

    /// Converts an int or a decimal to a decimal.
    #[inline]
    pub fn to_decimal(self) -> Option<Decimal> {
        match self {
            Value::Int(int) => Some(int.into()),
            Value::Decimal(decimal) => Some(decimal),
            _ => None,
        }
    }
}

/// A [`Value`] that owns its text, and so can outlive its batch.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub enum OwnedValue {
    #[default]
    Null,
    Text(Vec<u8>),
    Int(i64),
    Float(f64),
    Decimal(Decimal),
}

impl OwnedValue {
    #[inline]
    pub fn get(&self) -> Value<'_> {
        match *self {
            OwnedValue::Null => Value::Null,
            OwnedValue::Text(ref text) => Value::Text(text),
            OwnedValue::Int(int) => Value::Int(int),
            OwnedValue::Float(float) => Value::Float(float),
            OwnedValue::Decimal(decimal) => Value::Decimal(decimal),
        }
    }

    #[inline]
    pub fn set(&mut self, value: Value<'_>) {
        *self = match (&mut *self, value) {
            (OwnedValue::Text(buffer), Value::Text(text)) => return text.clone_into(buffer),
            (_, Value::Null) => OwnedValue::Null,
            (_, Value::Text(text)) => OwnedValue::Text(text.to_vec()),
            (_, Value::Int(int)) => OwnedValue::Int(int),
            (_, Value::Float(float)) => OwnedValue::Float(float),
            (_, Value::Decimal(decimal)) => OwnedValue::Decimal(decimal),
        };
    }
}
