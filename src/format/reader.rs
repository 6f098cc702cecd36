//! Reads a file a chunk at a time: frames its records, places them in their groups, and converts their fields.
//!
//! The headers of the groups that are still open are appended to the next chunk and framed again with it. Each chunk
//! thus holds every ancestor of its records, and nothing refers back to an earlier one.

use std::sync::Arc;

use super::MAX_RECORD;
use super::fields::{Framed, Shape};
use super::head::Head;
use super::hierarchy::{Hierarchy, Nest, UNKNOWN, Unknown};
use super::input::Input;
use super::settings::{Content, Settings};
use super::split::{Excess, Frame, Split, Splitter};
use crate::batch::{
    Batch, Chunk, Column, Extent, Files, Kind, Layout, NO_PARENT, Place, Record, Rejects, Values, code,
};
use crate::diagnostic::{Failure, Outcome, quoted};

/// What one chunk gave.
pub struct Piece {
    /// A batch for each record type, or one for a flat file.
    pub rows: Vec<Batch>,
    pub rejected: Option<Batch>,
    pub records: u64,
    pub skipped: u64,
    pub empty_groups: u64,
}

/// What a reader shares with the others of its stage.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub stage: &'a str,
    pub files: &'a Files,
    pub hierarchy: Option<&'a Hierarchy>,
    pub chunk_bytes: usize,
}

pub struct Reader<'a> {
    context: Context<'a>,
    input: Input,
    file: u32,
    layout: &'a Layout,
    shapes: Vec<Shape>,
    /// Whether each record type has its own shape. Otherwise all records share one.
    typed: bool,
    tag_position: usize,
    unknown: Unknown,
    lines: u64,
    split: Split,
    nest: Nest,
    carried: Vec<Carried>,
}

/// An open group's header, on its way to the next chunk.
struct Carried {
    record: Record,
    text: Vec<u8>,
    raw: Vec<u8>,
}

/// A chunk's text, its raw bytes if those differ, and its records. The carried ones follow the first `own`.
struct Cut {
    text: Vec<u8>,
    raw: Option<Vec<u8>>,
    records: Vec<Record>,
    own: usize,
}

