//! Binds the `controls` key of a trailer.

use std::collections::BTreeMap;

use super::controls::{Check, Controls, Total};
use super::declaration::stateless;
use super::record_types::RecordTypes;
use crate::batch::{ColumnRef, Field, RecordTypeId, Schema, Type};
use crate::config::Params;
use crate::diagnostic::{ConfigError, Diagnostics, Spanned};
use crate::expr::{Aggregate, Formula, Scope, Sql, Table};

impl Controls {
    pub fn bind(
        declared: &BTreeMap<String, Spanned<Sql>>,
        trailer: RecordTypeId,
        types: &RecordTypes,
        params: &Params,
        diagnostics: &mut Diagnostics,
    ) -> Option<Controls> {
        let hierarchy = &types.hierarchy;
        let errors = diagnostics.errors();
        let header =
            if hierarchy.get(trailer).has_own_controls { Some(trailer) } else { hierarchy.get(trailer).parent };
        let is_inside = |&kind: &RecordTypeId| {
            let record_type = hierarchy.get(kind);
            !(record_type.is_trailer && record_type.parent == header)
                && header.is_none_or(|header| hierarchy.is_below(kind, header))
        };
        let kinds: Vec<RecordTypeId> = hierarchy.kinds().filter(is_inside).collect();
        let table = |&kind: &RecordTypeId| Table {
            name: hierarchy.get(kind).name.clone(),
            view_of: hierarchy.get(kind).view_of.clone(),
            schema: types.get(kind).schema.clone(),
        };
        let tables: Vec<Table> = kinds.iter().map(table).collect();
        let mut schema = header.map(|header| types.get(header).schema.clone()).unwrap_or_default();
        let lines_at = schema.fields.len();
        schema.fields.push(Field::new("lines()", Type::Int));

        let mut scope = Scope::new(&schema, params).with_totals_over(&tables);
        let specs = &types.get(trailer).shape.specs;
        let mut check = |(name, sql): (&String, &Spanned<Sql>)| {
            let unknown =
                || ConfigError::unknown("field", name, specs.iter().map(|spec| spec.name.as_str())).at(sql.span);
            let field = specs.iter().position(|spec| Schema::same_name(&spec.name, name)).ok_or_else(unknown)?;
            let formula = stateless(scope.value(sql), sql)?;
            let kind = specs[field].value_format.kind();
            match formula.kind().common(kind) {
                Some(_) => Ok(Check { field, formula }),
                None => Err(sql
                    .error(format!("`{name}` is {kind}, and its control is {}", formula.kind()))
                    .help("give the field that type")),
            }
        };
        let mut checks: Vec<Check> = declared.iter().filter_map(|control| diagnostics.keep(check(control))).collect();
        checks.sort_by_key(|check| check.field);
        let totals: Vec<Total> = scope
            .totals
            .into_iter()
            .map(|(position, aggregate)| Total::new(position, kinds[aggregate.table], aggregate, types))
            .collect();
        if totals.iter().any(|total| total.aggregate.grows() || total.aggregate.formulas().any(Formula::has_state)) {
            diagnostics.add(
                declared.values().next()?.error("a control cannot use DISTINCT, median, string_agg, lag or row_number"),
            );
        }
        (diagnostics.errors() == errors).then_some(Controls { trailer, header, checks, lines_at, totals })
    }
}

impl Total {
    fn new(position: usize, over: RecordTypeId, aggregate: Aggregate, types: &RecordTypes) -> Total {
        let layout = types.get(over);
        let reads = |position| {
            aggregate.formulas().flat_map(Formula::columns).any(|(column, _)| column == ColumnRef::Data(position))
        };
        let mut fields: Vec<usize> =
            (0..layout.shape.specs.len()).filter(|&field| reads(layout.column_of(field))).collect();
        if let Some(repeat) = &layout.repeat
            && repeat.with_index
            && reads(layout.column_of(repeat.field) + 1)
        {
            fields.push(repeat.field);
        }
        let by_value = layout.repeat.as_ref().is_some_and(|repeat| fields.contains(&repeat.field));
        let reads_inherited = (0..layout.inherited).any(reads);
        Total { position, over, aggregate, fields, by_value, reads_inherited }
    }
}
