# Runs the steps of .ci/run on every push.
name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 120
    env:
      XDG_CACHE_HOME: /cache
    defaults:
      run:
        shell: bash
    steps:
      - name: Install what a build needs
        run: apt-get update -qq && apt-get install -y -qq build-essential curl git python3-venv
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@v1
        with:
          toolchain: "1.95"
          components: clippy, rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: /cache/burnprobe-target
          key: target-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
      - run: .ci/run install
      - run: .ci/run format
      - run: .ci/run tests
      - run: .ci/run oldest-sklearn
      - run: .ci/run types
      - run: .ci/run clippy
      - run: .ci/run matrix-units
      - run: .ci/run macos
      - run: .ci/run arm
