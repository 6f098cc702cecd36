//! The `record` key: record types and how they nest.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::batch::Kind;
use crate::diagnostic::{At, Fault};
use crate::format::declaration::{Declaration, positional_specs};
use crate::format::fields::FieldSpec;
use crate::format::hierarchy::Hierarchy;
use crate::stage::{Binder, Port};

/// A record type.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "record type")]
pub struct RecordLayout {
    /// Names the type and its link.
    name: At<String>,
    /// The first field of its records, in any letter case.
    tag: At<String>,
    /// The type of the header that it stands under.
    parent: Option<At<String>>,
    /// The fields after the tag.
    #[serde(default)]
    fields: Vec<Declaration>,
}

/// The hierarchy, and each type's fields.
pub fn bind(layouts: &[RecordLayout], binder: &mut Binder<'_>) -> Option<(Hierarchy, Vec<Vec<FieldSpec>>)> {
    let fields = layouts.iter().map(|layout| positional_specs(&layout.fields, binder.faults)).collect();
    let names: Vec<&At<String>> = layouts.iter().map(|layout| &layout.name).collect();
    Port::check_names(&names, "record type", binder.faults);
    let mut hierarchy = Hierarchy::new(None);
    let kinds: Vec<Option<Kind>> =
        layouts.iter().map(|each| binder.keep(each.tag.parse(|tag| hierarchy.add(&each.name, tag)))).collect();
    let kinds: Vec<Kind> = kinds.into_iter().collect::<Option<_>>()?;
    let mut sound = true;
    for (layout, &kind) in layouts.iter().zip(&kinds) {
        let Some(parent) = &layout.parent else { continue };
        let nested = parent.parse(|parent| match names.iter().position(|name| name.value == *parent) {
            Some(position) => hierarchy.set_parent(kind, kinds[position]),
            None => Err(Fault::unknown("record type", parent, names.iter().map(|name| name.as_str()))),
        });
        sound &= binder.keep(nested).is_some();
    }
    sound.then_some((hierarchy, fields))
}
