//! What a network card does for TCP: it cuts long segments into frames, and joins frames again. The
//! real kernel then handles up to 64 KiB at a time, while the simulated link sees only true frames.

/// Linux's `struct virtio_net_hdr`, which leads each frame of a TAP device.
pub const LEAD: usize = 10;

const NEEDS_CHECKSUM: u8 = 1;
const GSO_NONE: u8 = 0;
const GSO_V4: u8 = 1;
const GSO_V6: u8 = 4;

const IP_AT: usize = 14;
const TCP: u8 = 6;
const CHECKSUM_AT: usize = 16;
const FLAGS_AT: usize = 13;
const FIN: u8 = 0x01;
const PSH: u8 = 0x08;
const ACK: u8 = 0x10;
const ECE: u8 = 0x40;

/// Turns what a TAP device gave into frames. `None` if that makes no sense.
pub fn cut(read: &[u8], frames: &mut Vec<Vec<u8>>) -> Option<()> {
    let (lead, whole) = read.split_first_chunk::<LEAD>()?;
    let field = |at: usize| usize::from(u16::from_ne_bytes([lead[at], lead[at + 1]]));
    let (size, start, offset) = (field(4), field(6), field(8));
    let needs_checksum = lead[0] & NEEDS_CHECKSUM != 0;
    if whole.len() < IP_AT || needs_checksum && start + offset + 2 > whole.len() {
        return None;
    }
    if lead[1] == GSO_NONE {
        let mut frame = whole.to_vec();
        if needs_checksum {
            seal(&mut frame[start..], offset);
        }
        frames.push(frame);
        return Some(());
    }
    // VLAN tags may come before the IP header.
    let is_ip = |&at: &usize| matches!(word(whole, at - 2), 0x0800 | 0x86dd);
    let ip = (IP_AT..start.min(whole.len())).step_by(4).find(is_ip)?;
    let (header, data) =
        whole.split_at_checked(start + usize::from(whole.get(start + 12)? >> 4) * 4)?;
    let is_tcp = [GSO_V4, GSO_V6].contains(&lead[1]) && needs_checksum && offset == CHECKSUM_AT;
    if !is_tcp || size == 0 || start < ip + 20 || header.len() < start + 20 {
        return None;
    }
    let (sequence, count) = (long(header, start + 4), data.len().div_ceil(size));
    // The field holds the sum of the pseudo-header, with the whole length in it.
    let addresses =
        u64::from(word(header, start + offset)) + u64::from(!fold((whole.len() - start) as u64));
    for (number, data) in data.chunks(size).enumerate() {
        let mut frame = [header, data].concat();
        if lead[1] == GSO_V4 {
            put(
                &mut frame,
                ip + 4,
                word(header, ip + 4).wrapping_add(number.try_into().ok()?),
            );
        }
        set_length(&mut frame[ip..], lead[1], start - ip)?;
        let tcp = &mut frame[start..];
        let sequence = sequence.wrapping_add((number * size).try_into().ok()?);
        tcp[4..8].copy_from_slice(&sequence.to_be_bytes());
        if number + 1 < count {
            tcp[FLAGS_AT] &= !(FIN | PSH);
        }
        put(tcp, offset, fold(addresses + tcp.len() as u64));
        seal(tcp, offset);
        frames.push(frame);
    }
    Some(())
}

/// Fills `out` with what to write to a TAP device for the first of `frames`, and returns for how
/// many. Frames are joined only if [`cut`] would give the same ones back.
pub fn join(frames: &[Vec<u8>], out: &mut Vec<u8>) -> usize {
    out.clear();
    out.extend_from_slice(&[0; LEAD]);
    out.extend_from_slice(&frames[0]);
    let Some(first) = Segment::of(&frames[0]).filter(|_| frames.len() > 1) else {
        return 1;
    };
    let (mut last, mut count) = (first, 1);
    for next in frames[1..].iter().map_while(|it| Segment::of(it)) {
        let fits = out.len() - LEAD + next.data().len() <= usize::from(u16::MAX);
        let is_next = last.data().len() == first.data().len() && next.follows(last);
        if !(fits && is_next && next.is_intact() && (count > 1 || first.is_intact())) {
            break;
        }
        out.extend_from_slice(next.data());
        (last, count) = (next, count + 1);
    }
    if count > 1 {
        let (lead, whole) = out.split_at_mut(LEAD);
        set_length(&mut whole[IP_AT..], first.kind, first.tcp - IP_AT).expect("it fits");
        let tcp = &mut whole[first.tcp..];
        tcp[FLAGS_AT] = last.flags();
        put(tcp, CHECKSUM_AT, fold(first.addresses() + tcp.len() as u64));
        lead[..2].copy_from_slice(&[NEEDS_CHECKSUM, first.kind]);
        let fields = [first.end, first.data().len(), first.tcp, CHECKSUM_AT];
        for (place, field) in lead[2..].chunks_mut(2).zip(fields) {
            place.copy_from_slice(&u16::try_from(field).expect("it fits").to_ne_bytes());
        }
    }
    count
}

