//! Finds the values in what was saved, and names them by their keys and places.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::pickle::{Id, MOST_OBJECTS, Object, Pickle};
use super::plain;
use crate::notes;
use crate::tensor::{Dtype, Dump, NAMELESS, Place, Tensor};

const DEEPEST_NESTING: usize = 64;
const LONGEST_NAME: usize = 512;
const MOST_PARTS_OF_A_KEY: usize = 64;
const MOST_AXES: usize = 64;
const MOST_ENTRIES: usize = 1 << 18;
/// Views can repeat a storage without end, so the work that a small file asks for has a limit.
const VALUES_ALWAYS_ALLOWED: u64 = 1 << 30;
const MOST_VALUES_PER_BYTE: u64 = 64;
const ODD: &str = "it is not described as torch.save describes a tensor";

/// Gives the bytes of the storage with a key.
type Storages<'a> = dyn FnMut(&str) -> Result<Tensor> + 'a;

pub(super) fn list(pickle: &Pickle, path: &Path, storages: &mut Storages<'_>) -> Result<Dump> {
    let mut walk =
        Walk { pickle, path, storages, visits: 0, is_private: false, dump: Dump::default() };
    walk.visit(pickle.root, "", 0)?;
    let values = walk.dump.tensors.iter().map(Tensor::len).fold(0, u64::saturating_add);
    let most = VALUES_ALWAYS_ALLOWED.max(path.metadata()?.len() * MOST_VALUES_PER_BYTE);
    ensure!(values <= most, "its views repeat its storages past the limit of {most} values");
    Ok(walk.dump)
}

pub(super) struct StorageId<'a> {
    pub key: &'a str,
    pub dtype: Dtype,
}

impl<'a> StorageId<'a> {
    pub fn of(pickle: &'a Pickle, id: Id) -> Result<Self> {
        let Some([_, class, key, _device, _count, view @ ..]) = pickle.sequence(id) else {
            bail!(ODD)
        };
        ensure!(view.iter().take(1).all(|&view| matches!(pickle.get(view), Object::None)), ODD);
        let class = pickle.text(*class).and_then(|class| class.rsplit('.').next()).context(ODD)?;
        let dtype = match class.trim_end_matches("Storage") {
            "Double" => "f64",
            "Float" => "f32",
            "Half" => "f16",
            "Long" => "i64",
            "Int" => "i32",
            "Short" => "i16",
            "Char" => "i8",
            "Byte" | "Untyped" => "u8",
            "ComplexFloat" => "c64",
            "ComplexDouble" => "c128",
            other => other,
        };
        let key = pickle.text(*key).filter(|key| key.len() <= LONGEST_NAME).context(ODD)?;
        Ok(Self { key, dtype: dtype.parse()? })
    }
}

struct Walk<'a, 'b> {
    pickle: &'a Pickle,
    path: &'a Path,
    storages: &'a mut Storages<'b>,
    visits: usize,
    /// Within an attribute such as `_metadata`, in which a library keeps its own books.
    is_private: bool,
    dump: Dump,
}

impl Walk<'_, '_> {
    fn visit(&mut self, id: Id, name: &str, depth: usize) -> Result<()> {
        self.visits += 1;
        let entries = self.dump.tensors.len() + self.dump.unjudged.len();
        ensure!(depth <= DEEPEST_NESTING, "it nests past the limit of {DEEPEST_NESTING} levels");
        ensure!(name.len() <= LONGEST_NAME, "a name is past the limit of {LONGEST_NAME} bytes");
        ensure!(
            self.visits <= MOST_OBJECTS && entries <= MOST_ENTRIES,
            "it is past the limit of {MOST_ENTRIES} entries or {MOST_OBJECTS} objects"
        );
        let pickle = self.pickle;
        let own_name = if depth == 0 { NAMELESS } else { name };
        match pickle.get(id) {
            Object::None => {}
            Object::Sequence(items) => self.sequence(items, name, depth)?,
            Object::Dict(items) => self.dict(items, name, depth, false)?,
            &Object::Call { function, arguments, ref items } => {
                let function = pickle.text(function).unwrap_or("an object");
                match (function, pickle.sequence(arguments).unwrap_or_default()) {
                    ("collections.OrderedDict", []) | ("collections.defaultdict", [] | [_]) => {
                        self.dict(items, name, depth, false)?;
                    }
                    ("torch.device", _) => self.dump.unjudged.push(own_name.into()),
                    // The second is how protocol 2 spells bytes.
                    ("torch.Size", &[content]) | ("_codecs.encode", &[content, _]) => {
                        self.visit(content, own_name, depth + 1)?;
                    }
                    (function, arguments) => {
                        let mut states = Vec::new();
                        let tensor = self.tensor(own_name, function, arguments, &mut states);
                        self.add(own_name, tensor);
                        self.attributes(&states, name, depth)?;
                    }
                }
            }
            Object::Persistent(_) => {
                self.add(own_name, Err(anyhow::anyhow!("it is a storage, and no tensor")));
            }
            Object::Text(text) => self.text(own_name, text.clone()),
            Object::Global(global) => self.text(own_name, global.clone().into()),
            Object::Bytes(bytes) => self.plain(plain::bytes(own_name, bytes.clone())),
            Object::Int(whole) => {
                let digits = || plain::bytes(own_name, Arc::new(whole.to_string()));
                self.plain(plain::numbers(pickle, own_name, &[id], &[]).unwrap_or_else(digits));
            }
            Object::Float(_) => {
                self.plain(plain::numbers(pickle, own_name, &[id], &[]).context(ODD)?);
            }
        }
        self.attributes(pickle.states(id), name, depth)
    }

