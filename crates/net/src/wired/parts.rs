//! Takes the state apart by the owners of its nodes, and puts it together again. A direction of a
//! link belongs to its sender's, except for the frames in flight, which are with its receiver's.

use std::mem::swap;

use netlapse_netkit::{Damaged, ensure};
use netlapse_scenario::NodeId;

use super::{Device, State};
use crate::Owns;
use crate::plan::Topology;
use crate::pool::{Pool, Visit};

impl State {
    /// Forgets what belongs to other parts. The first also keeps what belongs to no node.
    pub(super) fn divide(
        &mut self,
        topology: &Topology,
        owners: &[usize],
        own: usize,
        parts: usize,
    ) {
        self.check_frames();
        let (sources, owns) = (&self.sources, |node: NodeId| owners[node] == own);
        let source = |stream: usize| sources[stream].router;
        self.wires.keep_only(topology, &owns, &source, own == 0);
        self.wires.open_border(owners, topology, own, parts);
        // No frame will reach these here.
        for (_, device) in (0..).zip(&mut self.devices).filter(|it| !owns(it.0)) {
            match device {
                Device::Router(router) => *router = Default::default(),
                Device::Switch(switch) => *switch = Default::default(),
                Device::Hub(hub) => hub.forget_frames(),
                Device::Host => {}
            }
        }
        self.repack().expect("a live frame has its buffer");
    }

    /// Takes over another part's state. `owns` is about that part.
    pub(super) fn absorb(&mut self, mut other: Self, topology: &Topology, owns: Owns<'_>) {
        other.check_frames();
        let moved = other.move_frames(&mut self.wires.pool);
        moved.expect("a live frame has its buffer");
        self.inner_time = self.inner_time.max(other.inner_time);
        self.wires.absorb(other.wires, topology, owns);
        for node in (0..self.devices.len()).filter(|&node| owns(node)) {
            swap(&mut self.devices[node], &mut other.devices[node]);
        }
        for (own, other) in self.sources.iter_mut().zip(other.sources) {
            if owns(other.router) {
                *own = other;
            }
        }
    }

    /// Leaves this state without a pool, and with frames that are in `pool`.
    pub(super) fn move_frames(&mut self, pool: &mut Pool) -> Result<(), Damaged> {
        let (old, mut moved) = (std::mem::take(&mut self.wires.pool), Default::default());
        let mut is_whole = true;
        self.each_frame(&mut |frame| {
            let Some(adopted) = pool.adopt(&old, *frame, &mut moved) else {
                is_whole = false;
                return 0;
            };
            *frame = adopted;
            pool.bytes(adopted).len()
        });
        ensure(is_whole, "a frame has no bytes")
    }

    /// A holder that [`State::each_frame`] passed over would be left with another's frames.
    pub(super) fn check_frames(&mut self) {
        let (pool, mut found) = (std::mem::take(&mut self.wires.pool), 0);
        self.each_frame(&mut |frame| {
            found += 1;
            pool.bytes(*frame).len()
        });
        assert_eq!(found, pool.references(), "a frame has no holder");
        self.wires.pool = pool;
    }

    fn each_frame(&mut self, visit: Visit<'_>) {
        self.wires.each_frame(visit);
        for device in &mut self.devices {
            match device {
                Device::Router(router) => router.each_frame(visit),
                Device::Hub(hub) => hub.each_frame(visit),
                Device::Host | Device::Switch(_) => {}
            }
        }
    }
}
