//! Loads rows into a database table.
//!
//! ```text
//! id  qty     table               table
//! 1   5    +  1  2    upsert  →   1  5
//! 2   7       3  9                2  7
//!                                 3  9
//! ```
//!
//! In the modes `apply` and `history`, each row is one of the table's [`changes`].
//!
//! The stage also keeps [`books`] among the table's receipts. They hold the inputs that it has appended
//! ([`target`]), what a late replay must not undo ([`log`], [`superseded`]), and what a run that dies between two
//! databases leaves to its retry ([`unfinished`]).

mod books;
mod changes;
mod live_keys;
mod log;
mod marks;
mod matching;
mod nights;
mod operator;
mod superseded;
mod taken;
mod target;
mod timeline;
mod unfinished;

use std::cell::OnceCell;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::changes::ChangeReader;
use self::log::Effect;
use self::operator::{LoadOperator, LoadPlan};
use self::target::TableLedger;
use crate::batch::{Field, Schema, Type};
use crate::config::{Params, ShortOrLong};
use crate::database::{Address, Clearing, Engine, History, Table, TableColumn};
use crate::diagnostic::{ConfigError, Result, RunError, Spanned, is_secret, masked};
use crate::expr::Sql;
use crate::operator::{Binder, BoundStage, Granularity, IfUnread, StageConfig, StageContext, Wiring, chosen_columns};

/// Loads a table in SQLite, MySQL, MariaDB or PostgreSQL, and creates the table if it is missing. It passes on the rows
/// that the database took, and rejects those that it refused or would have altered. [Databases](databases.md) has the
/// rules.
///
/// ```toml
/// [[stage]]
/// name = "table"
/// type = "load"
/// url = "postgres://etl@db.example/shop"
/// password = "${env:SHOP_PASSWORD}"
/// table = "order_lines"
/// mode = "upsert"
/// key = ["cust_no", "part_no"]
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Load {
    /// The database: `sqlite:PATH`, `mysql://USER@HOST:PORT/DATABASE` or `postgres://USER@HOST:PORT/DATABASE`.
    url: Spanned<String>,
    /// The password, usually taken from the environment with `${env:NAME}`.
    password: Option<String>,
    /// The table, as `NAME` or `SCHEMA.NAME`.
    table: Spanned<String>,
    /// The schema of the table. If it is given, even as `""`, a dot in `table` is part of the table's name.
    schema: Option<String>,
    /// `append` adds the rows. `replace` deletes the older rows first. `upsert` updates the rows that have the same
    /// `key`, and adds the others. `history` keeps a version of a row for each change, and `apply` applies the rows of
    /// `change_capture`; see [Dimensions](dimensions.md).
    mode: Mode,
    /// The columns to load. Each is a name, `"a AS b"`, `"*"` or a table. The default is `"*"`, which means all but
    /// captures and `@` columns.
    columns: Option<Spanned<Vec<Spanned<ShortOrLong<LoadedColumn>>>>>,
    /// The columns by which `upsert`, `apply` and `history` match rows. Except in `history`, they are also the primary
    /// key of a new table.
    #[serde(default)]
    key: Vec<Spanned<String>>,
    /// For `history`, the table's column that numbers the versions.
    surrogate: Option<Spanned<String>>,
    /// For `history`, the columns whose change makes a new version. The default is all of them. A change in another
    /// column is written over the current version.
    track: Option<Vec<Spanned<String>>>,
    /// For `history`, whether the input's column `change` says `insert`, `update` or `delete`. It must be given if the
    /// input has such a column that is not from `change_capture`.
    changes: Option<Spanned<bool>>,
    /// Limits what `replace` deletes. With a list of columns, it deletes the rows that equal a new row in those
    /// columns. With one condition in the database's own SQL, it deletes the rows that meet it. In a condition,
    /// `${name}` stands for a value and needs no quotes.
    #[serde(default)]
    #[schemars(with = "Vec<Spanned<String>>")]
    scope: Vec<Spanned<Sql>>,
    /// Whether `replace` may go ahead with no new rows.
    #[serde(default)]
    allow_empty: bool,
    /// Whether `replace` drops the table and makes it again.
    #[serde(default)]
    recreate: bool,
    /// The indexes of a new table. Each is a column, or a list of columns.
    #[serde(default)]
    indexes: Vec<Vec<Spanned<String>>>,
    /// The name of a column to add to a new table, as a primary key that numbers the rows.
    id: Option<Spanned<String>>,
    /// SQL to put after the list of columns when a new table is created.
    options: Option<String>,
    /// The most rows in one statement.
    batch_rows: Option<u64>,
}

