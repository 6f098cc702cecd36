//! The record types in a sample, how they nest, and what their trailers add up.

use super::columns::{Guess, guess_all, is_most, value};
use super::sample::Row;
use crate::batch::Decimal;

const MOST_TYPES: usize = 40;
const LONGEST_TAG: usize = 12;

pub struct RecordType<'a> {
    pub tag: &'a str,
    /// The positions of its rows.
    rows: Vec<usize>,
    pub fields: Vec<Guess>,
    /// Of a trailer, the type that it closes.
    pub parent: Option<usize>,
    pub is_trailer: bool,
    pub controls: Vec<Control>,
}

/// A trailer's field that counts the records of a type, or adds up one of their fields.
pub struct Control {
    pub field: usize,
    pub over: usize,
    pub summed: Option<usize>,
}

/// In order of first appearance. `None` unless the first field tells records of different shapes apart.
pub fn record_types(rows: &[Row]) -> Option<Vec<RecordType<'_>>> {
    let mut types: Vec<RecordType<'_>> = Vec::new();
    let is_tag = |tag: &str| {
        (1..=LONGEST_TAG).contains(&tag.len()) && tag.chars().all(|own| own.is_ascii_alphanumeric() || own == '_')
    };
    for (position, row) in rows.iter().enumerate().filter(|(_, row)| is_tag(&row[0])) {
        match types.iter().position(|own| own.tag.eq_ignore_ascii_case(&row[0])) {
            Some(known) => types[known].rows.push(position),
            None if types.len() == MOST_TYPES => return None,
            None => types.push(RecordType {
                tag: &row[0],
                rows: vec![position],
                fields: Vec::new(),
                parent: None,
                is_trailer: false,
                controls: Vec::new(),
            }),
        }
    }
    for own in &mut types {
        own.fields = guess_all(&own.rows.iter().map(|&row| &rows[row]).collect::<Vec<_>>(), 1);
    }
    // Where a table has a column for each sort of row, as for debits and credits, rows end in different places.
    let has_gaps = types.iter().flat_map(|own| &own.fields).any(|field| field.is_empty);
    let clash = |(a, b): (&Guess, &Guess)| !a.is_empty && !b.is_empty && a.kind.is_text() != b.kind.is_text();
    let differs = |own: &RecordType<'_>| {
        own.fields.iter().zip(&types[0].fields).any(clash) || (own.fields.len() != types[0].fields.len() && !has_gaps)
    };
    let tagged: usize = types.iter().map(|own| own.rows.len()).sum();
    let are_ids =
        types.len() == rows.len() && (rows.len() > 4 || types.iter().any(|own| own.tag.contains(char::is_numeric)));
    if !is_most(tagged, rows.len()) || are_ids || !types.iter().any(differs) {
        return None;
    }
    for kind in 1..types.len() {
        let closed = (0..kind).rev().find(|&header| closes(&types, kind, header));
        let parent = closed.or_else(|| (0..kind).rev().find(|&header| stands_under(&types, kind, header)));
        (types[kind].parent, types[kind].is_trailer) = (parent, closed.is_some());
        types[kind].controls = closed.map_or(Vec::new(), |header| controls(&types, kind, header, rows));
    }
    Some(types)
}

fn is_below(types: &[RecordType<'_>], kind: usize, header: usize) -> bool {
    std::iter::successors(types[kind].parent, |&own| types[own].parent).any(|own| own == header)
}

/// The last row of a type above a position.
fn last_above(own: &RecordType<'_>, position: usize) -> Option<usize> {
    own.rows[..own.rows.partition_point(|&row| row < position)].last().copied()
}

/// Whether a group of `header` is open wherever `kind` stands: its parent has not come again since, nor its trailer.
fn stands_under(types: &[RecordType<'_>], kind: usize, header: usize) -> bool {
    let is_ending = |other: usize| {
        is_below(types, header, other) || (types[other].is_trailer && types[other].parent == Some(header))
    };
    let endings: Vec<&RecordType<'_>> =
        (0..kind).filter(|&other| is_ending(other)).map(|other| &types[other]).collect();
    let is_open = |&&row: &&usize| endings.iter().all(|own| last_above(own, row) < last_above(&types[header], row));
    // Only the last of several records of a type would have details, so these are more likely their siblings.
    let is_run_end = types[header].rows.windows(2).any(|pair| pair[1] == pair[0] + 1)
        && types[header].parent.is_some_and(|parent| {
            let is_last = |&row: &usize| {
                types[header]
                    .rows
                    .iter()
                    .find(|&&next| next > row)
                    .is_none_or(|&next| last_above(&types[parent], next) > Some(row))
            };
            types[kind].rows.iter().all(is_last)
        });
    !types[header].is_trailer
        && !is_run_end
        && is_most(types[kind].rows.iter().filter(is_open).count(), types[kind].rows.len())
}

/// Whether `kind` stands once in each group of `header`, after all its details.
fn closes(types: &[RecordType<'_>], kind: usize, header: usize) -> bool {
    let details: Vec<&RecordType<'_>> =
        (0..kind).filter(|&own| is_below(types, own, header)).map(|own| &types[own]).collect();
    let (starts, own) = (&types[header].rows, &types[kind].rows);
    let is_closed = |&(number, &start): &(usize, &usize)| {
        let end = starts.get(number + 1).copied().unwrap_or(usize::MAX);
        let inside = &own[own.partition_point(|&row| row < start)..own.partition_point(|&row| row < end)];
        matches!(inside, &[row] if details.iter().all(|detail| last_above(detail, end) < Some(row)))
    };
    let has_trailer = types.iter().any(|own| own.is_trailer && own.parent == Some(header));
    !details.is_empty() && !has_trailer && is_most(starts.iter().enumerate().filter(is_closed).count(), starts.len())
}

fn controls(types: &[RecordType<'_>], trailer: usize, header: usize, rows: &[Row]) -> Vec<Control> {
    let number = |row: usize, field: usize| Decimal::parse(value(&rows[row], field + 1).as_bytes());
    let holds = |control: &Control| {
        let (ends, details) = (&types[trailer].rows, &types[control.over].rows);
        let agrees = |&&end: &&usize| {
            let start = last_above(&types[header], end).unwrap_or(0);
            let mut inside =
                details[details.partition_point(|&row| row < start)..].iter().take_while(|&&row| row < end);
            let total = inside.try_fold(Decimal::from(0), |sum, &row| {
                sum.add(control.summed.map_or(Some(1.into()), |field| number(row, field))?)
            });
            total.is_some() && total == number(end, control.field)
        };
        ends.first().is_some_and(|end| agrees(&end)) && is_most(ends.iter().filter(agrees).count(), ends.len())
    };
    let control = |field: usize| {
        let details = (0..trailer).filter(|&own| is_below(types, own, header) && !types[own].is_trailer);
        let numbers = |over: usize| {
            (0..types[over].fields.len()).filter(move |&own| types[over].fields[own].kind.is_number()).map(Some)
        };
        details
            .flat_map(|over| {
                std::iter::once(None).chain(numbers(over)).map(move |summed| Control { field, over, summed })
            })
            .find(holds)
    };
    (0..types[trailer].fields.len()).filter_map(control).collect()
}
