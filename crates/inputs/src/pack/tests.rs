//! Packs with sound checksums, and indexes that lie.

use std::fs;

use super::format::{Header, Member};
use super::read::Archive;
use crate::{Hash, Name};

fn refusal(members: &[(&str, u64, &[u8])], body: &[u8]) -> String {
    let members = members.iter().map(|&(name, size, bytes)| Member {
        name: Name::new(name),
        size,
        hash: Hash::of(bytes),
    });
    let index = serde_json::to_vec(&Vec::from_iter(members)).unwrap();
    let [index, body] = [&index[..], body].map(|it| zstd::encode_all(it, 1).unwrap());
    let header = Header {
        index_size: index.len().try_into().unwrap(),
        body_size: body.len() as u64,
        checksum: blake3::hash(&[&index[..], &body].concat()),
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [header.encode(), index, body].concat()).unwrap();
    let checked = Archive::open(file.path()).and_then(|mut it| it.check());
    checked.unwrap_err().to_string()
}

#[test]
fn no_name_leads_out_or_clashes() {
    for name in ["../x", "/etc/x", "a/../../x", "", ".", "./x"] {
        assert!(
            refusal(&[(name, 0, b"")], b"").ends_with("leads out of it"),
            "{name}"
        );
    }
    assert!(refusal(&[("a/b", 0, b""), ("a//b", 0, b"")], b"").ends_with("not unique"));
    assert!(refusal(&[("a", 0, b""), ("a/b", 0, b"")], b"").ends_with("inside a file"));
}

#[test]
fn sizes_are_held_to_the_limit_and_the_body_to_the_sizes() {
    let huge = [("a", u64::MAX, &b""[..]), ("b", 2, b"")];
    assert!(refusal(&huge, b"").contains("more than the limit of 16GiB"));
    assert!(refusal(&[("a", 1, b"x")], &vec![b'x'; 1 << 20]).ends_with("than its index says"));
    assert!(refusal(&[("a", 2, b"xx")], b"x").ends_with("is damaged"));
    assert!(refusal(&[("a", 1, b"x")], b"y").ends_with("is damaged"));
    assert!(refusal(&[("a", 1, b"x")], b"x").starts_with("inputs.json"));
}
