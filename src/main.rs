fn main() {
    // Not `ExitCode`: `exec` hands back all 32 bits of a Windows status.
    std::process::exit(ulpgate::command_line());
}
