//! What any text format needs once a file is open: decoders for stored records, reject files, and pieces for shards.

use std::any::Any;
use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use super::chunk::TextChunk;
use super::framer::TextFramer;
use super::index::FrameIndex;
use super::line_ends;
use super::syntax::{Syntax, TextFile};
use super::top::Top;
use super::window::TextWindow;
use crate::batch::{Chunk, Extent};
use crate::diagnostic::{IoContext, Result, RunError};
use crate::format::{Divisible, FileCodec, FileProfile, Framer, OpenFile, OpenRequest, RecordWriter, Splitting};
use crate::hierarchy::decoder::{Advice, Decoder, RecordCodec};
use crate::hierarchy::fields::Shape;
use crate::io::Out;
use crate::io::charset::{Charset, decode, unit_width};
use crate::io::{ByteStream, Encoding};
use crate::store::Store;

pub struct TextCodec<S> {
    pub file: Arc<TextFile>,
    pub syntax: Arc<S>,
}

/// What only the format can say about a file. Each field is explained in [`FileProfile`] or [`OpenFile`].
#[derive(Default)]
pub struct FileFacts {
    pub shape: Option<Shape>,
    pub names: Vec<String>,
    pub splitting: Splitting,
    pub usual_width: usize,
    pub advice: Advice,
    pub warnings: Vec<String>,
}

impl Top {
    /// Ends the top of the file. `syntax` is given what that has shown.
    pub fn finish<S: Syntax>(
        self,
        request: &OpenRequest<'_>,
        facts: FileFacts,
        syntax: impl FnOnce(Arc<TextFile>) -> S,
    ) -> OpenFile {
        let misframed = request.excerpt.map(|excerpt| excerpt.misframed.clone());
        let file = Arc::new(TextFile { misframed, ..self.file });
        let syntax = Arc::new(syntax(file.clone()));
        let FileFacts { shape, names, splitting, usual_width, advice, warnings } = facts;
        let framer = Box::new(TextFramer::new(file.clone(), syntax.clone(), self.window, self.lines, true));
        let profile = FileProfile {
            encoding: file.encoding,
            preamble: file.preamble.clone(),
            codec: Arc::new(TextCodec { file, syntax }),
            shape,
            splitting,
            usual_width,
            advice,
        };
        OpenFile { profile, framer, names, lines_above: self.lines, skipped_lines: self.skipped, warnings }
    }
}

impl<S: Syntax> RecordCodec for TextCodec<S> {
    fn decoder(self: Arc<Self>, chunk: &Chunk) -> Arc<dyn Decoder> {
        let mut extents: Vec<Extent> = chunk.records.iter().map(|record| record.bytes).collect();
        let mut text = chunk.bytes.clone();
        if self.file.encoding != Encoding::UTF_8 {
            let mut decoded = Vec::new();
            for extent in &mut extents {
                let start = decoded.len();
                decode(self.file.encoding, &chunk.bytes[extent.range()], &mut decoded);
                *extent = Extent::new(start, decoded.len());
            }
            text = Arc::new(decoded);
        }
        let mut index = FrameIndex::default();
        for extent in extents {
            self.syntax.split_one(&text, extent, &mut index);
        }
        Arc::new(self.syntax.clone().decoder(TextChunk::new(text, index, self.file.encoding, None)))
    }
}

impl<S: Syntax> FileCodec for TextCodec<S> {
    fn record_writer(self: Arc<Self>, _: &Arc<Store>) -> Box<dyn RecordWriter> {
        Box::new(LineWriter { codec: self, records: 0, next_line: 1, is_line_ended: true })
    }

