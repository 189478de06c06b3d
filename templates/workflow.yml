# Make `gate` a required check, and give this file a code owner: whoever edits it can skip the gate.
# A reviewer accepts a weakened gate by adding the label `gate-weakening-accepted`, after the last push.
#
# GitHub reads workflows only at the top of a repository. If ulpgate.toml is further down, move
# this file up and add `--manifest FOLDER/ulpgate.toml` to the arguments.
name: ulpgate

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          submodules: recursive
@SET_UP@
      - uses: @ACTION@
        with:
          arguments: --json-out ulpgate-report.json --html-out ulpgate-report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ulpgate-report
          path: ulpgate-report.*
