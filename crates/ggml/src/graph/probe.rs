//! The child that holds the user's llama.cpp. `build/probe.cpp` is the other end.

use std::fmt;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
#[cfg(target_os = "linux")]
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

use anyhow::{Context, Error, Result, bail, ensure};
use indexmap::IndexSet;

use super::fragment::{Data, Fragment, Memory, Op, Tensor};
use super::script::{Entry, Setting, Traits};
use crate::findings::{Overrun, Place};
use crate::{Device, DeviceKind, Devices};

const GREETING: &[u8] = b"ulpgate probe 2\n";

/// Unless the user has set them. Idle threads would spin on the cores that the twins need, and a
/// debugger's backtrace would push ggml's own message out of the report.
const ENVIRONMENT: [(&str, &str); 3] =
    [("OMP_WAIT_POLICY", "passive"), ("KMP_BLOCKTIME", "0"), ("GGML_NO_BACKTRACE", "1")];

enum Request {
    Load = 1,
    Tokenize,
    Open,
    Decode,
    Forget,
    Shift,
    Replay,
    Read,
    Write,
    Resume,
    Files,
}

pub enum Event {
    /// The scheduler asks whether to stop after this node. It waits for [`Probe::resume`].
    Next(Box<Next>),
    /// It has stopped, and waits likewise.
    Computed,
    /// How many graphs the batch took, and its rows of logits or embeddings.
    Decoded(u64, Vec<Vec<f32>>),
}

pub struct Next {
    pub place: Place,
    pub device: String,
    /// Whether it is empty, or on a branch that is not taken.
    pub is_idle: bool,
    pub op: Op,
    pub result: Live,
    pub sources: Vec<Option<Live>>,
}

/// A tensor in the probe's memory.
pub struct Live {
    pub address: i64,
    pub tensor: Tensor,
    pub owner: Option<Box<Live>>,
}

impl Live {
    /// The tensor whose memory it is in.
    pub fn home(&self) -> &Self {
        self.owner.as_deref().unwrap_or(self)
    }
}

/// What some nodes left when they were computed outside their model.
pub struct Replayed {
    pub memory: Memory,
    /// Each with the tensor beside which it wrote.
    pub overruns: Vec<(usize, Overrun)>,
}

/// The probe ended before it was told to.
#[derive(Debug)]
pub struct Ended(pub ExitStatus);

impl fmt::Display for Ended {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "llama.cpp stopped ({})", self.0)
    }
}

impl std::error::Error for Ended {}

pub struct Probe {
    child: Child,
    requests: BufWriter<ChildStdin>,
    answers: BufReader<ChildStdout>,
    pub devices: Devices,
    /// ggml's names, in the order of their numbers.
    pub ops: Vec<String>,
    most_sources: i64,
    /// For nodes that are computed outside their model.
    pub threads: usize,
}

impl Probe {
    pub fn start(program: &Path, backends_in: Option<&Path>) -> Result<Self> {
        let mut command = Command::new(program);
        for (name, value) in ENVIRONMENT {
            command.env(name, std::env::var_os(name).unwrap_or(value.into()));
        }
        command.args(backends_in).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        let requests = BufWriter::new(child.stdin.take().expect("it is piped"));
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        // With the usual 64 KiB, the two programs would take turns thousands of times a tensor.
        #[cfg(target_os = "linux")]
        for pipe in [requests.get_ref().as_fd(), answers.get_ref().as_fd()] {
            _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
        }
        let (devices, ops) = Default::default();
        let mut probe =
            Self { child, requests, answers, devices, ops, most_sources: 0, threads: 1 };
        // A library may print as it loads.
        let mut line = Vec::new();
        while line != GREETING {
            line.clear();
            if probe.answers.read_until(b'\n', &mut line)? == 0 {
                return Err(probe.ended());
            }
        }
        probe.devices.version = probe.text()?;
        probe.most_sources = probe.number()?;
        probe.ops = (0..probe.number()?).map(|_| probe.text()).collect::<Result<_>>()?;
        for _ in 0..probe.number()? {
            let (name, description) = (probe.text()?, probe.text()?.trim().into());
            let (backend, libraries) = (probe.text()?, Vec::new());
            let kind = match (probe.flag()?, probe.flag()?) {
                (true, _) => DeviceKind::Cpu,
                (_, true) => DeviceKind::Accelerator,
                _ => DeviceKind::Gpu,
            };
            probe.devices.devices.push(Device { name, description, backend, kind, libraries });
        }
        Ok(probe)
    }

    pub fn device(&self, name: &str) -> Result<&Device> {
        let found = self.devices.devices.iter().find(|device| device.name == name);
        found.with_context(|| format!("this ggml has no device {name}"))
    }

