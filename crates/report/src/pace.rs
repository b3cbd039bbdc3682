//! How a paced run kept time, and what passed through its gateways.

use std::time::Duration;

use netlapse_outcome::Pacing;
use serde::Serialize;

use crate::Summary;
use crate::text::{bytes, seconds, table};

const GATEWAY_ROWS: usize = 8;

#[derive(Debug, Clone, Serialize)]
pub struct PaceSummary {
    pub ratio: f64,
    pub epoch_seconds: f64,
    pub deadlines: u64,
    pub missed_deadlines: u64,
    pub worst_lag_seconds: f64,
    pub slipped_seconds: f64,
    pub budget_seconds: f64,
    pub busy_seconds: f64,
    pub budget_used: f64,
    pub peak_budget_used: f64,
}

impl From<Pacing> for PaceSummary {
    fn from(pacing: Pacing) -> Self {
        let used = (pacing.busy).div_duration_f64(pacing.budget.max(Duration::from_nanos(1)));
        Self {
            ratio: pacing.pace.ratio(),
            epoch_seconds: Pacing::EPOCH.as_secs_f64(),
            deadlines: pacing.epochs(),
            missed_deadlines: pacing.missed,
            worst_lag_seconds: pacing.worst_lag.as_secs_f64(),
            slipped_seconds: pacing.slipped.as_secs_f64(),
            budget_seconds: pacing.budget.as_secs_f64(),
            busy_seconds: pacing.busy.as_secs_f64(),
            budget_used: used,
            peak_budget_used: used.max(pacing.peak as f64 / 1e6),
        }
    }
}

pub fn gateways(summary: &Summary) -> String {
    if summary.gateways.is_empty() {
        return String::new();
    }
    let mut cells = vec![["gateway", "at", "flows", "in", "out", "dropped"].map(String::from)];
    cells.extend(summary.gateways.iter().take(GATEWAY_ROWS).map(|it| {
        [
            it.name.clone(),
            format!("{} {}", it.kind, it.at),
            it.flows.to_string(),
            bytes(it.bytes_in),
            bytes(it.bytes_out),
            it.dropped.to_string(),
        ]
    }));
    let hidden = summary.gateways.len().saturating_sub(GATEWAY_ROWS);
    table(&cells, &[2, 3, 4, 5]) + &crate::closing::more(hidden, "gateway", "gateways")
}

pub fn describe(pace: &PaceSummary) -> String {
    let mut text = format!(
        "pace {}: missed {} of {} deadlines, at worst {} behind\nused {:.1}% of the budget, and {:.1}% at the peak\n",
        pace.ratio,
        pace.missed_deadlines,
        pace.deadlines,
        seconds(pace.worst_lag_seconds),
        pace.budget_used * 100.0,
        pace.peak_budget_used * 100.0,
    );
    if pace.slipped_seconds > 0.0 {
        text += &format!(
            "virtual time slipped by {}\n",
            seconds(pace.slipped_seconds)
        );
    }
    if pace.budget_used > 1.0 {
        let most = pace.ratio / pace.budget_used;
        text += &format!("this machine cannot hold a pace above about {most:.3}\n");
    }
    text
}
