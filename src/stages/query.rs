//! Reads the rows of a query.
//!
//! ```text
//! parts                                                  part  price
//! P1  0.25  on     select part, price from parts    →    P1    0.25
//! P2  0.10  off    where state = ${state}
//! ```
//!
//! The result is read as a file in the [`ResultSet`] format, whose bytes a [`QueryInput`] gives. So its rows have records
//! like any others, and a replay reads the reject file in its place.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::value_format::ValueFormat;
use crate::batch::{Schema, SourceFile, Type};
use crate::config::Params;
use crate::database::{self, Address, Engine, QueryError};
use crate::diagnostic::{ConfigError, Result, RunError, Spanned, keep_secret};
use crate::expr::Sql;
use crate::format::{ByNumber, Content, ExtraFields, ResultSet};
use crate::hierarchy::declaration::{ColumnContext, Declaration, field_specs};
use crate::hierarchy::fields::{FieldSpec, Locator, WhenEmpty};
use crate::io::pattern::{Match, Pattern};
use crate::operator::{
    Binder, BoundStage, FileSource, FileState, Granularity, InputFile, Link, QueryInput, ReadSettings, SourceSpec,
    StageConfig, Wiring, discover_columns,
};
use crate::store::SortKey;

/// Reads the rows of a query in SQLite, MySQL, MariaDB or PostgreSQL. The columns have the names and types of the
/// result, and a row with a value that does not fit its type is rejected. [Queries](queries.md) has the rules.
///
/// ```toml
/// [[stage]]
/// name = "master"
/// type = "query"
/// url = "postgres://etl@db.example/shop"
/// password = "${env:SHOP_PASSWORD}"
/// sql = "select part_no, price from parts order by part_no"
/// ```
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// The database: `sqlite:PATH`, `mysql://USER@HOST:PORT/DATABASE` or `postgres://USER@HOST:PORT/DATABASE`.
    url: Spanned<String>,
    /// The password, usually taken from the environment with `${env:NAME}`.
    password: Option<String>,
    /// One statement in the database's own SQL, which may only read. `${name}` stands for a value and needs no quotes.
    #[schemars(with = "String")]
    sql: Spanned<Sql>,
    /// The columns to take from the result, with their types, as in `read`. With them, the job can be checked without
    /// its database.
    columns: Option<Spanned<Vec<Declaration>>>,
    /// A result with fewer rows fails the run. Unless it is given, so does an empty result that would leave a lookup no
    /// rows.
    min_records: Option<u64>,
}

impl StageConfig for Query {
    fn wiring(&self) -> Wiring<'_> {
        Wiring::Source
    }

    fn bind(self: Box<Self>, binder: &mut Binder<'_>) -> Option<BoundStage> {
        let declared = self.columns.as_ref().map(|columns| declared_columns(columns, binder));
        let address = binder.keep(self.url.parse(|url| Address::parse(url, self.password.as_deref())))?;
        let params = binder.params;
        let query =
            binder.keep(self.sql.parse(|sql| database::Query::new(address, &sql.0, |name| value(name, params))))?;
        let source = self.register(query, declared, binder)?;
        if self.columns.is_none() {
            let found = find_columns(source, binder);
            if binder.keep_run_result(found).is_none() && !binder.catalog.is_survey {
                return None;
            }
        }
        let specs = binder.catalog.sources[source].settings.content.columns()?;
        let link = Link {
            schema: Schema::new(specs.iter().map(FieldSpec::field).collect()),
            sources: vec![source],
            order: SortKey::SOURCE_ORDER.to_vec(),
            ..Link::default()
        };
        let start = move |context| FileSource::start(context, source, Vec::new());
        Some(BoundStage::source(Granularity::Row, start).output(link.clone()).rejecting(&link))
    }
}

