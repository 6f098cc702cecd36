//! Exact decimal numbers of up to 38 digits. An operation whose result does not fit gives `None`.

use std::cmp::Ordering;

/// The number `units / 10^scale`. Equality and order are by value, so `1.50` equals `1.5`.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
#[repr(Rust, packed(8))]
pub struct Decimal {
    units: i128,
    scale: u8,
}

const POWERS_OF_TEN: [u128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

pub(super) fn power_of_ten(exponent: u8) -> i128 {
    POWERS_OF_TEN[usize::from(exponent)] as i128
}

impl Decimal {
    pub const MAX_DIGITS: u8 = 38;

    #[inline]
    pub fn new(units: i128, scale: u8) -> Option<Decimal> {
        let fits = scale <= Self::MAX_DIGITS && units.unsigned_abs() < POWERS_OF_TEN[usize::from(Self::MAX_DIGITS)];
        fits.then_some(Decimal { units, scale })
    }

    pub fn units(self) -> i128 {
        self.units
    }

    pub fn scale(self) -> u8 {
        self.scale
    }

    /// Returns the same value with `scale` places, unless that would round it.
    #[inline]
    pub fn with_scale(self, scale: u8) -> Option<Decimal> {
        match scale.cmp(&self.scale) {
            Ordering::Equal => Some(self),
            Ordering::Greater => {
                Decimal::new(self.units.checked_mul(power_of_ten(scale.min(Self::MAX_DIGITS) - self.scale))?, scale)
            }
            Ordering::Less => {
                let divisor = power_of_ten(self.scale - scale);
                (self.units % divisor == 0).then(|| Decimal { units: self.units / divisor, scale })
            }
        }
    }

    /// Drops trailing zeros, but keeps at least `scale` places.
    pub fn trimmed_to(mut self, scale: u8) -> Decimal {
        while self.scale > scale && self.units % 10 == 0 {
            self = Decimal { units: self.units / 10, scale: self.scale - 1 };
        }
        self
    }

    pub fn to_int(self) -> Option<i64> {
        self.with_scale(0)?.units.try_into().ok()
    }

    /// Returns the nearest float.
    pub fn to_float(self) -> f64 {
        let Decimal { units, scale } = self;
        // Both operands are exact up to here, so that one division rounds correctly.
        if units.unsigned_abs() < 1 << 53 && scale <= 22 {
            return units as f64 / power_of_ten(scale) as f64;
        }
        format!("{units}e-{scale}").parse().unwrap_or_default()
    }

    /// Returns the shortest decimal that reads back as `float`.
    pub fn from_float(float: f64) -> Option<Decimal> {
        Decimal::parse(float.to_string().as_bytes())
    }

    /// Reads `-12.50`, `+.5` or `7.`.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Decimal> {
        let mut units = 0_u64;
        let mut point = None;
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' if at < 18 => units = 10 * units + u64::from(byte - b'0'),
                b'.' if at > 0 && point.is_none() => point = Some(at + 1),
                _ => return Decimal::parse_general(text),
            }
        }
        (!text.is_empty()).then(|| Decimal { units: units.into(), scale: point.map_or(0, |at| text.len() - at) as u8 })
    }

    fn parse_general(text: &[u8]) -> Option<Decimal> {
        let (negative, digits) = match text {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, text),
        };
        let (whole, fraction) = match digits.iter().position(|&byte| byte == b'.') {
            Some(point) => (&digits[..point], &digits[point + 1..]),
            None => (digits, &digits[..0]),
        };
        let mut digits = whole.iter().chain(fraction).map(|byte| byte.wrapping_sub(b'0'));
        let units = match whole.len() + fraction.len() {
            0 => return None,
            1..=18 => digits.try_fold(0, |sum: i64, digit| (digit < 10).then(|| sum * 10 + i64::from(digit)))?.into(),
            _ => digits.try_fold(0, |sum: i128, digit| {
                sum.checked_mul(10)?.checked_add((digit < 10).then_some(digit)?.into())
            })?,
        };
        Decimal::new(if negative { -units } else { units }, fraction.len().try_into().ok()?)
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        match (self.units, self.scale) {
            (units @ 0..100_000_000, scale @ ..8) => {
                write_digits(units as u32, usize::from(scale) + 1, scale.into(), out)
            }
            _ => self.write_general(out),
        }
    }

    fn write_general(self, out: &mut Vec<u8>) {
        let Decimal { units, scale } = self;
        let mut buffer = itoa::Buffer::new();
        let digits = match u64::try_from(units.unsigned_abs()) {
            Ok(small) => buffer.format(small).as_bytes(),
            Err(_) => buffer.format(units.unsigned_abs()).as_bytes(),
        };
        if units < 0 {
            out.push(b'-');
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }

    /// Returns the exponent and the 38-digit mantissa of the magnitude, as in `0.MANTISSA × 10^exponent`. Equal values
    /// give equal results, whatever their scales.
    pub fn normalized(self) -> (i8, u128) {
        let magnitude = self.units.unsigned_abs();
        match magnitude.checked_ilog10() {
            Some(log) => (log as i8 + 1 - self.scale as i8, magnitude * POWERS_OF_TEN[37 - log as usize]),
            None => (i8::MIN, 0),
        }
    }
}