    fn text<'a>(&self, record: &'a [u8]) -> Cow<'a, [u8]> {
        if self.file.encoding == Encoding::UTF_8 {
            return Cow::Borrowed(record);
        }
        let mut text = Vec::new();
        decode(self.file.encoding, record, &mut text);
        Cow::Owned(text)
    }

    /// A footer is not known until its file has been read.
    fn is_like(&self, other: &dyn Any) -> bool {
        let is_same = |other: &Self| self.file == other.file && self.syntax.is_like(&other.syntax);
        !self.file.has_footer && other.downcast_ref().is_some_and(is_same)
    }

    fn is_framing_fault(&self, code: &[u8]) -> bool {
        code == crate::batch::code::TOO_FEW_FIELDS.as_bytes() || self.syntax.is_framing_fault(code)
    }

    fn divisible(self: Arc<Self>) -> Result<Arc<dyn Divisible>, &'static str> {
        match self.syntax.obstacle_to_cutting() {
            Some(obstacle) => Err(obstacle),
            None if self.file.has_footer => Err("it has a footer"),
            None => Ok(self),
        }
    }

    fn footer(&self) -> Option<&[u8]> {
        if self.file.has_footer { self.file.footer.get().map(Vec::as_slice) } else { Some(&[]) }
    }
}

impl<S: Syntax> Divisible for TextCodec<S> {
    fn alignment(&self) -> usize {
        unit_width(self.file.encoding)
    }

    fn guesses_records(&self) -> bool {
        self.syntax.may_span_lines()
    }

    /// A line of NULs is a record only if data follows it.
    fn may_cut_between(&self, above: &[u8], below: &[u8]) -> bool {
        !line_ends::is_blank(above) && self.syntax.may_start_piece(below)
    }

    fn count_lines(self: Arc<Self>, mut piece: ByteStream) -> Result<u64> {
        let mut block = Vec::new();
        let mut lines = 0;
        loop {
            // The last character stays, since it may be the CR of a CRLF.
            block.drain(..block.len().saturating_sub(self.alignment()));
            let (counted, _) = self.file.count_lines(&block);
            if piece.reader.by_ref().take(256 << 10).read_to_end(&mut block).cannot("read", &piece.path)? == 0 {
                return Ok(lines);
            }
            lines += self.file.count_lines(&block).0 - counted;
        }
    }

    fn framer(self: Arc<Self>, piece: ByteStream, lines_above: u64, ends_file: bool) -> Box<dyn Framer> {
        let window = TextWindow::inside_file(piece, self.file.encoding);
        Box::new(TextFramer::new(self.file.clone(), self.syntax.clone(), window, lines_above, ends_file))
    }
}

/// Writes records between the source's own top lines and its footer.
struct LineWriter<S> {
    codec: Arc<TextCodec<S>>,
    records: u64,
    next_line: u64,
    /// False after a record that was the last of its file and had no line end.
    is_line_ended: bool,
}

impl<S: Syntax> LineWriter<S> {
    /// Returns the line on which `bytes` start.
    #[inline]
    fn append(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> u64 {
        let file = &self.codec.file;
        if !self.is_line_ended {
            _ = Charset::of(file.encoding).encode(file.line_end, out);
            self.next_line += 1;
        }
        out.extend_from_slice(bytes);
        let start = self.next_line;
        let (lines, is_ended) = file.count_lines(bytes);
        self.next_line += lines;
        self.is_line_ended = is_ended;
        start
    }
}

impl<S: Syntax> RecordWriter for LineWriter<S> {
    fn write(&mut self, record: &[u8], out: &mut Vec<u8>) -> Result<u64> {
        if self.records == 0 {
            out.extend_from_slice(&self.codec.file.preamble);
            self.next_line += self.codec.file.count_lines(&self.codec.file.preamble).0;
        }
        self.records += 1;
        Ok(self.append(record, out))
    }

    fn finish(&mut self, out: Out<'_>) -> Result {
        let mut ending = Vec::new();
        let codec = self.codec.clone();
        for line in codec.syntax.filler(self.records) {
            let mut bytes = Vec::new();
            _ = Charset::of(codec.file.encoding).encode(&(line + codec.file.line_end), &mut bytes);
            self.append(&bytes, &mut ending);
        }
        if let Some(footer) = codec.footer().filter(|footer| !footer.is_empty()) {
            self.append(footer, &mut ending);
        }
        out.write_all(&ending).map_err(|error| RunError::new(error.to_string()))
    }
}
