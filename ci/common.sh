# shellcheck shell=bash
# What the scripts beside this one share. They source it first.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/ulpgate-ci
tools=$cache/tools
target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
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

# conda PREFIX ARGUMENT..: makes the environment, unless the same arguments have made it already.
conda() {
    [[ -e $1/ulpgate-complete && $(<"$1/ulpgate-complete") == "${*:2}" ]] && return
    rm -rf "$1"
    micromamba create --yes --quiet --no-pyc --override-channels --channel conda-forge --prefix "$@"
    echo "${*:2}" >"$1/ulpgate-complete"
}

# Prints the folder of Rust's standard library for MSVC, and of its source for the other targets.
rust_for_other_targets() {
    local version
    version=$(rustc --version | cut -d' ' -f2)
    conda "$cache/rust-$version" --no-deps "rust-src=$version" \
        "rust-std-x86_64-pc-windows-msvc=$version" >&2
    echo "$cache/rust-$version"
}

# sysroot TRIPLE: prints a folder with the standard library for a target that conda-forge has only
# as source.
sysroot() {
    local rust work
    rust=$(rust_for_other_targets)
    if [[ ! -d $rust/$1 ]]; then
        work=$(mktemp -d "$rust/building.XXXXXX")
        cargo new --quiet --lib --vcs none "$work/nothing"
        (cd "$work/nothing" &&
            RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$rust/lib/rustlib/src/rust/library \
                CARGO_PROFILE_RELEASE_OPT_LEVEL=1 cargo build --quiet --release \
                -Zbuild-std=std,test --target "$1" --target-dir "$work/target")
        mkdir -p "$work/root/lib/rustlib/$1"
        mv "$work/target/$1/release/deps" "$work/root/lib/rustlib/$1/lib"
        mv "$work/root" "$rust/$1"
        rm -r "$work"
    fi
    echo "$rust/$1"
}

ulpgate() {
    cargo run --locked --quiet -- "$@"
}

sycl_compiler() {
    ulpgate build --dry-run --json | sed -n 's/^ *"program": "\(.*icpx\)",*$/\1/p' | sort -u
}

# copy_build FOLDER [TAR-ARGUMENT..]: a second target folder that starts from the tests' build.
# Cargo locks a target folder, so each step that builds beside others has its own.
copy_build() {
    mkdir -p "$1/debug"
    cargo test --locked --no-run --quiet
    (cd "$target/debug" &&
        tar --create --format=posix "${@:2}" .fingerprint build deps/lib* deps/*.d) |
        tar --extract --directory "$1/debug"
}

# copy_dependencies FOLDER: likewise, where our own crates are to compile again.
copy_dependencies() {
    copy_build "$1" --exclude='*ulpgate*'
}
