//! Finds the tensors in what was saved, and names them by their keys and places.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::pickle::{Id, MOST_OBJECTS, Object, Pickle};
use crate::tensor::{Dtype, Dump, NAMELESS, Place, Tensor};

const DEEPEST_NESTING: usize = 64;
const LONGEST_NAME: usize = 512;
const MOST_AXES: usize = 64;
const MOST_ENTRIES: usize = 1 << 18;
/// Views can repeat a storage without end, so the work that a small file asks for has a limit.
const VALUES_ALWAYS_ALLOWED: u64 = 1 << 30;
const MOST_VALUES_PER_BYTE: u64 = 64;
const ODD: &str = "it is not described as torch.save describes a tensor";

/// Gives the bytes of the storage with a key.
type Storages<'a> = dyn FnMut(&str) -> Result<Tensor> + 'a;

pub(super) fn list(pickle: &Pickle, path: &Path, storages: &mut Storages<'_>) -> Result<Dump> {
    let mut walk = Walk { pickle, path, storages, visits: 0, dump: Dump::default() };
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
        let tensor = match pickle.get(id) {
            Object::None => return Ok(()),
            Object::Sequence(items) => return self.sequence(items, name, depth),
            Object::Dict(items) => return self.dict(items, name, depth),
            Object::Call { function, arguments, items } => {
                let function = pickle.text(*function).unwrap_or("an object");
                match (function, pickle.sequence(*arguments).unwrap_or_default()) {
                    ("collections.OrderedDict", []) | ("collections.defaultdict", [] | [_]) => {
                        return self.dict(items, name, depth);
                    }
                    ("torch.Size" | "torch.device" | "_codecs.encode", _) => None,
                    (function, arguments) => Some(self.tensor(own_name, function, arguments, 0)),
                }
            }
            Object::Persistent(_) => Some(Err(anyhow::anyhow!("it is a storage, and no tensor"))),
            _ => None,
        };
        match tensor.map(|found| found.with_context(|| self.path.display().to_string())) {
            Some(Ok(tensor)) => self.dump.tensors.push(tensor),
            Some(Err(cause)) => self.dump.tensors.push(Tensor::unreadable(own_name, cause)),
            None => self.dump.unjudged.push(own_name.into()),
        }
        Ok(())
    }

    fn sequence(&mut self, items: &[Id], name: &str, depth: usize) -> Result<()> {
        let is_plain = |&id: &Id| {
            matches!(self.pickle.get(id), Object::Int(_) | Object::Text(_) | Object::Other)
        };
        // A list of token ids is named once.
        if depth > 0 && !items.is_empty() && items.iter().all(is_plain) {
            self.visits += items.len();
            self.dump.unjudged.push(name.into());
            return Ok(());
        }
        let mut places = items.iter().enumerate();
        places.try_for_each(|(at, &item)| self.visit(item, &joined(name, &at), depth + 1))
    }

    fn dict(&mut self, items: &[Id], name: &str, depth: usize) -> Result<()> {
        let (pairs, []) = items.as_chunks() else { bail!("a key has no value") };
        for (at, &[key, value]) in pairs.iter().enumerate() {
            let name = match self.pickle.get(key) {
                Object::Text(text) => joined(name, text),
                Object::Int(number) => joined(name, number),
                _ => joined(name, &format!("#{at}")),
            };
            self.visit(value, &name, depth + 1)?;
        }
        Ok(())
    }

    /// `wraps` counts the parameters and subclasses around it.
    fn tensor(
        &mut self,
        name: &str,
        function: &str,
        arguments: &[Id],
        wraps: u8,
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
            (
                Some("_utils._rebuild_parameter" | "_utils._rebuild_parameter_with_state"),
                [data, ..],
            ) => match pickle.get(*data) {
                Object::Call { function, arguments, .. } => (*function, *arguments),
                _ => bail!(ODD),
            },
            (Some("_tensor._rebuild_from_type_v2"), &[function, _class, arguments, _state]) => {
                (function, arguments)
            }
            _ => bail!(
                "only running {function:.200} would give its values, and a pickle is never run; \
                 save dense tensors in plain dicts and lists"
            ),
        };
        ensure!(wraps < 4, ODD);
        let inner = pickle.text(function).zip(pickle.sequence(arguments)).context(ODD)?;
        self.tensor(name, inner.0, inner.1, wraps + 1)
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
        view.of((self.storages)(storage.key)?)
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
