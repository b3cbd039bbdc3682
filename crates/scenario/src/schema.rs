//! A JSON Schema for editors, made from the loader's table of keys.

use serde_json::{Map, Value, json};

use crate::keys::{Keys, Shape};
use crate::read::SCENARIO;

const NUMBER: &str = r"^\s*[-+]?[0-9.][0-9._]*([eE][-+]?[0-9]+)?\s*";

/// It knows keys, types and units. Names, ranges and the rest are the loader's to check.
pub fn json_schema() -> Value {
    let mut definitions = Definitions(scalars());
    let mut schema = definitions.map(&SCENARIO);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "A netlapse scenario".into();
    schema["patternProperties"] = json!({"^x-": {"description": "Ignored; it can hold anchors."}});
    schema["definitions"] = definitions.0;
    schema
}

/// The scalars, and the kinds of map that have been met so far.
struct Definitions(Value);

impl Definitions {
    fn map(&mut self, keys: &Keys) -> Value {
        let (mut properties, mut required) = (json!({}), Vec::new());
        for key in keys.all() {
            properties[key.name] = slot(self.each(key.shapes));
            properties[key.name]["description"] = key.meaning.concat().trim().into();
            required.extend(key.is_required.then_some(key.name));
        }
        json!({
            "title": keys.of,
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        })
    }

    fn each(&mut self, shapes: &[Shape]) -> Vec<Value> {
        shapes.iter().map(|it| self.shape(it)).collect()
    }

    fn shape(&mut self, shape: &Shape) -> Value {
        match *shape {
            Shape::Scalar(name) => reference(name),
            Shape::Word(word) => json!({"const": word}),
            Shape::Map(keys) => {
                let name = keys.name.to_ascii_lowercase();
                if self.0.get(&name).is_none() {
                    self.0[&name] = self.map(keys);
                }
                assert_eq!(self.0[&name]["title"], keys.of, "two kinds are `{name}`");
                reference(&name)
            }
            Shape::List(item) => list(self.each(item)),
            Shape::OneOrList(item) => {
                let mut choices = self.each(item);
                choices.push(list(choices.clone()));
                json!({"anyOf": choices})
            }
            Shape::Named(item) => {
                json!({"type": "object", "additionalProperties": slot(self.each(item))})
            }
        }
    }
}

fn scalars() -> Value {
    let quantity = |units: &str, example: &str| {
        json!({
            "type": "string",
            "pattern": format!(r"{NUMBER}({units})\s*$"),
            "patternErrorMessage": format!("Expected a number with its unit, such as {example}."),
        })
    };
    let form = |properties: Value| {
        let keys = Vec::from_iter(properties.as_object().into_iter().flat_map(Map::keys));
        json!({
            "type": "object",
            "required": keys,
            "properties": properties,
            "additionalProperties": false,
        })
    };
    json!({
        "text": {"type": ["string", "number", "boolean"]},
        "command": {"anyOf": [reference("text"), list(vec![reference("text")])]},
        "integer": {"type": ["integer", "string"], "pattern": "^[-+]?[0-9][0-9_]*$"},
        "bool": {"enum": [true, false, "yes", "no", "on", "off"]},
        "time": quantity("ns|[uµμ]s|ms|s|min|h|d", "20ms"),
        "rate": quantity("[kKmMgGtT]?[bB]([iI][tT](/[sS])?|[pP][sS])", "50Mbit"),
        "cell_rate": {"anyOf": [reference("rate"), quantity("cps", "8000cps")]},
        "size": quantity("([KMGT]i|[kMGT])?B", "64MiB"),
        "percent": quantity("%", "0.1%"),
        "by_member": {"anyOf": [
            {"type": "string", "pattern": r"\{\{(i|host)\}\}"},
            form(json!({
                "each": {"type": "array", "description": "One value for each member of the group."},
            })),
            form(json!({
                "from": {"description": "The value for the group's first member."},
                "step": {"description": "What each further member adds."},
            })),
        ]},
    })
}

/// Any value may be `null`, or differ among the members of a group.
fn slot(mut choices: Vec<Value>) -> Value {
    choices.extend([json!({"type": "null"}), reference("by_member")]);
    json!({"anyOf": choices})
}

fn list(choices: Vec<Value>) -> Value {
    json!({"type": "array", "items": slot(choices)})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}
