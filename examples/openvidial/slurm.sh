#!/usr/bin/env bash
# FineVisual on two machines of four GPUs, through fairseq's own distributed training.
#
#   sbatch examples/openvidial/slurm.sh RAW DATA SAVE_DIR [more flags for fairseq-train]
#
# Submit it from the checkout, after `mmdial prepare openvidial RAW DATA`. If the job is cut
# short, submit it again: it resumes from SAVE_DIR.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
set -euo pipefail
raw=$1 data=$2 save_dir=$3
shift 3
local_data=${TMPDIR:-/tmp}/mmdial-$SLURM_JOB_ID
devices=$((SLURM_NNODES * SLURM_GPUS_PER_NODE))

# Each machine reads a float16 copy of the features from its own disk.
srun mmdial prepare openvidial "$raw" "$local_data" --tokenizer-from "$data" --copy-features

srun examples/openvidial/train.sh fine_visual "$local_data" "$save_dir" \
    --distributed-world-size "$devices" --distributed-port 29500 \
    --batch-size $((128 / devices)) --num-workers 6 "$@"
