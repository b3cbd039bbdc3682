//! What a search may do and when, with the defaults filled in.

use std::collections::BTreeSet;

use netlapse_scenario::{Harm, NodeId, Scenario};
use netlapse_units::{Span, Time};

use crate::fault::{Fault, Kind, daemons};

const USUAL_SPAN: Span = Span::from_secs(20);
const USUAL_SETTLE: Span = Span::from_secs(10);
const MOST_FAULTS: usize = 64;

#[derive(Debug, Clone)]
pub struct Terms {
    /// Faults lie between this and `calm`.
    pub start: Time,
    pub calm: Time,
    /// When the checks begin.
    pub verdict: Time,
    pub daemon_hosts: Vec<NodeId>,
    pub(crate) targets: Vec<NodeId>,
    pub(crate) bystanders: Vec<NodeId>,
    /// Each kind, with the targets that it can hit.
    pub(crate) harms: Vec<(Harm, Vec<NodeId>)>,
    /// Each with a target at one end.
    pub(crate) links: Vec<(NodeId, usize)>,
    pub(crate) at_once: usize,
}

impl Terms {
    /// Default times shrink to fit the scenario's `until`.
    pub fn new(scenario: &Scenario, start: Time) -> Result<Self, String> {
        let (asked, until) = (&scenario.explore, scenario.until);
        let room = until.checked_since(start).unwrap_or_default() * 9 / 10;
        let left = |other: Option<Span>, thirds| match other {
            Some(other) => room.checked_sub(other).unwrap_or_default(),
            None => room * thirds / 3,
        };
        let span = (asked.span).unwrap_or(USUAL_SPAN.min(left(asked.settle, 2)));
        let settle = (asked.settle).unwrap_or(USUAL_SETTLE.min(left(asked.span, 1)));
        if start + span + settle >= until || span == Span::ZERO {
            return Err(format!(
                "faults from {start} for {span}, and {settle} to settle, leave no time before \
                 the scenario's `until`, {until}"
            ));
        }

        let hosts = (0..scenario.host_count()).filter(|&it| Some(it) != scenario.volume_host);
        let has_daemon = |&id: &NodeId| daemons(scenario, id).next().is_some();
        let usual = Vec::from_iter(hosts.clone().filter(has_daemon));
        // With no daemon and no targets, only the threads of the programs are worth varying.
        let is_batch = usual.is_empty() && asked.targets.is_none();
        let targets = match &asked.targets {
            Some(targets) => targets.clone(),
            None if is_batch => hosts.clone().collect(),
            None => usual.clone(),
        };
        let links = scenario.links.iter().enumerate();
        let links = links.filter(|it| !scenario.is_hidden(it.1));
        let links = links.flat_map(|(link, it)| it.ends.map(|end| (end, link)));
        let links = Vec::from_iter(links.filter(|it| targets.contains(&it.0)));
        let has_disk = |id: NodeId| {
            scenario.nodes[id]
                .host()
                .is_some_and(|it| it.disk.is_some())
        };
        let can_hit = |harm, id: NodeId| match harm {
            Harm::Partition => hosts.clone().count() > 1,
            Harm::Kill => has_daemon(&id),
            Harm::Link => links.iter().any(|it| it.0 == id),
            Harm::Disk | Harm::DiskErrors => has_disk(id),
            Harm::Corrupt => has_disk(id) && has_daemon(&id),
            Harm::Crash | Harm::Pause | Harm::Clock | Harm::Threads => true,
        };
        let is_wanted = |harm: &Harm| match &asked.faults {
            Some(kinds) => kinds.contains(harm),
            None => harm.is_default() && (!is_batch || *harm == Harm::Threads),
        };
        let kinds = Harm::NAMES.into_iter().map(|it| it.1).filter(is_wanted);
        let reach = |harm| {
            let hit = Vec::from_iter(targets.iter().copied().filter(|&id| can_hit(harm, id)));
            (!hit.is_empty()).then_some((harm, hit))
        };
        let mut named = Harm::NAMES
            .into_iter()
            .filter(|it| asked.faults.is_some() && is_wanted(&it.1));
        if let Some((name, _)) = named.find(|it| reach(it.1).is_none()) {
            return Err(format!(
                "`faults` names `{name}`, but no target has what it harms, such as a disk, a \
                 daemon or a peer"
            ));
        }
        Ok(Self {
            start,
            calm: start + span,
            verdict: start + span + settle,
            daemon_hosts: usual,
            harms: kinds.filter_map(reach).collect(),
            bystanders: hosts.filter(|it| !targets.contains(it)).collect(),
            at_once: asked.at_once.unwrap_or(targets.len()),
            targets,
            links,
        })
    }

    /// Whether a plan can take another fault.
    pub(crate) fn allow(&self, plan: &[Fault], new: &Fault) -> bool {
        let harmed = |keep: &dyn Fn(&Fault) -> bool| {
            let faults = plan.iter().chain([new]).filter(|it| keep(it));
            BTreeSet::from_iter(faults.flat_map(|it| &it.hosts)).len()
        };
        // Bits stay flipped, so only a minority ever gets any.
        let minority = (self.targets.len().saturating_sub(1) / 2).max(1);
        plan.len() < MOST_FAULTS
            && (self.start..self.calm).contains(&new.at)
            && new.end() <= self.calm
            && !plan.iter().any(|it| it.excludes(new))
            && harmed(&|it| it.overlaps(new)) <= self.at_once
            && harmed(&|it| matches!(it.kind, Kind::Corrupt(_))) <= minority.min(self.at_once)
    }
}
