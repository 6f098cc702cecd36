//! Reads a reject file into records and groups, as the run will, without converting them.

use std::sync::Arc;

use super::align::Standing;
use crate::batch::fingerprint;
use crate::diagnostic::Outcome;
use crate::format::fields::Shape;
use crate::format::hierarchy::SKIPPED;
use crate::format::placed::Placed;
use crate::format::reader::Reader;
use crate::job::Plan;
use crate::stage::Source;

const CHUNK_BYTES: usize = 128 << 10;

pub struct Scanned {
    /// Where in the file its bytes start.
    pub offset: usize,
    pub placed: Placed,
    /// Of a file with one kind of record.
    pub shape: Option<Arc<Shape>>,
}

pub fn scan(plan: &Plan, index: usize, see: &mut dyn FnMut(Scanned)) -> Outcome {
    let file = &plan.files[index];
    let source = &plan.sources[file.source];
    let (input, head) = source.open(file, Arc::default())?;
    let (shape, lines) = (source.shape(file, &input, &head)?.map(Arc::new), head.lines);
    file.layout.get_or_init(|| head.layout);
    let mut reader =
        Reader::new(input, &plan.files, index as u32, lines, CHUNK_BYTES, source.groups(file, shape.as_deref()));
    loop {
        let offset = reader.offset();
        let (placed, is_last) = reader.next_chunk()?;
        reader.groups.iter_mut().for_each(|groups| groups.nest.breaches.clear());
        see(Scanned { offset, placed, shape: shape.clone() });
        if is_last {
            return Ok(());
        }
    }
}

impl Scanned {
    pub fn records<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = Standing> + 'a {
        let Placed { text, split, chunk, own, .. } = &self.placed;
        let standing = move |index: u32| {
            let (record, frame) = (chunk.record(index), &split.frames[index as usize]);
            let own = source.hierarchy.as_ref().and_then(|hierarchy| hierarchy.types.get(usize::from(record.kind)));
            let (raw, text) = (chunk.bytes_of(record), &text[frame.bytes.range()]);
            (record.kind != SKIPPED).then(|| Standing {
                line: record.line,
                fingerprint: fingerprint(text),
                frames_others: own.is_some_and(|own| own.has_children || own.is_trailer),
                depth: chunk.lineage(index).count() as u8 - 1,
                looks_recoded: raw != text && !raw.is_ascii() && !raw.contains(&0) && str::from_utf8(raw).is_ok(),
            })
        };
        own.clone().filter_map(standing)
    }
}
