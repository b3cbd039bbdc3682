//! Writes what the network captures, as one pcapng file for each tap.

use std::io;
use std::path::Path;
use std::time::Duration;

use netlapse_net::{Content, Network, Plan, Tap};
use netlapse_scenario::Scenario;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::{DataLink, Endianness};

use super::layout::make_folder;
use super::spool::{FileId, Spool};

const FOLDER: &str = "pcap";

pub struct Captures {
    /// In the order of [`Plan::taps`]; empty if none is on.
    files: Vec<Option<(FileId, Blocks)>>,
    date: i64,
}

impl Captures {
    pub fn start(
        out: &Path,
        spool: &mut Spool,
        scenario: &Scenario,
        plan: &Plan,
    ) -> io::Result<Self> {
        let (taps, mut files) = (plan.taps(scenario), Vec::new());
        if taps.iter().any(|tap| tap.is_on) {
            make_folder(&out.join(FOLDER))?;
            files.resize_with(taps.len(), || None);
        }
        for (slot, tap) in files.iter_mut().zip(taps).filter(|(_, tap)| tap.is_on) {
            let file = spool.add(Path::new(FOLDER).join(format!("{}.pcapng", tap.name)));
            let mut blocks = Blocks::new(tap)?;
            blocks.hand_over(spool, file)?;
            *slot = Some((file, blocks));
        }
        let date = scenario.date;
        Ok(Self { files, date })
    }

    pub fn take_from(&mut self, network: &mut Network, spool: &mut Spool) -> io::Result<()> {
        let mut result = Ok(());
        if !self.files.is_empty() {
            network.take_captures(|capture| {
                if let (Some((file, blocks)), Ok(())) = (&mut self.files[capture.tap], &result) {
                    let stamp = capture.time.as_nanos().saturating_add_signed(self.date);
                    let added = blocks.add(stamp, capture.end, capture.frame);
                    result = added.and_then(|()| blocks.hand_over(spool, *file));
                }
            });
        }
        result
    }
}

/// The part of a file that the spool has yet to get.
struct Blocks {
    writer: PcapNgWriter<Vec<u8>>,
    content: Content,
}

impl Blocks {
    /// Starts a file with one interface, whose stamps are nanoseconds.
    fn new(Tap { name, content, .. }: Tap<'_>) -> io::Result<Self> {
        let interface = InterfaceDescriptionBlock {
            linktype: match content {
                Content::Frames => DataLink::ETHERNET,
                // The one type in which Wireshark reads ATM cells.
                Content::Cells => DataLink::ERF,
            },
            snaplen: 0,
            options: vec![
                InterfaceDescriptionOption::IfName(name.into()),
                InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO),
            ],
        };
        let writer = PcapNgWriter::with_endianness(Vec::new(), Endianness::Little);
        let mut writer = writer.map_err(io::Error::other)?;
        (writer.write_pcapng_block(interface)).map_err(io::Error::other)?;
        Ok(Self { writer, content })
    }

    /// `stamp` is in nanoseconds since 1970.
    fn add(&mut self, stamp: u64, end: usize, bytes: &[u8]) -> io::Result<()> {
        let data: std::borrow::Cow<'_, [u8]> = match self.content {
            Content::Frames => bytes.into(),
            Content::Cells => erf_record(stamp, end, bytes).into(),
        };
        let packet = EnhancedPacketBlock {
            timestamp: Duration::from_nanos(stamp),
            original_len: data.len().try_into().expect("a frame is far below 4 GiB"),
            data,
            ..EnhancedPacketBlock::default()
        };
        let written = self.writer.write_pcapng_block(packet);
        written.map(drop).map_err(io::Error::other)
    }

    fn hand_over(&mut self, spool: &mut Spool, file: FileId) -> io::Result<()> {
        spool.append(file, self.writer.get_mut().drain(..).as_slice())
    }
}

/// A cell that one `end` of a link sent, in the Extensible Record Format, which `pcap-file` does
/// not write. The record has no room for the cell's header check.
fn erf_record(stamp: u64, end: usize, cell: &[u8]) -> Vec<u8> {
    const SECOND: u64 = 1_000_000_000;
    let fixed_point = (stamp / SECOND) << 32 | ((stamp % SECOND) << 32).div_ceil(SECOND);
    let (atm, flags) = (3, 4 | u8::from(end == 1));
    let (record_length, wire_length) = (68, 52);
    let header = [atm, flags, 0, record_length, 0, 0, 0, wire_length];
    [&fixed_point.to_le_bytes(), &header, &cell[..4], &cell[5..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A resumed run appends to what an earlier release began.
    #[test]
    fn blocks_are_laid_out_as_they_always_were() {
        let (name, is_on, content) = ("wan", true, Content::Frames);
        let mut blocks = Blocks::new(Tap {
            name,
            is_on,
            content,
        })
        .unwrap();
        blocks.add(7 << 32 | 5, 0, b"frame").unwrap();
        let (words, _) = blocks.writer.get_ref().as_chunks();
        let found = Vec::from_iter(words.iter().copied().map(u32::from_le_bytes));
        let [wan, fram, e] = [*b"wan\0", *b"fram", *b"e\0\0\0"].map(u32::from_le_bytes);
        let section = [0x0a0d_0d0a, 28, 0x1a2b_3c4d, 1, !0, !0, 28];
        let interface = [1, 40, 1, 0, 0x3_0002, wan, 0x1_0009, 9, 0, 40];
        let packet = [6, 40, 0, 7, 5, 5, 5, fram, e, 40];
        assert_eq!(found, [&section[..], &interface, &packet].concat());
    }
}
