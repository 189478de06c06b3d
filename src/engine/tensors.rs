//! A file's tensors as values. The bundled engine decodes the quantised ones.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use ulpgate_formats::gguf::{Model, StoredType, TensorInfo, TensorType};
use ulpgate_formats::positioned::PositionedFile;
use ulpgate_formats::tensor::{self, Dump, Element, Shards, Tensor};

use crate::build::{self, Engines, Request};
use crate::files::has_extension;

static ENGINES: LazyLock<Result<Engines>> = LazyLock::new(|| {
    build::engines(&Request {
        checkout: build::find_checkout(Path::new(".")),
        ..Request::default()
    })
});

const EXTENSIONS: [&str; 6] = ["npy", "npz", "safetensors", "gguf", "pt", "wav"];

/// The tensors of a file in any format that describes itself.
pub fn read(path: &Path) -> Result<Dump> {
    if start_of(path)?.starts_with(b"GGUF") || has_extension(path, &["gguf"]) {
        of_gguf(path).map(Dump::from)
    } else {
        tensor::read(path)
    }
}

/// The checkpoint in a folder, as `save_pretrained` leaves it: an index, or else one file.
pub fn read_checkpoint(folder: &Path) -> Result<Dump> {
    let files = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let (indices, mut others): (Vec<_>, _) =
        files.into_iter().partition(|file| Shards::stem(file).is_some());
    others.retain(|file| holds_tensors(file).unwrap_or(false));
    let (([file], _) | ([], [file])) = (&indices[..], &others[..]) else {
        bail!(
            "it wrote {} indices and {} files of tensors, and not one checkpoint",
            indices.len(),
            others.len()
        )
    };
    let shards =
        if indices.is_empty() { [file.clone()].into() } else { Shards::read(file)?.files() };
    match others.iter().find(|other| !shards.contains(*other)) {
        Some(stray) => bail!("it wrote {}, which its index does not list", stray.display()),
        None => read(file),
    }
}

pub fn is_named_like_tensors(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS) || Shards::stem(path).is_some()
}

/// By its name or by its first bytes.
pub fn holds_tensors(path: &Path) -> Result<bool> {
    let start = start_of(path)?;
    Ok(start.starts_with(b"GGUF") || tensor::has_signature(&start) || is_named_like_tensors(path))
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let file = PositionedFile::open(path)?;
    let mut start = vec![0; file.size().min(32) as usize];
    file.read_exact_at(&mut start, 0)?;
    Ok(start)
}

fn of_gguf(path: &Path) -> Result<Vec<Tensor>> {
    let model = Model::open(path)?;
    let files: Vec<_> = model.files().collect();
    let describe = |info: &TensorInfo| match plain_element(info.stored) {
        Some(element) => {
            Tensor::stored_at(&info.name, info.shape(), element, files[info.shard], info.offset)
        }
        None => Tensor::deferred(
            &info.name,
            info.shape(),
            Element::F32,
            decoder(path.into(), info.clone()),
        ),
    };
    let mut tensors: Vec<_> = model.tensors().map(describe).collect();
    tensor::undo_alphabetical_order(&mut tensors);
    Ok(tensors)
}

fn plain_element(stored: StoredType) -> Option<Element> {
    let StoredType::Known(known) = stored else { return None };
    Some(match known {
        TensorType::F8_E4M3 => Element::Small(tensor::Small::E4m3),
        TensorType::F16 => Element::F16,
        TensorType::BF16 => Element::Bf16,
        TensorType::F32 => Element::F32,
        TensorType::F64 => Element::F64,
        TensorType::I8 => Element::I8,
        TensorType::I16 => Element::I16,
        TensorType::I32 => Element::I32,
        TensorType::I64 => Element::I64,
        _ => return None,
    })
}

fn decoder(model: PathBuf, info: TensorInfo) -> impl Fn(&Path) -> Result<()> {
    move |npy| {
        info.known_type()?;
        let engines = ENGINES.as_ref().map_err(|cause| anyhow!("{cause:#}"))?;
        let launch = engines.launch().args(["gguf", "dequant", "--backend", "scalar"]);
        let launch = launch.arg(format!("--tensor={}", info.name));
        let launch = launch.arg("--file").arg(std::path::absolute(&model)?).arg("-o").arg(npy);
        build::succeed(&launch).map(drop)
    }
}
