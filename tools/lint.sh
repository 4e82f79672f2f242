#!/usr/bin/env bash
# usage: lint.sh BUILD_DIR TIDY_CACHE_DIR   (run it as ./dev lint)
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files -z --cached --others --exclude-standard "$@"; }

echo "clang-format"
files '*.cpp' '*.h' '*.cu' | xargs -0 clang-format-19 --dry-run --Werror
echo "shellcheck"
files '*.sh' dev .ci/run | xargs -0 shellcheck --external-sources
echo "ruff"
ruff check --quiet
ruff format --quiet --diff
echo "mypy"
files '*.py' ':!:tests/reference' ':!:tests/fuzz/seeds.py' | xargs -0 mypy --cache-dir "$2/../mypy"
echo "clang-tidy"
python tools/tidy.py "$1" "$2"
