//! Computes window functions, within the memory budget however large a partition is.
//!
//! Rows wait in a queue, and only the values that the functions need go on. Each window puts those values in its
//! order, which takes no sort if that is the order in which they come. A function takes them one by one, and gives its
//! results in the same order, as soon as it knows them. A batch leaves the queue once all its rows have their results,
//! and in parts if those are long.

mod functions;
mod pass;
mod results;
mod sorted_total;
mod waiting;

use std::sync::Arc;

use self::pass::Pass;
pub use self::pass::{Groups, group_of};
pub use self::sorted_total::SortedTotal;
use self::waiting::Waiting;
pub use self::waiting::Work;
use crate::diagnostic::Result;
use crate::expr::WindowCall;
use crate::store::{RowCodec, Store};

/// Some calls of window functions, none of which reads another's results.
pub struct Windows {
    /// One for each different window among the calls.
    passes: Vec<Pass>,
    waiting: Waiting,
}

impl Windows {
    /// The `codec` is for the waiting rows. Its types do not matter.
    pub fn new(calls: &[Arc<WindowCall>], groups: &Groups, store: &Arc<Store>, codec: RowCodec) -> Windows {
        let mut by_window: Vec<Vec<Arc<WindowCall>>> = Vec::new();
        for call in calls.iter().cloned() {
            match by_window.iter_mut().find(|calls| calls[0].window.is_same(&call.window)) {
                Some(calls) => calls.push(call),
                None => by_window.push(vec![call]),
            }
        }
        let passes = by_window.into_iter().map(|calls| Pass::new(calls, groups, store)).collect();
        Windows { passes, waiting: Waiting::new(store, codec) }
    }

    /// Takes rows. One that has been rejected, or for which a window's values cannot be computed, counts in no window.
    pub fn push(&mut self, mut work: Work) -> Result {
        let Work { batch, rejects } = &mut work;
        batch.rows = rejects.survivors(&batch.rows);
        let inputs: Vec<_> = self.passes.iter().map(|pass| pass.evaluate(batch, rejects)).collect::<Result<_>>()?;
        batch.rows = rejects.survivors(&batch.rows);
        for (pass, input) in self.passes.iter_mut().zip(inputs) {
            pass.add(batch, input)?;
        }
        self.waiting.push(work)
    }

    /// Says that no more rows will come, so that all can leave.
    pub fn finish(&mut self) -> Result {
        self.passes.iter_mut().try_for_each(Pass::finish)
    }

    /// Returns the next rows with a column for each call, if their results are known.
    pub fn pop(&mut self) -> Result<Option<Work>> {
        let ready = self.passes.iter().map(Pass::ready_rows).min().unwrap_or(u64::MAX);
        let limit = self.passes.iter().filter_map(Pass::batch_limit).min().unwrap_or(u64::MAX);
        let Some(mut work) = self.waiting.pop_up_to(ready, limit)? else { return Ok(None) };
        self.passes.iter_mut().try_for_each(|pass| pass.put_columns(&mut work.batch))?;
        Ok(Some(work))
    }
}
