//! Bad scenarios. In each, `»` marks where the error must point.

use crate::{FULL, check_error, folder, good, try_with};

/// Each line of `table` is the text to put for the `@` of `frame`, then ` => ` and the words.
#[track_caller]
pub fn refused(frame: &str, table: &str) {
    for row in table.trim().lines() {
        let (text, words) = row.trim().split_once(" => ").unwrap();
        let marked = frame.replace('@', &text.replace(r"\n", "\n"));
        let Err(error) = try_with(&marked.replace('»', ""), &[]) else {
            panic!("accepted: {marked}");
        };
        check_error(&error, &marked, words);
    }
}

#[test]
fn an_error_shows_its_file_line_and_column() {
    let error = try_with("hosts:\n  a:\n    run: [{cmd: é, deamon: true}]\n", &[]).unwrap_err();
    let expected = "\
unknown key `deamon` in a process; did you mean `daemon`?
 --> FOLDER/full.yaml:3:20
  |
3 |     run: [{cmd: é, deamon: true}]
  |                    ^^^^^^
  |
  = help: the keys are cmd, args, entrypoint, name, at, daemon, expect, ready, after, delay, stop_at, stop_signal, restart, pid1, env, cwd, user";
    assert_eq!(
        error.to_string(),
        expected.replace("FOLDER", folder().to_str().unwrap())
    );
}

#[test]
fn a_duplicate_shows_both_places() {
    let error = try_with("hosts: [a]\nrouters: [a]", &[])
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("full.yaml:2:11") && error.contains("full.yaml:1:9"),
        "{error}"
    );
}

#[test]
fn later_stages_can_point_at_the_model() {
    let scenario = good(FULL);
    let route = scenario.nodes[4].routes[0].place;
    let error = scenario.error_at(route, "no way there");
    check_error(
        &error,
        &FULL.replace("{to: 10.1.0.0", "»"),
        "no way there\n",
    );
}

#[test]
fn yaml() {
    refused(
        "@",
        r"
        » => needs at least one host
        »[a, b] => expected a map with `hosts`
        hosts: »[] => needs at least one host
        hosts: [a]\n»hosts: [b] => duplicate key `hosts`
        hosts: [a]\n---\n»hosts: [b] => a single YAML document
        hosts: »*nowhere => unknown anchor
        hosts: &x [»*x] => inside its own anchor
        hosts: {a: {<<: »3}} => a map to merge
        hosts: {a: {run: [»! grep x]}} => starts with `!`
        hosts: {a: {env: {A: {»{i}}}}} => put quotes round text with `{{`
        hosts: {a: {run: [{cmd: echo »{{i}}}]}} => put quotes round text with `{{`
        hosts:\n  a:\n    run: echo a»: b => put quotes round text that holds `: `
    ",
    );
    refused(
        "@",
        "hosts: [a]»\0 => zero byte\nhosts: [»\"a\\0\"] => zero byte",
    );
    refused("@", "ip: v4\u{a0}seed»: 1 => no-break space");
    refused("hosts:\n\t@", "»a: => indent with spaces");
}

#[test]
fn metrics() {
    refused(
        "hosts: {a: {run: [{name: p, cmd: x}]}}\nmetrics: {@}",
        r"
        »=1+1: {process: a.p, json: n} => unfit for a file name
        m: {process: »a.q, json: n} => did you mean `a.p`?
        m: {process: »a, json: n} => did you mean `a.p`?
        m: {process: »[], json: n} => `host.process`
        m: »{process: a.p} => exactly one of `json`, `regex`
        m: {process: a.p, json: »a..b} => a path like
        m: {process: a.p, regex: »'\d+'} => has 0 groups
        m: {process: a.p, regex: »'(a)(b)'} => has 2 groups
        m: {process: a.p, regex: »'(a'} => bad regular expression
        m: {process: a.p, json: n, members: »average} => `mean`
        ",
    );
}

