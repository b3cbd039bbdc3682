//! EMANE's event logs: lines of `SECONDS nem:N KIND ARGUMENTS`.

use std::collections::{BTreeMap, BTreeSet};

use libm::sincos;
use netlapse_units::Time;

use super::{Cause, TraceError, each_line, later_time, number};
use crate::{Decibels, Length, LossChange, Point, StationId, Waypoint};

/// EMANE's kinds of event. Knowing them keeps a misspelt one from being passed over.
const KINDS: [&str; 9] = [
    "pathloss",
    "pathlossex",
    "location",
    "velocity",
    "orientation",
    "antennaprofile",
    "fadingselection",
    "commeffect",
    "tdmaschedule",
];

/// The number of stations, and what the `pathloss` and `pathlossex` lines say of the frequency of
/// `hertz`.
pub fn path_losses(text: &str, hertz: f64) -> Result<(usize, Vec<LossChange>), TraceError> {
    // The pairs with a loss for this very frequency, which a default does not replace.
    let (mut changes, mut tuned) = (Vec::new(), BTreeSet::new());
    let ids = each_event(
        text,
        &["pathloss", "pathlossex"],
        |at, from, kind, entries| {
            for entry in entries {
                let (to, losses) = losses(entry, kind == "pathlossex")?;
                let pair = (from.min(to), from.max(to));
                for (frequency, [forward, reverse]) in losses {
                    match frequency {
                        None => drop(tuned.remove(&pair)),
                        Some(0.0) if !tuned.contains(&pair) => {}
                        Some(it) if (it - hertz).abs() < 0.5 => drop(tuned.insert(pair)),
                        Some(_) => continue,
                    }
                    for (from, to, loss) in [(from, to, forward), (to, from, reverse)] {
                        changes.extend((from != to).then_some(LossChange { at, from, to, loss }));
                    }
                }
            }
            Ok(())
        },
    )?;
    let stations: BTreeMap<_, StationId> = ids.into_iter().zip(0..).collect();
    for change in &mut changes {
        (change.from, change.to) = (stations[&change.from], stations[&change.to]);
    }
    Ok((stations.len(), changes))
}

/// Forward and reverse, with the frequency if one is given. Zero stands for all others.
type Loss = (Option<f64>, [Decibels; 2]);

/// The other node of one entry, and the losses to it.
fn losses(entry: &str, by_frequency: bool) -> Result<(usize, Vec<Loss>), Cause> {
    let form = match by_frequency {
        true => "nem:N,HZ:DB[:REVERSE],...",
        false => "nem:N,DB[,REVERSE]",
    };
    let malformed = || format!("expected `{form}`, found `{entry}`");
    let loss = |word| {
        number(word, "a path loss in dB, from zero up", |decibels| {
            Decibels::from_f64(decibels).filter(|&loss| loss >= Decibels::ZERO)
        })
    };
    let both = |text, mark| match str::split(text, mark).collect::<Vec<_>>()[..] {
        [both] => Ok([loss(both)?; 2]),
        [forward, reverse] => Ok([loss(forward)?, loss(reverse)?]),
        _ => Err(malformed()),
    };
    let (to, rest) = entry.split_once(',').ok_or_else(malformed)?;
    if !by_frequency {
        return Ok((nem(to)?, vec![(None, both(rest, ',')?)]));
    }
    let each = rest.split(',').map(|item| {
        let (hertz, rest) = item.split_once(':').ok_or_else(malformed)?;
        let hertz = number(hertz, "a frequency in Hz", |it| (it >= 0.0).then_some(it))?;
        Ok((Some(hertz), both(rest, ':')?))
    });
    Ok((nem(to)?, each.collect::<Result<_, Cause>>()?))
}

/// The `location` lines, in metres east, north and up of the ground at the first. As in EMANE, a
/// station jumps to each.
pub fn locations(text: &str) -> Result<Vec<Vec<Waypoint>>, TraceError> {
    let (mut paths, mut origin) = (BTreeMap::<_, Vec<Waypoint>>::new(), None);
    let ids = each_event(text, &["location"], |at, id, _, words| {
        let place = Geodetic::read(words)?;
        let point = place.seen_from(origin.get_or_insert(place))?;
        let path = paths.entry(id).or_default();
        path.extend(path.last().map(|&last| Waypoint { at, ..last }));
        path.push(Waypoint { at, point });
        Ok(())
    })?;
    Ok((ids.iter().map(|id| paths.remove(id).unwrap_or_default())).collect())
}

