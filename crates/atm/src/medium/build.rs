//! A network at time zero.

use netlapse_units::{Span, Stream};

use super::{LONGEST_WINDOW, Medium, Meter, Taps, Unit};
use crate::cell::narrow;
use crate::flow::Flow;
use crate::pace::NEVER;
use crate::port::{Hop, Port};
use crate::{Circuit, Kind, Settings};

impl Medium {
    /// `card` gives the Ethernet address of the guest that sends a flow.
    pub fn new(
        settings: &Settings,
        seed: u64,
        sample: Option<Span>,
        card: impl Fn(usize) -> [u8; 6],
    ) -> Self {
        let sample = sample.filter(|_| !settings.links.is_empty());
        let mut medium = Self {
            units: Vec::new(),
            active: Vec::new(),
            dues: Vec::new(),
            ports: Vec::new(),
            hops: Vec::new(),
            flows: Vec::new(),
            store: Default::default(),
            reached: 0,
            next_event: NEVER,
            window: 0,
            outward: 0,
            meter: sample.map(|it| Meter::new(settings, it)),
            taps: Taps::new(settings),
            finished: Vec::new(),
            batch: Default::default(),
            border: None,
        };
        medium.add_ports(settings, seed);
        for circuit in &settings.circuits {
            medium.add_circuit(settings, circuit, seed);
        }
        for flow in (settings.ip_circuits()).flat_map(|(id, _)| [2 * id, 2 * id + 1]) {
            medium.flows[flow].cards = Some([card(flow), card(flow ^ 1)]);
        }
        medium.active = (0..medium.units.len()).collect();
        medium.dues = vec![NEVER; medium.units.len()];
        medium.measure();
        medium
    }

    fn add_ports(&mut self, settings: &Settings, seed: u64) {
        let mut switches = vec![None; settings.nodes.len()];
        for link in &settings.links {
            let units = link.ends.map(|node| {
                let is_switch = settings.nodes[node].kind == Kind::Switch;
                let unit = switches[node].unwrap_or_else(|| {
                    self.units.push(Unit::default());
                    self.units.len() - 1
                });
                switches[node] = is_switch.then_some(unit);
                (self.units[unit].node, self.units[unit].is_switch) = (node, is_switch);
                unit
            });
            for end in 0..2 {
                let random = Stream::new(seed, &format!("atm/link/{}/{end}", link.name));
                let mut port = Port::new(link.lines[end], link.outputs[end], link.pcap, random);
                port.units = [units[end], units[1 - end]];
                self.units[units[end]].ports.push(self.ports.len());
                self.ports.push(port);
            }
        }
    }

    fn add_circuit(&mut self, settings: &Settings, circuit: &Circuit, seed: u64) {
        let (first, length) = (self.hops.len(), circuit.path.len());
        for end in 0..2 {
            let (flow, path) = (self.flows.len(), circuit.ports(end));
            (self.flows).push(Flow::new(circuit, end, narrow(self.hops.len()), seed));
            self.units[self.ports[path[0].0].units[0]].flows.push(flow);
            for (position, (port, label)) in path.into_iter().enumerate() {
                let (output, class) = (settings.links[port / 2].outputs[port % 2], circuit.class);
                self.hops.push(Hop {
                    port,
                    flow,
                    opposite: first + (2 - end) * length - 1 - position,
                    is_last: position == length - 1,
                    class,
                    label,
                    lanes: self.ports[port].admit(output, class),
                    room: output.map_or(0, |it| it.room[class as usize] as usize),
                    passed: 0,
                    waited: 0,
                    share: Default::default(),
                });
            }
        }
    }

    /// Works out the window, the lookahead and each unit's next work afresh.
    pub(super) fn measure(&mut self) {
        let latency = |hop: &Hop| self.ports[hop.port].latency();
        self.window = self.hops.iter().map(latency).fold(LONGEST_WINDOW, u64::min);
        let to_guest = |hop: &&Hop| hop.is_last && self.flows[hop.flow].cards.is_some();
        self.outward = (self.hops.iter().filter(to_guest).map(latency)).fold(NEVER, u64::min);
        for position in 0..self.active.len() {
            self.run(self.active[position], 0, 0);
        }
        self.next_event = self.first_due();
    }
}
