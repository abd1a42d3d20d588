#!/usr/bin/env bash
# From chat logs about photos to a table of pretrained models. Run it again to resume.
#
#   examples/openvidial/photobook.sh LOGS WORK [more flags for fairseq-train]
#
# LOGS holds train.jsonl, valid.jsonl and the logs of SPLITS. The variables below change the models.
# To choose settings, run it on what hold_out_themes.py writes, with SPLITS=held.
set -euo pipefail
logs=${1:?usage: $0 LOGS WORK} work=${2:?} more=("${@:3}")
: "${GENERATOR:=facebook/bart-base}" "${ENCODER:=sentence-transformers/all-MiniLM-L6-v2}"
: "${DECODER:=HuggingFaceTB/SmolLM2-135M-Instruct}"
: "${BACKBONE:=google/siglip-base-patch16-224}" "${DETECTOR:=facebook/detr-resnet-50}"
: "${PROMPTED:=HuggingFaceTB/SmolVLM-256M-Instruct}" "${SPLITS:=test unseen}"
# These suit two cores without bfloat16. On a faster machine, raise the updates and set SHARDS=1.
: "${UPDATES:=250}" "${DECODER_UPDATES:=570}" "${SHARDS:=4}" # replies are written for one context in SHARDS
: "${MIN_DIST2:=0.3}" # of reranked samples on valid
here=$(dirname "$0")
task=("$work/data" --user-dir mmdial_fairseq --task openvidial --no-progress-bar)
mkdir -p "$work"

once() { # OUTPUT COMMAND... runs the command unless WORK/OUTPUT is there
    [ -e "$work/$1" ] && return
    "${@:2}" >"$work/$1.partial"
    mv "$work/$1.partial" "$work/$1"
}

train() { # NAME UPDATES FLAGS...
    once "$1.log" fairseq-train "${task[@]}" --save-dir "$work/$1" --max-update "$2" \
        --optimizer adam --weight-decay 0.01 --clip-norm 1 --batch-size 32 --max-src-sent 3 --ignore-speakers \
        --lr-scheduler polynomial_decay --warmup-updates $(($2 / 10)) --total-num-update "$2" \
        --disable-validation --save-interval-updates 100 --keep-interval-updates 1 --no-epoch-checkpoints \
        "${@:3}" "${more[@]}"
}

once ingest.log mmdial ingest "$logs" "$work/raw" --overwrite
once extract.log mmdial extract "$work/raw" --features --objects --backbone "$BACKBONE" --grid-size 224 \
    --detector "$DETECTOR" --detector-size 400 --max-objects 4
once prepare.log mmdial prepare openvidial "$work/raw" "$work/data"

# The generators learn the game's language once, and then part ways on the same batches.
train text $((8 * UPDATES / 5)) --arch no_visual --pretrained "$GENERATOR" --lr 1e-4
from_text=(--finetune-from-model "$work/text/checkpoint_last.pt" --lr 1e-4 --seed 2)
train NV "$UPDATES" --arch no_visual "${from_text[@]}"
train CV "$UPDATES" --arch coarse_visual "${from_text[@]}"
train FV "$UPDATES" --arch fine_visual "${from_text[@]}"
train backward $(((UPDATES + 1) / 2)) --arch backward_text "${from_text[@]}"
train discriminator $((16 * UPDATES / 5)) --arch coarse_discriminator --pretrained "$ENCODER" --freeze-encoder \
    --dropout 0 --lr 2e-3 --batch-size 48 --criterion negative_sampling --negatives 4

# A decoder alone reads whole episodes. Its rate is steady at first, and falls over the last third.
steady=$((2 * DECODER_UPDATES / 3))
decoder=(--arch no_visual --pretrained "$DECODER" --max-src-sent 0 --lr 1.5e-4 --batch-size 48 --save-dir "$work/decoder")
train steady "$steady" "${decoder[@]}" --warmup-updates 10 --power 0
train decoder "$DECODER_UPDATES" "${decoder[@]}" --warmup-updates "$steady" --reset-lr-scheduler

generate() { # NAME SPLIT FLAGS... writes CV's lists to WORK/NAME.SPLIT$lists
    once "$1.$2.log" fairseq-generate "${task[@]}" --path "$work/CV/checkpoint_last.pt" --gen-subset "$2" \
        --discriminator "$work/discriminator/checkpoint_last.pt" --max-len-b 40 --num-shards "$SHARDS" \
        --nbest-out "$work/$1.$2.jsonl" --quiet "${@:3}"
}
beam=(--beam 5 --backward-model "$work/backward/checkpoint_last.pt" --mi-terms length --mi-weights 1,0,0,0)
samples=(--beam 10 --nbest 10 --sampling --sampling-topk 10 --mi-terms length,consensus)
tests=() lists=.jsonl
((SHARDS == 1)) || lists=.shard0.jsonl

generate beam valid "${beam[@]}"
generate sampled valid "${samples[@]}"
once tuned.txt mmdial tune "$work/sampled.valid$lists" --min-dist2 "$MIN_DIST2"
read -ra weights < <(tail -1 "$work/tuned.txt")
for split in $SPLITS; do
    once "$split.bits" python "$here/bits.py" "$work/data" "$split" "$work"/{NV,CV,FV,decoder}/checkpoint_last.pt
    generate beam "$split" "${beam[@]}"
    generate sampled "$split" "${samples[@]}" "${weights[@]}"
    cat "$work/$split.bits"
    mmdial score --partial "$work"/{beam,sampled}".$split$lists"
    tests+=(--test "$work/beam.$split$lists")
done
mmdial tune "$work/beam.valid$lists" "${tests[@]}"
once discriminator.scores fairseq-validate "${task[@]}" --path "$work/discriminator/checkpoint_last.pt" \
    --valid-subset "${SPLITS// /,}"
sed -nE "s/.*valid on '(\w+)'.* accuracy ([0-9.]+).*/discriminator, \1: accuracy \2/p" "$work/discriminator.scores"

# On a twelfth of the last split's lists, beside a model that is only prompted.
once CV.jsonl awk 'NR % 12 == 1' "$work/beam.$split$lists"
once prompted.jsonl python "$here/prompted.py" "$PROMPTED" "$work/raw" "$work/CV.jsonl"
mmdial score --partial "$work/CV.jsonl" "$work/prompted.jsonl"
