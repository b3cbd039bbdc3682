//! Draws faults at random.

use netlapse_scenario::{Harm, NodeId};
use netlapse_units::{Span, Time};

use crate::dice::{Dice, round};
use crate::fault::{Cue, Fault, INSTANT, Kind, Moment, Plan, SOON, Trouble};
use crate::terms::Terms;

const LONGEST: Span = Span::from_secs(16);
/// How long a host or a daemon stays down at most, in a timeline of brief outages.
const BRIEF: Span = Span::from_millis(250);
const BLIND_FAULTS: usize = 5;
const MOST_PURSUERS: usize = 8;
const MOST_STOPS: usize = 4;
const ATTEMPTS: usize = 8;
/// How long a fault waits for its cue.
pub(crate) const WAIT: Span = Span::from_millis(700);

/// Adds faults to a plan, from some of the kinds that its terms allow.
pub(crate) struct Drawer<'a> {
    pub terms: &'a Terms,
    pub dice: &'a mut Dice,
    pub plan: Plan,
    is_blind: bool,
    is_brief: bool,
    /// Of every fault, if it is not to be drawn.
    length: Option<Span>,
    /// One fault in so many hits several hosts.
    sharing: u64,
    /// Each as often as its weight.
    harms: Vec<&'a (Harm, Vec<NodeId>)>,
}

/// What a search is measured against: five faults of any kind, at any times.
pub fn blind(terms: &Terms, dice: &mut Dice) -> Plan {
    let mut drawer = Drawer {
        is_blind: true,
        is_brief: false,
        length: None,
        sharing: 4,
        harms: terms.harms.iter().collect(),
        plan: Plan::new(),
        terms,
        dice,
    };
    drawer.reseed(terms.start);
    drawer.scatter(terms.start, BLIND_FAULTS);
    drawer.plan
}

impl<'a> Drawer<'a> {
    pub fn new(terms: &'a Terms, dice: &'a mut Dice, plan: Plan) -> Self {
        let mut drawer = Self {
            is_blind: false,
            is_brief: dice.one_in(2),
            length: None,
            sharing: if dice.one_in(3) { 2 } else { 8 },
            harms: Vec::new(),
            terms,
            dice,
            plan,
        };
        drawer.favour_restarts(2);
        drawer
    }

