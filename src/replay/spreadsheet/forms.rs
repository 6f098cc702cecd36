//! What a spreadsheet makes of a cell when it opens a text file and saves it again.
//!
//! The exact text depends on the program and its locale. A value that was written and one that was saved are therefore
//! compared by their [forms](Form), which leave the spelling out.

/// A spreadsheet keeps so many digits of a number.
const KEPT_DIGITS: usize = 15;
/// It saves a number as it shows it, which is in full up to this many digits.
const FULL_DIGITS: usize = 10;
/// If it rounds a fraction, it shows at least so many digits.
const MIN_ROUNDED_DIGITS: usize = 9;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Form {
    /// The same number in another spelling, as `123` is of `00123`.
    Number(Number),
    /// A number with fewer digits, in plain spelling.
    Rounded(Number),
    /// A number with fewer digits, such as `1.23E+15`.
    Scientific(Number),
    /// The numbers of a date or a time, in ascending order and without a century.
    Date(Vec<u32>),
    Truth(bool),
    /// The result of a formula.
    Computed,
}

/// What a spreadsheet has done to a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    LostZeros,
    LostDigits,
    Date,
    Respelled,
}

impl Damage {
    /// Says how `written` has become `saved`, if a spreadsheet would do that.
    pub fn between(written: &str, saved: &str) -> Option<Damage> {
        let saved_forms = saved_forms(saved);
        let shared = written_forms(written).into_iter().find(|form| saved_forms.contains(form))?;
        let marks = |text: &str| text.replace(|character: char| character.is_alphanumeric(), "");
        match shared {
            _ if written == saved => None,
            Form::Number(_) if written.starts_with('0') && !saved.starts_with('0') => Some(Damage::LostZeros),
            Form::Rounded(_) | Form::Scientific(_) => Some(Damage::LostDigits),
            // It takes a person to swap the day and the month, and change nothing else.
            Form::Date(_) if written.len() == saved.len() && marks(written) == marks(saved) => None,
            Form::Date(_) => Some(Damage::Date),
            Form::Number(_) | Form::Truth(_) | Form::Computed => Some(Damage::Respelled),
        }
    }

    /// The end of a sentence about the field.
    pub fn description(self) -> &'static str {
        match self {
            Damage::LostZeros => "has lost its leading zeros",
            Damage::LostDigits => "has lost its last digits",
            Damage::Date => "has been rewritten as a date or a time",
            Damage::Respelled => "has been rewritten as a number or a truth value",
        }
    }
}

/// Whether `saved` is the number `written`, rounded to so many decimal places.
pub fn is_rounded_to(places: u8, written: &str, saved: &str) -> bool {
    let Some((written, saved)) = Numeral::parse(written).zip(Numeral::parse(saved)) else { return false };
    usize::try_from(written.number.point + i64::from(places))
        .is_ok_and(|count| count < written.number.digits.len() && written.number.rounded(count) == saved.number)
}

/// A hash of each form that a spreadsheet may give to a value.
pub fn written_keys(text: &str) -> Vec<u64> {
    written_forms(text).iter().map(key).collect()
}

/// A hash of each form that a value has, if a spreadsheet may have saved it.
pub fn saved_keys(text: &str) -> Vec<u64> {
    saved_forms(text).iter().map(key).collect()
}

fn key(form: &Form) -> u64 {
    ahash::RandomState::with_seeds(0, 0, 0, 0).hash_one(form)
}

fn written_forms(text: &str) -> Vec<Form> {
    if let Some(numeral) = Numeral::parse(text) {
        let is_long = numeral.length > FULL_DIGITS;
        let mut forms = Vec::from_iter((is_long || !numeral.is_plain).then(|| Form::Number(numeral.number.clone())));
        if is_long {
            forms.extend(numeral.number.shortened());
        }
        return forms;
    }
    let without_seconds = text.match_indices(':').nth(1).map(|(colon, _)| &text[..colon]);
    let dates = [text].into_iter().chain(without_seconds).filter_map(date_parts).map(Form::Date);
    let is_formula = text.starts_with('=') || (text.starts_with(['+', '-']) && is_operand(&text[1..]));
    dates.chain(truth(text)).chain(is_formula.then_some(Form::Computed)).collect()
}

