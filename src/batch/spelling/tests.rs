use super::*;

fn spelling(kind: &str, picture: &str) -> Spelling {
    let kind = Type::parse(kind).unwrap();
    if picture.is_empty() { Spelling::plain(kind) } else { Spelling::new(kind, picture).unwrap() }
}

/// The value in its plain spelling, or the complaint.
fn read(kind: &str, picture: &str, text: &str) -> Result<String, String> {
    let spelling = spelling(kind, picture);
    let value = spelling.read(text.as_bytes()).ok_or_else(|| spelling.complaint(text.as_bytes()))?;
    let mut out = Vec::new();
    write_plain(spelling.kind(), value, &mut out);
    Ok(String::from_utf8(out).unwrap())
}

fn write(kind: &str, picture: &str, plain: &str) -> Option<String> {
    let mut out = Vec::new();
    spelling(kind, picture).write(spelling(kind, "").read(plain.as_bytes()).unwrap(), &mut out).ok()?;
    Some(String::from_utf8(out).unwrap())
}

#[test]
fn values_with_one_reading_are_read() {
    for (kind, picture, text, expected) in [
        ("int", "", "+4", "4"),
        ("int", "", "04", "4"),
        ("int", "", "4.0", "4"),
        ("int", "", "4000.000", "4000"),
        ("int", "", "-9223372036854775808", "-9223372036854775808"),
        ("int", "#.##0", "4.000", "4000"),
        ("int", "0.000", "4.000", "4"),
        ("bool", "", "Yes", "true"),
        ("bool", "", "0", "false"),
        ("float", "", "1.5e3", "1500.0"),
        ("float", "0,00", "0,1", "0.1"),
        ("decimal", "", "1.50", "1.50"),
        ("decimal(2)", "", "1.500", "1.50"),
        ("decimal(2)", "'$'0.00", "$724.84", "724.84"),
        ("decimal(2)", "$#,##0.00", "-$1,234,567.5", "-1234567.50"),
        ("decimal(2)", "$#,##0.00", "$-1234", "-1234.00"),
        ("decimal(2)", "USD 0.00", "USD 615.23", "615.23"),
        ("decimal(2)", "0.##", "667", "667.00"),
        ("decimal", "#.##0,00", "1.234,5", "1234.5"),
        ("decimal", "0,00", "1,234", "1.234"),
        ("decimal", "#,##0", "1,234", "1234"),
        ("decimal", "# ##0,00 €", "1\u{a0}234,50\u{a0}€", "1234.50"),
        ("decimal", "#''##0.00", "1'234.50", "1234.50"),
        ("decimal", "0.00;(0.00)", "(5.00)", "-5.00"),
        ("decimal", "0.00;0.00-", "5.00-", "-5.00"),
        ("date", "", "2024/3/4", "2024-03-04"),
        ("date", "", "20240304", "2024-03-04"),
        ("date", "", "4 mar 2024", "2024-03-04"),
        ("date", "", "Sept 4, 2024", "2024-09-04"),
        ("date", "", "2024-03-04 00:00:00", "2024-03-04"),
        ("date", "%d.%m.%Y", "4.3.2024", "2024-03-04"),
        ("date", "%d.%m.%y", "04.03.69", "1969-03-04"),
        ("date", "dd.MM.yy", "04.03.69", "2069-03-04"),
        ("date", "uuuuMMdd", "20190120", "2019-01-20"),
        ("date", "%Y%j", "2024366", "2024-12-31"),
        ("timestamp", "", "2024-03-04", "2024-03-04T00:00:00"),
        ("timestamp", "", "2024-03-04 5:06", "2024-03-04T05:06:00"),
        ("timestamp", "", "1969-12-31T23:59:59.25", "1969-12-31T23:59:59.250"),
        ("timestamp", "", "2024-03-04T00:30:00+02:00", "2024-03-03T22:30:00"),
        ("timestamp", "M/d/yyyy h:mm a", "3/4/2024 12:05 am", "2024-03-04T00:05:00"),
        ("timestamp", "yyyy-MM-dd'T'HH:mm:ss.SSSSSS", "2024-03-04T01:02:03.000004", "2024-03-04T01:02:03.000004"),
    ] {
        assert_eq!(read(kind, picture, text).as_deref(), Ok(expected), "{text} as {kind} {picture}");
    }
}

