//! Large scenarios load, and those past a limit are refused by name.

use std::fmt::Write;

use crate::{check_error, good, try_with};

#[track_caller]
fn refused(text: &str, words: &str) {
    let error = try_with(text, &[]).map(drop).unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
    assert!(error.len() < 2_000, "an error of {} bytes", error.len());
}

#[test]
fn ten_thousand_hosts_wait_in_a_chain() {
    let mut text = "hosts:\n  h10000: {run: [x]}\n".to_owned();
    for index in 1..10_000 {
        writeln!(
            text,
            "  h{index}: {{run: [{{cmd: x, after: h{}.1}}]}}",
            index + 1
        )
        .unwrap();
    }
    assert_eq!(good(&text).host_count(), 10_000);
    refused(&text.replace("[x]", "[{cmd: x, after: h1.1}]"), "cycle");
}

#[test]
fn nesting() {
    for depth in [65, 100_000] {
        refused(&"[".repeat(depth).replacen('[', "x-a: [", 1), "64 levels");
        refused(&"- ".repeat(depth), "64 levels");
    }
    let mut text = "x-0: &a0 []\n".to_owned();
    for level in 1..100 {
        writeln!(text, "x-{level}: &a{level} [*a{}]", level - 1).unwrap();
    }
    refused(&text, "64 levels");
}

#[test]
fn aliases() {
    let mut text = "x-0: &a0 ha\n".to_owned();
    for level in 1..20 {
        let aliases = format!("*a{}, ", level - 1).repeat(10);
        writeln!(text, "x-{level}: &a{level} [{aliases}]").unwrap();
    }
    refused(&text, "limit of 256MiB");
}

#[test]
fn groups() {
    refused("hosts: {n: {count: 1000000000}}", "from 1 to 1000000");
    refused(
        "hosts: {a: , n: {count: 1000000}}",
        "1000001 hosts, routers and switches, and the limit is 1000000",
    );
    refused(
        "hosts: [a]\nrouters: {r: {count: 1000000}}",
        "the limit is 1000000",
    );
    let text = "x".repeat(1 << 20);
    refused(
        &format!("hosts: {{n: {{count: 300, files: {{/a: {{text: {text}}}}}}}}}"),
        "limit of 256MiB",
    );
}

#[test]
fn a_huge_group_is_refused_at_its_count_before_any_member_is_read() {
    let text = format!(
        "hosts: {{n: {{count: »50000, cores: 0, run: [{}]}}}}",
        "x, ".repeat(1_000)
    );
    let error = try_with(&text.replace('»', ""), &[]).map(drop).unwrap_err();
    check_error(&error, &text, "limit of 256MiB");
}

#[test]
fn processes() {
    refused(
        "hosts: {n: {count: 4000, run: [x, {cmd: x, after: n.1}]}}",
        "the limit is 10000000",
    );
    refused(
        &format!("hosts: {{a: {{run: [{}]}}}}", "x, ".repeat(10_001)),
        "the limit is 10000",
    );
    refused(
        &format!("hosts: {{a: {{run: {}}}}}", "x".repeat(1 << 17)),
        "bytes in one argument",
    );
}