/// Reads the events of some kinds, and returns the nodes that any event names. So a node is the
/// same station whichever kinds are read.
fn each_event(
    text: &str,
    wanted: &[&str],
    mut read: impl FnMut(Time, usize, &str, &[&str]) -> Result<(), Cause>,
) -> Result<BTreeSet<usize>, TraceError> {
    let (mut last, mut ids) = (Time::ZERO, BTreeSet::new());
    each_line(text, |_, line| {
        let line = line.to_ascii_lowercase();
        let words: Vec<_> = line.split_whitespace().collect();
        let [at, subject, kind, _, ..] = words[..] else {
            return Err("expected an event, such as `0.0 nem:1 pathloss nem:2,90`".into());
        };
        let at = later_time(if at == "-inf" { "0" } else { at }, &mut last)?;
        if !KINDS.contains(&kind) {
            let kinds = KINDS.join(", ");
            return Err(format!("unknown event `{kind}`; the kinds are {kinds}"));
        }
        let subject = nem(subject)?;
        // A schedule is for all nodes, whatever its subject.
        ids.extend((kind != "tdmaschedule").then_some(subject));
        let others = words[3..].iter().filter_map(|it| it.split(',').next());
        ids.extend(others.filter_map(|it| nem(it).ok()));
        match wanted.contains(&kind) {
            true => read(at, subject, kind, &words[3..]),
            false => Ok(()),
        }
    })?;
    Ok(ids)
}

fn nem(word: &str) -> Result<usize, Cause> {
    let id = word.strip_prefix("nem:").and_then(|id| id.parse().ok());
    id.ok_or_else(|| format!("expected a node such as `nem:1`, found `{word}`"))
}

/// A place on the WGS 84 ellipsoid. The sines come from `libm`, which unlike the system's library
/// gives the same bits everywhere.
#[derive(Clone, Copy)]
struct Geodetic {
    /// Each as its sine and cosine.
    latitude: (f64, f64),
    longitude: (f64, f64),
    height: f64,
}

impl Geodetic {
    fn read(words: &[&str]) -> Result<Self, Cause> {
        let joined = words[1..].concat();
        let fields: Vec<_> = joined.split(',').collect();
        let (latitude, longitude, height) = match (words[0], &fields[..]) {
            ("gps", &[north, east]) => (north, east, "0"),
            ("gps", &([north, east, up] | [north, east, up, "msl" | "agl"])) => (north, east, up),
            _ => return Err("expected `location gps LATITUDE,LONGITUDE,HEIGHT`".into()),
        };
        let angle = |most: f64| move |it: f64| (it.abs() <= most).then(|| sincos(it.to_radians()));
        Ok(Self {
            latitude: number(latitude, "a latitude in degrees", angle(90.0))?,
            longitude: number(longitude, "a longitude in degrees", angle(360.0))?,
            height: number(height, "a height in metres", Some)?,
        })
    }

    /// Metres from the centre of the Earth.
    fn cartesian(&self) -> [f64; 3] {
        const RADIUS: f64 = 6_378_137.0;
        const ECCENTRICITY_SQUARED: f64 = 6.694_379_990_14e-3;
        let ((sin_lat, cos_lat), (sin_lon, cos_lon)) = (self.latitude, self.longitude);
        let normal = RADIUS / (1.0 - ECCENTRICITY_SQUARED * sin_lat * sin_lat).sqrt();
        let from_axis = (normal + self.height) * cos_lat;
        let z = (normal * (1.0 - ECCENTRICITY_SQUARED) + self.height) * sin_lat;
        [from_axis * cos_lon, from_axis * sin_lon, z]
    }

    fn seen_from(&self, origin: &Self) -> Result<Point, Cause> {
        let height = 0.0;
        let (here, ground) = (self.cartesian(), Self { height, ..*origin }.cartesian());
        let [x, y, z] = [0, 1, 2].map(|axis| here[axis] - ground[axis]);
        let ((sin_lat, cos_lat), (sin_lon, cos_lon)) = (origin.latitude, origin.longitude);
        let (east, outward) = (cos_lon * y - sin_lon * x, cos_lon * x + sin_lon * y);
        let (north, up) = (
            cos_lat * z - sin_lat * outward,
            cos_lat * outward + sin_lat * z,
        );
        match [east, north, up].map(Length::from_metres) {
            [Some(east), Some(north), Some(up)] => Ok(Point([east, north, up])),
            _ => Err("the height is out of range".into()),
        }
    }
}