/// A column of `load`, in its long form.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "loaded column")]
struct LoadedColumn {
    /// The column's name in the table.
    name: Spanned<String>,
    /// The input's column, if that has another name.
    from: Option<Spanned<String>>,
    /// The column's definition in a new table, in the database's own SQL, as in `"VARCHAR(20) NOT NULL"`.
    #[serde(rename = "type")]
    definition: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Mode {
    Append,
    Replace,
    Upsert,
    History,
    Apply,
}

impl Mode {
    fn matches_by_key(self) -> bool {
        matches!(self, Mode::Upsert | Mode::History | Mode::Apply)
    }
}

impl StageConfig for Load {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::InTurn
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let input = binder.input();
        let address = binder.keep(self.url.parse(|url| Address::parse(url, self.password.as_deref())));
        let database = address.map(|address| binder.catalog.database(address));
        let long_form = |name, from| LoadedColumn { name, from: Some(from), definition: None };
        let change_column = self.bind_change_column(binder);
        let mut input_columns = Vec::new();
        let mut columns = Vec::new();
        for LoadedColumn { name, from, definition } in chosen_columns(self.columns.as_ref(), binder, long_form) {
            let Some(column) = binder.column(from.as_ref().unwrap_or(&name)) else { continue };
            let field = input.schema.field(column);
            // The column of changes is stored only if the job gives it another name.
            if Some(column) != change_column || !Schema::same_name(&name, &field.name) {
                input_columns.push(column);
                columns.push(TableColumn { name: name.value, kind: field.kind, definition });
            }
        }
        self.check_deletes_are_known(change_column, &input_columns, binder);
        let database = database?;
        let table = self.bind_table(columns, database.address.engine, binder);
        let identity = format!("{:?}", (database.address.identity(), &table.schema, table.name.to_lowercase()));
        if matches!(table.clearing, Clearing::Scope(_)) && binder.catalog.tables.contains(&identity) {
            let error =
                self.table.error("this `scope` could delete rows that an earlier stage has just loaded into the table");
            binder.error(error.help("join the links with a funnel, and load them with one stage"));
        }
        binder.catalog.tables.push(identity);
        binder.catalog.loads.push((database.address.clone(), table.name.clone()));
        let needs_rows = self.mode == Mode::Replace && !self.allow_empty;
        let overwrites = self.mode == Mode::Replace || (self.mode.matches_by_key() && input.computed);
        let guarded_sources = if overwrites && !self.allow_empty { input.sources.clone() } else { Vec::new() };
        let clears_table = !matches!(table.clearing, Clearing::Nothing | Clearing::Scope(_));
        let description = format!("the table {} in {}", table.name, database.address);
        let effect = Effect::of(&table, self.has_secret_scope(binder.params));
        let changes = table.takes_changes.then(|| ChangeReader::new(change_column, &table, &input_columns));
        let snapshots = changes.as_ref().map(|reader| self.bind_snapshots(reader, binder)).unwrap_or_default();
        let plan = LoadPlan {
            snapshots,
            database,
            table,
            effect,
            input: input.clone(),
            input_columns,
            changes,
            needs_rows,
            guarded_sources,
        };
        // The runtime opens the ledger once it has started the stage.
        let started = Rc::new(OnceCell::new());
        let target = started.clone();
        let start = move |context: StageContext| {
            let operator = LoadOperator::new(context, plan);
            started.get_or_init(|| operator.target.clone());
            Ok(operator)
        };
        let mut bound = BoundStage::operator(Granularity::Everything, start).port("", input.clone(), IfUnread::Ignore);
        bound.main = Some(0);
        bound.takes_turns = true;
        bound.table = Some(description);
        bound.clears_table = clears_table;
        bound.upserts = self.mode == Mode::Upsert;
        // Totals are made of all the inputs, so an upsert of totals passes none over.
        if self.mode == Mode::Append || (bound.upserts && !input.computed) {
            bound = bound
                .appending(move |_| Ok(Box::new(TableLedger::new(target.get().cloned().ok_or(RunError::Aborted)?))));
        }
        Some(bound.rejecting(input).delivering(true))
    }
}

impl Load {
    /// Reports the keys that do not go with the mode, or with each other.
    fn check_mode(&self, binder: &mut Binder<'_>) {
        if self.mode == Mode::Upsert && self.key.is_empty() {
            binder.error(self.table.error("an upsert needs `key`"));
        }
        if matches!(self.mode, Mode::History | Mode::Apply) && self.key.is_empty() {
            binder.error(self.table.error("the modes `history` and `apply` need `key`"));
        }
        if self.mode == Mode::History && self.surrogate.is_none() {
            binder.error(
                self.table.error("a history needs `surrogate`, the name of the column that numbers its versions"),
            );
        }
        if let Some(id) = self.id.as_ref().filter(|_| self.mode == Mode::History) {
            binder.error(id.error("`surrogate` numbers the rows of a history, so it has no `id`"));
        }
        if self.mode != Mode::History && (self.surrogate.is_some() || self.track.is_some() || self.changes.is_some()) {
            binder.error(self.table.error("`surrogate`, `track` and `changes` are for mode = \"history\""));
        }
        if self.mode != Mode::Replace && (self.recreate || !self.scope.is_empty()) {
            binder.error(self.table.error("`scope` and `recreate` are for mode = \"replace\""));
        }
        if self.recreate && !self.scope.is_empty() {
            binder.error(self.table.error("a table that is made again has no rows for `scope` to spare"));
        }
    }

