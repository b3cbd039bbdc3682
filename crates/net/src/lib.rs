//! The simulated network: a [`Plan`] of addresses and routes, and a [`Network`] that runs each
//! [`Medium`] of a scenario as a pure state machine. All times are scenario times.
//!
//! A window of a conservative engine goes like this:
//!
//! 1. Let `until` be the earliest time any host has something to do: its next timer, or its
//!    [`Network::next_delivery`]. Call [`Network::advance`].
//! 2. [`Network::take_woken`] names the hosts whose next delivery has changed.
//! 3. Run each host that has something to do before its [`Network::horizon`] (or before the
//!    [`Network::common_horizon`]), with the frames from [`Network::deliver`].
//! 4. Pass what the hosts sent to [`Network::send`].
//!
//! At the end, or for a checkpoint, call [`Network::advance_to`]. For a scenario's event, stop every
//! horizon and limit at its time and call [`Network::apply`].

mod agenda;
mod atm;
mod barriers;
mod buffer;
mod channel;
pub mod format1;
mod hub;
mod impairments;
mod lookahead;
mod mac;
mod medium;
mod moderation;
mod network;
mod packet;
mod pauses;
mod plan;
mod pool;
mod queue;
mod radios;
mod report;
mod router;
mod samples;
mod seats;
mod sites;
mod switch;
mod trace;
mod traffic;
mod wired;
mod wires;

pub use atm::Atm;
pub use barriers::Barriers;
pub use channel::Counters;
pub use ipnet::IpNet;
pub use lookahead::Lookahead;
pub use mac::Mac;
pub use medium::{Capture, Common, Content, Delivery, Kind, Medium, Owns, Tap, Wakes};
pub use netlapse_netkit::Damaged;
pub use network::{Airtime, Changes, Crossing, Cut, Limit, Mail, Network, Parcel};
pub use network::{RouteChange, Saved, SendError};
pub use packet::carried;
pub use plan::{Card, Interface, Plan, PlanError, Route, Segment, Unwired};
pub use radios::Radios;
pub use report::{CircuitOutcome, LinkOutcome, PartTrail, RadioOutcome, Report, TrafficOutcome};
pub use samples::{Column, Flow, Key, Keys, Level, Party, Row, Sample, Table};
pub use seats::Seat;
pub use traffic::TrafficCounters;
pub use wired::Wired;

/// Every medium, in the order of a host's ports. A new one is registered by a line at the end.
pub const MEDIA: &[Kind] = &[
    // The links come first, as the plan numbers their ports from zero.
    Kind::of::<Wired>(),
    Kind::of::<Radios>(),
    Kind::of::<Atm>(),
];
