name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.command }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        command:
          - scripts/lint
          - scripts/test
          - scripts/test -m slow
          - scripts/test --postgresql tests/web
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests run the last release.
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - run: ${{ matrix.command }}
