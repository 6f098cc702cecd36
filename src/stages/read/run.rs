//! Reads a source's files, one after another.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ahash::AHashSet;

use super::file::{self, Shapes};
use super::formats::Formats;
use crate::batch::{Batch, SourceFile, Stamp};
use crate::diagnostic::{Failure, IoContext, Outcome, counted, quoted};
use crate::format::fields::FieldSpec;
use crate::format::head::Head;
use crate::format::input::Input;
use crate::format::settings::{Content, Settings};
use crate::stage::{Catalog, Count, Out, Setup, Source, Stage};
use crate::store::is_stream;

pub struct Reading {
    source: usize,
    pub settings: Settings,
    formats: Option<Formats>,
    min_records: u64,
    /// Pipes whose header rows were read while the job was bound, which cannot be opened again.
    opened: Vec<(usize, Input, Head)>,
}

fn require_match(source: &Source) -> Outcome {
    if source.files.is_empty() { Err(Failure::new(format!("no file matches {}", source.pattern.text))) } else { Ok(()) }
}

impl Reading {
    pub fn new(source: usize, settings: Settings, formats: Option<Formats>, min_records: u64) -> Reading {
        Reading { source, settings, formats, min_records, opened: Vec::new() }
    }

    /// Takes the columns from the files themselves, united by name.
    pub fn find_columns(&mut self, catalog: &Catalog) -> Outcome {
        let source = &catalog.sources[self.source];
        require_match(source)?;
        let (mut specs, mut seen) = (Vec::new(), AHashSet::new());
        for index in source.files.clone() {
            let path = &catalog.files[index].path;
            let mut input = Input::open(path, self.settings.encoding, Arc::new(AtomicU64::new(0)))?;
            let head = Head::read(&mut input, &self.settings, None)?;
            if !seen.is_empty()
                && !head.names.is_empty()
                && head.names.iter().all(|name| !seen.contains(&name.to_lowercase()))
            {
                tracing::warn!(
                    "{} shares no column with the files before it; does it lack its header row?",
                    path.display()
                );
            }
            specs.extend(
                head.own_names(&input)?
                    .iter()
                    .filter(|name| seen.insert(name.to_lowercase()))
                    .map(|name| FieldSpec::text(name)),
            );
            if is_stream(path) {
                self.opened.push((index, input, head));
            }
        }
        self.settings.content = Content::Found(specs);
        Ok(())
    }

    pub fn start(self, setup: Setup) -> Outcome<Running> {
        let source = &setup.sources[self.source];
        require_match(source)?;
        if !source.pattern.is_standard_input() {
            setup.files[source.files.clone()]
                .iter()
                .try_for_each(|file| file.path.metadata().map(drop).cannot("read", &file.path))?;
        }
        if let Some(formats) = &self.formats {
            setup.files[source.files.clone()].iter().try_for_each(|file| formats.settings_for(file).map(drop))?;
        }
        Ok(Running { reading: self, setup })
    }
}

pub struct Running {
    reading: Reading,
    setup: Setup,
}

impl Stage for Running {
    fn push(&mut self, _: usize, _: Batch, _: &mut dyn Out) -> Outcome {
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Out) -> Outcome {
        self.setup.sources[self.reading.source].files.clone().try_for_each(|index| self.read_file(index, out))
    }
}

impl Running {
    fn read_file(&mut self, index: usize, out: &mut dyn Out) -> Outcome {
        let Running { reading: Reading { source, settings, formats, min_records, opened }, setup } = self;
        let (file, hierarchy) = (&setup.files[index], setup.sources[*source].hierarchy.as_ref());
        let settings = formats.as_ref().map_or(Ok(&*settings), |formats| formats.settings_for(file))?;
        let (input, head) = match opened.iter().position(|(own, ..)| *own == index).map(|at| opened.swap_remove(at)) {
            Some((_, input, head)) => (input, head),
            None => {
                let mut input = Input::open(&file.path, settings.encoding, setup.bytes_read.clone())?;
                let head = Head::read(&mut input, settings, hierarchy)?;
                (input, head)
            }
        };
        log_head(file, &head);
        out.count(Count::Skipped, head.skipped);

        let shape;
        let shapes = match &settings.content {
            Content::Records(layouts) => Shapes::Typed(layouts),
            Content::Columns(specs) | Content::Found(specs) => {
                shape = head.shape(&input, specs, settings)?;
                Shapes::Flat(&shape)
            }
        };
        file.layout.get_or_init(|| head.layout);
        let records = file::read(setup, index, input, head.lines, shapes, out)?;
        // A file that was moved away meanwhile has been read whole.
        if file.stamp.zip(Stamp::of(&file.path)).is_some_and(|(before, after)| before != after) {
            return Err(Failure::new(format!(
                "{} changed while the job was running; run it again once the file is complete",
                file.label
            )));
        }
        if records < *min_records {
            return Err(Failure::new(format!(
                "{} has {}, and min_records is {min_records}",
                file.label,
                counted(records, "record")
            )));
        }
        Ok(())
    }
}

fn log_head(file: &SourceFile, head: &Head) {
    let (encoding, delimiter) = (head.layout.encoding.name(), quoted(&head.layout.dialect.delimiter));
    tracing::debug!("reading {} as {encoding} with the delimiter {delimiter}", file.label);
    if !head.layout.advice.is_empty() {
        tracing::warn!("{} may be misread{}", file.label, head.layout.advice);
    }
    if let Some(title) = &head.title {
        let title = quoted(title.as_bytes());
        tracing::warn!(
            "{}: {title} is taken for a title, and skipped; declare `columns` to settle which row is the header",
            file.label
        );
    }
}
