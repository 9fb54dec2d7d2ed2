name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 18
      - run: echo "RELAY_TEST_OLD_NODE=$(command -v node)" >> "$GITHUB_ENV"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: oven-sh/setup-bun@v2
      - name: Allow user namespaces, so that both back ends are tested
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: All checks
        run: sudo --preserve-env env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" HOME=/root bash -c 'git config --global safe.directory "$PWD" && .ci/run'

  # The ava suite is written for Linux, so these build, and try what a new user does first.
  build:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm ci
      - run: node scripts/smoke.mjs .
      - if: runner.os == 'macOS'
        run: cargo test --locked

  install-from-git:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm ci
      - run: npx ava __test__/installation.test.mjs --match '*from git*'
        env:
          RELAY_TEST_GIT_INSTALL: "1"

  workflows:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: docker://rhysd/actionlint:1.7.7
