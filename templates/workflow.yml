# GitHub reads workflows only at the top of a repository. If ulpgate.toml is further down, move
# this file up and add `--manifest FOLDER/ulpgate.toml` to `ulpgate run`.
name: ulpgate

on:
  push:
  pull_request:

permissions:
  contents: read

env:
  ULPGATE_VERSION: "@VERSION@"
  # Set this repository variable to the git URL that you install ulpgate from.
  ULPGATE_GIT: ${{ vars.ULPGATE_GIT }}

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: installed
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/ulpgate*
          key: ulpgate-${{ runner.os }}-${{ env.ULPGATE_VERSION }}-${{ env.ULPGATE_GIT }}
      - name: Install ulpgate
        if: steps.installed.outputs.cache-hit != 'true'
        run: cargo install --locked ulpgate --version "$ULPGATE_VERSION" --git "${ULPGATE_GIT:?set this repository variable}"
      - name: Run the gate
        run: ulpgate run --json-out ulpgate-report.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ulpgate-report
          path: ulpgate-report.json
