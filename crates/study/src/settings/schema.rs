//! The JSON Schema of a study file, generated from its keys.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::Settings;

/// The schema, as JSON. It has every key and range, and leaves the rules between keys to the check.
pub fn schema() -> String {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(for_toml)).into_generator();
    let mut schema = generator.into_root_schema_for::<Settings>();
    schema.insert("title".into(), "burnprobe study".into());
    format!("{:#}", schema.as_value())
}

/// TOML has no null, and an editor has no use for the names of Rust's number types or for an empty default.
fn for_toml(schema: &mut Schema) {
    schema.remove("format");
    if schema.get("default").is_some_and(|default| default.is_null() || default == "") {
        schema.remove("default");
    }
    if let Some(Value::Object(section)) = schema.get_mut("default") {
        section.retain(|_, value| !value.is_null());
    }
    for key in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !(choice.is_null() || choice == "null" || choice["type"] == "null"));
        }
    }
}
