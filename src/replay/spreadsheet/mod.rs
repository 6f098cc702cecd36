//! Notices that a spreadsheet has changed values of a reject file, as from `00123` to `123`.
//!
//! The changed records are split into cells, as they were written and as they now stand. A cell that is gone and a new one
//! are suspect if a spreadsheet makes the one of the other. They are looked for in the same column of any record, since a
//! sorted file in which every line has changed cannot be paired, and in any column of the same record, since a mend may
//! have shifted its fields.

mod forms;
mod last_texts;

use self::forms::{Damage, is_rounded_to, saved_keys, written_keys};
use self::last_texts::LastTexts;
use super::{RejectFile, Shapes};
use crate::batch::{RecordTypeId, Type, code, fingerprint, reasons_in};
use crate::diagnostic::{Result, counted};
use crate::format::Splitting;
use crate::hierarchy::fields::FieldSpec;
use crate::rejects::RejectState;
use crate::rejects::matching::{Repeats, equal_pairs};
use crate::store::{Heap, Item, PagedVec, put_comparable};

/// Where two cells must both stand to be compared.
type Scope = fn(&Cell) -> Option<usize>;

const SCOPES: [Scope; 2] = [|cell| Some(cell.column), |cell| cell.entry];

/// The reasons that ask for another spelling of a value.
const FAULTS_OF_SPELLING: [&str; 2] = [code::BAD_VALUE, code::EXPRESSION_ERROR];

#[derive(Clone, Copy, Default)]
struct Cell {
    /// The offset of its text in the heap.
    text: usize,
    column: usize,
    /// The position of its record's entry in the state file.
    entry: Option<usize>,
    /// The line and the type of its record, if that is in the file now.
    line: u64,
    kind: RecordTypeId,
    /// Whether the other version of the file has the same text in another place.
    has_moved: bool,
}

impl Item for Cell {
    const WORDS: usize = 6;

    fn load(words: &[u64]) -> Cell {
        Cell {
            entry: Item::load(&words[..1]),
            text: words[1] as usize,
            column: words[2] as usize,
            line: words[3],
            kind: words[4] as RecordTypeId,
            has_moved: words[5] != 0,
        }
    }

    fn store(self, words: &mut [u64]) {
        let Cell { text, column, entry, line, kind, has_moved } = self;
        entry.store(&mut words[..1]);
        words[1..Self::WORDS].copy_from_slice(&[text as u64, column as u64, line, kind.into(), has_moved.into()]);
    }
}

/// The cells in which a reject file differs from what stagerun last wrote.
struct ChangedCells<'a> {
    file: &'a RejectFile,
    written: PagedVec<Cell>,
    saved: PagedVec<Cell>,
    texts: Heap,
}

/// Says which field a spreadsheet seems to have changed, and what to do. It quotes no value, since a review may hide those.
pub fn objection(file: &RejectFile) -> Result<Option<String>> {
    let comparison = &file.comparison;
    if !file.profile.codec.has_plain_text() || (0..comparison.len()).all(|new| comparison.is_unchanged(new)) {
        return Ok(None);
    }
    let mut cells = ChangedCells::of(file)?;
    cells.mark_moved();
    let shapes = Shapes::new(&file.scanner.source, &file.profile);
    let spec_of = |cell: &Cell| shapes.of(cell.kind)?.spec_at(cell.column).filter(|spec| spec.at.is_none());
    let mut damages: PagedVec<bool> = file.pager.vec();
    let mut first: Option<(usize, Damage)> = None;
    for scope in SCOPES {
        for (written, saved) in cells.pairs(scope, written_keys, saved_keys).iter() {
            let cell = cells.saved.get(saved);
            if let Some(damage) = cells.damage(cells.written.get(written), cell, spec_of(&cell)) {
                damages.set(saved, true);
                first = first.filter(|&(earlier, _)| earlier < saved).or(Some((saved, damage)));
            }
        }
    }
    let Some((saved, damage)) = first else { return Ok(None) };
    let cell = cells.saved.get(saved);
    let field = spec_of(&cell).map_or(format!("field {}", cell.column + 1), |spec| format!("`{}`", spec.name));
    let others = match damages.iter().filter(|&is_damaged| is_damaged).count().saturating_sub(1) {
        0 => String::new(),
        count => format!(" ({} changed too)", counted(count as u64, "other value")),
    };
    let old_values = if file.state().is_from_version_1 {
        file.state().file.path.clone()
    } else {
        RejectState::path_for(&file.file().path).display().to_string()
    };
    Ok(Some(format!(
        "{field} on line {} {}, as when a spreadsheet saves the file{others}; \
         put back the values, which {old_values} has, and mend the file in a text editor or with `stagerun review --serve`",
        cell.line,
        damage.description()
    )))
}