fn saved_forms(text: &str) -> Vec<Form> {
    match Numeral::parse(text) {
        Some(Numeral { number, is_scientific: true, .. }) => {
            vec![Form::Number(number.clone()), Form::Scientific(number), Form::Computed]
        }
        Some(Numeral { number, is_plain: true, .. }) => {
            vec![Form::Number(number.clone()), Form::Rounded(number), Form::Computed]
        }
        Some(_) => Vec::new(),
        None if text.starts_with('#') && text.ends_with(['?', '!']) => vec![Form::Computed],
        None => {
            let is_bare_pair = |parts: &Vec<u32>| {
                parts.len() == 2 && !text.contains(|character: char| character == ':' || character.is_alphabetic())
            };
            let date = date_parts(text).filter(|parts| !is_bare_pair(parts)).map(Form::Date);
            date.into_iter().chain(truth(text).filter(|_| text == text.to_uppercase())).collect()
        }
    }
}

/// Whether text after a sign makes a formula, as a name does, or a telephone number with hyphens.
fn is_operand(text: &str) -> bool {
    let is_arithmetic = text.chars().all(|character| character.is_ascii_digit() || "+-*/()".contains(character));
    text.starts_with(char::is_alphabetic) || (is_arithmetic && text.starts_with(|first: char| first.is_ascii_digit()))
}

fn truth(text: &str) -> Option<Form> {
    text.to_ascii_lowercase().parse().ok().map(Form::Truth)
}

fn date_parts(text: &str) -> Option<Vec<u32>> {
    let mut parts = Vec::new();
    for word in text.split([' ', '-', '/', '.', ':']).filter(|word| !word.is_empty()) {
        for run in word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let run = str::from_utf8(run).ok()?.to_ascii_lowercase();
            let month = || MONTHS.iter().zip(1..).find(|(name, _)| run.len() >= 3 && name.starts_with(&run));
            match run.bytes().all(|byte| byte.is_ascii_digit()) {
                true if matches!(run.len(), 1 | 2 | 4) => parts.push(run.parse::<u32>().ok()? % 100),
                false if run == "t" => {}
                _ => parts.push(month()?.1),
            }
        }
    }
    parts.sort_unstable();
    (2..=6).contains(&parts.len()).then_some(parts)
}

/// A number whose point stands `point` places after the start of its `digits`, which have no zero at either end.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Number {
    is_negative: bool,
    digits: Vec<u8>,
    point: i64,
}

impl Number {
    fn new(is_negative: bool, digits: &[u8], point: i64) -> Number {
        let Some(first) = digits.iter().position(|&digit| digit != b'0') else {
            return Number { is_negative: false, digits: Vec::new(), point: 0 };
        };
        let last = digits.iter().rposition(|&digit| digit != b'0').unwrap_or(first);
        Number { is_negative, digits: digits[first..=last].to_vec(), point: point - first as i64 }
    }

    /// The forms that have fewer digits than this number.
    fn shortened(&self) -> Vec<Form> {
        let mut forms = Vec::new();
        for count in 1..self.digits.len().min(KEPT_DIGITS + 1) {
            let shown_digits = count as i64 + (1 - self.point).max(0);
            let is_fraction = count as i64 >= self.point && shown_digits >= MIN_ROUNDED_DIGITS as i64;
            let cut = (count == KEPT_DIGITS).then(|| Number::new(self.is_negative, &self.digits[..count], self.point));
            for number in [self.rounded(count)].into_iter().chain(cut) {
                forms.extend((is_fraction || count == KEPT_DIGITS).then(|| Form::Rounded(number.clone())));
                forms.push(Form::Scientific(number));
            }
        }
        forms.dedup();
        forms
    }

