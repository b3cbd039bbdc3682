//! Boots a template for each kind of machine, clones the hosts, and brings them to time zero.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use netlapse_agent::{Decoder, Order, Report};
use netlapse_guest::layout::CAN_CATALOG;
use netlapse_guest::{Body, Corrupt, Image, Launch, Ram, Record};
use netlapse_inputs::View;
use netlapse_outcome::Ending;
use netlapse_scenario::NodeId;

use super::fault::Fault;
use super::parts::Sim;
use crate::control::{Control, Phase};
use crate::epoch::EPOCH;
use crate::kinds::{Kind, is_measured, kind, machines};
use crate::orders;
use crate::sink::HostFile;

/// The channel times at which a template is prepared, and at which it is cloned.
const PREPARE_AT: u64 = 1_000_000_000;
pub const CLONE_AT: u64 = 2_000_000_000;

/// How many hosts set themselves up between two reports of progress.
const BATCH: usize = 256;

/// What a template has said.
#[derive(Default)]
struct Template {
    decoder: Decoder,
    prepared: bool,
    log: Vec<u8>,
    free: Vec<Range<u64>>,
}

impl Template {
    fn enter(&mut self, record: Record<'_>) -> Result<(), Fault> {
        let early = Corrupt("it acted as a host before it was one");
        match record.body {
            Body::Log(text) => self.log.extend_from_slice(text),
            Body::Fatal(text) => return Err(Fault::fatal(text)),
            Body::Free(spans) => self.free.extend(spans.ranges()),
            Body::Used(_) => {}
            Body::Message(bytes) => match self.decoder.push(bytes)? {
                None => {}
                Some(Report::Prepared) => self.prepared = true,
                Some(Report::Failed {
                    cause,
                    scenario_at_fault,
                }) => {
                    return Err(Fault::new(cause).blaming_scenario(scenario_at_fault));
                }
                Some(_) => return Err(early.into()),
            },
            _ => return Err(early.into()),
        }
        Ok(())
    }
}

