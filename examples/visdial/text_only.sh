#!/usr/bin/env bash
# A small model for dialogs that have neither images nor options: two seeds of GlCap, with word
# vectors from a pretrained encoder, each chosen on 100 held-out dialogs, and then their average.
#
#   examples/visdial/text_only.sh TRAIN.json VAL.json VAL_DENSE.json OUT [more fairseq-train flags]
set -euo pipefail
train=${1:?usage: $0 TRAIN.json VAL.json VAL_DENSE.json OUT} val=$2 dense=$3 out=${4:?name the OUT directory}

mkdir -p "$out"
python3 "$(dirname "$0")/hold_out.py" "$train" 100 "$out/rest.json" "$out/held.json"
mmdial prepare visdial "$out/rest.json" "$out/data" --split train --min-count 3
mmdial vectors "$out/data" --out "$out/vectors.json" --overwrite \
    --model "${ENCODER:-sentence-transformers/all-MiniLM-L6-v2}"
mmdial prepare visdial "$out/held.json" "$out/data" --split held --elmo "$out/vectors.json"
mmdial prepare visdial "$val" "$out/data" --split valid

for seed in 1 2; do
    fairseq-train "$out/data" --user-dir mmdial_fairseq --task visdial --save-dir "$out/seed$seed" \
        --arch dualvd_glcap --hidden-dim 192 --embed-dim 96 --lstm-layers 1 --seed $seed \
        --criterion dualvd_ranking --batch-size 15 --max-update 702 --num-workers 0 \
        --optimizer adam --weight-decay 0.1 --lr-scheduler cosine --warmup-updates 50 --lr 3e-3 --min-lr 1e-4 \
        --valid-subset held --best-checkpoint-metric mrr --maximize-best-checkpoint-metric \
        --no-epoch-checkpoints "${@:5}"
    mmdial rank "$out/data" --split valid --path "$out/seed$seed/checkpoint_best.pt" --out "$out/seed$seed.json"
done
mmdial rank "$out/data" --split valid --out "$out/both.json" \
    --path "$out/seed1/checkpoint_best.pt:$out/seed2/checkpoint_best.pt"
mmdial score-ranks "$out"/{seed1,seed2,both}.json --dialogs "$val" --dense "$dense"
