# Sourced by tools/test, after setup.sh. `setup_full` adds what the tests of real speech need.
# The tests fetch their models from huggingface.co.

setup_full() {
    setup "[dev-full]"
    PATH=$PATH:$venv/llama/bin
    command -v llama-server >/dev/null || install_llama
    command -v chromium >/dev/null || install_chromium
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

install_chromium() {
    { [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null; } ||
        fail "--full needs chromium on PATH"
    echo "Installing Chromium" >&2
    { apt-get update -qq && apt-get install -qq -y --no-install-recommends chromium; } >&2 ||
        fail "Chromium could not be installed; run this again to retry"
}
