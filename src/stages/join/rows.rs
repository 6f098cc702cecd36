//! Makes the rows of a join, once it is known what each row of either link matches.

use std::sync::Arc;

use super::plan::{JOINED, JoinPlan, Side, UNMATCHED};
use super::table::{Item, Overflow};
use crate::batch::{Batch, Column, Extent, Text};
use crate::diagnostic::Result;
use crate::operator::{Emitter, Fate, RejectedMatches};
use crate::store::decode_columns;

/// The bounds on how many rows fill one batch of pairs.
const MIN_PAIRS: usize = 1024;
const MAX_PAIRS: usize = 4 * Batch::MAX_NEW_ROWS;
/// Later stages hold some dozens of batches, so one may take only the budget divided by this.
const BUDGET_DIVISOR: usize = 64;
/// The most that a value takes in its column.
const VALUE_BYTES: usize = 16;

pub struct Joiner {
    pub plan: Arc<JoinPlan>,
    pub overflow: Overflow,
    /// The keys that were rejected on their way to each link.
    pub rejected_first: RejectedMatches,
    pub rejected_second: RejectedMatches,
    /// Whether any stage will see the columns of the second link's rows that have no match.
    pub shows_second: bool,
    /// Whether the first link may have only some of its rows, so that a lack of a match shows nothing.
    pub is_replay: bool,
    /// How many rows fill one batch of pairs.
    pub batch_pairs: usize,
}

/// Rows of the first link, each with the place in `data` of the values that it takes from the second.
struct Pairs<'a> {
    plan: &'a JoinPlan,
    first: &'a Batch,
    data: &'a Arc<Vec<u8>>,
    rows: Vec<u32>,
    taken: Vec<Extent>,
}

/// Returns how many pairs a batch may have within a memory `budget`.
pub fn batch_pairs(plan: &JoinPlan, budget: usize) -> usize {
    let row_bytes = VALUE_BYTES * (plan.first.types.len() + plan.taken_types.len()).max(1);
    (budget / BUDGET_DIVISOR / row_bytes).clamp(MIN_PAIRS, MAX_PAIRS)
}

impl Joiner {
    /// Rejects the rows of one link whose results depend on the `rejected` rows of the other, and returns the rest. A row
    /// has a match if its text in `matches` is not empty.
    fn without_doubtful(
        &self,
        side: &Side,
        batch: Batch,
        matches: &Text,
        rejected: &RejectedMatches,
        out: &mut dyn Emitter,
    ) -> Result<Batch> {
        if rejected.is_empty() {
            return Ok(batch);
        }
        let keys = side.keys.columns(&batch);
        let mut doubts = rejected.doubts(&keys, &Column::rows_without_null(&keys, &batch.rows))?;
        let mut rows = batch.rows.clone();
        rows.retain(|&row| !doubts.rejects_row(row, !matches.extents[row as usize].is_empty()));
        if self.plan.how.pairs_rows() {
            out.reject_from(&side.alone.apply(batch.clone()), doubts.rejects)?;
        } else {
            out.reject_from(&batch, doubts.rejects)?;
        }
        Ok(Batch { rows, ..batch })
    }

    /// Sends rows of the first link, which have matched the `lists` of a [table](super::table).
    pub fn send_first(&self, batch: Batch, lists: &Text, out: &mut dyn Emitter) -> Result {
        let JoinPlan { how, first, .. } = &*self.plan;
        let batch = self.without_doubtful(first, batch, lists, &self.rejected_second, out)?;
        let unmatched = Batch::rows_where(&batch.rows, |row| lists.extents[row as usize].is_empty());
        if !how.pairs_rows() {
            let matched = Batch::rows_except(&batch.rows, &unmatched);
            let [joined, left_out] = if how.keeps_first() { [unmatched, matched] } else { [matched, unmatched] };
            out.send(UNMATCHED, batch.select(left_out))?;
            return out.send(JOINED, batch.select(joined));
        }
        let mut batch = first.alone.apply(batch);
        if !how.keeps_first() {
            out.send(UNMATCHED, batch.select(unmatched))?;
        }
        batch.columns.truncate(first.types.len());
        let mut pairs = Pairs::new(&self.plan, &batch, &lists.data);
        for &row in &batch.rows {
            self.add_pairs(row, lists.extents[row as usize], &mut pairs, out)?;
        }
        pairs.send(out)
    }

    /// Pairs a row with each row in the list that stands at `list` in the data of `pairs`.
    fn add_pairs(&self, row: u32, list: Extent, pairs: &mut Pairs<'_>, out: &mut dyn Emitter) -> Result {
        if list.is_empty() && self.plan.how.keeps_first() {
            // An empty extent decodes as nulls.
            pairs.push(row, list);
        }
        let mut items = &pairs.data[list.range()];
        while !items.is_empty() {
            match Item::take(&mut items) {
                Item::Row(values) => {
                    let end = list.end as usize - items.len();
                    pairs.push(row, Extent::new(end - values.len(), end));
                }
                Item::More { mut offset, pieces } => {
                    pairs.send(out)?;
                    for _ in 0..pieces {
                        let piece = Arc::new(self.overflow.next_piece(&mut offset)?);
                        let mut more = Pairs::new(&self.plan, pairs.first, &piece);
                        self.add_pairs(row, Extent::new(0, piece.len()), &mut more, out)?;
                        more.send(out)?;
                    }
                }
            }
        }
        if pairs.rows.len() >= self.batch_pairs { pairs.send(out) } else { Ok(()) }
    }

    /// Sends the second link's rows whose `marks` are empty. The others have served their purpose.
    pub fn send_second(&self, batch: Batch, marks: &Text, out: &mut dyn Emitter) -> Result {
        let unmatched = Batch::rows_where(&batch.rows, |row| marks.extents[row as usize].is_empty());
        out.settle(Fate::Consumed, &batch, &Batch::rows_except(&batch.rows, &unmatched))?;
        let mut batch = Batch { rows: unmatched, ..batch };
        if self.is_replay {
            let is_replayed = |row: u32| batch.file(row as usize).is_some_and(|file| file.excerpt.is_some());
            let replayed = Batch::rows_where(&batch.rows, is_replayed);
            out.settle(Fate::Dropped, &batch, &Batch::rows_except(&batch.rows, &replayed))?;
            batch.rows = replayed;
        }
        let batch = self.without_doubtful(&self.plan.second, batch, marks, &self.rejected_first, out)?;
        let port = if self.plan.how.keeps_second() { JOINED } else { UNMATCHED };
        out.send(port, if self.shows_second { self.plan.second.alone.apply(batch) } else { batch })
    }
}

impl<'a> Pairs<'a> {
    fn new(plan: &'a JoinPlan, first: &'a Batch, data: &'a Arc<Vec<u8>>) -> Pairs<'a> {
        Pairs { plan, first, data, rows: Vec::new(), taken: Vec::new() }
    }

    #[inline]
    fn push(&mut self, row: u32, taken: Extent) {
        self.rows.push(row);
        self.taken.push(taken);
    }

    fn send(&mut self, out: &mut dyn Emitter) -> Result {
        let mut joined = self.first.take(&std::mem::take(&mut self.rows));
        joined.columns.extend(decode_columns(&self.plan.taken_types, self.data, std::mem::take(&mut self.taken)));
        out.send(JOINED, joined)
    }
}
