name: Systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: systems-${{ github.ref }}
  cancel-in-progress: true

jobs:
  use:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.11"
      - name: Install
        run: python -m pip install . pytest hypothesis
      - name: Run both levels in parallel, repeat them, and predict
        run: |
          cd "$RUNNER_TEMP"
          bidsnet demo demo
          bidsnet demo demo
          test -s demo/out/group/demo/report.html
          bidsnet demo/bids out group --target diagnosis --n-cpus 2
          bidsnet predict out/group/diagnosis/models/auto.bidsnet demo/bids predicted
      - name: Test the readers of tables
        run: python -m pytest tests/test_tables.py tests/test_phenotypes.py
