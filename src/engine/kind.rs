//! The kinds of engine. Only this file lists them.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::de::DeValue;
use toml::{Spanned, Table, Value};

use super::backend::Engine;
use super::setup::Setup;
use super::{bundled, command, ggml, vmaf};
use crate::config::explain;
use crate::config::manifest::{BackendEntry, DeviceProof};

/// A backend's keys that only its kind of engine has.
#[derive(Clone, Debug)]
pub enum Kind {
    Command(command::Keys),
    Vmaf(vmaf::Keys),
    Ggml(ggml::keys::Keys),
    Bundled(bundled::Keys),
}

/// One way to compute. It has exactly one of command, vmaf, ggml and bundled.
#[derive(JsonSchema)]
#[schemars(rename = "BackendEntry", deny_unknown_fields, transform = without_defaults)]
pub struct AllKeys {
    #[serde(flatten)]
    _command: command::Keys,
    #[serde(flatten)]
    _vmaf: vmaf::Keys,
    #[serde(flatten)]
    _ggml: ggml::keys::Keys,
    #[serde(flatten)]
    _bundled: bundled::Keys,
    #[serde(flatten)]
    _shared: BackendEntry,
}

/// The key that names a kind has no value when it is left out.
fn without_defaults(schema: &mut schemars::Schema) {
    for (kind, _) in &*KEYS {
        let key = schema.pointer_mut(&format!("/properties/{kind}"));
        key.and_then(|key| key.as_object_mut()?.shift_remove("default"));
    }
}

/// Each kind's keys, after the one that names it.
static KEYS: LazyLock<[(&str, Vec<String>); 4]> = LazyLock::new(|| {
    [
        ("command", keys_of::<command::Keys>()),
        ("vmaf", keys_of::<vmaf::Keys>()),
        ("ggml", keys_of::<ggml::keys::Keys>()),
        ("bundled", keys_of::<bundled::Keys>()),
    ]
});

fn keys_of<T: JsonSchema>() -> Vec<String> {
    let schema = schemars::schema_for!(T);
    let keys = schema.get("properties").and_then(|keys| keys.as_object());
    keys.into_iter().flat_map(|keys| keys.keys().cloned()).collect()
}

impl Kind {
    /// Reads a backend's table, which is `placed` in the manifest's `text`.
    pub fn read(name: &str, table: &Table, placed: &Spanned<DeValue>, text: &str) -> Result<Self> {
        static ALL: LazyLock<Vec<String>> = LazyLock::new(keys_of::<AllKeys>);
        let mut keys = placed.get_ref().as_table().into_iter().flatten().map(|(key, _)| key);
        if let Some(key) = keys.find(|key| !ALL.iter().any(|known| known == key.get_ref())) {
            let (unknown, known) = (key.get_ref(), ALL.join("`, `"));
            let message = format!("unknown field `{unknown}`, expected one of `{known}`");
            return Err(explain(text, Some(key.span()), &message));
        }
        let (context, from) = (|| format!("backend `{name}`"), placed.clone().into_deserializer());
        let kind = match named_in(table).with_context(context)? {
            "command" => Deserialize::deserialize(from).map(Self::Command),
            "vmaf" => Deserialize::deserialize(from).map(Self::Vmaf),
            "ggml" => Deserialize::deserialize(from).map(Self::Ggml),
            _ => Deserialize::deserialize(from).map(Self::Bundled),
        };
        let kind = kind.map_err(|error| explain(text, error.span(), error.message()))?;
        match &kind {
            Self::Command(keys) => keys.check().with_context(context)?,
            Self::Bundled(keys) => keys.check().with_context(context)?,
            Self::Vmaf(_) | Self::Ggml(_) => {}
        }
        Ok(kind)
    }

    /// The texts in which a matrix's variables may stand.
    pub fn templates(&self) -> &[String] {
        if let Self::Command(keys) = self { &keys.command } else { &[] }
    }

    /// A backend that this machine lacks still has an engine, since the plan lists what it would
    /// have run.
    pub(super) fn prepare(&self, setup: &mut Setup<'_>) -> Result<Arc<dyn Engine>> {
        match self {
            Self::Command(keys) => command::prepare(keys, setup),
            Self::Vmaf(keys) => vmaf::prepare(keys, setup),
            Self::Bundled(keys) => bundled::prepare(keys, setup),
            Self::Ggml(keys) => ggml::prepare(keys, setup),
        }
    }

    /// Whether it fails by itself when it cannot compute where it is told to.
    pub(super) fn proves_its_device(&self) -> bool {
        !matches!(self, Self::Command(_))
    }
}

/// The one kind that a table names, if it has no key of another.
fn named_in(table: &Table) -> Result<&'static str> {
    let named: Vec<_> = KEYS.iter().filter(|(kind, _)| table.contains_key(*kind)).collect();
    let [(kind, own)] = named[..] else {
        bail!("it needs exactly one of `command`, `vmaf`, `ggml` and `bundled`")
    };
    let says_nothing = |value: &Value| {
        value.as_bool() == Some(false) || value.as_array().is_some_and(Vec::is_empty)
    };
    for (key, _) in table.iter().filter(|(key, value)| !own.contains(key) && !says_nothing(value)) {
        let owners = KEYS.iter().filter(|(_, keys)| keys.contains(key));
        let owners: Vec<_> = owners.map(|(kind, _)| *kind).collect();
        if !owners.is_empty() {
            bail!("`{key}` goes with `{}`, and not with `{kind}`", owners.join("` or `"));
        }
    }
    Ok(kind)
}

impl BackendEntry {
    /// Whether it is held to exact results of its own, and so needs no other backend.
    pub fn needs_no_other(&self) -> bool {
        matches!(self.kind, Some(Kind::Ggml(_)))
    }

    /// Whether it is a user's build that runs any clip or model, with no case written for it.
    pub fn takes_any_input(&self) -> bool {
        matches!(self.kind, Some(Kind::Vmaf(_) | Kind::Ggml(_)))
    }

    pub fn can_report_a_device(&self) -> bool {
        matches!(self.device, Some(DeviceProof::Pattern(_)))
            || self.kind.as_ref().is_some_and(Kind::proves_its_device)
    }

    /// The name of its kernels, if ulpgate builds them, and so knows their inputs and faults.
    pub fn our_kernels(&self) -> Option<&str> {
        if let Some(Kind::Bundled(keys)) = &self.kind { Some(&keys.bundled) } else { None }
    }
}
