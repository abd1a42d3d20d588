#!/usr/bin/env bash
# Fine-tunes a trained DualVD on the train rounds that have dense annotations, for NDCG. This is not
# in the paper, and it costs MRR. Both train and valid must have been prepared with --dense.
#
#   examples/visdial/finetune_dense.sh DATA CHECKPOINT SAVE_DIR [more fairseq-train flags]
set -euo pipefail
data=${1:?usage: $0 DATA CHECKPOINT SAVE_DIR} checkpoint=${2:?name the CHECKPOINT} save_dir=${3:?name the SAVE_DIR}

fairseq-train "$data" --user-dir mmdial_fairseq --task visdial --save-dir "$save_dir" \
    --arch dualvd --finetune-from-model "$checkpoint" \
    --criterion dualvd_ranking --dense-weight 1 --annotated-only \
    --batch-size 15 --distributed-world-size 1 --max-epoch 5 --optimizer adam --lr 1e-4 \
    --best-checkpoint-metric ndcg --maximize-best-checkpoint-metric --no-epoch-checkpoints \
    "${@:4}"