    /// Rounds to `count` digits, which must be fewer than it has.
    fn rounded(&self, count: usize) -> Number {
        let mut digits = [b"0", &self.digits[..count]].concat();
        if self.digits[count] >= b'5' {
            while digits.pop_if(|digit| *digit == b'9').is_some() {}
            digits.last_mut().into_iter().for_each(|digit| *digit += 1);
        }
        Number::new(self.is_negative, &digits, self.point + 1)
    }
}

/// Text that a spreadsheet takes for a number.
struct Numeral {
    number: Number,
    /// How many digits are written, without those of an exponent.
    length: usize,
    /// Whether it has no needless zero or sign, and no exponent.
    is_plain: bool,
    /// Whether it is spelled like `1.23E+15`.
    is_scientific: bool,
}

impl Numeral {
    fn parse(text: &str) -> Option<Numeral> {
        let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let unsigned = bracketed.or(text.strip_prefix(['+', '-'])).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(a, b)| (a, Some(b)));
        let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let shift: i16 = exponent.map_or(Some(0), |exponent| exponent.parse().ok())?;
        let has_needless_zero = (whole.len() > 1 && whole.starts_with('0')) || fraction.ends_with('0');
        let has_odd_mark = bracketed.is_some() || text.starts_with(['+', '.', ',']) || text.ends_with(['.', ',']);
        let is_negative = bracketed.is_some() || text.starts_with('-');
        Some(Numeral {
            number: Number::new(is_negative, digits.as_bytes(), whole.len() as i64 + i64::from(shift)),
            length: digits.len(),
            is_plain: exponent.is_none() && !has_needless_zero && !has_odd_mark,
            is_scientific: whole.len() == 1 && exponent.is_some_and(|exponent| exponent.starts_with(['+', '-'])),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_spreadsheet_does_to_a_value_is_recognised() {
        for (written, saved, damage) in [
            ("00123", "123", Damage::LostZeros),
            ("0123456789012", "1.23457E+11", Damage::LostDigits),
            ("1234567890123456", "1.23E+15", Damage::LostDigits),
            ("1234567890123456", "1,23457E+15", Damage::LostDigits),
            ("1234567890123456", "1234567890123450", Damage::LostDigits),
            ("1234567890123456", "1.23456789012346E+015", Damage::LostDigits),
            ("999999999999", "1E+12", Damage::LostDigits),
            ("123456789.25", "123456789.3", Damage::LostDigits),
            ("-0.001234567891", "-0.001234568", Damage::LostDigits),
            ("100000000000", "1E+11", Damage::Respelled),
            ("12E3", "1.20E+04", Damage::Respelled),
            ("1.10", "1.1", Damage::Respelled),
            ("+4930123", "4930123", Damage::Respelled),
            ("(100)", "-100", Damage::Respelled),
            ("true", "TRUE", Damage::Respelled),
            ("+1-555-1234", "-1788", Damage::Respelled),
            ("-see note", "#NAME?", Damage::Respelled),
            ("20-01-05", "20/01/2005", Damage::Date),
            ("2024-01-02", "1/2/2024", Damage::Date),
            ("2024-01-02 10:30:45", "2024-01-02 10:30", Damage::Date),
            ("MARCH1", "1-Mar", Damage::Date),
            ("1-2", "2-Jan", Damage::Date),
            ("08:30", "8:30", Damage::Date),
        ] {
            assert_eq!(Damage::between(written, saved), Some(damage), "{written} {saved}");
        }
    }

    #[test]
    fn what_only_a_person_does_is_no_damage() {
        for (written, saved) in [
            ("00123", "00123"),
            ("00123", "124"),
            ("123", "00123"),
            ("00123", "0123"),
            ("123456789012", "123456789010"),
            ("12.345", "12.35"),
            ("1,5", "1.5"),
            ("-5", "5"),
            ("-", "5"),
            ("1/12/2024", "12/1/2024"),
            ("2024-02-30", "2024-02-28"),
            ("12 34", "12-34"),
            ("é1", "1e99999"),
        ] {
            assert_eq!(Damage::between(written, saved), None, "{written} {saved}");
        }
    }
}
