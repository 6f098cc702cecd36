//! What a table's column can hold exactly.
//!
//! Servers round numbers and times, drop the time from a date and guess at spellings, often without a word. So each
//! value is converted here first, and one that would change is rejected. Lengths, ranges and constraints are left to the
//! server, which does refuse those.

use std::sync::Arc;

use super::Engine;
use super::engine::spell;
use crate::batch::spelling::Spelling;
use crate::batch::{Column, Decimal, Type, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity {
    /// `None` for a type that is not known here, which gets the value as it is.
    pub kind: Option<Type>,
    limit: Limit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Limit {
    None,
    /// Spaces past them would be cut.
    Characters(usize),
    /// Of a second.
    Places(u32),
    Single,
    /// A number is stored as an integer if it is one, and otherwise as a float.
    IntegerOrDouble,
}

impl Capacity {
    /// Of a column whose definition starts with this type.
    pub fn of(declared: &str, engine: Engine) -> Capacity {
        let declared = declared.trim().to_lowercase();
        let word = declared.split(|each: char| !each.is_alphanumeric() && each != '_').next().unwrap_or_default();
        let inside =
            declared.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(inside, _)| inside);
        let sizes: Vec<usize> = inside.split(',').map_while(|size| size.trim().parse().ok()).collect();
        let scale = |scale: usize| Type::Decimal(Some(scale.min(Decimal::MAX_DIGITS.into()) as u8));
        let places = Limit::Places(match (sizes.first(), engine) {
            (Some(&places), Engine::Mysql | Engine::Postgres) => places.min(6) as u32,
            (None, Engine::Mysql) => 0,
            _ => 6,
        });
        let (kind, limit) = match (word, &sizes[..], engine) {
            _ if declared.contains("[]") => (None, Limit::None),
            ("bool" | "boolean", ..) => (Some(Type::Bool), Limit::None),
            ("int" | "integer" | "tinyint" | "smallint" | "mediumint" | "bigint" | "int2" | "int4" | "int8", ..) => {
                // The upper half of an unsigned one is past an int.
                (
                    Some(if word == "bigint" && declared.contains("unsigned") { scale(0) } else { Type::Int }),
                    Limit::None,
                )
            }
            ("decimal" | "numeric" | "dec", _, Engine::Sqlite) => (Some(Type::Decimal(None)), Limit::IntegerOrDouble),
            ("decimal" | "numeric" | "dec", [], _) => (Some(Type::Decimal(None)), Limit::None),
            ("decimal" | "numeric" | "dec", [_], _) => (Some(scale(0)), Limit::None),
            ("float", &[_, places], Engine::Mysql) => (Some(scale(places)), Limit::Single),
            ("decimal" | "numeric" | "dec" | "double", &[_, places], _) => (Some(scale(places)), Limit::None),
            ("float", _, Engine::Mysql) | ("real", _, Engine::Postgres) => (Some(Type::Float), Limit::Single),
            ("float" | "real" | "double", ..) => (Some(Type::Float), Limit::None),
            ("date", ..) => (Some(Type::Date), Limit::None),
            ("timestamp" | "datetime", ..) if !declared.contains("with time zone") => (Some(Type::Timestamp), places),
            ("time" | "timestamp", ..) => (None, places),
            (_, _, Engine::Sqlite) if ["char", "clob", "text"].iter().any(|part| declared.contains(part)) => {
                (Some(Type::Text), Limit::None)
            }
            ("" | "blob" | "any", _, Engine::Sqlite) => (None, Limit::None),
            (_, _, Engine::Sqlite) => (None, Limit::IntegerOrDouble),
            ("char" | "character" | "varchar", &[length], _) => (Some(Type::Text), Limit::Characters(length)),
            ("character" | "varchar" | "enum", ..) => (Some(Type::Text), Limit::None),
            _ => (word.ends_with("text").then_some(Type::Text), Limit::None),
        };
        Capacity { kind, limit }
    }

    /// `column` in the table's type. `refuse` gets each row that would change, and the end of a sentence about it.
    pub fn fit(self, column: &Arc<Column>, rows: &[u32], refuse: &mut dyn FnMut(u32, String)) -> Arc<Column> {
        let filled = || rows.iter().map(|&row| row as usize).filter(|&row| !column.is_null(row));
        let fitted = match (self.kind, column.kind) {
            (Some(Type::Text), _) => column.widen(Type::Text, rows),
            (None, _) | (Some(Type::Decimal(_)), Type::Int) | (Some(Type::Decimal(None)), Type::Decimal(_)) => {
                column.clone()
            }
            (Some(kind), own) if kind == own => column.clone(),
            (Some(kind), _) => {
                let (mut converted, mut spelt) = (Column::null(kind, column.len()), Vec::new());
                for row in filled() {
                    spelt.clear();
                    spell(column, row, &mut spelt);
                    match convert(column.get(row), spelt.trim_ascii(), kind) {
                        Ok(value) => {
                            converted.nulls[row] = false;
                            converted.set(row, value);
                        }
                        Err(why) => refuse(row as u32, why),
                    }
                }
                Arc::new(converted)
            }
        };
        for row in filled().take(if self.limit == Limit::None { 0 } else { usize::MAX }) {
            self.excess(&fitted, row).into_iter().for_each(|why| refuse(row as u32, why.to_owned()));
        }
        fitted
    }

    fn excess(self, column: &Column, row: usize) -> Option<&'static str> {
        let (fits, why) = match (self.limit, column.get(row)) {
            (Limit::Characters(most), Value::Text(text)) => (
                !text.ends_with(b" ") || String::from_utf8_lossy(text).chars().count() <= most,
                "is too long with the spaces at its end",
            ),
            (Limit::Places(places), Value::Int(micros)) if column.kind == Type::Timestamp => {
                (micros % 10_i64.pow(6 - places) == 0, FINER)
            }
            (Limit::Places(places), Value::Text(text)) => {
                let fraction = text.split(|&byte| byte == b'.').nth(1).unwrap_or_default();
                (
                    fraction
                        .iter()
                        .take_while(|byte| byte.is_ascii_digit())
                        .skip(places as usize)
                        .all(|&digit| digit == b'0'),
                    FINER,
                )
            }
            (Limit::Single, value @ (Value::Float(_) | Value::Decimal(_) | Value::Int(_))) => {
                let float = if let Value::Float(float) = value { float } else { value.to_decimal()?.to_float() };
                ((float as f32).to_string().parse() == Ok(float), LONGER)
            }
            (Limit::IntegerOrDouble, Value::Decimal(number)) => {
                (number.to_int().is_some() || is_double(number), LONGER)
            }
            (Limit::IntegerOrDouble, Value::Text(text)) => {
                let text = str::from_utf8(text).ok()?;
                let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite())?;
                (number.to_string() == text, "would be stored as a number")
            }
            _ => return None,
        };
        (!fits).then_some(why)
    }
}

