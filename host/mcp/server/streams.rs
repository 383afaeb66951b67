//! From blocking streams of any kind to the SDK's. A host may give pipes, sockets or files.

use std::io::{self, ErrorKind, Read, Write};
use std::thread;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::oneshot;

const BUFFER_BYTES: usize = 64 << 10;

/// The transport, and a channel that closes once it has been dropped and its output written.
pub fn bridge(
    mut input: impl Read + Send + 'static,
    mut output: impl Write + Send + 'static,
) -> io::Result<((DuplexStream, DuplexStream), oneshot::Receiver<()>)> {
    let (incoming, mut feed) = tokio::io::duplex(BUFFER_BYTES);
    let (outgoing, mut drain) = tokio::io::duplex(BUFFER_BYTES);
    thread::Builder::new().spawn(move || -> io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            match input.read(&mut buffer) {
                // The last message may lack its line ending.
                Ok(0) => return pollster::block_on(feed.write_all(b"\n")),
                Ok(length) => pollster::block_on(feed.write_all(&buffer[..length]))?,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
    })?;
    let (writing, written) = oneshot::channel::<()>();
    thread::Builder::new().spawn(move || -> io::Result<()> {
        let (_writing, mut buffer) = (writing, vec![0; BUFFER_BYTES]);
        while let length @ 1.. = pollster::block_on(drain.read(&mut buffer))? {
            output.write_all(&buffer[..length])?;
            output.flush()?;
        }
        Ok(())
    })?;
    Ok(((incoming, outgoing), written))
}
