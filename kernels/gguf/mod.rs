//! Operations on GGUF tensors.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`gguf` is not built yet")
}

pub fn declared_kernels() -> impl Iterator<Item = (&'static str, Vec<String>)> {
    std::iter::empty()
}
