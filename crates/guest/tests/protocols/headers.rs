//! `channel.h` and `agent.h`, as the compiler lays them out. Patterns only find the names.

use std::fs;
use std::process::Command;

use regex::Regex;

use crate::{Facts, ROOT};

const PRELUDE: &str = r#"
#include <stddef.h>
#include <stdio.h>
#include "agent.h"
#include "channel.h"
#define CONSTANT(name) \
    printf(_Generic(name, char *: "%s = \"%s\"\n", default: "%s = %llu\n"), #name, \
           (unsigned long long)(name))
#define SIZE(tag) printf("%s has %zu bytes\n", #tag, sizeof(struct tag))
#define FIELD(tag, type, name) \
    printf("%s.%s: %s, %zu bytes at %zu\n", #tag, #name, #type, \
           sizeof(((struct tag *)0)->name), offsetof(struct tag, name))
"#;

pub fn facts() -> Facts {
    let headers = format!("{ROOT}/kernel/netlapse");
    let read = |name| fs::read_to_string(format!("{headers}/{name}")).unwrap();
    let statements = statements(&["channel.h", "agent.h"].map(read).concat()).join(";\n");

    let folder = tempfile::tempdir().unwrap();
    let [source, program] = ["facts.c", "facts"].map(|name| folder.path().join(name));
    fs::write(
        &source,
        format!("{PRELUDE}int main(void) {{{statements};}}"),
    )
    .unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-w", "-I", &headers, "-o"]);
    output(compiler.args([&program, &source]));
    let printed = output(&mut Command::new(program));
    printed.lines().map(Into::into).collect()
}

/// Those that print every constant, structure and field that `text` declares.
fn statements(text: &str) -> Vec<String> {
    let pattern = |it| Regex::new(it).unwrap();
    let text = pattern(r"(?s)/\*.*?\*/|//[^\n]*").replace_all(text, "");
    let names = pattern(r"\bNL_\w+");
    let names = names.find_iter(&text).map(|it| it.as_str());
    let constants = names.filter(|&name| name != "NL_CAPABILITIES");
    let mut statements = Vec::from_iter(constants.map(|name| format!("CONSTANT({name})")));

    let field = pattern(r"^((?:struct )?\w+)\s+(\w+)(?:\[[^\]]*\])*$");
    for found in pattern(r"(?:struct|union) (\w+)\s*\{([^}]*)\}").captures_iter(&text) {
        let (_, [tag, body]) = found.extract();
        // It alone has room to grow.
        if tag != "nl_channel" {
            statements.push(format!("SIZE({tag})"));
        }
        for declaration in body.trim().split_terminator(';').map(str::trim) {
            let found = field.captures(declaration);
            let found = found.unwrap_or_else(|| panic!("`{declaration}` is no plain field"));
            let (_, [kind, name]) = found.extract();
            statements.push(format!("FIELD({tag}, {kind}, {name})"));
        }
    }
    statements
}

fn output(command: &mut Command) -> String {
    let done = command.output().unwrap();
    let errors = String::from_utf8_lossy(&done.stderr);
    assert!(done.status.success(), "{errors}");
    String::from_utf8(done.stdout).unwrap()
}
