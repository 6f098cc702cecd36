//! Number pictures: `$0.00`, `USD 0.00`, `0.##`, `#,##0.00`, `#.##0,00`, `0.00;(0.00)`.

use crate::batch::Decimal;
use crate::diagnostic::Fault;

/// More than any number of 38 digits needs, zero padding included.
const MAX_LENGTH: usize = 64;
const SPACES: [&str; 3] = [" ", "\u{a0}", "\u{202f}"];

#[derive(Debug, Clone)]
pub struct NumberFormat {
    positive: Affixes,
    /// Where the picture gives one after `;`. A minus sign is read in any case.
    negative: Option<Affixes>,
    group: Option<u8>,
    point: u8,
    min_whole: usize,
    min_places: u8,
    max_places: u8,
}

#[derive(Debug, Clone, Default)]
struct Affixes {
    before: String,
    after: String,
}

impl Affixes {
    /// What stands between them. The space that sets them off from the number is optional.
    #[inline]
    fn strip<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        if self.before.is_empty() && self.after.is_empty() {
            return Some(text);
        }
        let text = text.strip_prefix(self.before.as_bytes().trim_ascii())?;
        let text = text.strip_suffix(self.after.as_bytes().trim_ascii())?;
        let text = strip_space(text).unwrap_or(text);
        Some(SPACES.iter().find_map(|space| text.strip_suffix(space.as_bytes())).unwrap_or(text))
    }
}

#[inline]
fn strip_space(text: &[u8]) -> Option<&[u8]> {
    SPACES.iter().find_map(|space| text.strip_prefix(space.as_bytes()))
}

/// The characters of a picture, each with whether it was in quotes. `''` is an apostrophe.
fn unquote(picture: &str) -> Result<Vec<(char, bool)>, Fault> {
    let (mut characters, mut in_quotes, mut rest) = (Vec::new(), false, picture.chars().peekable());
    while let Some(character) = rest.next() {
        match character {
            '\'' if rest.next_if_eq(&'\'').is_none() => in_quotes = !in_quotes,
            _ => characters.push((character, in_quotes)),
        }
    }
    match in_quotes {
        true => Err(Fault::new(format!("the format `{picture}` has a quote that never closes"))
            .help("write '' for an apostrophe")),
        false => Ok(characters),
    }
}

/// One side of the `;`, as its affixes and the digits and marks between them.
fn divide(side: &[(char, bool)]) -> Option<(Affixes, String)> {
    let is_digit = |&(character, quoted): &(char, bool)| !quoted && matches!(character, '0' | '#');
    let (first, last) = (side.iter().position(is_digit)?, side.iter().rposition(is_digit)?);
    let first = first - usize::from(first > 0 && side[first - 1] == ('.', false));
    let text = |part: &[(char, bool)]| part.iter().map(|&(character, _)| character).collect::<String>();
    Some((Affixes { before: text(&side[..first]), after: text(&side[last + 1..]) }, text(&side[first..=last])))
}

impl NumberFormat {
    pub fn new(picture: &str) -> Result<NumberFormat, Fault> {
        let malformed = || {
            Fault::new(format!("`{picture}` is not a number format"))
                .help("write a picture such as `0.00`, `$#,##0.00`, `#.##0,00` or `USD 0.##`")
        };
        let characters = unquote(picture)?;
        if characters.iter().any(|&(character, quoted)| !quoted && matches!(character, '1'..='9')) {
            return Err(malformed());
        }
        let mut sides = characters.split(|&each| each == (';', false)).map(|side| divide(side).ok_or_else(malformed));
        let (positive, body) = sides.next().ok_or_else(malformed)??;
        let negative = sides.next().transpose()?.map(|(affixes, _)| affixes);

        let marks: Vec<(usize, char)> = body.char_indices().filter(|(_, each)| !matches!(each, '0' | '#')).collect();
        // The last mark is the point, unless it is a lone or repeated one that stands before `##0`.
        let point = marks.last().copied().filter(|&(at, mark)| {
            let groups = marks.iter().all(|&(_, other)| other == mark)
                && (marks.len() > 1 || &body[at..][mark.len_utf8()..] == "##0");
            matches!(mark, '.' | ',') && !groups
        });
        let (whole, places) = point.map_or((&body[..], ""), |(at, _)| (&body[..at], &body[at + 1..]));
        let groups = &marks[..marks.len() - usize::from(point.is_some())];
        let group = groups.first().map(|&(_, mark)| mark);
        let in_threes = group.is_none_or(|mark| whole.split(mark).skip(1).all(|digits| digits.len() == 3));
        let one_known_mark = groups.iter().all(|&(_, mark)| Some(mark) == group && ".,' ".contains(mark));
        let too_long = body.len() > MAX_LENGTH || places.len() > Decimal::MAX_DIGITS.into();
        if !in_threes
            || !one_known_mark
            || too_long
            || sides.next().is_some()
            || (group.is_some() && group == point.map(|(_, mark)| mark))
        {
            return Err(malformed());
        }
        Ok(NumberFormat {
            positive,
            negative,
            group: group.map(|mark| mark as u8),
            point: point.map_or(if group == Some('.') { b',' } else { b'.' }, |(_, mark)| mark as u8),
            min_whole: whole.matches('0').count().max(1),
            min_places: places.matches('0').count() as u8,
            max_places: places.len() as u8,
        })
    }

