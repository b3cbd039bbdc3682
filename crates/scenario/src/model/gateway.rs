//! Gateways between a paced run and the real machine.

use std::net::{IpAddr, SocketAddr};

use crate::{NodeId, Place};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gateway {
    pub name: String,
    pub place: Place,
    /// The host that a forwarded port's traffic starts from, or whose place the outside takes.
    pub host: NodeId,
    pub kind: GatewayKind,
    /// A run that is not paced does without it.
    pub is_optional: bool,
    /// In a run over ranks, the one that opens it.
    pub rank: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GatewayKind {
    Tcp(Forward),
    Udp(Forward),
    /// The name of a device of the real machine.
    Tap(String),
    Vxlan {
        vni: u32,
        listen: SocketAddr,
        /// Of the same family as `listen`.
        remote: SocketAddr,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Forward {
    /// On the real machine. Port 0 stands for any that is free.
    pub listen: SocketAddr,
    pub to: Server,
    pub port: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Server {
    Host(NodeId),
    Address(IpAddr),
}

impl Gateway {
    /// Whether the outside takes its host's place at the end of that host's one link.
    pub fn replaces_host(&self) -> bool {
        matches!(self.kind, GatewayKind::Tap(_) | GatewayKind::Vxlan { .. })
    }
}

impl GatewayKind {
    /// As a scenario writes it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Tcp(_) => "tcp",
            Self::Udp(_) => "udp",
            Self::Tap(_) => "tap",
            Self::Vxlan { .. } => "vxlan",
        }
    }
}
