//! What checkpoints store of a scenario.

use std::path::Path;

use ciborium::Value;
use netlapse_scenario::{IpVersion, NodeKind, Overrides, SavedScenario, Scenario};

use crate::folder;

/// [`every`], as the first release encoded it. Never write it again.
const FIRST: &[u8] = include_bytes!("stored/every.cbor");

/// Where the loader's default for a later field is not what runs did before it, set the field here.
fn every() -> Scenario {
    let path = folder().join("stored/every.yaml");
    let mut scenario = netlapse_scenario::load(&path, &Overrides::default()).unwrap();
    scenario.folder = "/stored".into();
    scenario.sources[0].name = "every.yaml".into();
    scenario.sources[0].text = "# Left out.".into();
    for node in &mut scenario.nodes {
        if let NodeKind::Host(host) = &mut node.kind {
            host.moderation.get_or_insert("100us".parse().unwrap());
        }
    }
    let NodeKind::Host(web) = &mut scenario.nodes[0].kind else {
        panic!("it is a host");
    };
    // The loader adds this for an image, and the release's did not.
    web.env.remove("HOSTNAME");
    let image = web.image.as_mut().unwrap();
    image.source.name = Some("demo:1".into());
    image.unpacked = Some(Path::new("/cache/demo").into());
    scenario
}

pub fn encode(scenario: &Scenario) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(&SavedScenario::from(scenario), &mut bytes).unwrap();
    bytes
}

pub fn decode(bytes: &[u8]) -> Result<Scenario, String> {
    let saved = ciborium::from_reader::<SavedScenario, _>(bytes);
    saved.map(Scenario::from).map_err(|error| error.to_string())
}

/// [`FIRST`], with one more entry in place of any of that name.
fn first_with(key: &str, value: &str) -> Vec<u8> {
    let whole: Value = ciborium::from_reader(FIRST).unwrap();
    let mut entries = whole.into_map().unwrap();
    entries.retain(|(name, _)| name.as_text() != Some(key));
    entries.push((key.into(), value.into()));
    let mut bytes = Vec::new();
    ciborium::into_writer(&Value::Map(entries), &mut bytes).unwrap();
    bytes
}

#[test]
fn what_the_first_release_stored_means_what_it_did() {
    assert_eq!(decode(FIRST).unwrap(), every());
    for (name, version) in [("V4", IpVersion::V4), ("V6", IpVersion::V6)] {
        assert_eq!(decode(&first_with("ip", name)).unwrap().ip, version);
    }
}

#[test]
fn every_part_survives_being_saved() {
    assert_eq!(decode(&encode(&every())).unwrap(), every());
}

#[test]
fn a_later_releases_setting_is_not_dropped() {
    let error = decode(&first_with("weather", "rain")).unwrap_err();
    assert!(error.contains("unknown field `weather`"), "{error}");
}
