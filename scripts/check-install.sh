#!/bin/sh
# Follow each recipe in docs/install.md outside the checkout, with no compiler and empty caches.
# The git URL gives the last commit, and the wheel gives the work tree.
set -eu

checkout=$PWD
python=$(python -c 'import os, sys; print(os.path.realpath(sys.executable))')
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
unset VIRTUAL_ENV PYTHONPATH
export PATH="$checkout/.tools/bin:$PATH" CC=/bin/false CXX=/bin/false
export UV_PYTHON_DOWNLOADS=never UV_CACHE_DIR="$temporary_directory/uv-cache"
export PIP_QUIET=1 PIP_CACHE_DIR="$temporary_directory/pip-cache" PIP_COMPILE=0
export UV_TOOL_DIR="$temporary_directory/tools" UV_TOOL_BIN_DIR="$temporary_directory/bin"
export COMMONFINDER_PASSPHRASE="check-install passphrase"

exit_with_error() {
    echo "$1" >&2
    exit 1
}

# Usage: check_demo BIN_DIRECTORY EXPECTED_TRANSPORT
check_demo() {
    "$1/commonfinder" demo --json >demo.json
    "$python" -c 'import json, sys; report = json.load(open("demo.json"))
assert report["suggestions"] and report["transport"] == sys.argv[1], report' "$2"
}

check_stdio_server() {
    echo '{"jsonrpc": "2.0", "id": 1, "method": "online"}' |
        "$1/commonfinder" serve --stdio --profile "$(mktemp -d -p .)/profile" --name Ann \
            --listen /ip4/127.0.0.1/tcp/0 >response.json
    grep -Eq '"result": ?true' response.json || exit_with_error "serve --stdio is not online"
}

open_online_peer() {
    "$1/python" "$checkout/examples/three_friends.py" >/dev/null
}

# Usage: install_missing_extra COMMAND... Runs the install command in COMMAND's error message.
install_missing_extra() {
    if "$@" 2>error.txt; then exit_with_error "expected a missing extra: $*"; fi
    install_command=$(sed -n 's/.*Add it with `\([^`]*\)`.*/\1/p' error.txt | tail -n 1)
    [ -n "$install_command" ] || exit_with_error "no install command in: $(cat error.txt)"
    echo "  $install_command"
    sh -c "$install_command" 2>install.txt || exit_with_error "$(cat install.txt)"
}

print_size() {
    echo "  $(du -sm "$1" | cut -f 1) MB installed"
}

uv build --quiet --python "$python" --out-dir "$temporary_directory/dist"
cd "$temporary_directory"
wheel=file://$(echo "$temporary_directory"/dist/*.whl)
url="git+$("$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$checkout")"
cp "$checkout/overrides.txt" .  # uv splits the value of --overrides at spaces.

for source in "$wheel" "$url"; do
    echo "uv tool install [cli,p2p]: $source"
    uv tool install --quiet --python "$python" --overrides overrides.txt \
        "commonfinder[cli,p2p] @ $source"
    print_size tools
    check_demo bin libp2p
    uv tool uninstall --quiet commonfinder

    echo "uv tool install [tui,p2p], then the sim extra: $source"
    uv tool install --quiet --python "$python" --overrides overrides.txt \
        "commonfinder[tui,p2p] @ $source"
    print_size tools
    if tools/commonfinder/bin/python -c 'import scipy' 2>/dev/null; then
        exit_with_error "the tui and p2p extras installed scipy"
    fi
    check_stdio_server bin
    install_missing_extra bin/commonfinder demo --json
    check_demo bin libp2p
    uv tool uninstall --quiet commonfinder

    echo "uv pip install [p2p]: $source"
    uv venv --quiet --python "$python" library
    uv pip install --quiet --python library --overrides overrides.txt "commonfinder[p2p] @ $source"
    print_size library
    open_online_peer library/bin
    library/bin/python "$checkout/examples/own_host.py" >/dev/null

    echo "uv add [p2p]: $source"
    uv init --quiet --bare --python "$python" app
    sed -n '/^\[tool.uv]/,/^]/p' "$checkout/docs/install.md" >>app/pyproject.toml
    (cd app && uv add --quiet --python "$python" "commonfinder[p2p] @ $source")
    open_online_peer app/.venv/bin

    echo "pip install, then [cli], then the p2p extra: $source"
    uv venv --quiet --seed --python "$python" pip
    pip/bin/pip install "commonfinder @ $source"
    pip/bin/python -c 'from commonfinder.plugin import open_peer'
    pip/bin/pip install "commonfinder[cli] @ $source"
    check_demo pip/bin memory
    install_missing_extra open_online_peer pip/bin
    check_demo pip/bin libp2p

    rm -rf library app pip
done

# An override is obsolete once libp2p's own requirement has a wheel.
grep -o 'libp2p==[0-9.]*' "$checkout/pyproject.toml" >libp2p.txt
for name in $(grep -Eo '^[a-z]+' overrides.txt); do
    grep -v "^$name" overrides.txt >other-overrides.txt
    if uv pip compile --python "$python" --only-binary "$name" --overrides other-overrides.txt \
        libp2p.txt >/dev/null 2>&1; then
        exit_with_error "libp2p resolves without the override of $name: remove the override"
    fi
done
echo "Every recipe works."
