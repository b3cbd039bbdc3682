//! The bytes of the `state` and `scenario` blobs: a fixed header with a version, then CBOR.
//! An error in decoding completes "its state ...".

use netlapse_scenario::{SavedScenario, Scenario};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format1;
use super::run::SavedRun;

const MAGIC: &[u8; 8] = b"NLAPSEST";
const STATE_VERSION: u32 = 2;
const SCENARIO_VERSION: u32 = 1;

pub fn encode_state(run: &SavedRun) -> Result<Vec<u8>, String> {
    encode(STATE_VERSION, run)
}

pub fn decode_state(bytes: &[u8]) -> Result<SavedRun, String> {
    match open(bytes, STATE_VERSION)? {
        (1, body) => decode::<format1::State>(body).map(Into::into),
        (_, body) => decode(body),
    }
}

pub fn encode_scenario(scenario: &Scenario) -> Result<Vec<u8>, String> {
    encode(SCENARIO_VERSION, &SavedScenario::from(scenario))
}

pub fn decode_scenario(bytes: &[u8]) -> Result<Scenario, String> {
    let scenario = decode::<SavedScenario>(open(bytes, SCENARIO_VERSION)?.1)?.into();
    match climbing_name(&scenario) {
        Some(name) => Err(format!("has the name {name:?}, which fits no file")),
        None => Ok(scenario),
    }
}

/// Output files are named after these, and a pack may come from anyone.
fn climbing_name(scenario: &Scenario) -> Option<&String> {
    let processes = scenario.hosts().flat_map(|it| &it.2.processes);
    (scenario.nodes.iter().map(|it| &it.name))
        .chain(processes.map(|it| &it.name))
        .chain(scenario.links.iter().map(|it| &it.name))
        .chain(scenario.radios.iter().map(|it| &it.name))
        .find(|it| it.contains('/') || ["", ".", ".."].contains(&it.as_str()))
}

fn encode(version: u32, value: &impl Serialize) -> Result<Vec<u8>, String> {
    let mut bytes = [&MAGIC[..], &version.to_le_bytes()].concat();
    ciborium::into_writer(value, &mut bytes)
        .map_err(|error| format!("cannot encode the run's state: {error}"))?;
    Ok(bytes)
}

/// The version and the body.
fn open(bytes: &[u8], latest: u32) -> Result<(u32, &[u8]), String> {
    let header = bytes
        .strip_prefix(MAGIC)
        .and_then(<[u8]>::split_first_chunk);
    let (&version, body) = header.ok_or("has no header")?;
    match u32::from_le_bytes(version) {
        version if (1..=latest).contains(&version) => Ok((version, body)),
        other => Err(format!(
            "has version {other}, and this netlapse reads up to version {latest}"
        )),
    }
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    ciborium::from_reader(body).map_err(|error| format!("is malformed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_is_refused_before_its_body_is_read() {
        let refusal = |bytes: &[u8]| decode_state(bytes).unwrap_err();
        assert!(refusal(b"NLAPSEST\x09\0\0\0junk").starts_with("has version 9,"));
        assert!(refusal(b"NLAPSEST\x01\0\0\0junk").starts_with("is malformed"));
        assert!(refusal(b"NLAPSEST\x02\0\0\0junk").starts_with("is malformed"));
        assert_eq!(refusal(b"NLAPSEST\x01"), "has no header");
    }
}
