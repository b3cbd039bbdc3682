//! What the summary says of a run over ranks, with advice on their number.

use std::collections::BTreeMap;
use std::time::Duration;

use netlapse_outcome::{Costs, Limit, RankCost};
use serde::Serialize;

use crate::text::{bytes, count, number, seconds, table};

/// More ranks pay if they save this part of the time, and fewer if they add no more than this.
const WORTH_MORE: f64 = 0.2;
const WORTH_FEWER: f64 = 0.1;

/// The busiest rank's time over the mean, from which placement is worth a try.
const UNEVEN: f64 = 1.25;

const RANK_ROWS: usize = 8;

#[derive(Debug, Clone, Serialize)]
pub struct RanksSummary {
    pub rounds: u64,
    pub limit: Option<LimitSummary>,
    pub each: Vec<RankSummary>,
    pub estimates: Vec<Estimate>,
    pub advice: String,
    pub sharing: Vec<SharingSummary>,
    pub placement: BTreeMap<String, usize>,
    pub load_seconds: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct LimitSummary {
    pub kind: String,
    pub name: String,
    pub seconds: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct RankSummary {
    pub machine: String,
    pub hosts: usize,
    pub workers: usize,
    pub busy_seconds: f64,
    pub waiting_seconds: f64,
    pub messages_sent: u64,
    pub bytes_sent: u64,
    pub missed_deadlines: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub ranks: usize,
    pub seconds: f64,
    pub core_hours: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct SharingSummary {
    pub virtual_seconds: f64,
    pub pages: u64,
    pub distinct_within_hosts: u64,
    pub distinct: u64,
    pub zero_pages: u64,
}

impl From<Costs> for RanksSummary {
    fn from(costs: Costs) -> Self {
        let mut hosts = vec![0; costs.ranks.len()];
        let (mut placement, mut load_seconds) = (BTreeMap::new(), BTreeMap::new());
        for node in &costs.nodes {
            hosts[node.rank] += usize::from(node.load.is_some());
            placement.insert(node.name.clone(), node.rank);
            load_seconds.extend(node.load.map(|it| (node.name.clone(), it.as_secs_f64())));
        }
        let rank = |(rank, hosts): (&RankCost, usize)| RankSummary {
            machine: rank.machine.clone(),
            hosts,
            workers: rank.workers,
            busy_seconds: rank.busy.as_secs_f64(),
            waiting_seconds: rank.waiting.as_secs_f64(),
            messages_sent: costs.rounds * (costs.ranks.len() as u64 - 1),
            bytes_sent: rank.bytes_sent,
            missed_deadlines: rank.missed,
        };
        let sharing = costs.sharing.iter().map(|(time, it)| SharingSummary {
            virtual_seconds: time.as_secs_f64(),
            pages: it.pages,
            distinct_within_hosts: it.distinct_within_hosts,
            distinct: it.distinct,
            zero_pages: it.zero_pages,
        });
        let limit = |limit: &Limit| LimitSummary {
            kind: limit.kind.clone(),
            name: limit.name.clone(),
            seconds: limit.latency.as_secs_f64(),
        };
        // A paced run takes as long as its clock says.
        let is_paced = costs.ranks.iter().any(|it| it.missed.is_some());
        let estimates = Vec::from_iter(estimates(&costs).into_iter().filter(|_| !is_paced));
        Self {
            rounds: costs.rounds,
            limit: costs.limit.as_ref().map(limit),
            each: costs.ranks.iter().zip(hosts).map(rank).collect(),
            advice: advice(&costs, &estimates),
            sharing: sharing.collect(),
            estimates,
            placement,
            load_seconds,
        }
    }
}

/// For one rank, half as many, these and twice as many. A round takes as long as its longest work,
/// plus an exchange whose cost grows with the ranks.
fn estimates(costs: &Costs) -> Vec<Estimate> {
    let (ranks, first) = (costs.ranks.len(), &costs.ranks[0]);
    let [paired, longest, halved] = costs.longest.map(|it| it.as_secs_f64());
    let exchanging = ((first.busy + first.waiting).as_secs_f64() - longest).max(0.0);
    let work: Duration = costs.ranks.iter().map(|it| it.busy).sum();
    let workers = costs.ranks.iter().map(|it| it.workers).sum::<usize>() as f64 / ranks as f64;
    let estimate = |(count, work): (usize, f64)| {
        let exchanging = exchanging * count as f64 / ranks as f64;
        let seconds = work + if count > 1 { exchanging } else { 0.0 };
        Estimate {
            ranks: count,
            seconds,
            core_hours: seconds * workers * count as f64 / 3600.0,
        }
    };
    let all = [
        (1, work.as_secs_f64()),
        (ranks.div_ceil(2), paired),
        (ranks, longest),
        (2 * ranks, halved),
    ];
    BTreeMap::from(all).into_iter().map(estimate).collect()
}

fn advice(costs: &Costs, estimates: &[Estimate]) -> String {
    let [fewer @ .., now, more] = estimates else {
        return String::new();
    };
    let against = |other: &Estimate| {
        format!(
            "{} would take about {} and {} core-hours, against {} and {}",
            count(other.ranks, "rank", "ranks"),
            seconds(other.seconds),
            number(other.core_hours),
            seconds(now.seconds),
            number(now.core_hours)
        )
    };
    let is_cheap = |it: &&Estimate| it.seconds <= now.seconds * (1.0 + WORTH_FEWER);
    let mut text = match fewer.iter().find(is_cheap) {
        Some(fewer) => format!("fewer ranks would pay: {}", against(fewer)),
        None if more.seconds < now.seconds * (1.0 - WORTH_MORE) => {
            format!("more ranks would pay: {}", against(more))
        }
        None => format!("more ranks would not pay: {}", against(more)),
    };
    let busy = costs.ranks.iter().map(|it| it.busy.as_secs_f64());
    if busy.clone().fold(0.0, f64::max) > UNEVEN * busy.sum::<f64>() / now.ranks as f64 {
        text += "; the load is uneven, which --balance may mend";
    }
    text
}

/// For the closing table.
pub(crate) fn describe(summary: &RanksSummary) -> String {
    let mut ranks: Vec<_> = summary.each.iter().enumerate().collect();
    if ranks.len() > RANK_ROWS {
        ranks.sort_by(|a, b| b.1.busy_seconds.total_cmp(&a.1.busy_seconds));
    }
    let mut cells = vec![["rank", "machine", "hosts", "busy", "waiting", "sent"].map(String::from)];
    cells.extend(ranks.iter().take(RANK_ROWS).map(|(rank, it)| {
        [
            rank.to_string(),
            it.machine.clone(),
            it.hosts.to_string(),
            seconds(it.busy_seconds),
            seconds(it.waiting_seconds),
            bytes(it.bytes_sent),
        ]
    }));
    let hidden = ranks.len().saturating_sub(RANK_ROWS);
    let mut text = table(&cells, &[2, 3, 4, 5]) + &crate::closing::more(hidden, "rank", "ranks");
    if let Some(LimitSummary {
        kind,
        name,
        seconds: delay,
    }) = &summary.limit
    {
        let (rounds, delay) = (summary.rounds, seconds(*delay));
        text +=
            &format!("{rounds} rounds; the shortest way between ranks is {kind} {name}, {delay}\n");
    }
    match summary.advice.is_empty() {
        true => text,
        false => text + &summary.advice + "\n",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two ranks that took 10 s, with the longest work if they had been one, as they were, and four.
    fn advised(busy: [u64; 2], longest: [u64; 3]) -> RanksSummary {
        let rank = |busy| RankCost {
            workers: 1,
            busy: Duration::from_secs(busy),
            waiting: Duration::from_secs(10 - busy),
            ..RankCost::default()
        };
        RanksSummary::from(Costs {
            ranks: busy.map(rank).into(),
            longest: longest.map(Duration::from_secs),
            ..Costs::default()
        })
    }

    #[test]
    fn parallel_work_asks_for_more_ranks() {
        let summary = advised([9, 9], [18, 9, 5]);
        let times = summary.estimates.iter().map(|it| (it.ranks, it.seconds));
        assert_eq!(Vec::from_iter(times), [(1, 18.0), (2, 10.0), (4, 7.0)]);
        assert_eq!(summary.estimates[2].core_hours, 28.0 / 3600.0);
        assert!(summary.advice.starts_with("more ranks would pay: 4 ranks"));
    }

    #[test]
    fn dear_exchanges_or_work_in_turns_do_not() {
        assert!(
            advised([7, 7], [14, 7, 4])
                .advice
                .starts_with("more ranks would not pay")
        );
        assert!(
            advised([5, 5], [10, 10, 10])
                .advice
                .starts_with("fewer ranks would pay: 1 rank ")
        );
        assert!(advised([9, 1], [10, 9, 5]).advice.contains("--balance"));
    }
}
