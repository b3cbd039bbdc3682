//! The socket in a run's output folder, at which `netlapse memory` asks. One connection is one query.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use netlapse_content::live::{Answer, Query};
use netlapse_outcome::Ending;
use netlapse_units::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::crew::no_thread;
use crate::error::Error;

pub const SOCKET: &str = ".memory";

/// For a client that stalls, since the next waits behind it.
const PATIENCE: Duration = Duration::from_secs(5);

/// Enough to name every host.
const LONGEST_QUERY: u64 = 64 << 20;

/// With the instant that it is about.
pub type Reply = (Time, Answer);

/// It closes when it is dropped.
pub struct Desk(Option<Arc<File>>);

/// A socket's path may have only 107 bytes.
fn short_path(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into()
}

impl Desk {
    /// `answer` runs on a thread of its own, and gives `None` if the run has ended.
    pub fn open(
        out: &Path,
        answer: impl Fn(Query) -> Option<Reply> + Send + 'static,
    ) -> Result<Self, Ending> {
        let listen = || {
            let folder = Arc::new(File::open(out)?);
            io::Result::Ok((UnixListener::bind(short_path(&folder))?, folder))
        };
        let (listener, folder) = listen().map_err(|error| {
            let path = out.join(SOCKET);
            Ending::Failed(format!("cannot listen at {}: {error}", path.display()))
        })?;
        let is_open = Arc::downgrade(&folder);
        let serve = move || {
            let clients = listener.incoming().map_while(Result::ok);
            for client in clients.take_while(|_| is_open.strong_count() > 0) {
                // Only that client is the worse for a failure.
                let _ = attend(&client, &answer);
            }
        };
        let builder = thread::Builder::new().name("desk".to_owned());
        builder.spawn(serve).map_err(no_thread)?;
        Ok(Self(Some(folder)))
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        // The last client ends the thread. What cannot be removed is only clutter.
        if let Some(folder) = self.0.take().and_then(Arc::into_inner) {
            let _ = UnixStream::connect(short_path(&folder));
            let _ = fs::remove_file(short_path(&folder));
        }
    }
}

fn attend(client: &UnixStream, answer: impl Fn(Query) -> Option<Reply>) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let query = receive(client.take(LONGEST_QUERY))?;
    query
        .and_then(answer)
        .map_or(Ok(()), |it| send(client, &it))
}

fn send(mut stream: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    stream.write_all(&postcard::to_stdvec(value).map_err(io::Error::other)?)?;
    stream.shutdown(Shutdown::Write)
}

/// `None` if the other end has nothing to say.
fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<Option<T>> {
    let mut bytes = Vec::new();
    if stream.read_to_end(&mut bytes)? == 0 {
        return Ok(None);
    }
    let value = postcard::from_bytes(&bytes);
    value.map(Some).map_err(io::Error::other)
}

/// Asks the run that writes to `out`. `None` if no run there watches its memory, or no longer.
pub fn ask_about_memory(out: &Path, query: &Query) -> Result<Option<Reply>, Error> {
    let ask = || {
        let stream = UnixStream::connect(short_path(&File::open(out)?))?;
        send(&stream, query).and_then(|()| receive(&stream))
    };
    ask().or_else(|error| match error.kind() {
        ErrorKind::NotFound
        | ErrorKind::NotADirectory
        | ErrorKind::ConnectionRefused
        | ErrorKind::ConnectionReset
        | ErrorKind::BrokenPipe => Ok(None),
        _ => Err(Error::Machine(format!(
            "cannot ask the run in {}: {error}",
            out.display()
        ))),
    })
}
