//! A GGUF model's tensors as values. The bundled engine decodes the quantised ones.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use crate::build::{self, Engines, Request};
use crate::formats::gguf::{Model, StoredType, TensorInfo, TensorType};
use crate::formats::tensor::{Element, Tensor};

static ENGINES: LazyLock<Result<Engines>> = LazyLock::new(|| {
    build::engines(&Request {
        checkout: build::find_checkout(Path::new(".")),
        ..Request::default()
    })
});

pub(super) fn open(path: &Path) -> Result<Vec<Tensor>> {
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
