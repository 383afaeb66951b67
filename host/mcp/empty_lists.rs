//! Lua's `{}` is both an empty object and an empty list. A tool's schema says which is meant.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

/// A schema may refer to itself, or to the same part over and over.
const MOST_CHOICES: usize = 32;

pub fn mend(fields: &mut JsonObject, schema: &JsonObject) {
    let root = Value::Object(schema.clone());
    mend_fields(fields, &choices(vec![&root], &root), &root);
}

fn mend_fields(fields: &mut JsonObject, schemas: &[&Value], root: &Value) {
    for (name, value) in fields {
        let own = schemas.iter().map(|schema| {
            let named = schema["properties"].get(name);
            named.unwrap_or(&schema["additionalProperties"])
        });
        mend_value(value, &choices(own.collect(), root), root);
    }
}

fn mend_value(value: &mut Value, schemas: &[&Value], root: &Value) {
    let allows = |kind: &str| {
        let mut kinds = schemas.iter().map(|schema| &schema["type"]);
        kinds.any(|kinds| kinds == kind || listed(kinds).any(|one| one == kind))
    };
    match value {
        Value::Object(fields) if !fields.is_empty() => mend_fields(fields, schemas, root),
        Value::Object(_) if allows("array") && !allows("object") => *value = json!([]),
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                let own = schemas.iter().map(|list| {
                    // Older drafts list a tuple's schemas under `items`.
                    let placed = list["prefixItems"].get(at).or(list["items"].get(at));
                    placed.unwrap_or(&list["items"])
                });
                if item.is_object() || item.is_array() {
                    mend_value(item, &choices(own.collect(), root), root);
                }
            }
        }
        _ => {}
    }
}

/// The schemas, with those that they refer to or offer a choice of.
fn choices<'a>(mut schemas: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    schemas.retain(|schema| schema.is_object());
    for at in 0..MOST_CHOICES {
        let Some(&schema) = schemas.get(at) else {
            break;
        };
        let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        schemas.extend(pointer.and_then(|pointer| root.pointer(pointer)));
        for key in ["anyOf", "oneOf", "allOf"] {
            schemas.extend(listed(&schema[key]).take(MOST_CHOICES));
        }
        schemas.truncate(MOST_CHOICES);
    }
    schemas
}

fn listed(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_list_is_found_in_a_map_and_in_a_tuple() {
        let (list, object) = (json!({ "type": "array" }), json!({ "type": "object" }));
        let schema = json!({ "properties": {
            "map": { "properties": { "own": object }, "additionalProperties": list },
            "tuple": { "prefixItems": [list, object], "items": list },
            "old": { "items": [object, list] },
        } });
        let mut value =
            json!({ "map": { "own": {}, "k": {} }, "tuple": [{}, {}, {}], "old": [{}, {}] });
        super::mend(value.as_object_mut().unwrap(), schema.as_object().unwrap());
        assert_eq!(
            value,
            json!({ "map": { "own": {}, "k": [] }, "tuple": [[], {}, []], "old": [{}, []] })
        );
    }

    #[test]
    fn a_list_is_found_behind_references_choices_and_items() {
        let schema = json!({
            "$defs": { "node": { "anyOf": [{ "$ref": "#/$defs/node" }, { "properties": { "tags": { "type": "array" } } }] } },
            "properties": {
                "nullable": { "type": ["array", "null"] },
                "either": { "type": ["array", "object"] },
                "nodes": { "type": "array", "items": { "$ref": "#/$defs/node" } },
            },
        });
        let mut value =
            json!({ "nullable": {}, "either": {}, "nodes": [{ "tags": {} }], "other": {} });
        super::mend(value.as_object_mut().unwrap(), schema.as_object().unwrap());
        assert_eq!(
            value,
            json!({ "nullable": [], "either": {}, "nodes": [{ "tags": [] }], "other": {} })
        );
    }
}
