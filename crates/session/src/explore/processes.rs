//! What the processes of a timeline have come to so far.

use netlapse_engine::{ProcessOutcome, Session};
use netlapse_search::Fault;

use super::setting::Setting;
use super::witness::Witness;

/// The processes that the run waits for, each with its host.
pub fn running_tasks(outcomes: &[ProcessOutcome]) -> impl Iterator<Item = (String, String)> {
    let is_running = |it: &&ProcessOutcome| !it.daemon && !it.is_command && it.is_pending;
    (outcomes.iter().filter(is_running)).map(|it| (it.host.clone(), it.name.clone()))
}

/// Whether there is no need to go on.
pub fn has_failed(
    witness: &Witness,
    faults: &[Fault],
    session: &Session,
    setting: &Setting,
) -> bool {
    let has_missed = |it: &ProcessOutcome| {
        !it.is_pending && it.problem.is_some() && !is_excused(it, faults, setting)
    };
    witness.assertions.any_is_broken() || session.outcomes().iter().any(has_missed)
}

/// Whether a daemon has ended after a fault that it need not survive.
pub fn is_excused(process: &ProcessOutcome, faults: &[Fault], setting: &Setting) -> bool {
    let began = |it: &&Fault| it.may_be_fatal() && process.ended.is_none_or(|end| it.at <= end);
    let mut harmed = faults.iter().filter(began).flat_map(|it| &it.hosts);
    process.daemon && harmed.any(|&id| *setting.names[id] == process.host)
}
