//! Takes one file from its first record to its last, and sends its rows on.

use std::sync::Arc;

use super::waiting::{Awaited, Waiting};
use crate::batch::{Batch, Column, Extent, SourceFile, Text};
use crate::diagnostic::Outcome;
use crate::format::fields::Shape;
use crate::format::hierarchy::{Hierarchy, Unknown};
use crate::format::input::Input;
use crate::format::judge::Judge;
use crate::format::layouts::Layouts;
use crate::format::nest::Nest;
use crate::format::placed::Placed;
use crate::format::reader::{Groups, Reader};
use crate::format::rows::{self, Typed};
use crate::stage::{Count, Out, Setup};

struct FileReader<'a> {
    setup: &'a Setup,
    index: u32,
    file: &'a SourceFile,
    reader: Reader<'a>,
    out: &'a mut dyn Out,
    records: u64,
}

/// Gives the number of records. `input` stands at the first, below `lines` others.
pub fn read(
    setup: &Setup,
    index: usize,
    input: Input,
    lines: u64,
    shape: Option<&Shape>,
    out: &mut dyn Out,
) -> Outcome<u64> {
    let file = &setup.files[index];
    let source = &setup.sources[file.source];
    let reader =
        Reader::new(input, &setup.files, index as u32, lines, setup.store.batch_bytes, source.groups(file, shape));
    let mut own = FileReader { setup, index: index as u32, file, reader, out, records: 0 };
    match source.layouts() {
        Some(layouts) if layouts.hierarchy.has_group_rules() => own.judged(layouts)?,
        Some(layouts) => own.typed(layouts)?,
        None => shape.map_or(Ok(()), |shape| own.flat(shape, source.unknown == Unknown::Skip))?,
    }
    Ok(own.records)
}

impl<'a> FileReader<'a> {
    fn next_chunk(&mut self) -> Outcome<(Placed, bool)> {
        let (placed, is_last) = self.reader.next_chunk()?;
        let skipped = std::mem::take(&mut self.reader.skipped);
        let records = u64::from(placed.own.end) - skipped;
        self.records += records;
        self.out.count(Count::Records, records);
        self.out.count(Count::Skipped, skipped + u64::from(placed.split.blank));
        self.out.count(
            Count::EmptyGroups,
            self.reader.groups.as_mut().map_or(0, |own| std::mem::take(&mut own.nest.empty_groups)),
        );
        Ok((placed, is_last))
    }

    fn flat(&mut self, shape: &Shape, skips: bool) -> Outcome {
        loop {
            let (placed, is_last) = self.next_chunk()?;
            let (sound, rejected) = rows::flat(&placed, shape, self.file.layout(), skips, &self.setup.name);
            self.reader.recycle(placed);
            rejected.map_or(Ok(()), |batch| self.out.reject(with_captures(batch, self.file)))?;
            self.out.send(0, with_captures(sound, self.file))?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn convert(&self, placed: &Placed, layouts: &'a Layouts) -> Outcome<Typed<'a>> {
        Typed::of(placed, layouts, self.file.layout(), &self.setup.name)
    }

    fn typed(&mut self, layouts: &'a Layouts) -> Outcome {
        loop {
            let (placed, is_last) = self.next_chunk()?;
            let typed = self.convert(&placed, layouts)?;
            self.send(placed, &typed, &layouts.hierarchy)?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn judged(&mut self, layouts: &'a Layouts) -> Outcome {
        let (mut judge, mut waiting) = (Judge::new(layouts, self.file), Waiting::new(&self.setup.store));
        loop {
            let (placed, is_last) = self.next_chunk()?;
            let (typed, mut companions) = (self.convert(&placed, layouts)?, Vec::new());
            let Some(Groups { nest, .. }) = &mut self.reader.groups else { return Ok(()) };
            judge.hear(&placed, &typed, nest, is_last, &mut companions)?;
            if self.setup.needs.originals {
                self.setup.companions[self.file.source].append(&companions)?;
            }
            let open = if is_last { None } else { awaited(nest, &placed, &layouts.hierarchy) };
            waiting.push(open, placed, typed, &mut judge.rulings)?;
            while let Some((placed, typed)) =
                waiting.pop(open, &self.setup.files, self.index, self.file.layout(), &mut judge.rulings)?
            {
                let mut typed = typed.map_or_else(|| self.convert(&placed, layouts), Ok)?;
                judge.sentence(&placed, &mut typed.rejects);
                self.send(placed, &typed, &layouts.hierarchy)?;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn send(&mut self, placed: Placed, typed: &Typed<'_>, hierarchy: &Hierarchy) -> Outcome {
        self.reader.recycle(placed);
        typed.rejected().map_or(Ok(()), |batch| self.out.reject(with_captures(batch, self.file)))?;
        for (port, kind) in hierarchy.kinds().enumerate() {
            let batch = typed.sound(kind, self.out.is_read(port));
            self.out.send(port, with_captures(batch, self.file))?;
        }
        Ok(())
    }
}

fn awaited(nest: &Nest<'_>, placed: &Placed, hierarchy: &Hierarchy) -> Awaited {
    if hierarchy.is_judged(None) && !nest.has_ended {
        return Some(0);
    }
    nest.stack
        .iter()
        .find(|group| hierarchy.is_judged(Some(group.kind)))
        .map(|group| placed.chunk.record(group.index).line)
}

fn with_captures(mut batch: Batch, file: &SourceFile) -> Batch {
    for (_, value) in &file.captures {
        let text = Text::new(Arc::new(value.clone().into()), vec![Extent::new(0, value.len()); batch.positions()]);
        batch.columns.push(Arc::new(Column::from_text(text)));
    }
    batch
}
