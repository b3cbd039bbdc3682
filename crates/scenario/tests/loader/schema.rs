//! The JSON Schema tells editors what the loader takes.

use netlapse_scenario::json_schema;
use regex::Regex;
use serde_json::json;

use crate::try_with;

#[test]
fn a_key_has_its_shape_and_its_meaning() {
    let schema = json_schema();
    let link = &schema["definitions"]["link"];
    let delay = &link["properties"]["delay"];
    assert_eq!(delay["description"], "One way. Default: 1ms.");
    assert_eq!(delay["anyOf"][0], json!({"$ref": "#/definitions/time"}));
    assert_eq!(link["required"], json!(["between"]));
}

#[test]
fn the_loader_offers_the_same_keys() {
    let schema = json_schema();
    let error = try_with("hosts: {a: {zzz: 1}}", &[])
        .unwrap_err()
        .to_string();
    let mut offered = Vec::from_iter(error.split_once("the keys are ").unwrap().1.split(", "));
    offered.sort_unstable();
    let listed = schema["definitions"]["host"]["properties"].as_object();
    assert_eq!(offered, Vec::from_iter(listed.unwrap().keys()));
}

#[test]
fn every_reference_leads_somewhere() {
    let schema = json_schema();
    let (text, reference) = (schema.to_string(), Regex::new(r##""#/(.*?)""##).unwrap());
    for found in reference.captures_iter(&text) {
        let target = schema.pointer(&format!("/{}", &found[1]));
        assert!(target.is_some(), "{}", &found[1]);
    }
}
