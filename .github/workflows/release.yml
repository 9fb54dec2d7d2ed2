# Publishes a tag such as v0.4.0 by npm's trusted publishing: there is no stored token. See docs/packages.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, platform: linux-x64-gnu, system: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, platform: linux-arm64-gnu, system: ubuntu-24.04-arm }
          - { target: x86_64-unknown-linux-musl, platform: linux-x64-musl, system: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, platform: linux-arm64-musl, system: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, platform: darwin-x64, system: macos-15-intel }
          - { target: aarch64-apple-darwin, platform: darwin-arm64, system: macos-15 }
          - { target: x86_64-pc-windows-msvc, platform: win32-x64-msvc, system: windows-2025 }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
          package-manager-cache: false
      - run: rustup target add "$TARGET" "${TARGET/%-gnu/-musl}"
      - if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install ziglang==0.17.1 cargo-zigbuild==0.24.1
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - run: node scripts/build-platform.mjs "$TARGET"
      - if: ${{ !endsWith(matrix.target, 'musl') }}
        run: node scripts/smoke.mjs "npm/$PLATFORM"
      - if: endsWith(matrix.target, 'musl')
        run: docker run --rm --volume "$PWD:/package" --workdir /package node:22-alpine sh -c "apk add git && node scripts/smoke.mjs npm/$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: npm/${{ matrix.platform }}
          if-no-files-found: error

  publish:
    needs: [checks, build]
    runs-on: ubuntu-24.04
    environment: npm
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
      # Its npm is new enough for trusted publishing.
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v5
        with:
          path: npm
      - name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - name: Pack, naming this repository as provenance demands
        run: |
          npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          node scripts/pack.mjs "$RUNNER_TEMP/packages"
      - name: Publish, the root last, skipping what an earlier attempt published
        run: |
          version=${GITHUB_REF_NAME#v}
          tag=latest
          if [[ $version == *-* ]]; then tag=next; fi
          for folder in npm/* .; do
            name=$(node -p "require('./$folder/package.json').name")
            if [[ $(npm view "$name@$version" version 2>/dev/null) != "$version" ]]; then
              npm publish "$RUNNER_TEMP/packages/$name-$version.tgz" --access public --tag "$tag"
            fi
          done
