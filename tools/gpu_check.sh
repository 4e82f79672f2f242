#!/usr/bin/env bash
# Checks and times everything that runs on a GPU, on a machine that has one. It needs no Qt, compiler or network there.
#
# usage: tools/gpu_check.sh pack FOLDER   copy the built command line, its libraries and this check into a new folder
#        FOLDER/gpu_check.sh [PART...]    run the check there, or some of its parts
#
# The status is 0 only if every part ran and passed. PYTHON names a Python that has PyTorch.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python=${PYTHON:-python3}

pack() {
    local root=$here/.. folder=$1 library
    local build=${WEIGHTSCOPE_BUILD:-$root/build/release}
    mkdir "$folder"
    mkdir -p "$folder"/{bin,lib/weightscope,lib/glibc}
    strip -o "$folder/bin/weightscope" "$build/bin/weightscope"
    cp "$build"/lib/weightscope/*.so "$folder/lib/weightscope"
    cp -r "$root/resources/sample" "$root/tools/sample/text.txt" "$here/gpu_check.sh" \
        "$root"/tests/gpu/{check,program,timing}.py "$folder"
    PYTHONPATH=$root/tests/reference:$root/tests/support "$root/dev" python "$root/tests/gpu/make_models.py" "$folder/models"
    for library in $(ldd "$folder/bin/weightscope" "$folder"/lib/weightscope/* | grep -oP '\s\K/\S+(?= \(0x)' | sort -u); do
        case $library in
        */torch/* | */nvidia/*) ;; # That machine has its own.
        */ld-linux*) cp "$library" "$folder/bin" ;; # The program looks for its modules from here.
        */lib[cm].so* | */libdl.so* | */librt.so* | */libpthread.so*) cp "$library" "$folder/lib/glibc" ;;
        *) cp "$library" "$folder/lib" ;;
        esac
    done
}

choose_program() {
    local libraries=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    WEIGHTSCOPE_LIBTORCH=$("$python" -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')
    program=(env "LD_LIBRARY_PATH=$libraries" "$here/bin/weightscope")
    # The machine's own C library suits its driver best, unless it is older than the program's.
    if ! "${program[@]}" --version >/dev/null 2>&1; then
        program=("$here"/bin/ld-linux* --library-path "$here/lib/glibc:$libraries" "$here/bin/weightscope")
    fi
    export WEIGHTSCOPE_LIBTORCH WEIGHTSCOPE_COMMAND=${program[*]@Q}
}

# The probe before any export runs every kernel.
sanitizers() {
    command -v compute-sanitizer >/dev/null || { echo "compute-sanitizer is not on PATH." && return 1; }
    local tool
    for tool in memcheck initcheck; do
        WEIGHTSCOPE_CUDA_EXACT_BUFFERS=1 compute-sanitizer --tool $tool --target-processes all --error-exitcode 1 \
            "${program[@]}" quantize "$here/sample" --dry-run --type nf4 --device cuda | grep '^=====' || return 1
    done
}

run_part() {
    case $1 in
    sanitizers) sanitizers ;;
    exports | networks | edits | memory) "$python" -u "$here/check.py" "$scratch" "$1" ;;
    *) "$python" -u "$here/timing.py" "$scratch" "$1" ;;
    esac
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if [[ $# == 2 && $1 == pack ]]; then
    pack "$2"
elif [[ -x $here/bin/weightscope ]]; then
    choose_program
    failed=()
    (($# > 0)) || set -- self_test exports sanitizers networks edits memory quantizing running calibrating
    for part in "$@"; do
        printf '\n== %s, at %d s\n' "$part" $SECONDS
        run_part "$part" || failed+=("$part")
    done
    printf '\nFailed or did not run, after %d s: %s\n' $SECONDS "${failed[*]:-nothing}"
    [[ ${#failed[@]} == 0 ]]
else
    sed -n '4,5s/^# //p' "${BASH_SOURCE[0]}" >&2
    exit 2
fi
