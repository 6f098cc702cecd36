//! Runs a join. The second link is read first, and is shuffled by key.
//!
//! If one table of it fits in memory, the first link's rows stream past that table. Otherwise they are shuffled too,
//! and each partition is matched by itself. Both ways give the same rows in the same order.

use std::sync::Arc;

use super::plan::{JoinPlan, UNMATCHED};
use super::rows::{Joiner, batch_pairs};
use super::table::{MatchTable, Overflow};
use crate::batch::Batch;
use crate::diagnostic::Result;
use crate::operator::{Emitter, Fate, NextInput, Operator, RejectedMatches, RowOperator, ShuffledInput, StageContext};
use crate::store::{Reservation, Shuffle};

const SECOND_PORT: usize = 0;
/// One table of the second link may fill the budget divided by this.
const BUDGET_DIVISOR: usize = 2;
/// A table finds its lists by offsets of 32 bits.
const MAX_TABLE_BYTES: usize = u32::MAX as usize;
/// About how much memory the pairs that wait with one worker take, for each match that a row has.
const BYTES_PER_MATCH: usize = 8 << 20;

pub struct JoinOperator {
    context: StageContext,
    joiner: Arc<Joiner>,
    second: ShuffledInput,
    /// This is set once the second link has ended.
    method: Option<Method>,
    reservation: Reservation,
}

enum Method {
    OneTable(Arc<Prober>),
    ByPartition { first: Box<ShuffledInput> },
}

impl JoinOperator {
    pub fn start(plan: JoinPlan, context: StageContext) -> Result<JoinOperator> {
        context.refuse_empty_files(&plan.second.sources, "would match nothing with it")?;
        let plan = Arc::new(plan);
        let shows_second = plan.how.keeps_second() || (plan.how.pairs_rows() && context.read_ports[UNMATCHED]);
        let codec = if shows_second { context.codec(plan.second.types.clone()) } else { context.codec_of_origins() };
        let overflow = Overflow::new(&context.store);
        let is_replay = context.adds_to_earlier_run();
        let batch_pairs = batch_pairs(&plan, context.store.budget);
        let JoinPlan { how, first, second, .. } = &*plan;
        let rejected_first =
            RejectedMatches::new(how.matching(), &first.key_fields, second.key_names(), true, &context);
        let rejected_second =
            RejectedMatches::new(how.matching(), &second.key_fields, first.key_names(), false, &context);
        let joiner = Arc::new(Joiner {
            plan: plan.clone(),
            overflow,
            rejected_first,
            rejected_second,
            shows_second,
            is_replay,
            batch_pairs,
        });
        let second = ShuffledInput::new(&context, codec, move |batch| plan.second.entries(batch));
        Ok(JoinOperator { joiner, second, method: None, reservation: context.store.reserve(BUDGET_DIVISOR), context })
    }

    /// Returns the method, which is chosen when this is first called.
    fn take_method(&mut self) -> Result<Method> {
        if let Some(method) = self.method.take() {
            return Ok(method);
        }
        let Joiner { plan, overflow, .. } = &*self.joiner;
        let second = self.second.flush()?;
        let bytes = second.table_bytes().iter().sum();
        if bytes <= MAX_TABLE_BYTES && self.reservation.try_resize(bytes) {
            let table = MatchTable::build(second, 0..Shuffle::PARTITIONS, plan.how.pairs_rows(), overflow)?;
            return Ok(Method::OneTable(Arc::new(Prober { table, joiner: self.joiner.clone() })));
        }
        let plan = plan.clone();
        let codec = self.context.codec(plan.first.types.clone());
        let first = ShuffledInput::new(&self.context, codec, move |batch| plan.first.entries(batch));
        Ok(Method::ByPartition { first: Box::new(first) })
    }

    /// Whether workers may make the pairs. Each holds all those of a batch, so the lists must be short for the budget.
    fn has_short_lists(&self) -> bool {
        let most_matches = (self.context.store.budget / BYTES_PER_MATCH / self.context.workers.count().max(1)).max(1);
        self.joiner.overflow.is_empty() && self.joiner.overflow.longest_list() <= most_matches
    }

