//! The JSON Schema of job files, made from the stages' config structs.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::io::remote::ServerSettings;
use crate::stages::{COMMON_KEYS, STAGE_TYPES};

pub fn schema() -> String {
    let mut generator = SchemaSettings::draft07().into_generator();
    let mut branches = Vec::new();
    for stage in STAGE_TYPES {
        let mut stage_schema = (stage.schema)(&mut generator).to_value();
        allow_shorthands_in_keys(&mut stage_schema);
        if let Some(choices) = stage_schema.pointer_mut("/properties/record/anyOf").and_then(Value::as_array_mut) {
            choices.push(json!({ "type": "string", "description": "A shared layout." }));
        }
        for key in COMMON_KEYS {
            stage_schema["properties"][key] = json!({});
        }
        branches.push(
            json!({ "if": { "properties": { "type": { "const": stage.name } }, "required": ["type"] }, "then": stage_schema }),
        );
    }
    let server = generator.subschema_for::<ServerSettings>();
    let mut definitions = generator.take_definitions(false);
    definitions.values_mut().for_each(allow_shorthands_in_keys);
    let types: Vec<&str> = STAGE_TYPES.iter().map(|stage| stage.name).collect();
    let stage = json!({
        "type": "object",
        "required": ["name", "type"],
        "properties": {
            "name": { "type": "string", "description": "The name by which other stages read this one." },
            "type": { "enum": types, "description": "What the stage does." },
            "from": { "type": ["string", "array"], "items": { "type": "string" }, "description": "`stage` or `stage.port`. Unless given, the stage above." },
            "on_reject": { "enum": ["fail", "drop", "listed", "handled"], "description": "What becomes of the stage's rejects." },
        },
        "allOf": branches,
    });
    let required =
        json!({ "type": "object", "properties": { "required": { "const": true } }, "additionalProperties": false });
    let parameter = json!({ "anyOf": [{ "type": ["string", "number", "boolean"] }, required] });
    let job = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "stagerun job",
        "type": "object",
        "required": ["stage"],
        "additionalProperties": false,
        "properties": {
            "params": { "type": "object", "additionalProperties": parameter, "description": "Each parameter with its default, or `{ required = true }`." },
            "server": { "type": "array", "items": server },
            "stage": { "type": "array", "items": stage },
        },
        "definitions": definitions,
    });
    format!("{job:#}\n")
}

fn allow_shorthands_in_keys(table: &mut Value) {
    if let Some(keys) = table.get_mut("properties").and_then(Value::as_object_mut) {
        keys.values_mut().for_each(allow_shorthands);
    }
}

/// Adds the shorthands that a job may use: one item stands for a list, a number for text, and `${name}` for anything.
fn allow_shorthands(schema: &mut Value) {
    let has_type = |kind: &str| schema["type"] == kind || schema["type"][0] == kind;
    let shorthand = if has_type("array") {
        allow_shorthands(&mut schema["items"]);
        schema["items"].clone()
    } else if has_type("boolean") || has_type("integer") || schema.get("enum").is_some() {
        json!({ "type": "string", "pattern": "\\$\\{" })
    } else if has_type("string") {
        json!({ "type": "number" })
    } else {
        if let Some(choices) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
            choices.iter_mut().for_each(allow_shorthands);
        }
        return;
    };
    let description = schema.as_object_mut().and_then(|object| object.shift_remove("description"));
    *schema = json!({ "anyOf": [schema.take(), shorthand] });
    if let Some(description) = description {
        schema["description"] = description;
    }
}
