//! gzip and zstd, chosen by a file's extension.

use std::io::{self, Read, Write};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::block_writer::{BlockWriter, Codec};
use super::byte_stream::Metered;
use super::layers::{self, has_archive_name, has_pgp_extension};
use super::unpacking::Limited;
use super::{Meter, raw};
use crate::workers::Workers;

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}

fn codec_of(path: &Path) -> Option<Codec> {
    let mut codecs = [("gz", Codec::Gzip), ("zst", Codec::Zstd)].into_iter();
    codecs.find_map(|(extension, codec)| has_extension(path, extension).then_some(codec))
}

pub fn is_compressed(path: &Path) -> bool {
    codec_of(path).is_some()
}

/// Whether a path's last extension names a layer around the content, and not its format.
pub fn ends_in_layer(path: &Path) -> bool {
    is_compressed(path) || has_pgp_extension(path) || has_archive_name(path)
}

pub fn decompress(path: &Path, stream: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    let Some(codec) = codec_of(&layers::without_pgp_extension(path)) else { return Ok(Box::new(stream)) };
    let outer = layers::is_wrapped(path).then(|| raw::stamp(path).unwrap_or_default()).flatten();
    let packed_bytes = Meter::default();
    let stream = Metered(stream, packed_bytes.clone());
    let decoder: Box<dyn Read + Send> = match codec {
        Codec::Gzip => Box::new(MultiGzDecoder::new(stream)),
        Codec::Zstd => Box::new(zstd::Decoder::new(stream)?),
    };
    Ok(Box::new(Limited::new(Decompressor(decoder), packed_bytes).within(outer.map(|stamp| stamp.bytes))))
}

/// Rewords a decoder's error about a truncated stream, so that it tells the user what to do.
struct Decompressor<R>(R);

impl<R: Read> Read for Decompressor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other("it is cut short; have it sent again, or wait until it is complete")
            }
            _ => error,
        })
    }
}

pub fn is_empty_file(path: &Path) -> io::Result<bool> {
    let packed = layers::open(path, || raw::open(path))?.content;
    Ok(matches!(decompress(path, packed)?.read(&mut [0]), Ok(0)))
}

/// Splits a name such as `out.csv.gz` into `out` and `.csv.gz`.
pub fn split_extensions(name: &str) -> (&str, &str) {
    let dot = |name: &str| name.rfind('.').filter(|&dot| dot > 0);
    let Some(last) = dot(name) else { return (name, "") };
    name.split_at(if ends_in_layer(Path::new(name)) { split_extensions(&name[..last]).0.len() } else { last })
}

pub enum Compressor<W: Write> {
    Plain(W),
    Blocks(BlockWriter<W>),
}

impl<W: Write> Compressor<W> {
    pub fn new(path: &Path, out: W, workers: &Workers) -> io::Result<Compressor<W>> {
        match codec_of(&layers::without_pgp_extension(path)) {
            Some(codec) => BlockWriter::new(codec, out, workers).map(Compressor::Blocks),
            None => Ok(Compressor::Plain(out)),
        }
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Compressor::Plain(out) => out.write_all(bytes),
            Compressor::Blocks(out) => out.write_all(bytes),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Compressor::Plain(out) => Ok(out),
            Compressor::Blocks(out) => out.finish(),
        }
    }
}
