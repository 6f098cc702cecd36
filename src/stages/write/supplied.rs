//! Binds a `write` stage whose format supplies its record types.

use super::{Write, WrittenColumn};
use crate::batch::ColumnRef;
use crate::diagnostic::{ConfigError, Spanned};
use crate::format::WriteFormat;
use crate::hierarchy::declaration::{Declaration, LongColumn};
use crate::hierarchy::fields::{FieldSpec, Locator};
use crate::hierarchy::record_config::RecordConfig;
use crate::hierarchy::supplier::{TypeSupplier, declared_types};
use crate::hierarchy::tree::RecordType;
use crate::io::template::Template;
use crate::operator::{Binder, BoundStage};

impl Write {
    /// A single type of record is written as any rows are, and so can be appended, split into files, and encoded on any
    /// thread.
    pub(super) fn bind_supplied(
        &self,
        supplier: &dyn TypeSupplier,
        format: &dyn WriteFormat,
        template: Option<Template>,
        binder: &mut Binder<'_>,
    ) -> Option<BoundStage> {
        let columns = self
            .columns
            .as_ref()
            .map(|list| list.with(self.chosen(binder).into_iter().map(WrittenColumn::declaration).collect()));
        let declared = binder.keep(declared_types(supplier, self.record.as_ref(), columns.as_ref(), binder.span))?;
        let supplied = supplier.complete(&declared, Some(&binder.input().schema));
        let record = declared.with(binder.keep(supplied.map_err(|error| error.at(declared.span)))?);
        let ([only], true) = (&record[..], supplier.sole_type().is_some() && record.iter().all(is_plain)) else {
            return self.bind_records(&record, format, template, binder);
        };
        let fields =
            only.fields.iter().map(|field| bind_field(field, format, binder).map_err(|error| error.at(field.span)));
        let (sources, specs) = binder.keep(fields.collect::<Result<(Vec<_>, Vec<_>), _>>())?;
        let encoder = format.record_encoder(&RecordType::tagged(&only.name, ""), specs);
        self.bind_sink(sources, binder.keep(encoder.map_err(|error| error.at(record.span)))?, template, binder)
    }
}

/// Whether each row gives one record of the type, from its columns alone.
fn is_plain(config: &RecordConfig) -> bool {
    let is_trailer = config.controls.is_some() || config.closes.is_some() || config.last_line;
    !is_trailer && config.parent.is_none() && config.fields.iter().all(|field| LongColumn::of(field).constant.is_none())
}

fn bind_field(
    field: &Declaration,
    format: &dyn WriteFormat,
    binder: &Binder<'_>,
) -> Result<(ColumnRef, FieldSpec), ConfigError> {
    let LongColumn { name, from, format: picture, implied, sign, fill, at, position, .. } = LongColumn::of(field);
    let from = if let Some(Locator::Name(from)) = from { Some(field.with(from)) } else { None };
    let column = WrittenColumn { name: field.with(name), from, kind: None, format: picture, at, implied, sign, fill };
    let (source, spec) = column.bind(&binder.input().schema, format.addressing())?;
    Ok((source, FieldSpec { from: position.map(Locator::Position), ..spec }))
}

impl WrittenColumn {
    fn declaration(self) -> Declaration {
        let WrittenColumn { name: Spanned { value: name, span }, from, kind, format, at, implied, sign, fill } = self;
        let from = from.map(|from| Locator::Name(from.value));
        LongColumn { name, kind, from, format, at, implied, sign, fill, ..LongColumn::default() }.declared_at(span)
    }
}
