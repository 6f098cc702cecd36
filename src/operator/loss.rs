//! A reject link above a stage that compares keys, and what a reject there does to the rows that the stage gets.

use super::Link;

/// The job works these out once all stages are bound. Each is an input of the stage, between its first and its last.
#[derive(Debug, Clone)]
pub struct Loss {
    pub link: Link,
    pub effect: LossEffect,
    /// Whether its records stay rejects, which someone may mend. Otherwise the job drops or handles them.
    pub is_kept: bool,
    /// Whether it stands above the stage's last input, rather than above its reference or second link.
    pub is_of_input: bool,
    /// Whether the link is a source's own reject link, whose records may be of any of that source's types.
    pub is_from_source: bool,
}

#[derive(Debug, Clone, Default)]
pub struct LossEffect {
    /// Whether the row itself would have come to the stage.
    pub takes_own_row: bool,
    /// Whether rows with other keys can go missing with it, as those that would have matched it in a join do.
    pub takes_other_rows: bool,
    /// Whether one row would have been made of it and others, or chosen among them.
    pub is_merged: bool,
    /// Whether that row has a part of each of them, and so is incomplete.
    pub alters_rows: bool,
    /// Whether the values of that row decide if it comes to the stage.
    pub is_filtered_after_merge: bool,
    /// The ports of the rejecting stage that lead to the stage. Those of a source are its record types.
    pub ports: Vec<usize>,
}

impl LossEffect {
    /// Adds the effect that the same reject has by another way.
    pub fn add(&mut self, other: &LossEffect) {
        self.takes_own_row |= other.takes_own_row;
        self.takes_other_rows |= other.takes_other_rows;
        self.is_merged |= other.is_merged;
        self.alters_rows |= other.alters_rows;
        self.is_filtered_after_merge |= other.is_filtered_after_merge;
    }
}
