#!/usr/bin/env bash
# The figures on real photos in docs/results.md. From the project's root:
#   benchmarks/coco_photos.sh PHOTOS OUT
# PHOTOS holds images/ and the captions.jsonl that coco_photos.py describes.
set -euo pipefail
photos=$1 out=$2
train="fairseq-train --user-dir mmdial_fairseq --optimizer adam --precision fp32"
train+=" --no-epoch-checkpoints --num-workers 0"
python -m benchmarks.coco_photos "$photos" "$out"

mmdial ingest "$out/log.jsonl" "$out/raw" --valid 0.125 --test 0.25
mmdial extract "$out/raw" --detector-size 400 --grid-size 320
mmdial prepare openvidial "$out/raw" "$out/data"
for kind in coarse fine; do
    $train "$out/data" --task openvidial --arch ${kind}_discriminator \
        --criterion negative_sampling --negatives 4 --encoder-layers 1 --encoder-embed-dim 64 \
        --encoder-ffn-embed-dim 128 --encoder-attention-heads 2 --hidden-dim 256 --lr 2e-3 \
        --batch-size 32 --max-epoch 40 --validate-interval 5 --save-interval 5 \
        --best-checkpoint-metric accuracy --maximize-best-checkpoint-metric --save-dir "$out/$kind"
done
python -m benchmarks.photo_matching "$out/data" "$out"/{coarse,fine}/checkpoint_best.pt

mmdial extract "$photos/images" --grids --grid-size 320 --out "$out/graphs/grids.h5"
$train "$out/graphs" --task scene_graph --arch relation_encoder --hidden-dim 128 --embed-dim 64 \
    --lr 2e-3 --batch-size 8 --max-epoch 20 --validate-interval 20 --save-interval 20 \
    --save-dir "$out/encoder"

mmdial extract "$photos/images" --out "$out/regions.h5" --detector-size 400 --max-objects 12 \
    --relations "$out/encoder/checkpoint_last.pt" --captions
captions=(--captions "$out/regions.captions.json")
mmdial vectors "$out/train_dialogs.json" "${captions[@]}" --out "$out/words.json" \
    --model sentence-transformers/all-MiniLM-L6-v2
mmdial prepare visdial "$out/train_dialogs.json" "$out/dialogs" --split train --min-count 1 \
    --features "$out/regions.h5" "${captions[@]}" --elmo "$out/words.json"
mmdial prepare visdial "$out/val_dialogs.json" "$out/dialogs" --split valid \
    --features "$out/regions.h5" "${captions[@]}"
$train "$out/dialogs" --task visdial --arch dualvd --criterion dualvd_ranking --hidden-dim 64 \
    --embed-dim 32 --lstm-layers 1 --dropout 0.1 --lr 3e-3 --batch-size 8 --max-epoch 30 \
    --validate-interval 10 --save-interval 30 --save-dir "$out/dualvd"
