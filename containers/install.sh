#!/bin/sh
# The install recipe of both images. It makes a virtual environment that any user can run.
#
#   TORCH    cpu, cuda (PyPI's build), or the address of an index that has another build
#   GLMNET   auto, yes or no: the glmnet plugin, which brings in GPL code
#   ATLASES  yes or no: download every atlas to PREFIX/atlases
set -eu

prefix=${1:?Usage: install.sh PREFIX}
source=$(cd "$(dirname "$0")/.." && pwd)
: "${TORCH:=cpu}" "${GLMNET:=auto}" "${ATLASES:=yes}"

refuse() {
    echo "Error: $1" >&2
    exit 64
}

if [ "$GLMNET" = auto ]; then
    # python-glmnet has a Linux wheel for x86-64 alone, and the image has no compiler.
    if [ "$(uname -m)" = x86_64 ]; then GLMNET=yes; else GLMNET=no; fi
fi
for setting in "GLMNET=$GLMNET" "ATLASES=$ATLASES"; do
    case $setting in
        *=yes | *=no) ;;
        *) refuse "$setting is neither yes nor no." ;;
    esac
done
case $TORCH in
    cpu) torch_index=https://download.pytorch.org/whl/cpu ;;
    cuda) torch_index= ;;
    *://*) torch_index=$TORCH ;;
    *) refuse "TORCH=$TORCH is not cpu, cuda or the address of an index." ;;
esac

install() {
    "$prefix/bin/python" -m pip install --no-cache-dir --constraint "$prefix/constraints.txt" "$@"
}

umask 022
python3 -m venv "$prefix"
cp "$source/constraints.txt" "$prefix/"
if [ -n "$torch_index" ]; then
    # Alone, since that index lacks the pinned versions of what torch needs.
    install --no-deps --index-url "$torch_index" torch
fi
set -- "${source}[dask]"
if [ "$GLMNET" = yes ]; then
    set -- "$@" "$source/plugins/bidsnet-glmnet"
fi
install "$@"
"$prefix/bin/python" -m pip check

mkdir -p "$prefix/atlases"
if [ "$ATLASES" = yes ]; then
    NILEARN_DATA="$prefix/atlases" "$prefix/bin/bidsnet" atlas fetch  # without a name, all of them
fi

cp "$source/containers/precompile.py" "$prefix/"
"$prefix/bin/python" -I "$prefix/precompile.py"

# Archives and temporary files keep modes of their own, whatever the umask.
chmod -R a+rX,go-w "$prefix"
