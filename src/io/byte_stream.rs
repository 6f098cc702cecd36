//! The bytes of an input, unpacked but otherwise as they are. This is what a format is given.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::layers::{self, Opened};
use super::pgp::Protection;
use super::{RandomAccess, StreamCopy, compression, raw};
use crate::diagnostic::{IoContext, Result};

const HASHED_BLOCK_BYTES: usize = 128 << 10;

pub struct ByteStream {
    /// For messages.
    pub path: PathBuf,
    pub reader: Box<dyn Read + Send>,
    /// Where in the file it starts.
    pub offset: u64,
    /// One for each OpenPGP message that the bytes were taken from.
    pub protections: Vec<Arc<Protection>>,
    /// Whether the bytes are all those of the file at `path`, just as it is stored.
    is_as_stored: bool,
    /// Whether a digest is waiting for the end of the stream.
    pub(super) is_hashed: bool,
}

/// Counts the bytes that are read as they are on disk, for the progress bar.
pub type Meter = Arc<AtomicU64>;

pub(super) struct Metered<R>(pub R, pub Meter);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Ordering::Relaxed))
    }
}

impl ByteStream {
    pub fn new(path: impl Into<PathBuf>, reader: impl Read + Send + 'static) -> ByteStream {
        ByteStream {
            path: path.into(),
            reader: Box::new(reader),
            offset: 0,
            protections: Vec::new(),
            is_as_stored: false,
            is_hashed: false,
        }
    }

    pub fn metered(path: &Path, reader: impl Read + Send + 'static, meter: Meter) -> ByteStream {
        ByteStream::new(path, Metered(reader, meter))
    }

    pub fn open(path: &Path) -> Result<ByteStream> {
        ByteStream::open_metered(path, None, Meter::default())
    }

    /// If the path is a pipe, `copy` keeps what another pass needs.
    pub fn open_metered(path: &Path, copy: Option<&Arc<StreamCopy>>, meter: Meter) -> Result<ByteStream> {
        let open = || raw::open(path);
        let Opened { content, protections } =
            layers::open(path, || copy.map_or_else(open, |copy| copy.open(open))).cannot("read", path)?;
        let reader = compression::decompress(path, Metered(content, meter)).cannot("read", path)?;
        let is_as_stored = !compression::is_compressed(path) && !layers::is_wrapped(path);
        Ok(ByteStream { protections, is_as_stored, ..ByteStream::new(path, reader) })
    }

    /// A range of a file that is not packed.
    pub fn part(path: &Path, bytes: Range<u64>, meter: Meter) -> Result<ByteStream> {
        let reader = Metered(raw::open_range(path, bytes.clone()).cannot("read", path)?, meter);
        Ok(ByteStream { offset: bytes.start, ..ByteStream::new(path, reader) })
    }

    /// Gives the file itself if it is plain, and otherwise a temporary copy. Nothing must have been read yet.
    pub fn random_access(mut self) -> Result<RandomAccess> {
        let file = self.is_as_stored.then(|| raw::local_file(&self.path)).flatten();
        let Some(file) = file else { return RandomAccess::copy_of(self.reader).cannot("read", &self.path) };
        if self.is_hashed {
            let mut reader = BufReader::with_capacity(HASHED_BLOCK_BYTES, &mut self.reader);
            io::copy(&mut reader, &mut io::sink()).cannot("read", &self.path)?;
        }
        RandomAccess::of_file(file).cannot("read", &self.path)
    }

    /// Lets `look` read the start of the stream, and then gives the stream back whole. This works for a pipe too.
    pub fn peek<T>(self, look: impl FnOnce(ByteStream) -> T) -> (T, ByteStream) {
        let recorder = Recorder(Arc::new(Mutex::new((Vec::new(), self.reader))));
        let reader = Box::new(recorder.clone());
        let seen = look(ByteStream {
            path: self.path.clone(),
            reader,
            protections: self.protections.clone(),
            is_hashed: false,
            ..self
        });
        let mut shared = recorder.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (recorded, rest) = std::mem::replace(&mut *shared, (Vec::new(), Box::new(io::empty())));
        (seen, ByteStream { reader: Box::new(io::Cursor::new(recorded).chain(rest)), ..self })
    }
}

/// Keeps a copy of what is read through it.
#[derive(Clone)]
struct Recorder(Arc<Mutex<Recording>>);

type Recording = (Vec<u8>, Box<dyn Read + Send>);

impl Read for Recorder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (recorded, reader) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reader.read(buffer).inspect(|&count| recorded.extend_from_slice(&buffer[..count]))
    }
}
