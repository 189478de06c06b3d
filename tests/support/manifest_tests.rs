//! A user's test program, which gates the manifest in the folder that it runs in.

fn main() -> std::process::ExitCode {
    ulpgate::Tests::of("ulpgate.toml").run()
}
