//! The stages, and the table by which a job's `type` finds one. Stages never import each other.

mod acknowledge;
mod aggregate;
mod carry_forward;
mod change_capture;
mod column_import;
mod dedupe;
mod explode;
mod funnel;
mod include;
mod join;
mod load;
mod lookup;
mod pivot;
mod query;
mod read;
mod rebuild;
mod restore;
mod route;
mod sort;
mod transform;
mod unpivot;
mod validate;
mod whole_groups;
mod write;
mod write_original;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

pub use self::include::Include;
use crate::config::{self, Item, Node, Params};
use crate::diagnostic::{ConfigError, Diagnostics, closest};
use crate::format::key_names;
use crate::operator::StageConfig;

pub const STAGE_TYPES: &[StageType] = &[
    StageType { name: "read", load: read::load, schema: read::schema },
    StageType { name: "write", load: write::load, schema: write::schema },
    StageType::of::<query::Query>("query"),
    StageType::of::<load::Load>("load"),
    StageType::of::<carry_forward::CarryForward>("carry_forward"),
    StageType::of::<column_import::ColumnImport>("column_import"),
    StageType::of::<lookup::Lookup>("lookup"),
    StageType::of::<join::Join>("join"),
    StageType::of::<change_capture::ChangeCapture>("change_capture"),
    StageType::of::<transform::Transform>("transform"),
    StageType::of::<validate::Validate>("validate"),
    StageType::of::<route::Route>("route"),
    StageType::of::<explode::Explode>("explode"),
    StageType::of::<unpivot::Unpivot>("unpivot"),
    StageType::of::<pivot::Pivot>("pivot"),
    StageType::of::<aggregate::Aggregate>("aggregate"),
    StageType::of::<whole_groups::WholeGroups>("whole_groups"),
    StageType::of::<funnel::Funnel>("funnel"),
    StageType::of::<sort::Sort>("sort"),
    StageType::of::<dedupe::Dedupe>("dedupe"),
    StageType::of::<restore::Restore>("restore"),
    StageType::of::<write_original::WriteOriginal>("write_original"),
    StageType::of::<rebuild::Rebuild>("rebuild"),
    StageType::of::<acknowledge::Acknowledge>("acknowledge"),
    StageType { name: Include::TYPE, load: |_, _, _| None, schema: Include::json_schema },
];

/// The keys that every stage has, and that the job reads for it.
pub const COMMON_KEYS: [&str; 4] = ["name", "type", "from", "on_reject"];

type Load = fn(&Node, &Params, &mut Diagnostics) -> Option<Box<dyn StageConfig>>;

pub struct StageType {
    pub name: &'static str,
    pub load: Load,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

impl StageType {
    const fn of<C: StageConfig + DeserializeOwned + JsonSchema + 'static>(name: &'static str) -> StageType {
        StageType {
            name,
            load: |node, params, diagnostics| {
                Some(Box::new(config::load::<C>(node, params, &COMMON_KEYS, diagnostics)?))
            },
            schema: C::json_schema,
        }
    }
}

/// Loads the keys of a stage that has a format. The keys of formats are set aside, until the stage knows which it has.
fn load_with_format<C: DeserializeOwned + JsonSchema>(
    node: &Node,
    format_keys: &[String],
    params: &Params,
    diagnostics: &mut Diagnostics,
) -> Option<(C, Node)> {
    let stage_keys = key_names(C::json_schema);
    let known = || stage_keys.iter().chain(format_keys).map(String::as_str).chain(COMMON_KEYS);
    let is_format_key = |key: &str| format_keys.iter().any(|format_key| format_key == key);
    let mut stage_entries = Vec::new();
    let mut format_entries = Vec::new();
    for (key, value) in node.entries().iter().cloned() {
        if is_format_key(&key) {
            format_entries.push((key, value));
        } else if !known().any(|name| name == *key)
            && let Some(meant) = closest(&key, known()).filter(|meant| is_format_key(meant))
        {
            // Checking goes on with the key that was probably meant.
            diagnostics.add(ConfigError::unknown("key", &key, known()).at(key.span));
            if node.get(meant).is_none() {
                format_entries.push((key.with(meant.to_owned()), value));
            }
        } else {
            stage_entries.push((key, value));
        }
    }
    let other_keys: Vec<&str> = known().skip(stage_keys.len()).collect();
    let config = config::load(&node.with(Item::Table(stage_entries)), params, &other_keys, diagnostics)?;
    Some((config, node.with(Item::Table(format_entries))))
}

/// The default of a key that is on unless turned off.
fn on() -> bool {
    true
}

#[cfg(test)]
mod reference;
