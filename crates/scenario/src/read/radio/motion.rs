//! Where a radio's members are, and how they move.

use netlapse_radio::{Motion, Point, Roaming, Waypoint, trace};
use netlapse_units::{Span, Time};

use super::{measure, parse_file, wrong_count};
use crate::data::DataFile;
use crate::keys::{Fields, keys};
use crate::value::{Entry, Value};
use crate::{NodeId, Result, Scenario, names};

keys! {
    pub(super) const PLACEMENT = "`placement`" {
        /// Members fill rows at this spacing, as in 80m.
        grid: text,
        /// The grid's width. Default: that of a square.
        columns: integer,
        /// Anywhere in this area, as in [500m, 500m].
        random: [text],
    }

    pub(super) const MOBILITY = "`mobility`" {
        /// An ns-2, BonnMotion or EMANE file.
        file: text,
        /// Each host's path.
        waypoints: {(WAYPOINT)},
        /// Starts each path of `waypoints` again at its end. Default: false.
        repeat: bool,
        /// Each member goes to a random place, pauses, and goes on.
        random_waypoint: ROAMING,
    }

    const WAYPOINT = "a waypoint" {
        /// When the host is there.
        at: time => required,
        /// [x, y] or [x, y, z] in metres.
        position: [text] => required,
    }

    const ROAMING = "`random_waypoint`" {
        /// Its width and depth, as in [500m, 500m].
        area: [text] => required,
        /// One speed, or the least and the greatest, in m/s or km/h.
        speed: (text) => required,
        /// How long a member rests at each place.
        pause: time,
    }
}

/// Following a path takes work for each lap, also while nothing is sent.
const SHORTEST_LAP: Span = Span::from_millis(1);

/// By member; `None` while it has no place.
type Motions = [Option<Motion>];

/// `mobility` counts before a host's `position`, and that before `placement`.
pub fn motions(scenario: &Scenario, members: &[NodeId], radio: &Fields) -> Result<Vec<Motion>> {
    let position = |&id: &NodeId| scenario.nodes[id].host()?.position.map(Motion::Fixed);
    let mut motions: Vec<_> = members.iter().map(position).collect();
    radio.optional("placement", |value| place(value, &mut motions))?;
    let names: Vec<_> = (members.iter().map(|&id| &*scenario.nodes[id].name)).collect();
    if let Some(mobility) = radio.get("mobility") {
        let fields = MOBILITY.read(mobility)?;
        match fields.one_of(&["file", "waypoints", "random_waypoint"])? {
            ("waypoints", paths) => {
                let repeat = fields.or("repeat", false, Value::bool)?;
                follow_waypoints(paths, repeat, &names, &mut motions)?;
            }
            _ if fields.get("repeat").is_some() => {
                return Err(fields
                    .required("repeat")?
                    .error("`repeat` is for `waypoints`"));
            }
            ("file", file) => follow_file(&DataFile::read(file, &scenario.folder)?, &mut motions)?,
            (_, roaming) => roam(roaming, &mut motions)?,
        }
    }
    let list = radio.required("members")?;
    let placed = |(motion, name): (Option<Motion>, &str)| {
        motion.ok_or_else(|| {
            list.error(format!("`{name}` has no place"))
                .help("give the host a `position`, or the radio a `placement` or `mobility`")
        })
    };
    motions.into_iter().zip(names).map(placed).collect()
}

fn place(placement: &Value, motions: &mut Motions) -> Result<()> {
    let fields = PLACEMENT.read(placement)?;
    match (fields.one_of(&["grid", "random"])?, fields.get("columns")) {
        (("grid", spacing), _) => {
            let step = measure::length(spacing)?;
            let square = (motions.len() - 1).isqrt() + 1;
            let columns = fields.or("columns", square, |it| it.integer(1..=1_000_000))?;
            for (index, motion) in motions.iter_mut().enumerate() {
                let point = Point::on_grid(step, index % columns, index / columns);
                let point = point.ok_or_else(|| spacing.error("this grid is too large"))?;
                motion.get_or_insert(Motion::Fixed(point));
            }
        }
        (_, Some(columns)) => return Err(columns.error("`columns` is for `grid`")),
        ((_, area), None) => {
            let corner = measure::area(area)?;
            for motion in motions {
                motion.get_or_insert(Motion::Scattered(corner));
            }
        }
    }
    Ok(())
}

