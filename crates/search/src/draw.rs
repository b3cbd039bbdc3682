//! Draws faults at random.

use netlapse_scenario::{Harm, NodeId};
use netlapse_units::{Span, Time};

use crate::dice::{Dice, round};
use crate::fault::{Cue, Fault, INSTANT, Kind, Moment, Plan, Trouble};
use crate::terms::Terms;

const LONGEST: Span = Span::from_secs(16);
const BLIND_FAULTS: usize = 5;
const ATTEMPTS: usize = 8;
/// How long a fault waits for its cue.
pub(crate) const WAIT: Span = Span::from_millis(700);

/// Adds faults to a plan, from some of the kinds that its terms allow.
pub(crate) struct Drawer<'a> {
    pub terms: &'a Terms,
    pub dice: &'a mut Dice,
    pub plan: Plan,
    is_blind: bool,
    harms: Vec<&'a (Harm, Vec<NodeId>)>,
}

/// What a search is measured against: five faults of any kind, at any times.
pub fn blind(terms: &Terms, dice: &mut Dice) -> Plan {
    let mut drawer = Drawer::new(terms, dice, Plan::new());
    drawer.is_blind = true;
    drawer.reseed(terms.start);
    drawer.scatter(terms.start, BLIND_FAULTS);
    drawer.plan
}

impl<'a> Drawer<'a> {
    pub fn new(terms: &'a Terms, dice: &'a mut Dice, plan: Plan) -> Self {
        let harms = terms.harms.iter().collect();
        Self {
            terms,
            dice,
            plan,
            is_blind: false,
            harms,
        }
    }

    /// Keeps one to three kinds. A fault that a bug needs many of is then not crowded out.
    pub fn narrow(&mut self) {
        let keep = 1 + self.dice.index(3);
        while self.harms.len() > keep {
            self.harms.remove(self.dice.index(self.harms.len()));
        }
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
                    fault = fault.map(|it| self.cue(it));
                }
                fault.is_some_and(|it| self.add(it))
            });
        }
    }

    fn cue(&mut self, fault: Fault) -> Fault {
        let moments = [Moment::Sent, Moment::FileCallBegins, Moment::FileCallEnds];
        let cue = Some(Cue {
            moment: moments[self.dice.index(moments.len())],
            delay: self.dice.span(INSTANT / 250, INSTANT * 2),
            wait: Span::ZERO,
        });
        Fault { cue, ..fault }.waiting(WAIT)
    }

    /// Adds a fault at this very time, on `host` if that can be hit. If others are in its way, they
    /// may end just before it.
    pub fn aim(&mut self, at: Time, host: Option<NodeId>) {
        for attempt in 0..ATTEMPTS {
            if attempt == ATTEMPTS / 2 {
                self.heal(at - INSTANT / 1000);
            }
            if self.draw(at, host).is_some_and(|it| self.add(it)) {
                return;
            }
        }
    }

    /// Ends the faults that are in force at this time. Returns whether there was any.
    pub fn heal(&mut self, at: Time) -> bool {
        let in_force = |it: &&mut Fault| it.at + INSTANT <= at && at < it.end();
        let healed = self.plan.iter_mut().filter(in_force);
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
        if is_shared && dice.one_in(4) {
            let more = reach
                .iter()
                .filter(|&&it| it != hosts[0] && !dice.one_in(3));
            hosts.extend(Vec::from_iter(more.take(terms.at_once - 1)));
            hosts.sort_unstable();
        }
        let room = terms.calm.checked_since(at).filter(|&it| it >= INSTANT)?;
        let least = if dice.one_in(4) {
            INSTANT
        } else {
            INSTANT * 125
        };
        let span = round(dice.span(least, LONGEST).min(room));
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
