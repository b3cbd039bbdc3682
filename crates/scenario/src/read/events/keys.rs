//! The keys of an event.

use super::changes::SET;
use super::faults::{BLOCK, CORRUPT, DISK_SET};
use crate::keys::keys;

keys! {
    pub const EVENT = "an event" {
        /// When it happens. With `when`, earlier lines do not count.
        at: time,
        /// The line of output that sets it off.
        when: WHEN,
        /// From that line to the event. Default: 1ms.
        delay: time,
        /// How long it lasts.
        for: time,
        /// The links that `set` changes.
        link: (text),
        /// New settings for `link` or `disk`.
        set: SET | DISK_SET,
        /// Links that lose their carrier.
        down: (text),
        /// Links that get it back.
        up: (text),
        /// Two or more sides, each of hosts, that cannot reach each other.
        partition: [(text)],
        /// Stops IP packets one way.
        block: BLOCK,
        /// Delivers what `block` stopped when it ends. Default: false.
        hold: bool,
        /// Ends every partition and block.
        heal: "all",
        /// Hosts whose power is cut.
        crash: (text),
        /// Crashed hosts to start again.
        boot: (text),
        /// Processes to signal, as `host.process` or `group.process`.
        kill: (text),
        /// What `kill` sends. Default: SIGKILL.
        signal: text,
        /// How long after `crash` or `kill` the host or the process starts again.
        restart: time,
        /// Hosts to freeze.
        pause: (text),
        /// Hosts whose clocks `step` and `drift` change.
        clock: (text),
        /// Moves the calendar; may be negative.
        step: time,
        /// Makes the clock run too fast, as in 50ppm; may be negative.
        drift: text,
        /// Hosts whose disks `set` or `corrupt` harms.
        disk: (text),
        /// Flips bits in files.
        corrupt: CORRUPT,
        /// Hosts whose threads get another `schedule`.
        threads: (text),
        /// That schedule.
        schedule: "steady" | "random",
        /// A new seed for all that is drawn from now on.
        reseed: integer,
        /// Hosts that run `cmd`, which must exit with 0.
        exec: (text),
        /// A string for `/bin/sh -c`, or a list as argv.
        cmd: command,
        /// Hosts on which the commands of `exec` are killed.
        cancel: (text),
        /// The run lasts exactly to here. At a `deadline`, what has not ended has failed.
        end: "stop" | "deadline",
    }

    pub(super) const WHEN = "`when`" {
        /// Those to watch, as `host.process` or `group.process`.
        process: (text) => required,
        /// A regular expression that a line of theirs matches.
        output: text => required,
    }

    pub(super) const EVENT_FILE = "a file of events" {
        /// Faults and changes at given times.
        events: (EVENT) => required,
    }
}
