//! Encodings by name, line ends in them, and turning text into their bytes.

use encoding_rs::{EncoderResult, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::batch::Encoding;
use crate::diagnostic::Fault;

/// An encoding as the user named it.
#[derive(Debug, Clone, Copy)]
pub struct Charset {
    pub encoding: Encoding,
    /// Whether a new file starts with a byte order mark.
    pub bom: bool,
    /// The web's standard takes ASCII and Latin-1 for Windows-1252, which would write bytes that they lack.
    highest: char,
}

impl Default for Charset {
    fn default() -> Charset {
        Charset::of(UTF_8)
    }
}

impl Charset {
    pub fn of(encoding: Encoding) -> Charset {
        Charset { encoding, bom: false, highest: char::MAX }
    }

    pub fn named(name: &str) -> Result<Charset, Fault> {
        let bare: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
        Ok(match bare.to_ascii_lowercase().as_str() {
            "utf8bom" | "utf8sig" => Charset { bom: true, ..Charset::of(UTF_8) },
            "utf16" => Charset { bom: true, ..Charset::of(UTF_16LE) },
            "utf16le" => Charset::of(UTF_16LE),
            "utf16be" => Charset::of(UTF_16BE),
            "ascii" | "usascii" => Charset { highest: '\x7f', ..Charset::of(WINDOWS_1252) },
            "latin1" | "iso88591" => Charset { highest: '\u{ff}', ..Charset::of(WINDOWS_1252) },
            _ => {
                let find = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
                let common =
                    ["utf-8", "utf-8-bom", "utf-16", "utf-16le", "utf-16be", "windows-1252", "iso-8859-1", "shift_jis"];
                Charset::of(find(name).or_else(|| find(&bare)).ok_or_else(|| Fault::unknown("encoding", name, common))?)
            }
        })
    }

    pub fn name(&self) -> &'static str {
        match self.highest {
            '\x7f' => "ASCII",
            '\u{ff}' => "ISO-8859-1",
            _ => self.encoding.name(),
        }
    }

    /// Appends `text`, or gives the first character that the encoding lacks.
    pub fn encode(&self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        if self.encoding == UTF_16LE {
            out.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            out.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else if self.encoding == UTF_8 || (text.is_ascii() && self.encoding.is_ascii_compatible()) {
            out.extend_from_slice(text.as_bytes());
        } else if let Some(character) = text.chars().find(|&character| character > self.highest) {
            return Err(character);
        } else {
            let mut encoder = self.encoding.new_encoder();
            out.reserve(encoder.max_buffer_length_from_utf8_without_replacement(text.len()).unwrap_or_default());
            if let (EncoderResult::Unmappable(character), _) =
                encoder.encode_from_utf8_to_vec_without_replacement(text, out, true)
            {
                return Err(character);
            }
        }
        Ok(())
    }
}

/// The bytes of a CR or LF.
pub fn unit_width(encoding: Encoding) -> usize {
    if encoding == UTF_16LE || encoding == UTF_16BE { 2 } else { 1 }
}

/// The offset of the first CR or LF in encoded bytes, and which it is. In no encoding but UTF-16 can those two bytes
/// be part of another character.
#[inline]
pub fn find_break(encoding: Encoding, bytes: &[u8]) -> Option<(usize, u8)> {
    if unit_width(encoding) == 1 {
        return memchr::memchr2(b'\n', b'\r', bytes).map(|at| (at, bytes[at]));
    }
    let low = usize::from(encoding == UTF_16BE);
    let unit = bytes.chunks_exact(2).position(|unit| unit[1 - low] == 0 && matches!(unit[low], b'\n' | b'\r'))?;
    Some((2 * unit, bytes[2 * unit + low]))
}

/// How many lines end in `bytes`, and whether the last one does.
#[inline]
pub fn count_lines(encoding: Encoding, mut bytes: &[u8]) -> (u64, bool) {
    // One short line, as most records are, is not worth a search.
    if let ([line @ .., b'\r', b'\n'] | [line @ .., b'\n'], ..32, 1) = (bytes, bytes.len(), unit_width(encoding))
        && line.iter().all(|&byte| byte > b'\r')
    {
        return (1, true);
    }
    let (mut lines, mut previous) = (0, 0);
    while let Some((at, byte)) = find_break(encoding, bytes) {
        lines += u64::from(!(at == 0 && previous == b'\r' && byte == b'\n'));
        (previous, bytes) = (byte, &bytes[at + unit_width(encoding)..]);
    }
    (lines, bytes.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(name: &str, text: &str) -> Result<Vec<u8>, char> {
        let mut out = Vec::new();
        Charset::named(name).unwrap().encode(text, &mut out).map(|()| out)
    }

    #[test]
    fn a_character_outside_the_named_encoding_is_refused() {
        assert_eq!(encode("cp1252", "é€"), Ok(vec![0xe9, 0x80]));
        assert_eq!(encode("Latin-1", "é€"), Err('€'));
        assert_eq!(encode("ascii", "é"), Err('é'));
        assert_eq!(encode("windows-1252", "東"), Err('東'));
        assert_eq!(encode("UTF-16BE", "a"), Ok(vec![0, b'a']));
    }

    #[test]
    fn half_a_utf16_character_is_no_line_end() {
        assert_eq!(count_lines(UTF_16LE, &encode("utf-16le", "\u{a0d}\u{10a}\r\nb\rc").unwrap()), (2, false));
        assert_eq!(count_lines(UTF_8, b"a\r\n\n"), (2, true));
    }
}