impl<'a> ChangedCells<'a> {
    fn of(file: &'a RejectFile) -> Result<ChangedCells<'a>> {
        let RejectFile { comparison, pager, .. } = file;
        let last_texts = LastTexts::of(file)?;
        let mut cells = ChangedCells { file, written: pager.vec(), saved: pager.vec(), texts: pager.heap() };
        file.for_each(&mut |reject| {
            if !comparison.is_unchanged(reject.number) {
                let entry = reject.position();
                let record = Cell { entry, line: reject.mark.line, kind: reject.record().kind, ..Cell::default() };
                let saved = reject.chunk.text(reject.index);
                let written = entry.map(|entry| last_texts.get(entry, &saved)).unwrap_or_default();
                cells.add(record, &written, &saved);
                if written.is_empty() {
                    cells.add_rejected_values(record, &reject.packed_reasons());
                }
            }
            Ok(())
        })?;
        for entry in comparison.missing() {
            cells.add(Cell { entry: Some(entry), ..Cell::default() }, &last_texts.get(entry, ""), "");
        }
        Ok(cells)
    }

    /// Adds the cells in which two texts of a record differ.
    fn add(&mut self, record: Cell, written: &str, saved: &str) {
        let [written, saved] = [written, saved].map(|text| split(text, &self.file.profile.splitting));
        for (cells, values, others) in [(&mut self.written, &written, &saved), (&mut self.saved, &saved, &written)] {
            for (column, value) in values.iter().enumerate() {
                if !value.is_empty() && others.get(column) != Some(value) {
                    cells.push(Cell { text: self.texts.put(value.as_bytes()), column, ..record });
                }
            }
        }
    }

    /// Where a record's old text is not known, its reasons still have the values that it was rejected for.
    fn add_rejected_values(&mut self, record: Cell, reasons: &[u8]) {
        for reason in reasons_in(reasons) {
            self.written.push(Cell { text: self.texts.put(reason.value), column: usize::MAX, ..record });
        }
    }

    fn text(&self, cell: Cell) -> String {
        String::from_utf8(self.texts.get(cell.text)).unwrap_or_default()
    }

    fn mark_moved(&mut self) {
        let exact_key = |text: &str| vec![fingerprint(text.as_bytes())];
        for scope in SCOPES {
            for (written, saved) in self.pairs(scope, exact_key, exact_key).iter() {
                self.written.set(written, Cell { has_moved: true, ..self.written.get(written) });
                self.saved.set(saved, Cell { has_moved: true, ..self.saved.get(saved) });
            }
        }
    }

    /// Pairs the written and the saved cells that have not moved, and that share a scope and a key.
    fn pairs(
        &self,
        scope: Scope,
        written_keys: fn(&str) -> Vec<u64>,
        saved_keys: fn(&str) -> Vec<u64>,
    ) -> PagedVec<(usize, usize)> {
        let sides = [(&self.written, written_keys), (&self.saved, saved_keys)];
        let [written, saved] = sides.map(|(cells, keys_of)| {
            cells.iter().enumerate().filter(|(_, cell)| !cell.has_moved).flat_map(move |(position, cell)| {
                let keys = keys_of(&self.text(cell)).into_iter();
                keys.filter_map(move |key| Some(((scope(&cell)? as u128) << 64 | u128::from(key), position)))
            })
        });
        equal_pairs(&self.file.pager, written, saved, Repeats::InOrder)
    }

    /// Another spelling does no harm if the field's type reads it as the same value, or could not read the old one.
    /// Nor does the loss of the decimal places for which a record was rejected.
    fn damage(&self, written: Cell, saved: Cell, spec: Option<&FieldSpec>) -> Option<Damage> {
        let [old, new] = [written, saved].map(|cell| self.text(cell));
        let damage = Damage::between(&old, &new)?;
        let is_harmless = match spec.filter(|spec| !spec.value_format.kind().is_text()) {
            _ if damage == Damage::LostDigits => match spec.map(|spec| spec.value_format.kind()) {
                Some(Type::Decimal(Some(places))) => is_rounded_to(places, &old, &new),
                _ => false,
            },
            Some(spec) => value_in(spec, &old).is_none_or(|value| Some(value) == value_in(spec, &new)),
            None => written.entry.is_some_and(|entry| {
                let is_unreadable = |code: &[u8]| FAULTS_OF_SPELLING.iter().any(|fault| fault.as_bytes() == code);
                reasons_in(&self.file.packed_reasons(entry))
                    .any(|reason| is_unreadable(reason.code) && reason.value == old.as_bytes())
            }),
        };
        (!is_harmless).then_some(damage)
    }
}

/// Bytes that are equal when the values are, if a field can read the text.
fn value_in(spec: &FieldSpec, text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    put_comparable(spec.value_format.read(text.as_bytes())?, &mut bytes);
    Some(bytes)
}

/// The cells of a record as a spreadsheet sees them, without their spaces and outer quotes.
fn split<'a>(text: &'a str, splitting: &Splitting) -> Vec<&'a str> {
    let mut cells = Vec::new();
    let mut start = 0;
    let mut is_quoted = false;
    for (at, byte) in text.bytes().enumerate() {
        // A quote inside an unquoted value, as in `3" pipe`, opens nothing.
        let opens_with_quote = || text.get(start..).and_then(|cell| cell.trim_start().bytes().next()) == Some(byte);
        if Some(byte) == splitting.quote && opens_with_quote() {
            is_quoted = !is_quoted;
        } else if !is_quoted && at >= start && text.as_bytes()[at..].starts_with(&splitting.delimiter) {
            cells.extend(text.get(start..at));
            start = at + splitting.delimiter.len();
        }
    }
    cells.extend(text.get(start..));
    let is_quote = |character: char| splitting.quote.map(char::from) == Some(character);
    cells.into_iter().map(|cell| cell.trim().trim_matches(is_quote).trim()).collect()
}
