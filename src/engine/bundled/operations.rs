//! From a model and some operations, to a feature for each operation and type.
//!
//! A feature is named `OPERATION.TYPE[=OPTIONS]`, and that name asks for it alone.

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use ulpgate_formats::gguf::operation::{Kernel, Layer, Operation, Part};
use ulpgate_formats::gguf::{Model, StoredType, TensorInfo};

use crate::case::{Case, Feature, Input};

/// What a model's weights go through. The last brings its twins with it.
const DEFAULTS: [&str; 4] =
    ["dequant", "matvec", "matvec=columns=4", "experts=kernel=tiled:streamed=true"];

/// A part ends before one backend's outputs pass this, unless it is a single tensor.
const PART_BYTES: u64 = 128 << 20;
/// Or before its tensors' names do. Windows allows a command 32767 characters.
const PART_NAME_BYTES: usize = 12_000;

/// An operation as the user asked for it.
struct Request {
    /// It has no type in its name and no tensors yet.
    feature: Feature,
    operation: Operation,
    only_type: Option<String>,
}

/// Gives a case its features, and cuts a large model into parts that each run as one process.
pub fn expand(case: Case) -> Result<Vec<Case>> {
    let Input::Gguf { path, tensors: pattern } = &case.input else { bail!("it is no GGUF case") };
    let requests = requests(&case.features)?;
    let model = Model::open(path)?;
    let is_chosen =
        |tensor: &&TensorInfo| pattern.as_ref().is_none_or(|p| p.is_match(&tensor.name));
    let mut parts: Vec<_> = batches(&model, model.tensors().filter(is_chosen), &requests)
        .iter()
        .map(|tensors| features(&model, tensors, &requests))
        .collect();
    for request in requests.iter().filter(|request| !request.feature.is_implied) {
        let serves = |tensor: &TensorInfo| request.plan(&model, tensor).is_some_and(|p| p.is_ok());
        if !model.tensors().filter(is_chosen).any(serves) {
            let name = format!("{} (fits no tensor)", request.name(request.only_type.as_deref()));
            parts[0].push(Feature { name, ..request.feature.clone() });
        }
    }
    parts.retain(|features| !features.is_empty());
    let is_cut = parts.len() > 1;
    let numbered = (1..).zip(parts).map(|(number, features)| Case {
        part: is_cut.then_some(number),
        ..case.with_features(features)
    });
    Ok(numbered.collect())
}

/// As the engine takes it.
pub fn spelled(feature: &Feature) -> String {
    with_options(&feature.family, &feature.options)
}

fn with_options(name: &str, options: &str) -> String {
    if options.is_empty() { name.into() } else { format!("{name}={options}") }
}

fn requests(named: &[Feature]) -> Result<Vec<Request>> {
    // Most models have no experts; every one has something to decode.
    let defaults =
        DEFAULTS.map(|name| Feature { is_implied: name != "dequant", ..Feature::named(name) });
    let mut requests = Vec::new();
    for feature in if named.is_empty() { &defaults } else { named } {
        ensure!(feature.model.is_none(), "a VMAF model cannot score a GGUF file");
        let (family, only_type) = match feature.family.split_once('.') {
            Some((family, only_type)) => (family, Some(only_type)),
            None => (&*feature.family, None),
        };
        let feature = Feature { family: family.into(), ..feature.clone() };
        add_with_twins(&mut requests, Request::new(feature, only_type)?)?;
    }
    Ok(requests)
}

fn add_with_twins(requests: &mut Vec<Request>, request: Request) -> Result<()> {
    if let Some(options) = request.twin_options() {
        let twin = Feature { options, ..request.feature.clone() };
        add_with_twins(requests, Request::new(twin, request.only_type.as_deref())?)?;
    }
    let name = |request: &Request| request.name(request.only_type.as_deref());
    if requests.iter().all(|other| name(other) != name(&request)) {
        requests.push(request);
    }
    Ok(())
}

impl Request {
    fn new(feature: Feature, only_type: Option<&str>) -> Result<Self> {
        let operation = spelled(&feature).parse()?;
        Ok(Self { feature, operation, only_type: only_type.map(Into::into) })
    }

