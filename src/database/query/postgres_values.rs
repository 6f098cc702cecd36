//! Turns the values of PostgreSQL's binary format into text.

use std::io::Write;

use postgres::Column;
use postgres::types::{Kind, Type as PostgresType};

use super::QueryError;
use crate::batch::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use crate::batch::value_format::{trim_padding, write_plain};
use crate::batch::{Decimal, Type, Value};
use crate::database::Engine;
use crate::diagnostic::hex;
use crate::format::RowWriter;

/// The server counts from 2000-01-01, which is this many days after 1970-01-01.
const EPOCH_DAYS: i64 = 10_957;
/// The Gregorian calendar repeats itself after 400 years, which have this many days.
const CYCLE_DAYS: i64 = 146_097;

/// How a column's values are sent.
#[derive(Clone, Copy)]
pub enum Wire {
    Bool,
    Int,
    Oid,
    Real,
    Double,
    Numeric,
    Date,
    /// With a time zone or without, it is sent in UTC.
    Timestamp,
    Time,
    Uuid,
    Text,
    /// It is `char(n)`, whose padding the server itself ignores.
    PaddedText,
    /// It is text after a byte for its version.
    Jsonb,
}

impl Wire {
    pub fn of(column: &Column) -> Result<Wire, QueryError> {
        let kind = column.type_();
        Ok(match *kind {
            PostgresType::BOOL => Wire::Bool,
            PostgresType::INT2 | PostgresType::INT4 | PostgresType::INT8 => Wire::Int,
            PostgresType::OID => Wire::Oid,
            PostgresType::FLOAT4 => Wire::Real,
            PostgresType::FLOAT8 => Wire::Double,
            PostgresType::NUMERIC => Wire::Numeric,
            PostgresType::DATE => Wire::Date,
            PostgresType::TIMESTAMP | PostgresType::TIMESTAMPTZ => Wire::Timestamp,
            PostgresType::TIME => Wire::Time,
            PostgresType::UUID => Wire::Uuid,
            PostgresType::JSONB => Wire::Jsonb,
            PostgresType::TEXT | PostgresType::VARCHAR | PostgresType::NAME => Wire::Text,
            PostgresType::BPCHAR => Wire::PaddedText,
            PostgresType::JSON | PostgresType::XML | PostgresType::UNKNOWN => Wire::Text,
            _ if matches!(kind.kind(), Kind::Enum(_)) || kind.name() == "citext" => Wire::Text,
            _ => return Err(unsupported(column)),
        })
    }

    /// The `modifier` of a `numeric` holds its precision and its scale, unless it has none.
    pub fn kind(self, modifier: i32) -> Type {
        match self {
            Wire::Bool => Type::Bool,
            Wire::Int | Wire::Oid => Type::Int,
            Wire::Real | Wire::Double => Type::Float,
            Wire::Numeric => {
                let scale = u8::try_from(modifier.wrapping_sub(4) & 0x7ff).ok();
                Type::Decimal(scale.filter(|&scale| modifier >= 4 && scale <= Decimal::MAX_DIGITS))
            }
            Wire::Date => Type::Date,
            Wire::Timestamp => Type::Timestamp,
            Wire::Time | Wire::Uuid | Wire::Text | Wire::PaddedText | Wire::Jsonb => Type::Text,
        }
    }

