//! Values as text: the plain format of each type, and the `format` pictures that replace it.

mod date;
mod date_picture;
mod explain;
mod iso;
mod lone_mark;
mod number;
mod plain;
mod plain_column;
mod sign;
mod spaces;

use self::date::{DateFormat, FastDateParser};
use self::number::NumberFormat;
pub use self::plain::{may_be_thousands, parse_int, write_int, write_plain};
pub use self::plain_column::to_plain_text;
pub use self::sign::{NEGATIVE_PUNCHES, POSITIVE_PUNCHES};
pub use self::spaces::trim_padding;
use super::calendar::DAY;
use super::{Decimal, Type, Value};
use crate::diagnostic::ConfigError;

/// How the values of one column are read from text and written as text.
#[derive(Debug, Clone, PartialEq)]
pub struct ValueFormat {
    kind: Type,
    /// The format, with its description for messages. `None` is the type's plain format.
    format: Option<(String, Format)>,
}

#[derive(Debug, Clone, PartialEq)]
enum Format {
    Number(NumberFormat),
    Date(DateFormat),
    /// Digits with no decimal point, of which this many are places.
    Implied(u8),
    /// Digits of which the last also gives the sign. If the point is left out, the number says how many are places.
    Overpunched(Option<u8>),
}

impl ValueFormat {
    pub fn plain(kind: Type) -> ValueFormat {
        ValueFormat { kind, format: None }
    }

    /// Compiles a picture for writing. Reading needs the further checks of [`ValueFormat::for_reading`].
    pub fn new(kind: Type, picture: &str) -> Result<ValueFormat, ConfigError> {
        let format = match kind {
            _ if kind.is_number() => Format::Number(NumberFormat::new(picture, kind)?),
            _ if kind.is_time() => {
                let format = DateFormat::new(picture)?;
                format.check_sense().map_err(|error| error.inside(format!("format `{picture}`")))?;
                Format::Date(format)
            }
            _ => {
                let error = ConfigError::new(format!("a column of type {kind} takes no format"));
                return Err(error.help("formats are for numbers, dates and timestamps; give the column such a type"));
            }
        };
        Ok(ValueFormat { kind, format: Some((picture.to_owned(), format)) })
    }

    /// Makes the format of a decimal that is written with no point.
    pub fn implied(kind: Type) -> Result<ValueFormat, ConfigError> {
        let Type::Decimal(Some(scale)) = kind else {
            return Err(ConfigError::new("`implied` needs a type with places, such as decimal(2)"));
        };
        Ok(ValueFormat { kind, format: Some(("of digits with no point".to_owned(), Format::Implied(scale))) })
    }

    /// Moves the sign into the last digit, as COBOL writes a signed field.
    pub fn overpunched(self) -> Result<ValueFormat, ConfigError> {
        let implied = match (self.kind, &self.format) {
            (Type::Int | Type::Decimal(_), None) => None,
            (_, Some((_, Format::Implied(scale)))) => Some(*scale),
            (_, Some(_)) => return Err(ConfigError::new("a column has `format` or `sign`, not both")),
            (_, None) => return Err(ConfigError::new("`sign` needs the type int or decimal")),
        };
        let name = "of digits with an overpunched sign".to_owned();
        Ok(ValueFormat { kind: self.kind, format: Some((name, Format::Overpunched(implied))) })
    }

    /// Whether the point or the sign has no character of its own. Such digits are filled with zeros at fixed width.
    pub fn is_implied(&self) -> bool {
        matches!(self.format, Some((_, Format::Implied(_) | Format::Overpunched(_))))
    }

    /// Whether the type has too few places for the point in `text` to be surely a decimal one, as in `1.200`.
    pub fn may_be_thousands(&self, text: &[u8]) -> bool {
        matches!(self.kind, Type::Int | Type::Decimal(Some(0..=2))) && self.is_plain() && may_be_thousands(text)
    }

