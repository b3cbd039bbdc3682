//! Decides when the test commands of an Antithesis harness run, by their prefixes.

use netlapse_scenario::NodeId;
use netlapse_search::Dice;

const MOST_SIDE_BY_SIDE: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    First,
    Parallel,
    Serial,
    Singleton,
    Anytime,
    Eventually,
    Finally,
    /// One of the scenario's `check` commands.
    Check,
}

impl Role {
    /// The others drive the system.
    pub fn checks(self) -> bool {
        matches!(self, Self::Check | Self::Eventually | Self::Finally)
    }
}

const PREFIXES: [(&str, Role); 7] = [
    ("first_", Role::First),
    ("parallel_driver_", Role::Parallel),
    ("serial_driver_", Role::Serial),
    ("singleton_driver_", Role::Singleton),
    ("anytime_", Role::Anytime),
    ("eventually_", Role::Eventually),
    ("finally_", Role::Finally),
];

#[derive(Debug, Clone)]
pub struct TestCommand {
    pub host: NodeId,
    pub path: String,
    pub role: Role,
}

impl TestCommand {
    /// `None` for a file that is none, such as a helper.
    pub fn new(&(host, ref path): &(NodeId, String)) -> Option<Self> {
        let (template, name) = path.rsplit_once('/')?;
        let is_helper = template.rsplit('/').next()?.starts_with("helper_");
        let (_, role) = PREFIXES
            .into_iter()
            .find(|it| name.starts_with(it.0) && !is_helper)?;
        let path = path.clone();
        Some(Self { host, path, role })
    }

    fn template(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |it| it.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Opening,
    Driving,
    /// The others have been killed.
    Clearing,
    Draining,
    Over,
}

/// One timeline's use of one template.
#[derive(Debug, Clone)]
pub struct Harness {
    commands: Vec<TestCommand>,
    phase: Phase,
    has_singleton: bool,
    has_driven: bool,
    width: usize,
}

/// How things stand at a tick.
pub struct Standing {
    pub running: Vec<Role>,
    /// A fault has ended a command.
    pub lost_any: bool,
    pub may_drive: bool,
    pub is_settled: bool,
}

pub enum Move {
    Wait,
    Start(TestCommand),
    KillAll,
}

impl Harness {
    /// `None` without test commands.
    pub fn choose(known: &[(NodeId, String)], dice: &mut Dice) -> Option<Self> {
        let mut commands = Vec::from_iter(known.iter().filter_map(TestCommand::new));
        commands.sort_by(|a, b| (a.template(), &a.path).cmp(&(b.template(), &b.path)));
        let templates = Vec::from_iter(commands.chunk_by(|a, b| a.template() == b.template()));
        let commands = dice.pick(&templates)?.to_vec();
        let has = |role| commands.iter().any(|it| it.role == role);
        let has_others = has(Role::Parallel) || has(Role::Serial);
        Some(Self {
            has_singleton: has(Role::Singleton) && (!has_others || dice.one_in(2)),
            commands,
            phase: Phase::Opening,
            has_driven: false,
            width: 1 + dice.index(MOST_SIDE_BY_SIDE),
        })
    }

    /// Whether it has started all that it will.
    pub fn is_over(&self) -> bool {
        self.phase == Phase::Over
    }

    /// It must hear of each command that did start.
    pub fn started(&mut self, role: Role) {
        self.has_driven |= matches!(role, Role::Parallel | Role::Serial | Role::Singleton);
    }

    pub fn next(&mut self, now: &Standing, dice: &mut Dice) -> Move {
        let has = |role| self.commands.iter().any(|it| it.role == role);
        let is_idle = now.running.iter().all(|&it| it == Role::Check);
        let (phase, roles) = match self.phase {
            Phase::Opening => (Phase::Driving, vec![Role::First]),
            Phase::Driving if now.running.contains(&Role::First) => return Move::Wait,
            Phase::Driving if !now.is_settled => (Phase::Driving, self.drivers(now, dice)),
            Phase::Driving => {
                let may_finish = has(Role::Finally) && !now.lost_any;
                if has(Role::Eventually) && self.has_driven && (!may_finish || dice.one_in(2)) {
                    self.phase = Phase::Clearing;
                    return Move::KillAll;
                }
                (Phase::Draining, Vec::new())
            }
            Phase::Clearing if is_idle => (Phase::Over, vec![Role::Eventually]),
            Phase::Draining if now.lost_any || !has(Role::Finally) => (Phase::Over, Vec::new()),
            Phase::Draining if is_idle => (Phase::Over, vec![Role::Finally]),
            phase => (phase, Vec::new()),
        };
        self.phase = phase;
        let fitting = Vec::from_iter(self.commands.iter().filter(|it| roles.contains(&it.role)));
        dice.pick(&fitting)
            .map_or(Move::Wait, |&it| Move::Start(it.clone()))
    }

    /// Those that may start now.
    fn drivers(&self, now: &Standing, dice: &mut Dice) -> Vec<Role> {
        let count = |role| now.running.iter().filter(|&&it| it == role).count();
        let mut roles = match (count(Role::Serial), count(Role::Parallel)) {
            _ if !now.may_drive => return Vec::new(),
            _ if self.has_singleton && !self.has_driven => return vec![Role::Singleton],
            _ if self.has_singleton => Vec::new(),
            (0, 0) => vec![Role::Parallel, Role::Serial],
            (0, running) if running < self.width && !dice.one_in(4) => vec![Role::Parallel],
            _ => Vec::new(),
        };
        if self.has_driven && count(Role::Anytime) == 0 && dice.one_in(4) {
            roles.push(Role::Anytime);
        }
        roles
    }
}
