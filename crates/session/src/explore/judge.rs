//! Says whether a timeline has failed, and by what cause.

use netlapse_engine::{Ending, Outcome, ProcessOutcome, Session};
use netlapse_properties::{History, Operation, Property, Verdict, check};
use netlapse_report::exploration::{Story, Stretch};
use netlapse_search::{Fault, mask};
use netlapse_units::Time;

use super::course::{Course, Errand};
use super::harness::{Role, TestCommand};
use super::job::{Failing, Norm, Timeline};
use super::processes::is_excused;
use super::setting::Setting;

const EXPECTATIONS: &str = "every process meets its expectation";

fn property_of(role: Role, label: &str, problem: Option<String>) -> Property {
    let kind = if role == Role::Check {
        "check"
    } else {
        "test command"
    };
    Property::new(kind, label, problem)
}

/// Takes a timeline that is over. It fails by the first of its faults.
pub fn judge(
    course: &Course,
    session: &Session,
    setting: &Setting,
    (outcome, norm): (Outcome, Norm),
) -> Result<Timeline, Ending> {
    let mut properties = Vec::from_iter(course.witness.assertions.properties());
    let broken = properties.iter().filter_map(|it| {
        let cause = format!("assertion `{}` fails", it.name);
        Some((cause, it.problem.clone()?))
    });
    let mut causes = Vec::from_iter(broken);
    for (id, host) in outcome.hosts.iter().enumerate() {
        causes.extend(host.setup_problem.as_ref().map(|problem| {
            let cause = format!("a `setup` command of {} fails", setting.roles[id]);
            (cause, format!("on {}, {problem}", host.name))
        }));
    }
    let mut processes = Vec::from_iter(&outcome.processes);
    processes.sort_by_key(|it| it.ended.unwrap_or(Time::MAX));
    let mut first_miss = None;
    for process in processes {
        let is_it = |it: &&Errand| {
            *setting.names[it.process.host] == process.host
                && session.name(it.process) == process.name
        };
        let errand = course.errands.iter().find(is_it);
        let own = || (process.host.clone(), process.name.clone());
        let identity = errand.map_or_else(own, |it| it.identity(setting));
        // A driver must end only where it keeps `finally_` from running.
        let is_free =
            errand.is_some_and(|it| !it.role.checks() && !course.unended.contains(&identity));
        let may_go_on = process.is_pending && (norm.endless.contains(&identity) || is_free);
        let miss = describe(process, errand, course, setting);
        let miss = miss.filter(|_| !may_go_on && !is_excused(process, &course.faults, setting));
        let detail = miss.as_ref().map(|it| it.1.clone());
        match errand {
            Some(it) if miss.is_some() || process.exit == Some(0) => {
                properties.push(property_of(it.role, &it.label, detail))
            }
            Some(_) => {}
            None => first_miss = first_miss.or(detail),
        }
        causes.extend(miss);
    }
    properties.push(Property::new("expectation", EXPECTATIONS, first_miss));
    let commands = course
        .witness
        .test_commands
        .iter()
        .filter_map(TestCommand::new);
    properties.extend(commands.map(|it| property_of(it.role, &it.path, None).unreached()));

    let mut operations = Vec::new();
    if let Some(model) = setting.scenario().history.filter(|_| causes.is_empty()) {
        let history = History::new(course.witness.history.clone());
        let verdict = history.and_then(|it| check(&it, model));
        let verdict = verdict.map_err(|it| Ending::Refused(it.to_string()))?;
        properties.push(Property::of_history(model, &verdict));
        if let Verdict::Broken {
            kind,
            why,
            operations: shown,
        } = verdict
        {
            causes.push((kind.to_owned(), format!("{kind}: {why}")));
            operations = shown;
        }
    }
    let story = || story(course, setting, outcome.virtual_time, operations);
    Ok(Timeline {
        plan: course.faults.clone(),
        events: course.events.clone(),
        norm,
        digest: outcome.digest,
        unrepeatable_because: outcome.unrepeatable_because,
        signs: course.witness.signs.seen.clone(),
        properties,
        failing: causes.into_iter().next().map(|(cause, detail)| Failing {
            cause,
            detail,
            story: story(),
        }),
    })
}

/// The cause and the detail, if it has missed its expectation.
fn describe(
    process: &ProcessOutcome,
    errand: Option<&Errand>,
    course: &Course,
    setting: &Setting,
) -> Option<(String, String)> {
    let (ProcessOutcome { host, name, .. }, problem) = (process, process.problem.as_ref()?);
    let id = setting.names.iter().position(|it| **it == **host)?;
    let who = |host: &str| match errand {
        Some(errand) => format!("`{}` on {host}", errand.label),
        None => format!("{host}.{name}"),
    };
    let how = problem.split(", again after").next()?;
    let (mut cause, mut detail) = (
        format!("{} {how}", who(&setting.roles[id])),
        format!("{} {problem}", who(host)),
    );
    let has_ended = process.ended.is_some() || process.daemon;
    if let Some(words) = course.witness.last_words(id, name).filter(|_| has_ended) {
        cause += &format!(": {}", mask(words));
        detail += &format!(": {words}");
    }
    Some((cause, detail))
}

/// The timeline in which a guest was lost at `now`, but for the reason.
pub fn lost(course: &Course, setting: &Setting, now: Time) -> Timeline {
    Timeline {
        plan: course.faults.clone(),
        events: course.events.clone(),
        failing: Some(Failing {
            cause: String::new(),
            detail: String::new(),
            story: story(course, setting, now, Vec::new()),
        }),
        ..Timeline::default()
    }
}

fn story(course: &Course, setting: &Setting, end: Time, operations: Vec<Operation>) -> Story {
    let stretch = |fault: &Fault| Stretch {
        hosts: fault
            .hosts
            .iter()
            .map(|&it| setting.names[it].to_string())
            .collect(),
        verb: fault.verb().to_owned(),
        event: fault.events(setting.scenario()).join(" "),
        from: fault.at,
        to: fault.end(),
    };
    Story {
        end,
        faults: course.faults.iter().map(stretch).collect(),
        lines: course.witness.lines(setting),
        operations,
    }
}
