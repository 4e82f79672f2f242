#!/usr/bin/env bash
# Remakes docs/images by working the real window. Run ./dev test first, to build the driver.
#
# usage: screenshots.sh SST2.tsv    the development set of SST-2, with the columns text and label
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
# The pictures show paths, so the program runs from a copy under a neutral name.
stage=${TMPDIR:-/tmp}/weightscope
mkdir "$stage"
trap 'rm -rf "$stage"' EXIT
head -n 201 "$1" >"$stage/sst2.tsv"
cp -r "$root/build/release/"{lib,share} "$stage"
install -D "$root/build/release/tests/tour" "$stage/bin/tour"
granite=ibm-granite/granite-3.1-1b-a400m-instruct
smol=HuggingFaceTB/SmolLM2-135M-Instruct
classifier=distilbert/distilbert-base-uncased-finetuned-sst-2-english
PYTHONPATH=$root/tests/support "$root/dev" python -c 'import sys, hub; list(map(hub.download_model, sys.argv[1:]))' \
    $granite $smol $classifier distilbert/distilgpt2
ln -s "$("$root/dev" python -c 'import sys; print(sys.prefix)' | tail -1)" "$stage/venv"
export VIRTUAL_ENV=$stage/venv

cd "$stage"
QT_QPA_PLATFORM=xcb xvfb-run --auto-servernum --server-args="-screen 0 1600x1000x24" bin/tour -nocrashhandler <<EOF
size 1360 820
open $granite
shot structure.png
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
answer Discard
menu "Close model"

open $classifier
click pagePrune
click rankUnits
shot prune.png
click recipeToggle
click pageEvaluate
enter evaluateExamples $stage/sst2.tsv
$(for amount in 25% 50% 75%; do
    printf '%s\n' "click pagePrune" "enter unitsAmount $amount" "click pageEvaluate" "click evaluateRun"
done)
click pageExperiments
shot experiments.png
answer Discard
menu "Close model"

menu "Light palette"
open $smol
click pagePlan
click planTrain
enter planContext 2048
enter planBatch 8
enter planMemory 8
shot plan.png
click recipeToggle
start addQuantize
wait 300
pick quantizeMethod "Round to nearest"
pick quantizeType "Q4_K_M,"
click pageQuantize
click recipeToggle
row quantizedTensors 2
shot quantize.png
answer Discard
menu "Close model"

menu "Dark palette"
size 1360 980
press Ctrl+H
wait 1500
shot hardware.png
EOF
rm -f "$root/docs/images/"*.png
cp ./*.png "$root/docs/images"
