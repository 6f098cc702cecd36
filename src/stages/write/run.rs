//! Sends each row to its file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashMap;

use super::append::{self, Arrangement};
use crate::batch::{Batch, Column, ColumnRef, Rejects, Type, code};
use crate::diagnostic::{Failure, Outcome};
use crate::format::table::Table;
use crate::format::template::Template;
use crate::stage::{Count, Out, Setup, Stage};
use crate::store::{ABSENT, KeyTable, OutputId, Outputs, Role, identity_keys};

pub struct Plan {
    pub template: Template,
    pub placeholders: Vec<ColumnRef>,
    /// The input's column for each of the table's.
    pub sources: Vec<ColumnRef>,
    pub table: Table,
    pub header: bool,
    pub append: bool,
    pub line_end_stated: bool,
    pub role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Destination {
    output: OutputId,
    arrangement: usize,
}

pub struct Writing {
    plan: Plan,
    setup: Setup,
    outputs: Outputs,
    /// The table as the job gives it, and as older files have it.
    arrangements: Vec<Arrangement>,
    /// The placeholders' values that have a file, and those files.
    values: KeyTable,
    destinations: Vec<Destination>,
    by_path: AHashMap<PathBuf, Destination>,
}

impl Writing {
    pub fn start(plan: Plan, setup: Setup) -> Outcome<Writing> {
        let (arrangements, outputs) = (vec![Arrangement::of(&plan.table)], setup.outputs());
        let (values, destinations, by_path) = Default::default();
        let mut writing = Writing { plan, setup, outputs, arrangements, values, destinations, by_path };
        if let Some(path) = writing.plan.template.fixed() {
            let only = writing.open(&path)?;
            writing.destinations.push(only);
        }
        Ok(writing)
    }

    fn open(&mut self, path: &Path) -> Outcome<Destination> {
        if let Some(&known) = self.by_path.get(path) {
            return Ok(known);
        }
        let output = self.outputs.open(path, self.plan.role)?;
        let older = if self.plan.append && self.setup.publisher.replaces(self.plan.role) {
            append::resume(path, &self.plan, &mut self.outputs, output)?
        } else {
            None
        };
        let arrangement = match older {
            Some(older) => self.arrangements.iter().position(|known| known.is_like(&older)).unwrap_or_else(|| {
                self.arrangements.push(older);
                self.arrangements.len() - 1
            }),
            None => {
                self.outputs.put(output, &self.plan.table.top(self.plan.header).map_err(Failure::new)?).map(|()| 0)?
            }
        };
        self.by_path.insert(path.to_owned(), Destination { output, arrangement });
        Ok(Destination { output, arrangement })
    }

    /// The rows whose values make a path, each with its file.
    fn route(&mut self, batch: &Batch, rejects: &mut Rejects<'_>) -> Outcome<(Vec<u32>, Vec<Destination>)> {
        let parts: Vec<Arc<Column>> =
            self.plan.placeholders.iter().map(|&column| batch.column(column).widen(Type::Text, &batch.rows)).collect();
        let keys = identity_keys(&parts, batch.positions(), &batch.rows);
        let (mut rows, mut destinations) = (Vec::new(), Vec::new());
        for (&row, mut id) in batch.rows.iter().zip(self.values.find(&keys, &batch.rows)) {
            if id == ABSENT {
                id = self.values.find(&keys, &[row])[0];
            }
            if id == ABSENT {
                let values: Vec<Vec<u8>> = parts.iter().map(|part| part.plain(row as usize)).collect();
                match self.plan.template.fill(&values) {
                    Ok(path) => {
                        let destination = self.open(&path)?;
                        self.destinations.push(destination);
                        id = self.values.intern(&keys, &[row])[0];
                    }
                    Err(bad) => {
                        let name = &self.plan.template.placeholders[bad.placeholder];
                        rejects.add(row, code::BAD_FILE_NAME, name, &values[bad.placeholder], &bad.message);
                        continue;
                    }
                }
            }
            rows.push(row);
            destinations.push(self.destinations[id as usize]);
        }
        Ok((rows, destinations))
    }
}

impl Stage for Writing {
    fn push(&mut self, _: usize, batch: Batch, out: &mut dyn Out) -> Outcome {
        let name = self.setup.name.clone();
        let mut rejects = Rejects::new(&name);
        let routed = if self.plan.placeholders.is_empty() { None } else { Some(self.route(&batch, &mut rejects)?) };
        let mut runs: Vec<(Destination, &[u32])> = Vec::new();
        match &routed {
            None => runs.push((self.destinations[0], &batch.rows)),
            Some((rows, destinations)) => {
                let mut rows = &rows[..];
                runs.extend(
                    destinations.chunk_by(|a, b| a == b).filter_map(|run| Some((run[0], rows.split_off(..run.len())?))),
                );
            }
        }
        let columns: Vec<Arc<Column>> = self.plan.sources.iter().map(|&column| batch.column(column)).collect();
        for (index, arrangement) in self.arrangements.iter().enumerate() {
            let arranged = arrangement.arrange(&columns, batch.positions());
            let own: Vec<&(Destination, &[u32])> =
                runs.iter().filter(|(destination, _)| destination.arrangement == index).collect();
            let lines = arrangement.table.rows(
                &arranged,
                &own.iter().map(|(_, rows)| *rows).collect::<Vec<_>>().concat(),
                &mut rejects,
            );
            for &(destination, rows) in own {
                let rows = rejects.survivors(rows);
                out.count(Count::Written, rows.len() as u64);
                self.outputs.write(destination.output, |buffer| {
                    lines.write(&rows, buffer);
                    rows.len() as u64
                })?;
            }
        }
        out.reject_from(&batch, rejects)
    }

    fn end(&mut self, _: &mut dyn Out) -> Outcome {
        self.outputs.finish()
    }
}
