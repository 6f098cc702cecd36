//! The types that a sample's values point to.

use super::sample::Row;
use crate::batch::spelling::{Spelling, may_be_thousands};
use crate::batch::{Decimal, Type, Value};

const LONGEST_NAME: usize = 80;

#[derive(Debug, Clone, PartialEq)]
pub struct Guess {
    pub kind: Type,
    pub may_be_empty: bool,
    /// Those that read the values. If only the user can tell which is meant, the type is text.
    pub formats: Vec<String>,
    pub is_empty: bool,
}

/// A sample may have some bad values, and orphans.
pub fn is_most(some: usize, of: usize) -> bool {
    10 * some >= 9 * of && some > 0
}

pub fn value(row: &Row, position: usize) -> &str {
    row.get(position).map_or("", String::as_str)
}

/// Of each column from `first` on.
pub fn guess_all(rows: &[&Row], first: usize) -> Vec<Guess> {
    (first..rows.iter().map(|row| row.len()).max().unwrap_or(0)).map(|position| guess(rows, position)).collect()
}

pub fn guess(rows: &[&Row], position: usize) -> Guess {
    let values: Vec<&[u8]> =
        rows.iter().map(|row| value(row, position).as_bytes()).filter(|own| !own.is_empty()).collect();
    let typed = |kind: Type, formats: Vec<String>| Guess {
        kind,
        may_be_empty: values.len() < rows.len(),
        formats,
        is_empty: values.is_empty(),
    };
    let read_by = |spelling: &Spelling| values.iter().filter(|value| spelling.read(value).is_some()).count();
    let fits = |kind: Type| is_most(read_by(&Spelling::plain(kind)), values.len());
    // Values with different numbers of places each keep their own.
    let places = |spelling: &Spelling| {
        let mut scales =
            values.iter().filter_map(|value| spelling.read(value).and_then(Value::to_decimal)).map(Decimal::scale);
        scales.next().filter(|&first| scales.all(|scale| scale == first))
    };
    // A number would lose the zeros or the plus sign of a code.
    if values
        .iter()
        .any(|value| matches!(value, [b'0' | b'+', b'0'..=b'9', ..]) && value[1..].iter().all(u8::is_ascii_digit))
    {
        return typed(Type::Text, Vec::new());
    } else if fits(Type::Decimal(None)) {
        let mut with_point = values.iter().filter(|value| value.contains(&b'.'));
        return match places(&Spelling::plain(Type::Decimal(None))) {
            Some(0) => typed(if fits(Type::Int) { Type::Int } else { Type::Text }, Vec::new()),
            _ if with_point.all(|value| may_be_thousands(value)) => {
                typed(Type::Text, vec!["0.000".to_owned(), "#.##0".to_owned()])
            }
            places => typed(Type::Decimal(places), Vec::new()),
        };
    } else if let Some(kind) = [Type::Date, Type::Timestamp].into_iter().find(|&kind| fits(kind)) {
        return typed(kind, Vec::new());
    } else if fits(Type::Bool) && values.iter().all(|value| value.len() > 3) {
        return typed(Type::Bool, Vec::new());
    }
    for kind in [Type::Date, Type::Timestamp, Type::Decimal(None)] {
        let mut formats: Vec<String> =
            values.iter().take(20).flat_map(|value| Spelling::plain(kind).proposals(value)).collect();
        formats.sort_unstable();
        formats.dedup();
        let spellings: Vec<(usize, String, Spelling)> = formats
            .into_iter()
            .filter_map(|format| Spelling::new(kind, &format).ok().map(|own| (read_by(&own), format, own)))
            .collect();
        let most = spellings.iter().map(|(read, ..)| *read).max().unwrap_or(0);
        let best: Vec<_> = spellings.iter().filter(|(read, ..)| *read == most && is_most(most, values.len())).collect();
        // What stands before the digits of a code, as in `B254`, is no currency.
        let is_code = |format: &str| kind.is_number() && format.contains(char::is_alphabetic);
        let Some((_, format, spelling)) = best.first().filter(|(_, format, _)| !is_code(format)) else { continue };
        let agree = |other: &Spelling| values.iter().all(|value| other.read(value) == spelling.read(value));
        return match best.iter().all(|(.., other)| agree(other)) && !format.contains("%y") {
            true => typed(if kind.is_number() { Type::Decimal(places(spelling)) } else { kind }, vec![format.clone()]),
            false => typed(Type::Text, best.iter().map(|(_, format, _)| format.clone()).collect()),
        };
    }
    typed(Type::Text, Vec::new())
}

/// Whether the first row names the columns: all its cells are words that are not found again below, or its first is
/// and some word stands above a column of numbers or dates.
pub fn has_header_row(rows: &[Row]) -> bool {
    let Some((top, rest)) = rows.split_first() else { return false };
    let is_name = |position: usize| {
        let (name, mut below) = (&top[position], rest.iter().map(|row| value(row, position)));
        let is_code =
            name.contains(|own: char| own.is_ascii_digit()) && below.clone().all(|own| own.len() == name.len());
        let is_word = name.contains(char::is_alphabetic)
            && name.len() <= LONGEST_NAME
            && guess(&[top], position).kind == Type::Text;
        is_word && !is_code && !below.any(|own| own == name)
    };
    let heads_values = |position: usize| is_name(position) && guess(&Vec::from_iter(rest), position).kind != Type::Text;
    let has_names = (0..top.len()).all(|position| top[position].is_empty() || is_name(position))
        || (is_name(0) && top[0].len() > 3 && (0..top.len()).any(heads_values));
    has_names && (rest.is_empty() || is_most(rest.iter().filter(|row| row.len() <= top.len()).count(), rest.len()))
}
