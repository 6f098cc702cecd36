//! Lets a stage repeat the rejects of an earlier pass, whose rows a gate further up now stops.
//!
//! The faulty record of a broken unit would otherwise lose its reason, since it never comes to the stage that found the
//! fault.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::batch::{Batch, RecordId};
use crate::diagnostic::Result;
use crate::job::PlannedStage;
use crate::operator::Units;
use crate::store::RowCodec;

pub struct EarlierRejects {
    stage: usize,
    units: Arc<Units>,
    codec: RowCodec,
    /// The records that the stage has not rejected yet in this pass.
    due: BTreeSet<RecordId>,
    /// Whether the stage's reject link is in source order, so that these rows cannot wait until its end.
    pub keeps_order: bool,
}

impl EarlierRejects {
    /// Returns `None` if the stage has nothing to repeat.
    pub fn new(index: usize, stage: &PlannedStage, units: &Arc<Units>, codec: &RowCodec) -> Option<EarlierRejects> {
        let port = stage.reject_port().filter(|&port| stage.may_miss_broken_units && stage.loses_by(port))?;
        let due = units.faulty_records(index);
        let keeps_order = stage.bound.ports[port].link.is_in_source_order();
        (!due.is_empty()).then(|| EarlierRejects {
            stage: index,
            units: units.clone(),
            codec: codec.clone(),
            due,
            keeps_order,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    /// Notes that the stage has rejected a record again by itself.
    pub fn note_rejected(&mut self, record: RecordId) {
        self.due.remove(&record);
    }

    /// Takes the rows of the next record that is due, unless it stands after `limit`.
    pub fn pop(&mut self, limit: Option<RecordId>) -> Result<Option<Batch>> {
        while let Some(record) = self.due.first().copied().filter(|&record| limit.is_none_or(|limit| record < limit)) {
            self.due.remove(&record);
            if let Some(rows) = self.units.refused(self.stage, record, &self.codec)? {
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }
}