    fn name(&self, type_name: Option<&str>) -> String {
        let Feature { family, options, .. } = &self.feature;
        with_options(&type_name.map_or(family.clone(), |name| format!("{family}.{name}")), options)
    }

    /// Streamed experts must equal resident ones, and the tiled kernel the per-entry one.
    fn twin_options(&self) -> Option<String> {
        let dropped = match &self.operation {
            Operation::Experts(experts) if experts.streamed => "streamed=",
            Operation::Experts(experts) if experts.kernel == Kernel::Tiled => "kernel=",
            _ => return None,
        };
        let kept = self.feature.options.split(':').filter(|option| !option.starts_with(dropped));
        Some(kept.collect::<Vec<_>>().join(":"))
    }

    /// For experts, those of Gate and Down.
    fn type_name(&self, model: &Model, tensor: &TensorInfo) -> String {
        match (&self.operation, Layer::of(model, tensor)) {
            (Operation::Experts(_), Ok(layer)) => {
                format!("{}+{}", tensor.stored, layer.down.stored)
            }
            _ => tensor.stored.to_string(),
        }
    }

    /// What it yields for a tensor or why it cannot, if it was asked of that tensor at all.
    fn plan(&self, model: &Model, tensor: &TensorInfo) -> Option<Result<Vec<Part>>> {
        let is_own = |name: &String| name.eq_ignore_ascii_case(&self.type_name(model, tensor));
        (self.operation.concerns(tensor) && self.only_type.as_ref().is_none_or(is_own)).then(|| {
            ensure!(tensor.values() > 0, "the tensor is empty");
            self.operation.parts(model, tensor)
        })
    }
}

/// There is always at least one.
fn batches<'a>(
    model: &Model,
    tensors: impl Iterator<Item = &'a TensorInfo>,
    requests: &[Request],
) -> Vec<Vec<&'a TensorInfo>> {
    let (mut batches, mut batch, mut bytes, mut name_bytes) = (Vec::new(), Vec::new(), 0, 0);
    for tensor in tensors {
        let parts = requests.iter().filter_map(|r| r.operation.parts(model, tensor).ok()).flatten();
        let size = |part: Part| part.values().saturating_mul(part.element.size() as u64);
        let own_bytes: u64 = parts.map(|part| size(part).min(PART_BYTES)).sum();
        let own_name_bytes = tensor.name.len() + " --tensor=".len();
        let is_full =
            bytes + own_bytes > PART_BYTES || name_bytes + own_name_bytes > PART_NAME_BYTES;
        if is_full && !batch.is_empty() {
            batches.push(std::mem::take(&mut batch));
            (bytes, name_bytes) = (0, 0);
        }
        batch.push(tensor);
        (bytes, name_bytes) = (bytes + own_bytes, name_bytes + own_name_bytes);
    }
    batches.push(batch);
    batches
}

fn features(model: &Model, tensors: &[&TensorInfo], requests: &[Request]) -> Vec<Feature> {
    let mut features = IndexMap::<String, Feature>::new();
    for request in requests {
        for &tensor in tensors {
            let Some(plan) = request.plan(model, tensor) else { continue };
            let type_name = request.type_name(model, tensor);
            let mut feature = request.feature.clone();
            feature.name = request.name(Some(&type_name));
            if let Err(misfit) = plan {
                // A cell of its own, so that the report counts and names each tensor left out.
                feature.name = format!("{} of {}", feature.name, tensor.name);
                // A type newer than this release is a skip. A broken tensor of a known one is not.
                match (tensor.stored, tensor.known_type()) {
                    (StoredType::Known(_), Err(_)) => feature.name += &format!(" ({misfit})"),
                    _ => feature.skip = Some(format!("{misfit:#}")),
                }
                features.insert(feature.name.clone(), feature);
                continue;
            }
            let typed = format!("{}.{type_name}", feature.family);
            feature.twin = request.twin_options().map(|options| with_options(&typed, &options));
            let tensors = &mut features.entry(feature.name.clone()).or_insert(feature).tensors;
            if !tensors.contains(&tensor.name) {
                tensors.push(tensor.name.clone());
            }
        }
    }
    features.into_values().collect()
}
