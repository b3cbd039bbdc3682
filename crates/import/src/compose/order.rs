//! `depends_on`: when each service starts.

use std::collections::BTreeSet;

use netlapse_scenario::foreign::Value;
use netlapse_units::Span;

use super::{Project, Service, entries, flag, items, key, nested};
use crate::Result;
use crate::input::scalar;

/// About what Docker takes to start a container. Projects count on it without knowing.
const HEAD_START: Span = Span::from_millis(500);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    #[default]
    Started,
    Healthy,
    Completed,
}

#[derive(Clone, Default)]
pub struct Start {
    /// The most that any other service waits for.
    pub awaited: Condition,
    /// The hosts whose processes must be ready.
    pub after: BTreeSet<String>,
    /// From then, or from time zero if there are none.
    pub delay: Span,
}

type Needs<'a> = Vec<(usize, Condition, &'a Value)>;

/// For each service.
pub(super) fn starts(project: &Project) -> Result<Vec<Start>> {
    let services = &project.services;
    let needs = services.iter().map(|it| needs(project, it));
    let needs = needs.collect::<Result<Vec<_>>>()?;
    let mut starts = vec![Start::default(); services.len()];
    for &(other, condition, _) in needs.iter().flatten() {
        starts[other].awaited = starts[other].awaited.max(condition);
    }
    let mut waiting = BTreeSet::from_iter(0..services.len());
    while let Some(&first) = waiting.first() {
        let blocker = |index: usize| needs[index].iter().find(|it| waiting.contains(&it.0));
        let Some(next) = waiting.iter().copied().find(|&it| blocker(it).is_none()) else {
            // Enough steps lead into the cycle itself.
            let within = (0..services.len()).fold(first, |at, _| blocker(at).map_or(at, |it| it.0));
            let place = blocker(within).map_or(services[within].keys, |it| it.2);
            return Err(place.error(format!("`{}` depends on itself", services[within].name)));
        };
        for &(other, condition, _) in &needs[next] {
            let (
                Start {
                    awaited,
                    after,
                    delay,
                },
                service,
            ) = (starts[other].clone(), &services[other]);
            let start = &mut starts[next];
            let is_ready_at_once =
                awaited == Condition::Started && nested(service.keys, &["healthcheck"]).is_none();
            // `after` waits for readiness, so a start alone is had by waiting for what it waits for.
            if condition == Condition::Started && !is_ready_at_once {
                start.after.extend(after);
                start.delay = start.delay.max(delay + HEAD_START);
                continue;
            }
            start
                .after
                .extend(service.containers.iter().map(|it| it.host.clone()));
            if condition == Condition::Started {
                start.delay = start.delay.max(HEAD_START);
            }
        }
        waiting.remove(&next);
    }
    Ok(starts)
}

fn needs<'a>(project: &Project, service: &Service<'a>) -> Result<Needs<'a>> {
    let conditions = [
        ("service_started", Condition::Started),
        ("service_healthy", Condition::Healthy),
        ("service_completed_successfully", Condition::Completed),
    ];
    let mut needs = Vec::new();
    for entry in entries(service.keys, "depends_on")? {
        let value = &entry.value;
        let condition = key(value, "condition")
            .map(|it| it.choice(&conditions))
            .transpose()?;
        match project.find(&entry.key, value) {
            Err(_) if !flag(value, "required", true)? => {}
            other => needs.push((other?, condition.unwrap_or_default(), value)),
        }
    }
    for value in ["links", "volumes_from"]
        .iter()
        .flat_map(|it| items(service.keys, it))
    {
        needs.push((
            project.find(target_of(value)?, value)?,
            Condition::Started,
            value,
        ));
    }
    Ok(needs)
}

/// The service in `SERVICE:ALIAS`, `SERVICE:ro` or `container:NAME`.
pub fn target_of(value: &Value) -> Result<&str> {
    let text = scalar(value)?;
    let text = text.strip_prefix("container:").unwrap_or(text);
    Ok(text.split(':').next().unwrap_or(text))
}