impl Query {
    /// Adds the source to the catalog, and gives its number. Its one file is the result, unless a replay gives it others.
    fn register(
        &self,
        query: database::Query,
        declared: Option<Vec<FieldSpec>>,
        binder: &mut Binder<'_>,
    ) -> Option<usize> {
        let label = format!("{}#{}", query.address, binder.name);
        let pattern = binder.keep(Pattern::new(&Pattern::escape(binder.name)))?;
        // No output may replace an input's path, and no reject file is more readable than it. A server has no path.
        let path =
            PathBuf::from(if query.address.engine == Engine::Sqlite { &query.address.database } else { "/dev/null" });
        let result = InputFile {
            label: label.clone(),
            name: binder.name.to_owned(),
            ..InputFile::new(Match { path, captures: Vec::new() }, None)
        };
        let catalog = &mut *binder.catalog;
        let substitute = catalog.substitutes.iter().find(|substitute| substitute.source == binder.name);
        let is_substituted = substitute.is_some();
        let files = substitute.map_or(vec![result], |substitute| substitute.files.clone());
        let names = declared.iter().flatten().map(name_in_result).collect();
        let content = declared.map_or(Content::Discovered(Vec::new()), Content::Columns);
        let settings = ReadSettings { format: Arc::new(ResultSet), content, extra_fields: ExtraFields::Reject };
        let source = catalog.sources.len();
        catalog.sources.push(SourceSpec {
            name: binder.name.to_owned(),
            pattern: self.url.with(pattern),
            query: Some(Arc::new(QueryInput::new(query, label, names))),
            files: catalog.files.len()..catalog.files.len() + files.len(),
            file_states: files.iter().map(|file| FileState::new(file.stream_copy.clone())).collect(),
            is_substituted,
            keys: Arc::default(),
            settings: settings.clone(),
            settings_by_file: Arc::new(move |_| Ok(settings.clone())),
            hierarchy: None,
            unknown: Default::default(),
            groups: Vec::new(),
            indivisible: Vec::new(),
            whole_groups: Vec::new(),
            min_records: self.min_records,
            on_resend: Default::default(),
            is_acknowledged: false,
            has_windows: false,
        });
        catalog.files.extend(files.into_iter().map(|InputFile { at, label, name, stamp, excerpt, .. }| SourceFile {
            source,
            path: at.path,
            label,
            name,
            rank: 0,
            captures: Vec::new(),
            excerpt,
            stamp,
        }));
        Some(source)
    }
}

/// Looks up a parameter as an expression does. A value from the environment is a secret, which a server's message may
/// repeat.
fn value(name: &str, params: &Params) -> Result<String, ConfigError> {
    let value = params.value(name)?;
    if name.starts_with("env:") {
        keep_secret(&value, &format!("${{{name}}}"));
    }
    Ok(value)
}

fn declared_columns(columns: &Spanned<Vec<Declaration>>, binder: &mut Binder<'_>) -> Vec<FieldSpec> {
    binder.require_some(columns, "columns");
    let context = ColumnContext { has_header_row: true, ..ColumnContext::plain(&ByNumber) };
    let specs = field_specs(columns, context, binder.diagnostics);
    if specs.iter().any(FieldSpec::is_rest) {
        binder.error(columns.error("a query has no `rest`").help("join the values in its SQL"));
    }
    specs
}

fn name_in_result(spec: &FieldSpec) -> String {
    if let Some(Locator::Name(name)) = &spec.from { name.clone() } else { spec.name.clone() }
}

/// Gives a source that declares no columns those of its result, or in a replay those that its run had.
fn find_columns(source: usize, binder: &mut Binder<'_>) -> Result {
    let catalog = &mut *binder.catalog;
    let spec = &catalog.sources[source];
    let Some(input) = spec.files.clone().find_map(|index| spec.query_of(&catalog.files[index])) else {
        return discover_columns(catalog, source).map(drop);
    };
    let columns = input.query.describe().map_err(|QueryError { message, missing_table }| {
        let advice = missing_table.map(|table| {
            format!("; if this job's load is to create `{table}`, declare the `columns` of `{}`", spec.name)
        });
        RunError::new(format!("cannot read {}: {message}{}", input.label, advice.unwrap_or_default()))
    })?;
    catalog.sources[source].settings.content = Content::Discovered(columns.into_iter().map(nullable).collect());
    Ok(())
}

fn nullable((name, kind): (String, Type)) -> FieldSpec {
    FieldSpec { value_format: ValueFormat::plain(kind), when_empty: WhenEmpty::Null, ..FieldSpec::text(name.trim()) }
}
