//! Checkpoints hold their own kernel and agent, so what those speak is a stored format. This holds
//! the code to the descriptions in `tests/stored/protocols`, which have one fact a line.

mod agent;
mod headers;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use netlapse_guest::layout;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const BASE: &str = "base.txt";

type Facts = BTreeSet<String>;
/// By file name: `base.txt`, and `BIT-NAME.txt` for each capability.
type Description = BTreeMap<String, Facts>;

fn read_description(folder: &Path) -> Description {
    let entries = folder.read_dir().into_iter().flatten();
    let files = entries.map(|entry| {
        let entry = entry.unwrap();
        let text = fs::read_to_string(entry.path()).unwrap();
        let lines = text
            .lines()
            .filter(|it| !it.is_empty() && !it.starts_with('#'));
        let name = entry.file_name().into_string().unwrap();
        (name, lines.map(Into::into).collect())
    });
    files.collect()
}

fn problems(described: &Description, capabilities: u64, facts: &Facts) -> Vec<String> {
    let (mut problems, mut bits) = (Vec::new(), 0);
    for (file, lines) in described {
        let gone = lines.difference(facts);
        problems.extend(gone.map(|fact| format!("stored guests rely on this, of {file}: {fact}")));
        let bit = file.split_once('-').and_then(|(bit, _)| bit.parse().ok());
        match bit.and_then(|bit| 1_u64.checked_shl(bit)) {
            Some(bit) if bit & capabilities & !bits != 0 => bits |= bit,
            _ if file == BASE => {}
            _ => problems.push(format!("{file} has no bit of its own in CAPABILITIES")),
        }
    }
    let undescribed = (0..u64::BITS).filter(|bit| (capabilities & !bits) >> bit & 1 != 0);
    problems.extend(undescribed.map(|bit| format!("there is no {bit}-NAME.txt")));
    let is_new = |fact: &&String| !described.values().any(|lines| lines.contains(*fact));
    let new = facts.iter().filter(is_new);
    problems.extend(new.map(|fact| format!("no capability has this: {fact}")));
    problems
}

fn assert_described(protocol: &str, capabilities: u64, facts: &Facts) {
    let folder = Path::new("tests/stored/protocols").join(protocol);
    let described = read_description(&Path::new(ROOT).join(&folder));
    let problems = problems(&described, capabilities, facts);
    assert!(
        problems.is_empty(),
        "the code differs from {}. Leave the files there as they are, and add a capability as \
         docs/checkpoint-format.md says.\n{}\n",
        folder.display(),
        problems.join("\n")
    );
}

#[test]
fn the_channel_grows_only_by_capabilities() {
    let protocol = format!("channel-{}", layout::CHANNEL_VERSION);
    assert_described(&protocol, layout::CAPABILITIES, &headers::facts());
}

#[test]
fn the_agents_protocol_grows_only_by_capabilities() {
    let protocol = format!("agent-{}", netlapse_agent::VERSION);
    assert_described(&protocol, netlapse_agent::CAPABILITIES, &agent::facts());
}

#[test]
fn an_addition_needs_a_bit_and_a_file_and_nothing_else_may_change() {
    let set = |facts: &str| Facts::from_iter(facts.split(' ').map(Into::into));
    let found = |files: &[(&str, &str)], capabilities, facts| {
        let files = files.iter().map(|&(name, facts)| (name.into(), set(facts)));
        problems(&files.collect(), capabilities, &set(facts)).join("; ")
    };
    let (base, more) = ((BASE, "a b"), ("2-more.txt", "c"));
    assert_eq!(found(&[base], 0, "a b"), "");
    assert_eq!(found(&[base, more], 4, "a b c"), "");
    assert_eq!(found(&[base], 0, "a b c"), "no capability has this: c");
    assert_eq!(found(&[base], 4, "a b"), "there is no 2-NAME.txt");
    assert!(found(&[base, more], 0, "a b c").starts_with("2-more.txt has no bit"));
    assert!(found(&[base, more, ("2-too.txt", "c")], 4, "a b c").starts_with("2-too.txt has no"));
    assert!(found(&[base, more], 4, "a c").ends_with("of base.txt: b"));
}
