#!/usr/bin/env bash
# The paper's recipe, for VisDial 1.0 and 0.9 alike: 16 epochs in batches of 15 dialogs, dropout 0.5,
# two epochs of warm-up from 2e-4 to 1e-3, then a cosine down to 3.4e-4.
#
#   examples/visdial/train.sh DATA SAVE_DIR [more fairseq-train flags]
set -euo pipefail
data=${1:?usage: $0 DATA SAVE_DIR} save_dir=${2:?name the SAVE_DIR}

# fairseq's schedules count updates. An epoch has 8,220 in version 1.0, and 5,519 in 0.9.
dialogs=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["splits"]["train"]["counts"]["dialogs"])' \
    < "$data/manifest.json")
epoch=$(((dialogs + 14) / 15))

fairseq-train "$data" --user-dir mmdial_fairseq --task visdial --save-dir "$save_dir" \
    --arch dualvd --criterion dualvd_ranking --dropout 0.5 \
    --batch-size 15 --distributed-world-size 1 --max-update $((16 * epoch)) \
    --optimizer adam --lr-scheduler cosine --warmup-updates $((2 * epoch)) \
    --warmup-init-lr 2e-4 --lr 1e-3 --min-lr 3.4e-4 \
    --best-checkpoint-metric mrr --maximize-best-checkpoint-metric --no-epoch-checkpoints \
    "${@:3}"
