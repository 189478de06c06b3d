//! The bundled engines, and the judge of a llama.cpp's graph. They are a program of this package so
//! that one `cargo install` gives both programs.

use ulpgate_ggml::graph;

fn main() -> std::process::ExitCode {
    match std::env::args_os().nth(1) {
        Some(word) if word == graph::COMMAND => graph::main(),
        _ => ulpgate_kernels::main(),
    }
}
