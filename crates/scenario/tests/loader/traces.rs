//! Traces and schedules, as people type them and spreadsheets save them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use netlapse_scenario::{Error, Overrides, Pattern, Scenario, Trace};
use netlapse_units::Span;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::is;

const TRACED: &str = "hosts: [a, b]\nlinks: [{between: [a, b], trace: data}]";
const RECORDED: &str = "until: 1s\nrouters: [r, s]\ntraffic: {t: {from: r, to: s, trace: data}}";
const SCHEDULED: &str = "until: 1s\natm:\n  endpoints: [a, b]\n  links: [{between: [a, b]}]\n  \
    circuits: {c: {from: a, to: b, source: {file: data}}}";

pub fn with_file(text: &str, data: impl AsRef<[u8]>) -> Result<Scenario, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data"), data).unwrap();
    netlapse_scenario::parse(text, &folder.path().join("s.yaml"), &Overrides::default())
}

#[track_caller]
fn frames(data: impl AsRef<[u8]>) -> Vec<(Span, u32)> {
    match with_file(RECORDED, data).unwrap().traffic.remove(0).pattern {
        Pattern::Trace(frames) => frames,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_link_trace_is_embedded_once_however_it_was_saved() {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(b"1\n1\n7000").unwrap();
    for data in [
        &packer.finish().unwrap()[..],
        b"\xef\xbb\xbf# LTE\r\n1\r\n\r\n\t1 \r\n7000\r\n",
        b"LTE, caf\xe9,\n,\nms,\n\"1\",\n1.0,\n\"7,000\",\n",
        b",time\n0,1\n1,1\n2,7E+03\n",
    ] {
        let scenario = with_file(TRACED, data).unwrap();
        assert_eq!(scenario.traces, [Trace(vec![1, 1, 7000])]);
        assert_eq!(scenario.links[0].directions[1].trace, Some(0));
    }
}

#[test]
fn every_form_of_a_traffic_trace_gives_the_same_frames() {
    let clean = [(is("250ms"), 1514), (is("1.25s"), 600)];
    for data in [
        "0.25 1514\n1.250 600",
        "0.25\t\t1514 # first\n\n  125e-2,  600\n",
        "0.25 1514\n1.25,600\n",
        "0.25,1514\n1.25 600\n",
        "time,bytes\n0.25,1514.0\n1.25,600.0\n",
        "\"0.25\",\"1514\"\n\"1.25\", \"600\"\n",
        "sep=;\n0.25;1514\n1.250;600\n",
        "Zeit;Größe\n0,25;1.514\n;\n1,250;600\n;;\n",
        "0,25\t1514\n1,25\t600\n",
        "0,25 1514\n1,25 600\n",
        "\"0,25\",1514\n\"1,250\",600\n",
        "0.25,\"1,514\"\n1.25,600\n",
        "0,25;1\u{a0}514,00\n1,25;600,00\n",
        "2024 capture,\nFrames:,2\n,\n\"time\n(s)\",size\n0.25,1514\n1.25,600\n",
        "Capture of 5 May\ntime (s) bytes\n0.25 1514\n1.25 600\n",
        ",,\n,when,what\n,0.25,1514,\n,1.25,600,\n",
        "0.25,1514\n\"# a pause, then\",\n#1,100\n####\n1.25,600\n",
        "a,,b\n0.25,,1514\n1.25,,600\n",
        "Capture of 5 May\n0.25,1514\n1.25,600\n",
        "phase,time,bytes\nwarmup,0.25,1514\n,1.25,600\n",
        "id,time,bytes\nA,0.25,1514\nB,1.25,600\n",
        "bytes,time\n1514,0.25\n600,1.25\n",
        "\"No.\",\"Time\",\"Length\",\"Info\"\n\"1\",\"0.25\",\"1514\",\"a, b\"\n\"2\",\"1.25\",\"600\",\"5#1\"\n",
        "2.5E-01,1.514E+03\n1.2500000000000002,600\n",
    ] {
        assert_eq!(frames(data), clean, "{data}");
    }
    let unicode = "\u{feff}t\tbytes\r\n0,25\t1514\r\n1,25\t600\r\n".encode_utf16();
    assert_eq!(
        frames(Vec::from_iter(unicode.flat_map(u16::to_le_bytes))),
        clean
    );
    assert_eq!(frames("1,250;600"), clean[1..]);
    assert_eq!(frames("0.25,54"), [(is("250ms"), 78)]);
}

#[test]
fn a_schedule_may_leave_out_its_counts() {
    let atm = |data| with_file(SCHEDULED, data).unwrap().atm;
    for data in [
        "0.5,\n1,3",
        "time;cells\n0,5;\n1;3",
        "0,5 1\n1 3",
        "0.5\n1,3",
    ] {
        assert_eq!(atm(data), atm("0.5 1\n1 3"), "{data}");
    }
    assert_eq!(atm("time,cells\n0,5\n1,3"), atm("0 5\n1 3"));
}

#[test]
fn a_bad_or_doubtful_row_is_refused_with_its_line() {
    let traced = [
        ("5\n\n4", ":3: the trace goes backwards, from 5 to 4"),
        ("5\n6.5", ":2: expected a whole number"),
        ("1.250\n2.500", ":1: expected a whole number"),
        ("\"1,000\"", ":1: `1,000` may be 1.000 or 1000"),
        ("ms\nabout 1\n5", ":2: expected a whole number"),
        ("１\n5", ":1: expected a whole number"),
        ("NaN\n5", ":1: expected a whole number"),
        ("4\n#N/A\n5", ":2: expected a whole number"),
        ("seconds\n5", ":1: `seconds` is in seconds"),
        ("0\n0", ": a trace must last"),
        ("", ": a trace must last"),
    ];
    let recorded = [
        ("2 100\n1 100", ":2: the trace goes backwards"),
        ("1 100 7", ":1: expected seconds and bytes"),
        ("1m 100", ":1: expected seconds and bytes"),
        ("1 6", ":1: a frame has from 14"),
        ("# none", ": the trace has no frames"),
        ("#DIV/0!,1514\n0.5,600", ":1: expected seconds and bytes"),
        ("0,1;100\n#WERT!;1514", ":2: expected seconds and bytes"),
        ("0 100\n\n#VALUE! 1514", ":3: expected seconds and bytes"),
        ("0,100\n#####,1514", ":2: expected seconds and bytes"),
        (
            "t,bytes\nO.25,1514\n1,100",
            ":2: expected seconds and bytes",
        ),
        ("t,bytes,note\nO.1,100,a\n1,200", ":2: expected seconds"),
        ("time (min),bytes\n5,100", ":1: `time (min)` is in min"),
        (",1514\n0.5,600", ":1: expected seconds and bytes"),
        ("0,1;100\n0,25;", ":2: expected seconds and bytes"),
        ("0,1\t100\n0,25\t", ":2: expected seconds and bytes"),
        ("0,25,1514", ":1: expected seconds and bytes"),
        ("t,bytes\n0,25,1514", ":2: expected seconds and bytes"),
        ("1,100\nTotal,100", ":2: expected seconds and bytes"),
        ("\"1,250\",600", ":1: `1,250` may be 1.250 or 1250"),
        ("time_ms,bytes\n5,100", ":1: `time_ms` is in ms"),
        ("t,size (bits)\n5,800", ":1: `size (bits)` is in bits"),
        (
            "\"title\n1,100\n2\",100\n3,100",
            ":1: a quote is not closed",
        ),
        ("1700000000.5,100", ":1: 1700000000.5 looks like a date"),
    ];
    let scheduled = [
        ("0,25\n1,5", ":1: `0,25` may be one number or two"),
        ("0.5,#N/A", ":1: expected seconds and perhaps"),
        ("0.5,1\n,3", ":2: expected seconds and perhaps"),
    ];
    for (text, cases) in [
        (TRACED, &traced[..]),
        (RECORDED, &recorded),
        (SCHEDULED, &scheduled),
    ] {
        for (data, words) in cases {
            let error = with_file(text, data).expect_err(data);
            let expected = format!("data{words}");
            assert!(error.message().contains(&expected), "{data}\n{error}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_row_is_lost_or_changed_in_any_dialect(
        rows in vec((0..3_000u64, 78..9_000u32), 1..6),
        (gap, mark) in select(vec![(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")]),
        quote in select(vec!["", "\""]),
        top in select(vec!["", "time|bytes\n", "A title|\n|\nx|y\n", "# A comment\n"]),
        end in select(vec!["\n", "\r\n", "|\n", "\n|\n"]),
    ) {
        let (mut text, mut millis, mut clean) = (top.to_owned(), 0, Vec::new());
        for (step, size) in rows {
            millis += step;
            let (seconds, rest) = (millis / 1_000, millis % 1_000);
            text += &format!("{quote}{seconds}{mark}{rest:03}0{quote}|{quote}{size}{quote}{end}");
            clean.push((Span::from_millis(millis), size));
        }
        prop_assert_eq!(frames(text.replace('|', gap)), clean);
    }

    #[test]
    fn any_text_loads_or_is_refused(text in r##"[0-9,;.\t "#eé\n-]{0,24}"##) {
        for scenario in [TRACED, RECORDED, SCHEDULED] {
            if let Err(error) = with_file(scenario, &text) {
                prop_assert!(error.message().starts_with("data:"), "{}", error);
            }
        }
    }
}
