//! Link models and background traffic.

use netlapse_scenario::{Aqm, Red};

use crate::errors::refused;
use crate::{good, is};

#[test]
fn red_takes_its_thresholds_from_the_queue_of_each_direction() {
    let scenario = good(
        "hosts: [a, b]\nlinks: [{between: [a, b], aqm: red, queue: 120, reverse: {queue: 12kB}}]",
    );
    let red = |min, max| {
        Some(Aqm::Red(Red {
            min: is(min),
            max: is(max),
            probability: is("10%"),
        }))
    };
    let kinds = scenario.links[0].directions.each_ref().map(|it| it.aqm);
    assert_eq!(kinds, [red("15140B", "45420B"), red("1kB", "3kB")]);
}

#[test]
fn bad_link_models() {
    refused(
        "hosts: [a, b]\nlinks: [{between: [a, b], @}]",
        "
        jitter: »1ms => needs a delay above that, not 1ms
        burst_loss: »1% => a map such as
        burst_loss: »{enter: 1%} => needs `leave`
        drop: [1, »0] => a whole number from 1
        aqm: »pie => `fq_codel` or `red`
        aqm: {kind: codel, »flows: 3} => unknown key `flows` in CoDel
        aqm: »{kind: red, min: 9, max: 5} => `min` below `max`
        ecn: »true => no effect without `aqm`
        trace: »missing => cannot read missing
        ",
    );
    refused(
        "hosts: [a]\nswitches: {s: {shared: @}}",
        "{rate: 10Mbit, propagation: »1ms} => to 25.6us",
    );
}

#[test]
fn bad_traffic() {
    refused(
        "hosts: {a: {count: 2}}\nrouters: [r]\ntraffic: {t: @}",
        "
        {from: »a1, to: r, rate: 1Mbit} => starts at a router
        {from: r, to: »r, rate: 1Mbit} => another router
        {from: r, to: »a, rate: 1Mbit} => is a group
        »{from: r, to: a1} => exactly one of `rate`, `trace`
        {from: r, to: a1, rate: 1Mbit, size: »60B} => from 78
        {from: r, to: a1, rate: 1Mbit, on: »1s} => without `pattern: on-off`
        »{from: r, to: a1, rate: 1Mbit, pattern: on-off} => needs `on`
        {from: r, to: a1, rate: 1Mbit, start: 2s, stop: »1s} => later than the start
        ",
    );
    refused(
        "@",
        r"»routers: [r, s]\ntraffic: {t: {from: r, to: s, rate: 1Mbit}} => no host needs `until`",
    );
}
