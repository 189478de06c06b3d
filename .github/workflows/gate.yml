name: gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  ULPGATE_CACHE_DIR: ${{ github.workspace }}/.ulpgate

jobs:
  # Builds once, with no device, and proves that every kernel is registered.
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - run: cargo run --locked --release -- kernels --provision --no-fp64
      - run: cargo run --locked --release -- build --out engines
      # An artifact is a zip, which would lose the permission to execute.
      - run: tar -czf engines.tar.gz engines
      - uses: actions/upload-artifact@v4
        with:
          name: engines
          path: engines.tar.gz

  # Each leg runs its part of the suite with the SYCL runtime and no compiler.
  parity:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        part: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: micromamba create --yes --prefix "$RUNNER_TEMP/runtime" --channel conda-forge intel-sycl-rt=2025.3.2 intel-opencl-rt
      - uses: actions/download-artifact@v4
        with:
          name: engines
      - run: tar -xzf engines.tar.gz
      - run: >-
          engines/ulpgate run --engines engines --backends scalar,cpu,sycl
          --partition ${{ matrix.part }}/2 --json-out part-${{ matrix.part }}.json
        env:
          LD_LIBRARY_PATH: ${{ runner.temp }}/runtime/lib
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: part-${{ matrix.part }}
          path: part-${{ matrix.part }}.json

  # The check to require: it runs even when a leg failed, and fails if a part is missing.
  verdict:
    needs: [build, parity]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: tar -xzf engines.tar.gz
      - run: engines/ulpgate merge part-*.json --html-out report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html

  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - run: ci/install
      - run: ci/lint
      - run: ci/test --no-reference-data
      - run: ci/ggml
      - run: ci/device-checks
      - run: ci/aarch64
      - run: ci/example
      - run: ci/sycl-test
      - run: ci/python

  windows:
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: cargo clippy --locked --all-targets -- --deny warnings
      - run: cargo test --locked
      - run: cargo test --locked --test regressions -- --include-ignored
      - run: cargo run --locked --release -- run --backends scalar,cpu

  windows-build-only:
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: ilammy/msvc-dev-cmd@v1
      - uses: Swatinem/rust-cache@v2
      - run: cargo run --locked --release -- kernels --provision --sycl-targets spir64
