//! Dates as days, and timestamps as microseconds, since 1970. Years run from 1 to 9999, with no time zone.

use jiff::SignedDuration;
use jiff::civil::Date;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

const EPOCH: Date = Date::constant(1970, 1, 1);
const FIRST_DAY: i64 = -719_162;
const LAST_DAY: i64 = 2_932_896;
/// The number of days from 1 March of the year 0 to 1 January 1970.
const MARCH_OF_YEAR_0: i64 = 719_468;

/// Returns the days since 1970, or `None` if there is no such day.
#[inline(always)]
pub fn days_of(year: i64, month: i64, day: i64) -> Option<i64> {
    const LENGTHS: [i64; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let length = *LENGTHS.get(usize::try_from(month).ok()?)?;
    let is_leap_day = || (month, day) == (2, 29) && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if !(1..=9999).contains(&year) || !((1..=length).contains(&day) || is_leap_day()) {
        return None;
    }
    // In a year that starts with March, the leap day comes last and the months follow a pattern.
    let is_early = u32::from(month < 3);
    let year = year as u32 - is_early;
    let month = month as u32 + 12 * is_early - 3;
    Some(i64::from(365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5) + day - 1 - MARCH_OF_YEAR_0)
}

/// Returns the year, the month and the day.
#[inline]
pub fn parts_of(days: i64) -> [u32; 3] {
    let quarters = 4 * (days.clamp(FIRST_DAY, LAST_DAY) + MARCH_OF_YEAR_0) as u32 + 3;
    let century = quarters / 146_097;
    let in_century = (quarters % 146_097) | 3;
    let year = 100 * century + in_century / 1461;
    let in_year = in_century % 1461 / 4;
    let month = (5 * in_year + 2) / 153;
    let day = in_year - (153 * month + 2) / 5 + 1;
    let is_early = u32::from(month >= 10);
    [year + is_early, month + 3 - 12 * is_early, day]
}

#[inline]
pub fn date_of(days: i64) -> Date {
    EPOCH.saturating_add(SignedDuration::from_hours(24 * days.clamp(FIRST_DAY, LAST_DAY)))
}

#[inline]
pub fn valid_days(days: i64) -> Option<i64> {
    (FIRST_DAY..=LAST_DAY).contains(&days).then_some(days)
}

pub fn valid_timestamp(micros: i64) -> Option<i64> {
    valid_days(micros.div_euclid(DAY)).map(|_| micros)
}

/// Returns the machine's local time, to the second.
pub fn now() -> i64 {
    jiff::ZonedDateTime::now().datetime().duration_since(EPOCH.at(0, 0, 0, 0)).as_secs() * SECOND
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arithmetic_agrees_with_jiff() {
        for days in (FIRST_DAY..=LAST_DAY).step_by(7).chain(-40_000..50_000) {
            let date = date_of(days);
            let [year, month, day] = [date.year().into(), date.month().into(), date.day().into()];
            assert_eq!((days_of(year, month, day), parts_of(days).map(i64::from)), (Some(days), [year, month, day]));
        }
    }

    #[test]
    fn the_calendar_spans_years_1_to_9999() {
        assert_eq!(days_of(1, 1, 1), Some(FIRST_DAY));
        assert_eq!(days_of(9999, 12, 31), Some(LAST_DAY));
        assert_eq!(date_of(LAST_DAY), Date::constant(9999, 12, 31));
        assert_eq!(days_of(0, 12, 31), None);
        assert_eq!(days_of(2023, 2, 29), None);
    }
}