/// A frame of TCP data, with no tag, padding, IP option or rare flag.
#[derive(Clone, Copy)]
struct Segment<'a> {
    frame: &'a [u8],
    kind: u8,
    /// Where its TCP header starts and ends.
    tcp: usize,
    end: usize,
}

impl<'a> Segment<'a> {
    fn of(frame: &'a [u8]) -> Option<Self> {
        let ip = frame.get(IP_AT..).filter(|it| it.len() > 40)?;
        let (kind, size, length) = match word(frame, 12) {
            0x0800 if ip[0] == 0x45 && ip[9] == TCP && word(ip, 6) & 0x3fff == 0 => {
                (GSO_V4, 20, usize::from(word(ip, 2)))
            }
            0x86dd if ip[6] == TCP => (GSO_V6, 40, 40 + usize::from(word(ip, 4))),
            _ => return None,
        };
        let tcp = IP_AT + size;
        let end = tcp + usize::from(frame.get(tcp + 12)? >> 4) * 4;
        let found = Self {
            frame,
            kind,
            tcp,
            end,
        };
        let has_data = length == ip.len() && (tcp + 20..frame.len()).contains(&end);
        (has_data && found.flags() & !(PSH | ECE) == ACK).then_some(found)
    }

    fn data(self) -> &'a [u8] {
        &self.frame[self.end..]
    }

    fn flags(self) -> u8 {
        self.frame[self.tcp + FLAGS_AT]
    }

    /// The sum of the pseudo-header, without the length.
    fn addresses(self) -> u64 {
        let first = IP_AT + if self.kind == GSO_V4 { 12 } else { 8 };
        u64::from(sum(&self.frame[first..self.tcp])) + u64::from(TCP)
    }

    /// What a link has damaged must reach the real kernel as it is.
    fn is_intact(self) -> bool {
        let (ip, tcp) = self.frame[IP_AT..].split_at(self.tcp - IP_AT);
        (self.kind == GSO_V6 || sum(ip) == u16::MAX)
            && fold(self.addresses() + tcp.len() as u64 + u64::from(sum(tcp))) == u16::MAX
    }

    fn follows(self, last: Self) -> bool {
        let (own, other, tcp) = (self.frame, last.frame, self.tcp);
        if (self.kind, self.end) != (last.kind, last.end) || own.len() > other.len() {
            return false;
        }
        let is_same = |from: usize, to: usize| own[from..to] == other[from..to];
        let is_same_ip = match self.kind {
            GSO_V4 => {
                let is_next = word(own, IP_AT + 4) == word(other, IP_AT + 4).wrapping_add(1);
                is_next
                    && is_same(0, IP_AT + 2)
                    && is_same(IP_AT + 6, IP_AT + 10)
                    && is_same(IP_AT + 12, tcp)
            }
            _ => is_same(0, IP_AT + 4) && is_same(IP_AT + 6, tcp),
        };
        is_same_ip
            && long(own, tcp + 4).wrapping_sub(long(other, tcp + 4)) as usize == last.data().len()
            && self.flags() & !PSH == last.flags()
            && is_same(tcp, tcp + 4)
            && is_same(tcp + 8, tcp + FLAGS_AT)
            && is_same(tcp + FLAGS_AT + 1, tcp + CHECKSUM_AT)
            && is_same(tcp + CHECKSUM_AT + 2, self.end)
    }
}

/// Makes an IP header of `size` bytes say how long its packet is.
fn set_length(packet: &mut [u8], kind: u8, size: usize) -> Option<()> {
    if kind == GSO_V6 {
        put(packet, 4, packet.len().checked_sub(40)?.try_into().ok()?);
        return Some(());
    }
    put(packet, 2, packet.len().try_into().ok()?);
    put(packet, 10, 0);
    put(packet, 10, !sum(&packet[..size]));
    Some(())
}

