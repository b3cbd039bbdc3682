//! The scenario's events, in words.

use netlapse_atm::{Cells, Change, LineChange};
use netlapse_scenario::{
    Action, Block, DiskChange, NodeId, ProcessId, Scenario, Setting, signal_name,
};
use netlapse_units::Span;
use serde::Serialize;

use super::topology::queue;

const EVENTS: usize = 2_000;
const NAMES: usize = 6;

#[derive(Serialize)]
pub struct Events {
    /// The first ones: the time in seconds, the verb, and the rest.
    shown: Vec<(f64, &'static str, String)>,
    count: usize,
}

impl Events {
    pub fn new(scenario: &Scenario) -> Self {
        let shown = scenario.events.iter().take(EVENTS).map(|event| {
            let (verb, rest) = describe(&event.action, scenario);
            (event.at.as_secs_f64(), verb, rest)
        });
        Self {
            shown: shown.collect(),
            count: scenario.events.len(),
        }
    }
}

fn describe(action: &Action, scenario: &Scenario) -> (&'static str, String) {
    let nodes = |ids: &[NodeId]| list(ids, |id| &scenario.nodes[id].name);
    let links = |ids: &[usize]| list(ids, |id| &scenario.links[id].name);
    let sides = |all: &[Vec<NodeId>]| Vec::from_iter(all.iter().map(|it| nodes(it))).join(" | ");
    let way = |it: &Block| format!("from {} to {}", nodes(&it.from), nodes(&it.to));
    match action {
        Action::Set {
            links: ids,
            settings,
        } => {
            let words = settings
                .each_ref()
                .map(|it| it.iter().map(setting).collect());
            ("set", format!("{}: {}", links(ids), changes(words)))
        }
        Action::Down(ids) => ("down", links(ids)),
        Action::Up(ids) => ("up", links(ids)),
        Action::Atm(ids, change) => {
            let links = list(ids, |id| &scenario.atm.links[id].name);
            match change {
                Change::Set(lines) => ("set", format!("{links}: {}", changes(lines.map(line)))),
                Change::Down => ("down", links),
                Change::Up => ("up", links),
            }
        }
        Action::Partition(it) => ("partition", sides(it)),
        Action::Rejoin(it) => ("heal", sides(it)),
        Action::Block(it) => (if it.holds { "hold" } else { "block" }, way(it)),
        Action::Unblock(it) => ("heal", way(it)),
        Action::Kill {
            processes,
            signal,
            restart,
        } => {
            let name = |it: &ProcessId| {
                let node = &scenario.nodes[it.host];
                let own = node
                    .host()
                    .map_or("", |host| &host.processes[it.process].name);
                format!("{}.{own}", node.name)
            };
            let names = Vec::from_iter(processes.iter().map(name));
            let names = list(&Vec::from_iter(0..names.len()), |it| &names[it]);
            let restart = restart
                .map(|it| format!(", restart {it}"))
                .unwrap_or_default();
            (
                "kill",
                format!("{names}: {}{restart}", signal_name(*signal)),
            )
        }
        Action::Disk { hosts, change } => {
            let words = change.map_or("its own settings".to_owned(), disk);
            ("disk", format!("{}: {words}", nodes(hosts)))
        }
        Action::Corrupt { hosts, files, bits } => (
            "corrupt",
            format!("{}: {bits} of the bits in {files}", nodes(hosts)),
        ),
        Action::Schedule { hosts, schedule } => {
            let which =
                schedule.map_or("its own".to_owned(), |it| format!("{it:?}").to_lowercase());
            ("threads", format!("{}: {which} schedule", nodes(hosts)))
        }
        Action::Reseed(seed) => ("reseed", seed.to_string()),
        Action::Exec { hosts, command } => (
            "exec",
            format!("{}: {}", nodes(hosts), command.argv().join(" ")),
        ),
        Action::Cancel(hosts) => ("cancel", nodes(hosts)),
        Action::End { .. } => ("end", String::new()),
        Action::Heal => ("heal", "all".to_owned()),
        Action::Crash(ids) => ("crash", nodes(ids)),
        Action::Boot(ids) => ("boot", nodes(ids)),
        Action::Pause { hosts, span } => ("pause", format!("{} for {span}", nodes(hosts))),
        Action::Clock { hosts, step, drift } => {
            let mut parts = vec![nodes(hosts)];
            if *step != 0 {
                let sign = if *step < 0 { '-' } else { '+' };
                let span = Span::from_nanos(step.unsigned_abs());
                parts.push(format!("step {sign}{span}"));
            }
            parts.extend(drift.map(|it| format!("drift {}ppm", it as f64 / 1e3)));
            ("clock", parts.join(", "))
        }
    }
}

fn list<'a>(ids: &[usize], name: impl Fn(usize) -> &'a str) -> String {
    let names: Vec<_> = ids.iter().take(NAMES).map(|&id| name(id)).collect();
    match ids.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

fn changes(settings: [Vec<String>; 2]) -> String {
    match settings.map(|words| words.join(", ")) {
        [forward, reverse] if forward == reverse => forward,
        [forward, reverse] if reverse.is_empty() => format!("forward {forward}"),
        [forward, reverse] if forward.is_empty() => format!("reverse {reverse}"),
        [forward, reverse] => format!("forward {forward}; reverse {reverse}"),
    }
}

fn disk(change: DiskChange) -> String {
    let failing = change.failing.map(|it| {
        let kinds = [
            (it.reads, "reads"),
            (it.writes, "writes"),
            (it.flushes, "flushes"),
        ];
        match Vec::from_iter(kinds.iter().filter(|it| it.0).map(|it| it.1)).join(" and ") {
            none if none.is_empty() => "nothing fails".to_owned(),
            some => format!("{some} fail"),
        }
    });
    let latency = change.latency.map(|it| format!("latency {it}"));
    let rate = change.rate.map(|it| format!("rate {it}"));
    Vec::from_iter([latency, rate, failing].into_iter().flatten()).join(", ")
}

fn line(change: LineChange) -> Vec<String> {
    let rate = change.rate.map(|it| format!("rate {}", Cells::from(it)));
    let others = [
        change.delay.map(Setting::Delay),
        change.loss.map(Setting::Loss),
        change.corrupt.map(Setting::Corrupt),
    ];
    (rate.into_iter().chain(others.iter().flatten().map(setting))).collect()
}

fn setting(setting: &Setting) -> String {
    match setting {
        Setting::Delay(delay) => format!("delay {delay}"),
        Setting::Rate(rate) => format!("rate {rate}"),
        Setting::Loss(loss) => format!("loss {loss}"),
        Setting::Queue(room) => queue(*room),
        Setting::Jitter(jitter) => format!("jitter {jitter}"),
        Setting::Reorder(reorder) => format!("reorder {reorder}"),
        Setting::BurstLoss(None) => "no burst loss".to_owned(),
        Setting::BurstLoss(Some(burst)) => format!("burst loss {}", burst.loss),
        Setting::Drop(numbers) => format!("drop {} of the frames", numbers.len()),
        Setting::Duplicate(chance) => format!("duplicate {chance}"),
        Setting::Corrupt(chance) => format!("corrupt {chance}"),
    }
}
