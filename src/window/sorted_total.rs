//! A total that needs its values in order, as a median or a DISTINCT total does.

use std::sync::Arc;

use crate::batch::Value;
use crate::diagnostic::Result;
use crate::expr::{Accumulator, Aggregate};
use crate::store::{Sorter, Store, put_ordered, put_value, take_value};

/// The values of one group at a time.
pub struct SortedTotal {
    values: Sorter,
    count: u64,
    key: Vec<u8>,
    encoded: Vec<u8>,
}

impl SortedTotal {
    pub fn new(store: &Arc<Store>) -> SortedTotal {
        SortedTotal { values: Sorter::new(store), count: 0, key: Vec::new(), encoded: Vec::new() }
    }

    pub fn add(&mut self, value: Value<'_>) -> Result {
        if value == Value::Null {
            return Ok(());
        }
        self.count += 1;
        self.key.clear();
        put_ordered(value, &mut self.key);
        self.encoded.clear();
        put_value(value, &mut self.encoded);
        self.values.push(&self.key, &self.encoded)
    }

    /// Returns the total of the values so far, and forgets them.
    pub fn finish(&mut self, aggregate: &Aggregate) -> Result<Accumulator> {
        let count = std::mem::take(&mut self.count);
        let middle = count.saturating_sub(1) / 2..=count / 2;
        let mut total = Accumulator::default();
        let mut sorted = self.values.finish()?;
        let mut number = 0;
        self.key.clear();
        while let Some((key, mut value)) = sorted.peek() {
            let counts = if aggregate.is_median { middle.contains(&number) } else { key != self.key };
            if counts {
                aggregate.add(&mut total, take_value(aggregate.input_kind(), &mut value));
                key.clone_into(&mut self.key);
            }
            number += 1;
            sorted.advance()?;
        }
        Ok(total)
    }
}