    /// Compiles a picture, and checks that it says enough for values to be read with it.
    pub fn for_reading(kind: Type, picture: &str) -> Result<ValueFormat, ConfigError> {
        let value_format = ValueFormat::new(kind, picture)?;
        if let Some((_, Format::Date(format))) = &value_format.format {
            format.check_readable().map_err(|error| error.inside(format!("format `{picture}`")))?;
        }
        Ok(value_format)
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    pub fn is_plain(&self) -> bool {
        self.format.is_none()
    }

    /// Returns a fast parser for most dates in this format, if there is one.
    pub fn fast_date_parser(&self) -> Option<FastDateParser> {
        match &self.format {
            Some((_, Format::Date(format))) => FastDateParser::of(Some(format)),
            Some(_) => None,
            None => FastDateParser::of(None),
        }
    }

    /// Parses a value. Returns `None` if `text` is not a value of the type, or could be held only by rounding it.
    #[inline]
    pub fn read<'a>(&self, text: &'a [u8]) -> Option<Value<'a>> {
        match self.kind {
            Type::Text | Type::Rest => Some(Value::Text(text)),
            Type::Bool => plain::parse_bool(text).map(|boolean| Value::Int(boolean.into())),
            Type::Int if self.is_plain() => parse_int(text).map(Value::Int),
            Type::Int => self.decimal(text)?.to_int().map(Value::Int),
            Type::Float if self.is_plain() => plain::parse_float(text).map(Value::Float),
            Type::Float => Some(Value::Float(self.decimal(text)?.to_float())),
            Type::Decimal(None) => self.decimal(text).map(Value::Decimal),
            Type::Decimal(Some(scale)) => self.decimal(text)?.with_scale(scale).map(Value::Decimal),
            Type::Date => self.date_parts(text)?.date().map(Value::Int),
            Type::Timestamp => self.date_parts(text)?.timestamp().map(Value::Int),
        }
    }

    #[inline]
    fn decimal(&self, text: &[u8]) -> Option<Decimal> {
        match &self.format {
            Some((_, Format::Number(format))) => format.read(text),
            Some((_, Format::Implied(scale))) => with_implied_point(sign::parse_decimal(text)?, text, *scale),
            Some((_, Format::Overpunched(implied))) => {
                let digits = sign::parse_overpunched(text).or_else(|| sign::parse_decimal(text))?;
                implied.map_or(Some(digits), |scale| with_implied_point(digits, text, scale))
            }
            _ => sign::parse_decimal(text),
        }
    }

    #[inline]
    fn date_parts(&self, text: &[u8]) -> Option<date::DateParts> {
        match &self.format {
            Some((_, Format::Date(format))) => format.read(text),
            _ => date::read_plain(text),
        }
    }

    /// Appends `value`. It fails if the format could show the value only by rounding it, and the error is then the end
    /// of a sentence about the value.
    #[inline]
    pub fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let Some((picture, format)) = self.format.as_ref().filter(|_| value != Value::Null) else {
            write_plain(self.kind, value, out);
            return Ok(());
        };
        let written = match (format, value) {
            (Format::Date(format), Value::Int(time)) => {
                format.write(if self.kind == Type::Date { time * DAY } else { time }, out);
                Some(())
            }
            (Format::Implied(scale), Value::Decimal(decimal)) => {
                without_point(decimal, *scale).map(|digits| digits.write(out))
            }
            (Format::Overpunched(implied), _) => value
                .to_decimal()
                .and_then(|number| implied.map_or(Some(number), |scale| without_point(number, scale)))
                .map(|digits| sign::write_overpunched(digits, out)),
            (Format::Number(format), Value::Int(int)) => format.write(int.into(), out),
            (Format::Number(format), Value::Decimal(decimal)) => format.write(decimal, out),
            (Format::Number(format), Value::Float(float)) => {
                Decimal::from_float(float).and_then(|exact| format.write(exact, out))
            }
            _ => None,
        };
        written.ok_or_else(|| format!("has more digits than the format {picture} shows; round it first"))
    }
}

/// Places the implied point in `digits`. Returns `None` if `text`, which they were read from, has a point of its own.
fn with_implied_point(digits: Decimal, text: &[u8], scale: u8) -> Option<Decimal> {
    Decimal::new(digits.units(), scale).filter(|_| !text.contains(&b'.'))
}

fn without_point(number: Decimal, scale: u8) -> Option<Decimal> {
    Decimal::new(number.with_scale(scale)?.units(), 0)
}

#[cfg(test)]
mod tests;
