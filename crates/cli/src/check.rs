//! `netlapse check`.

use netlapse_net::{Atm, Interface, Medium, Plan};
use netlapse_report::text::{count, table};
use netlapse_scenario::{NodeId, NodeKind, Scenario};

use crate::args::Input;
use crate::exit::{Failure, Status};
use crate::radios::Radios;
use crate::terminal::print;

/// Every node's routes together grow with the square of the network, so the listing stops here.
const MAX_ROUTES: usize = 100_000;

pub fn check(input: &Input) -> Result<Status, Failure> {
    let scenario = netlapse_scenario::load(&input.file, &input.overrides(None))?;
    let (scenario, plan) = netlapse_session::plan(scenario)?;
    let mut radios = Radios::new(&scenario, &plan);
    let mut routes_listed = 0;
    let mut left_out = 0;
    for id in 0..scenario.nodes.len() {
        let mut text = describe(&scenario, &plan, &mut radios, id);
        if routes_listed < MAX_ROUTES {
            let routes = plan.routes(id);
            routes_listed += routes.len();
            text.extend(routes.iter().map(|route| format!("  route {route}\n")));
            let by_circuit = plan.unwired_routes(&scenario, id);
            for radio in plan.unwired(id) {
                let automatic = by_circuit.iter().filter(|it| it.port == radio.port);
                let routes = radio
                    .routes
                    .iter()
                    .chain(automatic)
                    .map(|route| route.on(&radio.name));
                text.extend(routes.map(|route| format!("  route {route}\n")));
            }
        } else {
            left_out += 1;
        }
        print(&(text + "\n"))?;
    }
    print(&crate::atm::circuits(&scenario.atm))?;
    if left_out > 0 {
        let nodes = count(left_out, "node", "nodes");
        print(&format!(
            "the routes of the last {nodes} are too many to list\n"
        ))?;
    }
    print(&format!(
        "{} is valid: {}\n",
        input.file.display(),
        census(&scenario)
    ))?;
    Ok(Status::Success)
}

fn describe(scenario: &Scenario, plan: &Plan, radios: &mut Radios, id: NodeId) -> String {
    let node = &scenario.nodes[id];
    let kind = match node.kind {
        NodeKind::Host(_) => "host",
        NodeKind::Router => "router",
        NodeKind::Switch => "switch",
    };
    let mut rows = Vec::new();
    if !node.loopback.is_empty() {
        let addresses = node.loopback.iter();
        let addresses = words(addresses.map(|it| format!("{}/{}", it.ip, it.prefix_len)));
        rows.push(["  lo".to_owned(), addresses, String::new()]);
    }
    rows.extend(
        plan.interfaces(id)
            .iter()
            .map(|it| interface_row(scenario, plan, it)),
    );
    rows.extend(plan.unwired(id).iter().map(|it| {
        let about = match it.medium {
            name if name == Atm::name() => crate::atm::describe(&scenario.atm, it),
            name if name == netlapse_net::Radios::name() => radios.describe(scenario, it),
            name => format!("on {name}"),
        };
        [format!("  {}", it.name), words(&it.addresses), about]
    }));
    let heading = format!(
        "{kind} {}  {}",
        node.name,
        words(plan.addresses_of_name(id))
    );
    format!("{}\n{}", heading.trim_end(), table(&rows, &[]))
}

fn interface_row(scenario: &Scenario, plan: &Plan, interface: &Interface) -> [String; 3] {
    let link = &scenario.links[interface.link];
    let peer = &scenario.nodes[link.ends[1 - interface.end]].name;
    let sending = &link.directions[interface.end];
    let mut about = format!(
        "to {peer} by {} ({}, {})",
        link.name, sending.rate, sending.delay
    );
    if plan.is_blocked(interface.link) {
        about += ", unused because it closes a loop of switches";
    }
    [
        format!("  {}", interface.name()),
        words(&interface.addresses),
        about,
    ]
}

fn census(scenario: &Scenario) -> String {
    let nodes = |kind: NodeKind| scenario.nodes.iter().filter(|it| it.kind == kind).count();
    let wired = [
        count(scenario.host_count(), "host", "hosts"),
        count(nodes(NodeKind::Router), "router", "routers"),
        count(nodes(NodeKind::Switch), "switch", "switches"),
        count(scenario.links.len(), "link", "links"),
    ]
    .join(", ");
    let others = [
        (scenario.radios.len(), "radio", "radios"),
        (scenario.atm.links.len(), "ATM link", "ATM links"),
        (scenario.atm.circuits.len(), "circuit", "circuits"),
    ];
    let present = others.into_iter().filter(|it| it.0 > 0);
    present.fold(wired, |text, it| {
        format!("{text}, {}", count(it.0, it.1, it.2))
    })
}

fn words(items: impl IntoIterator<Item = impl ToString>) -> String {
    let words: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    words.join(" ")
}
