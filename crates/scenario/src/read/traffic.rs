//! The `traffic` section.

use netlapse_units::{Size, Span, Time};

use super::{Reader, Target};
use crate::data::{Column, DataFile, Table, number};
use crate::keys::{Fields, keys};
use crate::value::{Entry, Value};
use crate::{Load, NodeId, NodeKind, Pattern, Result, Traffic, limits, names};

keys! {
    pub(super) const TRAFFIC = "background traffic" {
        /// A router.
        from: text => required,
        /// Another router, or a host.
        to: text => required,
        /// For `poisson` the mean, for `on-off` the rate while on.
        rate: rate,
        /// How frames are spaced. Default: constant.
        pattern: "constant" | "poisson" | "on-off",
        /// Of each frame, with its Ethernet header. Default: 1514B.
        size: size,
        /// For `on-off`, how long it sends.
        on: time,
        /// For `on-off`, how long it rests.
        off: time,
        /// Whether `on` and `off` are exact, or means. Default: fixed.
        periods: "fixed" | "exponential",
        /// A trace file of frames, in place of `rate`, `pattern` and `size`.
        trace: text,
        /// When it begins. Default: 0s.
        start: time,
        /// When it ends. Default: never.
        stop: time,
    }
}

const FRAMES: Table = Table {
    row: "seconds and bytes, such as `0.25 1514`",
    columns: &[Column::SECONDS, Column::BYTES],
    required: 2,
};

const DEFAULT_SIZE: u32 = 1_514;
/// A recorded frame has at least an Ethernet header.
const LEAST_RECORDED: u32 = 14;
/// September 2001, in Unix time.
const UNIX_TIMES: Span = Span::from_secs(1_000_000_000);

impl Reader<'_> {
    pub(super) fn traffic(&mut self, section: &Value) -> Result<()> {
        let entries = section.entries("a map from names to background traffic")?;
        limits::check_count(entries.len(), limits::TRAFFIC, "sources", section.place)?;
        for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
            let traffic = self.stream(entry)?;
            self.scenario.traffic.push(traffic);
        }
        self.scenario.traffic.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }

    fn stream(&mut self, Entry { key, place, value }: &Entry) -> Result<Traffic> {
        names::check_file_name(key, *place)?;
        let fields = TRAFFIC.read(value)?;
        let (source, sink) = (fields.required("from")?, fields.required("to")?);
        let (from, to) = (self.single_node(source)?, self.single_node(sink)?);
        if self.scenario.nodes[from].kind != NodeKind::Router {
            return Err(source
                .error("background traffic starts at a router")
                .help("a router with one link makes a sender that needs no kernel"));
        }
        if from == to || self.scenario.nodes[to].kind == NodeKind::Switch {
            return Err(sink.error("background traffic ends at another router, or at a host"));
        }
        let start = fields.or("start", Time::ZERO, Value::time)?;
        let stop = fields.or("stop", Time::MAX, |stop| match stop.time()? {
            time if time > start => Ok(time),
            _ => Err(stop.error(format!("`stop` must be later than the start, {start}"))),
        })?;
        let pattern = match fields.one_of(&["rate", "trace"])? {
            ("rate", _) => generated(&fields)?,
            (_, file) => {
                refuse(
                    &fields,
                    &["pattern", "size", "on", "off", "periods"],
                    "`rate`",
                )?;
                let frames = recorded(&DataFile::read(file, &self.scenario.folder)?)?;
                self.budget.spend(size_of_val(&frames[..]), file.place)?;
                Pattern::Trace(frames)
            }
        };
        Ok(Traffic {
            name: key.to_string(),
            place: *place,
            from,
            to,
            start,
            stop,
            pattern,
        })
    }

    fn single_node(&self, value: &Value) -> Result<NodeId> {
        let name = value.text("a name")?;
        match self.names.find("router or host", name, value.place)? {
            Target::Node(id) => Ok(*id),
            Target::Group(_) => Err(value.error(format!("`{name}` is a group: name one member"))),
        }
    }
}

fn refuse(fields: &Fields, keys: &[&str], without: &str) -> Result<()> {
    let mut present = keys.iter().filter_map(|key| Some((key, fields.get(key)?)));
    present.next().map_or(Ok(()), |(key, value)| {
        Err(value.error(format!("`{key}` has no effect without {without}")))
    })
}

fn generated(fields: &Fields) -> Result<Pattern> {
    let load = Load {
        rate: fields.required("rate")?.quantity()?,
        size: fields.or("size", DEFAULT_SIZE, |size| {
            frame_size(size.quantity::<Size>()?.bytes(), *Traffic::SIZES.start())
                .map_err(|problem| size.error(problem))
        })?,
    };
    let Some(pattern) = fields.get("pattern") else {
        refuse(fields, &["on", "off", "periods"], "`pattern: on-off`")?;
        return Ok(Pattern::Constant(load));
    };
    let kinds = ["constant", "poisson", "on-off"].map(|kind| (kind, kind));
    Ok(match pattern.choice(&kinds)? {
        "constant" => Pattern::Constant(load),
        "poisson" => Pattern::Poisson(load),
        _ => Pattern::OnOff {
            load,
            on: fields.required("on")?.positive_span("`on`")?,
            off: fields.required("off")?.positive_span("`off`")?,
            exponential: fields.or("periods", false, |periods| {
                periods.choice(&[("fixed", false), ("exponential", true)])
            })?,
        },
    })
}

/// A frame that is too small for our headers is padded.
fn frame_size(bytes: u64, least: u32) -> Result<u32, String> {
    let (padded, most) = Traffic::SIZES.into_inner();
    match u32::try_from(bytes) {
        Ok(size) if (least..=most).contains(&size) => Ok(size.max(padded)),
        _ => Err(format!(
            "a frame has from {least} to {most} bytes, not {bytes}"
        )),
    }
}

fn recorded(file: &DataFile) -> Result<Vec<(Span, u32)>> {
    let mut frames: Vec<(Span, u32)> = Vec::new();
    file.each_row(&FRAMES, |row| {
        let (time, bytes) = (number::seconds(&row[0])?, number::whole(&row[1])?);
        Some(match frames.last() {
            Some((before, _)) if time < *before => {
                Err(format!("the trace goes backwards, from {before} to {time}"))
            }
            None if time >= UNIX_TIMES => Err(format!(
                "{} looks like a date, but times count from the traffic's `start`",
                row[0]
            )),
            _ => frame_size(bytes, LEAST_RECORDED).map(|size| frames.push((time, size))),
        })
    })?;
    if frames.is_empty() {
        return Err(file.error("the trace has no frames"));
    }
    Ok(frames)
}
