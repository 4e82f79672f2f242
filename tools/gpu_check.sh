#!/usr/bin/env bash
# Checks and times the CUDA back end on a machine with a GPU, which needs neither Qt nor a compiler.
#
# usage: tools/gpu_check.sh pack FOLDER   copy the built command line, its libraries and this check into a new folder
#        FOLDER/gpu_check.sh              run the check there
#
# The status is 0 only if every part ran and passed. PYTHON names a Python that has PyTorch.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

pack() {
    local build=${WEIGHTSCOPE_BUILD:-$here/../build/release} folder=$1 library
    mkdir "$folder"
    mkdir -p "$folder"/{bin,lib/weightscope,lib/glibc}
    cp "$build/bin/weightscope" "$folder/bin"
    cp "$build"/lib/weightscope/libweightscope-cuda*.so "$folder/lib/weightscope"
    cp -r "$here/../resources/sample" "$here/gpu_check.sh" "$here/../tests/bench/gpu.py" "$folder"
    for library in $(ldd "$folder/bin/weightscope" "$folder"/lib/weightscope/* | grep -oP '\s\K/\S+(?= \(0x)' | sort -u); do
        case ${library##*/} in
        ld-linux* | lib[cm].so* | libdl.so* | librt.so* | libpthread.so*) cp "$library" "$folder/lib/glibc" ;;
        *) cp "$library" "$folder/lib" ;;
        esac
    done
    echo "Copy $folder to the machine with the GPU, and run gpu_check.sh in it."
}

choose_program() {
    local libraries=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export WEIGHTSCOPE_CUDA_MODULES=${WEIGHTSCOPE_CUDA_MODULES:-$here/lib/weightscope}
    program=(env "LD_LIBRARY_PATH=$libraries" "$here/bin/weightscope")
    # The machine's own C library suits its driver best, unless it is older than the program's.
    if ! "${program[@]}" --version >/dev/null 2>&1; then
        program=("$here"/lib/glibc/ld-linux* --library-path "$here/lib/glibc:$libraries" "$here/bin/weightscope")
    fi
}

self_test() {
    "${program[@]}" doctor --self-test
}

same_exports() {
    local type device
    for type in nf4 fp4 int8 w4a16 w8a16 fp8 q4_0 q8_0 q4_k_m; do
        local suffix=
        [[ $type != q* ]] || suffix=.gguf
        for device in cpu cuda; do
            "${program[@]}" quantize "$here/sample" -o "$scratch/$type-$device$suffix" --type $type --device $device \
                >"$scratch/log" 2>&1 || { cat "$scratch/log" && return 1; }
        done
        grep -q 'on cuda:0:' "$scratch/log" || { cat "$scratch/log" && return 1; }
        diff -rq "$scratch/$type-cpu$suffix" "$scratch/$type-cuda$suffix" || return 1
    done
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

timing() {
    "${PYTHON:-python3}" "$here/gpu.py" "$scratch" "${program[@]}"
}

if [[ $# == 2 && $1 == pack ]]; then
    pack "$2"
elif [[ $# == 0 && -x $here/bin/weightscope ]]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    choose_program
    failed=()
    printf '\n== The self-test\n' && self_test || failed+=(self-test)
    printf '\n== Exports on both devices\n' && same_exports || failed+=(exports)
    printf '\n== compute-sanitizer\n' && sanitizers || failed+=(compute-sanitizer)
    printf '\n== Timing against PyTorch\n' && timing || failed+=(timing)
    printf '\nFailed or did not run: %s\n' "${failed[*]:-nothing}"
    [[ ${#failed[@]} == 0 ]]
else
    sed -n '4,5s/^# //p' "${BASH_SOURCE[0]}" >&2
    exit 2
fi
