# opencode skips a plugin that it does not understand, without a word. This finds out before users do.
name: Canary

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  latest-opencode:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { major: 1, package: opencode-ai }
          - { major: 2, package: "@opencode/cli" }
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm ci
      - run: npm install --no-save --ignore-scripts "$PACKAGE@latest" && npm ls "$PACKAGE" --depth 0
        env:
          PACKAGE: ${{ matrix.package }}
      - name: Real shell calls pass through the hooks and the launcher
        run: npx ava __test__/installation.test.mjs __test__/doctor.test.mjs --match '*(opencode ${{ matrix.major }})'