/// Finishes a checksum whose field holds the sum of the pseudo-header. To UDP, zero means none.
fn seal(bytes: &mut [u8], at: usize) {
    let checksum = !sum(bytes);
    put(bytes, at, if checksum == 0 { u16::MAX } else { checksum });
}

/// The Internet checksum's sum (RFC 1071), four bytes at a time.
fn sum(bytes: &[u8]) -> u16 {
    let (longs, rest) = bytes.as_chunks::<4>();
    let mut last = [0; 4];
    last[..rest.len()].copy_from_slice(rest);
    let value = |it: &[u8; 4]| u64::from(u32::from_le_bytes(*it));
    fold(longs.iter().map(value).sum::<u64>() + value(&last)).swap_bytes()
}

fn fold(sum: u64) -> u16 {
    u16::try_from(sum).unwrap_or_else(|_| fold((sum >> 16) + (sum & 0xffff)))
}

fn word(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

fn long(bytes: &[u8], at: usize) -> u32 {
    u32::from(word(bytes, at)) << 16 | u32::from(word(bytes, at + 2))
}

fn put(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use etherparse::{IpHeaders, Ipv4Header, PacketBuilder};
    use netlapse_units::Stream;

    use super::*;

    fn below(random: &mut Stream, bound: usize) -> usize {
        random.below(bound as u64).try_into().unwrap()
    }

    /// Frames of one stream, as another implementation makes them.
    fn stream(random: &mut Stream, count: usize) -> Vec<Vec<u8>> {
        let (is_v4, size) = (random.below(2) == 0, 41 + below(random, 1_400));
        let frame = |number: usize| {
            let length = if number + 1 == count {
                1 + below(random, size)
            } else {
                size
            };
            let data = Vec::from_iter((0..length).map(|_| random.next_u64().to_le_bytes()[0]));
            let link = PacketBuilder::ethernet2([2; 6], [4; 6]);
            let mut v4 = Ipv4Header::new(0, 64, TCP.into(), [10, 0, 0, 1], [10, 0, 0, 2]).unwrap();
            v4.identification = 65_530_u16.wrapping_add(number.try_into().unwrap());
            let ip = match is_v4 {
                true => link.ip(IpHeaders::Ipv4(v4, Default::default())),
                false => link.ipv6([7; 16], [9; 16], 64),
            };
            let sequence = (u32::MAX - 3_000).wrapping_add((number * size).try_into().unwrap());
            let tcp = ip.tcp(80, 4_000, sequence, 512).ack(7);
            let mut frame = Vec::new();
            if number + 1 == count { tcp.psh() } else { tcp }
                .write(&mut frame, &data)
                .unwrap();
            frame
        };
        (0..count).map(frame).collect()
    }

    /// Returns the number of writes.
    fn there_and_back(frames: &[Vec<u8>]) -> usize {
        let (mut rest, mut writes, mut joined, mut back) = (frames, 0, Vec::new(), Vec::new());
        while !rest.is_empty() {
            rest = &rest[join(rest, &mut joined)..];
            cut(&joined, &mut back).unwrap();
            writes += 1;
        }
        assert!(back == frames);
        writes
    }

    #[test]
    fn a_stream_is_joined_and_comes_back_byte_for_byte() {
        let mut random = Stream::new(1, "streams");
        for count in (1..40).chain([200]) {
            assert!(there_and_back(&stream(&mut random, count)) <= count.div_ceil(40));
        }
    }

    #[test]
    fn what_is_damaged_lost_or_out_of_order_stays_so() {
        let mut random = Stream::new(1, "damage");
        for round in 0..600 {
            let mut frames = stream(&mut random, 5);
            match round % 6 {
                0 => drop(frames.remove(2)),
                1 => frames.swap(1, 2),
                _ => frames[below(&mut random, 4)][below(&mut random, 90)] ^= 1 << random.below(8),
            }
            assert!(there_and_back(&frames) > 1);
        }
    }

    #[test]
    fn no_lead_makes_it_panic() {
        let (mut random, mut joined) = (Stream::new(1, "leads"), Vec::new());
        join(&stream(&mut random, 2), &mut joined);
        for _ in 0..3_000 {
            let mut read = joined[..1 + below(&mut random, 130)].to_vec();
            let at = below(&mut random, read.len());
            read[at] = random.next_u64().to_le_bytes()[0];
            let mut frames = Vec::new();
            cut(&read, &mut frames);
            assert!(frames.iter().all(|it| it.len() >= IP_AT));
        }
    }
}