    /// A restart runs code that nothing else does, and its very moment decides what that finds.
    pub fn favour_restarts(&mut self, weight: usize) {
        let copies = |it: &'a (Harm, _)| match it.0 {
            Harm::Crash | Harm::Kill | Harm::Corrupt => vec![it; weight],
            _ => vec![it],
        };
        self.harms = self.terms.harms.iter().flat_map(copies).collect();
    }

    /// Keeps one to three kinds. A fault that a bug needs many of is then not crowded out.
    pub fn narrow(&mut self) {
        let keep = 1 + self.dice.index(3);
        let kept = (0..keep).filter_map(|_| self.dice.pick(&self.harms).copied());
        self.harms = kept.collect();
    }

    pub fn reseed(&mut self, at: Time) {
        let seed = self.dice.below(1_000_000_000);
        self.add(Fault {
            at,
            span: Span::ZERO,
            hosts: Vec::new(),
            kind: Kind::Reseed(seed),
            cue: None,
        });
    }

    /// Adds up to `count` faults, at any times from `earliest` on.
    pub fn scatter(&mut self, earliest: Time, count: usize) {
        let room = self.terms.calm.checked_since(earliest).unwrap_or_default();
        // Times as round as the room allows are easier to read.
        let grain = if room > INSTANT * 1000 {
            1_000_000
        } else {
            1_000
        };
        for _ in 0..count {
            (0..ATTEMPTS).any(|_| {
                let later = self.dice.below(room.as_nanos() / grain) * grain;
                let mut fault = self.draw(earliest + Span::from_nanos(later), None);
                // Races gather where programs start.
                if let Some(it) = fault.as_mut().filter(|it| it.kind == Kind::Threads)
                    && self.dice.one_in(2)
                {
                    (it.at, it.span) = (earliest, it.end() - earliest);
                } else if !self.is_blind && !self.dice.one_in(4) {
                    let moments = [Moment::Sent, Moment::FileCallBegins, Moment::FileCallEnds];
                    let moment = moments[self.dice.index(moments.len())];
                    fault = fault.map(|it| self.cue(it, moment, WAIT));
                }
                fault.is_some_and(|it| self.add(it))
            });
        }
    }

    /// From `earliest` on, adds faults that each wait for a host to show a pattern again, which it
    /// has done about once in every `gap`. So one timeline tries many moments of one step.
    pub fn pursue(&mut self, mut earliest: Time, (sign, host): (u64, NodeId), gap: Span) {
        // With time to recover from the one before.
        let wait = gap.min(LONGEST / 8) * 3 / 2 + self.dice.span(WAIT / 2, WAIT * 4);
        for _ in 0..MOST_PURSUERS {
            if let Some(fault) = self.draw(earliest, Some(host)) {
                let fault = self.cue(fault, Moment::Pattern(sign), wait);
                earliest = fault.end() + INSTANT;
                self.add(fault);
            }
        }
    }

    /// Gives a few targets in turn one long fault each, of the kind with this number. Which of them
    /// leads is not known, and timeouts take seconds to run out.
    pub fn tour(&mut self, number: usize) {
        let harms = &self.terms.harms;
        let Some(harm @ (_, reach)) = harms.get(number % harms.len().max(1)) else {
            return;
        };
        let (start, stops) = (self.terms.start, reach.len().clamp(2, MOST_STOPS) as u64);
        let slot = round(self.terms.calm.checked_since(start).unwrap_or_default() / stops);
        let first = self.dice.index(reach.len());
        (self.harms, self.sharing) = (vec![harm], u64::MAX);
        self.length = Some(round(slot * 3 / 4).clamp(INSTANT, LONGEST));
        for (stop, &host) in (0..stops).zip(reach.iter().cycle().skip(first)) {
            if let Some(fault) = self.draw(start + slot * stop + slot / 5, Some(host)) {
                self.add(fault);
            }
        }
    }

    /// Adds a few faults of any kind within moments of each other, since bugs hide where they meet.
    pub fn crowd(&mut self, mut at: Time, host: NodeId) {
        self.favour_restarts(1);
        for _ in 0..=self.dice.below(4) {
            at += self.dice.span(INSTANT * 30, INSTANT * 2000);
            let host = Some(host).filter(|_| !self.dice.one_in(3));
            self.aim(at, host, None);
        }
    }

    fn cue(&mut self, fault: Fault, moment: Moment, wait: Span) -> Fault {
        // Counting steps needs no time to tell them apart.
        let most = match moment {
            Moment::After(_) => SOON / 16,
            _ => SOON,
        };
        let cue = Some(Cue {
            moment,
            delay: self.dice.span(INSTANT / 250, most),
            wait: Span::ZERO,
        });
        Fault { cue, ..fault }.waiting(wait)
    }

    /// Adds a fault at this very time, or at the first cue from then on, and returns its end. It is
    /// on `host` if that can be hit. Others that are in its way may end just before it.
    pub fn aim(&mut self, at: Time, host: Option<NodeId>, cue: Option<Moment>) -> Option<Time> {
        let before = at.checked_sub(INSTANT / 1000).unwrap_or_default();
        for attempt in 0..ATTEMPTS {
            let Some(mut fault) = self.draw(at, host) else {
                continue;
            };
            if let Some(moment) = cue {
                fault = self.cue(fault, moment, WAIT / 4);
            }
            if fault.end() <= self.terms.calm && !self.terms.allow(&self.plan, &fault) {
                self.heal(before, |it| attempt > ATTEMPTS / 2 || it.excludes(&fault));
            }
            let end = fault.end();
            if self.add(fault) {
                return Some(end);
            }
        }
        None
    }

    /// Ends some of the faults that are in force at this time. Returns whether there was any.
    pub fn heal(&mut self, at: Time, which: impl Fn(&Fault) -> bool) -> bool {
        let in_force = |it: &&mut Fault| it.at + INSTANT <= at && at < it.end() && which(it);
        let timed = self.plan.iter_mut().filter(|it| it.awaited().is_none());
        let healed = timed.filter(in_force);
        healed.map(|fault| fault.span = at - fault.at).count() > 0
    }

    pub fn add(&mut self, fault: Fault) -> bool {
        let is_allowed = self.terms.allow(&self.plan, &fault);
        if is_allowed {
            let place = self.plan.partition_point(|it| it.at <= fault.at);
            self.plan.insert(place, fault);
        }
        is_allowed
    }

    fn draw(&mut self, at: Time, host: Option<NodeId>) -> Option<Fault> {
        let (harm, reach) = *self.dice.pick(&self.harms)?;
        let (terms, dice) = (self.terms, &mut *self.dice);
        let first = host.filter(|it| reach.contains(it));
        let mut hosts = vec![first.or(dice.pick(reach).copied())?];
        let is_shared = matches!(
            harm,
            Harm::Partition | Harm::Crash | Harm::Kill | Harm::Threads
        );
        if is_shared && dice.one_in(self.sharing) {
            let more = reach
                .iter()
                .filter(|&&it| it != hosts[0] && !dice.one_in(3));
            hosts.extend(Vec::from_iter(more.take(terms.at_once - 1)));
        }
        let room = terms.calm.checked_since(at).filter(|&it| it >= INSTANT)?;
        let (least, most) = match harm {
            Harm::Crash | Harm::Kill | Harm::Corrupt if self.is_brief => (INSTANT, BRIEF),
            _ if dice.one_in(4) => (INSTANT, LONGEST),
            _ => (INSTANT * 125, LONGEST),
        };
        let span = round(
            self.length
                .unwrap_or_else(|| dice.span(least, most))
                .min(room),
        );
        let has_daemon = terms.daemon_hosts.contains(&hosts[0]);
        let kind = match harm {
            Harm::Partition => cut(terms, dice, &hosts)?,
            Harm::Crash => Kind::Crash,
            Harm::Kill => Kind::Kill,
            Harm::Pause if has_daemon && dice.one_in(2) => Kind::Stop,
            Harm::Pause => Kind::Pause,
            Harm::Link => {
                let own = Vec::from_iter(terms.links.iter().filter(|it| it.0 == hosts[0]));
                let troubles = [
                    Trouble::Down,
                    Trouble::Delay(dice.span(INSTANT * 10, INSTANT * 2000)),
                    Trouble::LossPercent(10 + 10 * dice.below(6)),
                ];
                Kind::Link(dice.pick(&own)?.1, *dice.pick(&troubles)?)
            }
            Harm::Clock => Kind::Clock {
                step: dice.span(INSTANT * 10, Span::from_secs(600)),
                is_back: dice.one_in(2),
            },
            Harm::Disk if self.length.is_some() => Kind::SlowDisk(span),
            // A request that it has taken on must not outlast it by more than its length.
            Harm::Disk => Kind::SlowDisk(round(span / (1 << (2 * dice.below(3))))),
            Harm::DiskErrors => {
                Kind::FailingDisk((*dice.pick(&["reads", "writes", "flushes"])?).to_owned())
            }
            Harm::Corrupt => Kind::Corrupt(1 << (2 * dice.below(3))),
            Harm::Threads => Kind::Threads,
        };
        Some(Fault {
            at,
            span,
            hosts,
            kind,
            cue: None,
        })
    }
}

/// Most cuts leave the clients their way to both sides.
fn cut(terms: &Terms, dice: &mut Dice, hosts: &[NodeId]) -> Option<Kind> {
    let mut others = terms.targets.clone();
    others.retain(|it| !hosts.contains(it));
    if others.is_empty() || dice.one_in(3) {
        others.extend(&terms.bystanders);
        others.sort_unstable();
    }
    let one = *dice.pick(&others)?;
    if dice.one_in(4) {
        others = vec![one];
    }
    Some(match dice.one_in(2) {
        true => Kind::Partition(others),
        false => Kind::Block {
            others,
            is_inward: dice.one_in(2),
            holds: dice.one_in(2),
        },
    })
}
