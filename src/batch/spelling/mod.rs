//! Values as text: the plain spelling of each type, and the `format` pictures that replace it.

mod date;
mod date_picture;
mod number;
mod plain;

use self::date::{DateFormat, DigitsDate};
use self::number::NumberFormat;
pub use self::plain::{may_be_thousands, parse_int, spell_plain, write_int, write_plain};
use super::calendar::DAY;
use super::{Decimal, Type, Value};
use crate::diagnostic::Fault;

/// Spellings that are never assumed, but are proposed when one of them would have read a value.
const DATE_PROPOSALS: [&str; 9] =
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"];
const TIME_PROPOSALS: [&str; 5] = ["", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"];
const NUMBER_PROPOSALS: [(&str, &str); 4] = [("#,##0", ".00"), ("#.##0", ",00"), ("# ##0", ",00"), ("#''##0", ".00")];

/// How the values of one column are spelt.
#[derive(Debug, Clone)]
pub struct Spelling {
    kind: Type,
    format: Option<(String, Format)>,
}

#[derive(Debug, Clone)]
enum Format {
    Number(NumberFormat),
    Date(DateFormat),
    /// Digits alone, of which this many are places.
    Implied(u8),
}

impl Spelling {
    pub fn plain(kind: Type) -> Spelling {
        Spelling { kind, format: None }
    }

    /// A spelling to write in.
    pub fn new(kind: Type, picture: &str) -> Result<Spelling, Fault> {
        let format = match kind {
            _ if kind.is_number() => Format::Number(NumberFormat::new(picture)?),
            _ if kind.is_time() => {
                let format = DateFormat::new(picture)?;
                format.check_sense().map_err(|fault| fault.inside(format!("format `{picture}`")))?;
                Format::Date(format)
            }
            _ => {
                let fault = Fault::new(format!("a column of type {kind} takes no format"));
                return Err(fault.help("formats are for numbers, dates and timestamps; give the column such a type"));
            }
        };
        Ok(Spelling { kind, format: Some((picture.to_owned(), format)) })
    }

    /// A decimal with no point.
    pub fn implied(kind: Type) -> Result<Spelling, Fault> {
        let Type::Decimal(Some(scale)) = kind else {
            return Err(Fault::new("`implied` needs a type with places, such as decimal(2)"));
        };
        Ok(Spelling { kind, format: Some(("of digits with no point".to_owned(), Format::Implied(scale))) })
    }

    pub fn is_implied(&self) -> bool {
        matches!(self.format, Some((_, Format::Implied(_))))
    }

    /// A spelling that says enough to be read.
    pub fn for_reading(kind: Type, picture: &str) -> Result<Spelling, Fault> {
        let spelling = Spelling::new(kind, picture)?;
        if let Some((_, Format::Date(format))) = &spelling.format {
            format.check_readable().map_err(|fault| fault.inside(format!("format `{picture}`")))?;
        }
        Ok(spelling)
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    pub fn is_plain(&self) -> bool {
        self.format.is_none()
    }

    /// A quick way to read most of its dates, if there is one.
    pub fn digits_date(&self) -> Option<DigitsDate> {
        match &self.format {
            Some((_, Format::Date(format))) => DigitsDate::of(Some(format)),
            Some(_) => None,
            None => DigitsDate::of(None),
        }
    }

    /// `None` if `text` is no value of the type, or could be held only by rounding it.
    #[inline]
    pub fn read<'a>(&self, text: &'a [u8]) -> Option<Value<'a>> {
        match self.kind {
            Type::Text | Type::Rest => Some(Value::Text(text)),
            Type::Bool => plain::parse_bool(text).map(|truth| Value::Int(truth.into())),
            Type::Int if self.is_plain() => parse_int(text).map(Value::Int),
            Type::Int => self.decimal(text)?.to_int().map(Value::Int),
            Type::Float if self.is_plain() => plain::parse_float(text).map(Value::Float),
            Type::Float => Some(Value::Float(self.decimal(text)?.to_float())),
            Type::Decimal(None) => self.decimal(text).map(Value::Decimal),
            Type::Decimal(Some(scale)) => self.decimal(text)?.with_scale(scale).map(Value::Decimal),
            Type::Date => self.moment(text).filter(|micros| micros % DAY == 0).map(|micros| Value::Int(micros / DAY)),
            Type::Timestamp => self.moment(text).map(Value::Int),
        }
    }

    #[inline]
    fn decimal(&self, text: &[u8]) -> Option<Decimal> {
        match &self.format {
            Some((_, Format::Number(format))) => format.read(text),
            Some((_, Format::Implied(scale))) => {
                Decimal::new(Decimal::parse(text).filter(|_| !text.contains(&b'.'))?.units(), *scale)
            }
            _ => Decimal::parse(text),
        }
    }

    #[inline]
    fn moment(&self, text: &[u8]) -> Option<i64> {
        self.date_parts(text)?.timestamp()
    }

    #[inline]
    fn date_parts(&self, text: &[u8]) -> Option<date::Parts> {
        match &self.format {
            Some((_, Format::Date(format))) => format.read(text),
            _ => date::read_plain(text),
        }
    }

    /// Why [`Spelling::read`] refused `text`, as the end of a sentence about it.
    pub fn complaint(&self, text: &[u8]) -> String {
        let noun = match self.kind {
            Type::Bool => return "is not true, false, yes, no, 1 or 0".to_owned(),
            Type::Int => "a whole number",
            Type::Date => "a date",
            Type::Timestamp => "a date and time",
            _ => "a number",
        };
        if let Some(complaint) = self.complaint_about_value(text) {
            return complaint;
        }
        let proposals: Vec<String> = self.proposals(text).iter().map(|picture| format!("\"{picture}\"")).collect();
        match &self.format {
            Some((picture, _)) => format!("is not {noun} in the format {picture}"),
            None if proposals.is_empty() && self.kind.is_time() => {
                format!("is not {noun}; write it year first, as in 2024-12-31, or set the column's format")
            }
            None if plain::parse_float(text).is_some() => {
                format!(
                    "is not {noun} in plain spelling; a spreadsheet may have cut its digits, so save it in full or read it as float"
                )
            }
            None if proposals.is_empty() => format!("is not {noun}"),
            None => format!(
                "is not {noun} in plain spelling; to read it, set the column's format to {}",
                proposals.join(" or ")
            ),
        }
    }

    /// The complaint when the spelling is right and the value is not.
    fn complaint_about_value(&self, text: &[u8]) -> Option<String> {
        if self.kind.is_time() {
            let parts = self.date_parts(text)?;
            return Some(match parts.timestamp() {
                Some(_) => "has a time of day, which a date would lose".to_owned(),
                None if parts.is_too_fine() => "is finer than the microseconds that a timestamp holds".to_owned(),
                None => "is not on the calendar or the clock".to_owned(),
            });
        }
        let Some(number) = self.decimal(text) else {
            let digits = text.iter().filter(|byte| byte.is_ascii_digit()).count();
            return (digits > Decimal::MAX_DIGITS.into())
                .then(|| format!("has more than {} digits", Decimal::MAX_DIGITS));
        };
        Some(match self.kind {
            Type::Decimal(Some(scale)) if number.scale() > scale => {
                format!("has more than {scale} decimal places, and is not rounded for you")
            }
            Type::Int if self.is_plain() && plain::may_be_thousands(text) => {
                "could have a decimal point or a thousands separator; set the column's format to \"0.000\" or \"#.##0\""
                    .to_owned()
            }
            Type::Int if number.with_scale(0).is_none() => "is not a whole number".to_owned(),
            kind => format!("is too large for the type {kind}"),
        })
    }

    /// Formats in which `text` is a value of the type.
    pub fn proposals(&self, text: &[u8]) -> Vec<String> {
        let pictures: Vec<String> = if self.kind.is_time() {
            DATE_PROPOSALS.iter().flat_map(|date| TIME_PROPOSALS.map(|time| format!("{date}{time}"))).collect()
        } else {
            let Some((before, after)) = number::affixes(text) else { return Vec::new() };
            let places = |places| if self.kind == Type::Int { "" } else { places };
            NUMBER_PROPOSALS.iter().map(|(whole, part)| format!("{before}{whole}{}{after}", places(*part))).collect()
        };
        let reads = |picture: &String| Spelling::new(self.kind, picture).is_ok_and(|other| other.read(text).is_some());
        pictures.into_iter().filter(reads).take(2).collect()
    }

    /// Appends `value`. The error ends a sentence about a value that the format could show only by rounding it.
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
            (Format::Implied(scale), Value::Decimal(decimal)) => decimal
                .with_scale(*scale)
                .and_then(|exact| Decimal::new(exact.units(), 0))
                .map(|digits| digits.write(out)),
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

#[cfg(test)]
mod tests;
