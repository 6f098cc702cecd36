//! Encodes rows, which any thread or shard can do, and then adds them to their files, in order.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashMap;

use super::append;
use super::containers::ContainerFiles;
use crate::batch::{Batch, Column, ColumnRef, Rejects, Type, code, varint};
use crate::diagnostic::Result;
use crate::format::{Encoder, Resumed};
use crate::io::template::Template;
use crate::io::{Digest, OutputId, OutputRole, Outputs};
use crate::operator::{self, Encoded, PartPath, Sink, StageContext, StartPart};
use crate::receipts::AppendedFiles;
use crate::store::{KeyTable, identity_keys};

#[derive(Clone)]
pub struct SinkPlan {
    pub template: Template,
    pub placeholders: Vec<ColumnRef>,
    /// The input's column for each of the file's.
    pub sources: Vec<ColumnRef>,
    pub encoder: Arc<dyn Encoder>,
    pub append: bool,
    pub appended: Arc<AppendedFiles>,
    pub role: OutputRole,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Destination {
    output: OutputId,
    arrangement: usize,
    rows: u64,
    /// The digest of the older file that it continues.
    older: Option<Digest>,
}

/// A file, and the rows of a batch that go there.
type Route = (PathBuf, Vec<u32>);

pub struct FileSink {
    plan: SinkPlan,
    context: StageContext,
    outputs: Outputs,
    /// The first entry says how new files are written. Each of the others continues older files of one style and column
    /// order.
    arrangements: Vec<Resumed>,
    by_path: AHashMap<PathBuf, Destination>,
    /// Set if the format packs its rows into a container.
    containers: Option<ContainerFiles>,
    /// Set if the sink writes only a part of each file.
    part_path: Option<PartPath>,
}

impl FileSink {
    pub fn in_parts(plan: SinkPlan) -> StartPart {
        Arc::new(move |context, part_path| Ok(Box::new(FileSink::start(plan.clone(), context, Some(part_path))?)))
    }

    pub fn start(plan: SinkPlan, context: StageContext, part_path: Option<PartPath>) -> Result<FileSink> {
        let order = (0..plan.sources.len()).map(Some).collect();
        let arrangements = vec![Resumed { encoder: plan.encoder.clone(), order, style: String::new() }];
        let outputs = context.outputs();
        let containers = plan.encoder.container().map(|_| ContainerFiles::new(&context));
        let mut sink =
            FileSink { plan, context, outputs, arrangements, by_path: AHashMap::new(), containers, part_path };
        // A path without placeholders gets its file even if no row comes.
        if let Some(path) = sink.plan.template.fixed() {
            sink.open(&path)?;
        }
        Ok(sink)
    }

    fn open(&mut self, path: &Path) -> Result<Destination> {
        if let Some(&known) = self.by_path.get(path) {
            return Ok(known);
        }
        let part = self.part_path.as_ref().map(|part_path| part_path(path)).transpose()?;
        let output = self.outputs.open(part.as_deref().unwrap_or(path), self.plan.role)?;
        if let Some((files, container)) = self.containers.as_mut().zip(self.plan.encoder.container()) {
            files.open(container, output, path)?;
        }
        let older = if self.plan.append && self.context.publisher.replaces(self.plan.role) {
            append::resume(path, &*self.plan.encoder, &mut self.outputs, output)?
        } else {
            None
        };
        let older_digest = older.as_ref().map(|(_, digest)| *digest);
        let arrangement = match older {
            Some((older, _)) => self
                .arrangements
                .iter()
                .position(|known| known.order == older.order && known.style == older.style)
                .unwrap_or_else(|| {
                    self.arrangements.push(older);
                    self.arrangements.len() - 1
                }),
            None => {
                self.outputs.put(output, &self.plan.encoder.start())?;
                0
            }
        };
        let destination = Destination { output, arrangement, rows: 0, older: older_digest };
        self.by_path.insert(path.to_owned(), destination);
        Ok(destination)
    }

    /// The paths that the rows' values make, each with its rows.
    fn route(&self, batch: &Batch, rejects: &mut Rejects) -> Vec<Route> {
        if let Some(path) = self.plan.template.fixed() {
            return vec![(path, batch.rows.clone())];
        }
        let parts: Vec<Arc<Column>> =
            self.plan.placeholders.iter().map(|&column| batch.column(column).widen(Type::Text, &batch.rows)).collect();
        let mut values = KeyTable::default();
        let ids = values.intern(&identity_keys(&parts, batch.positions(), &batch.rows), &batch.rows);
        let mut groups = vec![Vec::new(); values.count()];
        for (&row, id) in batch.rows.iter().zip(ids) {
            groups[id as usize].push(row);
        }
        let mut routes: Vec<Route> = Vec::new();
        for rows in groups {
            let values: Vec<Vec<u8>> = parts.iter().map(|part| part.plain(rows[0] as usize)).collect();
            match self.plan.template.fill(&values) {
                Ok(path) => routes.push((path, rows)),
                Err(bad) => {
                    let name = &self.plan.template.placeholders[bad.placeholder];
                    for row in rows {
                        rejects.add(row, code::BAD_FILE_NAME, name, &values[bad.placeholder], &bad.message);
                    }
                }
            }
        }
        // Different values may make one path, as in `{a}{b}`.
        routes.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        routes.dedup_by(|(path, rows), (kept, all)| {
            let is_same = path == kept;
            if is_same {
                all.append(rows);
                all.sort_unstable();
            }
            is_same
        });
        routes
    }

