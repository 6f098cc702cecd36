//! What a load reads from its table's receipts before its first row, and adds to them at the commit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::log::{Effect, NewLoad};
use super::marks::Marks;
use super::superseded::ReplayCheck;
use super::taken::TakenLists;
use super::target::LoadTarget;
use super::timeline::Timeline;
use super::unfinished;
use crate::batch::{Batch, Column, Rejects, code};
use crate::database::Change;
use crate::database::receipts::Kind;
use crate::diagnostic::Result;

pub struct Books {
    target: Arc<LoadTarget>,
    effect: Effect,
    /// This is set in a replay.
    pub check: Option<ReplayCheck>,
    marks: Option<Marks>,
    /// This is set for a history that has receipts.
    timeline: Option<Timeline>,
    /// What the table took of the inputs that are now passed over.
    earlier: TakenLists,
    /// What it takes in this run, if a retry would need to know.
    taken: TakenLists,
    /// Whether a retry passes the input over, and must still give the right rows to later stages.
    passes_rows_on: bool,
    /// Whether this run has given the table a row.
    has_filled: bool,
    /// The database that commits last, if a retry that is to fill that one would add rows to this table again.
    last_database: Option<String>,
}

impl Books {
    /// `columns` are the names of the loaded columns.
    pub fn open(target: &Arc<LoadTarget>, effect: &Effect, columns: &[String]) -> Result<Books> {
        let context = &target.context;
        let is_replay = context.adds_to_earlier_run();
        let check = target
            .receipts(|receipts| is_replay.then(|| ReplayCheck::new(target, receipts, effect, columns)).transpose())?;
        let takes_rows_once = match effect {
            Effect::Upsert(_) => target.has_ledger.load(Relaxed),
            _ => *effect == Effect::Append || is_replay,
        };
        let passes_rows_on = takes_rows_once && !is_replay && context.read_ports[0];
        let last_database = target.database.last_database().filter(|_| takes_rows_once);
        let already = &target.unfinished()?.taken;
        let lists_taken = passes_rows_on || last_database.is_some();
        Ok(Books {
            target: target.clone(),
            effect: effect.clone(),
            check,
            timeline: target.receipts(|receipts| target.keeps_history.then(|| Timeline::read(receipts)).transpose())?,
            marks: effect.columns(columns).map(|positions| Marks::new(target, positions)),
            earlier: if passes_rows_on { TakenLists::read_kept(target)? } else { TakenLists::default() },
            taken: if lists_taken { TakenLists::start(target, already) } else { TakenLists::default() },
            passes_rows_on,
            has_filled: false,
            last_database: last_database.map(|last| last.address.journal_name()),
        })
    }

    /// Returns the rows of a batch that are to be inserted. The table has the others already, except for those that it
    /// did not take from an input that is now passed over, which are rejected again.
    pub fn new_rows(&self, batch: &Batch, columns: &[Arc<Column>], rejects: &mut Rejects) -> Result<Vec<u32>> {
        let LoadTarget { context, name, .. } = &*self.target;
        let resumed = &self.target.unfinished()?.taken;
        if !context.holds_back_any() && resumed.0.is_empty() {
            return Ok(batch.rows.clone());
        }
        Ok(Batch::rows_where(&batch.rows, |row| {
            if context.admits(batch, row) {
                return resumed.has(batch, columns, row) != Some(true);
            }
            if self.earlier.has(batch, columns, row) == Some(false) {
                let message = format!("{name} did not take the row when this input was first loaded");
                rejects.add(row, code::DATABASE_REFUSED, "", b"", &message);
            }
            false
        }))
    }

    /// Marks the changes that are older than a run which the table has had.
    pub fn note_later_runs(&self, batch: &Batch, changes: &mut [Change]) {
        if let Some(timeline) = &self.timeline {
            timeline.note_later_runs(batch, changes, self.check.as_ref().map(|check| &check.comparison));
        }
    }

    /// Notes that the load replaces the scopes of `rows`.
    pub fn note_replaced(&mut self, batch: &Batch, columns: &[Arc<Column>], rows: &[u32]) -> Result {
        self.marks.as_mut().map_or(Ok(()), |marks| marks.add(&self.target, batch, columns, rows))
    }

    /// Notes what became of a batch, of whose rows the table has `stored`.
    pub fn note_stored(&mut self, batch: &Batch, columns: &[Arc<Column>], stored: &[u32]) -> Result {
        self.has_filled = self.has_filled || stored.iter().any(|&row| self.target.context.admits(batch, row));
        if !self.taken.0.is_empty() {
            self.taken.note(batch, columns, stored);
        }
        let Some(marks) = self.marks.as_mut().filter(|_| matches!(self.effect, Effect::Upsert(_))) else {
            return Ok(());
        };
        let upserted = Batch::rows_where(stored, |row| self.target.context.admits(batch, row));
        marks.add(&self.target, batch, columns, &upserted)
    }

    /// Has the receipts written at the commit, when the run's rejects are known.
    pub fn close(self) -> Result {
        let Books { target, effect, check, marks, timeline, taken, passes_rows_on, has_filled, last_database, .. } =
            self;
        let load = NewLoad { effect, marks, comparison: check.map(|check| check.comparison) };
        let database = target.database.clone();
        let follows_another = database.follows_another();
        database.at_commit(target.table, move |receipts| {
            load.write(&target, receipts)?;
            timeline.map_or(Ok(()), |timeline| timeline.write(&target, receipts))?;
            if has_filled {
                receipts.delete(&Kind::Filled.all())?;
                receipts.insert(Kind::Filled, [(String::new(), String::new())])?;
            }
            target.unfinished.get().into_iter().flatten().try_for_each(|earlier| earlier.clear(receipts))?;
            if passes_rows_on {
                taken.keep(&target, receipts)?;
            }
            if let Some(last_database) = &last_database {
                unfinished::write(&target, receipts, &taken, last_database)?;
            }
            let finished = follows_another.then(|| (target.context.provenance.run.id.clone(), String::new()));
            receipts.insert(Kind::Finished, finished)
        })
    }
}
