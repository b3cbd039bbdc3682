//! A toy in place of the guest kernel and its agent, which can also misbehave on demand.
//!
//! The test program is its own toy: started as `netlapse-kernel`, it never reaches `main`. A toy's
//! commands are steps joined by `;`, and `N * STEPS` repeats them.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_int};
use std::fs;

use netlapse_agent::{Command, Decoder, Order, Report, Status, encode};
use netlapse_guest::layout::{self, NEVER};
use netlapse_units::{Span, Stream};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::toy_channel::{ToyChannel, descriptor};

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn(c_int, *const *const c_char) = become_toy;

extern "C" fn become_toy(_: c_int, argv: *const *const c_char) {
    // SAFETY: glibc passes the program's arguments, and the engine gives a kernel two.
    let argument = |index| unsafe { CStr::from_ptr(*argv.add(index)) };
    if argument(0) == c"netlapse-kernel" {
        Toy::new(argument(1).to_str().unwrap().parse().unwrap()).run();
    }
}

struct Process {
    id: u32,
    stdout: u16,
    steps: Box<dyn Iterator<Item = String>>,
    wake: u64,
    receiving: bool,
}

struct Toy {
    channel: ToyChannel,
    now: u64,
    decoder: Decoder,
    processes: VecDeque<Process>,
    random: Stream,
    mac: [u8; 6],
    /// Of every frame received and its time. Frames sent carry it, so the digest shows any change.
    history: u64,
}

impl Toy {
    fn new(index: usize) -> Self {
        Self {
            channel: ToyChannel::open(index),
            now: 0,
            decoder: Decoder::default(),
            processes: VecDeque::new(),
            random: Stream::new(0, ""),
            mac: [0; 6],
            history: 0,
        }
    }

    fn run(&mut self) -> ! {
        loop {
            let timers = self.processes.iter().map(|process| process.wake);
            let timer = timers.min().unwrap_or(NEVER);
            self.now = timer.min(self.channel.inbox_due());
            if self.now >= self.channel.horizon() {
                self.channel.park(layout::STATUS_PARKED, self.now);
            } else if self.now == timer {
                let due = self.processes.iter().position(|it| it.wake == timer);
                let process = self.processes.remove(due.unwrap()).unwrap();
                self.resume(process);
            } else {
                self.receive();
            }
        }
    }

    fn emit(&mut self, kind: u16, port: u16, payload: &[u8]) {
        self.channel.emit(self.now, kind, port, payload);
    }

    fn report(&mut self, report: &Report) {
        for part in encode(report).unwrap() {
            self.emit(layout::MESSAGE, 0, &part);
        }
    }

    fn receive(&mut self) {
        let (kind, payload) = self.channel.take();
        if kind == layout::FRAME {
            self.history = xxh3_64_with_seed(&payload, self.history ^ self.now);
            for process in self.processes.iter_mut().filter(|it| it.receiving) {
                (process.wake, process.receiving) = (self.now, false);
            }
        } else if let Some(order) = self.decoder.push(&payload).unwrap() {
            self.obey(order);
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Prepare(_) => {
                self.channel.mark_ram();
                self.emit(layout::LOG, 0, b"booted\n");
                self.report(&Report::Prepared);
            }
            Order::Configure(host) => self.configure(&host),
            Order::Start(process) => self.start(&process),
            Order::Signal { id, signal } => {
                if let Some(index) = self.processes.iter().position(|it| it.id == id) {
                    self.processes.remove(index);
                    self.end(id, Status::Signal(signal));
                }
            }
            Order::Change(_) => unreachable!("these scenarios have no events"),
            Order::Reseed(_) => unreachable!("only a branch is reseeded"),
            Order::Handle(..) => unreachable!("only a driver runs commands"),
            Order::Relay(..) => unreachable!("these scenarios have no gateways"),
            _ => unreachable!("these scenarios have only plain processes"),
        }
    }

    fn configure(&mut self, host: &netlapse_agent::Host) {
        self.channel.check_clone();
        self.random = Stream::new(xxh3_64_with_seed(&host.identity.seed, 0), "toy");
        self.mac = host.interfaces.first().map_or([0; 6], |it| it.mac);
        self.emit(layout::LOG, 0, format!("{}\n", host.name).as_bytes());
        // The engine is to drop this.
        self.send(60);
        self.report(&match host.sysctl.first() {
            Some((name, _)) => Report::Failed {
                cause: format!("there is no sysctl {name}"),
                scenario_at_fault: true,
            },
            None => Report::Configured,
        });
    }

