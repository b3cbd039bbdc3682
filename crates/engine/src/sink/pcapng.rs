//! The three blocks of pcapng that a link's capture needs.

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE_DESCRIPTION: u32 = 1;
const ENHANCED_PACKET: u32 = 6;

/// What a capture holds, as its link type.
#[derive(Debug, Clone, Copy)]
pub enum Content {
    Frames = 1,
    /// Records of the Extensible Record Format, the one type in which Wireshark reads ATM cells.
    Cells = 197,
}

/// Starts a file with one interface, whose stamps are nanoseconds.
pub fn header(out: &mut Vec<u8>, link: &str, content: Content) {
    block(out, SECTION_HEADER, |out| {
        let (byte_order, version, unknown_length) = (0x1a2b_3c4d, 1, u32::MAX);
        words(out, &[byte_order, version, unknown_length, unknown_length]);
    });
    block(out, INTERFACE_DESCRIPTION, |out| {
        let no_snap_length = 0;
        words(out, &[content as u32, no_snap_length]);
        let (name, resolution, end) = (2, 9, 0);
        for (code, value) in [(name, link.as_bytes()), (resolution, &[9]), (end, &[])] {
            words(out, &[code | length(value) << 16]);
            padded(out, value);
        }
    });
}

/// `stamp` is in nanoseconds since 1970.
pub fn packet(out: &mut Vec<u8>, stamp: u64, frame: &[u8]) {
    block(out, ENHANCED_PACKET, |out| {
        let (interface, size) = (0, length(frame));
        words(out, &[interface]);
        // The high half comes first.
        out.extend(stamp.rotate_left(32).to_le_bytes());
        words(out, &[size, size]);
        padded(out, frame);
    });
}

/// A cell that one `end` of a link sent. The record has no room for its header check.
pub fn cell(out: &mut Vec<u8>, stamp: u64, end: usize, cell: &[u8]) {
    const SECOND: u64 = 1_000_000_000;
    let fixed_point = (stamp / SECOND) << 32 | ((stamp % SECOND) << 32).div_ceil(SECOND);
    let (atm, flags) = (3, 4 | u8::from(end == 1));
    let (record_length, wire_length) = (68, 52);
    let header = [atm, flags, 0, record_length, 0, 0, 0, wire_length];
    let record = [&fixed_point.to_le_bytes(), &header, &cell[..4], &cell[5..]];
    packet(out, stamp, &record.concat());
}

fn block(out: &mut Vec<u8>, kind: u32, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    words(out, &[kind, 0]);
    body(out);
    let size = length(&out[start..]) + 4;
    words(out, &[size]);
    out[start + 4..][..4].copy_from_slice(&size.to_le_bytes());
}

fn words(out: &mut Vec<u8>, words: &[u32]) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn padded(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
    out.resize(out.len().next_multiple_of(4), 0);
}

fn length(bytes: &[u8]) -> u32 {
    bytes.len().try_into().expect("a frame is far below 4 GiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_laid_out_as_the_format_says() {
        let mut out = Vec::new();
        header(&mut out, "wan", Content::Frames);
        packet(&mut out, 7 << 32 | 5, b"frame");
        let found: Vec<_> = out
            .as_chunks()
            .0
            .iter()
            .map(|&it| u32::from_le_bytes(it))
            .collect();
        let [wan, fram, e] = [*b"wan\0", *b"fram", *b"e\0\0\0"].map(u32::from_le_bytes);
        let section = [0x0a0d_0d0a, 28, 0x1a2b_3c4d, 1, !0, !0, 28];
        let interface = [1, 40, 1, 0, 0x3_0002, wan, 0x1_0009, 9, 0, 40];
        let packet = [6, 40, 0, 7, 5, 5, 5, fram, e, 40];
        assert_eq!(found, [&section[..], &interface, &packet].concat());
    }
}
