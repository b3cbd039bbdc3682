//! A pseudo-terminal, and whether the program on it is at a prompt.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use netlapse_agent::Window;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{
    InputModes, OptionalActions, Winsize, tcgetattr, tcgetpgrp, tcsetattr, tcsetwinsize,
};

use crate::foreground::waits_for_key;

/// Ctrl-D.
pub const END_OF_FILE: u8 = 4;

/// A prompt follows input or output closely, so looks start often and grow rare.
const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Terminal {
    master: OwnedFd,
    slave: OwnedFd,
    /// When to look for a prompt, and the pause before then. `None` at the prompt.
    next_look: Option<(Instant, Duration)>,
}

impl Terminal {
    pub fn open(window: Window) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let slave = ioctl_tiocgptpeer(&master, flags)?;
        let mut modes = tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let mut terminal = Self {
            master,
            slave,
            next_look: None,
        };
        terminal.resize(window);
        Ok(terminal)
    }

    pub fn master(&self) -> io::Result<OwnedFd> {
        self.master.try_clone()
    }

    pub fn slave(&self) -> BorrowedFd<'_> {
        self.slave.as_fd()
    }

    pub fn resize(&mut self, window: Window) {
        let size = Winsize {
            ws_row: window.rows,
            ws_col: window.columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // It fails only on a terminal that has been hung up.
        let _ = tcsetwinsize(&self.master, size);
        self.stir();
    }

    /// Takes note that something has happened on it.
    pub fn stir(&mut self) {
        self.look_after(FIRST_PAUSE);
    }

    fn look_after(&mut self, pause: Duration) {
        self.next_look = Some((Instant::now() + pause, pause));
    }

    pub fn until_next_look(&self) -> Option<Duration> {
        let (due, _) = self.next_look?;
        Some(due.saturating_duration_since(Instant::now()))
    }

    /// Whether the foreground has newly come to wait for a key.
    pub fn look(&mut self) -> bool {
        let Some((_, pause)) = self.next_look.filter(|(due, _)| *due <= Instant::now()) else {
            return false;
        };
        // In this order, as polling hands the reader any input that is still on its way.
        let waits = || tcgetpgrp(&self.master).is_ok_and(waits_for_key);
        if is_drained(&self.slave) && waits() && is_drained(&self.master) {
            self.next_look = None;
            return true;
        }
        self.look_after((2 * pause).min(LONGEST_PAUSE));
        false
    }
}

fn is_drained(fd: &OwnedFd) -> bool {
    poll(
        &mut [PollFd::new(fd, PollFlags::IN)],
        Some(&Timespec::default()),
    ) == Ok(0)
}
