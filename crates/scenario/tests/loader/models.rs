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
        aqm: »pie => `step` or `dualpi2`
        aqm: {kind: codel, »flows: 3} => unknown key `flows` in CoDel
        aqm: »{kind: red, min: 9, max: 5} => `min` below `max`
        ecn: »true => no effect without `aqm`
        trace: »missing => cannot read missing
        trace: {delay: »missing} => cannot read missing
        aqm: {kind: step, threshold: »1000} => is full before
        aqm: {kind: step, threshold: »soon} => a number of frames, a size or a time
        aqm: dualpi2, ecn: »false => always marks
        classes: [{dscp: »AF51}] => a DSCP from 0 to 63
        classes: [{dscp: EF}, »{dscp: 46}] => DSCP 46 is in an earlier class
        classes: [{dscp: 1, weight: 2}, »{dscp: 2}] => must come before
        classes: [{weight: 1}, »{weight: 2}] => only one class
        ",
    );
    refused(
        "hosts: [a]\nswitches: {s: {shared: @}}",
        "{rate: 10Mbit, propagation: »1ms} => to 25.6us",
    );
}

#[test]
fn bad_buffers() {
    refused(
        "hosts: [a]\nswitches: {s: @}",
        "
        {pfc: »true} => needs a `buffer`
        {buffer: »1MB, shared: 10Mbit} => a hub has no `buffer`
        {buffer: {size: 1MB, alpha: »0}} => from 0.001
        ",
    );
}

#[test]
fn a_kernel_is_the_scenarios_unless_a_host_has_its_own() {
    let scenario = good(
        "kernel: {config: [CONFIG_B=m, '# CONFIG_A is not set']}
hosts: {a: {count: 2}, b: {kernel: {}}, c: {kernel: {config: CONFIG_C=y}}}",
    );
    let chosen = scenario.hosts().map(|(_, _, host)| host.kernel);
    assert_eq!(Vec::from_iter(chosen), [Some(0), Some(0), None, Some(1)]);
    assert_eq!(scenario.kernels[0].config.text, "CONFIG_A=n\nCONFIG_B=y\n");
    refused(
        "hosts: {a: {kernel: @}}",
        "
        {config: [»TIPC=y]} => expected `CONFIG_NAME=value`
        {config: »missing} => cannot read missing
        {patches: [»full.yaml]} => it is no patch
        ",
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
