//! Writes a wire's frames. The real kernel takes each frame through its whole stack within the
//! write, so a burst goes to a thread of its own, while a lone frame is spared the wait for that.

use std::io;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use crate::Tally;
use crate::wire::Wire;

/// So many frames are a burst.
const BURST: usize = 4;

/// The most bursts that wait. Beyond these the run waits too.
const BACKLOG: usize = 16;

type Burst = Vec<Vec<u8>>;

pub struct Writer {
    shared: Arc<Shared>,
    /// Those since the last flush.
    pub frames: Vec<Vec<u8>>,
    buffer: Vec<u8>,
    thread: Option<(SyncSender<Burst>, JoinHandle<()>)>,
}

struct Shared {
    wire: Wire,
    /// The bursts that the thread has yet to finish. No frame may pass them.
    waiting: AtomicUsize,
    bytes: AtomicU64,
    dropped: AtomicU64,
}

impl Shared {
    fn write(&self, mut frames: &[Vec<u8>], buffer: &mut Vec<u8>) {
        while !frames.is_empty() {
            let (count, is_taken) = self.wire.write(frames, buffer);
            let done;
            (done, frames) = frames.split_at(count);
            match is_taken {
                true => {
                    (self.bytes).fetch_add(done.iter().map(|it| it.len() as u64).sum(), Relaxed)
                }
                false => self.dropped.fetch_add(count as u64, Relaxed),
            };
        }
    }
}

impl Writer {
    /// The calling thread must not be pinned.
    pub fn new(wire: Wire) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            wire,
            waiting: AtomicUsize::new(0),
            bytes: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
        });
        let (own, (sender, bursts)) = (shared.clone(), mpsc::sync_channel::<Burst>(BACKLOG));
        let thread = thread::Builder::new()
            .name("gateway".to_owned())
            .spawn(move || {
                let mut buffer = Vec::new();
                for burst in bursts {
                    own.write(&burst, &mut buffer);
                    own.waiting.fetch_sub(1, Release);
                }
            })?;
        Ok(Self {
            shared,
            frames: Vec::new(),
            buffer: Vec::new(),
            thread: Some((sender, thread)),
        })
    }

    pub fn wire(&self) -> &Wire {
        &self.shared.wire
    }

    pub fn flush(&mut self) {
        let is_lone = self.frames.len() < BURST && self.shared.waiting.load(Acquire) == 0;
        match &self.thread {
            Some((sender, _)) if !is_lone && !self.frames.is_empty() => {
                self.shared.waiting.fetch_add(1, Relaxed);
                sender
                    .send(take(&mut self.frames))
                    .expect("the thread lives");
            }
            _ => {
                self.shared.write(&self.frames, &mut self.buffer);
                self.frames.clear();
            }
        }
    }

    /// Waits until all is written, and adds that to the tally.
    pub fn finish(&mut self, tally: &mut Tally) {
        self.flush();
        self.stop();
        tally.bytes_out += self.shared.bytes.swap(0, Relaxed);
        tally.dropped += self.shared.dropped.swap(0, Relaxed);
    }

    fn stop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            // A panic there has been printed.
            let _ = thread.join();
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop();
    }
}
