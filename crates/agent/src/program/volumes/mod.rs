//! Folders that several hosts share.
//!
//! One hidden host holds them, and has a link of its own to each host that mounts any. There, a
//! `client` passes the kernel's FUSE requests over TCP as they are, and the `server` carries them
//! out on a `tree` in memory. Clients cache nothing, so each sees every write at once.
//!
//! `fuser` would read the requests from a local device, and could not tell the clients apart.

pub mod client;
mod locks;
pub mod server;
mod tree;
mod wire;

use std::net::Ipv4Addr;

use netlapse_agent::Address;

const PORT: u16 = 1010;

/// The server's, and the client's, on the link at one of the server's ports.
fn addresses(port: u16) -> [Address; 2] {
    [1, 2].map(|last| Address {
        ip: Ipv4Addr::from_bits(10 << 24 | u32::from(port) << 2 | last).into(),
        prefix_len: 30,
    })
}