    /// Whether the condition in `scope` holds a secret, and so must not be stored.
    fn has_secret_scope(&self, params: &Params) -> bool {
        let value = |name: &str| params.value(name).unwrap_or_default();
        let references = self.scope.iter().flat_map(|sql| Params::references(&sql.0, value));
        references
            .map(|(name, _)| (value(&name), name))
            .any(|(value, name)| is_secret(&name, &value) || masked(&value) != value)
    }

    fn bind_table(&self, columns: Vec<TableColumn>, engine: Engine, binder: &mut Binder<'_>) -> Table {
        let fields = columns.iter().map(|column| Field::new(&column.name, column.kind));
        let with_id = Schema::new(fields.chain(self.id.iter().map(|id| Field::new(&id.value, Type::Int))).collect());
        if let Some(name) = with_id.repeated_name() {
            binder.error(ConfigError::new(format!("two columns of the table are named `{name}`")));
        }
        let loaded = Schema::new(with_id.fields[..columns.len()].to_vec());
        let mut positions = |names: &[Spanned<String>]| -> Vec<usize> {
            names.iter().filter_map(|name| binder.keep(name.parse(|name| loaded.find_data(name.trim())))).collect()
        };
        let key = positions(&self.key);
        let indexes = self.indexes.iter().filter(|index| !index.is_empty()).map(|index| positions(index)).collect();
        let history = self.surrogate.as_ref().filter(|_| self.mode == Mode::History).map(|surrogate| History {
            surrogate: surrogate.trim().to_owned(),
            tracked: self.track.as_deref().map_or_else(|| (0..columns.len()).collect(), &mut positions),
        });
        let is_name = |text: &str| {
            loaded.position(text.trim()).is_some()
                || text.trim().chars().all(|character| character.is_alphanumeric() || character == '_')
        };
        let clearing = match &self.scope[..] {
            _ if self.mode != Mode::Replace => Clearing::Nothing,
            [] if self.recreate => Clearing::Recreate,
            [] => Clearing::Everything,
            [condition] if !is_name(&condition.0) => Clearing::Where(
                binder.keep(condition.parse(|sql| fill_parameters(&sql.0, binder.params, engine))).unwrap_or_default(),
            ),
            names => {
                Clearing::Scope(positions(&names.iter().map(|name| name.with(name.0.clone())).collect::<Vec<_>>()))
            }
        };
        let (schema, name) = match (&self.schema, self.table.split_once('.')) {
            (None, Some((schema, name))) => (schema, name),
            (schema, _) => (schema.as_deref().unwrap_or_default(), self.table.as_str()),
        };
        if name.is_empty() {
            binder.error(self.table.error("the table needs a name"));
        }
        if columns.is_empty() && self.columns.is_none() && !binder.catalog.is_survey {
            binder.error(self.table.error("there are no columns to load"));
        }
        if engine == Engine::Sqlite && !schema.is_empty() {
            binder.error(self.table.error("SQLite has no schemas; for a dot in a name, set schema = \"\""));
        }
        self.check_mode(binder);
        if let Some(history) = &history {
            self.bind_history(history, &loaded, binder);
        }
        Table {
            schema: Some(schema.to_owned()).filter(|schema| !schema.is_empty()),
            name: name.to_owned(),
            columns,
            clearing,
            upserts: matches!(self.mode, Mode::Upsert | Mode::Apply),
            takes_changes: matches!(self.mode, Mode::History | Mode::Apply),
            history,
            key,
            indexes,
            id: self.id.as_ref().map(|id| id.value.clone()),
            options: self.options.clone(),
            batch_rows: self.batch_rows.unwrap_or(u64::MAX).clamp(1, 1 << 20) as usize,
            is_trial: false,
        }
    }
}

/// Replaces each `${name}` in a condition with a literal.
fn fill_parameters(condition: &str, params: &Params, engine: Engine) -> Result<String, ConfigError> {
    if condition.split('\'').skip(1).step_by(2).any(|text| text.contains("${")) {
        return Err(ConfigError::new("a parameter is a value, and needs no quotes around it"));
    }
    Params::fill_with(condition, |name| params.value(name).map(|value| engine.quote_text(&value)))
}
