//! A source as a window of UTF-8 text, with the bytes that the text came from.
//!
//! Other encodings are decoded a line at a time, which ties each line's text to its raw bytes. A malformed sequence,
//! or a character that the encoding lacks, becomes the byte 0xFF, so that it is
//! found later in the same way as bad UTF-8 is.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;

use super::footer::Footer;
use super::padding;
use crate::diagnostic::{IoContext, Result, RunError};
use crate::hierarchy::MAX_RECORD;
use crate::io::charset::{decode, find_break, unit_width};
use crate::io::{ByteStream, Encoding, ebcdic};

const MIN_READ: usize = 16 << 10;

pub struct TextWindow {
    path: PathBuf,
    pub encoding: Encoding,
    pub bom: Vec<u8>,
    /// How many raw bytes have been consumed, the byte order mark included.
    pub consumed: u64,
    raw: RawWindow,
    decoded: Option<Decoded>,
    footer: Option<Footer>,
    /// The length of the text at the end of the window that may be the footer, and is therefore not shown.
    held_back: usize,
}

/// The bytes read and not yet consumed are `buffer[start..end]`.
struct RawWindow {
    stream: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    exhausted: bool,
}

#[derive(Default)]
struct Decoded {
    text: Vec<u8>,
    /// How much of `text` is consumed.
    start: usize,
    /// How much of the raw window is decoded.
    raw_done: usize,
    /// How much more of the raw window is known to hold no line end.
    raw_searched: usize,
    /// The length in text and in raw bytes of each piece up to and including a CR or LF.
    pieces: VecDeque<(u32, u32)>,
    /// The length of a record, if records have no line ends.
    record_bytes: Option<usize>,
}

impl TextWindow {
    /// A byte order mark overrides the `declared` encoding.
    pub fn new(ByteStream { path, reader, .. }: ByteStream, declared: Encoding) -> Result<TextWindow> {
        let mut raw = RawWindow::new(reader);
        raw.fill(3).cannot("read", &path)?;
        let (encoding, bom_length) = encoding_rs::Encoding::for_bom(raw.bytes())
            .map_or((declared, 0), |(marked, length)| (marked.into(), length));
        let bom = raw.bytes()[..bom_length].to_vec();
        raw.start += bom_length;
        Ok(TextWindow { bom, ..TextWindow::at(path, raw, encoding, bom_length as u64) })
    }

    /// Opens a window on bytes from the middle of a file whose encoding is known.
    pub fn inside_file(ByteStream { path, reader, offset, .. }: ByteStream, encoding: Encoding) -> TextWindow {
        TextWindow::at(path, RawWindow::new(reader), encoding, offset)
    }

    fn at(path: PathBuf, raw: RawWindow, encoding: Encoding, consumed: u64) -> TextWindow {
        TextWindow {
            path,
            encoding,
            bom: Vec::new(),
            consumed,
            raw,
            decoded: (encoding != UTF_8).then(Decoded::default),
            footer: None,
            held_back: 0,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &[u8] {
        let text = self.text_with_footer();
        &text[..text.len() - self.held_back]
    }

    fn text_with_footer(&self) -> &[u8] {
        self.decoded.as_ref().map_or(self.raw.bytes(), |decoded| &decoded.text[decoded.start..])
    }

    /// Whether [`TextWindow::text`] is all that is left.
    pub fn at_end(&self) -> bool {
        self.raw.exhausted && self.decoded.as_ref().is_none_or(|decoded| decoded.raw_done == self.raw.bytes().len())
    }

    pub fn is_transcoded(&self) -> bool {
        self.decoded.is_some()
    }

    /// Whether the first line that has been read ends in EBCDIC's NL, which the text shows as LF.
    pub fn has_ebcdic_nl(&self) -> bool {
        let raw = self.raw.bytes();
        self.encoding.is_ebcdic() && find_break(self.encoding, raw).is_some_and(|(at, _)| raw[at] == ebcdic::NL)
    }

    /// Returns up to `length` raw bytes. Call it before any is decoded or consumed.
    pub fn peek_raw(&mut self, length: usize) -> Result<&[u8]> {
        self.raw.fill(length).cannot("read", &self.path)?;
        Ok(&self.raw.bytes()[..length.min(self.raw.bytes().len())])
    }

    /// Says that records have so many characters, and no line ends.
    pub fn cut_every(&mut self, characters: usize) -> Result<(), &'static str> {
        if self.is_transcoded() && !self.encoding.is_single_byte() {
            return Err("records with no line ends can be read in UTF-8 and in encodings of one byte only");
        }
        if let Some(decoded) = &mut self.decoded {
            decoded.record_bytes = Some(characters);
        }
        Ok(())
    }

    /// Reads until there are `wanted` bytes of text, or there is no more.
    pub fn fill(&mut self, wanted: usize) -> Result {
        while self.text().len() < wanted && !self.at_end() {
            // Reading at least as much as is held back keeps a long footer from being searched again and again.
            let missing = (wanted - self.text().len()).max(self.held_back);
            self.raw.fill(self.raw.bytes().len() + missing).cannot("read", &self.path)?;
            if let Some(decoded) = &mut self.decoded {
                decoded.catch_up(self.encoding, &self.raw);
            }
            self.hold_back();
            if self.held_back > 4 * MAX_RECORD {
                let path = self.path.display();
                let limit = MAX_RECORD >> 20;
                return Err(RunError::new(format!("{path}: the last lines are longer than the limit of {limit} MiB")));
            }
        }
        Ok(())
    }

    /// Keeps the last lines out of the text from now on.
    pub(super) fn skip_footer(&mut self, footer: Footer) {
        self.footer = Some(footer);
        self.hold_back();
    }

    fn hold_back(&mut self) {
        let text = self.text_with_footer();
        self.held_back = self.footer.map_or(0, |footer| text.len() - footer.start_in(text, self.at_end()));
    }

    /// Once all text is consumed, gives the raw bytes of the footer.
    pub fn footer(&self) -> &[u8] {
        self.raw.bytes()
    }

    /// Translates offsets of line starts in the text to offsets in the raw bytes. Ask in ascending order.
    pub fn raw_offsets(&self) -> impl FnMut(usize) -> usize {
        let mut pieces = self.decoded.as_ref().map(|decoded| decoded.pieces.iter());
        let mut text_offset = 0;
        let mut raw_offset = 0;
        move |offset| {
            let Some(pieces) = &mut pieces else { return offset };
            while text_offset < offset
                && let Some(&(text_length, raw_length)) = pieces.next()
            {
                text_offset += text_length as usize;
                raw_offset += raw_length as usize;
            }
            raw_offset
        }
    }

    /// Looks in the first `length` bytes of transcoded text for the byte order mark of another encoding. Returns the
    /// offset of its line in the text, and the name of that encoding.
    pub fn find_foreign_bom(&self, length: usize) -> Option<(usize, &'static str)> {
        let mut text_offset = 0;
        let mut raw = self.raw.bytes();
        for &(text_length, raw_length) in &self.decoded.as_ref()?.pieces {
            if text_offset >= length {
                break;
            }
            let (line, rest) = raw.split_at(raw_length as usize);
            if let Some(marked) = self.foreign_bom_in(line) {
                return Some((text_offset, marked));
            }
            text_offset += text_length as usize;
            raw = rest;
        }
        None
    }

    fn foreign_bom_in(&self, line: &[u8]) -> Option<&'static str> {
        let mut start = 0;
        if self.encoding.is_ascii_compatible() {
            if line.is_ascii() {
                return None;
            }
            start = line.iter().take_while(|&&byte| matches!(byte, 0 | padding::CTRL_Z)).count();
        }
        match encoding_rs::Encoding::for_bom(&line[start..]) {
            // The bytes of a UTF-16 mark are letters in some encodings, but those are not followed by NULs.
            Some((marked, _)) if self.encoding != marked && (marked == UTF_8 || line.contains(&0)) => {
                Some(marked.name())
            }
            // A file whose last line has no end leaves the next file's mark in the middle of a line.
            _ if self.encoding.is_single_byte() => {
                memchr::memmem::find(line, padding::BYTE_ORDER_MARK).map(|_| UTF_8.name())
            }
            _ => None,
        }
    }

