name: ulpgate
description: Installs the release of ulpgate that this action belongs to, and runs the gate against the pull request's base

inputs:
  arguments:
    description: More arguments for `ulpgate run`, separated by spaces
    default: ''
  label:
    description: The label by which a reviewer accepts that a pull request weakens the gate
    default: gate-weakening-accepted
  releases:
    description: The address under which each release has a folder, if not this action's own repository
    default: ''

runs:
  using: composite
  steps:
    - name: Install ulpgate
      shell: bash
      env:
        RELEASES: ${{ inputs.releases || format('{0}/{1}/releases/download', github.server_url, github.action_repository) }}
      run: |
        version=$(sed -n '/^\[workspace.package\]/,/^version/s/^version = "\([^"]*\)".*/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
        case $RUNNER_OS-$RUNNER_ARCH in
        Linux-X64) archive=ulpgate-x86_64-unknown-linux-gnu.tar.gz ;;
        Linux-ARM64) archive=ulpgate-aarch64-unknown-linux-gnu.tar.gz ;;
        macOS-X64) archive=ulpgate-x86_64-apple-darwin.tar.gz ;;
        macOS-ARM64) archive=ulpgate-aarch64-apple-darwin.tar.gz ;;
        Windows-X64) archive=ulpgate-x86_64-pc-windows-msvc.zip ;;
        *) echo "ulpgate has no release for $RUNNER_OS on $RUNNER_ARCH" >&2 && exit 1 ;;
        esac
        rm -rf "$RUNNER_TEMP/ulpgate"
        mkdir "$RUNNER_TEMP/ulpgate"
        cd "$RUNNER_TEMP/ulpgate"
        curl --fail --silent --show-error --location --retry 3 --remote-name-all \
          "$RELEASES/v$version/$archive" "$RELEASES/v$version/$archive.sha256"
        read -r stated _ <"$archive.sha256" || true
        [[ $(openssl dgst -sha256 -r "$archive") == "$stated "* ]] || { echo "$archive is not as its checksum says" >&2 && exit 1; }
        if [[ $archive == *.zip ]]; then unzip -q "$archive"; else tar -xzf "$archive" --strip-components 1; fi
        echo "$RUNNER_TEMP/ulpgate" >>"$GITHUB_PATH"
    - name: Keep the base's build
      if: github.event.pull_request.base.sha
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/ulpgate-cache/against
        key: ulpgate-${{ runner.os }}-${{ runner.arch }}-${{ github.job }}-${{ strategy.job-index }}-${{ github.event.pull_request.base.sha }}
    - name: Run the gate
      shell: bash
      env:
        ULPGATE_CACHE_DIR: ${{ runner.temp }}/ulpgate-cache
        ARGUMENTS: ${{ inputs.arguments }}
        BASE: ${{ github.event.pull_request.base.sha }}
        # Only the run that the label starts is accepted, so that no later push rides on it.
        IS_ACCEPTED: ${{ github.event.action == 'labeled' && github.event.label.name == inputs.label }}
      run: |
        read -r -d '' -a arguments <<<"$ARGUMENTS" || true
        if [[ $BASE ]]; then
          # A pull request is checked out merged into its base, which may have moved since the event.
          parents=$(git cat-file commit HEAD | sed -n '/^$/q;s/^parent //p')
          if [[ $(git rev-parse HEAD) == "$GITHUB_SHA" && $parents == *$'\n'* ]]; then BASE=${parents%%$'\n'*}; fi
          git cat-file -e "$BASE" 2>/dev/null || git fetch --quiet --no-tags --depth 1 origin "$BASE"
          arguments+=(--against "$(git rev-parse --short=12 "$BASE")")
          if [[ $IS_ACCEPTED == true ]]; then arguments+=(--accept-weakening); fi
        fi
        ulpgate run "${arguments[@]}"
