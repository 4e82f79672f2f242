# shellcheck shell=bash
# Installs what is missing, and says first what and how large. `./dev` sources this file.

installer_dir=$(dirname "${BASH_SOURCE[0]}")
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/weightscope
# Outside the checkout, so that clones share its 5 GB.
venv=$cache_dir/venv

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "sudo is missing; as root, run: $*"
        sudo "$@"
    fi
}

# usage: install_apt_packages GROUP...   where installer/apt-GROUP.txt lists the packages
install_apt_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This system has no apt; the packages in installer/apt-*.txt are assumed to be installed."
        return
    fi
    local group package missing=()
    for group in "$@"; do
        while read -r package; do
            [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
        done < <(grep -v '^#' "$installer_dir/apt-$group.txt")
    done
    ((${#missing[@]} > 0)) || return 0

    say "Installing with apt: ${missing[*]}"
    as_root apt-get update -qq || say "Some package lists could not be refreshed; trying with those at hand."
    local size
    size=$(LC_ALL=C apt-get install -qq --print-uris --no-install-recommends "${missing[@]}" |
        awk '{ bytes += $3 } END { printf "%d packages, %.0f MB", NR, bytes / 1e6 }')
    say "With what they need, that is $size to download."
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# usage: install_python_packages build|test
install_python_packages() {
    local requirements=$installer_dir/python/$1.txt pins=$installer_dir/python/pins.txt
    local stamp=$venv/installed-$1 wanted
    wanted=$(cat "$installer_dir"/python/*.txt | sha256sum)
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        # The system's Python, since one from conda or pyenv may be too old or go away.
        local python=/usr/bin/python3
        [[ -x $python ]] || python=python3
        "$python" -m venv --clear "$venv"
    fi
    [[ $(cat "$stamp" 2>/dev/null) != "$wanted" ]] || return 0

    if [[ $1 == build ]]; then
        say "Installing PyTorch, for its LibTorch, into $venv: about 2.7 GB to download and 5 GB on disk."
    else
        say "Installing transformers, bitsandbytes and the test tools into $venv: about 330 MB to download."
    fi
    "$venv/bin/python" -m pip install --quiet --no-cache-dir -r "$requirements" -c "$pins" >&2
    if [[ $1 == test ]]; then
        DS_BUILD_OPS=0 "$venv/bin/python" -m pip install --quiet --no-cache-dir --no-deps -r "$installer_dir/python/bare.txt" >&2
    fi
    echo "$wanted" >"$stamp"
}

# The judge of GGUF exports. Without it, their tests are skipped.
install_llama_cpp() {
    local prefix=$cache_dir/llama.cpp build=9222
    [[ $(cat "$prefix/installed" 2>/dev/null) != "$build" ]] || return 0
    if ! command -v micromamba >/dev/null; then
        say "micromamba is missing, so llama.cpp is not installed from conda-forge."
        return
    fi
    say "Installing llama.cpp from conda-forge into $prefix: about 1 GB on disk."
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "llama.cpp=$build=cpu*" >&2
    echo "$build" >"$prefix/installed"
}

# usage: install_peer NAME SIZE   where installer/NAME.txt lists the packages
# In a folder of its own, which only the check that needs it puts on the path. It uses the tests' PyTorch.
install_peer() {
    local prefix=$cache_dir/$1 requirements=$installer_dir/$1.txt
    ! cmp -s "$requirements" "$prefix/installed" || return 0
    say "Installing $1 into $prefix: about $2 on disk."
    rm -rf "$prefix"
    "$venv/bin/python" -m pip install --quiet --no-cache-dir --no-compile --no-deps --target "$prefix" \
        -r "$requirements" >&2
    cp "$requirements" "$prefix/installed"
}

# usage: install_other_torch RELEASE   only to build against
install_other_torch() {
    local prefix=$cache_dir/torch-$1
    [[ ! -d $prefix/torch ]] || return 0
    say "Installing PyTorch $1, without what it needs to run, into $prefix: about 1 GB on disk."
    "$venv/bin/python" -m pip install --quiet --no-cache-dir --no-compile --no-deps --target "$prefix" "torch==$1.*" >&2
}

torch_dir() {
    "$venv/bin/python" -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])'
}
