//! Tells whether a run of a history is late, which is that the table has had a run with a later time.
//!
//! A column that is not tracked is overwritten in place, so the versions do not show when it last changed. A late run
//! must therefore leave such columns alone, and so must a replay of its rejects.

use super::log::Comparison;
use super::target::LoadTarget;
use crate::batch::Batch;
use crate::database::Change;
use crate::database::receipts::{Kind, Receipts};
use crate::diagnostic::Result;

pub struct Timeline {
    /// The latest time of any earlier run.
    latest: Option<i64>,
    /// The numbers of the late runs that may still have open rejects.
    late_runs: Vec<u64>,
}

impl Timeline {
    pub fn read(receipts: &mut Receipts<'_>) -> Result<Timeline> {
        Ok(Timeline {
            latest: receipts.select(&receipts.current(Kind::Time))?.last().map(|entry| entry.parse()).transpose()?,
            late_runs: receipts.select(&Kind::Late.all())?.iter().map(|entry| entry.number).collect(),
        })
    }

    /// Gives the later time to the changes of a late run. A replay has a `comparison`, and its other rows are checked
    /// key by key.
    pub fn note_later_runs(&self, batch: &Batch, changes: &mut [Change], comparison: Option<&Comparison>) {
        for row in batch.rows.iter().map(|&row| row as usize) {
            let file = batch.record(row).file as usize;
            if comparison.is_none_or(|comparison| self.late_runs.contains(&comparison.night_of(file))) {
                changes[row].later_run = self.latest.filter(|&latest| latest > changes[row].time);
            }
        }
    }

    pub fn write(&self, target: &LoadTarget, receipts: &mut Receipts<'_>) -> Result {
        let context = &target.context;
        let replayed = target.files().filter(|(_, file)| file.excerpt.is_some());
        let time = replayed.map(|(_, file)| context.time_of(file)).max().unwrap_or(context.provenance.now);
        if self.latest <= Some(time) {
            receipts.delete(&Kind::Time.all())?;
            receipts.insert(Kind::Time, [(String::new(), time.to_string())])
        } else if context.adds_to_earlier_run() {
            Ok(())
        } else {
            receipts.insert(Kind::Late, [(String::new(), String::new())])
        }
    }
}
