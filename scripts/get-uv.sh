#!/bin/sh
# Put uv at .tools/bin/uv: the machine's own if it is recent enough, else one that pip fetches.
set -eu

mkdir -p .tools/bin
rm -f .tools/bin/uv
case $(uv --version 2>/dev/null || true) in
    "" | "uv 0."[0-8].*) ;;
    *) exec ln -s "$(command -v uv)" .tools/bin/uv ;;
esac

fetch() {
    "$1" -m pip install --quiet --disable-pip-version-check --only-binary :all: --upgrade \
        --target .tools 'uv>=0.9,<1'
}

for python in "${PYTHON:-python3}" python3 python3.15 python3.14; do
    if "$python" -m pip --version >/dev/null 2>&1; then
        echo "Fetching uv into .tools/"
        fetch "$python"
        exit
    elif "$python" -m venv --clear .tools/pip >/dev/null 2>&1; then
        echo "Fetching uv into .tools/"
        fetch .tools/pip/bin/python
        exit
    fi
done

echo "Cannot fetch uv: no Python here has pip or ensurepip." >&2
echo "Install uv, or on Debian and Ubuntu: sudo apt install python3-venv" >&2
exit 1
