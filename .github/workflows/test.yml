name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  install:
    name: Install and demo (${{ matrix.os }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, macos-15-intel, windows-latest]
        python: ["3.11", "3.13"]
    defaults:
      run:
        shell: bash
    env:
      UV_PYTHON: ${{ matrix.python }}
      UV_TOOL_BIN_DIR: ${{ github.workspace }}/.tools/bin
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install --constraints requirements.lock ".[ocr,semantic]"
      - run: .tools/bin/postroom demo
      - run: .tools/bin/postroom import docs
      - run: .tools/bin/postroom search mailbox

  test:
    name: make test (${{ matrix.os }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # With CI set, a test whose service is missing fails. These runners have none of the services.
      - run: env -u CI make test
