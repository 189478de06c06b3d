//! The child that holds the user's llama.cpp. `build/probe.cpp` is the other end.

use std::fmt;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

use anyhow::{Context, Error, Result, bail, ensure};

use super::fragment::{Data, Fragment, Op, Tensor};
use crate::{Device, DeviceKind, Devices, Scenario};

const GREETING: &[u8] = b"ulpgate probe 1\n";

enum Request {
    Load = 1,
    Tokenize,
    Open,
    Decode,
    Forget,
    Replay,
    Read,
    Resume,
    Files,
}

pub enum Event {
    /// The scheduler asks whether to stop after this node. It waits for [`Probe::resume`].
    Next(Box<Next>),
    /// It has stopped, and waits likewise.
    Computed,
    /// The logits of the batch.
    Decoded(Vec<f32>),
}

pub struct Next {
    pub place: (u64, u64),
    pub device: String,
    /// Whether the node after it runs on another device, or there is none.
    pub is_last_there: bool,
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
    /// How many tokens the batch being decoded has.
    decoding: usize,
}

impl Probe {
    pub fn start(program: &Path, backends_in: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg(backends_in).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        let requests = BufWriter::new(child.stdin.take().expect("it is piped"));
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut probe = Self { child, requests, answers, devices: Devices::default(), decoding: 0 };
        // A library may print as it loads.
        let mut line = Vec::new();
        while line != GREETING {
            line.clear();
            if probe.answers.read_until(b'\n', &mut line)? == 0 {
                return Err(probe.ended());
            }
        }
        probe.devices.version = probe.text()?;
        for _ in 0..probe.number()? {
            let (name, description) = (probe.text()?, probe.text()?.trim().into());
            let kind = match (probe.flag()?, probe.flag()?) {
                (true, _) => DeviceKind::Cpu,
                (_, true) => DeviceKind::Accelerator,
                _ => DeviceKind::Gpu,
            };
            probe.devices.devices.push(Device { name, description, kind, libraries: Vec::new() });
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

    /// The size of the model's vocabulary, and whether it has a tokenizer.
    pub fn load(&mut self, model: &Path, device: &str) -> Result<(usize, bool)> {
        self.put(&[Request::Load as i64])?;
        self.put_bytes(model.as_os_str().as_encoded_bytes())?;
        self.put_bytes(device.as_bytes())?;
        Ok((self.number()? as usize, self.flag()?))
    }

    pub fn tokenize(&mut self, text: &str) -> Result<Vec<i32>> {
        self.put(&[Request::Tokenize as i64])?;
        self.put_bytes(text.as_bytes())?;
        Ok(bytemuck::pod_collect_to_vec(&self.bytes()?))
    }

    /// Starts a new context. False if llama.cpp will not make such a one.
    pub fn open(
        &mut self,
        how: &Scenario,
        tokens: usize,
        threads: usize,
        watch: bool,
    ) -> Result<bool> {
        // llama.cpp pads its cache to this, and older releases want a batch no smaller than a mask.
        let room = tokens.next_multiple_of(256) as i64;
        let ubatch = how.ubatch.unwrap_or(tokens.max(64)) as i64;
        self.put(&[Request::Open as i64, room, ubatch, how.flash.into()])?;
        self.put(&[how.keys.id().into(), how.values.id().into(), threads as i64, watch.into()])?;
        self.flag()
    }

    /// Events follow, up to [`Event::Decoded`].
    pub fn decode(&mut self, position: usize, tokens: &[i32]) -> Result<()> {
        self.decoding = tokens.len();
        self.put(&[Request::Decode as i64, position as i64])?;
        self.put_bytes(bytemuck::cast_slice(tokens))
    }

    /// Drops the tokens from `position` on, or all if it must. Returns how many are left.
    pub fn forget(&mut self, position: usize) -> Result<usize> {
        self.put(&[Request::Forget as i64, position as i64])?;
        Ok(self.number()? as usize)
    }

    pub fn event(&mut self) -> Result<Event> {
        Ok(match self.number()? {
            1 => Event::Next(Box::new(self.next()?)),
            2 => Event::Computed,
            3 => {
                let mut logits = Vec::new();
                for _ in 0..self.decoding {
                    logits.extend(bytemuck::pod_collect_to_vec::<_, f32>(&self.bytes()?));
                }
                Event::Decoded(logits)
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

    /// The memory of the result's owner, unless the device lacks one of the ops.
    pub fn replay(
        &mut self,
        nodes: &Fragment,
        device: &str,
        together: bool,
    ) -> Result<Option<Data>> {
        let index = |index: Option<usize>| index.map_or(-1, |index| index as i64);
        self.put(&[Request::Replay as i64])?;
        self.put_bytes(device.as_bytes())?;
        self.put(&[together.into(), nodes.tensors.len() as i64])?;
        for tensor in &nodes.tensors {
            self.put_bytes(tensor.name.as_bytes())?;
            self.put(&[tensor.type_id.into()])?;
            for axis in 0..4 {
                self.put(&[tensor.shape[axis] as i64, tensor.strides[axis] as i64])?;
            }
            self.put_bytes(tensor.weights_in.as_bytes())?;
            self.put(&[index(tensor.views), tensor.offset as i64, tensor.op.is_some().into()])?;
            if let Some(op) = &tensor.op {
                self.put_bytes(op.family.as_bytes())?;
                self.put_bytes(op.name.as_bytes())?;
                self.put_bytes(bytemuck::cast_slice(&op.params))?;
                self.put(&[op.sources.len() as i64])?;
                self.put(&op.sources.iter().copied().map(index).collect::<Vec<_>>())?;
            }
            self.put_bytes(&tensor.data.whole()?)?;
        }
        self.flag()?.then(|| Ok(self.bytes()?.into())).transpose()
    }

    fn next(&mut self) -> Result<Next> {
        let place = (self.number()? as u64, self.number()? as u64);
        let (device, is_last_there, is_idle) = (self.text()?, self.flag()?, self.flag()?);
        let (family, name) = (self.text()?, self.text()?);
        let params = bytemuck::pod_collect_to_vec(&self.bytes()?);
        let result = self.live()?.context("the probe described no node")?;
        let mut sources = (0..self.number()?).map(|_| self.live()).collect::<Result<Vec<_>>>()?;
        while sources.pop_if(|source| source.is_none()).is_some() {}
        let op = Op { family, name, params, sources: Vec::new() };
        Ok(Next { place, device, is_last_there, is_idle, op, result, sources })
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