    /// Takes any number of places. Groups may be left out, but those present must be whole: `1.5` is never 15.
    #[inline]
    pub fn read(&self, text: &[u8]) -> Option<Decimal> {
        if let Some(digits) = self.negative.as_ref().and_then(|affixes| affixes.strip(text))
            && let Some(number) = self.read_digits(true, digits)
        {
            return Some(number);
        }
        let (negative, digits) = match split_sign(text) {
            Some((negative, rest)) => (negative, self.positive.strip(rest)?),
            None => {
                let inner = self.positive.strip(text)?;
                split_sign(inner).unwrap_or((false, inner))
            }
        };
        self.read_digits(negative, digits)
    }

    #[inline]
    fn read_digits(&self, negative: bool, mut text: &[u8]) -> Option<Decimal> {
        let mut plain = [if negative { b'-' } else { b'+' }; MAX_LENGTH];
        let (mut length, mut run, mut grouped, mut in_places) = (1, 0, false, false);
        while let Some((&byte, rest)) = text.split_first() {
            if byte.is_ascii_digit() {
                *plain.get_mut(length)? = byte;
                (length, run, text) = (length + 1, run + 1, rest);
            } else if in_places || (grouped && run != 3) {
                return None;
            } else if byte == self.point {
                *plain.get_mut(length)? = b'.';
                (length, in_places, text) = (length + 1, true, rest);
            } else {
                text = if self.group? == b' ' { strip_space(text)? } else { text.strip_prefix(&[self.group?])? };
                if !(1..=3).contains(&run) || plain[1] == b'0' && self.min_whole == 1 {
                    return None;
                }
                (run, grouped) = (0, true);
            }
        }
        Decimal::parse(&plain[..length]).filter(|_| in_places || !grouped || run == 3)
    }

    /// `None`, with nothing appended, if the number has more places than the picture.
    pub fn write(&self, number: Decimal, out: &mut Vec<u8>) -> Option<()> {
        let number = number.trimmed_to(self.min_places);
        let number = number.with_scale(number.scale().clamp(self.min_places, self.max_places))?;
        let affixes = match &self.negative {
            Some(negative) if number.units() < 0 => negative,
            _ => {
                out.extend_from_slice(if number.units() < 0 { b"-" } else { b"" });
                &self.positive
            }
        };
        out.extend_from_slice(affixes.before.as_bytes());
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(number.units().unsigned_abs()).as_bytes();
        let places = usize::from(number.scale());
        for left in (0..digits.len().max(self.min_whole + places)).rev() {
            out.push(digits.len().checked_sub(left + 1).map_or(b'0', |at| digits[at]));
            if left == places && places > 0 {
                out.push(self.point);
            } else if left > places && (left - places) % 3 == 0 {
                out.extend(self.group);
            }
        }
        out.extend_from_slice(affixes.after.as_bytes());
        Some(())
    }
}

#[inline]
fn split_sign(text: &[u8]) -> Option<(bool, &[u8])> {
    text.split_first().filter(|(sign, _)| matches!(sign, b'-' | b'+')).map(|(&sign, rest)| (sign == b'-', rest))
}

/// The short text before and after a value's digits, such as a currency, for proposing a picture.
pub fn affixes(text: &[u8]) -> Option<(&str, &str)> {
    let text = str::from_utf8(text).ok()?.trim_start_matches(['-', '+']);
    let (first, last) =
        (text.find(|each: char| each.is_ascii_digit())?, text.rfind(|each: char| each.is_ascii_digit())?);
    let (before, after) = (text[..first].trim_end_matches('-'), &text[last + 1..]);
    let is_unit = |affix: &str| affix.len() <= 5 && (affix.contains(' ') || !affix.contains(char::is_alphabetic));
    (is_unit(before) && is_unit(after) && !after.contains(['-', ')'])).then_some((before, after))
}
