//! The records in a channel's boxes.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use crate::layout::{
    self, BURST_SIZE, CUT_SIZE, MAX_PAYLOAD, QUEUE_SIZE, RECORD_SIZE, SPAN_SIZE, SPIN_SIZE,
    USED_SIZE,
};

/// What a guest wrote makes no sense, as after a wild pointer in one of its programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("its kernel is corrupt: {0}")]
pub struct Corrupt(pub &'static str);

/// A record from a guest, at a channel time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub time: u64,
    pub body: Body<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Body<'a> {
    Frame {
        port: u16,
        bytes: &'a [u8],
    },
    Message(&'a [u8]),
    Output {
        stream: u16,
        bytes: &'a [u8],
    },
    Log(&'a [u8]),
    Fatal(&'a [u8]),
    /// Whole `struct nl_burst`s.
    Bursts(&'a [u8]),
    /// A process that has not given way by itself.
    Spin {
        session: u32,
        command: &'a [u8],
        spin: Spin<'a>,
    },
    Parted(&'a [u8]),
    /// What the qdisc of a port holds, and has dropped since the last such record.
    Queue {
        port: u16,
        packets: u32,
        bytes: u32,
        dropped: u32,
    },
    /// A system call that makes data last begins, or with the top bit ends.
    FileCall(u16),
    /// Names an instruction that may have reached the processor, and its place.
    Doubt(&'a [u8]),
    DiskWritten(Spans<'a>),
    Free(Spans<'a>),
    Borrowed(Spans<'a>),
    Used(Used<'a>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spin<'a> {
    /// It was cut: at this address, which has this name, if the kernel has `CAN_PREEMPT`.
    Cut(Option<(u64, &'a [u8])>),
    /// Virtual time has stood still for this much longer, or nearly so if it is making calls.
    Standstill { length: Duration, calls: bool },
}

/// A file of this machine that the guest has opened, as it was then.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Used<'a> {
    pub path: &'a Path,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

/// Ranges of the RAM file or of the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spans<'a>(&'a [u8]);

impl Spans<'_> {
    pub fn ranges(self) -> impl Iterator<Item = Range<u64>> {
        let (pairs, _) = self.0.as_chunks::<8>().0.as_chunks::<2>();
        pairs.iter().map(|pair| {
            let [offset, length] = pair.map(u64::from_le_bytes);
            offset..offset.saturating_add(length)
        })
    }
}

/// The room that a record takes in a box.
pub fn footprint(payload: usize) -> usize {
    RECORD_SIZE + payload.next_multiple_of(16)
}

/// Writes a record at the start of `room`.
pub fn write(room: &mut [u8], time: u64, kind: u16, port: u16, payload: &[u8]) {
    assert!(payload.len() <= MAX_PAYLOAD);
    let size = payload.len() as u128;
    let header = u128::from(time) | size << 64 | u128::from(kind) << 96 | u128::from(port) << 112;
    room[..RECORD_SIZE].copy_from_slice(&header.to_le_bytes());
    room[RECORD_SIZE..][..payload.len()].copy_from_slice(payload);
}

/// Takes the first record off `bytes`.
pub fn read<'a>(bytes: &mut &'a [u8]) -> Result<Record<'a>, Corrupt> {
    const CUT_SHORT: Corrupt = Corrupt("a record runs past the end of its box");
    let &[time @ .., s0, s1, s2, s3, k0, k1, p0, p1] =
        bytes.first_chunk::<RECORD_SIZE>().ok_or(CUT_SHORT)?;
    let size = u32::from_le_bytes([s0, s1, s2, s3]) as usize;
    if size > MAX_PAYLOAD {
        return Err(Corrupt("a record is too long"));
    }
    let (whole, rest) = bytes.split_at_checked(footprint(size)).ok_or(CUT_SHORT)?;
    *bytes = rest;
    let (kind, port) = (u16::from_le_bytes([k0, k1]), u16::from_le_bytes([p0, p1]));
    Ok(Record {
        time: u64::from_le_bytes(time),
        body: body(kind, port, &whole[RECORD_SIZE..][..size])?,
    })
}

fn body(kind: u16, port: u16, bytes: &[u8]) -> Result<Body<'_>, Corrupt> {
    Ok(match kind {
        layout::FRAME => Body::Frame { port, bytes },
        layout::MESSAGE => Body::Message(bytes),
        layout::OUTPUT => Body::Output {
            stream: port,
            bytes,
        },
        layout::LOG => Body::Log(bytes),
        layout::FATAL => Body::Fatal(bytes),
        layout::BURST if bytes.len().is_multiple_of(BURST_SIZE) => Body::Bursts(bytes),
        layout::CUT if bytes.len() == CUT_SIZE => spinner(bytes, Spin::Cut(None)),
        layout::SPIN if bytes.len() >= SPIN_SIZE => {
            let field = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
            let spin = match u32::from_le_bytes(bytes.as_chunks().0[1]) {
                layout::SPIN_CUT => Spin::Cut(Some((field(3), &bytes[SPIN_SIZE..]))),
                kind => Spin::Standstill {
                    length: Duration::from_nanos(field(4)),
                    calls: kind == layout::SPIN_CALLS,
                },
            };
            spinner(bytes, spin)
        }
        layout::QUEUE if bytes.len() == QUEUE_SIZE => {
            let field = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
            Body::Queue {
                port,
                packets: field(0),
                bytes: field(1),
                dropped: field(2),
            }
        }
        layout::FILE_CALL if bytes.is_empty() => Body::FileCall(port),
        layout::DOUBT => Body::Doubt(bytes),
        layout::PARTED => Body::Parted(bytes),
        layout::DISK_WRITTEN if bytes.len().is_multiple_of(SPAN_SIZE) => {
            Body::DiskWritten(Spans(bytes))
        }
        layout::FREE if bytes.len().is_multiple_of(SPAN_SIZE) => Body::Free(Spans(bytes)),
        layout::BORROWED if bytes.len().is_multiple_of(SPAN_SIZE) => Body::Borrowed(Spans(bytes)),
        layout::USED if bytes.len() > USED_SIZE => Body::Used(Used {
            path: OsStr::from_bytes(&bytes[USED_SIZE..]).as_ref(),
            size: u64::from_le_bytes(bytes.as_chunks().0[0]),
            modified: i64::from_le_bytes(bytes.as_chunks().0[1]),
        }),
        _ => return Err(Corrupt("a record is of no expected kind and size")),
    })
}

/// Both `struct nl_cut` and `struct nl_spin` name their process in this way.
fn spinner<'a>(bytes: &'a [u8], spin: Spin<'a>) -> Body<'a> {
    let mut names = bytes[8..CUT_SIZE].split(|&byte| byte == 0);
    Body::Spin {
        session: u32::from_le_bytes(bytes.as_chunks().0[0]),
        command: names.next().unwrap_or_default(),
        spin,
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn encoded(kind: u16, payload: &[u8]) -> Vec<u8> {
        let mut room = vec![0; footprint(payload.len())];
        write(&mut room, 7, kind, 3, payload);
        room
    }

    #[test]
    fn a_cut_names_its_session_and_command() {
        let room = encoded(layout::CUT, b"\x2a\0\0\0\x2b\0\0\0spin\0junk\0\0\0\0\0\0\0");
        let (session, command, spin) = (42, &b"spin"[..], Spin::Cut(None));
        let body = read(&mut &room[..]).unwrap().body;
        assert_eq!(
            body,
            Body::Spin {
                session,
                command,
                spin
            }
        );
    }

    #[test]
    fn odd_kinds_and_sizes_are_corrupt() {
        for (kind, size) in [(0, 0), (99, 16), (layout::CUT, 8), (layout::BURST, 17)] {
            assert!(read(&mut &encoded(kind, &vec![0; size])[..]).is_err());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_frame_reads_back_whole_or_not_at_all(frame in vec(any::<u8>(), 0..99), cut in 1..16usize) {
            let room = encoded(layout::FRAME, &frame);
            let mut rest = &room[..];
            let body = Body::Frame { port: 3, bytes: &frame };
            prop_assert_eq!(read(&mut rest), Ok(Record { time: 7, body }));
            prop_assert!(rest.is_empty());
            prop_assert!(read(&mut &room[..room.len() - cut]).is_err());
        }

        #[test]
        fn any_bytes_are_refused_or_consumed(bytes in vec(prop_oneof![Just(0), 0..9u8], 0..200)) {
            let mut rest = &bytes[..];
            prop_assert!(read(&mut rest).is_err() || rest.len() + RECORD_SIZE <= bytes.len());
        }
    }
}
