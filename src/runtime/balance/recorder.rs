//! Notes the records whose rows end in one stage.

use std::sync::Arc;

use super::Tally;
use crate::batch::Batch;
use crate::diagnostic::Result;
use crate::job::{Input, Plan, PlannedStage};
use crate::operator::{Fate, Link, merged_records};
use crate::store::{RecordSet, Reservation};

/// A stage whose rows are in source order never comes back to a page, so it holds only this fraction of the budget.
const ORDERED_DIVISOR: usize = 4096;
const UNORDERED_DIVISOR: usize = 8;

pub struct Recorder {
    /// The stage's position in the job file.
    stage: usize,
    /// Whether all batches of the stage have their records in the order of their lines.
    is_ordered: bool,
    /// For each fate, the records that the tally has not had yet.
    records: [RecordSet; Fate::ALL.len()],
    reservation: Reservation,
    tally: Arc<Tally>,
}

impl Recorder {
    pub fn new(plan: &Plan, stage: &PlannedStage, tally: &Arc<Tally>) -> Recorder {
        let port_of = |input: &Input| &plan.stages[input.stage].bound.ports[input.port];
        let mut ports = stage.inputs.iter().map(port_of).chain(&stage.bound.ports);
        // A pivoted row stands in the place of its first record, and its others may come from anywhere.
        let is_in_order = |link: &Link| link.is_in_source_order() && merged_records::position(&link.schema).is_none();
        // A replay sorts by the lines of the source, and its records are named by the lines of the reject file.
        let is_ordered =
            ports.all(|port| is_in_order(&port.link)) && plan.files.iter().all(|file| file.excerpt.is_none());
        Recorder {
            stage: stage.position,
            is_ordered,
            records: Default::default(),
            reservation: tally.reserve(if is_ordered { ORDERED_DIVISOR } else { UNORDERED_DIVISOR }),
            tally: tally.clone(),
        }
    }

    pub fn record(&mut self, fate: Fate, batch: &Batch, rows: &[u32]) -> Result {
        let records = &mut self.records[fate as usize];
        if self.is_ordered {
            records.insert_ordered_rows(batch, rows);
        } else {
            records.insert_rows(batch, rows);
        }
        if self.reservation.resize(self.records.iter().map(RecordSet::bytes).sum()) { Ok(()) } else { self.flush() }
    }

    /// Hands all that it holds to the tally.
    pub fn flush(&mut self) -> Result {
        self.reservation.resize(0);
        for (fate, records) in Fate::ALL.into_iter().zip(std::mem::take(&mut self.records)) {
            self.tally.add(self.stage, fate, &records)?;
        }
        Ok(())
    }
}