    /// Returns `None` if the bytes are no such value.
    #[inline]
    pub fn write(self, bytes: &[u8], scratch: &mut Vec<u8>, out: &mut RowWriter<'_>) -> Option<()> {
        match self {
            Wire::Bool => out.text(if bytes == [0] { b"false" } else { b"true" }),
            Wire::Int => out.int(signed(bytes)?),
            Wire::Oid => out.int(u32::from_be_bytes(bytes.try_into().ok()?).into()),
            Wire::Real => out.float(f32::from_be_bytes(bytes.try_into().ok()?)),
            Wire::Double => out.float(f64::from_be_bytes(bytes.try_into().ok()?)),
            Wire::Numeric => out.decimal(numeric(bytes, scratch)?),
            Wire::Date => match i32::from_be_bytes(bytes.try_into().ok()?) {
                i32::MAX => out.text(b"infinity"),
                i32::MIN => out.text(b"-infinity"),
                days => out.plain(|out| write_day(days.into(), None, out)),
            },
            Wire::Timestamp => match signed(bytes)? {
                i64::MAX => out.text(b"infinity"),
                i64::MIN => out.text(b"-infinity"),
                micros => out.plain(|out| write_day(micros.div_euclid(DAY), Some(micros.rem_euclid(DAY)), out)),
            },
            Wire::Time => {
                let micros = signed(bytes)?;
                out.plain(|out| write_time(micros, out));
            }
            Wire::Uuid => {
                let digits = hex(<&[u8; 16]>::try_from(bytes).ok()?);
                out.text([0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-").as_bytes());
            }
            Wire::Text => out.text(bytes),
            Wire::PaddedText => out.text(trim_padding(bytes)),
            Wire::Jsonb => out.text(bytes.strip_prefix(&[1])?),
        }
        Some(())
    }
}

fn unsupported(column: &Column) -> QueryError {
    let name = Engine::Postgres.quote_name(column.name());
    let cast = match *column.type_() {
        PostgresType::BYTEA => format!("encode({name}, 'hex')"),
        PostgresType::MONEY => format!("{name}::numeric"),
        _ => format!("{name}::text"),
    };
    let kind = match column.type_().kind() {
        Kind::Array(element) => format!("{}[]", element.name()),
        _ => column.type_().name().to_owned(),
    };
    QueryError::unsupported_type(column.name(), &kind, &cast)
}

#[inline]
fn signed(bytes: &[u8]) -> Option<i64> {
    Some(match bytes.len() {
        2 => i16::from_be_bytes(bytes.try_into().ok()?).into(),
        4 => i32::from_be_bytes(bytes.try_into().ok()?).into(),
        _ => i64::from_be_bytes(bytes.try_into().ok()?),
    })
}

/// Spells a `numeric` in `text`. Its digits come in groups of four, and `weight` is the first group's power of 10,000.
fn numeric<'a>(bytes: &[u8], text: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let [_, weight, sign, scale, groups @ ..] = bytes.as_chunks::<2>().0 else { return None };
    let weight = isize::from(i16::from_be_bytes(*weight));
    let scale = usize::from(u16::from_be_bytes(*scale));
    text.clear();
    match u16::from_be_bytes(*sign) {
        0 => {}
        0x4000 => text.push(b'-'),
        0xd000 => return Some(b"Infinity"),
        0xf000 => return Some(b"-Infinity"),
        _ => return Some(b"NaN"),
    }
    let digits_of = |power: isize| {
        let group = usize::try_from(weight - power).ok().and_then(|position| groups.get(position));
        let group = group.map_or(0, |group| u16::from_be_bytes(*group));
        [1000, 100, 10, 1].map(|place| b'0' + (group / place % 10) as u8)
    };
    let first = digits_of(weight.max(0));
    text.extend_from_slice(&first[first.iter().position(|&digit| digit != b'0').unwrap_or(3)..]);
    text.extend((0..weight).rev().flat_map(digits_of));
    if scale > 0 {
        text.push(b'.');
        text.extend((1..).flat_map(|place| digits_of(-place)).take(scale));
    }
    Some(text)
}

/// Appends a date, and its time if it has one. A year that no date of ours can have is written all the same.
#[inline]
fn write_day(days: i64, time: Option<i64>, out: &mut Vec<u8>) {
    match (calendar::valid_days(days + EPOCH_DAYS), time) {
        (Some(days), None) => write_plain(Type::Date, Value::Int(days), out),
        (Some(days), Some(time)) => write_plain(Type::Timestamp, Value::Int(days * DAY + time), out),
        (None, _) => {
            let [year, month, day] = calendar::parts_of(days.rem_euclid(CYCLE_DAYS) + EPOCH_DAYS);
            let year = i64::from(year) + 400 * days.div_euclid(CYCLE_DAYS);
            _ = write!(out, "{:04}-{month:02}-{day:02}", if year > 0 { year } else { 1 - year });
            if let Some(time) = time {
                out.push(b' ');
                write_time(time, out);
            }
            if year <= 0 {
                out.extend_from_slice(b" BC");
            }
        }
    }
}

fn write_time(micros: i64, out: &mut Vec<u8>) {
    _ = write!(out, "{:02}:{:02}:{:02}", micros / HOUR, micros % HOUR / MINUTE, micros % MINUTE / SECOND);
    if micros % SECOND > 0 {
        _ = write!(out, ".{:06}", micros % SECOND);
    }
}
