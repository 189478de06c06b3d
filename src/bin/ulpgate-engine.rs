//! The bundled engines. They are a program of this package so that one `cargo install` gives both.

fn main() -> std::process::ExitCode {
    ulpgate_kernels::main()
}
