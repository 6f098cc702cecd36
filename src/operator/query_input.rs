//! A query's result as the bytes of a file, which can be read once, as a pipe can.
//!
//! A thread of its own fetches the rows, and stays a few blocks ahead of the source that decodes them.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use crate::batch::Schema;
use crate::database::{Address, Query, QueryError};
use crate::diagnostic::counted;
use crate::format::RowWriter;
use crate::interrupt;
use crate::workers::STACK_BYTES;

const BLOCKS_AHEAD: usize = 8;
const INTERRUPT_INTERVAL: Duration = Duration::from_millis(50);

pub struct QueryInput {
    pub query: Arc<Query>,
    /// What messages call the result.
    pub label: String,
    /// The names that the job expects the result to have, if it declares its columns.
    declared_names: Vec<String>,
    /// The tables that the job loads into the same database. They are known once all stages are bound.
    loaded_tables: OnceLock<Vec<String>>,
}

impl QueryInput {
    pub fn new(query: Query, label: String, declared_names: Vec<String>) -> QueryInput {
        QueryInput { query: Arc::new(query), label, declared_names, loaded_tables: OnceLock::new() }
    }

    /// Is told of all tables that the job loads.
    pub fn note_loads(&self, loads: &[(Address, String)]) {
        let nearby = loads.iter().filter(|(address, _)| address.may_be_same_database(&self.query.address));
        self.loaded_tables.get_or_init(|| nearby.map(|(_, table)| table.clone()).collect());
    }

    /// Whether the job loads the same database, so that its locks and those of the query could wait for each other.
    pub fn precedes_loads(&self) -> bool {
        self.loaded_tables.get().is_some_and(|tables| !tables.is_empty())
    }

    /// Starts the query.
    pub fn start(self: &Arc<Self>) -> io::Result<Box<dyn Read + Send>> {
        let (sender, messages) = crossbeam_channel::bounded(BLOCKS_AHEAD);
        let input = self.clone();
        let fetch = move || {
            let result = input.fetch(&mut RowWriter::new(&mut |block| sender.send(Message::Block(block)).is_ok()));
            // Nothing receives this once the run has failed.
            _ = sender.send(result.map_or_else(Message::Failed, |()| Message::End));
        };
        std::thread::Builder::new().name("query".to_owned()).stack_size(STACK_BYTES).spawn(fetch)?;
        Ok(Box::new(ResultReader { messages, block: Cursor::default(), has_ended: false }))
    }

    fn fetch(&self, out: &mut RowWriter<'_>) -> Result<(), String> {
        match self.query.fetch(out) {
            Ok(()) => {}
            Err(QueryError { message, .. }) if out.rows() > 0 => {
                return Err(format!("the query broke off after {}: {message}", counted(out.rows(), "row")));
            }
            Err(QueryError { message, missing_table: Some(table) }) if self.will_create(&table) => {
                if !self.query.is_plain_selection() {
                    return Err(format!(
                        "{message}; this job's load would create `{table}`, but a query with a join, a subquery or a \
                         total may have rows even so; create the table before the first run"
                    ));
                }
                tracing::warn!("{} has no rows, since `{table}` does not exist until this job loads it", self.label);
                out.header(&self.declared_names);
            }
            Err(error) => return Err(error.message),
        }
        out.flush();
        Ok(())
    }

    fn will_create(&self, missing_table: &str) -> bool {
        // MySQL always names the database. Under any other schema, the table is not the one that a bare name means.
        let own_schemas = [self.query.address.database.as_str(), "main", "public"];
        let in_own_schema = missing_table.split_once('.').filter(|(schema, _)| own_schemas.contains(schema));
        let unqualified = in_own_schema.map_or(missing_table, |(_, name)| name);
        let is_missing =
            |table: &String| [missing_table, unqualified].iter().any(|name| Schema::same_name(name, table));
        !self.declared_names.is_empty() && self.loaded_tables.get().is_some_and(|tables| tables.iter().any(is_missing))
    }
}

/// The end is a message, so that a result which is cut short is never taken for a whole one.
enum Message {
    Block(Vec<u8>),
    End,
    Failed(String),
}

struct ResultReader {
    messages: Receiver<Message>,
    block: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for ResultReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.block.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.has_ended {
                return Ok(count);
            }
            interrupt::check().map_err(|error| io::Error::other(error.to_string()))?;
            match self.messages.recv_timeout(INTERRUPT_INTERVAL) {
                Ok(Message::Block(block)) => self.block = Cursor::new(block),
                Ok(Message::End) => self.has_ended = true,
                Ok(Message::Failed(why)) => return Err(io::Error::other(why)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("the query ended without its last row"));
                }
            }
        }
    }
}
