//! What the engine knows of a host, as it is stored.

use std::collections::BTreeMap;

use netlapse_agent::Decoder;
use netlapse_units::{Time, Trail};
use serde::{Deserialize, Serialize};

use super::mirror::mirror;
use crate::jobs::{End, Progression};
use crate::sim::{Command, HostState, Life, Pending};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedHost {
    decoder: SavedDecoder,
    configured: bool,
    digest: u64,
    #[serde(default)]
    trail: Trail,
    written: u64,
    watched: BTreeMap<usize, [Vec<u8>; 2]>,
    cut_bursts: u64,
    cut_sessions: BTreeMap<u32, String>,
    #[serde(default)]
    cut_places: BTreeMap<u32, String>,
    #[serde(default)]
    doubt: Option<String>,
    busy_before: Vec<u64>,
    life: SavedLife,
    commands: Vec<SavedCommand>,
    #[serde(default)]
    pending: SavedPending,
}

mirror!(struct HostState = SavedHost {
    decoder, configured, digest, trail, written, watched, cut_bursts, cut_sessions, cut_places,
    doubt, busy_before, life, pending,
    commands = commands.into_iter().map(Into::into).collect(),
});

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct SavedPending {
    journals: [Vec<u8>; 2],
    lines: BTreeMap<(usize, u16), Vec<u8>>,
    frames: Vec<(u16, Vec<u8>)>,
    frame_bytes: usize,
}

mirror!(struct Pending = SavedPending { journals, lines, frames, frame_bytes });

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedDecoder {
    parts: Vec<u8>,
}

mirror!(struct Decoder = SavedDecoder { parts });

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedLife {
    boots: u32,
    booted: Time,
    silent_until: Time,
    room: u32,
    bursts: u64,
    busy_earlier: Vec<u64>,
}

mirror!(struct Life = SavedLife { boots, booted, silent_until, room, bursts, busy_earlier });

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedCommand {
    progression: SavedProgression,
    sent: u64,
    fed: u64,
    input_ended: bool,
    prompting: Option<Time>,
}

mirror!(struct Command = SavedCommand { progression, sent, fed, input_ended, prompting });

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SavedProgression {
    started: Option<Time>,
    ready: Option<Time>,
    ended: Option<(Time, SavedEnd)>,
}

mirror!(struct Progression = SavedProgression {
    started, ready, ended = ended.map(|(time, end)| (time, end.into())),
});

#[derive(Debug, Clone, Serialize, Deserialize)]
enum SavedEnd {
    Exit(u8),
    Signal(u8),
    NotStarted(String),
    Crashed,
}

mirror!(enum End = SavedEnd { Exit(code), Signal(number), NotStarted(cause), Crashed });
