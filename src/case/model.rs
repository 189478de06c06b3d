//! A libvmaf model, as users name it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The family of every model, and the name of its score.
pub const MODEL_FAMILY: &str = "vmaf";

#[derive(Clone, Debug, PartialEq)]
enum Source {
    /// Built into the engine.
    Version(String),
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct VmafModel {
    source: Source,
    /// Such as `enable_transform` and `name=phone`.
    settings: Vec<String>,
}

impl VmafModel {
    /// From a file, or from a value of `vmaf`'s own flag such as `path=m.json:enable_transform`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let split =
            |rest: &str| rest.split(':').filter(|s| !s.is_empty()).map(Into::into).collect();
        if let Some(rest) = text.strip_prefix("version=") {
            let (version, rest) = rest.split_once(':').unwrap_or((rest, ""));
            return Ok(Self { source: Source::Version(version.into()), settings: split(rest) });
        }
        // A path may hold colons too, so it is the longest start that is a file.
        let text = text.strip_prefix("path=").unwrap_or(text);
        let mut ends = [text.len()].into_iter().chain(text.rmatch_indices(':').map(|(at, _)| at));
        let end = ends.find(|&end| folder.join(&text[..end]).is_file()).unwrap_or(text.len());
        let path = std::path::absolute(folder.join(&text[..end]))?;
        path.metadata().with_context(|| format!("cannot read the model {}", path.display()))?;
        Ok(Self { source: Source::File(path), settings: split(&text[end..]) })
    }

    pub fn file(&self) -> Option<&Path> {
        if let Source::File(path) = &self.source { Some(path) } else { None }
    }

    /// The same model in another file.
    pub fn at(&self, path: &Path) -> Self {
        Self { source: Source::File(path.into()), ..self.clone() }
    }

    /// Its name in reports. Settings are part of it, so one file can be scored in two ways.
    pub fn name(&self) -> String {
        self.with_settings(match &self.source {
            Source::Version(version) => version.clone(),
            Source::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        })
    }

    /// As `--model` takes it.
    pub fn flag(&self) -> String {
        self.with_settings(match &self.source {
            Source::Version(version) => format!("version={version}"),
            Source::File(path) => format!("path={}", path.display()),
        })
    }

    /// The key that the user chose for its score.
    pub fn chosen_key(&self) -> Option<&str> {
        self.settings.iter().rev().find_map(|setting| setting.strip_prefix("name="))
    }

    /// The settings, as `k=v:k=v`.
    pub fn options(&self) -> String {
        self.settings.join(":")
    }

    fn with_settings(&self, start: String) -> String {
        self.settings.iter().fold(start, |text, setting| format!("{text}:{setting}"))
    }
}
