//! What a run leaves in its folder for `pack` and `diff`, besides its inputs.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use netlapse_engine::{decode_scenario, encode_scenario};
use netlapse_inputs::{Hash, Name};
use netlapse_scenario::Scenario;
use netlapse_units::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::status::{Failure, Status};

/// Leads each such file, and CBOR with named fields follows.
const HEADER: &[u8] = b"NLAPSERN\x01\0\0\0";

/// How a run was started.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recipe {
    /// As a checkpoint has it.
    scenario: ByteBuf,
    pub from: Option<Fork>,
    /// The time at which a client or a shell took over.
    pub driven_from: Option<Time>,
    /// In a pack, that which a run of it should give.
    pub digest: Option<String>,
    /// The private files that the scenario was read from, whose contents it holds.
    #[serde(default)]
    pub sources: Vec<Name>,
}

/// The checkpoint that a run went on from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fork {
    pub folder: Name,
    pub time: Time,
    pub identity: Hash,
    pub reseeded: bool,
    pub branched: bool,
}

impl Recipe {
    pub fn new(
        scenario: &Scenario,
        from: Option<Fork>,
        driven_from: Option<Time>,
        sources: Vec<Name>,
    ) -> io::Result<Self> {
        Ok(Self {
            scenario: encode_scenario(scenario).map_err(io::Error::other)?.into(),
            from,
            driven_from,
            digest: None,
            sources,
        })
    }

    pub fn scenario(&self) -> Result<Scenario, Failure> {
        let unread = |why| Status::Usage.because(format!("the run's scenario {why}"));
        decode_scenario(&self.scenario).map_err(unread)
    }
}

pub fn write(value: &impl Serialize, to: &mut dyn Write) -> io::Result<()> {
    to.write_all(HEADER)?;
    ciborium::into_writer(value, to).map_err(io::Error::other)
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Failure> {
    let unread =
        |why: String| Status::Usage.because(format!("cannot read {}: {why}", path.display()));
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|why| unread(why.to_string()))?,
    };
    decode(&bytes).map_err(unread)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let unknown = "it is damaged, or of a later netlapse";
    let body = bytes.strip_prefix(HEADER).ok_or(unknown)?;
    ciborium::from_reader(body).map_err(|why| format!("{unknown} ({why})"))
}
