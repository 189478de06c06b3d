//! The device check of `ulpgate doctor`.

pub const KERNELS: &[&str] = &[];

pub fn run(_: &super::Device) -> anyhow::Result<()> {
    anyhow::bail!("`probe` is not built yet")
}
