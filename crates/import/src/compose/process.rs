//! A container's one process.

use netlapse_image::Healthcheck;
use netlapse_scenario::foreign::Value;
use netlapse_scenario::{signal_name, signal_of_container};
use netlapse_units::Span;

use super::order::{Condition, Start};
use super::{Service, flag, key, nested, units};
use crate::Result;
use crate::input::{scalar, words};
use crate::notes::Notes;
use crate::yaml::{Map, Yaml};

pub(super) fn of(service: &Service, start: &Start, notes: &mut Notes) -> Result<Map> {
    let keys = service.keys;
    let mut main = Map::default().with("name", "main").with("daemon", true);
    for (theirs, ours) in [("entrypoint", "entrypoint"), ("command", "args")] {
        if let Some(value) = keys.get(theirs).filter(|it| !it.is_blank()) {
            main.insert(ours, command(value, service, notes)?);
        }
    }
    // With `init`, Docker's own is PID 1, and does what a host's does.
    main.set("pid1", !flag(keys, "init", false)?);
    if let Some(value) = key(keys, "user") {
        // Either part may be empty, as in `$UID:$GID` when the shell has exported neither.
        let user = scalar(value)?;
        let root = if user.starts_with(':') { "0" } else { "" };
        main.set("user", format!("{root}{}", user.trim_end_matches(':')));
    }
    if let Some(value) = key(keys, "working_dir") {
        main.set("cwd", scalar(value)?);
    }
    if let Some(value) = key(keys, "stop_signal") {
        let signal = signal_of_container(scalar(value)?);
        let signal = signal.ok_or_else(|| value.expected("a signal, such as `SIGINT`"))?;
        main.set("stop_signal", signal_name(signal));
    }
    if let Some(policy) = restart(service, notes)? {
        main.set("restart", policy);
    }
    main.put("ready", readiness(service, start.awaited, notes)?);
    main.put(
        "after",
        Vec::from_iter(start.after.iter().map(|it| format!("{it}.main"))),
    );
    if start.delay > Span::ZERO {
        main.set(
            if start.after.is_empty() {
                "at"
            } else {
                "delay"
            },
            start.delay,
        );
    }
    Ok(main)
}

/// No shell reads a command, and to Compose a `#` starts no comment.
fn command(value: &Value, service: &Service, notes: &mut Notes) -> Result<Vec<String>> {
    let Some(whole) = value.as_text() else {
        return words(value);
    };
    let line = before_operator(whole);
    if line != whole {
        let message = "as in Compose, a command ends at an unquoted `;`, `&`, `|`, `<` or `>` in";
        notes.about(message, service.name);
    }
    let words = words(&Value::scalar(value.place, &line.replace('#', "\0"), true))?;
    Ok(words.iter().map(|it| it.replace('\0', "#")).collect())
}

fn before_operator(line: &str) -> &str {
    let (mut chars, mut quote) = (line.char_indices(), None);
    while let Some((index, c)) = chars.next() {
        match (c, quote) {
            ('\\', None | Some('"')) => drop(chars.next()),
            ('"' | '\'', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            // The number in `2>` goes with it.
            ('>', None) => {
                let rest = line[..index].trim_end_matches(|c: char| c.is_ascii_digit());
                let is_number = rest.ends_with(char::is_whitespace);
                return if is_number { rest } else { &line[..index] };
            }
            (';' | '&' | '|' | '<', None) => return &line[..index],
            _ => {}
        }
    }
    line
}

fn restart(service: &Service, notes: &mut Notes) -> Result<Option<&'static str>> {
    let (value, choices) = match nested(service.keys, &["deploy", "restart_policy"]) {
        Some(policy) => {
            notes.drop_other_keys(policy, "`deploy`", &["condition"])?;
            (key(policy, "condition"), ["none", "any", "always"])
        }
        None => (
            key(service.keys, "restart"),
            ["no", "always", "unless-stopped"],
        ),
    };
    let Some(value) = value else {
        return Ok((choices[1] == "any").then_some("always"));
    };
    if scalar(value)?.starts_with("on-failure:") {
        notes.about("dropped the limit on restarts of", service.name);
        return Ok(Some("on-failure"));
    }
    let [never, always, too] = choices;
    let (on, failure) = (Some("always"), Some("on-failure"));
    value.choice(&[
        (never, None),
        (always, on),
        (too, on),
        ("on-failure", failure),
        ("false", None),
    ])
}

fn readiness(service: &Service, awaited: Condition, notes: &mut Notes) -> Result<Yaml> {
    let word = |text: &str| Ok(Yaml::Text(text.to_owned()));
    let check = match (key(service.keys, "healthcheck"), awaited) {
        (_, Condition::Completed) => return word("ended"),
        (None, Condition::Healthy) => return word("image"),
        (None, Condition::Started) => return word("started"),
        (Some(check), _) => check,
    };
    let known = [
        "test",
        "disable",
        "interval",
        "timeout",
        "start_period",
        "start_interval",
    ];
    notes.drop_other_keys(check, "health checks", &known)?;
    let nanos = |name| key(check, name).map_or(Ok(0), |it| units::duration(it).map(Span::as_nanos));
    let test = match key(check, "test") {
        _ if flag(check, "disable", false)? => vec!["NONE".to_owned()],
        None if awaited == Condition::Healthy => {
            let message = "kept the times of the image's health check, for want of a `test`, in";
            notes.about(message, service.name);
            return word("image");
        }
        None => return word("started"),
        Some(test) => match test.as_text() {
            Some(script) => vec!["CMD-SHELL".to_owned(), script.to_owned()],
            None => words(test)?,
        },
    };
    let theirs = Healthcheck {
        test,
        interval: nanos("interval")?,
        timeout: nanos("timeout")?,
        start_period: nanos("start_period")?,
        start_interval: nanos("start_interval")?,
    };
    let mut ready = Map::default();
    match (
        theirs.command(),
        theirs.test.first().is_some_and(|it| it == "NONE"),
    ) {
        (Some(cmd), _) => ready.put("cmd", cmd),
        (None, false) => {
            return Err(check
                .error("a `test` is a script, or a list that starts with `CMD` or `CMD-SHELL`"));
        }
        (None, true) if awaited == Condition::Healthy => {
            return Err(check.error("another service waits for this check, which is turned off"));
        }
        (None, true) => return word("started"),
    }
    if let Some(every) = theirs.every() {
        ready.set("every", every);
    }
    Ok(ready.with("timeout", theirs.time_limit()).into())
}
