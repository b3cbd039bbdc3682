//! Classes as an `ets` qdisc, with a filter in classic BPF that looks up each packet's DSCP.

use netlapse_agent::Classes;

use super::message::{Body, NESTED};

/// The handle of the qdisc. Its classes follow, from one.
pub const HANDLE: u32 = 1 << 16;

const BANDS: u16 = 1;
const STRICT_BANDS: u16 = 2;
const QUANTA: u16 = 3;
const QUANTUM: u16 = 4;

const PROGRAM_LENGTH: u16 = 4;
const PROGRAM: u16 = 5;

const LOAD_HALF: u16 = 0x28;
const SHIFT_RIGHT: u16 = 0x74;
const AND: u16 = 0x54;
const SKIP: u16 = 0x05;
const SKIP_UNLESS: u16 = 0x15;
const RETURN: u16 = 0x06;
/// Where a program finds the packet's protocol, and its IP header.
const PROTOCOL_AT: u32 = libc::SKF_AD_OFF.cast_unsigned();
const HEADER_AT: u32 = libc::SKF_NET_OFF.cast_unsigned();

/// The handle of each class that is in use, with its DSCPs and its quantum.
pub fn each(classes: &Classes) -> impl Iterator<Item = (u32, (u64, u32))> {
    (HANDLE + 1..).zip(classes.classes).filter(|it| it.1.0 != 0)
}

pub fn qdisc(classes: &Classes) -> Vec<u8> {
    let (mut options, mut quanta) = (Body::default(), Body::default());
    let (mut bands, mut strict) = (0, 0);
    for (_, (_, quantum)) in each(classes) {
        bands += 1;
        match quantum {
            0 => strict += 1,
            _ => quanta.attribute(QUANTUM, &quantum.to_ne_bytes()),
        }
    }
    options.attribute(BANDS, &[bands]);
    options.attribute(STRICT_BANDS, &[strict]);
    options.attribute(QUANTA | NESTED, &quanta.0);
    options.0
}

pub fn filter(classes: &Classes) -> Vec<u8> {
    let class_of = |point: u32| {
        let found = each(classes).find(|(_, (points, _))| points >> point & 1 == 1);
        found.map_or(0, |(handle, _)| handle)
    };
    // The operation, how many to skip if a comparison fails, and the operand.
    let mut program = vec![
        (LOAD_HALF, 0, PROTOCOL_AT),
        (SKIP_UNLESS, 3, 0x0800),
        (LOAD_HALF, 0, HEADER_AT),
        (SHIFT_RIGHT, 0, 2),
        (SKIP, 0, 5),
        (SKIP_UNLESS, 3, 0x86dd),
        (LOAD_HALF, 0, HEADER_AT),
        (SHIFT_RIGHT, 0, 6),
        (SKIP, 0, 1),
        (RETURN, 0, class_of(0)),
        (AND, 0, 63),
    ];
    for point in (1..64).filter(|&point| class_of(point) != class_of(0)) {
        program.extend([(SKIP_UNLESS, 1, point), (RETURN, 0, class_of(point))]);
    }
    program.push((RETURN, 0, class_of(0)));

    let length = u16::try_from(program.len()).expect("the program is short");
    let bytes = program.into_iter().flat_map(|(operation, skip, operand)| {
        [
            &operation.to_ne_bytes()[..],
            &[0, skip],
            &operand.to_ne_bytes(),
        ]
        .concat()
    });
    let mut options = Body::default();
    options.attribute(PROGRAM_LENGTH, &length.to_ne_bytes());
    options.attribute(PROGRAM, &bytes.collect::<Vec<_>>());
    options.0
}
