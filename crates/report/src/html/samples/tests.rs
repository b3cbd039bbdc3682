use std::fmt::Write;
use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::html::series::Section;
use crate::html::sources::SOURCES;

const HEADER: &str = "seconds,protocol,from,from_port,to,to_port,packets,bytes\n";

/// The section of a run with these flows, which lasted until `end` and was sampled every 100 ms.
fn section(text: &str, end: f64, budget: u64) -> (Value, usize) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("flows.csv"), text).unwrap();
    let mut samples = Samples::new(&SOURCES[0], Grid::new(0.1, end).unwrap());
    samples.read(folder.path(), end, budget);
    let section = Section::new(&samples, &FxHashMap::default());
    (serde_json::to_value(section).unwrap(), samples.rows.len())
}

/// Flow `n`, from 1, carries `n` times 8 kbit/s.
fn steady(flows: usize, intervals: usize) -> String {
    let mut text = HEADER.to_owned();
    for (interval, flow) in (0..intervals).flat_map(|at| (1..=flows).map(move |n| (at, n))) {
        let (seconds, bytes) = (interval as f64 / 10.0, flow * 100);
        writeln!(text, "{seconds},udp,a{flow},1,b,2,1,{bytes}").unwrap();
    }
    text
}

#[test]
fn an_interval_without_a_row_is_zero() {
    let rows = "0.1,tcp,a,1,b,2,1,1000\n0.3,tcp,a,1,b,2,1,500\n0.4,tcp,a,1,b,2,1,5";
    let (section, _) = section(&format!("{HEADER}{rows}"), 0.41, 1 << 20);
    assert_eq!(
        section["charts"][0]["views"][0]["series"],
        json!([{"name": "a:1 → b:2 tcp", "values": [0, 80_000, 0, 40_000, 0]}])
    );
}

#[test]
fn a_file_that_a_spreadsheet_saved_again_draws_the_same() {
    let plain = steady(3, 5);
    let quoted = plain.replace("udp", "\"udp\"").replace('\n', "\r\n");
    let saved = format!("\u{feff}{quoted}\r\n");
    assert_eq!(section(&saved, 0.5, 1 << 20), section(&plain, 0.5, 1 << 20));
}

#[test]
fn rates_hold_whatever_part_of_a_file_is_read() {
    for (flows, intervals) in [(1, 3), (3, 4_001), (40, 977), (700, 60)] {
        let text = steady(flows, intervals);
        for budget in [1, 20_000, 200_000, 1 << 30] {
            let (section, rows) = section(&text, intervals as f64 / 10.0, budget);
            let row_bytes = text.len() / (flows * intervals);
            assert!(((rows - flows) * row_bytes) as u64 <= budget * 5 / 4 + 100);
            let is_whole = rows == flows * intervals;
            assert!(is_whole || text.len() as u64 > budget);
            assert_eq!(section["part_read"] == 1.0, is_whole);

            let series = section["charts"][0]["views"][0]["series"].as_array();
            let points = section["times"].as_array().unwrap().len();
            assert!((1..=POINTS).contains(&points));
            for point in 0..points {
                let values = series.unwrap().iter().map(|it| &it["values"][point]);
                let total: f64 = values.map(|it| it.as_f64().unwrap()).sum();
                let expected = (4_000 * flows * (flows + 1)) as f64;
                assert!((total / expected - 1.0).abs() < 1e-3, "{flows}, {budget}");
            }
            let last = section["times"][points - 1].as_f64().unwrap();
            assert!(budget < 200_000 || last > intervals as f64 * 0.075);
        }
    }
}

#[test]
fn a_malformed_file_is_named_and_not_drawn() {
    let rows = [
        "x,tcp,a,1,b,2,1,1",
        "0,tcp,a,1,b,2,1",
        "0,tcp,a,1,b,2,1,NaN",
    ];
    let rows = rows.into_iter().chain(["0,tcp,a,1,b,2,1,1,1", "0,"]);
    let texts = rows.map(|row| format!("{HEADER}0,tcp,a,1,b,2,1,1\n{row}\n"));
    for text in texts.chain([String::new(), HEADER.replace("bytes", "octets")]) {
        let (section, rows) = section(&text, 1.0, 1 << 20);
        assert!(section["problem"].as_str().unwrap().contains("flows.csv"));
        assert_eq!(rows, 0);
    }
}

#[test]
fn acknowledgements_do_not_displace_a_starved_flow() {
    let mut text = HEADER.to_owned();
    for flow in 1..=10 {
        let bytes = if flow < 10 { 100_000 } else { 1_000 };
        writeln!(text, "0,tcp,a,{flow},b,80,1,{bytes}").unwrap();
        writeln!(text, "0,tcp,b,80,a,{flow},1,{}", bytes / 40).unwrap();
    }
    let (section, _) = section(&text, 0.1, 1 << 20);
    let view = &section["charts"][0]["views"][0];
    assert_eq!(view["series"][9]["name"], "a:10 → b:80 tcp");
    assert_eq!(view["series"][10]["values"][0], 80 * (9 * 2_500 + 25));
    assert_eq!(view["others"], 10);
}
