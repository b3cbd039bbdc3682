//! A network that is divided over ranks.

use std::mem::take;

use netlapse_net::Mail;
use netlapse_units::{Span, Time};

use crate::random::Dice;
use crate::repeatable::{Outcome, take_captures, take_samples};
use crate::world::{World, through_postcard};

const PARTS: usize = 3;

struct Team {
    parts: Vec<World>,
    /// By node.
    owners: Vec<usize>,
}

impl Team {
    fn divide(&mut self) {
        for (own, part) in self.parts.iter_mut().enumerate() {
            part.network.divide(&self.owners, own, PARTS);
        }
    }

    fn trade(&mut self) {
        let outgoing = |part: &mut World| Vec::from_iter(part.network.mail().iter_mut().map(take));
        let all: Vec<Vec<Mail>> = self.parts.iter_mut().map(outgoing).collect();
        for (to, mail) in all.iter().flat_map(|it| it.iter().enumerate()) {
            self.parts[to].network.receive(through_postcard(mail));
        }
    }

    /// Brings every part to `time`, before which no host has anything left to do.
    fn settle(&mut self, time: Time, is_end: bool) {
        self.trade();
        for part in &mut self.parts {
            let copies = part.network.run_media(time, time);
            assert!(copies.first_delivery.min(copies.next_event) >= time);
            part.network.advance_to(time);
            part.network.settle(time, is_end);
        }
        self.trade();
        take_samples(&mut self.parts[0], false);
    }

    /// Leaves every part with the whole network.
    fn join(&mut self) {
        let others = self.parts[1..].iter().map(|it| it.network.save());
        let others: Vec<_> = others.map(|it| through_postcard(&it)).collect();
        let first = &self.parts[0];
        let whole = first.network.joined(&first.scenario, &others).unwrap();
        (self.parts.iter_mut()).for_each(|part| part.restore(&whole.save()));
    }

    fn next(&mut self) -> Time {
        let hosts = 0..self.parts[0].hosts.len();
        let dues = hosts.map(|host| self.parts[self.owners[host]].next_due(host));
        let due = dues.min().unwrap();
        let own = |it: &mut World| {
            let copies = it.network.run_media(Time::ZERO, Time::ZERO).next_event;
            it.network.next_event().min(copies)
        };
        self.parts.iter_mut().map(own).fold(due, Time::min)
    }
}

/// Runs from one instant to the next with random owners, and now and then joins the parts.
pub fn run_in_parts(world: impl Fn() -> World, stop: Time, dice: &mut Dice) -> Outcome {
    let parts: Vec<_> = (0..PARTS).map(|_| world()).collect();
    let owners = (parts[0].scenario.all_names().map(|_| dice.below(PARTS))).collect();
    let (mut team, mut captures) = (Team { parts, owners }, Vec::new());
    team.divide();
    loop {
        let (next, event) = (team.next(), team.parts[0].next_scenario_event());
        if event <= next && event < stop {
            team.settle(event, false);
            team.parts.iter_mut().for_each(World::apply_event);
            team.trade();
            continue;
        }
        if next >= stop {
            break;
        }
        let just_after = next + Span::from_nanos(1);
        for host in 0..team.parts[0].hosts.len() {
            team.parts[team.owners[host]].turn(host, just_after);
        }
        team.settle(just_after, false);
        take_captures(&mut team.parts[0], &mut captures);
        if dice.below(200) == 0 {
            team.join();
            team.divide();
        }
    }
    team.settle(stop, true);
    take_captures(&mut team.parts[0], &mut captures);
    team.parts[0].network.stop_sampling(|_| true);
    team.join();
    let mut whole = team.parts.remove(0);
    for (part, other) in (1..).zip(&mut team.parts) {
        for host in (0..whole.hosts.len()).filter(|&host| team.owners[host] == part) {
            whole.hosts[host] = take(&mut other.hosts[host]);
        }
        for (own, other) in whole.changes.iter_mut().zip(&other.changes) {
            own.inboxes.extend(&other.inboxes);
            own.inboxes.sort_unstable();
            own.inboxes.dedup();
        }
    }
    Outcome::of(whole, captures)
}
