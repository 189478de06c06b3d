//! A loaded model, and runs of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ulpgate_formats::digest;
use ulpgate_formats::files::write_atomically;
use ulpgate_formats::gguf::Model;

use super::logits::Logits;
use super::probe::{Event, Next, Probe};
use super::script::{Entry, SHIFT, Script, Setting, Traits, Unfit};
use crate::model::write_lora;
use crate::{DeviceKind, Prompt, Scenario};

const USUAL_TOKENS: usize = 16;
/// Real text gives real activations, and a model that is sure of some of its answers.
const TEXT: &str = "The capital of France is Paris, and the capital of Italy is Rome. Water boils at \
    100 degrees and freezes at 0. Once upon a time, a little girl lived in a village near the \
    forest. One, two, three, four, five. def add(a, b): return a + b. The quick brown fox jumps \
    over the lazy dog. ";

/// Looks at a run in which each node is computed alone, so that none is fused.
pub trait Watcher {
    /// Whether it is to see the tokens that only fill the cache.
    fn sees_the_past(&self) -> bool {
        false
    }

    /// Before a batch.
    fn begin(&mut self, _kind: Kind) {}
    /// Before a node, which may be a view.
    fn next(&mut self, probe: &mut Probe, next: Next) -> Result<()>;
    /// After a node that is no view.
    fn computed(&mut self, probe: &mut Probe) -> Result<()>;
}

pub struct Session {
    pub probe: Probe,
    pub model: Arc<Model>,
    pub traits: Traits,
    pub device: String,
    prompt: Option<Prompt>,
    threads: usize,
    /// For the files that llama.cpp is to read.
    folder: PathBuf,
    /// How many layers are on the device, and whether the experts are on the CPU.
    placement: Option<(usize, bool)>,
    /// The open context, if its cache begins with these tokens, which took so many graphs.
    filled: Option<(Setting, Vec<i32>, u64)>,
    graphs: u64,
}

impl Session {
    pub fn new(
        probe: Probe,
        (file, device): (&Path, &str),
        prompt: Option<Prompt>,
        threads: usize,
        folder: &Path,
    ) -> Result<Self> {
        let (model, device, folder) = (Arc::new(Model::open(file)?), device.into(), folder.into());
        let (traits, placement, filled, graphs) = Default::default();
        Ok(Self {
            probe,
            model,
            traits,
            device,
            prompt,
            threads,
            folder,
            placement,
            filled,
            graphs,
        })
    }

    pub fn is_on_gpu(&self) -> Result<bool> {
        Ok(self.probe.device(&self.device)?.kind == DeviceKind::Gpu)
    }

    fn load(&mut self, way: &Scenario) -> Result<()> {
        let placement = match self.is_on_gpu()? {
            true => (way.offload.unwrap_or(9999), way.experts_on_cpu),
            false => (0, false),
        };
        if self.placement.replace(placement) != Some(placement) {
            // llama.cpp takes only the first shard.
            let file = self.model.files().next().context("the model has no file")?;
            (self.traits, self.filled) = (self.probe.load(file, &self.device, placement)?, None);
        }
        Ok(())
    }

    /// Those whose logits a run gives.
    pub fn tokens(&mut self, way: &Scenario) -> Result<Vec<i32>> {
        self.load(way)?;
        let tokens = match &self.prompt {
            Some(Prompt::Text(_)) if !self.traits.has_tokenizer => {
                bail!("the model has no tokenizer for a prompt; use --tokens")
            }
            Some(Prompt::Text(text)) => self.probe.tokenize(text)?,
            Some(Prompt::Ids(ids)) => {
                let size = self.traits.vocabulary;
                if let Some(id) = ids.iter().find(|&&id| id as usize >= size) {
                    bail!("there is no token {id} among the model's {size}");
                }
                ids.iter().map(|&id| id as i32).collect()
            }
            &Some(Prompt::Tokens(count)) => self.chosen(way.seed, way.tokens.unwrap_or(count))?,
            None => self.chosen(way.seed, way.tokens.unwrap_or(USUAL_TOKENS))?,
        };
        let (count, most) = (tokens.len(), Scenario::MAX_TOKENS);
        ensure!((1..=most).contains(&count), "the prompt has {count} tokens, not 1 to {most}");
        Ok(tokens)
    }

    fn chosen(&mut self, seed: u64, count: usize) -> Result<Vec<i32>> {
        if !self.traits.has_tokenizer || count == 0 {
            return Ok((0..count).map(|at| drawn(seed, at, self.traits.vocabulary)).collect());
        }
        let start = seed as usize % TEXT.len();
        let text: String = TEXT.chars().cycle().skip(start).take(8 * count + 64).collect();
        Ok(self.probe.tokenize(&text)?.into_iter().cycle().take(count).collect())
    }

    fn lora(&self) -> Result<PathBuf> {
        let path = self.folder.join("lora.gguf");
        write_atomically(&path, |out| write_lora(out, &self.model, &self.traits.architecture))?;
        Ok(path)
    }

