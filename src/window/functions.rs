//! The window functions. Each is given the values of a partition in order, and holds few of them or none.

use std::collections::VecDeque;
use std::sync::Arc;

use super::SortedTotal;
use super::results::Results;
use crate::batch::{Batch, Column, OwnedValue, Value};
use crate::diagnostic::{Result, RunError};
use crate::expr::{Accumulator, Aggregate, Shift, WindowCall, WindowFrame, WindowFunction};
use crate::store::Store;

/// Where a row stands towards the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    /// The two are peers: the window's order does not tell them apart.
    None,
    NewPeers,
    NewPartition,
}

/// One call of a window function, at work.
pub struct Evaluator {
    pub call: Arc<WindowCall>,
    pub results: Results,
    /// How many rows the partition has had, and how many of those are peers of the last.
    rows: u64,
    peers: u64,
    /// How many groups of peers have ended in the partition.
    peer_groups: u64,
    total: Accumulator,
    sorted: Option<SortedTotal>,
    /// The last few values, for `lag` and for a frame that slides. One that a FILTER leaves out is `None`.
    recent: VecDeque<Option<OwnedValue>>,
}

impl Evaluator {
    pub fn new(call: Arc<WindowCall>, store: &Arc<Store>) -> Evaluator {
        let is_sorted = matches!(&call.function, WindowFunction::Total(total, _) if total.needs_sorted_values());
        Evaluator {
            results: Results::new(call.kind, store),
            call,
            rows: 0,
            peers: 0,
            peer_groups: 0,
            total: Accumulator::default(),
            sorted: is_sorted.then(|| SortedTotal::new(store)),
            recent: VecDeque::new(),
        }
    }

    /// Takes some rows that are all peers. Those among them that are `contributing` have their values in `values`.
    #[inline]
    pub fn add_peers(
        &mut self,
        mut boundary: Boundary,
        rows: &[u32],
        mut contributing: &[u32],
        values: &Column,
    ) -> Result {
        let is_plain_total = matches!(self.call.function, WindowFunction::Total(_, WindowFrame::Whole));
        if is_plain_total && self.sorted.is_none() {
            self.cross(boundary)?;
            self.rows += rows.len() as u64;
            self.peers += rows.len() as u64;
            if let WindowFunction::Total(aggregate, _) = &self.call.function {
                aggregate.add_rows(&mut self.total, values, contributing);
            }
            return Ok(());
        }
        for &row in rows {
            let value = Batch::skip_to(&mut contributing, row).then(|| values.get(row as usize));
            self.add(std::mem::replace(&mut boundary, Boundary::None), value)?;
        }
        Ok(())
    }

    #[inline]
    fn cross(&mut self, boundary: Boundary) -> Result {
        match boundary {
            Boundary::None => Ok(()),
            Boundary::NewPeers => self.end_peers(),
            Boundary::NewPartition => self.end_partition(),
        }
    }

    /// Takes the next row's value, which is `None` if it has none to give.
    #[inline]
    pub fn add(&mut self, boundary: Boundary, value: Option<Value<'_>>) -> Result {
        self.cross(boundary)?;
        self.rows += 1;
        self.peers += 1;
        let Evaluator { call, results, recent, total, sorted, .. } = self;
        match &call.function {
            WindowFunction::RowNumber => results.push(Value::Int(self.rows as i64), 1),
            WindowFunction::Rank | WindowFunction::DenseRank => Ok(()),
            WindowFunction::Lag(Shift { distance, default, .. }) => {
                recent.push_back(value.map(owned));
                let earlier = if recent.len() > *distance { recent.pop_front().flatten() } else { None };
                results.push(earlier.as_ref().unwrap_or(default).get(), 1)
            }
            // A value is the result of the row that stands `distance` before it.
            WindowFunction::Lead(Shift { distance, .. }) => {
                results.push(value.unwrap_or(Value::Null), (self.rows > *distance as u64).into())
            }
            WindowFunction::Total(aggregate, frame) => {
                match (frame, sorted, value) {
                    (WindowFrame::Rows { preceding: Some(_), .. }, ..) => recent.push_back(value.map(owned)),
                    (_, Some(sorted), Some(value)) => sorted.add(value)?,
                    (_, None, Some(value)) => aggregate.add(total, value),
                    (_, _, None) => {}
                }
                match *frame {
                    WindowFrame::Rows { following, .. } if self.rows > following as u64 => self.push_frame(following),
                    _ => Ok(()),
                }
            }
        }
    }

    /// Gives its result to a row whose frame of ROWS ends at the last value, which is `behind` rows after it.
    fn push_frame(&mut self, behind: usize) -> Result {
        if let WindowFunction::Total(aggregate, WindowFrame::Rows { preceding: Some(preceding), .. }) =
            &self.call.function
        {
            self.recent.drain(..self.recent.len().saturating_sub(preceding + 1 + behind));
            self.total = total_of(aggregate, self.recent.iter().flatten());
        }
        self.push_total(1)
    }

    fn push_total(&mut self, rows: u64) -> Result {
        let WindowFunction::Total(aggregate, _) = &self.call.function else { return Ok(()) };
        let failed = |error| RunError::new(format!("cannot compute {}: {error}", self.call.text));
        self.results.push(aggregate.result(&self.total).map_err(failed)?, rows)
    }

    fn end_peers(&mut self) -> Result {
        let peers = std::mem::take(&mut self.peers);
        self.peer_groups += 1;
        match self.call.function {
            WindowFunction::Rank => self.results.push(Value::Int((self.rows - peers + 1) as i64), peers),
            WindowFunction::DenseRank => self.results.push(Value::Int(self.peer_groups as i64), peers),
            WindowFunction::Total(_, WindowFrame::ThroughPeers) => self.push_total(peers),
            _ => Ok(()),
        }
    }

    /// Gives their results to all rows that have none yet.
    pub fn end_partition(&mut self) -> Result {
        self.end_peers()?;
        let rows = std::mem::take(&mut self.rows);
        match &self.call.function {
            WindowFunction::Lead(Shift { distance, default, .. }) => {
                self.results.push(default.get(), rows.min(*distance as u64))?;
            }
            WindowFunction::Total(aggregate, WindowFrame::Whole) => {
                if let Some(sorted) = &mut self.sorted {
                    self.total = sorted.finish(aggregate)?;
                }
                self.push_total(rows)?;
            }
            &WindowFunction::Total(_, WindowFrame::Rows { following, .. }) => {
                (0..rows.min(following as u64)).rev().try_for_each(|behind| self.push_frame(behind as usize))?;
            }
            _ => {}
        }
        self.peer_groups = 0;
        self.total = Accumulator::default();
        self.recent.clear();
        Ok(())
    }
}

fn owned(value: Value<'_>) -> OwnedValue {
    let mut owned = OwnedValue::Null;
    owned.set(value);
    owned
}

fn total_of<'a>(aggregate: &Aggregate, values: impl Iterator<Item = &'a OwnedValue>) -> Accumulator {
    let mut total = Accumulator::default();
    values.for_each(|value| aggregate.add(&mut total, value.get()));
    total
}