const FINER: &str = "has a finer fraction of a second than the column holds";
const LONGER: &str = "has more digits than the column holds";

/// Whether a float reads back as that number.
fn is_double(number: Decimal) -> bool {
    number.units().unsigned_abs() < 10_u128.pow(15) || Decimal::from_float(number.to_float()) == Some(number)
}

fn convert<'a>(value: Value<'_>, spelt: &'a [u8], kind: Type) -> Result<Value<'a>, String> {
    let exact = match value {
        Value::Float(float) => Decimal::from_float(float),
        Value::Text(_) if kind != Type::Float => None,
        _ => Decimal::parse(spelt),
    };
    let converted = match (kind, exact) {
        (Type::Int, Some(number)) => number.to_int().map(Value::Int),
        (Type::Decimal(scale), Some(number)) => number.with_scale(scale.unwrap_or(number.scale())).map(Value::Decimal),
        (Type::Float, Some(number)) if !is_double(number) => return Err(LONGER.to_owned()),
        _ => Spelling::plain(kind).read(spelt),
    };
    converted.ok_or_else(|| Spelling::plain(kind).complaint(spelt))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Text;

    fn fits(declared: &str, engine: Engine, value: &str) -> bool {
        let column = Column::from_text(Text::build(1, &[0], |_, out| out.extend_from_slice(value.as_bytes())));
        let mut fits = true;
        Capacity::of(declared, engine).fit(&Arc::new(column), &[0], &mut |_, _| fits = false);
        fits
    }

    #[test]
    fn a_value_fits_only_if_it_would_read_back_the_same() {
        for (declared, engine, same, changed) in [
            ("numeric(9,2)", Engine::Postgres, "1.500", "1.505"),
            ("int(11)", Engine::Mysql, "04", "4.5"),
            ("bigint(20) unsigned", Engine::Mysql, "18446744073709551615", "0.5"),
            ("real", Engine::Postgres, "0.1", "0.123456789"),
            ("double", Engine::Mysql, "0.123456789", "9007199254740993"),
            ("date", Engine::Postgres, "2024-01-02", "2024-01-02 10:00"),
            ("date", Engine::Postgres, "2 Jan 2024", "01/02/2024"),
            ("datetime", Engine::Mysql, "2024-01-02 10:00:01", "2024-01-02 10:00:01.5"),
            ("time(1) without time zone", Engine::Postgres, "10:00:01.50", "10:00:01.55"),
            ("character varying(3)", Engine::Postgres, "ää ", "ää  "),
            ("DECIMAL(38, 2)", Engine::Sqlite, "1234567890123.45", "1234567890123456.78"),
            ("STRING", Engine::Sqlite, "2", "0002"),
        ] {
            assert!(fits(declared, engine, same) && !fits(declared, engine, changed), "{declared}");
        }
    }
}
