//! Radio channels.

use netlapse_radio::Settings;

use crate::{NodeId, Place};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Radio {
    /// Unique among links and radios, and fit for a file name.
    pub name: String,
    pub place: Place,
    /// Hosts, none twice, in the order of the medium's stations. Not empty.
    pub members: Vec<NodeId>,
    /// Holds what the files of movements and losses said.
    pub settings: Settings,
    pub pcap: bool,
}
