//! `select` lists: binding them, and computing their columns.

use super::formula::Formula;
use super::parser;
use super::scope::Scope;
use super::syntax::{SelectItem, Sql, Syntax, SyntaxKind};
use crate::batch::{Batch, ColumnRef, Field, OwnedValue, Rejects, Schema, Type};
use crate::diagnostic::{ConfigError, Diagnostics, Result, Spanned};

/// A bound `select` list.
pub struct Projection {
    definitions: Vec<Definition>,
    output: Vec<usize>,
    pub fields: Vec<Field>,
}

/// A column that an item of the list computes.
pub struct Definition {
    pub position: usize,
    name: String,
    pub formula: Formula,
}

impl Definition {
    pub fn compute(&self, batch: &mut Batch, rejects: &mut Rejects) -> Result {
        let column = self.formula.column(batch, &self.name, rejects)?;
        batch.put_column(self.position, column);
        Ok(())
    }
}

impl Projection {
    /// Adds a column to the output, in the place of one that has its name.
    fn put(&mut self, position: usize, field: &Field) {
        match self.fields.iter().position(|existing| Schema::same_name(&existing.name, &field.name)) {
            Some(index) => {
                self.output[index] = position;
                self.fields[index] = field.clone();
            }
            None => {
                self.output.push(position);
                self.fields.push(field.clone());
            }
        }
    }

    pub fn put_unless_named(&mut self, position: usize, field: &Field) {
        if !self.fields.iter().any(|existing| Schema::same_name(&existing.name, &field.name)) {
            self.put(position, field);
        }
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.definitions.iter().map(|definition| &definition.formula)
    }

    /// Leaves it to the caller to compute the columns before it calls [`apply`](Self::apply).
    pub fn take_definitions(&mut self) -> Vec<Definition> {
        std::mem::take(&mut self.definitions)
    }

    /// Computes the output's columns, and selects the rows that have not been rejected.
    pub fn apply(&self, mut batch: Batch, rejects: &mut Rejects) -> Result<Batch> {
        self.definitions.iter().try_for_each(|definition| definition.compute(&mut batch, rejects))?;
        let columns = self.output.iter().map(|&position| batch.columns[position].clone()).collect();
        Ok(Batch { columns, rows: rejects.survivors(&batch.rows), ..batch })
    }
}

impl Scope<'_> {
    /// Binds a list in which each item may use the names before it, and `*` stands for the columns of `star`. Returns
    /// `None` only after an error.
    pub fn select(
        &mut self,
        items: &[Spanned<Sql>],
        star: &Schema,
        diagnostics: &mut Diagnostics,
    ) -> Option<Projection> {
        let mut projection = Projection { definitions: Vec::new(), output: Vec::new(), fields: Vec::new() };
        let names: Vec<String> = star.visible().map(|position| star.fields[position].name.clone()).collect();
        let mut all_named = true;
        for sql in items {
            let added = parser::item(sql).and_then(|item| match item {
                SelectItem::All { except } => self.expand_star(&names, &except, sql).map(|positions| {
                    for position in positions {
                        projection.put(position, &self.schema.fields[position]);
                    }
                }),
                SelectItem::One { value, alias } => self.select_one(sql, &value, alias, &mut projection, diagnostics),
            });
            all_named &= diagnostics.keep(added).is_some();
        }
        (all_named && self.untyped.is_empty()).then_some(projection)
    }

    /// Returns the positions of the columns that `* EXCEPT (...)` stands for.
    fn expand_star(&self, names: &[String], except: &[Syntax], sql: &Spanned<Sql>) -> Result<Vec<usize>, ConfigError> {
        let position = |syntax: &Syntax| match &syntax.form {
            SyntaxKind::Name(name) => self.schema.find_data(name).map_err(|error| sql.locate(error, &syntax.part)),
            _ => Err(sql.locate(ConfigError::new("expected a column's name"), &syntax.part)),
        };
        let left_out: Vec<usize> = except.iter().map(position).collect::<Result<_, _>>()?;
        Ok(names
            .iter()
            .filter_map(|name| self.schema.position(name))
            .filter(|position| !left_out.contains(position))
            .collect())
    }

    fn select_one(
        &mut self,
        sql: &Spanned<Sql>,
        value: &Syntax,
        alias: Option<String>,
        projection: &mut Projection,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), ConfigError> {
        let column = if let SyntaxKind::Name(name) = &value.form {
            self.find(name).ok().map(|column| (column, name))
        } else {
            None
        };
        let name = match (alias, column) {
            (None, Some((ColumnRef::Data(position), name))) => {
                projection.put(
                    position,
                    &Field { name: name.clone(), hidden: false, ..self.schema.fields[position].clone() },
                );
                return Ok(());
            }
            (Some(alias), _) => Field::check_name(&alias).map(|()| alias).map_err(|error| error.at(sql.span))?,
            (None, _) => {
                self.compile(sql, value)?;
                return Err(sql
                    .error("the result needs a name")
                    .help(format!("write \"{} AS name\"", sql.excerpt(&value.part))));
            }
        };
        let formula = diagnostics.keep(self.compile(sql, value));
        let field = match column {
            Some((column, _)) => Field { name, hidden: false, ..self.schema.field(column) },
            None => Field {
                constant: formula.as_ref().and_then(Formula::constant).map(|value| {
                    let mut constant = OwnedValue::Null;
                    constant.set(value);
                    constant
                }),
                ..Field::new(name, formula.as_ref().map_or(Type::Text, Formula::kind))
            },
        };
        let position = self.define(field.clone());
        projection.put(position, &field);
        match formula {
            Some(formula) => projection.definitions.push(Definition { position, name: field.name, formula }),
            None => self.untyped.push(position),
        }
        Ok(())
    }
}
