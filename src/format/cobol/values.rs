//! The value of one field, and the bytes for a value. Nothing is rounded or cut in either direction.

use super::copybook::storage::{Class, Form, Number, Storage};
use super::copybook::{Item, Literal};
use super::keys::Filling;
use super::layout::Layout;
use crate::batch::value_format::{ValueFormat, trim_padding};
use crate::batch::{Decimal, Type, Value};
use crate::diagnostic::{counted, hex};
use crate::io::charset::Charset;

impl Item {
    /// The type of the item's column. A group is text, and a table stands for the number of an occurrence.
    pub fn kind(&self) -> Type {
        self.storage.as_ref().map_or(if self.table.is_some() { Type::Int } else { Type::Text }, Storage::kind)
    }

    /// How the item is stored, unless it is text.
    pub fn numeric_storage(&self) -> Option<&Storage> {
        self.storage.as_ref().filter(|storage| !matches!(storage.class, Class::Text { .. }))
    }
}

impl Number {
    /// The value of a stored whole number.
    #[inline]
    pub fn scaled(&self, units: i128) -> Option<Decimal> {
        match u8::try_from(self.scale) {
            Ok(scale) => Decimal::new(units, scale),
            Err(_) => Decimal::new(units.checked_mul(self.step())?, 0),
        }
    }

    /// The whole number to store for a value, unless that would round it.
    fn unscaled(&self, value: Decimal) -> Option<i128> {
        let units = value.with_scale(self.scale.max(0).unsigned_abs())?.units();
        (units % self.step() == 0).then(|| units / self.step())
    }

    /// What trailing `P`s multiply the number by.
    fn step(&self) -> i128 {
        10_i128.pow(self.scale.min(0).unsigned_abs().into())
    }
}

/// Bytes as COBOL spells them.
pub fn in_hex(bytes: &[u8]) -> String {
    format!("x'{}'", hex(bytes))
}

