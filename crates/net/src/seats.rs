//! How a medium with segments finds a host's inboxes.

use netlapse_netkit::Inbox;

use crate::{Delivery, Medium, Owns, Plan};

/// Where one port of a host is on a medium.
#[derive(Debug, Clone, Copy)]
pub struct Seat {
    pub port: u16,
    /// Its [`Segment::number`](crate::Segment::number).
    pub segment: usize,
    /// The host's position among the segment's members.
    pub station: usize,
}

impl Seat {
    /// The one of a host's seats that has this port.
    pub fn at(seats: &[Self], port: u16) -> Self {
        seats[usize::from(port - seats[0].port)]
    }

    /// The first frame in the inboxes of a host's seats.
    pub fn first_delivery<'a>(
        seats: &[Self],
        inbox: impl Fn(Self) -> &'a Inbox,
    ) -> Option<Delivery<'a>> {
        let firsts = seats.iter().filter_map(|&seat| {
            let (port, (time, frame)) = (seat.port, inbox(seat).first()?);
            Some(Delivery { port, time, frame })
        });
        firsts.min_by_key(|delivery| delivery.time)
    }

    /// The seats of one part's hosts.
    pub fn owned(by_host: &[Vec<Self>], owns: Owns<'_>) -> Vec<Self> {
        let own = by_host.iter().enumerate().filter(|&(host, _)| owns(host));
        own.flat_map(|(_, seats)| seats).copied().collect()
    }
}

impl Plan {
    /// By host, then by port.
    pub fn seats_on<M: Medium>(&self) -> Vec<Vec<Seat>> {
        let seats = |host| {
            let seats = self.unwired_on::<M>(host).iter().map(|it| Seat {
                port: it.port,
                segment: it.segment,
                station: it.station,
            });
            seats.collect()
        };
        (0..self.topology().host_count()).map(seats).collect()
    }
}
