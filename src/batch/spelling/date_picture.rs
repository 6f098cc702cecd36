//! The two languages for date formats, strftime and Java's letters, compiled to one list of items.

use crate::diagnostic::Fault;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Year,
    /// Two digits, standing for the hundred years from this one.
    ShortYear(i64),
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
}

impl Unit {
    pub fn width(self) -> usize {
        match self {
            Unit::Year => 4,
            Unit::DayOfYear => 3,
            _ => 2,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Item {
    Number {
        unit: Unit,
        padded: bool,
    },
    MonthName {
        short: bool,
    },
    Weekday {
        short: bool,
    },
    Meridiem,
    /// Of a second, with this many digits, or as many as it takes.
    Fraction(Option<usize>),
    /// A point and a fraction, or nothing for a whole second.
    OptionalFraction,
    Offset {
        colon: bool,
    },
    Literal(u8),
}

pub fn compile(picture: &str) -> Result<Vec<Item>, Fault> {
    let mut items = Vec::new();
    if picture.contains('%') { strftime(picture, &mut items) } else { java(picture, &mut items) }
        .map_err(|fault| fault.inside(format!("format `{picture}`")))?;
    Ok(items)
}

fn literal(text: &str) -> impl Iterator<Item = Item> {
    text.bytes().map(Item::Literal)
}

fn strftime(picture: &str, items: &mut Vec<Item>) -> Result<(), Fault> {
    let mut rest = picture;
    while let Some((before, directive)) = rest.split_once('%') {
        items.extend(literal(before));
        let (flags, tail) =
            directive.split_at(directive.find(|each| !"-.:123456789".contains(each)).unwrap_or(directive.len()));
        let (letter, after) = tail.split_at(tail.chars().next().map_or(0, char::len_utf8));
        rest = after;
        let number = |unit| Item::Number { unit, padded: flags.is_empty() };
        let digits = flags.trim_start_matches('.').parse().ok().filter(|&digits| digits <= 9);
        match (flags, letter) {
            ("", "Y") => items.push(number(Unit::Year)),
            ("", "y") => items.push(number(Unit::ShortYear(1969))),
            ("" | "-", "m") => items.push(number(Unit::Month)),
            ("" | "-", "d") => items.push(number(Unit::Day)),
            ("", "e") => items.push(Item::Number { unit: Unit::Day, padded: false }),
            ("" | "-", "j") => items.push(number(Unit::DayOfYear)),
            ("" | "-", "H") => items.push(number(Unit::Hour)),
            ("" | "-", "I") => items.push(number(Unit::Hour12)),
            ("" | "-", "M") => items.push(number(Unit::Minute)),
            ("" | "-", "S") => items.push(number(Unit::Second)),
            ("", "b" | "h" | "B") => items.push(Item::MonthName { short: letter != "B" }),
            ("", "a" | "A") => items.push(Item::Weekday { short: letter == "a" }),
            ("", "p") => items.push(Item::Meridiem),
            (".", "f") => items.push(Item::OptionalFraction),
            (_, "f") if flags.is_empty() || digits.is_some() => {
                items.extend(flags.starts_with('.').then_some(Item::Literal(b'.')));
                items.push(Item::Fraction(digits));
            }
            ("" | ":", "z") => items.push(Item::Offset { colon: !flags.is_empty() }),
            ("", "F") => strftime("%Y-%m-%d", items)?,
            ("", "D") => strftime("%m/%d/%y", items)?,
            ("", "T") => strftime("%H:%M:%S", items)?,
            ("", "R") => strftime("%H:%M", items)?,
            ("", "%") => items.push(Item::Literal(b'%')),
            _ => {
                let fault = Fault::new(format!("`%{flags}{letter}` is not known"));
                return Err(fault.help("use %Y %y %m %b %B %d %j %a %A %H %I %p %M %S %f %z %F %T"));
            }
        }
    }
    items.extend(literal(rest));
    Ok(())
}

fn java(picture: &str, items: &mut Vec<Item>) -> Result<(), Fault> {
    let mut rest = picture;
    while let Some(letter) = rest.chars().next() {
        if let Some(quoted) = rest.strip_prefix('\'') {
            let (text, after) = quoted.split_once('\'').ok_or_else(|| Fault::new("a quote never closes"))?;
            items.extend(literal(if text.is_empty() { "'" } else { text }));
            rest = after;
            continue;
        }
        let (run, after) = rest.split_at(rest.find(|other| other != letter).unwrap_or(rest.len()));
        rest = after;
        let number = |unit| Item::Number { unit, padded: run.len() > 1 };
        items.push(match (letter, run.len()) {
            ('u' | 'y', 2) => number(Unit::ShortYear(2000)),
            ('u' | 'y', 1 | 4) => Item::Number { unit: Unit::Year, padded: true },
            ('M', 1 | 2) => number(Unit::Month),
            ('M', 3 | 4) => Item::MonthName { short: run.len() == 3 },
            ('d', 1 | 2) => number(Unit::Day),
            ('D', 3) => number(Unit::DayOfYear),
            ('E', 1..=4) => Item::Weekday { short: run.len() < 4 },
            ('H', 1 | 2) => number(Unit::Hour),
            ('h', 1 | 2) => number(Unit::Hour12),
            ('a', 1) => Item::Meridiem,
            ('m', 1 | 2) => number(Unit::Minute),
            ('s', 1 | 2) => number(Unit::Second),
            ('S', 1..=9) => Item::Fraction(Some(run.len())),
            ('X' | 'x' | 'Z', 1..=3) => Item::Offset { colon: run.len() == 3 && letter != 'Z' },
            _ if letter.is_ascii_alphabetic() => {
                return Err(Fault::new(format!("`{run}` is not known")).help(
                    "the year is yyyy, the month MM, the day dd and the time HH:mm:ss; put other letters in quotes, as in 'T'",
                ));
            }
            _ => {
                items.extend(literal(run));
                continue;
            }
        });
    }
    Ok(())
}