    /// The devices, each with the libraries that were loaded for it.
    pub fn list(&mut self) -> Result<Devices> {
        let mut listed = self.devices.clone();
        for device in &mut listed.devices {
            self.put(&[Request::Files as i64])?;
            self.put_bytes(device.name.as_bytes())?;
            for file in [self.text()?, self.text()?, self.text()?] {
                let file = dunce::canonicalize(file).ok();
                device.libraries.extend(file.map(|file| file.to_string_lossy().into()));
            }
        }
        Ok(listed)
    }

    /// In place of the model before. What only a context shows is left for [`Self::open`].
    pub fn load(
        &mut self,
        model: &Path,
        device: &str,
        (layers_on_device, are_experts_on_cpu): (usize, bool),
    ) -> Result<Traits> {
        self.put(&[Request::Load as i64])?;
        self.put_bytes(model.as_os_str().as_encoded_bytes())?;
        self.put_bytes(device.as_bytes())?;
        self.put(&[layers_on_device as i64, are_experts_on_cpu.into()])?;
        Ok(Traits {
            architecture: self.text()?,
            vocabulary: self.number()? as usize,
            has_tokenizer: self.flag()?,
            trained_context: self.number()? as usize,
            is_causal: self.flag()?,
            decoder_start: self.flag()?.then_some(self.number()?.max(0) as i32),
            ..Traits::default()
        })
    }

    pub fn tokenize(&mut self, text: &str) -> Result<Vec<i32>> {
        self.put(&[Request::Tokenize as i64])?;
        self.put_bytes(text.as_bytes())?;
        Ok(bytemuck::pod_collect_to_vec(&self.bytes()?))
    }

    /// Starts a new context. False if llama.cpp will not make such a one.
    pub fn open(&mut self, setting: &Setting, traits: &mut Traits) -> Result<bool> {
        let Setting { room, ubatch, sequences, unified, flash, keys, values, threads, .. } =
            *setting;
        self.put(&[Request::Open as i64, room as i64, ubatch as i64, sequences as i64])?;
        self.put(&[unified.into(), flash.into(), keys.id().into(), values.id().into()])?;
        self.put(&[threads as i64])?;
        self.put_bytes(setting.lora.as_ref().map_or(&[], |at| at.as_os_str().as_encoded_bytes()))?;
        self.threads = threads;
        let is_open = self.flag()?;
        if is_open {
            (traits.gives_embeddings, traits.has_memory) = (self.flag()?, self.flag()?);
            (traits.can_shift, traits.are_whole) = (self.flag()?, true);
        }
        Ok(is_open)
    }

    /// Events follow, up to [`Event::Decoded`].
    pub fn decode(&mut self, entries: &[Entry], encodes: bool, is_watched: bool) -> Result<()> {
        self.put(&[Request::Decode as i64, is_watched.into(), encodes.into()])?;
        self.put_bytes(bytemuck::cast_slice(entries))
    }

    /// Drops the tokens from `position` on. False if it had to drop all.
    pub fn forget(&mut self, position: usize) -> Result<bool> {
        self.put(&[Request::Forget as i64, position as i64])?;
        self.flag()
    }

    pub fn shift(&mut self, sequence: usize, by: i32) -> Result<()> {
        self.put(&[Request::Shift as i64, sequence as i64, by.into()])
    }

    pub fn event(&mut self) -> Result<Event> {
        Ok(match self.number()? {
            1 => Event::Next(Box::new(self.next()?)),
            2 => Event::Computed,
            3 => {
                let (graphs, mut rows) = (self.number()? as u64, Vec::new());
                while let row @ [_, ..] = &self.bytes()?[..] {
                    rows.push(bytemuck::pod_collect_to_vec(row));
                }
                Event::Decoded(graphs, rows)
            }
            _ => bail!("the probe and this engine are of different versions"),
        })
    }

    pub fn resume(&mut self, stop_after: bool) -> Result<()> {
        self.put(&[Request::Resume as i64, stop_after.into()])
    }

    pub fn read(&mut self, address: i64) -> Result<Data> {
        self.put(&[Request::Read as i64, address])?;
        Ok(self.bytes()?.into())
    }

    pub fn write(&mut self, address: i64, bytes: &[u8]) -> Result<()> {
        self.put(&[Request::Write as i64, address])?;
        self.put_bytes(bytes)
    }