    /// Fails with [`Unfit`] where the model cannot take the way.
    pub fn run(&mut self, way: &Scenario, mut watcher: Option<&mut dyn Watcher>) -> Result<Logits> {
        let (input, past) = (self.tokens(way)?, self.chosen(way.seed.wrapping_add(131), way.past)?);
        let mut tokens = input.clone();
        if let Some(start) = self.traits.decoder_start {
            tokens.insert(0, start);
            tokens.pop();
        }
        let script =
            Script { way, past: &past, tokens: &tokens, vocabulary: self.traits.vocabulary };
        let setting = script.setting(self.threads, way.lora.then(|| self.lora()).transpose()?);
        let mut offset = if way.shift { SHIFT } else { 0 };
        let may_share = way.past > 0 && !way.shift && way.sequences == 1;
        let filled =
            self.filled.take().filter(|it| may_share && (&it.0, &it.1) == (&setting, &past));
        match filled {
            Some((.., graphs)) if self.probe.forget(past.len())? => self.graphs = graphs,
            _ => {
                self.open(&script, &setting)?;
                if self.traits.decoder_start.is_some() {
                    self.process(&Script::encoder_batch(&input), Kind::Encoder, &mut watcher)?;
                }
                self.process(&script.past_batch(offset), Kind::Past, &mut watcher)?;
            }
        }
        self.filled = may_share.then(|| (setting, past.clone(), self.graphs));

        let (count, half) = (tokens.len(), tokens.len() / 2);
        let (mut rows, mut done) = (Vec::new(), 0);
        if way.reuse {
            // The second half of the cache is left with other tokens' values, and one cell more.
            let other = tokens[half..].iter().rev().chain(&tokens[..1]);
            let earlier: Vec<_> = tokens[..half].iter().chain(other).copied().collect();
            rows = self.process(&script.batch(0, &earlier, 0), Kind::Own(0), &mut watcher)?;
            if (way.past > 0 && way.sequences > 1) || !self.probe.forget(past.len() + half)? {
                self.probe.forget(0)?;
                self.process(&script.past_batch(0), Kind::Past, &mut watcher)?;
            } else {
                done = half;
            }
            rows.truncate(done);
        } else if way.shift {
            rows = self.process(
                &script.batch(0, &tokens[..half], offset),
                Kind::Own(0),
                &mut watcher,
            )?;
            self.probe.shift(way.sequences - 1, -offset)?;
            (done, offset) = (half, 0);
        }
        while done < count {
            let end = count.saturating_sub(way.single).max(done + 1);
            let batch = script.batch(done, &tokens[done..end], offset);
            rows.extend(self.process(&batch, Kind::Own(done), &mut watcher)?);
            done = end;
        }
        Ok(Logits { rows, are_embeddings: self.traits.gives_embeddings })
    }

    fn open(&mut self, script: &Script<'_>, setting: &Setting) -> Result<()> {
        const NONE: &str = "llama.cpp makes no context for this model";
        let plain = Script { way: &Scenario::default(), past: &[], ..*script };
        // llama.cpp aborts on some settings that a model cannot take, and a plain one shows which.
        let (plain, is_first) = (plain.setting(self.threads, None), !self.traits.are_whole);
        ensure!(!is_first || self.probe.open(&plain, &mut self.traits)?, NONE);
        if let Some(why) = script.hindrance(&self.traits) {
            bail!(Unfit(why));
        }
        self.graphs = 0;
        if is_first && *setting == plain || self.probe.open(setting, &mut self.traits)? {
            return Ok(());
        }
        let Scenario { flash, keys, values, sequences, unified, .. } = *script.way;
        let options = Scenario { flash, keys, values, sequences, unified, ..Scenario::default() };
        ensure!(options != Scenario::default(), NONE);
        bail!(Unfit(format!("{NONE} with {options}")))
    }

    fn process(
        &mut self,
        entries: &[Entry],
        kind: Kind,
        watcher: &mut Option<&mut dyn Watcher>,
    ) -> Result<Vec<Vec<f32>>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let mut watcher = watcher.as_mut().filter(|it| kind != Kind::Past || it.sees_the_past());
        watcher.iter_mut().for_each(|watcher| watcher.begin(kind));
        self.probe.decode(entries, kind == Kind::Encoder, watcher.is_some())?;
        loop {
            let stops = match (self.probe.event()?, &mut watcher) {
                (Event::Decoded(graphs, rows), _) => {
                    self.graphs += graphs;
                    return Ok(rows);
                }
                (Event::Next(next), _) if next.is_idle => false,
                (Event::Next(mut next), Some(watcher)) => {
                    next.place.0 += self.graphs;
                    let stops = !next.op.is_view();
                    watcher.next(&mut self.probe, *next).map(|()| stops)?
                }
                (Event::Computed, Some(watcher)) => {
                    watcher.computed(&mut self.probe).map(|()| true)?
                }
                (_, None) => bail!("the probe stopped in a run that nothing watches"),
            };
            self.probe.resume(stops)?;
        }
    }
}

/// Of a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Encoder,
    Past,
    /// The run's own tokens, from this one on.
    Own(usize),
}

fn drawn(seed: u64, position: usize, vocabulary: usize) -> i32 {
    let hash = digest::of_bytes([seed, position as u64].map(u64::to_le_bytes).concat());
    let number = u32::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]));
    (number as usize % vocabulary.max(1)) as i32
}
