//! The spaces that may stand inside and around a number, and those that pad text.

/// The ordinary space, the no-break space and the narrow no-break space.
const SPACES: [&str; 3] = [" ", "\u{a0}", "\u{202f}"];

/// Removes the space, breaking or not, that may stand at each end.
pub fn trim_spaces(text: &[u8]) -> &[u8] {
    let text = strip_space(text).unwrap_or(text);
    SPACES.iter().find_map(|space| text.strip_suffix(space.as_bytes())).unwrap_or(text).trim_ascii()
}

#[inline]
pub fn strip_space(text: &[u8]) -> Option<&[u8]> {
    SPACES.iter().find_map(|space| text.strip_prefix(space.as_bytes()))
}

/// Removes the ordinary spaces that fill a value up to the width of its field.
#[inline]
pub fn trim_padding(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}
