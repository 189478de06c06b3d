# shellcheck shell=bash
# What the scripts beside this one share. They source it first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=${XDG_CACHE_HOME:-$HOME/.cache}/ulpgate-ci/tools
export PATH=$PATH:$tools/bin

ulpgate() {
    cargo run --locked --release --quiet -- "$@"
}
