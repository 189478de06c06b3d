//! A file's tensors as values. The bundled engine decodes the quantised ones.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use crate::build::{self, Engines, Request};
use crate::files::has_extension;
use crate::formats::gguf::{Model, StoredType, TensorInfo, TensorType};
use crate::formats::positioned::PositionedFile;
use crate::formats::tensor::{self, Element, Tensor};

static ENGINES: LazyLock<Result<Engines>> = LazyLock::new(|| {
    build::engines(&Request {
        checkout: build::find_checkout(Path::new(".")),
        ..Request::default()
    })
});

const EXTENSIONS: [&str; 4] = ["npy", "npz", "safetensors", "gguf"];

/// The tensors of an npy, npz, safetensors or GGUF file.
pub fn read(path: &Path) -> Result<Vec<Tensor>> {
    if start_of(path)?.starts_with(b"GGUF") || has_extension(path, &["gguf"]) {
        of_gguf(path)
    } else {
        tensor::open(path)
    }
}

pub fn is_named_like_tensors(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS)
}

/// By its name or by its first bytes.
pub fn holds_tensors(path: &Path) -> Result<bool> {
    let start = start_of(path)?;
    let is_binary = [&b"GGUF"[..], b"\x93NUMPY", b"PK\x03\x04"].map(|m| start.starts_with(m));
    Ok(is_binary.contains(&true) || is_named_like_tensors(path))
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let file = PositionedFile::open(path)?;
    let mut start = vec![0; file.size().min(8) as usize];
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
    Ok(model.tensors().map(describe).collect())
}

fn plain_element(stored: StoredType) -> Option<Element> {
    let StoredType::Known(known) = stored else { return None };
    Some(match known {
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