    /// Takes out of `routes` the rows that their files have had in earlier runs, and returns them.
    fn pass_over(&self, batch: &Batch, routes: &mut Vec<Route>) -> Vec<u32> {
        let mut passed_over = Vec::new();
        let Some(screen) = self.context.screen() else { return passed_over };
        routes.retain_mut(|(path, rows)| {
            let name = self.plan.appended.name_of(path);
            passed_over.extend(rows.extract_if(.., |row| !screen.admission(batch, *row).is_for(name)));
            !rows.is_empty()
        });
        passed_over.sort_unstable();
        passed_over
    }
}

impl Sink for FileSink {
    /// How appended rows are encoded depends on the older file, so that is opened first.
    fn prepare(&mut self, batch: &Batch) -> Result {
        let mut routes = if self.plan.append { self.route(batch, &mut Rejects::new("")) } else { Vec::new() };
        self.pass_over(batch, &mut routes);
        routes.iter().try_for_each(|(path, _)| self.open(path).map(drop))
    }

    /// Gives a block for each file: its path, the number of rows, and their bytes.
    fn encode(&self, batch: &Batch) -> Result<Encoded> {
        let mut rejects = Rejects::new(&self.context.name);
        let mut encoded = Encoded { blocks: Vec::new(), rows: Vec::new(), passed_over: Vec::new(), rejected: None };
        let mut routes = self.route(batch, &mut rejects);
        encoded.passed_over = self.pass_over(batch, &mut routes);
        let columns: Vec<Arc<Column>> = self.plan.sources.iter().map(|&column| batch.column(column)).collect();
        for (index, arrangement) in self.arrangements.iter().enumerate() {
            let is_matching = |(path, _): &&Route| self.by_path.get(path).map_or(0, |known| known.arrangement) == index;
            let matching: Vec<&Route> = routes.iter().filter(is_matching).collect();
            let null = || Arc::new(Column::null(Type::Text, batch.positions()));
            let arranged: Vec<Arc<Column>> =
                arrangement.order.iter().map(|position| position.map_or_else(null, |at| columns[at].clone())).collect();
            let rows: Vec<&[u32]> = matching.iter().map(|(_, rows)| &rows[..]).collect();
            let rows = if let [only] = rows[..] { Cow::Borrowed(only) } else { Cow::Owned(rows.concat()) };
            let lines = arrangement.encoder.encode(&arranged, &rows, &mut rejects);
            for (path, rows) in matching {
                let rows = if rejects.is_empty() { Cow::Borrowed(rows) } else { Cow::Owned(rejects.survivors(rows)) };
                if self.plan.role == OutputRole::Data {
                    self.context.note_delivery(batch, &rows, operator::Destination::File(path))?;
                }
                let mut block = Vec::with_capacity(16 * columns.len() * rows.len());
                varint::put_bytes(&mut block, path.as_os_str().as_bytes());
                varint::put(&mut block, rows.len() as u64);
                lines.write(&rows, &mut block);
                encoded.rows.extend_from_slice(&rows);
                encoded.blocks.push(block);
            }
        }
        Ok(Encoded { rejected: (!rejects.is_empty()).then(|| rejects.of(batch)), ..encoded })
    }

    fn append(&mut self, mut block: &[u8]) -> Result {
        let path = Path::new(OsStr::from_bytes(varint::take_bytes(&mut block)));
        let destination = self.open(path)?;
        let rows = varint::take(&mut block);
        if destination.rows == 0 && rows > 0 {
            block = &block[self.plan.encoder.separator().len()..];
        }
        self.by_path.insert(path.to_owned(), Destination { rows: destination.rows + rows, ..destination });
        match &mut self.containers {
            Some(files) => files.add(path, block, rows, &mut self.outputs),
            None => self.outputs.put_rows(destination.output, block, rows),
        }
    }

    fn finish(&mut self) -> Result {
        if let Some((files, container)) = self.containers.as_mut().zip(self.plan.encoder.container()) {
            files.finish(container, &mut self.outputs)?;
        }
        for destination in self.by_path.values() {
            let ending = self.arrangements[destination.arrangement].encoder.finish(destination.rows);
            if !ending.is_empty() {
                self.outputs.put(destination.output, &ending)?;
            }
        }
        // No receipt knows of a part.
        if self.part_path.is_some() {
            return self.outputs.finish();
        }
        let SinkPlan { append, appended, role, .. } = &self.plan;
        let older = |path: &Path| self.by_path.get(path).and_then(|destination| destination.older);
        append::finish(&mut self.outputs, appended, *append, *role, &self.context.publisher, older)
    }
}