#[test]
fn top_level() {
    refused(
        "hosts: [a]\n@",
        "
        »link: [] => did you mean `links`?
        »duration: 1s => did you mean `until`?
        sample: »100 => write `100
        sample: »0s => from 1us
        metrics: »[a] => a map from names to metrics
        seed: »-1 => a whole number from 0
        until: »10 => write `10s`
        until: »5m => did you mean `5min`?
        until: »0s => above zero
        until: »40000d => to 36500d
        »until: => found nothing
        ip: »4 => `v4` or `v6` or `dual`
        routing: »ospf => `auto` or `manual`
        date: »2026-02-30 => `2026-01-01`
        date: »01/02/2026 => `2026-01-01`
        date: »1970-01-01 => from 1970-01-02
        date: »2160-01-01 => to 2159-12-31
        output_limit: »4 => needs a unit
    ",
    );
}

#[test]
fn names() {
    refused(
        "@",
        r"
        hosts: [a, »../b] => unfit for a host name
        hosts: [»my_host] => letters, digits and `-`
        hosts: [»é] => ASCII
        hosts: [»a-] => end with a letter or digit
        hosts: {»'': } => unfit for a host name
        hosts: [»42] => for an address
        hosts: [»localhost] => unfit for a host name
        hosts: [a]\nswitches: [»a] => duplicate name `a`
        hosts: [db, »DB] => more than letter case
        hosts: {n2: , »n: {count: 2}} => duplicate name `n2`
        hosts: {n: {count: 2}}\nrouters: [»n] => duplicate name `n`
        hosts: [a]\nrouters: {r: {»run: x}} => unknown key `run` in a router
        hosts: [a]\nswitches: {s: {»routes: []}} => unknown key `routes` in a switch
    ",
    );
    let long = "n".repeat(62);
    refused(
        "hosts: {@}",
        &format!("»{long}: {{count: 10}} => longer than 63"),
    );
}

#[test]
fn hosts() {
    refused(
        "hosts:\n  a: {@}",
        "
        »memroy: 1GiB => did you mean `memory`?
        »cmd: x => did you mean `run`?
        image: »debian => or `docker://NAME` to pull one
        run: [{cmd: a, args: »[b]}] => `args` is for an image's entrypoint
        position: »[0] => a place is
        count: »0 => from 1 to
        memory: »512 => write `512MiB`
        memory: »2G => did you mean `2GiB`?
        memory: »1MiB => from 32MiB to 240GiB
        cores: »65 => from 1 to 64
        cores: »1.5 => a whole number
        cpu: »real => `ideal` or `measured`
        speed: »2 => without `cpu: measured`
        cpu: measured, speed: »0 => from 0.000001
        cpu: measured, speed: »2x => did you mean `2`?
        spin_limit: »0s => above zero
        moderation: »50 => needs a unit
        env: »[A=1] => a map for `env`
        env: {»A=1} => write `NAME: value`
        env: {A: »[1]} => expected text
        sysctl: {»../x: 1} => not a sysctl's name
        sysctl: {net: »{ipv4: 1}} => one key, with dots
        files: {/a: »hello} => `{from: PATH}` or `{text: ...}`
        files: {/a: »{mode: 644}} => exactly one of `from`, `text`
        files: {/a: »{from: full.yaml, text: x}} => exactly one of
        files: {/a: {from: »missing}} => cannot find
        files: {/a: {text: x, mode: »999}} => an octal mode
        files: {/a: {text: x, owner: »'a:b:c'}} => `user:group`
        files: {»/a/../b: {text: x}} => no `..`
        files: {/a: {text: x}, »//a: {text: y}} => duplicate file `/a`
        setup: [»[]] => cannot be empty
        loopback: »10.0.0.256 => an IP address
        routes: [»{to: default}] => needs `via`
        routes: [{to: »10.0.0.1/8, via: 10.1.0.1}] => write `10.0.0.0/8`
        routes: [{to: »10.0.0.0/33, via: 10.1.0.1}] => from 0 to 32
        routes: [{to: default, via: »10.1.0.1/24}] => write `10.1.0.1`
        routes: [»{to: 'fd00::/8', via: 10.1.0.1}] => both be IPv4 or both IPv6
    ",
    );
}

#[test]
fn members() {
    refused(
        "hosts: {n: {@}}",
        "
        cores: »{each: [1]} => only in a group
        cores: »{from: 1, step: 1} => only in a group
        count: 3, cores: »{each: [1, 2]} => it has 2 for a group of 3
        count: 2, cores: {each: [1, »0]} => for the member `n2`
        count: 2, cores: »{from: 1} => `{from: A, step: B}`
        count: 2, cores: »{from: 64, step: 1} => found `65`
        count: 2, spin_limit: {from: »0, step: 1s} => write `0s`
        count: 2, spin_limit: {from: 1s, step: »1} => write `1s`
        count: 2, spin_limit: {from: »1Mbit, step: 1s} => is not a time
        count: 2, spin_limit: {from: 1s, step: »-2s} => out of range
        count: 2, loopback: {from: 223.0.0.1, step: »4000000000} => out of range
    ",
    );
}

#[test]
fn processes() {
    refused("hosts:\n  web: {run: [{name: http, cmd: x}]}\n  a: {run: [@]}", "
        »{name: x} => a process needs `cmd`
        {»command: x} => did you mean `cmd`?
        {cmd: echo a, »b} => put quotes round
        {cmd: »''} => expected a command
        {cmd: [x, »[y]]} => expected an argument
        {cmd: x, name: »../y} => unfit for a file name
        {cmd: x, name: »..} => cannot start with `.`
        x, {cmd: x, name: »1} => duplicate process name `1`
        {cmd: x, at: »-1s} => negative
        {cmd: x, at: 2s, stop_at: »2s} => later than the start at 2s
        {cmd: x, daemon: »maybe} => `true` or `false`
        {cmd: x, expect: »256} => from 0 to 255
        {cmd: x, expect: »SIGFOO} => such as `SIGKILL`
        {cmd: x, ready: »{port: 80}} => add `daemon: true`
        {cmd: x, daemon: true, ready: »80} => a map for `ready`
        {cmd: x, daemon: true, ready: {port: »0}} => from 1 to 65535
        {cmd: x, daemon: true, ready: »{port: 1, cmd: x}} => exactly one of
        {cmd: x, daemon: true, ready: {output: »'up ('}} => bad regular expression: unclosed group
        {cmd: x, after: [»web]} => did you mean `web.http`?
        {cmd: x, after: [»http]} => did you mean `web.http`?
        {cmd: x, after: [»wbe.http]} => unknown host `wbe`; did you mean `web`?
        {cmd: x, after: [»web.htp]} => did you mean `web.http`?
        {cmd: x, after: [»a.1]} => cycle: a.1 -> a.1
        {cmd: x, after: a.2}, {cmd: x, after: [web.http, »a.3]}, {cmd: x, after: a.2} => cycle: a.2 -> a.3 -> a.2
    ");
}

#[test]
fn links() {
    let frame = "hosts: {a: , b: , two: {count: 2}, six: {count: 6}}\nswitches: [lan]\nlinks: [@]";
    refused(
        frame,
        "
        »[a, b] => such as `{between: [a, b]}`
        »{delay: 1ms} => a link needs `between`
        {between: »[a, b, lan]} => takes two names
        {between: [a, »lna]} => unknown host, router or switch `lna`; did you mean `lan`?
        {between: [a, »B]} => did you mean `b`?
        {between: [a, »a]} => join `a` to itself
        {between: [two, »two2]} => join `two2` to itself
        {between: [two, »six]} => `two` has 2 and `six` has 6
        {between: [a, b]}, »{between: [a, b]} => give this link a `name`
        {between: [a, b], name: x2}, {between: [two, b], name: »x} => duplicate link name `x2`
        {between: [two, a], name: x}, {between: [a, b], name: »x} => duplicate link name `x`
        {between: [a, lan], addresses: {»lan: 10.0.0.1/24}} => a switch, which has no address
    ",
    );
    refused(
        &frame.replace('@', "{between: [a, b], @}"),
        "
        name: »a/b => unfit for a file name
        »latency: 1ms => did you mean `delay`?
        delay: »20 => write `20s` or `20ms`
        delay: »0ms => delay must be above zero
        delay: »{each: [1ms]} => in a group
        reverse: {delay: »0s} => delay must be above zero
        forward: {»name: x} => in a link's direction
        rate: »100 => write `100Mbit`
        rate: »0bit => above zero
        loss: »0.01 => write `0.01%`
        queue: »0 => from 1 to
        queue: »1KiB => one full frame of 1514B
        queue: »5ms => a plain number of packets, or a size
        mtu: »67 => from 68 to 65535
        addresses: »manual => `auto`, `none`, or a map
        addresses: {»two1: 10.0.0.1/24} => write `a` or `b`
        addresses: {a: »10.0.0.1} => write `10.0.0.1/24`
    ",
    );
}