impl Layout {
    /// The value of a whole numeric field, in the type of its column. `None` if it is not valid for its picture.
    pub fn read_number(&self, storage: &Storage, field: &[u8]) -> Option<Value<'static>> {
        let Class::Number(number) = &storage.class else { return self.read_float(field).map(Value::Float) };
        let decimal = number.scaled(self.read_units(number, field)?)?;
        if storage.kind() == Type::Int { decimal.to_int().map(Value::Int) } else { Some(Value::Decimal(decimal)) }
    }

    /// Any bytes are a hexadecimal float, so spaces and high values are none if the stage takes them for null. Low values
    /// are zero.
    fn read_float(&self, field: &[u8]) -> Option<f64> {
        self.float.read(field).filter(|&float| float == 0.0 || !self.is_null(field))
    }

    /// Whether a field would be a valid number if its picture had an `S`.
    fn needs_sign(&self, storage: &Storage, field: &[u8]) -> bool {
        let Class::Number(number @ Number { form: Form::Zoned(_) | Form::Packed, .. }) = &storage.class else {
            return false;
        };
        field.len() == storage.size && self.read_units(&Number { is_signed: true, ..number.clone() }, field).is_some()
    }

    /// Ends a sentence about a numeric field that is not valid, with the key that would accept it if there is one.
    pub fn explain_fault(&self, storage: &Storage, field: &[u8]) -> String {
        let is_binary = matches!(storage.class, Class::Number(Number { form: Form::Binary { .. }, .. }));
        let advice = match Filling::of(field, &self.alphabet) {
            Some(filling) => format!("; if that means no value, set null_if = [\"{}\"]", filling.name()),
            None if is_binary => "; if it may have more digits, set trunc = \"bin\"".to_owned(),
            None if self.is_converted_packed(storage, field) => {
                "; it seems to have been converted as text, so transfer the file again in binary mode".to_owned()
            }
            None if self.needs_sign(storage, field) => "; if it ends in a sign, the picture needs an S".to_owned(),
            None => String::new(),
        };
        format!("is not valid for {}{advice}", storage.clauses)
    }

    /// Fills an item's field with a value that is not null. `format` is for the value's type, and spells it if the field
    /// is of another. The error is the end of a sentence about the value.
    pub fn write_value(
        &self,
        item: &Item,
        value: Value<'_>,
        format: &ValueFormat,
        field: &mut [u8],
    ) -> Result<(), String> {
        let is_as_stored = format.is_plain() && format.kind().is_number();
        let mut spelt = Vec::new();
        let text = match (item.numeric_storage(), value) {
            (_, Value::Text(text)) => text,
            (Some(storage), _) if is_as_stored => return self.write_number(storage, value, field),
            (Some(storage), Value::Int(flag)) if format.kind() == Type::Bool => {
                return self.write_number(storage, Value::Int(flag), field);
            }
            _ => format.write(value, &mut spelt).map(|()| &spelt)?,
        };
        let is_justified = matches!(item.storage, Some(Storage { class: Class::Text { is_justified: true }, .. }));
        let Some(storage) = item.numeric_storage() else { return self.write_text(text, is_justified, field) };
        let kind = if storage.kind() == Type::Float { Type::Float } else { Type::Decimal(None) };
        let number = ValueFormat::plain(kind).read(text.trim_ascii());
        self.write_number(
            storage,
            number.ok_or_else(|| format!("is no number, which {} needs", storage.clauses))?,
            field,
        )
    }

    fn write_number(&self, storage: &Storage, value: Value<'_>, field: &mut [u8]) -> Result<(), String> {
        let misfit = |why: &str| format!("does not fit {}: {why}", storage.clauses);
        let Class::Number(number) = &storage.class else {
            let float =
                if let Value::Float(float) = value { Some(float) } else { value.to_decimal().map(Decimal::to_float) };
            let is_exact =
                |float: &f64| value.to_decimal().is_none_or(|exact| Decimal::from_float(*float) == Some(exact));
            return float
                .filter(is_exact)
                .and_then(|float| self.float.write(float, field))
                .ok_or_else(|| misfit("it would be rounded"));
        };
        let decimal = if let Value::Float(float) = value { Decimal::from_float(float) } else { value.to_decimal() };
        let decimal = decimal.ok_or_else(|| misfit("it has too many digits"))?;
        let units = number.unscaled(decimal);
        units.and_then(|units| self.write_units(number, units, field)).ok_or_else(|| {
            let would_round = number.scale < 0 || decimal.trimmed_to(0).scale() > number.scale.unsigned_abs();
            misfit(match units {
                None if would_round => "it would be rounded",
                Some(..0) if !number.is_signed => "that has no sign",
                _ => "it has too many digits",
            })
        })
    }

    fn write_text(&self, text: &[u8], is_justified: bool, field: &mut [u8]) -> Result<(), String> {
        let text = trim_padding(text);
        let mut encoded = Vec::new();
        if !text.is_ascii() {
            let charset = Charset::of(self.alphabet.encoding);
            let lacking = |character| format!("holds `{character}`, which the encoding {} lacks", charset.name());
            charset.encode(&String::from_utf8_lossy(text), &mut encoded).map_err(lacking)?;
        }
        let length = if text.is_ascii() { text.len() } else { encoded.len() };
        let room = field.len().checked_sub(length);
        let room = room.ok_or_else(|| format!("is longer than its {}", counted(field.len() as u64, "byte")))?;
        field.fill(self.alphabet.space);
        let place = &mut field[if is_justified { room } else { 0 }..][..length];
        if text.is_ascii() {
            place.iter_mut().zip(text).for_each(|(byte, &ascii)| *byte = self.alphabet.byte(ascii));
        } else {
            place.copy_from_slice(&encoded);
        }
        Ok(())
    }

    /// Fills an item's field as a program starts it: with `value`, or else with zero or spaces.
    pub fn write_initial(&self, item: &Item, value: Option<&Literal>, field: &mut [u8]) -> Result<(), String> {
        let as_text = ValueFormat::plain(Type::Text);
        let is_numeric = item.numeric_storage().is_some();
        match value {
            None => self.write_value(item, Value::Text(if is_numeric { b"0" } else { b"" }), &as_text, field),
            // `JUSTIFIED` does not apply to a `VALUE`.
            Some(Literal::Text(text)) => self.write_text(text.as_bytes(), false, field),
            Some(Literal::Number(number)) => self.write_value(item, Value::Text(number.as_bytes()), &as_text, field),
            Some(Literal::Bytes(bytes)) => {
                field.fill(self.alphabet.space);
                field
                    .get_mut(..bytes.len())
                    .map(|place| place.copy_from_slice(bytes))
                    .ok_or_else(|| "is too long".to_owned())
            }
            Some(Literal::All(repeated)) => match &**repeated {
                Literal::Number(_) if is_numeric => {
                    self.write_value(item, Value::Int(0), &ValueFormat::plain(Type::Int), field)
                }
                Literal::Text(text) | Literal::Number(text) => {
                    let text: String = text.chars().cycle().take(field.len()).collect();
                    self.write_text(text.as_bytes(), false, field)
                }
                Literal::Bytes(bytes) => {
                    field.iter_mut().zip(bytes.iter().cycle()).for_each(|(byte, &value)| *byte = value);
                    Ok(())
                }
                Literal::All(_) => Err("is repeated twice".to_owned()),
            },
        }
    }
}
