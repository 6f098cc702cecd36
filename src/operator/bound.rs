//! What binding says about a stage: its links, how far it must see, and how to start it.

use super::{Loss, Matching, Operator, Sink, Snapshot, Source, Stage, StageContext, StartPart, merged_records};
use crate::batch::{ColumnRef, Field, RecordTypeId, Schema};
use crate::diagnostic::{Diagnostics, Result, RunError, Spanned};
use crate::receipts::Ledger;
use crate::store::{RowUsage, SortKey};

pub const REJECT: &str = "reject";

/// What is known of a link's rows before there are any.
#[derive(Debug, Clone, Default)]
pub struct Link {
    pub schema: Schema,
    /// The sources whose records its rows come from.
    pub sources: Vec<usize>,
    /// The sources whose values may stand in the row of any record, as after a lookup, a join or a window.
    pub references: Vec<usize>,
    /// Whether some rows come from no record, as totals do.
    pub computed: bool,
    /// Whether its rows are rejects that stay rejects, so that writing them delivers nothing.
    pub holds_rejects: bool,
    /// The sources whose rows have all been compared with an earlier snapshot by a `change_capture`.
    pub compared: Vec<usize>,
    /// Whether it has the deletes of a `change_capture`, and no stage has had the chance to take them out.
    pub has_deletes: bool,
    /// The snapshots whose changes it has.
    pub snapshots: Vec<Snapshot>,
    /// The keys by which its rows are sorted.
    pub order: Vec<SortKey>,
}

impl Link {
    /// Returns a link with the same rows and other columns. Only the part of the order that rests on no data column is
    /// kept.
    pub fn with_fields(&self, fields: Vec<Field>) -> Link {
        let order = self
            .order
            .iter()
            .copied()
            .take_while(|key| SortKey::SOURCE_ORDER.iter().any(|source_key| source_key.column == key.column));
        Link { schema: Schema { fields, rejected: self.schema.rejected }, order: order.collect(), ..self.clone() }
    }

    pub fn is_in_source_order(&self) -> bool {
        self.order.starts_with(&SortKey::SOURCE_ORDER)
    }

    /// Whether rows that are equal in `columns` stand together.
    pub fn is_grouped_by(&self, columns: &[ColumnRef]) -> bool {
        self.order.get(..columns.len()).is_some_and(|keys| {
            keys.iter().all(|key| columns.contains(&key.column))
                && columns.iter().all(|column| keys.iter().any(|key| key.column == *column))
        })
    }

    /// Returns a link without columns that describes the rows of all `links` together.
    pub fn union(links: &[Link]) -> Link {
        let united = |part: fn(&Link) -> &[usize]| {
            let mut sources: Vec<usize> = links.iter().flat_map(part).copied().collect();
            sources.sort_unstable();
            sources.dedup();
            sources
        };
        let sources = united(|link| &link.sources);
        let references = united(|link| &link.references);
        let schema = Schema { fields: Vec::new(), rejected: links.iter().any(|link| link.schema.rejected) };
        let computed = links.iter().any(|link| link.computed);
        let holds_rejects = !links.is_empty() && links.iter().all(|link| link.holds_rejects);
        let mut compared = united(|link| &link.compared);
        compared
            .retain(|source| links.iter().all(|link| link.compared.contains(source) || !link.sources.contains(source)));
        let has_deletes = links.iter().any(|link| link.has_deletes);
        let snapshots = links.iter().flat_map(|link| link.snapshots.clone()).collect();
        Link {
            schema,
            sources,
            references,
            computed,
            holds_rejects,
            compared,
            has_deletes,
            snapshots,
            order: Vec::new(),
        }
    }
}

/// What it means when no stage reads a port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfUnread {
    /// Binding fails, since rows would be lost.
    Error,
    /// The rows are dropped, which is probably a mistake.
    Warn,
    /// The rows are dropped, as the job intends.
    Drop,
    /// Nothing is lost, as when a header's fields go out with its details.
    Ignore,
}

/// An output of a stage.
#[derive(Debug, Clone)]
pub struct Port {
    /// The name is empty for a stage's only or main output.
    pub name: String,
    pub link: Link,
    pub if_unread: IfUnread,
}

impl Port {
    /// Checks names that the user gives to ports.
    pub fn check_names(names: &[&Spanned<String>], kind: &str, diagnostics: &mut Diagnostics) {
        for (position, name) in names.iter().enumerate() {
            if name.is_empty() || name.value == REJECT {
                diagnostics.add(name.error(format!("a {kind} cannot be named \"{name}\"")));
            } else if names[..position].iter().any(|earlier| earlier.value == name.value) {
                diagnostics.add(name.error(format!("two {kind}s are named `{name}`")));
            }
        }
    }
}

