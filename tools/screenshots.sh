#!/usr/bin/env bash
# Remakes docs/images by driving the window through the whole job. Run ./dev test first, to build the driver.
# usage: screenshots.sh MODEL_FOLDER
set -euo pipefail

model=$(realpath "${1:?usage: screenshots.sh MODEL_FOLDER}")
root=$(realpath "$(dirname "$0")/..")
# The pictures show paths, so the program runs from a copy under a neutral name.
stage=${TMPDIR:-/tmp}/weightscope
mkdir "$stage"
trap 'rm -rf "$stage"' EXIT
cp -r "$root/build/release/"{lib,share} "$stage"
install -D "$root/build/release/tests/test_window" "$stage/bin/test_window"

WINDOW_TEST_MODEL=$model WINDOW_TEST_OUTPUT=$stage QT_QPA_PLATFORM=xcb \
    xvfb-run --auto-servernum --server-args="-screen 0 1600x1000x24" "$stage/bin/test_window" theWholeJob \
    anAdapterTakesItsBaseAndModulesCanBeFrozen
cp "$stage/"{start,adapter,pruned,recipe,export,hardware}.png "$root/docs/images"