    /// `None` if the device lacks one of the ops. Only nodes that go `together` can be fused.
    pub fn replay(
        &mut self,
        nodes: &Fragment,
        device: &str,
        together: bool,
    ) -> Result<Option<Replayed>> {
        self.put(&[Request::Replay as i64])?;
        self.put_bytes(device.as_bytes())?;
        self.put(&[self.threads as i64, together.into(), nodes.tensors.len() as i64])?;
        nodes.tensors.iter().try_for_each(|tensor| self.put_tensor(tensor))?;
        for tensor in &nodes.tensors {
            let data = if tensor.in_model.is_some() { &Data::default() } else { &tensor.data };
            self.put_bytes(&data.whole()?)?;
        }
        let written: IndexSet<_> = nodes.step_places().map(|step| nodes.home(step)).collect();
        self.put(&[written.len() as i64])?;
        self.put(&Vec::from_iter(written.iter().map(|&owner| owner as i64)))?;
        if !self.flag()? {
            return Ok(None);
        }
        let memory = written.into_iter().map(|owner| Ok((owner, self.bytes()?.into())));
        let mut replayed =
            Replayed { memory: memory.collect::<Result<_>>()?, overruns: Vec::new() };
        while let Ok(tensor) = usize::try_from(self.number()?) {
            let overrun = Overrun { is_past_the_end: self.flag()?, reach: self.number()? as u64 };
            replayed.overruns.push((tensor, overrun));
        }
        Ok(Some(replayed))
    }

    fn put_tensor(&mut self, tensor: &Tensor) -> Result<()> {
        let index = |index: Option<usize>| index.map_or(-1, |index| index as i64);
        self.put(&[tensor.in_model.unwrap_or(0)])?;
        if tensor.in_model.is_some() {
            return Ok(());
        }
        self.put_bytes(tensor.name.as_bytes())?;
        self.put(&[tensor.type_id.into()])?;
        for axis in 0..4 {
            self.put(&[tensor.shape[axis] as i64, tensor.strides[axis] as i64])?;
        }
        self.put_bytes(tensor.weights_in.as_bytes())?;
        self.put(&[index(tensor.views), tensor.offset as i64, tensor.op.is_some().into()])?;
        let Some(op) = &tensor.op else { return Ok(()) };
        self.put_bytes(op.family.as_bytes())?;
        self.put_bytes(op.name.as_bytes())?;
        self.put_bytes(bytemuck::cast_slice(&op.params))?;
        self.put(&[op.sources.len() as i64])?;
        self.put(&Vec::from_iter(op.sources.iter().copied().map(index)))
    }

    fn next(&mut self) -> Result<Next> {
        let place = (self.number()? as u64, self.number()? as u64);
        let (device, is_idle) = (self.text()?, self.flag()?);
        let (family, name) = (self.text()?, self.text()?);
        let params = bytemuck::pod_collect_to_vec(&self.bytes()?);
        let result = self.live()?.context("the probe described no node")?;
        let mut sources =
            (0..self.most_sources).map(|_| self.live()).collect::<Result<Vec<_>>>()?;
        while sources.pop_if(|source| source.is_none()).is_some() {}
        let op = Op { family, name, params, sources: Vec::new() };
        Ok(Next { place, device, is_idle, op, result, sources })
    }

    fn live(&mut self) -> Result<Option<Live>> {
        let address = self.number()?;
        if address == 0 {
            return Ok(None);
        }
        let mut tensor = Tensor { name: self.text()?, ..Tensor::default() };
        tensor.type_id = self.number()? as u32;
        for axis in 0..4 {
            tensor.shape[axis] = self.number()? as usize;
            tensor.strides[axis] = self.number()? as usize;
        }
        (tensor.weights_in, tensor.offset) = (self.text()?, self.number()? as usize);
        Ok(Some(Live { address, tensor, owner: self.live()?.map(Box::new) }))
    }

    fn put(&mut self, numbers: &[i64]) -> Result<()> {
        self.requests.write_all(bytemuck::cast_slice(numbers)).map_err(|_| self.ended())
    }

    fn put_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.put(&[bytes.len() as i64])?;
        self.requests.write_all(bytes).map_err(|_| self.ended())
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        let done: io::Result<()> =
            self.requests.flush().and_then(|()| self.answers.read_exact(buffer));
        done.map_err(|_| self.ended())
    }

    fn number(&mut self) -> Result<i64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes)?;
        Ok(i64::from_ne_bytes(bytes))
    }

    fn flag(&mut self) -> Result<bool> {
        Ok(self.number()? != 0)
    }

    fn bytes(&mut self) -> Result<Vec<u8>> {
        let size = self.number()?;
        ensure!((0..1 << 40).contains(&size), "the probe's answer is damaged");
        let mut bytes = vec![0; size as usize];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into())
    }

    fn ended(&mut self) -> Error {
        self.child.wait().map_or_else(Error::from, |status| Ended(status).into())
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // It has nothing to save, and may be gone already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
