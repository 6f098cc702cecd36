//! Arithmetic on decimals. A result that needs more than 38 digits is `None`.

use super::Decimal;
use super::decimal::power_of_ten;

/// A quotient that does not terminate has at least this many places, and this many significant digits.
const QUOTIENT_DIGITS: i32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfAway,
    TowardZero,
    Down,
    Up,
}

fn digit_count(number: u128) -> i32 {
    number.checked_ilog10().map_or(0, |log| log as i32 + 1)
}

impl Decimal {
    #[inline]
    pub fn negated(self) -> Decimal {
        Decimal::new(-self.units(), self.scale()).unwrap_or_default()
    }

    /// Returns the units of both numbers at a common scale, and that scale.
    #[inline]
    fn aligned(self, other: Decimal) -> Option<(i128, i128, u8)> {
        let scale = self.scale().max(other.scale());
        Some((self.with_scale(scale)?.units(), other.with_scale(scale)?.units(), scale))
    }

    #[inline(always)]
    pub fn add(self, other: Decimal) -> Option<Decimal> {
        if self.scale() == other.scale() {
            return Decimal::new(self.units().checked_add(other.units())?, self.scale());
        }
        self.add_unaligned(other)
    }

    #[inline(never)]
    fn add_unaligned(self, other: Decimal) -> Option<Decimal> {
        let (a, b, scale) = self.aligned(other)?;
        Decimal::new(a.checked_add(b)?, scale)
    }

    #[inline]
    pub fn multiply(self, other: Decimal) -> Option<Decimal> {
        let units = match (i64::try_from(self.units()), i64::try_from(other.units())) {
            (Ok(a), Ok(b)) => i128::from(a) * i128::from(b),
            _ => self.units().checked_mul(other.units())?,
        };
        Decimal::new(units, self.scale() + other.scale())
    }

    /// Whether the number has as many places as a quotient that does not terminate.
    #[inline]
    pub fn may_be_rounded(self) -> bool {
        i32::from(self.scale()) >= QUOTIENT_DIGITS
    }

    /// Works like [`Decimal::multiply`], where `is_rounded` says which factors are rounded quotients. Exact products of
    /// those would soon run out of digits, so the result is rounded as a quotient is.
    pub fn multiply_quotients(self, other: Decimal, is_rounded: [bool; 2]) -> Option<Decimal> {
        let exact = self.multiply(other);
        if exact.is_some_and(|product| i32::from(product.scale()) <= QUOTIENT_DIGITS + 8) {
            return exact;
        }
        let spare = |number: Decimal, kept: i32| {
            (digit_count(number.units().unsigned_abs()) - kept).clamp(0, number.scale().into())
        };
        let shorten =
            |number: Decimal, by: i32| number.round((i32::from(number.scale()) - by).into(), Rounding::HalfAway);
        // Digits are taken from the factors only if the whole product has no room.
        let fit = |factor: Decimal, is_rounded: bool| {
            shorten(factor, if is_rounded && exact.is_none() { spare(factor, QUOTIENT_DIGITS + 2) } else { 0 })
        };
        let a = fit(self, is_rounded[0])?;
        let b = fit(other, is_rounded[1])?;
        let units = a.units().checked_mul(b.units())?;
        let scale = i32::from(a.scale() + b.scale());
        let excess = (digit_count(units.unsigned_abs()) - QUOTIENT_DIGITS)
            .min(scale - QUOTIENT_DIGITS)
            .max(scale - i32::from(Decimal::MAX_DIGITS))
            .max(0);
        Decimal::new(Decimal::new(units, excess as u8)?.round(0, Rounding::HalfAway)?.units(), (scale - excess) as u8)
    }

    /// Returns the whole part of the quotient, and the remainder.
    pub fn divide_whole(self, divisor: Decimal) -> Option<(Decimal, Decimal)> {
        let (a, b, scale) = self.aligned(divisor)?;
        Decimal::new(a.checked_div(b)?, 0).zip(Decimal::new(a % b, scale))
    }

    /// Divides by long division, with as many digits at each step as there is room for. A quotient that terminates
    /// keeps trailing zeros only up to the dividend's places less the divisor's, so `0.30 / 3` is `0.10`.
    pub fn divide(self, divisor: Decimal) -> Option<Decimal> {
        let a = self.units().unsigned_abs();
        let b = divisor.units().unsigned_abs();
        let mut quotient = a.checked_div(b)?;
        let mut remainder = a % b;
        let mut scale = i32::from(self.scale()) - i32::from(divisor.scale());
        let natural_scale = scale.max(0);
        let max_digits = i32::from(Decimal::MAX_DIGITS);

        while remainder != 0 || scale < 0 {
            let wanted = (QUOTIENT_DIGITS - scale).max(QUOTIENT_DIGITS - digit_count(quotient));
            let step = wanted.min(max_digits - scale).min(max_digits - digit_count(quotient));
            if step <= 0 {
                break;
            }
            let factor = power_of_ten(step.min(max_digits - digit_count(remainder)).max(1) as u8).unsigned_abs();
            let shifted = remainder.checked_mul(factor)?;
            quotient = quotient * factor + shifted / b;
            remainder = shifted % b;
            scale += factor.ilog10() as i32;
        }
        let magnitude = (quotient + u128::from(remainder >= b - remainder)) as i128;
        let result =
            Decimal::new(magnitude * self.units().signum() * divisor.units().signum(), scale.try_into().ok()?)?;
        Some(if remainder == 0 { result.trimmed_to(natural_scale as u8) } else { result })
    }

    /// Rounds to exactly `places` places. A negative number rounds to tens, hundreds and so on, and leaves no places.
    pub fn round(self, places: i64, rounding: Rounding) -> Option<Decimal> {
        let units = self.units();
        let dropped = i64::from(self.scale()).saturating_sub(places);
        if dropped <= 0 {
            return self.with_scale(places.try_into().ok()?);
        }
        let unit = u8::try_from(dropped).ok().filter(|&dropped| dropped <= Decimal::MAX_DIGITS).map(power_of_ten);
        let (kept, remainder) = unit.map_or((0, units), |unit| (units / unit, units % unit));
        let is_away = match rounding {
            Rounding::HalfAway => unit.is_some_and(|unit| remainder.abs() >= unit - remainder.abs()),
            Rounding::TowardZero => false,
            Rounding::Down => remainder < 0,
            Rounding::Up => remainder > 0,
        };
        let rounded = if is_away { kept + remainder.signum() } else { kept };
        if places >= 0 || rounded == 0 {
            return Decimal::new(rounded, places.max(0) as u8);
        }
        let factor = 10_i128.checked_pow(places.unsigned_abs().try_into().ok()?)?;
        Decimal::new(rounded.checked_mul(factor)?, 0)
    }
}
