# shellcheck shell=bash
# What the scripts beside this one share. They source it first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/ulpgate-ci
tools=$cache/tools
export PATH=$PATH:$tools/bin:$cache/nextest/bin

# debian PROGRAM:PACKAGE..: installs the packages whose programs are missing.
debian() {
    local need packages=() root=()
    for need; do
        hash "${need%:*}" 2>/dev/null || packages+=("${need#*:}")
    done
    ((${#packages[@]})) || return 0
    ((EUID == 0)) || root=(sudo)
    "${root[@]}" apt-get update --quiet
    "${root[@]}" apt-get install --quiet --yes --no-install-recommends "${packages[@]}"
}

# conda PREFIX ARGUMENT..
conda() {
    [[ -e $1/ulpgate-complete ]] && return
    rm -rf "$1"
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
    touch "$1/ulpgate-complete"
}

ulpgate() {
    cargo run --locked --quiet -- "$@"
}

# copy_dependencies TARGET: a second target folder, in which only ulpgate itself is still to compile.
copy_dependencies() {
    mkdir -p "$1/debug"
    cargo test --locked --no-run --quiet
    (cd "${CARGO_TARGET_DIR:-target}/debug" &&
        tar --create --format=posix --exclude='*ulpgate*' .fingerprint build deps/lib* deps/*.d) |
        tar --extract --directory "$1/debug"
}
