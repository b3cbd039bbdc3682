//! Kernel settings.

use std::fs::File;
use std::io::{self, ErrorKind, Write};

use crate::failure::{Context, Failure, Result};

/// Where a guest differs from a plain kernel. Interfaces copy `default` when they are created.
const DEFAULTS: [(&str, &str); 15] = [
    // A damaged kernel must stop the run, not limp on.
    ("kernel.panic_on_oops", "1"),
    // As Debian's source has them, and so whichever source the kernel is built from.
    ("fs.protected_hardlinks", "1"),
    ("fs.protected_symlinks", "1"),
    ("net.ipv4.ping_group_range", "0 2147483647"),
    // With `txqueuelen`, this gives an interface its link's queue.
    ("net.core.default_qdisc", "pfifo"),
    // Lowest-delay routes may leave by the interface they came in on.
    ("net.ipv4.conf.all.send_redirects", "0"),
    ("net.ipv4.conf.default.send_redirects", "0"),
    // One switch may hold thousands of hosts.
    ("net.ipv4.neigh.default.gc_thresh2", "65536"),
    ("net.ipv4.neigh.default.gc_thresh3", "131072"),
    ("net.ipv6.neigh.default.gc_thresh2", "65536"),
    ("net.ipv6.neigh.default.gc_thresh3", "131072"),
    // Each of these multicasts would wake every host on a switch.
    ("net.ipv6.conf.default.accept_dad", "0"),
    ("net.ipv6.conf.default.router_solicitations", "0"),
    (
        "net.ipv6.conf.default.mldv1_unsolicited_report_interval",
        "10",
    ),
    (
        "net.ipv6.conf.default.mldv2_unsolicited_report_interval",
        "10",
    ),
];

pub fn set_defaults() -> Result<()> {
    DEFAULTS.iter().try_for_each(|(key, value)| set(key, value))
}

/// Applies a setting of our own.
pub fn set(key: &str, value: &str) -> Result<()> {
    set_for_scenario(key, value).map_err(|failure| Failure::broken(failure.cause))
}

pub fn set_for_scenario(key: &str, value: &str) -> Result<()> {
    let file = File::options().write(true).open(path(key));
    let file = file.map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
            io::Error::other("the guest kernel has no such setting")
        }
        ErrorKind::PermissionDenied => io::Error::other("it is read-only"),
        _ => error,
    });
    let mut file = file.or_refused(format_args!("set the sysctl {key}"))?;
    let written = file.write_all(format!("{value}\n").as_bytes());
    let written = written.map_err(|error| match error.kind() {
        // An unknown congestion control, for one, is "No such file or directory".
        ErrorKind::NotFound | ErrorKind::InvalidInput => {
            io::Error::other("the guest kernel does not accept that value")
        }
        _ => error,
    });
    written.or_refused(format_args!("set the sysctl {key} to `{value}`"))
}

/// As in sysctl(8), the first separator is the one in use, and the other stands for a dot.
fn path(key: &str) -> String {
    let dotted = key.chars().find(|c| matches!(c, '.' | '/')) == Some('.');
    let name = key.chars().map(|c| match c {
        '.' if dotted => '/',
        '/' if dotted => '.',
        c => c,
    });
    "/proc/sys/".chars().chain(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_take_either_separator() {
        let vlan = "/proc/sys/net/ipv4/conf/eth0.5/forwarding";
        assert_eq!(path("net.ipv4.conf.eth0/5.forwarding"), vlan);
        assert_eq!(path("net/ipv4/conf/eth0.5/forwarding"), vlan);
    }

    #[test]
    fn an_unknown_key_is_named() {
        let cause = "cannot set the sysctl no.such.key: the guest kernel has no such setting";
        assert_eq!(
            set_for_scenario("no.such.key", "1"),
            Err(Failure::refused(cause))
        );
    }
}