/// How much of its input a stage must see to give a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Granularity {
    Row,
    /// The stage must see the whole group of records that the row belongs to.
    Group,
    /// The stage must see all earlier rows, as `row_number` and `lag` do.
    Preceding,
    Everything,
}

impl Granularity {
    /// Returns the granularity of a stage that works a row at a time, and may remember the earlier rows.
    pub fn of_rows(has_state: bool) -> Granularity {
        if has_state { Granularity::Preceding } else { Granularity::Row }
    }
}

/// How a stage depends on the order in which its rows come.
///
/// A funnel whose rows all go to sorts need not keep any link waiting. It takes batches as they come, and each batch's
/// `lane` lets the sort put equal rows in the order that they would have had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OrderUse {
    Matters,
    /// The stage gives the rows of its inputs one input after another.
    PortByPort,
    /// The stage treats each batch independently, and keeps its lane.
    Ignored,
    /// The stage sorts its rows, and orders those with equal keys by lane.
    Sorts,
}

/// Starts a bound stage when the run begins.
pub type StartFn = Box<dyn FnOnce(StageContext) -> Result<Stage>>;

/// Opens the receipts of the target that a stage appends to.
pub type OpenLedger = Box<dyn FnOnce(&StageContext) -> Result<Box<dyn Ledger>>>;

/// A stage whose settings have been checked. It tells the planner what the stage does, and the runtime how to start it.
pub struct BoundStage {
    pub ports: Vec<Port>,
    /// The port that a bare stage name stands for.
    pub main: Option<usize>,
    pub granularity: Granularity,
    pub order_use: OrderUse,
    /// Whether shards can do a part of its work: a sink's encoding, or an operator's [partial phase](super::TwoPhase).
    pub is_two_phase: bool,
    /// Whether one record can come out as several rows.
    pub repeats: bool,
    /// Whether several rows can come out as one.
    pub merges: bool,
    /// Whether a row that it gives or rejects can hold values of its input's other rows, whatever their source.
    pub mixes_values: bool,
    /// For each of its windows and each source, the type of header whose groups the window stays within, if any.
    pub window_groups: Vec<(usize, Option<RecordTypeId>)>,
    /// Whether its rows would be wrong if it saw only some of its input, as it does in a replay.
    pub needs_other_rows: bool,
    /// Whether it takes a key that its input lacks for deleted, unless the run is a replay.
    pub compares_snapshots: bool,
    /// Set if it matches its rows with those of its first input, as a lookup or a join does.
    pub matching: Option<Matching>,
    /// The job fills this for a stage that compares snapshots or matches rows.
    pub losses: Vec<Loss>,
    /// Whether its rows leave the job as results.
    pub delivers: bool,
    /// The table that it loads, in words for a person.
    pub table: Option<String>,
    /// Whether it can reject a row, with the settings that it has.
    pub may_reject: bool,
    /// Whether it can do so only for want of a match that was rejected. The job sets this with the `losses`.
    pub rejects_only_for_losses: bool,
    /// Whether it can drop a row, which then leaves by none of its ports.
    pub may_drop: bool,
    /// Whether it has [`Wiring::InTurn`](super::Wiring::InTurn), and so runs after the previous stage that does.
    pub takes_turns: bool,
    /// What the stage itself looks at.
    pub usage: RowUsage,
    /// Whether it deletes the same older rows of a table, whatever its own rows are.
    pub clears_table: bool,
    /// Set if it adds its rows to those of earlier runs, and so must get each input only once.
    pub ledger: Option<OpenLedger>,
    /// Whether it updates rows by their keys. Its ledger then counts only if its inputs are also appended somewhere.
    pub upserts: bool,
    pub start: StartFn,
    /// Set for a sink whose files can be published in parts.
    pub start_part: Option<StartPart>,
}

