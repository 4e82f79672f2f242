#!/usr/bin/env bash
# usage: lint.sh BUILD_DIR TIDY_CACHE_DIR   (run it as ./dev lint)
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files -z --cached --others --exclude-standard "$@"; }

echo "clang-format"
files '*.cpp' '*.h' '*.cu' | xargs -0 clang-format-19 --dry-run --Werror
echo "system calls"
# Porting means writing core/base/posix again, and nothing else.
libraries='ATen/|c10/|torch/|cuda_runtime|fmt/|hwy/|libdeflate|oniguruma|openssl/|qcustomplot|simdjson|spdlog/|unicode/|xxhash|yaml|zlib'
libraries+='|curl/|flatbuffers/|google/protobuf/|csv|jerror|jpeglib|libexif/|png|webp/'
if git grep --untracked -nP "^\s*#include <(?!$libraries).*\.h>" -- app core views ':!core/base/posix'; then
    echo "Call the system through core/base, or list a new library in tools/lint.sh." >&2
    exit 1
fi
echo "type names"
# Two types of one name in one namespace link without a word, and then share whichever destructor came first.
# shellcheck disable=SC2016 # This is awk.
files '*.h' ':!:*-inl.h' | xargs -0 awk '
    FNR == 1 { space = "" }
    /^namespace / { space = $2 }
    /^(struct|class|enum class) [A-Za-z0-9]+( final)? [:{]/ {
        name = space "::" ($1 == "enum" ? $3 : $2)
        if (name in seen) { print name " is defined in " seen[name] " and in " FILENAME; failed = 1 }
        seen[name] = FILENAME
    }
    END { exit failed }'
echo "shellcheck"
files '*.sh' dev .ci/run | xargs -0 shellcheck --external-sources
echo "ruff"
ruff check --quiet
ruff format --quiet --diff
echo "mypy"
files '*.py' ':!:tests/reference' ':!:tests/gpu' ':!:tests/fuzz/seeds.py' | xargs -0 mypy --cache-dir "$2/../mypy"
echo "clang-tidy"
python tools/tidy.py "$1" "$2"
