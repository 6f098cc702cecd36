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

/// `None` if there is no such day.
#[inline]
pub fn days_of(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    valid_days(date.duration_since(EPOCH).as_secs() / (DAY / SECOND))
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

/// What the machine's clock shows, to the second.
pub fn now() -> i64 {
    jiff::ZonedDateTime::now().datetime().duration_since(EPOCH.at(0, 0, 0, 0)).as_secs() * SECOND
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_calendar_spans_years_1_to_9999() {
        assert_eq!(days_of(1, 1, 1), Some(FIRST_DAY));
        assert_eq!(days_of(9999, 12, 31), Some(LAST_DAY));
        assert_eq!(date_of(LAST_DAY), Date::constant(9999, 12, 31));
        assert_eq!(days_of(0, 12, 31), None);
        assert_eq!(days_of(2023, 2, 29), None);
    }
}
