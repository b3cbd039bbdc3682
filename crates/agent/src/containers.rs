//! What hosts and processes need in order to stand in for containers.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Root;

/// What a [`Process`](crate::Process) has no fields for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manner {
    /// It leads namespaces of its own for processes and mounts.
    pub is_pid1: bool,
    pub restart: Option<Restart>,
    /// Its working directory is made if it is missing.
    pub makes_cwd: bool,
    /// Makes its probe a health check, which merely fails if it cannot start.
    pub health: Option<Health>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restart {
    Always,
    /// Unless it exits with 0.
    OnFailure,
}

/// In nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// The pause before each try, in place of one that grows.
    pub every: Option<u64>,
    pub timeout: Option<u64>,
}

/// What a [`Host`](crate::Host) has no fields for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provision {
    /// A mount comes after those that it lies in.
    pub mounts: Vec<Mount>,
    /// The host serves these on all its interfaces.
    pub volumes: Vec<Volume>,
    /// It answers its own DNS queries from `/etc/hosts`.
    pub has_name_server: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    /// Absolute. Missing folders are made.
    pub path: String,
    pub backing: Backing,
    pub is_read_only: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backing {
    /// One of the real machine, under a private layer: absolute, without symbolic links.
    Folder(PathBuf),
    /// Of this many bytes.
    Memory(u64),
    /// A folder at the top of the host's disk. A new one may start with what it is to cover.
    Disk { name: String, is_filled: bool },
    /// One of those that another host serves. The link to it joins `port` here and `peer` there.
    Volume { index: u16, port: u16, peer: u16 },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    /// Bytes.
    pub size: u64,
    /// Folders, each in a root, that are copied into it for as long as it is empty.
    pub seeds: Vec<(Root, PathBuf)>,
}
