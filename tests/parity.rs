//! The repository's own suite, with a named test for each cell.

fn main() -> std::process::ExitCode {
    ulpgate::Tests::of("ulpgate.toml").bundled_engine(env!("CARGO_BIN_EXE_ulpgate-engine")).run()
}
