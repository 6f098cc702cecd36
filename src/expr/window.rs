//! The functions that look at earlier rows.

use std::collections::VecDeque;

use super::tree::{Expr, Frame};
use crate::batch::{Column, Held, Type, Value};

pub enum Window {
    RowNumber {
        rows: i64,
    },
    /// `earlier` has the values of as many rows as it looks back, oldest first. At the start they are the default.
    Lag {
        value: Expr,
        earlier: VecDeque<Held>,
    },
}

impl Window {
    pub fn advance(&mut self, rows: &[u32], frame: &mut Frame<'_>) -> Column {
        match self {
            Window::RowNumber { rows: count } => {
                let mut numbers = Column::blank(Type::Int, frame.positions);
                for &row in rows {
                    *count += 1;
                    numbers.set(row as usize, Value::Int(*count));
                }
                numbers
            }
            Window::Lag { value, earlier } => {
                let (values, mut lagged) = (value.evaluate(rows, frame), Column::blank(value.kind, frame.positions));
                for &row in rows {
                    let Some(mut oldest) = earlier.pop_front().filter(|_| !lagged.is_full()) else {
                        frame.overflowed = true;
                        break;
                    };
                    lagged.set(row as usize, oldest.get());
                    oldest.set(values.get(row));
                    earlier.push_back(oldest);
                }
                lagged
            }
        }
    }
}
