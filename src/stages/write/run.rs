//! Adds encoded rows to their files, in order.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashMap;

use super::append;
use super::containers::ContainerFiles;
use super::encode::FileEncoder;
use crate::batch::{Batch, ColumnRef, varint};
use crate::diagnostic::Result;
use crate::format::Encoder;
use crate::io::template::Template;
use crate::io::{Digest, OutputId, OutputRole, Outputs};
use crate::operator::{BatchEncoder, PartPath, Sink, StageContext, StartPart};
use crate::receipts::AppendedFiles;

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

pub struct FileSink {
    plan: Arc<SinkPlan>,
    context: StageContext,
    outputs: Outputs,
    /// Workers may hold an earlier copy of this, which knows fewer of the older files.
    encoder: Arc<FileEncoder>,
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
        let plan = Arc::new(plan);
        let encoder = Arc::new(FileEncoder::new(plan.clone(), context.clone()));
        let outputs = context.outputs();
        let containers = plan.encoder.container().map(|_| ContainerFiles::new(&context));
        let mut sink = FileSink { plan, context, outputs, encoder, by_path: AHashMap::new(), containers, part_path };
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
            Some((older, _)) => Arc::make_mut(&mut self.encoder).resume(path.to_owned(), older),
            None => {
                self.outputs.put(output, &self.plan.encoder.start())?;
                0
            }
        };
        let destination = Destination { output, arrangement, rows: 0, older: older_digest };
        self.by_path.insert(path.to_owned(), destination);
        Ok(destination)
    }
}

impl Sink for FileSink {
    /// How appended rows are encoded depends on the older file, so that is opened first.
    fn prepare(&mut self, batch: &Batch) -> Result<Arc<dyn BatchEncoder>> {
        if self.plan.append {
            self.encoder.paths(batch).iter().try_for_each(|path| self.open(path).map(drop))?;
        }
        Ok(self.encoder.clone())
    }

    fn has_fixed_encoder(&self) -> bool {
        !self.plan.append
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
            let ending = self.encoder.arrangements[destination.arrangement].encoder.finish(destination.rows);
            if !ending.is_empty() {
                self.outputs.put(destination.output, &ending)?;
            }
        }
        // No receipt knows of a part.
        if self.part_path.is_some() {
            return self.outputs.finish();
        }
        let SinkPlan { append, appended, role, .. } = &*self.plan;
        let older = |path: &Path| self.by_path.get(path).and_then(|destination| destination.older);
        append::finish(&mut self.outputs, appended, *append, *role, &self.context.publisher, older)
    }
}
