//! The saved form as a stored format, from the first release's checkpoint of every medium and model.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ciborium::Value;
use netlapse_net::{Network, Plan, Saved, format1};
use netlapse_scenario::{Overrides, Scenario};
use netlapse_units::Time;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::random::Dice;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn stored() -> (Scenario, Plan, Saved) {
    #[derive(serde::Deserialize)]
    struct Checkpoint {
        network: format1::State,
    }
    let folder = path("../../tests/stored/format-1");
    let file = folder.join("lab/world.yaml");
    let scenario = netlapse_scenario::load(&file, &Overrides::default()).unwrap();
    let state = fs::read(folder.join("state")).unwrap();
    let header = b"NLAPSEST\x01\0\0\0";
    let old: Checkpoint = ciborium::from_reader(state.strip_prefix(header).unwrap()).unwrap();
    let plan = Plan::new(&scenario).unwrap();
    (scenario, plan, old.network.into())
}

fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

/// Runs to the end with silent hosts, and hashes all that comes out.
fn finish(scenario: &Scenario, mut network: Network) -> u64 {
    let (mut hash, start) = (Xxh3::new(), network.now());
    let mut note = |numbers: [u64; 3], bytes: &[u8]| {
        hash.update(numbers.map(u64::to_le_bytes).as_flattened());
        hash.update(bytes);
    };
    let events = scenario.events.iter().filter(|it| it.at >= start);
    for event in events.map(Some).chain([None]) {
        let stop = event.map_or(scenario.until, |it| it.at);
        network.advance_to(stop);
        for host in 0..scenario.host_count() {
            network.deliver(host, stop, |it| {
                note([host as u64, it.port.into(), it.time.as_nanos()], it.frame);
                true
            });
        }
        network.take_captures(|it| {
            note([it.tap as u64, it.end as u64, it.time.as_nanos()], it.frame);
        });
        event.map(|it| network.apply(it));
    }
    let report = network.report(scenario);
    for (_, name, [first, second]) in report.digests {
        note([first, second, 0], name.as_bytes());
    }
    hash.digest()
}

#[test]
fn format_1_goes_on_to_a_known_end() {
    /// Commit b619510 gives 0x7dff_fde0_a69c_a9ec, as it times 802.11 frames wrongly.
    const END: u64 = 0x1dbc_b607_4fe5_686b;
    let (scenario, plan, saved) = stored();
    let network = Network::restore(&scenario, &plan, &saved).unwrap();
    assert_eq!(network.now(), Time::from_nanos(1_317_200_000));
    let again: Saved = ciborium::from_reader(&encode(&network.save())[..]).unwrap();
    let copy = Network::restore(&scenario, &plan, &again).unwrap();
    assert!(copy.save() == again, "saving is not canonical");
    assert_eq!([network, copy].map(|it| finish(&scenario, it)), [END; 2]);
}

/// Turns each medium's bytes into the value that they encode, or back.
fn recode_media(saved: &mut Value) {
    let mut fields = saved.as_map_mut().unwrap().iter_mut();
    let (_, media) = fields.find(|it| it.0.as_text() == Some("media")).unwrap();
    for (_, medium) in media.as_map_mut().unwrap() {
        *medium = match &*medium {
            Value::Bytes(bytes) => ciborium::from_reader(&bytes[..]).unwrap(),
            value => Value::Bytes(encode(value)),
        };
    }
}

fn opened(saved: &Saved) -> Value {
    let mut value = Value::serialized(saved).unwrap();
    recode_media(&mut value);
    value
}

/// Each set of named fields in a value, after the name that leads to it.
fn shapes(value: &Value, name: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|it| shapes(it, name, found)),
        Value::Map(entries) => {
            let fields: Vec<_> = entries.iter().filter_map(|it| it.0.as_text()).collect();
            if !fields.is_empty() {
                found.insert(format!("{name}: {}\n", fields.join(" ")));
            }
            for (key, value) in entries {
                shapes(key, name, found);
                shapes(value, key.as_text().unwrap_or(name), found);
            }
        }
        _ => {}
    }
}

#[test]
fn the_layout_is_the_one_that_checkpoints_have() {
    let (scenario, plan, saved) = stored();
    let saved = Network::restore(&scenario, &plan, &saved).unwrap().save();
    let mut lines = BTreeSet::new();
    shapes(&opened(&saved), "network", &mut lines);
    let mut layout = String::from_iter(lines);
    layout += &format!("the bytes hash to {:016x}\n", xxh3_64(&encode(&saved)));
    assert!(
        layout == fs::read_to_string(path("tests/net/layout.txt")).unwrap(),
        "The saved types have changed. Keep stored checkpoints readable, as \
         docs/checkpoint-format.md says, and then put this in layout.txt:\n{layout}"
    );
}

/// Damages one thing, somewhere down a random path.
fn damage(value: &mut Value, dice: &mut Dice) {
    let is_here = dice.below(12) == 0;
    match value {
        Value::Array(items) if is_here => drop(items.pop()),
        Value::Array(items) if !items.is_empty() => {
            let index = dice.below(items.len());
            damage(&mut items[index], dice);
        }
        Value::Map(entries) if !entries.is_empty() => {
            let index = dice.below(entries.len());
            damage(&mut entries[index].1, dice);
        }
        Value::Integer(number) => *number = dice.pick(&[0, 1, 99, 1u64 << 40]).into(),
        Value::Bytes(bytes) => bytes.truncate(3),
        Value::Bool(flag) => *flag = !*flag,
        other => *other = Value::Null,
    }
}

#[test]
fn a_damaged_state_is_restored_or_refused_but_causes_no_panic() {
    let (scenario, plan, saved) = stored();
    let whole = opened(&Network::restore(&scenario, &plan, &saved).unwrap().save());
    let mut refusals = BTreeSet::new();
    for seed in 0..40 {
        let (mut value, mut dice) = (whole.clone(), Dice::new(seed, "damage"));
        let media = &mut value.as_map_mut().unwrap().last_mut().unwrap().1;
        (0..3).for_each(|_| damage(media, &mut dice));
        recode_media(&mut value);
        let restored = Network::restore(&scenario, &plan, &value.deserialized().unwrap());
        refusals.extend(restored.err().map(|it| it.to_string()));
    }
    assert!(refusals.len() > 8, "{refusals:?}");
}

#[test]
fn the_state_of_another_scenario_is_refused_by_name() {
    let (mut scenario, _, saved) = stored();
    scenario.radios.pop();
    let refusal = Network::restore(&scenario, &Plan::new(&scenario).unwrap(), &saved);
    let expected = "radios: it has 3, where the scenario has 2";
    assert_eq!(refusal.unwrap_err().to_string(), expected);
}
