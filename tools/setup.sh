# Sourced by the scripts beside it. `setup EXTRAS` leaves the project installed in "$venv".

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd -P)
venv=$root/.venv

fail() {
    echo "$0: $1" >&2
    exit 2
}

find_python() {
    for python in python3 python python3.15 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    fail "Python 3.11 or newer is needed, and none is on PATH"
}

# A venv breaks when the checkout moves or its Python is removed.
make_venv() {
    [ "$(cat "$venv/made-in" 2>/dev/null)" = "$root" ] && [ -x "$venv/bin/python" ] && return
    find_python
    echo "Creating $venv" >&2
    "$python" -m venv --clear "$venv" >&2 ||
        fail "$python cannot create a venv (on Debian and Ubuntu, install python3-venv)"
    printf '%s\n' "$root" >"$venv/made-in"
}

# A copy of pyproject.toml marks each install that succeeded.
setup() {
    make_venv
    cmp -s "$root/pyproject.toml" "$venv/installed$1" && return
    echo "Installing turn-orchestrator$1" >&2
    rm -f "$venv/installed$1"
    (cd "$root" && "$venv/bin/python" -m pip install -q --disable-pip-version-check -e ".$1") >&2 ||
        fail "the install failed; run this again to retry"
    cp "$root/pyproject.toml" "$venv/installed"
    cp "$root/pyproject.toml" "$venv/installed$1"
}
