#!/usr/bin/env bash
# From chat logs about photos to a table of pretrained models. Run it again to resume.
#
#   examples/openvidial/photobook.sh LOGS WORK [more flags for fairseq-train]
#
# LOGS holds train.jsonl, valid.jsonl and the logs of SPLITS. The variables below change the models.
set -euo pipefail
logs=${1:?usage: $0 LOGS WORK} work=${2:?} more=("${@:3}")
: "${GENERATOR:=facebook/bart-base}" "${ENCODER:=sentence-transformers/all-MiniLM-L6-v2}"
: "${BACKBONE:=google/siglip-base-patch16-224}" "${UPDATES:=1500}" "${SPLITS:=test unseen}"
task=("$work/data" --user-dir mmdial_fairseq --task openvidial --no-progress-bar)
mkdir -p "$work"

once() { # OUTPUT COMMAND... runs the command unless WORK/OUTPUT is there
    [ -e "$work/$1" ] && return
    "${@:2}" >"$work/$1.partial"
    mv "$work/$1.partial" "$work/$1"
}

train() { # NAME UPDATES FLAGS...
    once "$1.log" fairseq-train "${task[@]}" --save-dir "$work/$1" --max-update "$2" "${@:3}" \
        --optimizer adam --weight-decay 0.01 --clip-norm 1 --batch-size 32 --max-src-sent 3 \
        --lr-scheduler polynomial_decay --warmup-updates $(($2 / 10)) --total-num-update "$2" \
        --save-interval-updates 500 --keep-interval-updates 1 --no-epoch-checkpoints "${more[@]}"
}

once ingest.log mmdial ingest "$logs" "$work/raw" --overwrite
once extract.log mmdial extract "$work/raw" --features --backbone "$BACKBONE"
once prepare.log mmdial prepare openvidial "$work/raw" "$work/data"

train NV "$UPDATES" --arch no_visual --pretrained "$GENERATOR" --lr 1e-4
train CV "$UPDATES" --arch coarse_visual --pretrained "$GENERATOR" --lr 1e-4
train discriminator $((3 * UPDATES)) --arch coarse_discriminator --pretrained "$ENCODER" --lr 3e-4 \
    --criterion negative_sampling --negatives 4

for name in NV CV discriminator; do
    once "$name.scores" fairseq-validate "${task[@]}" --path "$work/$name/checkpoint_best.pt" \
        --valid-subset "${SPLITS// /,}"
    sed -nE "s/.*valid on '(\w+)'.* (bits_per_reply|accuracy) ([0-9.]+).*/$name, \1: \2 \3/p" \
        "$work/$name.scores"
done
once CV.grounding mmdial grounding "$work/data" --path "$work/CV/checkpoint_best.pt" --split "${SPLITS##* }"
cat "$work/CV.grounding"