/// Returns the eight digits of a number below 10^8, one to a byte, with the first in the lowest. They are computed side
/// by side.
#[inline(always)]
pub(super) fn eight_digits(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (pairs - 10 * tens) << 8
}

/// Turns [`eight_digits`] into text, when it is combined with them by `|`.
pub(super) const EIGHT_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Appends a number below 10^8 with at least `min_digits` digits, and a point before the last `places` if there are
/// any. Nothing branches on how many digits there are.
#[inline(always)]
pub(super) fn write_digits(number: u32, min_digits: usize, places: usize, out: &mut Vec<u8>) {
    let digits = eight_digits(number);
    let zeros = (digits.trailing_zeros() as usize / 8).min(8 - min_digits);
    let text = digits | EIGHT_ZEROS;
    let start = out.len();
    out.extend_from_slice(&(text >> (8 * zeros)).to_le_bytes());
    out.truncate(start + 8 - zeros - places);
    if places > 0 {
        out.extend_from_slice(&((text >> (64 - 8 * places)) << 8 | u64::from(b'.')).to_le_bytes());
        out.truncate(start + 9 - zeros);
    }
}

impl From<i64> for Decimal {
    fn from(int: i64) -> Decimal {
        Decimal { units: int.into(), scale: 0 }
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Decimal) -> Ordering {
        let a = self.units;
        let b = other.units;
        if self.scale == other.scale {
            return a.cmp(&b);
        }
        a.signum().cmp(&b.signum()).then_with(|| {
            let by_magnitude = self.normalized().cmp(&other.normalized());
            if a < 0 { by_magnitude.reverse() } else { by_magnitude }
        })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Decimal) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Decimal) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Decimal {
        Decimal::parse(text.as_bytes()).unwrap()
    }

    fn shown(decimal: Decimal) -> String {
        let mut out = Vec::new();
        decimal.write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn places_are_kept_as_read() {
        let widest = "9".repeat(38);
        for text in ["0", "1.50", "-0.007", "123456789012345678901234.5", &widest] {
            assert_eq!(shown(decimal(text)), text);
        }
        assert_eq!(shown(decimal("+.5")), "0.5");
    }

    #[test]
    fn what_is_no_plain_number_is_refused() {
        for text in ["", "-", ".", "1.2.3", "1,5", "1e3", "--1", &"9".repeat(39), &format!("0.{}", "0".repeat(39))] {
            assert!(Decimal::parse(text.as_bytes()).is_none(), "{text}");
        }
    }

    #[test]
    fn the_fast_paths_agree_with_the_general_ones() {
        for (units, scale) in (0..100_000_000).step_by(997).chain(0..1100).chain([99_999_999]).zip((0..8).cycle()) {
            let number = Decimal::new(units, scale).unwrap();
            let mut general = Vec::new();
            number.write_general(&mut general);
            assert_eq!(shown(number).as_bytes(), general);
            assert_eq!(Decimal::parse(&general).map(|read| (read.units(), read.scale())), Some((units, scale)));
        }
    }

    #[test]
    fn a_scale_never_rounds() {
        assert_eq!(decimal("1.500").with_scale(2).map(shown).unwrap(), "1.50");
        assert_eq!(decimal("1.005").with_scale(2), None);
        assert_eq!(decimal(&"9".repeat(38)).with_scale(1), None);
    }

    #[test]
    fn order_is_by_value() {
        let ascending = ["-10", "-9.99", "-0.001", "0.00", "0.001", "0.01", "9.99", "10"].map(decimal);
        assert!(ascending.is_sorted_by(|a, b| a < b));
        assert_eq!(decimal("1.50"), decimal("1.5"));
    }
}
