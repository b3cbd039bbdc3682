//! The movement files of ns-2. They are scripts that schedule commands, so order does not matter.

use std::collections::BTreeMap;

use netlapse_units::Time;

use super::{Cause, TraceError, coordinate, each_line, is_status, lines, number, time};
use crate::{Length, Point, Speed, Waypoint};

const AXES: [&str; 3] = ["X_", "Y_", "Z_"];

/// A value for some of the axes.
type Coordinates = [Option<Length>; 3];

#[derive(Clone, Copy)]
enum Command {
    Set(Coordinates),
    Go(Coordinates, Speed),
}

#[derive(Default)]
struct Node {
    first_line: usize,
    /// Those with no time come before the run.
    commands: Vec<(Option<Time>, Command)>,
}

pub fn movements(text: &str) -> Result<Vec<Vec<Waypoint>>, TraceError> {
    let has_status = has_status(text)?;
    let mut nodes = BTreeMap::<u64, Node>::new();
    each_line(text, |first_line, line| {
        let words = words(line);
        let (at, mut words) = match &words[..] {
            ["$ns_" | "$ns", "at", at, rest @ ..] => (Some(time(at)?), rest),
            all => (None, all),
        };
        if has_status && matches!(words, [_, "setdest", _, _, _, _]) {
            words = &words[..5];
        }
        if let Some((id, command)) = command(words)? {
            let commands = Vec::new();
            let node = nodes.entry(id).or_insert(Node {
                first_line,
                commands,
            });
            node.commands.push((at, command));
        }
        Ok(())
    })?;
    nodes.into_iter().map(|(id, node)| path(id, node)).collect()
}

fn words(line: &str) -> Vec<&str> {
    let is_gap = |c: char| c.is_whitespace() || ['"', '{', '}'].contains(&c);
    let words = line.trim_end_matches(';').split(is_gap);
    words.filter(|word| !word.is_empty()).collect()
}

/// Whether a `setdest` of four numbers is `X Y SPEED STATUS`, as BonnMotion writes it for its
/// DisasterArea model, and not `X Y Z SPEED`, as for its others.
fn has_status(text: &str) -> Result<bool, TraceError> {
    let (mut first, mut has_height, mut has_switch) = (None, false, false);
    let mut has_other = false;
    for (line, text) in lines(text) {
        match words(text)[..] {
            [.., "setdest", _, _, _, last] if !is_status(last) => return Ok(false),
            [.., "setdest", _, _, _, last] => {
                first.get_or_insert(line);
                has_other |= last.parse() != Ok(0.0);
            }
            [.., "set", "Z_", _] => has_height = true,
            ["set", "RoutingAgent", ..] => has_switch = true,
            _ => {}
        }
    }
    match first {
        // That model writes a command for each status but zero, and no height.
        Some(_) if has_switch || !has_other => Ok(true),
        Some(line) if !has_height => Err(TraceError {
            line,
            cause: "this `setdest` may be `X Y Z SPEED` or `X Y SPEED STATUS`: \
                give a node its `Z_`, or leave the status out"
                .into(),
        }),
        _ => Ok(false),
    }
}

fn command(words: &[&str]) -> Result<Option<(u64, Command)>, Cause> {
    let malformed = || "expected `$node_(N) set X_ METRES` or `$ns_ at SECONDS \"$node_(N) setdest X Y SPEED\"`";
    let mut given = [None; 3];
    let command = match words {
        // Hop counts, which `setdest` works out for the simulator's own use.
        ["$god_", ..] | ["set", "god_", ..] => return Ok(None),
        // DisasterArea stops and starts ns-2's routing agent. A host's software is its own affair.
        ["set", "RoutingAgent", ..] | ["$RoutingAgent", _] => return Ok(None),
        [_, "random-motion", "0"] => return Ok(None),
        [_, "set", axis, value] => {
            let axis = AXES.iter().position(|name| name == axis);
            given[axis.ok_or_else(malformed)?] = Some(coordinate(value)?);
            Command::Set(given)
        }
        [_, "setdest", goal @ .., speed] if matches!(goal.len(), 2 | 3) => {
            for (axis, word) in given.iter_mut().zip(goal) {
                *axis = Some(coordinate(word)?);
            }
            let what = "a speed in metres a second";
            Command::Go(given, number(speed, what, Speed::from_metres_per_second)?)
        }
        _ => return Err(malformed().into()),
    };
    let id = (words[0].strip_prefix("$node_(")).or_else(|| words[0].strip_prefix("$node("));
    let id = id.and_then(|rest| rest.strip_suffix(')')?.parse().ok());
    Ok(Some((id.ok_or_else(malformed)?, command)))
}

fn path(id: u64, mut node: Node) -> Result<Vec<Waypoint>, TraceError> {
    node.commands.sort_by_key(|&(at, _)| at);
    let commands = (node.commands.iter()).map(|&(at, it)| (at.unwrap_or(Time::ZERO), it));
    for axis in 0..2 {
        let mut at_start = commands.clone().take_while(|&(at, _)| at == Time::ZERO);
        if !at_start.any(|(_, it)| matches!(it, Command::Set(given) if given[axis].is_some())) {
            let name = AXES[axis];
            return Err(TraceError {
                line: node.first_line,
                cause: format!(
                    "node {id} has no starting place: `$node_({id}) set {name}` is missing"
                ),
            });
        }
    }
    let (at, point) = (Time::ZERO, Point::default());
    let mut path = vec![Waypoint { at, point }];
    for (at, command) in commands {
        let here = stop(&mut path, at);
        let with = |given: Coordinates| Point([0, 1, 2].map(|i| given[i].unwrap_or(here.0[i])));
        match command {
            Command::Set(given) if at == Time::ZERO => path[0].point = with(given),
            Command::Set(given) => {
                let point = with(given);
                path.push(Waypoint { at, point });
            }
            Command::Go(_, Speed::ZERO) => {}
            Command::Go(given, speed) => {
                let point = with(given);
                let at = at + speed.time_for(here, point);
                path.push(Waypoint { at, point });
            }
        }
    }
    Ok(path)
}

/// Makes the path end at `at`, cutting short a leg that is under way, and returns where that is.
fn stop(path: &mut Vec<Waypoint>, at: Time) -> Point {
    let unreached = path.pop_if(|goal| goal.at > at);
    let last = path[path.len() - 1];
    let point = unreached.map_or(last.point, |goal| {
        (last.point).toward(goal.point, at - last.at, goal.at - last.at)
    });
    if last.at < at {
        path.push(Waypoint { at, point });
    }
    point
}