impl Sim<'_> {
    /// Takes over the calling thread as the coordinator, and brings the hosts to time zero.
    pub fn start(&mut self, control: &Control) -> Result<(), Ending> {
        let hosts = self.hosts_on();
        self.fleet.crew.assemble(hosts.len());
        self.make_images(true)?;
        control.enter(Phase::Starting);
        self.launch_clones(&hosts)?;
        if self.scenario.events.is_empty() && !self.is_open_ended {
            self.fleet.images.clear();
        }
        for batch in hosts.chunks(BATCH) {
            self.set_up(batch)?;
            control.count_started(batch.len());
        }
        self.reckon(&hosts);
        Ok(())
    }

    pub(super) fn launch_clones(&mut self, hosts: &[NodeId]) -> io::Result<()> {
        let mut launches = Vec::new();
        for &host in hosts {
            let image = self.fleet.images[&kind(self.settings(host))].clone();
            match self.fleet.marked.contains_key(&host) {
                true => self.fleet.reload(host, image.pages()?)?,
                false => launches.push(self.launch_of(host, Ram::CopyOf(image))),
            }
        }
        self.fleet.launch(launches)
    }

    pub(super) fn launch_of(&self, index: NodeId, ram: Ram) -> Launch {
        let (node, host) = (&self.scenario.nodes[index], self.settings(index));
        Launch {
            index,
            kernel: host.kernel,
            ram,
            out: self.folders.out(&node.name),
            replay: (self.folders.recording(&node.name)).filter(|_| is_measured(host)),
            disk: self.fleet.disks.get(&index).cloned(),
            keep_ram: self.is_open_ended,
        }
    }

    /// A resumed run has no images until a host boots. Its templates turn out as the first did.
    pub(super) fn make_images_again(&mut self) -> Result<(), Ending> {
        match self.fleet.images.is_empty() {
            true => self.make_images(false),
            false => Ok(()),
        }
    }

    fn make_images(&mut self, with_logs: bool) -> Result<(), Ending> {
        let machines = machines(self.scenario);
        let mut templates: Vec<_> = machines.keys().map(|_| Template::default()).collect();
        let booted = self.boot(&machines, &mut templates);
        // A host's log begins with its template's, which matters most when that failed.
        let by_machine: BTreeMap<_, _> = machines.keys().zip(&templates).collect();
        for (id, _, host) in
            (self.scenario.hosts()).filter(|it| with_logs && self.share.holds(it.0))
        {
            let log = &by_machine[&kind(host)].log;
            self.sink.append(id, HostFile::Log, log)?;
        }
        booted?;

        let guests = self.scenario.host_count()..;
        for ((kind, template), guest) in machines.keys().zip(templates).zip(guests) {
            if !template.prepared {
                return Err(self
                    .fleet
                    .blame(guest, Fault::new("its agent did not start")));
            }
            let image = self.fleet.image(guest, template.free)?;
            self.fleet.images.insert(kind.clone(), Arc::new(image));
            self.fleet.kill_one(guest);
        }
        Ok(())
    }

    fn boot(
        &mut self,
        machines: &BTreeMap<Kind, NodeId>,
        templates: &mut [Template],
    ) -> Result<(), Ending> {
        let first = self.scenario.host_count();
        let guests: Vec<_> = (first..first + machines.len()).collect();
        let folder = |host: NodeId| self.folders.out(&self.scenario.nodes[host].name);
        let launches = machines
            .iter()
            .zip(&guests)
            .map(|((kind, &host), &index)| Launch {
                index,
                kernel: kind.kernel,
                ram: Ram::CopyOf(Arc::new(Image::blank(kind.machine.memory()))),
                out: folder(host),
                replay: None,
                disk: None,
                keep_ram: true,
            });
        self.fleet.launch(launches.collect())?;
        let mut enter = |guest: usize, record: Record<'_>| templates[guest - first].enter(record);
        for &guest in &guests {
            self.fleet.channels[guest].open(PREPARE_AT);
        }
        self.fleet.take_turns(&guests, &mut enter)?;
        let is_earlier = |&it: &usize| self.fleet.channels[it].capabilities() & CAN_CATALOG == 0;
        if guests.iter().any(is_earlier) {
            self.view = View::default();
        }
        for (kind, &guest) in machines.keys().zip(&guests) {
            let prepare = orders::prepare(self.scenario, self.plan, &self.view, &kind.root);
            self.fleet.order(guest, PREPARE_AT, &prepare)?;
            self.fleet.channels[guest].open(CLONE_AT);
        }
        self.fleet.take_turns(&guests, &mut enter)?;
        for &guest in &guests {
            self.fleet.channels[guest].open_survey();
        }
        self.fleet.take_turns(&guests, &mut enter)
    }

    fn set_up(&mut self, hosts: &[NodeId]) -> Result<(), Ending> {
        for &id in hosts {
            let configure =
                orders::configure(self.scenario, self.plan, &self.view, id, self.settings(id));
            self.order_set_up(id, CLONE_AT, &configure)?;
            self.fleet.channels[id].open(EPOCH);
        }
        self.take_turns(hosts)?;
        hosts.iter().try_for_each(|&id| self.check_set_up(id))
    }

    pub(super) fn order_set_up(
        &mut self,
        id: NodeId,
        at: u64,
        configure: &Order,
    ) -> Result<(), Ending> {
        if let Some(first) =
            orders::provide(self.scenario, self.plan, &self.view, id, self.settings(id))
        {
            self.fleet.order(id, at, &first)?;
        }
        self.fleet.order(id, at, configure)?;
        let has_sdks = self.scenario.hears_assertions && self.scenario.volume_host != Some(id);
        let sdks = has_sdks.then(|| Order::HostSdks(netlapse_voidstar::LIBRARY.into()));
        let harm = self.lasting_harm(id).into_iter().map(Order::Harm);
        (sdks.into_iter().chain(harm)).try_for_each(|it| self.fleet.order(id, at, &it))
    }

    pub(super) fn check_set_up(&mut self, id: NodeId) -> Result<(), Ending> {
        let state = &mut self.state.hosts[id];
        if !state.configured {
            let fault = Fault::new("its agent had not set it up by time zero");
            return Err(self.fleet.blame(id, fault));
        }
        state.busy_before = self.fleet.channels[id].busy().collect();
        Ok(())
    }
}
