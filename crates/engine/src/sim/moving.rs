//! Hosts that leave a simulation's share, or come to it, between two windows.

use std::fs::File;
use std::sync::Arc;

use netlapse_guest::Disk;
use netlapse_net::{Network, Saved};
use netlapse_outcome::Ending;
use netlapse_scenario::NodeId;

use super::parts::Sim;
use super::state::HostState;
use crate::share::Share;

/// All of a host but its `/out`.
pub struct Arrival {
    pub host: NodeId,
    pub state: HostState,
    /// The records that it has been given, and has not got to.
    pub inbox: Vec<u8>,
    /// Unless it is off.
    pub ram: Option<File>,
    pub disk: Option<Arc<Disk>>,
}

impl Sim<'_> {
    /// Goes on as another share of the whole `network`, with all its new hosts in `arrivals`.
    pub fn reshare(
        &mut self,
        share: Share,
        network: &Saved,
        arrivals: Vec<Arrival>,
    ) -> Result<(), Ending> {
        let network = Network::restore(self.scenario, self.network.plan(), network)?;
        self.network = share.narrow(network);
        for host in self.hosts().into_iter().filter(|&it| !share.holds(it)) {
            self.fleet.kill_one(host);
            self.fleet.channels[host].vacate();
            self.fleet.disks.remove(&host);
        }
        self.share = share;
        let mut guests = Vec::new();
        for arrival in arrivals {
            let host = arrival.host;
            self.state.hosts[host] = arrival.state;
            (self.fleet.disks).extend(arrival.disk.map(|disk| (host, disk)));
            guests.extend(arrival.ram.map(|ram| (host, Some(ram), arrival.inbox)));
        }
        if !guests.is_empty() {
            let hosts = self.hosts().len();
            self.fleet.crew.reassemble(hosts);
        }
        self.revive(guests)
    }
}