/// Members that the file does not place stay where they were placed.
fn follow_file(file: &DataFile, motions: &mut Motions) -> Result<()> {
    let mut paths = parse_file(file, trace::movements)?;
    while paths.pop_if(|path| path.is_empty()).is_some() {}
    if paths.is_empty() {
        let help =
            "an EMANE log needs `location` lines; its `pathloss` lines are for `propagation`";
        return Err(file.error("it gives no node a place").help(help));
    }
    // With a path for each member, the log's other nodes are on other radios.
    if paths.iter().filter(|path| !path.is_empty()).count() == motions.len() {
        paths.retain(|path| !path.is_empty());
    }
    let rest = motions.get(paths.len()..);
    if rest.is_none_or(|rest| rest.contains(&None)) {
        return Err(wrong_count(file, paths.len(), motions.len()));
    }
    let repeat = false;
    for (motion, waypoints) in motions.iter_mut().zip(paths) {
        if !waypoints.is_empty() {
            *motion = Some(Motion::Path { waypoints, repeat });
        }
    }
    Ok(())
}

fn follow_waypoints(map: &Value, repeat: bool, names: &[&str], all: &mut Motions) -> Result<()> {
    for Entry { key, place, value } in map.entries("a map from members to their waypoints")? {
        let member = names.iter().position(|name| *name == &**key);
        let unknown = || names::unknown("member", key, *place, names.iter().copied());
        let motion = &mut all[member.ok_or_else(unknown)?];
        let mut waypoints = path(value)?;
        if let Some(point) = fixed_place(motion).filter(|_| waypoints[0].at > Time::ZERO) {
            let at = Time::ZERO;
            waypoints.insert(0, Waypoint { at, point });
        }
        if repeat && waypoints[waypoints.len() - 1].at < waypoints[0].at + SHORTEST_LAP {
            return Err(value.error(format!("a path that repeats must last {SHORTEST_LAP}")));
        }
        *motion = Some(Motion::Path { waypoints, repeat });
    }
    Ok(())
}

fn path(list: &Value) -> Result<Vec<Waypoint>> {
    let mut waypoints = Vec::<Waypoint>::new();
    for item in list.items() {
        let fields = WAYPOINT.read(item)?;
        let written = fields.required("at")?;
        let at = written.time()?;
        if let Some(last) = waypoints.last().filter(|last| at < last.at) {
            return Err(written.error(format!("time goes backwards, from {} to {at}", last.at)));
        }
        let point = measure::point(fields.required("position")?)?;
        waypoints.push(Waypoint { at, point });
    }
    match waypoints.is_empty() {
        true => Err(list.error("a path needs a waypoint, such as `{at: 10s, position: [80, 0]}`")),
        false => Ok(waypoints),
    }
}

fn roam(value: &Value, motions: &mut Motions) -> Result<()> {
    let fields = ROAMING.read(value)?;
    let speed = match fields.list("speed", measure::speed)?[..] {
        [only] => [only, only],
        [least, most] if least <= most => [least, most],
        _ => {
            let message = "`speed` is one speed, or the least and the greatest";
            return Err(fields.required("speed")?.error(message));
        }
    };
    let roaming = Roaming {
        corner: measure::area(fields.required("area")?)?,
        speed,
        pause: fields.or("pause", Span::ZERO, Value::span)?,
    };
    for motion in motions {
        *motion = Some(Motion::Roaming(fixed_place(motion), roaming));
    }
    Ok(())
}

fn fixed_place(motion: &Option<Motion>) -> Option<Point> {
    match motion {
        Some(Motion::Fixed(point)) => Some(*point),
        _ => None,
    }
}
