#!/bin/sh
# For each Python named, installs a wheel of this checkout and then its last commit through git,
# and runs the demo with each from outside the checkout.
set -eu

[ $# -gt 0 ] || set -- python3.11 python3.13
source=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$source" rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
cd "$work"

check() {
    venv/bin/python -m pip install --quiet --constraint "$source/constraints.txt" "$1"
    venv/bin/python -m pip check
    venv/bin/bidsnet demo demo
    test -s demo/out/group/demo/report.html
    venv/bin/bidsnet demo/bids demo/out group --target diagnosis --config hyper-network --dry-run
    echo "Passed: $(venv/bin/python --version), $1"
    # The dependencies stay, since they take most of the time.
    venv/bin/python -m pip uninstall --quiet --yes bidsnet
    rm -rf demo venv/lib/python*/site-packages/bidsnet
}

for python in "$@"; do
    "$python" -m venv --clear venv
    venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist "$source"
    check dist/bidsnet-*.whl
    check "git+file://$source@$commit"
done