#[test]
fn a_refusal_says_why() {
    for (kind, picture, text, says) in [
        ("int", "", "4.000", "#.##0"),
        ("int", "", "4.5", "not a whole number"),
        ("int", "", "1,000", "\"#,##0\""),
        ("int", "", "9223372036854775808", "too large"),
        ("float", "", "NaN", "not a number"),
        ("decimal(2)", "", "1.005", "more than 2 decimal places"),
        ("decimal", "", "1,234", "\"#,##0.00\" or \"#.##0,00\""),
        ("decimal", "", "$5.00", "\"$#,##0.00\""),
        ("decimal", "#.##0,00", "1.5", "in the format"),
        ("decimal", "#.##0,00", "0.500", "in the format"),
        ("decimal", "#,##0.00", "1,23.00", "in the format"),
        ("decimal", "USD 0.00", "EUR 1.00", "in the format"),
        ("decimal", "$0.00", "-$-1", "in the format"),
        ("date", "", "03/04/2024", "\"%d/%m/%Y\" or \"%m/%d/%Y\""),
        ("date", "", "2023-02-29", "calendar"),
        ("date", "", "2024-03-04 10:00", "time of day"),
        ("date", "%d.%m.%Y", "01.02.24", "in the format"),
        ("date", "%Y%m%d", "2019011", "in the format"),
        ("date", "%a %F", "Tue 2024-03-04", "calendar"),
        ("timestamp", "", "2024-03-04 24:00", "clock"),
        ("timestamp", "", "2024-03-04 01:02:03.1234567", "microseconds"),
    ] {
        let complaint = read(kind, picture, text).unwrap_err();
        assert!(complaint.contains(says), "{text} as {kind} {picture}: {complaint}");
    }
}

#[test]
fn pictures_write_without_rounding() {
    for (kind, picture, plain, expected) in [
        ("decimal", "$#,##0.00", "-1234567.5", Some("-$1,234,567.50")),
        ("decimal", "#.##0,00", "0.05", Some("0,05")),
        ("decimal", "0.##", "667.00", Some("667")),
        ("decimal", "0.00;(0.00)", "-5", Some("(5.00)")),
        ("decimal", "0.00", "1.005", None),
        ("int", "00000", "42", Some("00042")),
        ("float", "0.00", "0.1", Some("0.10")),
        ("date", "EEE, d MMMM yyyy", "2024-03-04", Some("Mon, 4 March 2024")),
        ("timestamp", "%d/%m/%y %I:%M:%S%.3f %p", "2024-03-04 12:00:01.5", Some("04/03/24 12:00:01.500 PM")),
    ] {
        assert_eq!(write(kind, picture, plain).as_deref(), expected, "{plain} as {picture}");
    }
}

#[test]
fn a_picture_that_would_misread_is_a_fault() {
    for picture in ["dd/mm/yyyy", "YYYY-MM-DD", "%d.%m", "yyyy-MM-dd hh:mm", "%Q", "%", "yyyy'"] {
        assert!(Spelling::for_reading(Type::Date, picture).is_err(), "{picture}");
    }
    for picture in ["", "abc", "0.0.0", "#,#0.00", "'0", "0é0", "0;0;0"] {
        assert!(Spelling::for_reading(Type::Int, picture).is_err(), "{picture}");
    }
}

#[test]
fn ints_of_every_length_are_written_as_the_standard_library_does() {
    for int in (0..19).map(|digits| 10_i64.pow(digits)).flat_map(|round| [round - 1, round, round + 7, -round]) {
        let mut out = Vec::new();
        super::write_int(int, &mut out);
        assert_eq!(out, int.to_string().as_bytes());
    }
}