    fn add(&mut self, name: &str, found: Result<Tensor>) {
        let found = found.with_context(|| self.path.display().to_string());
        self.dump.tensors.push(found.unwrap_or_else(|cause| Tensor::unreadable(name, cause)));
    }

    /// Unlike a tensor, a plain value may be a note on the run.
    fn plain(&mut self, value: Tensor) {
        let is_note = notes::is_timing(&value.name) || value.name.ends_with("version");
        match (self.is_private, is_note) {
            (true, _) => {}
            (false, true) => self.dump.unjudged.push(value.name),
            (false, false) => self.dump.tensors.push(value),
        }
    }

    fn text(&mut self, name: &str, text: Arc<String>) {
        match !self.is_private && notes::is_note(name, &text) {
            true => self.dump.unjudged.push(name.into()),
            false => self.plain(plain::bytes(name, text)),
        }
    }

    fn sequence(&mut self, items: &[Id], name: &str, depth: usize) -> Result<()> {
        let (own_name, length) = (if depth == 0 { NAMELESS } else { name }, items.len() as u64);
        // A list of token ids is one tensor.
        let numbers = plain::numbers(self.pickle, own_name, items, &[length]);
        if let Some(numbers) = numbers.filter(|_| length > 0) {
            self.visits += items.len();
            self.plain(numbers);
            return Ok(());
        }
        let mut places = items.iter().enumerate();
        places.try_for_each(|(at, &item)| self.visit(item, &joined(name, &at), depth + 1))
    }

    fn dict(&mut self, items: &[Id], name: &str, depth: usize, of_attributes: bool) -> Result<()> {
        let (pairs, []) = items.as_chunks() else { bail!("a key has no value") };
        let was_private = self.is_private;
        for &[key, value] in pairs {
            let mut room = MOST_PARTS_OF_A_KEY;
            let key = plain::key(self.pickle, key, &mut room).with_context(|| {
                format!("a key in {name:?} has no name; use text, numbers or tuples of them")
            })?;
            self.is_private = was_private || (of_attributes && key.starts_with('_'));
            self.visit(value, &joined(name, &key), depth + 1)?;
        }
        self.is_private = was_private;
        Ok(())
    }

    /// An object's state is a dict of its attributes, or a pair of them if it has slots.
    fn attributes(&mut self, states: &[Id], name: &str, depth: usize) -> Result<()> {
        let pickle = self.pickle;
        for state in states {
            for &part in pickle.sequence(*state).unwrap_or(std::slice::from_ref(state)) {
                self.visits += 1;
                match pickle.get(part) {
                    Object::None => {}
                    Object::Dict(items) => self.dict(items, name, depth, true)?,
                    _ => self.visit(part, &joined(name, &"state"), depth + 1)?,
                }
            }
        }
        Ok(())
    }

