#!/usr/bin/env bash
# MI ranking for dialogs that have neither images nor options. Run it again to resume.
#
#   examples/visdial/mi.sh TRAIN.json VAL.json VAL_DENSE.json WORK [more flags for fairseq-train]
#
# Checkpoints and weights are chosen on HELD dialogs of TRAIN.json, and VAL.json is scored last.
set -euo pipefail
train=${1:?usage: $0 TRAIN.json VAL.json VAL_DENSE.json WORK} val=$2 dense=$3 work=${4:?} more=("${@:5}")
: "${ENCODER:=sentence-transformers/all-MiniLM-L6-v2}" "${HELD:=200}"
here=$(dirname "$0")
mkdir -p "$work"

once() { # OUTPUT COMMAND... runs the command unless WORK/OUTPUT is there
    [ -e "$work/$1" ] && return
    "${@:2}" >"$work/$1.partial"
    mv "$work/$1.partial" "$work/$1"
}

prepare() {
    python3 "$here/hold_out.py" "$train" "$HELD" "$work/rest.json" "$work/held.json"
    mmdial prepare visdial "$work/rest.json" "$work/data" --split train --min-count 3
    python "$here/near_options.py" "$work/held.json" "$work/rest.json" "$work/near.json"
    mmdial prepare visdial "$work/near.json" "$work/data" --split held
    mmdial prepare visdial "$val" "$work/data" --split valid --dense "$dense"
}

train() { # NAME UPDATES FLAGS...
    once "$1.log" fairseq-train "$work/data" --user-dir mmdial_fairseq --task visdial --save-dir "$work/$1" \
        --optimizer adam --weight-decay 0.1 --clip-norm 1 --max-update "$2" --valid-subset held \
        --lr-scheduler polynomial_decay --warmup-updates $(($2 / 10)) --total-num-update "$2" \
        --no-epoch-checkpoints --num-workers 0 --no-progress-bar "${@:3}" "${more[@]}"
}

once prepare.log prepare
train generator 1560 --arch no_visual --size small --max-src-sent 3 --batch-size 64 --lr 2e-3 --dropout 0.2
train backward 1560 --arch backward_text --size small --batch-size 64 --lr 2e-3 --dropout 0.2
train dualvd 516 --arch dualvd_glcap --pretrained "$ENCODER" --hidden-dim 384 --dropout 0.1 \
    --criterion dualvd_ranking --in-batch-negatives --max-src-sent 3 --batch-size 64 --lr 2e-4 \
    --disable-validation

for split in held valid; do
    once "$split.log" mmdial rank "$work/data" --split $split --path "$work/generator/checkpoint_best.pt" \
        --backward-model "$work/backward/checkpoint_best.pt" --dualvd "$work/dualvd/checkpoint_last.pt" \
        --user-dir "$here/answerer_terms" --mi-terms length,frequency,verbosity,echo,marks,reuse,caption \
        --nbest-out "$work/$split.jsonl" --out "$work/$split.equal-weights.json"
done
mmdial tune "$work/held.jsonl" --metric mrr --test "$work/valid.jsonl"
python3 "$here/rate_by_rule.py" "$work/held.jsonl" "$work/held.rated.jsonl"
mmdial tune "$work/held.rated.jsonl" --metric ndcg --test "$work/valid.jsonl"
