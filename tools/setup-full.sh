# Sourced by tools/test, after setup.sh. `setup_full` adds what the tests marked `full` need.
# The tests fetch their models from huggingface.co.

setup_full() {
    setup "[dev-full]"
    PATH=$PATH:$venv/llama/bin
    command -v llama-server >/dev/null || install_llama
    command -v chromium >/dev/null || install_from_debian chromium chromium
    command -v firefox-esr >/dev/null || install_from_debian Firefox firefox-esr
    command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 ||
        install_from_debian initdb postgresql
    command -v pgbouncer >/dev/null || [ -x /usr/sbin/pgbouncer ] ||
        install_from_debian pgbouncer pgbouncer
    command -v pulseaudio >/dev/null || install_from_debian pulseaudio pulseaudio
    command -v parec >/dev/null || install_from_debian parec pulseaudio-utils
    "$venv/bin/python" -c 'import ctypes.util as u; exit(not u.find_library("portaudio"))' ||
        install_from_debian PortAudio libportaudio2
    find /usr/lib /usr/lib64 -maxdepth 3 -name libasound_module_pcm_pulse.so 2>/dev/null | grep -q . ||
        install_from_debian "ALSA's PulseAudio plugin" libasound2-plugins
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

# What is needed, and its package.
install_from_debian() {
    { [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null; } ||
        fail "--full needs $1, which Debian has in $2"
    echo "Installing $2" >&2
    { apt-get update -qq && apt-get install -qq -y --no-install-recommends "$2"; } >&2 ||
        fail "$2 could not be installed; run this again to retry"
}
