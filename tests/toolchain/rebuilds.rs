//! What a build does again and what it does not, in a checkout with sources that compile at once.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::common::{Ran, run, ulpgate};
use crate::{ICPX, awkward_folder, json, write};

const MANIFEST: &str = r#"
package = { name = "ulpgate", edition = "2024" }
bin = [{ name = "ulpgate-engine", path = "kernels/main.rs" }]
workspace = {}
"#;

struct Checkout(PathBuf);

impl Checkout {
    /// Checkouts in the same `parent` share a cache.
    fn new(parent: &Path, name: &str) -> Self {
        let checkout = Self(parent.join(name));
        write(&checkout.0.join("Cargo.toml"), MANIFEST);
        checkout.edit("main.rs", "fn main() {}");
        checkout.edit("shared/depth.hpp", "constexpr int kDepth = 8;");
        checkout.edit("one/table.hpp", "#include \"shared/depth.hpp\"");
        checkout.edit("one/sycl.cpp", "#include \"table.hpp\"\nint one() { return kDepth; }");
        checkout.edit("two/sycl.cpp", "int two() { return 2; }");
        checkout
    }

    fn edit(&self, file: &str, text: &str) {
        write(&self.0.join("kernels").join(file), text);
    }

    fn command(&self) -> Command {
        let mut command = ulpgate(&self.0);
        command.args(["build", "--json"]).env("ULPGATE_ICPX", &*ICPX);
        command.env("ULPGATE_CACHE_DIR", self.0.with_file_name("cache"));
        command.env("CARGO_TARGET_DIR", self.0.join("target"));
        command
    }

    fn build(&self) -> Ran {
        run(&mut self.command())
    }
}

/// The folders of the sources that a successful build compiled.
#[track_caller]
fn compiled(ran: &Ran) -> Vec<&str> {
    let sources = ran.exits(0).stderr.lines().filter_map(|l| l.strip_prefix("Compiling kernels/"));
    let mut folders: Vec<_> = sources.map(|path| path.trim_end_matches("/sycl.cpp")).collect();
    folders.sort_unstable();
    folders
}

#[test]
#[ignore = "needs DPC++"]
fn only_what_changed_is_built_again() {
    let parent = awkward_folder();
    let checkout = Checkout::new(parent.path(), "first");
    let first = checkout.build();
    assert_eq!(compiled(&first), ["one", "two"]);
    assert_eq!(checkout.build().exits(0).stderr, "");
    let worktree = Checkout::new(parent.path(), "second").build();
    assert_eq!(worktree.exits(0).stderr, "");
    assert_eq!(json(&worktree)["sycl"], json(&first)["sycl"]);

    checkout.edit("shared/depth.hpp", "constexpr int kDepth = 9;");
    let header = checkout.build();
    assert_eq!(compiled(&header), ["one"]);
    assert_ne!(json(&header)["sycl"]["identity"], json(&first)["sycl"]["identity"]);
    // A new header nearer to the includer takes the old one's place.
    checkout.edit("one/shared/depth.hpp", "constexpr int kDepth = 10;");
    assert_eq!(compiled(&checkout.build()), ["one"]);

    std::fs::remove_dir_all(checkout.0.join("kernels/one")).unwrap();
    checkout.build().exits(0).says("Linking").never_says("Compiling");
    assert_eq!(compiled(&run(checkout.command().args(["--sycl-flag", "-DX"]))), ["two"]);
    assert_eq!(compiled(&run(checkout.command().env("CPATH", parent.path()))), ["two"]);
}

#[test]
#[ignore = "needs DPC++"]
fn errors_of_the_compiler_the_linker_and_cargo_reach_the_user_whole() {
    let parent = awkward_folder();
    let checkout = Checkout::new(parent.path(), "checkout");
    checkout.edit("two/sycl.cpp", "int two() { return first; }\nint too() { return second; }");
    checkout.build().exits(2).says("kernels/two/sycl.cpp:1:20").says("identifier 'second'");
    checkout.edit("two/sycl.cpp", "int absent();\nint two() { return absent(); }");
    checkout.build().exits(2).says("undefined reference").says("absent");
    checkout.edit("main.rs", "fn main() { third }");
    checkout.build().exits(2).says("cannot find value `third`");
}

#[test]
#[ignore = "needs DPC++"]
fn a_killed_build_is_finished_by_concurrent_ones_that_share_the_work() {
    use std::io::BufRead;

    let parent = awkward_folder();
    let checkout = Checkout::new(parent.path(), "checkout");
    let mut killed = checkout.command().stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = std::io::BufReader::new(killed.stderr.take().unwrap()).lines();
    assert!(progress.next().unwrap().unwrap().starts_with("Compiling"));
    killed.kill().unwrap();
    killed.wait().unwrap();

    let builds = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| checkout.build())).map(|build| build.join().unwrap())
    });
    let links = builds.iter().filter(|ran| ran.exits(0).stderr.contains("Linking the device code"));
    assert_eq!(links.count(), 1);
    assert!(builds.iter().flat_map(compiled).count() <= 2, "{builds:?}");
    assert!(builds.iter().all(|ran| ran.stdout == builds[0].stdout));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs DPC++ and a SYCL device"]
fn the_sanitizer_build_fails_on_a_device_write_past_the_end() {
    let parent = awkward_folder();
    let checkout = Checkout::new(parent.path(), "checkout");
    checkout.edit("two/sycl.cpp", include_str!("overrun.cpp"));
    checkout.edit("main.rs", include_str!("call_library.rs"));
    let built = json(run(checkout.command().arg("--sanitize")).exits(0));
    let write_at = |index: &str, more: &[(&str, &str)]| {
        let mut engine = Command::new(built["engine"].as_str().unwrap());
        // The second run takes its device code from the runtime's cache, and must still be checked.
        let env = built["sycl"]["env"].as_object().unwrap();
        engine.envs(env.iter().map(|(name, value)| (name, value.as_str().unwrap())));
        engine.envs(more.iter().copied());
        run(engine.args([built["sycl"]["library"].as_str().unwrap(), index]))
    };
    write_at("18", &[]).exits(0).says("DeviceSanitizer").never_says("ERROR");
    // The second is how `ci/device-checks` has the runtime compile.
    for more in [&[][..], &[("CL_CONFIG_USE_VECTORIZER", "False"), ("SYCL_CACHE_PERSISTENT", "0")]]
    {
        let overrun = write_at("19", more);
        overrun.says("out-of-bounds-access").says("kernels/two/sycl.cpp");
        assert_ne!(overrun.code, Some(0));
    }
}
