//! Parses the `OVER` clause of a window function.

use super::{Parser, Precedence};
use crate::diagnostic::ConfigError;
use crate::expr::lexer::Token;
use crate::expr::over::MAX_DISTANCE;
use crate::expr::syntax::{OrderTerm, Over, WindowFrame};

/// One end of a frame.
#[derive(Clone, Copy)]
enum Bound {
    Preceding(Option<usize>),
    CurrentRow,
    Following(Option<usize>),
}

impl Parser<'_> {
    /// Parses what follows `OVER`: the name of a group, or a window in brackets that may start with such a name.
    pub(super) fn over(&mut self) -> Result<Over, ConfigError> {
        if !self.take("(") {
            return Ok(Over { group: Some(self.name()?), ..Over::default() });
        }
        let mut over = Over::default();
        if !self.is_at_clause() {
            over.group = Some(self.name()?);
        }
        if self.take("partition") {
            self.require("by")?;
            over.partition_by = self.separated(Precedence::Any, &[","])?;
        }
        if self.take("order") {
            self.require("by")?;
            over.order_by.push(self.order_term()?);
            while self.take(",") {
                over.order_by.push(self.order_term()?);
            }
        }
        if ["rows", "range", "groups"].contains(&self.peek_word().as_str()) {
            over.frame = Some(self.frame()?);
        }
        self.require(")").map(|()| over)
    }

    /// A record type may be named `order`, so that word starts a clause only before `BY`.
    fn is_at_clause(&self) -> bool {
        let is_before_by =
            matches!(self.tokens.get(self.next + 1), Some((Token::Word(word), _)) if word.eq_ignore_ascii_case("by"));
        is_before_by || [")", "rows", "range", "groups"].contains(&self.peek_word().as_str())
    }

    fn order_term(&mut self) -> Result<OrderTerm, ConfigError> {
        let value = self.expression_above(Precedence::Any)?;
        let descending = !self.take("asc") && self.take("desc");
        let nulls_last = match self.take("nulls") {
            false => descending,
            true if self.take("first") => false,
            true => self.require("last").map(|()| true)?,
        };
        Ok(OrderTerm { value, descending, nulls_last })
    }

    fn frame(&mut self) -> Result<WindowFrame, ConfigError> {
        let start = self.start();
        let unit = self.name()?.to_lowercase();
        let has_end = self.take("between");
        let first = self.bound()?;
        let last = if has_end { self.require("and").and_then(|()| self.bound())? } else { Bound::CurrentRow };
        let preceding = match first {
            Bound::Preceding(rows) => Some(rows),
            Bound::CurrentRow => Some(Some(0)),
            Bound::Following(_) => None,
        };
        match (unit.as_str(), preceding, last) {
            (_, Some(None), Bound::Following(None)) => Ok(WindowFrame::Whole),
            ("range" | "groups", Some(None), Bound::CurrentRow) => Ok(WindowFrame::ThroughPeers),
            ("rows", Some(preceding), Bound::CurrentRow) => Ok(WindowFrame::Rows { preceding, following: 0 }),
            ("rows", Some(preceding), Bound::Following(Some(following))) => {
                Ok(WindowFrame::Rows { preceding, following })
            }
            _ => {
                let error = ConfigError::new("this frame is not supported").help(
                    "a frame is the whole partition, RANGE UNBOUNDED PRECEDING, or ROWS from UNBOUNDED or n PRECEDING \
                     to the CURRENT ROW or n FOLLOWING",
                );
                Err(self.sql.locate(error, &(start..self.tokens[self.next - 1].1.end)))
            }
        }
    }

    fn bound(&mut self) -> Result<Bound, ConfigError> {
        if self.take("current") {
            return self.require("row").map(|()| Bound::CurrentRow);
        }
        let rows = match self.peek() {
            Token::Word(word) if word.eq_ignore_ascii_case("unbounded") => None,
            Token::Number(digits) if let Ok(rows @ 0..=MAX_DISTANCE) = digits.parse() => Some(rows),
            _ => return Err(self.expected(&format!("UNBOUNDED, CURRENT ROW or a number of up to {MAX_DISTANCE} rows"))),
        };
        self.next += 1;
        if self.take("following") {
            Ok(Bound::Following(rows))
        } else {
            self.require("preceding").map(|()| Bound::Preceding(rows))
        }
    }
}
