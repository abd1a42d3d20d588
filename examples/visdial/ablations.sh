#!/usr/bin/env bash
# Table 3: trains DualVD and its eight ablations, and compares each with DualVD on valid.
#
#   examples/visdial/ablations.sh DATA OUT [more fairseq-train flags]
set -euo pipefail
data=${1:?usage: $0 DATA OUT} out=${2:?name the OUT directory}

submissions=()
for arch in dualvd dualvd_{objrep,relrep,visnorel,vismod,glcap,locap,semmod,no_elmo}; do
    "$(dirname "$0")/train.sh" "$data" "$out/$arch" --arch "$arch" "${@:3}"
    mmdial rank "$data" --path "$out/$arch/checkpoint_best.pt" --split valid --out "$out/$arch.json"
    submissions+=("$out/$arch.json")
done
mmdial score-ranks "${submissions[@]}" --dialogs "$data/valid.dialogs"
