//! Finds the headers and libraries of a llama.cpp: an install, a build tree, or a checkout with one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Each header that the probe includes, with a name that it must declare.
const HEADERS: [(&str, &str); 5] = [
    ("llama.h", "llama_flash_attn_type"),
    ("ggml.h", "ggml_version"),
    ("ggml-backend.h", "ggml_backend_load_all_from_path"),
    ("ggml-alloc.h", "ggml_backend_alloc_ctx_tensors"),
    ("ggml-cpu.h", "ggml_backend_cpu_init"),
];
const LIBRARIES: [&str; 3] = ["llama", "ggml", "ggml-base"];
pub const OLDEST: &str = "b6441, of September 2025";

#[derive(Clone, Debug)]
pub struct Layout {
    pub headers: Vec<PathBuf>,
    /// What the linker takes.
    pub libraries: Vec<PathBuf>,
    /// The folder of llama.cpp's shared library.
    pub runtime: PathBuf,
    /// The folder of the backends, which some builds load only at run time. With none, they are
    /// linked, or in the `GGML_BACKEND_DIR` that ggml remembers.
    pub backends: Option<PathBuf>,
}

impl Layout {
    pub fn of(prefix: &Path) -> Result<Self> {
        ensure!(prefix.is_dir(), "there is no folder {}", prefix.display());
        // conda has a `Library` on Windows.
        let roots = [prefix.into(), prefix.join("Library"), prefix.join("build")];
        let sources = roots.iter().filter_map(|root| source_of(root));
        let includes = within(sources.chain(roots.clone()), &["include", "ggml/include"]);
        let header = |(name, declared): (&str, &str)| {
            let path = find(&includes, &[name.into()]).with_context(|| {
                format!(
                    "{} has no header {name}; name the folder that llama.cpp is installed or built in",
                    prefix.display()
                )
            })?;
            let text =
                std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(
                String::from_utf8_lossy(&text).contains(declared),
                "this version of llama.cpp is not supported: {} lacks `{declared}`, and the oldest \
                 supported release is {OLDEST}",
                path.display()
            );
            Ok(path)
        };
        let headers = HEADERS.into_iter().map(header).collect::<Result<_>>()?;

        let system = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let folders = within(roots, &["lib", "lib64", &system, "bin", "src", "ggml/src"]);
        let folders = within(folders, &["", "Release", "RelWithDebInfo", "Debug"]);
        let library = |name: &str, forms: &[&str]| {
            let names: Vec<_> = forms.iter().map(|form| form.replace('*', name)).collect();
            find(&folders, &names).with_context(|| {
                format!(
                    "{} has no shared library {}; build llama.cpp with -DBUILD_SHARED_LIBS=ON",
                    prefix.display(),
                    names[0]
                )
            })
        };
        let (linked, loaded): (&[_], &[_]) = match cfg!(windows) {
            true => (&["*.lib", "lib*.dll.a"], &["*.dll", "lib*.dll"]),
            false => (&["lib*.so", "lib*.dylib"], &["lib*.so", "lib*.dylib"]),
        };
        let runtime = library("llama", loaded)?.parent().unwrap_or(prefix).to_owned();
        let has_backends = |folder: &&PathBuf| {
            let mut files = folder.read_dir().into_iter().flatten().flatten();
            files.any(|file| {
                let (name, path) = (file.file_name(), file.path());
                name.to_string_lossy().contains("ggml-cpu")
                    && ulpgate_formats::files::has_extension(&path, &["so", "dll", "dylib"])
            })
        };
        // Where packagers put `GGML_BACKEND_DIR`.
        let apart = within(folders.clone(), &["ggml", "ggml/backends0", "../libexec"]);
        Ok(Self {
            headers,
            libraries: LIBRARIES.iter().map(|name| library(name, linked)).collect::<Result<_>>()?,
            backends: folders.iter().chain(&apart).find(has_backends).cloned(),
            runtime,
        })
    }

    /// Its own library of the same name as `loaded`, unless that is `loaded`, which has no links.
    pub fn passed_over_for(&self, loaded: &Path) -> Option<PathBuf> {
        let stem = |file: &Path| Some(file.file_name()?.to_str()?.split('.').next()?.to_owned());
        let folders = self.libraries.iter().filter_map(|file| file.parent());
        let folders = [&*self.runtime].into_iter().chain(self.backends.as_deref()).chain(folders);
        let files = folders.flat_map(Path::read_dir).flatten().flatten().map(|file| file.path());
        let own: Vec<_> = files.filter(|file| stem(file) == stem(loaded)).collect();
        let is_own = own.iter().any(|file| dunce::canonicalize(file).is_ok_and(|it| it == loaded));
        own.into_iter().min().filter(|_| !is_own)
    }
}

/// The checkout that a CMake build tree was made from.
fn source_of(build: &Path) -> Option<PathBuf> {
    let cache = std::fs::read(build.join("CMakeCache.txt")).ok()?;
    let cache = String::from_utf8_lossy(&cache);
    cache.lines().find_map(|line| line.strip_prefix("llama.cpp_SOURCE_DIR:STATIC=")).map(Into::into)
}

fn within(roots: impl IntoIterator<Item = PathBuf>, parts: &[&str]) -> Vec<PathBuf> {
    let of_root = |root: PathBuf| parts.iter().map(move |part| root.join(part));
    roots.into_iter().flat_map(of_root).filter(|folder| folder.is_dir()).collect()
}

fn find(folders: &[PathBuf], names: &[String]) -> Option<PathBuf> {
    let mut paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    paths.find(|path| path.is_file())
}
