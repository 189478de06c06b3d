name: release

on:
  push:
    tags: ['v[0-9]*']

permissions:
  contents: read

env:
  # `ulpgate init` writes it into the workflows of those who install this build.
  ULPGATE_ACTION: ${{ github.repository }}@${{ github.sha }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, os: ubuntu-24.04, conda: linux-64, prefix: x86_64 }
          - { target: aarch64-unknown-linux-gnu, os: ubuntu-24.04-arm, conda: linux-aarch64, prefix: aarch64 }
          - { target: x86_64-pc-windows-msvc, os: windows-2025 }
          - { target: aarch64-apple-darwin, os: macos-15 }
          - { target: x86_64-apple-darwin, os: macos-15 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: rustup target add "$TARGET"
      - run: cargo install --locked cargo-dist --version 0.32.0
      - if: matrix.conda
        uses: mamba-org/setup-micromamba@v2
      - name: Link with glibc 2.17
        if: matrix.conda
        env:
          CONDA_PLATFORM: ${{ matrix.conda }}
          COMPILER: ${{ runner.temp }}/old/bin/${{ matrix.prefix }}-conda-linux-gnu-gcc
        run: |
          micromamba create --yes --prefix "$RUNNER_TEMP/old" --channel conda-forge \
            "gcc_impl_$CONDA_PLATFORM=13" "sysroot_$CONDA_PLATFORM=2.17"
          triple=${TARGET//-/_}
          printf '%s\n' "CC=$COMPILER" "CARGO_TARGET_${triple^^}_LINKER=$COMPILER" >>"$GITHUB_ENV"
      # dist refuses a tag that is not the version in Cargo.toml.
      - run: dist build --artifacts local --target "$TARGET" --tag "$GITHUB_REF_NAME"
      - run: pipx run maturin build --release --target "$TARGET" --out target/distrib
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ matrix.target }}
          if-no-files-found: error
          path: |
            target/distrib/*.tar.gz*
            target/distrib/*.zip*
            target/distrib/*.whl

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          merge-multiple: true
      - run: for wheel in *.whl; do sha256sum "$wheel" >"$wheel.sha256"; done
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
