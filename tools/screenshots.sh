#!/usr/bin/env bash
# Remakes docs/images by working the real window. Run ./dev test first, to build the driver.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
# The pictures show paths, so the program runs from a copy under a neutral name.
stage=${TMPDIR:-/tmp}/weightscope
mkdir "$stage"
trap 'rm -rf "$stage"' EXIT
cp -r "$root/build/release/"{lib,share} "$stage"
install -D "$root/build/release/tests/tour" "$stage/bin/tour"
PYTHONPATH=$root/tests/support "$root/dev" python "$root/tools/screenshot_models.py" "$stage"
"$root/build/release/bin/weightscope" quantize distilbert/distilgpt2 -o "$stage/distilgpt2-nf4" --type nf4 >/dev/null
ln -s "$("$root/dev" python -c 'import sys; print(sys.prefix)' | tail -1)" "$stage/venv"
export VIRTUAL_ENV=$stage/venv

cd "$stage"
QT_QPA_PLATFORM=xcb xvfb-run --auto-servernum --server-args="-screen 0 1600x1000x24" bin/tour -nocrashhandler <<EOF
size 1360 820
open HuggingFaceTB/SmolLM2-135M-Instruct
click pageOverview
scanned
shot overview.png
click pageTensors
type tensorSearch "role:linear"
sort tensorTree 13
sort tensorTree 13
shot tensors.png
menu "Close model"

open distilbert/distilgpt2
click recipeToggle
choose transformer.h.1.attn.c_proj.weight
menu "Prune single weights"
enter pruneAmount 40%
shot recipe.png
click recipeToggle
click pageEvaluate
click evaluateText
click evaluateRun
click worstToken
shot evaluate.png
click recipeToggle
start addQuantize
wait 300
pick quantizeMethod "Round to nearest"
click recipeToggle
click pageCompare
enter comparePath $stage/distilgpt2-nf4
shot compare.png
press Ctrl+E
type exportPath $stage/export
until exportSize "The export will take"
shot export.png
click closeExport
answer Discard
menu "Close model"

open HuggingFaceTB/SmolLM2-135M-Instruct
click pagePlan
enter planBatch 48
enter planMemory 8
shot plan.png
click recipeToggle
start addQuantize
wait 300
pick quantizeMethod "Round to nearest"
pick quantizeType "Q4_K_M,"
click pageQuantize
row quantizedTensors 2
shot quantize.png
click recipeToggle
answer Discard
menu "Close model"

open distilbert/distilbert-base-uncased-finetuned-sst-2-english
click pagePrune
click rankUnits
shot prune.png
click recipeToggle
answer Discard
menu "Close model"

menu "Light palette"
open microsoft/resnet-50
choose resnet.embedder.embedder.convolution.weight
shot tensor.png
menu "Close model"
open $stage/run
click pageHealth
shot health.png
click pageCompare
click followRun
click runLogScale
shot run.png
menu "Close model"

menu "Dark palette"
size 1360 980
press Ctrl+H
wait 1500
shot hardware.png
EOF
rm -f "$root/docs/images/"*.png
cp ./*.png "$root/docs/images"