    /// Moves past whole lines of text, and gives their raw bytes.
    pub fn consume(&mut self, length: usize) -> &[u8] {
        let raw_length = self.raw_offsets()(length);
        if let Some(decoded) = &mut self.decoded {
            let end = decoded.start + length;
            while decoded.start < end
                && let Some((text_length, _)) = decoded.pieces.pop_front()
            {
                decoded.start += text_length as usize;
            }
            decoded.raw_done -= raw_length;
        }
        self.raw.start += raw_length;
        self.consumed += raw_length as u64;
        &self.raw.buffer[self.raw.start - raw_length..self.raw.start]
    }
}

impl RawWindow {
    fn new(stream: Box<dyn Read + Send>) -> RawWindow {
        RawWindow { stream, buffer: Vec::new(), start: 0, end: 0, exhausted: false }
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        // The bytes are moved to the front only if they are far fewer than those that have been consumed.
        if self.start >= 3 * (self.end - self.start) {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= std::mem::take(&mut self.start);
        }
        let wanted = self.start + wanted;
        while self.end < wanted && !self.exhausted {
            // Growing by steps spares a small file the cost of a large buffer.
            let limit = (2 * self.end).max(self.buffer.len()).min(wanted).max(self.end + MIN_READ);
            self.buffer.resize(limit.max(self.buffer.len()), 0);
            match self.stream.read(&mut self.buffer[self.end..limit]) {
                Ok(0) => self.exhausted = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Decoded {
    /// Decodes the whole lines that the raw window has gained.
    fn catch_up(&mut self, encoding: Encoding, raw: &RawWindow) {
        if 2 * self.start >= self.text.len() {
            self.text.drain(..std::mem::take(&mut self.start));
        }
        let width = unit_width(encoding);
        loop {
            let rest = &raw.bytes()[self.raw_done..];
            let before = self.text.len();
            let searched = std::mem::take(&mut self.raw_searched);
            let whole = self
                .record_bytes
                .map(|length| length + padding::file_marks(rest))
                .filter(|&length| length <= rest.len());
            let raw_length = match find_break(encoding, &rest[searched..whole.unwrap_or(rest.len())]) {
                Some((at, byte)) => {
                    decode(encoding, &rest[..searched + at], &mut self.text);
                    self.text.push(byte);
                    searched + at + width
                }
                None if let Some(length) = whole => {
                    decode(encoding, &rest[..length], &mut self.text);
                    length
                }
                // A line this long is past the limit in any encoding. It is decoded so that the framer can report it.
                None if !rest.is_empty() && (raw.exhausted || rest.len() > 3 * MAX_RECORD) => {
                    decode(encoding, rest, &mut self.text);
                    rest.len()
                }
                None => {
                    self.raw_searched = rest.len() / width * width;
                    return;
                }
            };
            self.pieces.push_back(((self.text.len() - before) as u32, raw_length as u32));
            self.raw_done += raw_length;
        }
    }
}
