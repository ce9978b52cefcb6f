#!/bin/sh
# Runs the images' install recipe without a container engine, then uses the result as an image
# would be used: by an unknown user, with no network and a read-only file system.
# Needs root on Linux, for the namespaces. Takes the recipe's TORCH, GLMNET and ATLASES.
set -eu

source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
unset PYTHONPATH

# The system's Python, since another user may not be able to reach one in a home folder.
PATH=/usr/bin:/bin sh "$source/containers/install.sh" "$work/bidsnet"

cd "$work"
mkdir -m 777 home tmp out
cat > confined.sh <<'CONFINED'
set -eu
for folder in tmp out; do
    mount --bind "$folder" "$folder"
done
if [ -d out/demo/bids ]; then
    mount --bind -o ro out/demo/bids out/demo/bids
fi
mount --bind -o ro home home
mount --bind -o ro bidsnet bidsnet
for folder in / /tmp /var/tmp; do
    if mountpoint -q "$folder"; then
        mount -o remount,bind,ro "$folder"
    fi
done
exec setpriv --reuid 54321 --regid 54321 --clear-groups env -i HOME="$PWD/home" TMPDIR="$PWD/tmp" \
    PATH="$PWD/bidsnet/bin:/usr/bin:/bin" NILEARN_DATA="$PWD/bidsnet/atlases" "$@"
CONFINED
confined() {
    unshare --mount --net sh confined.sh "$@"
}

if confined touch home/file 2> /dev/null; then
    echo "Error: the home folder is writable, so this check would show nothing." >&2
    exit 1
fi
confined bidsnet demo out/demo
confined bidsnet out/demo/bids out/steps group --target diagnosis --regions 1-90 --cv kfold:3 \
    --pipeline auto pearson+edges+pca+src group-lasso+hcc+relief+svm-multikernel
confined bidsnet out/demo/bids out/study group --target diagnosis --config hyper-network \
    --regions 1-90 --cv kfold:3 --set group-lasso.clusterings=2
if [ "${GLMNET:-auto}" = yes ] || [ "${GLMNET:-auto}-$(uname -m)" = auto-x86_64 ]; then
    confined bidsnet out/demo/bids out/glmnet participant --participant-label 01 \
        --regions 1-30 --connectivity glmnet-enet
fi
test -s out/demo/out/group/demo/report.html
test -s out/study/group/diagnosis/report.html
if find tmp -name '*.nbc' | grep .; then
    echo "Error: these kernels were compiled at run time. Extend containers/precompile.py." >&2
    exit 1
fi
echo "The recipe works."
