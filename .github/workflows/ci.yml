name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  linux:
    runs-on: ubuntu-24.04
    # Ubuntu's Chromium is a snap, and the tests make namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged --shm-size 2g --init
    strategy:
      fail-fast: false
      matrix:
        script: [test, wine, check-install]
    steps:
      - uses: actions/checkout@v5
      - run: |
          curl -fsSL -o /usr/local/bin/micromamba https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64
          chmod +x /usr/local/bin/micromamba
          rustup component add clippy rustfmt
          git config --global --add safe.directory '*'
      - run: scripts/${{ matrix.script }}
  desktops:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: |
          rustup toolchain install 1.95 --profile minimal --component clippy
          cargo +1.95 clippy --locked --all-targets -- -D warnings
          cargo +1.95 test --locked
          cargo +1.95 build --locked
          npm ci
      - name: The main job, with the runner's own Chrome
        run: node --test --test-force-exit e2e/installed.test.js
