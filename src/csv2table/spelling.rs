//! csv2table's names and formats in our terms.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The parts of Go's reference time, longer ones first.
const LAYOUT: [(&str, &str); 25] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("2006", "%Y"),
    ("002", "%j"),
    ("Z07:00", "%:z"),
    ("-07:00", "%:z"),
    ("Z0700", "%z"),
    ("-0700", "%z"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("_2", "%e"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%p"),
];

/// `Date of Receipt` becomes `date_of_receipt`.
pub fn cleaned(name: &str) -> String {
    let mut clean = String::new();
    for character in name.trim().to_lowercase().nfc() {
        match character {
            ' ' | '\u{a0}' | '-' => clean.push('_'),
            '<' | '>' | '/' | '\\' | '(' | ')' => {}
            'æ' => clean.push_str("ae"),
            'œ' => clean.push_str("oe"),
            'ß' => clean.push('s'),
            'ø' => clean.push('o'),
            'ł' => clean.push('l'),
            'đ' | 'ð' => clean.push('d'),
            // In other scripts a mark may be part of the letter.
            _ if character.nfd().next().is_some_and(|base| base.is_ascii()) => {
                clean.extend(character.nfd().filter(|&own| !is_combining_mark(own)))
            }
            _ => clean.push(character),
        }
    }
    clean
}

/// The picture for an example such as `1,2` or `1.234,5`, whose last non-digit is the decimal mark.
pub fn number_picture(example: &str) -> String {
    let marks: Vec<char> = example.trim().chars().filter(|each| !each.is_ascii_digit()).collect();
    match marks[..] {
        _ if example.contains('#') => example.to_owned(),
        [] => "0.0".to_owned(),
        [.., '\'', point] => format!("#''##0{point}0"),
        [.., ' ' | '\u{a0}' | '\u{202f}', point] => format!("# ##0{point}0"),
        [.., ','] => "#.##0,0".to_owned(),
        [.., point] => format!("#,##0{point}0"),
    }
}

/// The strftime format for a Go layout such as `02.01.2006 15:04:05`.
pub fn date_picture(layout: &str) -> String {
    let (mut picture, mut rest) = (String::new(), layout);
    while let Some(character) = rest.chars().next().filter(|_| !layout.contains('%')) {
        let Some((after, directive)) =
            LAYOUT.iter().find_map(|(part, directive)| Some((rest.strip_prefix(part)?, directive)))
        else {
            picture.push(character);
            rest = &rest[character.len_utf8()..];
            continue;
        };
        picture.push_str(directive);
        rest = after;
        // Go reads a fraction after the seconds whether or not the layout has one.
        if directive.ends_with('S') {
            picture.push_str("%.f");
            rest = rest
                .strip_prefix('.')
                .filter(|own| own.starts_with(['0', '9']))
                .map_or(rest, |own| own.trim_start_matches(['0', '9']));
        }
    }
    picture + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_cleaned_as_the_original_does() {
        assert_eq!(cleaned(" Date of  Receipt-No (a/b) "), "date_of__receipt_no_ab");
        assert_eq!(cleaned("Straße Ærø Éa\u{308} Йод"), "strase_aero_ea_йод");
    }

    #[test]
    fn examples_and_layouts_become_pictures() {
        assert_eq!(["1,2", "1,234.5", "1 234,5"].map(number_picture), ["#.##0,0", "#,##0.0", "# ##0,0"]);
        assert_eq!(date_picture("02.01.2006 15:04:05.000"), "%d.%m.%Y %H:%M:%S%.f");
        assert_eq!(date_picture("Jan 2, 06 3:04PM"), "%b %-d, %y %-I:%M%p");
    }
}
