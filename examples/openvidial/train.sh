#!/usr/bin/env bash
# Trains one of the paper's models with the authors' settings. Every architecture defaults to the
# paper's size: 3 + 3 layers, 512 wide, 8 heads.
#
#   examples/openvidial/train.sh ARCH DATA SAVE_DIR [more flags for fairseq-train]
#
# Batches are for one device: on N of them, divide --batch-size by N.
set -euo pipefail
[ $# -ge 3 ] || { echo "usage: $0 ARCH DATA SAVE_DIR [FLAGS...]" >&2; exit 2; }
arch=$1 data=$2 save_dir=$3
shift 3

generator=(--share-decoder-input-output-embed --dropout 0.3 --batch-size 128 --max-tokens 8000)
case $arch in
no_visual | coarse_visual | backward_text)
    flags=("${generator[@]}" --lr 3e-4) ;;
fine_visual)
    flags=("${generator[@]}" --lr 2e-4) ;;
coarse_discriminator | fine_discriminator)
    flags=(--criterion negative_sampling --dropout 0.1 --batch-size 256 --lr 3e-4) ;;
*)
    echo "$arch: choose no_visual, coarse_visual, fine_visual, backward_text," \
        "coarse_discriminator or fine_discriminator." >&2
    exit 2 ;;
esac

exec fairseq-train "$data" --user-dir mmdial_fairseq --task openvidial --arch "$arch" "${flags[@]}" \
    --optimizer adam --adam-betas '(0.9, 0.999)' \
    --lr-scheduler inverse_sqrt --warmup-updates 6000 --warmup-init-lr 1e-7 \
    --max-epoch 20 --keep-last-epochs 5 --save-dir "$save_dir" "$@"
