//! Where a child's output goes.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::supervise::Event;

/// Half of what is kept of each stream: a compiler's first error and a test's last words.
const KEPT_AT_EACH_END: usize = 8 << 20;

/// How a child's standard streams are connected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Streams {
    /// No input; each output is captured.
    Captured,
    /// No input; both outputs are captured as `stdout`, in the order written.
    Merged,
    /// The child reads our input, and its output appears in ours as it comes.
    Shared,
}

/// One output of a child: at most 16 MiB, from its start and its end.
#[derive(Clone, Debug, Default)]
pub struct Captured {
    /// What may be shown: the values of a manifest's `env` are left out.
    pub text: String,
    /// Bytes left out of the middle.
    pub dropped: u64,
    /// The text as it came, if that differs.
    verbatim: Option<String>,
}

impl Captured {
    pub fn whole(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    /// What the child printed, to be parsed and never shown.
    pub fn verbatim(&self) -> &str {
        self.verbatim.as_ref().unwrap_or(&self.text)
    }

    pub(super) fn hide_secrets(&mut self) {
        let hidden = super::secrets::hide(&self.text);
        if hidden != self.text {
            self.verbatim.get_or_insert(std::mem::replace(&mut self.text, hidden));
        }
    }
}

#[derive(Default)]
struct Ends {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Ends {
    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_AT_EACH_END - self.head.len()));
        self.head.extend(head);
        self.tail.drain(..(self.tail.len() + tail.len()).saturating_sub(KEPT_AT_EACH_END));
        self.tail.extend(tail);
    }

    fn into_captured(self) -> Captured {
        let Self { head: mut bytes, tail, total } = self;
        let dropped = total - (bytes.len() + tail.len()) as u64;
        if dropped > 0 {
            bytes.extend(format!("\n[{dropped} bytes left out]\n").bytes());
        }
        bytes.extend(tail);
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        Captured { text, dropped, verbatim: None }
    }
}

/// One output while it is being read.
#[derive(Clone, Default)]
struct Stream(Arc<Mutex<Ends>>);

impl Stream {
    fn ends(&self) -> MutexGuard<'_, Ends> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads to the end, into `relay` or else into memory.
    fn drain(&self, mut pipe: PipeReader, mut relay: Option<Relay>) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let bytes = match pipe.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => &buffer[..count],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            if let Some(relay) = &mut relay {
                relay.write_all(bytes).and_then(|()| relay.flush())?;
            }
            let mut ends = self.ends();
            ends.total += bytes.len() as u64;
            if relay.is_none() {
                ends.push(bytes);
            }
        }
    }
}

type Relay = Box<dyn Write + Send>;

/// Both outputs of a running child.
#[derive(Default)]
pub(super) struct Outputs {
    stdout: Stream,
    stderr: Stream,
    /// How many pipes were opened. Each sends one [`Event::OutputClosed`].
    pub pipes: usize,
}

impl Outputs {
    pub fn connect(
        command: &mut Command,
        streams: Streams,
        events: &Sender<Event>,
    ) -> io::Result<Self> {
        let shared = streams == Streams::Shared;
        let mut outputs = Self::default();
        let mut pipe = |stream: &Stream, relay: Relay| {
            let (reader, writer) = io::pipe()?;
            let (stream, events) = (stream.clone(), events.clone());
            std::thread::Builder::new().spawn(move || {
                let drained = stream.drain(reader, shared.then_some(relay));
                events.send(Event::OutputClosed(drained)).ok();
            })?;
            outputs.pipes += 1;
            io::Result::Ok(writer)
        };
        command.stdin(if shared { Stdio::inherit() } else { Stdio::null() });
        // A terminal is handed over as it is, for colours and prompts. Anything else goes through a
        // pipe, which shows whether a process left behind has let go of the output.
        let mut stderr = None;
        if !(shared && io::stdout().is_terminal()) {
            let stdout = pipe(&outputs.stdout, Box::new(io::stdout()))?;
            // Two pipes into one file would shuffle the lines.
            if streams == Streams::Merged || shared && super::os::outputs_are_one_file() {
                stderr = Some(stdout.try_clone()?);
            }
            command.stdout(stdout);
        }
        if let Some(stderr) = stderr {
            command.stderr(stderr);
        } else if !(shared && io::stderr().is_terminal()) {
            command.stderr(pipe(&outputs.stderr, Box::new(io::stderr()))?);
        }
        Ok(outputs)
    }

    pub fn bytes_so_far(&self) -> u64 {
        self.stdout.ends().total + self.stderr.ends().total
    }

    /// Standard output and standard error as read so far.
    pub fn take(&self) -> [Captured; 2] {
        [&self.stdout, &self.stderr]
            .map(|stream| std::mem::take(&mut *stream.ends()).into_captured())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capture(bytes: &[u8]) -> Captured {
        let mut ends = Ends { total: bytes.len() as u64, ..Ends::default() };
        bytes.chunks(60_001).for_each(|chunk| ends.push(chunk));
        ends.into_captured()
    }

    #[test]
    fn output_is_whole_up_to_the_limit_and_loses_its_middle_past_it() {
        let filler = "x".repeat(2 * KEPT_AT_EACH_END - "firstlast".len());
        let full = format!("first{filler}last");
        assert!(capture(full.as_bytes()).text == full);

        let cut = capture(format!("first{filler}123last").as_bytes());
        assert_eq!(cut.dropped, 3);
        assert!(cut.text.starts_with("firstx") && cut.text.ends_with("x123last"));
        assert!(cut.text.contains("[3 bytes left out]"));
    }
}