    /// `states` gains the attributes of the parameters and subclasses around it.
    fn tensor(
        &mut self,
        name: &str,
        function: &str,
        arguments: &[Id],
        states: &mut Vec<Id>,
    ) -> Result<Tensor> {
        let pickle = self.pickle;
        let (function, arguments) = match (function.strip_prefix("torch."), arguments) {
            (Some("_utils._rebuild_tensor"), [_, _, _, _]) => {
                return self.view(name, arguments, None, &[]);
            }
            (Some("_utils._rebuild_tensor_v2"), [_, _, _, _, _, _, flags @ ..]) => {
                return self.view(name, arguments, None, flags);
            }
            (Some("_utils._rebuild_tensor_v3"), [_, _, _, _, _, _, dtype, flags @ ..]) => {
                let dtype = pickle.text(*dtype).context(ODD)?.trim_start_matches("torch.");
                return self.view(name, arguments, Some(dtype.parse()?), flags);
            }
            // A plain parameter's last argument is its hooks, of which none are saved.
            (
                Some("_utils._rebuild_parameter" | "_utils._rebuild_parameter_with_state"),
                &[data, .., state],
            ) => {
                let Object::Call { function, arguments, .. } = *pickle.get(data) else {
                    bail!(ODD)
                };
                states.push(state);
                (function, arguments)
            }
            (Some("_tensor._rebuild_from_type_v2"), &[function, _class, arguments, state]) => {
                states.push(state);
                (function, arguments)
            }
            _ => bail!(
                "only running {function:.200} would give its values, and a pickle is never run; \
                 save dense tensors in plain dicts and lists"
            ),
        };
        ensure!(states.len() <= 4, ODD);
        let inner = pickle.text(function).zip(pickle.sequence(arguments)).context(ODD)?;
        self.tensor(name, inner.0, inner.1, states)
    }

    /// `of` begins with the storage, the offset, the shape and the strides.
    fn view(
        &mut self,
        name: &str,
        of: &[Id],
        dtype: Option<Dtype>,
        flags: &[Id],
    ) -> Result<Tensor> {
        let pickle = self.pickle;
        let is_set = |&id: &Id| matches!(pickle.get(id), Object::Dict(set) if !set.is_empty());
        ensure!(
            !flags.first().is_some_and(is_set),
            "it is a conjugated or negated view; save it after .resolve_conj().resolve_neg()"
        );
        let Object::Persistent(storage) = *pickle.get(of[0]) else { bail!(ODD) };
        let storage = StorageId::of(pickle, storage)?;
        let counts = |id| -> Option<Vec<u64>> {
            let all = pickle.sequence(id).filter(|all| all.len() <= MOST_AXES)?;
            all.iter().map(|&id| pickle.count(id)).collect()
        };
        let (shape, strides) = counts(of[2]).zip(counts(of[3])).context(ODD)?;
        ensure!(shape.len() == strides.len(), ODD);
        let dtype = dtype.unwrap_or(storage.dtype);
        let offset = pickle.count(of[1]).context(ODD)?.saturating_mul(dtype.size());
        let view = View { name: name.into(), dtype, offset, shape, strides };
        Ok(view.of((self.storages)(storage.key)?)?.in_nibbles(dtype.has_nibbles))
    }
}

fn joined(name: &str, step: &dyn std::fmt::Display) -> String {
    if name.is_empty() { step.to_string() } else { format!("{name}.{step}") }
}

struct View {
    name: String,
    dtype: Dtype,
    /// In bytes.
    offset: u64,
    shape: Vec<u64>,
    strides: Vec<u64>,
}

impl View {
    fn of(self, storage: Tensor) -> Result<Tensor> {
        let tensor = self.within(storage.clone())?;
        let Place::Deferred(packed) = storage.place else { return Ok(tensor) };
        let unpack = move |to: &Path| {
            let mut unpacked = packed.0(to)?;
            unpacked.layout.big_endian = storage.layout.big_endian;
            self.within(unpacked)
        };
        Ok(Tensor { place: Place::deferred(unpack), ..tensor })
    }

    fn within(&self, storage: Tensor) -> Result<Tensor> {
        let end = storage.end()?;
        let (name, shape, element) = (self.name.clone(), self.shape.clone(), self.dtype.element);
        let mut tensor = Tensor { name, shape, element, ..storage };
        if !tensor.is_empty() {
            tensor.layout.offset = tensor.layout.offset.saturating_add(self.offset);
        }
        let tensor = tensor.with_strides(&self.strides).in_parts(self.dtype.is_complex);
        ensure!(tensor.end()? <= end, "it reaches past the end of its storage");
        Ok(tensor)
    }
}
