# Sourced by tools/test, after setup.sh. `setup_full` adds what the tests marked `full` need.
# The tests fetch their models from huggingface.co.

setup_full() {
    setup "[dev-full]"
    PATH=$PATH:$venv/llama/bin
    command -v llama-server >/dev/null || install_llama
    command -v chromium >/dev/null || install_from_debian chromium chromium
    command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 ||
        install_from_debian initdb postgresql
    command -v pgbouncer >/dev/null || [ -x /usr/sbin/pgbouncer ] ||
        install_from_debian pgbouncer pgbouncer
}

install_llama() {
    command -v micromamba >/dev/null ||
        fail "--full needs llama.cpp's llama-server on PATH, or micromamba to install it"
    echo "Installing llama.cpp" >&2
    rm -rf "$venv/llama"
    micromamba create -q -y -p "$venv/llama" -c conda-forge 'llama.cpp=*=cpu*' >&2 || {
        rm -rf "$venv/llama"
        fail "llama.cpp could not be installed; run this again to retry"
    }
}

# The program that is needed, and its package.
install_from_debian() {
    { [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null; } ||
        fail "--full needs $1 on PATH"
    echo "Installing $2" >&2
    { apt-get update -qq && apt-get install -qq -y --no-install-recommends "$2"; } >&2 ||
        fail "$2 could not be installed; run this again to retry"
}
