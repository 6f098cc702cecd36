//! Divides the rows of a batch among their files and encodes them, which any thread or shard can do.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use ahash::AHashMap;

use super::run::SinkPlan;
use crate::batch::{Batch, Column, Rejects, Type, code, varint};
use crate::diagnostic::Result;
use crate::format::Resumed;
use crate::io::OutputRole;
use crate::operator::{self, BatchEncoder, Encoded, StageContext};
use crate::store::{KeyTable, identity_keys};

/// A file, and the rows of a batch that go there.
type Route = (PathBuf, Vec<u32>);

#[derive(Clone)]
pub struct FileEncoder {
    pub plan: Arc<SinkPlan>,
    pub context: StageContext,
    /// The first entry says how new files are written. Each of the others continues older files of one style and column
    /// order.
    pub arrangements: Vec<Arc<Resumed>>,
    /// The position of each older file's arrangement.
    arrangement_of: AHashMap<PathBuf, usize>,
}

impl FileEncoder {
    pub fn new(plan: Arc<SinkPlan>, context: StageContext) -> FileEncoder {
        let order = (0..plan.sources.len()).map(Some).collect();
        let arrangements = vec![Arc::new(Resumed { encoder: plan.encoder.clone(), order, style: String::new() })];
        FileEncoder { plan, context, arrangements, arrangement_of: AHashMap::new() }
    }

    /// Has the rows for `path` continue an older file, and returns the position of its arrangement.
    pub fn resume(&mut self, path: PathBuf, older: Resumed) -> usize {
        let known = self.arrangements.iter().position(|known| known.order == older.order && known.style == older.style);
        let position = known.unwrap_or_else(|| {
            self.arrangements.push(Arc::new(older));
            self.arrangements.len() - 1
        });
        self.arrangement_of.insert(path, position);
        position
    }

    /// Returns the files that get rows of a batch.
    pub fn paths(&self, batch: &Batch) -> Vec<PathBuf> {
        let mut routes = self.route(batch, &mut Rejects::new(""));
        self.pass_over(batch, &mut routes);
        routes.into_iter().map(|(path, _)| path).collect()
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

impl BatchEncoder for FileEncoder {
    /// Gives a block for each file: its path, the number of rows, and their bytes.
    fn encode(&self, batch: &Batch) -> Result<Encoded> {
        let mut rejects = Rejects::new(&self.context.name);
        let mut encoded = Encoded { blocks: Vec::new(), rows: Vec::new(), passed_over: Vec::new(), rejected: None };
        let mut routes = self.route(batch, &mut rejects);
        encoded.passed_over = self.pass_over(batch, &mut routes);
        let columns: Vec<Arc<Column>> = self.plan.sources.iter().map(|&column| batch.column(column)).collect();
        for (index, arrangement) in self.arrangements.iter().enumerate() {
            let is_matching = |(path, _): &&Route| self.arrangement_of.get(path).copied().unwrap_or(0) == index;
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
}
