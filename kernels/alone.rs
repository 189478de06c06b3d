//! `ulpgate-engine` without its part for llama.cpp. A cross build of this needs none of the
//! harness's dependencies.

fn main() -> std::process::ExitCode {
    ulpgate_kernels::main()
}
