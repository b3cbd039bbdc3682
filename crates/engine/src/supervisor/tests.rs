use std::fmt::Write;
use std::path::Path;

use netlapse_agent::Status;
use netlapse_outcome::{Ending, ProcessOutcome};
use netlapse_scenario::{Command, Overrides, Scenario};
use netlapse_units::{Span, Stream, Time};

use super::*;
use crate::jobs::Work;
use crate::save::SavedSupervisor;

struct Played {
    scenario: Scenario,
    supervisor: Supervisor,
    actions: Vec<(Time, Action)>,
}

/// The facts of a command such as `2:ready 5:0`: milliseconds from its start, and what happens.
fn facts(work: Work<'_>, start: Time) -> Vec<(Time, Fact)> {
    let (Work::Setup(_, command) | Work::Process(netlapse_scenario::Process { cmd: command, .. })) =
        work;
    let Command::Shell(script) = command else {
        return vec![(start, Fact::NotStarted("no such program".to_owned()))];
    };
    let later = script.split(' ').filter_map(|word| {
        let (delay, what) = word.split_once(':')?;
        let fact = what
            .parse()
            .map_or(Fact::Ready, |code| ended(Status::Exit(code)));
        Some((start + Span::from_millis(delay.parse().unwrap()), fact))
    });
    [(start, Fact::Started { session: 9 })]
        .into_iter()
        .chain(later)
        .collect()
}

fn ended(status: Status) -> Fact {
    Fact::Ended(Exit {
        status,
        out_of_memory: false,
    })
}

/// Plays the engine and the hosts. With a seed, each host runs ahead by its own random amount, as
/// far as the supervisor allows, and the supervisor is saved and restored at every window.
fn play(yaml: &str, seed: Option<u64>) -> Played {
    let scenario = netlapse_scenario::parse(yaml, Path::new("/test.yaml"), &Overrides::default());
    let scenario = scenario.unwrap_or_else(|error| panic!("{error}"));
    let mut random = seed.map(|seed| Stream::new(seed, "windows"));
    let (mut supervisor, mut actions) = (Supervisor::new(&scenario), Vec::new());
    let mut pending: Vec<Vec<(Time, usize, Fact)>> = vec![Vec::new(); scenario.host_count()];
    let mut reached = Time::ZERO;
    loop {
        let times = pending.iter().flatten().map(|&(time, ..)| time);
        let now = times.fold(supervisor.next_step(), Time::min);
        assert!(
            reached <= supervisor.end().min(supervisor.next_step()),
            "a host ran too far"
        );
        if now >= supervisor.end() {
            return Played {
                scenario,
                supervisor,
                actions,
            };
        }
        while let Some(action) = supervisor.take_action(now) {
            actions.push((now, action));
            obey(&scenario, action, now, &mut pending);
        }
        let room = (supervisor.horizon(now) - now).as_nanos();
        for (host, facts) in pending.iter_mut().enumerate() {
            let ahead = random.as_mut().map_or(0, |random| random.below(room));
            let horizon = now + Span::from_nanos(1 + ahead);
            reached = reached.max(horizon);
            facts.sort_by_key(|&(time, ..)| time);
            for (time, number, fact) in facts.extract_if(.., |(time, ..)| *time < horizon) {
                assert!(supervisor.observe(host, number, time, fact));
            }
        }
        if seed.is_some() {
            let restored = SavedSupervisor::of(&supervisor).restore(&scenario);
            assert_eq!(restored.as_ref(), Some(&supervisor));
        }
    }
}

fn obey(scenario: &Scenario, action: Action, now: Time, pending: &mut [Vec<(Time, usize, Fact)>]) {
    match action {
        Action::Start { host, number } => {
            let facts = facts(Work::of(scenario.nodes[host].host().unwrap(), number), now);
            pending[host].extend(facts.into_iter().map(|(time, fact)| (time, number, fact)));
        }
        Action::Stop { host, number, .. } => {
            pending[host].retain(|&(_, other, _)| other != number);
            pending[host].push((now, number, ended(Status::Signal(15))));
        }
    }
}

impl Played {
    fn ending(&self) -> Ending {
        if self.supervisor.finished(Time::MAX) {
            Ending::Finished
        } else {
            Ending::Until
        }
    }

    fn outcomes(&self) -> Vec<ProcessOutcome> {
        self.supervisor.outcomes(&self.scenario, &self.ending())
    }

    /// In milliseconds.
    fn starts(&self) -> Vec<u64> {
        let starts = self.outcomes().into_iter().filter_map(|it| it.started);
        starts.map(|time| time.as_nanos() / 1_000_000).collect()
    }

    fn problems(&self) -> Vec<String> {
        let outcomes = self.outcomes().into_iter();
        outcomes.map(|it| it.problem.unwrap_or_default()).collect()
    }
}

#[test]
fn setup_runs_in_order_and_holds_back_only_what_would_start_earlier() {
    let played = play(
        "hosts: {a: {setup: ['5:0', '3:0'], run: ['1:0', {at: 50ms, cmd: '1:0'}]}}",
        None,
    );
    assert_eq!(played.starts(), [10, 50]);
    assert_eq!(played.supervisor.end(), Time::from_millis(61));
}