impl BoundStage {
    pub fn source<S: Source + 'static>(
        granularity: Granularity,
        start: impl FnOnce(StageContext) -> Result<S> + 'static,
    ) -> BoundStage {
        BoundStage::new(granularity, Box::new(|context| Ok(Stage::Source(Box::new(start(context)?)))))
    }

    pub fn operator<O: Operator + 'static>(
        granularity: Granularity,
        start: impl FnOnce(StageContext) -> Result<O> + 'static,
    ) -> BoundStage {
        BoundStage::any_operator(granularity, |context| Ok(Box::new(start(context)?)))
    }

    /// Makes a stage that chooses the type of its operator when it starts.
    pub fn any_operator(
        granularity: Granularity,
        start: impl FnOnce(StageContext) -> Result<Box<dyn Operator>> + 'static,
    ) -> BoundStage {
        BoundStage::new(granularity, Box::new(|context| start(context).map(Stage::Operator)))
    }

    pub fn sink<S: Sink + 'static>(
        granularity: Granularity,
        start: impl FnOnce(StageContext) -> Result<S> + 'static,
    ) -> BoundStage {
        BoundStage::new(granularity, Box::new(|context| Ok(Stage::Sink(Box::new(start(context)?))))).delivering(true)
    }

    fn new(granularity: Granularity, start: StartFn) -> BoundStage {
        BoundStage {
            ports: Vec::new(),
            main: None,
            granularity,
            order_use: OrderUse::Matters,
            is_two_phase: false,
            repeats: false,
            merges: false,
            mixes_values: false,
            window_groups: Vec::new(),
            needs_other_rows: false,
            compares_snapshots: false,
            matching: None,
            losses: Vec::new(),
            delivers: false,
            table: None,
            may_reject: false,
            rejects_only_for_losses: false,
            may_drop: false,
            takes_turns: false,
            usage: RowUsage { values: true, originals: false },
            clears_table: false,
            ledger: None,
            upserts: false,
            start,
            start_part: None,
        }
    }

    /// Adds the main port. Ports are numbered in the order in which they are added.
    pub fn output(mut self, link: Link) -> BoundStage {
        self.main = Some(self.ports.len());
        self.port("", link, IfUnread::Warn)
    }

    pub fn port(mut self, name: &str, link: Link, if_unread: IfUnread) -> BoundStage {
        self.ports.push(Port { name: name.to_owned(), link, if_unread });
        self
    }

    /// Adds the `reject` port, for rows like those of `input`.
    pub fn rejecting(self, input: &Link) -> BoundStage {
        let mut link = input.clone();
        link.schema.rejected = true;
        link.holds_rejects = true;
        BoundStage { may_reject: true, ..self.port(REJECT, link, IfUnread::Ignore) }
    }

    pub fn rejecting_only_if(self, may_reject: bool) -> BoundStage {
        BoundStage { may_reject, ..self }
    }

    pub fn dropping(self, may_drop: bool) -> BoundStage {
        BoundStage { may_drop, ..self }
    }

    pub fn matching(self, matching: Matching) -> BoundStage {
        BoundStage { matching: Some(matching), ..self }
    }

    pub fn merging(self) -> BoundStage {
        BoundStage { merges: true, ..self }
    }

    pub fn mixing_values(self, mixes_values: bool) -> BoundStage {
        BoundStage { mixes_values, ..self }
    }

    pub fn needing_other_rows(self, needs_other_rows: bool) -> BoundStage {
        BoundStage { needs_other_rows, ..self }
    }

    pub fn delivering(self, delivers: bool) -> BoundStage {
        BoundStage { delivers, ..self }
    }

    pub fn appending(self, open: impl FnOnce(&StageContext) -> Result<Box<dyn Ledger>> + 'static) -> BoundStage {
        BoundStage { ledger: Some(Box::new(open)), ..self }
    }

    pub fn with_order_use(self, order_use: OrderUse) -> BoundStage {
        BoundStage { order_use, ..self }
    }

    /// Runs another stage in place of this one. `replacement` is given the function that would have started this one.
    pub fn replace_with(&mut self, replacement: impl FnOnce(StartFn, StageContext) -> Result<Stage> + 'static) {
        let original = std::mem::replace(&mut self.start, Box::new(|_| Err(RunError::Aborted)));
        self.start = Box::new(|context| replacement(original, context));
    }

    pub fn in_two_phases(self, is_two_phase: bool) -> BoundStage {
        BoundStage { is_two_phase, ..self }
    }

    pub fn repeating(self, repeats: bool) -> BoundStage {
        BoundStage { repeats, ..self }
    }

    /// Says that the stage writes the source records of its rows, whatever their columns hold.
    pub fn needing_originals(self) -> BoundStage {
        BoundStage { usage: RowUsage { values: false, originals: true }, ..self }
    }

    /// Says that the stage needs all the records of each pivoted row, if any of its `inputs` has such rows.
    pub fn unfolding(self, inputs: &[Link]) -> BoundStage {
        let values = inputs.iter().any(|input| merged_records::folded_position(input).is_some());
        BoundStage { usage: RowUsage { values: values || self.usage.values, ..self.usage }, ..self }
    }

    /// Says that the stage looks at no columns but these, and passes the others on.
    pub fn looking_at(self, columns: &[ColumnRef]) -> BoundStage {
        let values = columns.iter().any(|column| matches!(column, ColumnRef::Data(_)));
        BoundStage { usage: RowUsage { values, ..self.usage }, ..self }
    }
}
