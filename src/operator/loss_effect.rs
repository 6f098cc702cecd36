//! What a rejected row can do to a snapshot further down. The job works this out for a `change_capture`.

use crate::batch::{Field, Lineage};

#[derive(Debug, Clone, Default)]
pub struct LossEffect {
    /// Whether the row itself would have gone into the snapshot.
    pub takes_own_row: bool,
    /// Whether rows with other keys can go missing with it, as those that would have matched it in a join do.
    pub takes_other_rows: bool,
    /// Whether it would have been merged with others, so that the row which they give is incomplete.
    pub alters_rows: bool,
    /// For each lookup that then keeps rows without their values, the columns that those rows had before.
    pub before_lookups: Vec<Vec<Lineage>>,
}

impl LossEffect {
    /// Adds the effect that the same reject has by another way.
    pub fn add(&mut self, other: LossEffect) {
        self.takes_own_row |= other.takes_own_row;
        self.takes_other_rows |= other.takes_other_rows;
        self.alters_rows |= other.alters_rows;
        for columns in other.before_lookups {
            if !self.before_lookups.contains(&columns) {
                self.before_lookups.push(columns);
            }
        }
    }

    /// Whether the snapshot can lose a key that is not the rejected row's own.
    pub fn takes_other_keys(&self, keys: &[Field]) -> bool {
        let lacks_key = |columns: &Vec<Lineage>| keys.iter().any(|key| !columns.contains(&key.lineage));
        self.takes_other_rows || self.before_lookups.iter().any(lacks_key)
    }
}