#[test]
fn a_failed_setup_command_is_named_and_stops_the_run() {
    let played = play(
        "hosts: {a: {setup: ['1:0', '3:2', '1:0'], run: ['1:0']}, b: {run: [idle]}}",
        None,
    );
    assert_eq!(played.supervisor.end(), Time::from_millis(15));
    let problem = |host| {
        played
            .supervisor
            .setup_problem(&played.scenario, host, &Ending::Finished)
    };
    assert_eq!(
        problem(0).unwrap(),
        "setup command 2, `3:2`, exited with status 2; see hosts/a/setup.2.stderr"
    );
    assert_eq!(problem(1), None);
    let expected = [
        "never started, because the setup of a failed",
        "was still running when a failed setup command stopped the run",
    ];
    assert_eq!(played.problems(), expected);
}

#[test]
fn after_waits_for_a_daemons_readiness_and_anothers_success() {
    let played = play(
        "hosts:
  a: {run: [{name: d, cmd: '7:ready', daemon: true, ready: {port: 1}}, {name: e, cmd: idle, daemon: true}]}
  b:
    run:
      - {name: t, cmd: '4:3', expect: 3, after: [a.d]}
      - {cmd: '1:0', after: [b.t, a.e]}
      - {cmd: '1:0', after: [a.e]}",
        None,
    );
    assert_eq!(played.starts(), [0, 0, 8, 13, 1]);
    assert_eq!(played.problems(), [""; 5]);
}

#[test]
fn the_dependants_of_a_failure_never_start_and_say_why() {
    let played = play(
        "hosts:
  a:
    run:
      - {name: d, cmd: '2:0', daemon: true, ready: {port: 1}}
      - {name: t, cmd: '1:0', after: [a.d]}
      - {cmd: '1:0', after: [a.t]}
      - {name: u, cmd: '1:0', expect: SIGSEGV}
      - {cmd: '1:0', after: [a.u]}
      - {cmd: [missing], expect: any}",
        None,
    );
    let expected = [
        "",
        "never started, because a.d ended before it was ready",
        "never started, because a.t never started",
        "exited with status 0, where SIGSEGV was expected",
        "never started, because a.u failed",
        "could not start: no such program",
    ];
    assert_eq!(played.problems(), expected);
    assert_eq!(played.ending(), Ending::Finished);
}

#[test]
fn stop_at_is_a_good_end_only_for_what_has_started() {
    let run = "[{name: t, cmd: idle, stop_at: 9ms}, {cmd: idle, after: [a.t], stop_at: 5ms}]";
    let played = play(&format!("hosts: {{a: {{run: {run}}}}}"), None);
    assert_eq!(
        played.problems(),
        ["", "was still waiting to start at its `stop_at`"]
    );
    assert_eq!(played.outcomes()[0].signal, Some(15));
}

#[test]
fn until_fails_unfinished_processes_but_not_daemons() {
    let run = "[{name: t, cmd: idle}, {cmd: idle, after: [a.t]}, {cmd: idle, daemon: true}]";
    let played = play(&format!("until: 1s\nhosts: {{a: {{run: {run}}}}}"), None);
    let expected = [
        "was still running when the run reached `until` (1s)",
        "was still waiting for a.t when the run reached `until` (1s)",
        "",
    ];
    assert_eq!(played.problems(), expected);

    let daemons = play(
        "until: 1s\nhosts: {a: {setup: ['1:0'], run: [{cmd: '1:0', daemon: true}]}}",
        None,
    );
    assert_eq!(
        (daemons.ending(), daemons.supervisor.end()),
        (Ending::Until, Time::from_secs(1))
    );
}

#[test]
fn a_fact_about_no_running_job_is_refused() {
    let mut supervisor = play("hosts: {a: {run: ['1:0']}, b: {run: [idle]}}", None).supervisor;
    for number in [0, 1, 99] {
        assert!(!supervisor.observe(0, number, Time::ZERO, Fact::Ready));
    }
}

fn random_scenario(seed: u64) -> String {
    let mut random = Stream::new(seed, "scenario");
    let mut draw = |bound| random.below(bound);
    let mut yaml = "until: 90ms\nhosts:\n".to_owned();
    for host in 0..5 {
        let setup = format!("setup: ['{}:{}'], ", draw(5), draw(12) / 11);
        let (at, ready, life, code) = (draw(8), draw(6), 6 + draw(9), draw(6) / 5);
        let options = [
            "daemon: true, ready: {port: 1}".to_owned(),
            format!("stop_at: {}ms", at + 1 + draw(30)),
            format!("after: [h{}.p]", draw(host.max(1))),
        ];
        let options = options
            .iter()
            .take(2 + usize::from(host > 0))
            .filter(|_| draw(2) == 0);
        let options: String = options.flat_map(|option| [", ", option]).collect();
        let run = format!("{{name: p, at: {at}ms, cmd: '{ready}:ready {life}:{code}'{options}}}");
        let setup = if draw(3) == 0 { &setup } else { "" };
        writeln!(yaml, "  h{host}: {{{setup}run: [{run}]}}").unwrap();
    }
    yaml
}

#[test]
fn how_far_hosts_run_ahead_changes_no_decision() {
    for seed in 0..200 {
        let yaml = random_scenario(seed);
        let (in_step, ahead) = (play(&yaml, None), play(&yaml, Some(seed)));
        assert_eq!(in_step.actions, ahead.actions, "{yaml}");
        assert_eq!(in_step.supervisor, ahead.supervisor, "{yaml}");
    }
}
