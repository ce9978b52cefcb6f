name: Containers

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: containers-${{ github.ref }}
  cancel-in-progress: true

jobs:
  docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build
        run: docker build --tag bidsnet .
      - name: Run as an unknown user, read-only and offline
        run: |
          mkdir -m 777 "$RUNNER_TEMP/out"
          cd "$RUNNER_TEMP"
          confined=(docker run --rm --read-only --network none --user 54321:54321 -v "$PWD/out:/out")
          "${confined[@]}" bidsnet demo /out/demo
          test -s out/demo/out/group/demo/report.html
          "${confined[@]}" -v "$PWD/out/demo/bids:/data:ro" bidsnet /data /out/aal participant \
            --participant-label 01 --atlas aal116 --connectivity pearson glmnet-enet

  apptainer:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install Apptainer
        run: |
          sudo add-apt-repository --yes ppa:apptainer/ppa
          sudo apt-get install --yes apptainer-suid
      - name: Build
        run: sudo apptainer build "$RUNNER_TEMP/bidsnet.sif" singularity.def
      - name: Run without a home folder, and offline
        run: |
          mkdir "$RUNNER_TEMP/out"
          cd "$RUNNER_TEMP"
          confined=(apptainer run --cleanenv --no-home --net --network none -B "$PWD/out:/out")
          "${confined[@]}" bidsnet.sif demo /out/demo
          test -s out/demo/out/group/demo/report.html
          "${confined[@]}" -B "$PWD/out/demo/bids:/data:ro" bidsnet.sif /data /out/aal participant \
            --participant-label 01 --atlas aal116 --connectivity pearson glmnet-enet