    fn join_by_partition(&mut self, mut first: ShuffledInput, out: &mut dyn Emitter) -> Result {
        let joiner = &self.joiner;
        let pairs_rows = joiner.plan.how.pairs_rows();
        let second = self.second.flush()?;
        let shuffled_first = first.flush()?;
        self.context.for_each_partition(&[second], |partition| {
            let table = MatchTable::build(second, partition..partition + 1, pairs_rows, &joiner.overflow)?;
            shuffled_first.answer(partition, |entries| table.lists_for(entries))?;
            if pairs_rows { second.answer(partition, |entries| table.match_marks(entries)) } else { Ok(()) }
        })?;
        if self.has_short_lists() {
            first.drain(out, |batch, lists, out| joiner.send_first(batch, &lists, out))
        } else {
            first.drain_on_this_thread(|batch, lists| joiner.send_first(batch, &lists, out))
        }
    }
}

impl Operator for JoinOperator {
    /// The rejects of the first link are needed only at the end, so its rows do not wait for them.
    fn next_input(&self, first_open: usize) -> NextInput {
        let of_second = self.context.losses.iter().filter(|loss| !loss.is_of_input).count();
        if first_open <= of_second { NextInput::Port(first_open) } else { NextInput::Any }
    }

    fn note_stopped(&mut self, _: usize, batch: &Batch) {
        self.joiner.rejected_second.add_stopped(&self.joiner.plan.second.keys.columns(batch), &batch.rows);
    }

    fn push(&mut self, port: usize, batch: Batch, out: &mut dyn Emitter) -> Result {
        if port == SECOND_PORT {
            if !self.joiner.plan.how.pairs_rows() {
                out.settle(Fate::Consumed, &batch, &batch.rows)?;
            }
            return self.second.push(batch);
        }
        if port <= self.context.losses.len() {
            self.joiner.rejected_first.add_rejects(port - 1, &batch);
            self.joiner.rejected_second.add_rejects(port - 1, &batch);
            return Ok(());
        }
        let method = self.take_method()?;
        match self.method.insert(method) {
            Method::OneTable(prober) => prober.apply(batch, out),
            Method::ByPartition { first } => first.push(batch),
        }
    }

    fn as_row_operator(&self) -> Option<Arc<dyn RowOperator>> {
        match &self.method {
            Some(Method::OneTable(prober)) if self.has_short_lists() => Some(prober.clone()),
            _ => None,
        }
    }

    /// The second link's rows come last, wherever they stand in their source.
    fn is_streaming(&self) -> bool {
        matches!(self.method, Some(Method::OneTable(_))) && !self.joiner.shows_second
    }

    fn finish(&mut self, out: &mut dyn Emitter) -> Result {
        let pairs_rows = self.joiner.plan.how.pairs_rows();
        match self.take_method()? {
            Method::ByPartition { first } => self.join_by_partition(*first, out)?,
            Method::OneTable(prober) if pairs_rows => {
                let second = self.second.flush()?;
                let mark = |partition| second.answer(partition, |entries| prober.table.match_marks(entries));
                self.context.for_each_partition(&[], mark)?;
            }
            Method::OneTable(_) => {}
        }
        self.reservation.resize(0);
        if !pairs_rows {
            return Ok(());
        }
        self.second.drain(out, |batch, marks, out| self.joiner.send_second(batch, &marks, out))
    }
}

/// Joins rows of the first link to one table of the second.
struct Prober {
    table: MatchTable,
    joiner: Arc<Joiner>,
}

impl RowOperator for Prober {
    fn apply(&self, batch: Batch, out: &mut dyn Emitter) -> Result {
        let lists = self.table.lists_for(&self.joiner.plan.first.entries(&batch));
        self.joiner.send_first(batch, &lists, out)
    }
}