impl<'a> Reader<'a> {
    pub fn new(context: Context<'a>, file: u32, input: Input, head: Head, settings: &Settings) -> Outcome<Reader<'a>> {
        let shapes = head.shapes(&input, settings)?;
        let tag_column = context.hierarchy.and_then(|hierarchy| hierarchy.tag_column);
        Ok(Reader {
            context,
            input,
            file,
            tag_position: tag_column.map_or(0, |column| shapes[0].positions[column].unwrap_or(usize::MAX)),
            shapes,
            typed: matches!(settings.content, Content::Records(_)),
            unknown: settings.unknown,
            lines: head.lines,
            layout: context.files[file as usize].layout.get_or_init(|| head.layout),
            split: Split::default(),
            nest: Nest::default(),
            carried: Vec::new(),
        })
    }

    /// The rows of a record type that is not `wanted` lack their ancestors' columns, and serve only to be counted.
    pub fn next_piece(&mut self, wanted: &dyn Fn(usize) -> bool) -> Outcome<Option<Piece>> {
        let Some(Cut { text, raw, mut records, own }) = self.cut()? else { return Ok(None) };
        let (text, split) = (Arc::new(text), std::mem::take(&mut self.split));
        let framed = Framed::new(&text, &split, &self.layout.dialect, &self.layout.advice);
        let groups = self.place(&framed, &mut records, own);
        let bytes = raw.map_or_else(|| text.clone(), Arc::new);
        let chunk = Arc::new(Chunk { files: self.context.files.clone(), bytes, records, one_file: true });
        self.carry(&framed, &chunk);

        let mut rejects = Rejects::new(self.context.stage);
        let garbled = self.reject_unreadable(&framed, &chunk, &groups, &mut rejects);
        let (rows, rejected) = match self.context.hierarchy.filter(|_| self.typed) {
            Some(hierarchy) => {
                let (mut rows, rejected) = self.convert_types(hierarchy, &framed, &chunk, &groups, own as u32, rejects);
                add_ancestors(hierarchy, &mut rows, wanted);
                (rows, rejected)
            }
            None => self.convert_flat(&framed, &chunk, &groups[0], garbled, rejects),
        };
        let records =
            groups.iter().map(|indices| indices.partition_point(|&index| (index as usize) < own) as u64).sum();
        let skipped = u64::from(split.blank) + own as u64 - records;
        self.split = split;
        Ok(Some(Piece { rows, rejected, records, skipped, empty_groups: std::mem::take(&mut self.nest.empty_groups) }))
    }

    /// Ends the file, and gives the number of empty groups that this closed.
    pub fn finish(mut self) -> u64 {
        self.nest.close_to(0);
        self.nest.empty_groups
    }

    fn cut(&mut self) -> Outcome<Option<Cut>> {
        let splitter = Splitter::new(&self.layout.dialect);
        let carried_bytes: usize = self.carried.iter().map(|each| each.text.len()).sum();
        // Copying large headers into every small chunk would take quadratic time.
        let limit = self.context.chunk_bytes.max(carried_bytes);
        let mut wanted = limit + limit / 64;
        let length = loop {
            self.input.fill(wanted)?;
            self.split.clear();
            let (text, at_end) = (self.input.text(), self.input.at_end());
            match splitter.records(text, 0, limit, at_end, &mut self.split) {
                Ok(0) if at_end => return Ok(None),
                Ok(0) => wanted = text.len() + text.len().clamp(1, MAX_RECORD / 2),
                Ok(length) => break length,
                Err(excess) => return Err(self.refuse(excess)),
            }
        };
        let mut records: Vec<Record> = Vec::with_capacity(self.split.frames.len() + self.carried.len());
        let (file, first_line) = (self.file, self.lines + 1);
        let record = |frame: &Frame| Record {
            bytes: frame.bytes,
            line: first_line + u64::from(frame.line),
            file,
            ..Record::NONE
        };
        records.extend(self.split.frames.iter().map(record));
        if self.input.is_transcoded() {
            let mut raw_offset = self.input.raw_offsets();
            for Record { bytes, .. } in &mut records {
                *bytes = Extent::new(raw_offset(bytes.start as usize), raw_offset(bytes.end as usize));
            }
        }
        self.lines += u64::from(self.split.lines);

        let mut text = Vec::with_capacity(length + carried_bytes);
        text.extend_from_slice(&self.input.text()[..length]);
        let mut raw = self.input.is_transcoded().then_some(Vec::new());
        let consumed = self.input.consume(length);
        raw.iter_mut().for_each(|raw| raw.extend_from_slice(consumed));
        let (own, mut parent) = (records.len(), NO_PARENT);
        for (carried, group) in self.carried.iter().zip(&mut self.nest.open) {
            let start = text.len();
            text.extend_from_slice(&carried.text);
            _ = splitter.records(&text, start, start + 1, true, &mut self.split);
            raw.iter_mut().for_each(|raw| raw.extend_from_slice(&carried.raw));
            let end = raw.as_ref().unwrap_or(&text).len();
            group.index = records.len() as u32;
            records.push(Record { bytes: Extent::new(end - carried.raw.len(), end), parent, ..carried.record });
            parent = group.index;
        }
        Ok(Some(Cut { text, raw, records, own }))
    }

    fn refuse(&self, excess: Excess) -> Failure {
        let line = self.lines + u64::from(self.split.lines) + 1;
        Failure::new(format!("{} line {line}: {excess}", self.input.path().display()))
    }

    /// Gives each record its type, parent and place. Returns the records of each shape and, last, those of none.
    fn place(&mut self, framed: &Framed<'_>, records: &mut [Record], own: usize) -> Vec<Vec<u32>> {
        let Some(hierarchy) = self.context.hierarchy else { return vec![(0..own as u32).collect(), Vec::new()] };
        let mut groups = vec![Vec::new(); self.shapes.len() + 1];
        let (last_group, typed, tag_position) = (self.shapes.len(), self.typed, self.tag_position);
        let group_of = |kind: Kind| if typed { usize::from(kind).min(last_group) } else { 0 };
        let is_cut_off = |frame: &Frame| frame.bad_quote && frame.width() - 1 <= tag_position;
        let kind_of = |frame: &Frame| {
            if is_cut_off(frame) { UNKNOWN } else { hierarchy.kind_of(framed.value(frame, tag_position)) }
        };
        let kinds: Vec<Kind> = framed.split.frames[..own].iter().map(kind_of).collect();
        let mut next = 0;
        while let Some(&kind) = kinds.get(next) {
            let (start, frame) = (next, &framed.split.frames[next]);
            next += 1;
            let (parent, place) = match (kind, self.unknown) {
                (UNKNOWN, Unknown::Skip)
                    if !is_cut_off(frame) && str::from_utf8(framed.value(frame, tag_position)).is_ok() =>
                {
                    continue;
                }
                (UNKNOWN, unknown) => self.nest.place_unknown(unknown != Unknown::Reject),
                _ => self.nest.place(hierarchy, kind, start as u32),
            };
            // If it opened no group, the records of its type that follow have the same place.
            if kind != UNKNOWN && self.nest.open.last().is_none_or(|group| group.index != start as u32) {
                next += kinds[next..].iter().take_while(|&&other| other == kind).count();
            }
            records[start..next]
                .iter_mut()
                .for_each(|record| (record.kind, record.parent, record.place) = (kind, parent, place));
            groups[group_of(kind)].extend(start as u32..next as u32);
        }
        if self.typed {
            (own..records.len()).for_each(|index| groups[group_of(records[index].kind)].push(index as u32));
        }
        groups
    }

    fn carry(&mut self, framed: &Framed<'_>, chunk: &Chunk) {
        let carry = |index: u32| {
            let (record, text) = (*chunk.record(index), &framed.data[framed.frame(index).bytes.range()]);
            Carried { record, text: text.to_vec(), raw: chunk.bytes_of(&record).to_vec() }
        };
        self.carried = self.nest.open.iter().map(|group| carry(group.index)).collect();
    }

    /// Rejects records with a broken quote or bytes outside the encoding. Returns whether any bytes are.
    fn reject_unreadable(
        &self,
        framed: &Framed<'_>,
        chunk: &Chunk,
        groups: &[Vec<u32>],
        rejects: &mut Rejects<'_>,
    ) -> bool {
        let garbled = str::from_utf8(framed.data).is_err();
        if !garbled && !framed.split.frames.iter().any(|frame| frame.bad_quote) {
            return false;
        }
        for (group, indices) in groups.iter().enumerate() {
            let shape = self.shapes.get(group);
            for &index in indices {
                let frame = framed.frame(index);
                let is_read = |position: usize| {
                    let by_shape = |shape: &Shape| {
                        shape.reader_of(position).is_some() || shape.width.is_some_and(|width| position >= width)
                    };
                    chunk.record(index).kind == UNKNOWN || shape.is_none_or(by_shape)
                };
                let is_garbled =
                    |&position: &usize| str::from_utf8(framed.value(frame, position)).is_err() && is_read(position);
                if frame.bad_quote {
                    framed.reject_bad_quote(index, shape, rejects);
                } else if garbled && let Some(position) = (0..frame.width()).find(is_garbled) {
                    let (value, encoding) = (framed.value(frame, position), self.layout.encoding.name());
                    let name = shape.and_then(|shape| shape.reader_of(position)).map_or("", |spec| &spec.name);
                    let message = format!(
                        "{} has bytes that are not {encoding}; save the file as {encoding}, or set `encoding` to the file's own",
                        quoted(value)
                    );
                    rejects.add(index, code::BAD_ENCODING, name, value, &message);
                }
            }
        }
        garbled
    }

    fn convert_flat(
        &self,
        framed: &Framed<'_>,
        chunk: &Arc<Chunk>,
        indices: &[u32],
        garbled: bool,
        mut rejects: Rejects<'_>,
    ) -> Converted {
        let mut columns = framed.convert(&self.shapes[0], indices, &mut rejects);
        if garbled {
            columns.iter_mut().for_each(drop_garbled);
        }
        let mut batch = Batch::new(columns.into_iter().map(Arc::new).collect(), chunk.clone(), indices.to_vec());
        if rejects.is_empty() {
            return (vec![batch], None);
        }
        let mut by_row = rejects.sibling();
        by_row.absorb(&rejects, |index| indices.binary_search(&index).ok().map(|row| row as u32));
        batch.rows = by_row.survivors(&batch.rows);
        let rejected = by_row.of(&batch);
        (vec![batch], Some(rejected))
    }

    fn convert_types(
        &self,
        hierarchy: &Hierarchy,
        framed: &Framed<'_>,
        chunk: &Arc<Chunk>,
        groups: &[Vec<u32>],
        own: u32,
        mut rejects: Rejects<'_>,
    ) -> Converted {
        // Parents go first, because a record's place, which includes a rejected parent, is judged before its fields.
        let mut order: Vec<usize> = (0..groups.len()).collect();
        order
            .sort_by_key(|&group| if group < self.shapes.len() { hierarchy.lineage(group as Kind).count() } else { 0 });
        let mut rows = vec![Batch::new(Vec::new(), chunk.clone(), Vec::new()); self.shapes.len()];
        let all_in_place = chunk.records.iter().all(|record| record.place == Place::Sound);
        for group in order {
            let indices = &groups[group];
            for &index in if all_in_place && rejects.is_empty() { &[][..] } else { indices } {
                let record = chunk.record(index);
                if (record.place != Place::Sound || rejects.has(record.parent)) && !rejects.has(index) {
                    hierarchy.reject_misplaced(chunk, index, framed.value(framed.frame(index), 0), index, &mut rejects);
                }
            }
            let Some(shape) = self.shapes.get(group) else { continue };
            let columns = framed.convert(shape, indices, &mut rejects).into_iter().map(Arc::new).collect();
            rows[group] = Batch::new(columns, chunk.clone(), indices.clone());
            rows[group].rows.truncate(indices.partition_point(|&index| index < own));
            if !rejects.is_empty() {
                rows[group].rows.retain(|&row| !rejects.has(indices[row as usize]));
            }
        }
        // The carried headers were rejected with their own chunks.
        let mut new = rejects.sibling();
        new.absorb(&rejects, |index| (index < own).then_some(index));
        (rows, (!new.is_empty()).then(|| new.of(&Batch::new(Vec::new(), chunk.clone(), (0..own).collect()))))
    }
}

type Converted = (Vec<Batch>, Option<Batch>);

/// Puts before the columns of each wanted type those of its ancestors.
fn add_ancestors(hierarchy: &Hierarchy, batches: &mut [Batch], wanted: &dyn Fn(usize) -> bool) {
    let Some(chunk) = batches.first().map(|batch| batch.chunk.clone()) else { return };
    let own_columns: Vec<Vec<Arc<Column>>> = batches.iter().map(|batch| batch.columns.clone()).collect();
    let mut position_of = vec![0; chunk.records.len()];
    for (_, headers) in hierarchy.types.iter().zip(&*batches).filter(|(own, _)| own.has_children) {
        (0..).zip(headers.origins.iter()).for_each(|(position, &index)| position_of[index as usize] = position);
    }
    for (kind, batch) in
        hierarchy.kinds().zip(batches).filter(|(kind, batch)| wanted(usize::from(*kind)) && !batch.rows.is_empty())
    {
        let mut descendants = batch.origins.clone();
        for ancestor in hierarchy.lineage(kind).skip(1).map(usize::from) {
            // A rejected row may lack the ancestors of its type. Any position will do for it.
            let parent = |&index: &u32| chunk.records.get(index as usize).map_or(NO_PARENT, |record| record.parent);
            descendants = Arc::new(descendants.iter().map(parent).collect());
            for column in own_columns[ancestor].iter().rev() {
                let last = column.len() as u32 - 1;
                let position =
                    |&index: &u32| position_of.get(index as usize).map_or(0, |&position: &u32| position.min(last));
                batch.columns.insert(0, Arc::new(column.gather(descendants.iter().map(position))));
            }
        }
    }
}

/// Makes text that is not UTF-8 null. Only rejected rows have any.
fn drop_garbled(column: &mut Column) {
    for row in 0..column.len() {
        if let Values::Text(text) = &mut column.values
            && str::from_utf8(text.get(row)).is_err()
        {
            text.extents[row] = Extent::default();
            column.set_null(row);
        }
    }
}