    fn start(&mut self, process: &netlapse_agent::Process) {
        let (id, stdout) = (process.id, process.stdout);
        let Command::Shell(script) = &process.command else {
            let cause = "no such program".to_owned();
            return self.report(&Report::NotStarted { id, cause });
        };
        let (times, script) = script.split_once(" * ").unwrap_or(("1", script));
        let steps: Vec<_> = script.split("; ").map(str::to_owned).collect();
        self.report(&Report::Started { id, pid: 100 + id });
        self.processes.push_back(Process {
            id,
            stdout,
            steps: Box::new(std::iter::repeat_n(steps, times.parse().unwrap()).flatten()),
            wake: self.now,
            receiving: false,
        });
    }

    fn end(&mut self, id: u32, status: Status) {
        self.report(&Report::Ended {
            id,
            status,
            out_of_memory: false,
        });
    }

    fn send(&mut self, size: usize) {
        let mut frame = [
            &[0xff; 6][..],
            &self.mac,
            &[0x88, 0xb5],
            &self.history.to_le_bytes(),
        ]
        .concat();
        frame.resize(size, 0);
        self.emit(layout::FRAME, 0, &frame);
    }

    fn resume(&mut self, mut process: Process) {
        while let Some(step) = process.steps.next() {
            let (verb, rest) = step.split_once(' ').unwrap_or((&step, ""));
            let span = || rest.parse::<Span>().unwrap().as_nanos();
            let delay = match verb {
                "exit" => return self.end(process.id, Status::Exit(rest.parse().unwrap())),
                "sleep" => span(),
                "doze" => self.random.below(span()),
                "work" => self.channel.count_busy(span()),
                "receive" | "idle" => NEVER,
                _ => {
                    self.act(&process, verb, rest);
                    continue;
                }
            };
            process.wake = self.now.saturating_add(delay);
            process.receiving = verb == "receive";
            return self.processes.push_back(process);
        }
        self.end(process.id, Status::Exit(0));
    }

    /// The steps that take no virtual time.
    fn act(&mut self, process: &Process, verb: &str, rest: &str) {
        let (stdout, number) = (process.stdout, || rest.parse::<usize>().unwrap());
        match verb {
            "echo" => self.emit(layout::OUTPUT, stdout, format!("{rest}\n").as_bytes()),
            "warn" => self.emit(layout::OUTPUT, stdout + 1, rest.as_bytes()),
            "fill" => self.emit(layout::OUTPUT, stdout, &vec![b'.'; number()]),
            "send" => self.send(number()),
            "burst" => self.emit(layout::BURST, 0, &[7; layout::BURST_SIZE]),
            "cut" => {
                let session = (100 + process.id).to_le_bytes();
                self.emit(
                    layout::CUT,
                    0,
                    &[&session[..], &[0; 4], b"spin", &[0; 12]].concat(),
                );
            }
            "replay" => {
                let log = self
                    .channel
                    .is_replaying()
                    .then(|| fs::read(descriptor(layout::FD_REPLAY)));
                self.emit(
                    layout::OUTPUT,
                    stdout,
                    &log.map_or(Vec::new(), Result::unwrap),
                );
            }
            "touch" => fs::write(descriptor(layout::FD_OUT).join(rest), "").unwrap(),
            "part" => self.emit(layout::PARTED, 0, rest.as_bytes()),
            "scribble" => self.emit(99, 0, b""),
            "panic" => {
                self.emit(layout::FATAL, 0, rest.as_bytes());
                self.channel.park(layout::STATUS_DEAD, NEVER);
            }
            // SAFETY: raise touches no memory.
            "crash" => drop(unsafe { libc::raise(libc::SIGKILL) }),
            "vanish" => std::process::exit(0),
            "hang" => {
                let out = descriptor(layout::FD_OUT);
                std::os::unix::fs::symlink(std::process::id().to_string(), out.join("pid"))
                    .unwrap();
                loop {
                    std::thread::park();
                }
            }
            _ => panic!("unknown step {verb}"),
        }
    }
}
