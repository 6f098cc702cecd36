//! What a table needs in order to keep a history, and the receipt that keeps its surrogate keys from repeating.

use crate::batch::Type;
use crate::database::driver::{Driver, is_true};
use crate::database::index::Index;
use crate::database::insertion::Field;
use crate::database::receipts::{Kind, Receipts};
use crate::database::relation::Relation;
use crate::database::target::Target;
use crate::database::{Engine, Table, TableColumn};
use crate::diagnostic::{RunError, listed};

const VALID_FROM: &str = "valid_from";
const VALID_TO: &str = "valid_to";

/// The settings of a type 2 dimension.
#[derive(Debug, Clone)]
pub struct History {
    /// The name of the column that numbers the versions.
    pub surrogate: String,
    /// The columns whose change makes a new version, as positions among the loaded ones.
    pub tracked: Vec<usize>,
}

impl History {
    /// Returns the names of the columns that the load fills by itself.
    pub fn column_names(&self) -> [&str; 3] {
        [&self.surrogate, VALID_FROM, VALID_TO]
    }

    /// Finds those columns in a table. An insertion has them after the loaded ones.
    pub(in crate::database) fn fields(&self, relation: &Relation, engine: Engine) -> Result<Vec<Field>, String> {
        let field = |name: &str| {
            let stored = relation.column(engine, name).ok_or_else(|| {
                format!(
                    "it has no column `{name}`; a history needs `{}` for its surrogate keys, and the timestamps \
                     `{VALID_FROM}` and `{VALID_TO}`",
                    self.surrogate
                )
            })?;
            Ok(Field::new(stored, engine))
        };
        self.column_names().into_iter().map(field).collect()
    }

    /// Returns `table` with the history's own columns. The unique index on its key and `valid_from` finds a key's versions.
    pub(in crate::database) fn table_to_create(&self, table: &Table) -> Table {
        let timestamp = |name: &str| TableColumn { name: name.to_owned(), kind: Type::Timestamp, definition: None };
        let mut created = Table { id: Some(self.surrogate.clone()), ..table.clone() };
        created.key.push(table.columns.len());
        created.columns.extend([timestamp(VALID_FROM), timestamp(VALID_TO)]);
        created
    }
}

/// The columns that a history fills by itself.
pub struct HistoryFields<'a> {
    pub surrogate: &'a Field,
    pub valid_from: &'a Field,
    pub valid_to: &'a Field,
}

impl HistoryFields<'_> {
    pub fn of(target: &Target) -> HistoryFields<'_> {
        let fields = &target.insertion.fields[target.table.columns.len()..];
        HistoryFields { surrogate: &fields[0], valid_from: &fields[1], valid_to: &fields[2] }
    }
}

/// Fails if a table cannot keep a history. `name` is the name under which it is filled.
pub fn check_table(driver: &mut dyn Driver, target: &Target, name: &str, indexes: &[Index]) -> Result<(), String> {
    let HistoryFields { surrogate, valid_to, .. } = HistoryFields::of(target);
    let surrogate = &surrogate.stored;
    let key: Vec<&String> = target.table.names(&target.table.key).collect();
    if !matches!(surrogate.capacity.kind, Some(Type::Int | Type::Decimal(None | Some(0)))) {
        return Err(format!("`{}` is {}, and a surrogate key must be an integer", surrogate.name, surrogate.declared));
    }
    if indexes.iter().any(|index| index.makes_unique(&key)) {
        return Err(format!(
            "a primary key or unique index lets it have only one row for each {}, and a history needs one for each \
             version; add `{VALID_FROM}` to that index",
            listed(&key)
        ));
    }
    if !indexes.iter().any(|index| index.makes_unique(&[&surrogate.name])) {
        return Err(format!("it has no primary key or unique index on `{}`, which a history needs", surrogate.name));
    }
    if forbids_null(driver, target, name, valid_to)? {
        return Err(format!("`{VALID_TO}` does not allow null, which marks the current version of a key"));
    }
    if !indexes.iter().any(|index| !index.is_partial && key.contains(&&index.columns[0])) {
        tracing::warn!("`{}` has no index on {}, so loading its history is slow", target.table.name, listed(&key));
    }
    Ok(())
}

fn forbids_null(driver: &mut dyn Driver, target: &Target, name: &str, field: &Field) -> Result<bool, String> {
    let engine = target.insertion.engine;
    let column = engine.quote_text(&field.stored.name);
    let query = match engine {
        Engine::Mysql => return Ok(field.stored.is_required),
        Engine::Sqlite => {
            format!("SELECT \"notnull\" FROM pragma_table_info({}) WHERE name = {column}", engine.quote_text(name))
        }
        Engine::Postgres => format!(
            "SELECT attnotnull FROM pg_attribute WHERE attrelid = to_regclass({}) AND attname = {column}",
            engine.quote_text(&target.insertion.relation.sql)
        ),
    };
    Ok(is_true(&driver.query(&query)?.concat().concat()))
}

/// Returns the highest surrogate key that earlier runs have seen or given out. Its row may have been deleted since.
pub fn recorded_surrogate(mut receipts: Receipts<'_>) -> Result<i64, RunError> {
    receipts.select(&Kind::Surrogate.all())?.last().map_or(Ok(0), |entry| entry.parse())
}

pub fn record_surrogate(receipts: &mut Receipts<'_>, last: i64) -> Result<(), RunError> {
    receipts.delete(&Kind::Surrogate.all())?;
    receipts.insert(Kind::Surrogate, [(String::new(), last.to_string())])
}
