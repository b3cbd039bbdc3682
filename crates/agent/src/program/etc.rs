//! The files that tell programs which host they are on and what the others are called.

use std::fs;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;

use netlapse_agent::{Common, Host};

use crate::failure::{Context, Result};
use crate::files::create_afresh;

pub const HOSTS: &str = "/etc/hosts";
/// Where a container finds Docker's.
pub const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 11);

const HOSTNAME: &str = "/etc/hostname";
const MACHINE_ID: &str = "/etc/machine-id";
const GROUPS: &str = "/run/netlapse/groups";

const LOCALHOST: &str = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n";

const NSSWITCH: &str = "\
passwd: files
group: files
shadow: files
gshadow: files
hosts: files dns
networks: files
protocols: files
services: files
ethers: files
rpc: files
";

/// Nothing listens there, so a query is refused at once. DNS stays in `NSSWITCH` so that a
/// scenario with a name server of its own need only replace this file.
const RESOLV_CONF: &str = "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n";

pub fn write_defaults() -> Result<()> {
    replace("/etc/nsswitch.conf", NSSWITCH)?;
    replace("/etc/resolv.conf", RESOLV_CONF)?;
    // Without this, glibc gives only the first of a name's addresses.
    replace("/etc/host.conf", "multi on\n")?;
    // Made here so that each host has only to fill them.
    replace(HOSTNAME, "")?;
    replace(MACHINE_ID, "")
}

pub fn use_own_name_server() -> Result<()> {
    replace(
        "/etc/resolv.conf",
        &format!("nameserver {NAME_SERVER}\noptions ndots:0\n"),
    )
}

pub fn write_common(common: &Common) -> Result<()> {
    replace(HOSTS, LOCALHOST)?;
    append(HOSTS, &common.hosts)?;
    fs::create_dir_all(GROUPS).or_broken(format_args!("create {GROUPS}"))?;
    for (name, members) in &common.groups {
        replace(&format!("{GROUPS}/{name}"), &(members.join("\n") + "\n"))?;
    }
    Ok(())
}

pub fn write_identity(host: &Host) -> Result<()> {
    let name = &host.name;
    append(HOSTNAME, &format!("{name}\n"))?;
    append(MACHINE_ID, &machine_id(&host.identity.seed))?;
    let unreachable = host.interfaces.iter().all(|nic| nic.addresses.is_empty());
    if unreachable && host.loopback.is_empty() {
        // Many programs give up if their own host's name does not resolve.
        append(HOSTS, &format!("127.0.1.1 {name}\n"))?;
    }
    Ok(())
}

fn machine_id(seed: &[u8; 32]) -> String {
    let half = seed[..16].iter();
    let id = half.fold(0u128, |id, &byte| id << 8 | u128::from(byte));
    format!("{id:032x}\n")
}

fn replace(path: &str, text: &str) -> Result<()> {
    create_afresh(Path::new(path))
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .or_broken(format_args!("write {path}"))
}

fn append(path: &str, text: &str) -> Result<()> {
    let file = fs::File::options().append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .or_broken(format_args!("write {path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_id_keeps_its_leading_zeros() {
        let mut seed = [0xab; 32];
        seed[0] = 0;
        assert_eq!(machine_id(&seed), format!("00{}\n", "ab".repeat(15)));
    }
}
