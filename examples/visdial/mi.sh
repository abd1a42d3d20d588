#!/usr/bin/env bash
# MI ranking for dialogs that have neither images nor options. Run it again to resume.
#
#   examples/visdial/mi.sh TRAIN.json VAL.json VAL_DENSE.json WORK [more flags for fairseq-train]
#
# Checkpoints and weights are chosen on HELD dialogs of TRAIN.json. VAL.json is scored last, with a
# DualVD that has learnt from those too. Two models train side by side, on half the cores each.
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
    mmdial prepare visdial "$train" "$work/data" --split all
    mmdial prepare visdial "$work/near.json" "$work/data" --split held
    mmdial prepare visdial "$val" "$work/data" --split valid --dense "$dense"
}

train() { # NAME UPDATES FLAGS...
    once "$1.log" fairseq-train "$work/data" --user-dir mmdial_fairseq --task visdial --save-dir "$work/$1" \
        --optimizer adam --weight-decay 0.1 --clip-norm 1 --max-update "$2" --valid-subset held \
        --lr-scheduler polynomial_decay --warmup-updates $(($2 / 10)) --total-num-update "$2" \
        --no-epoch-checkpoints --num-workers 0 --no-progress-bar "${@:3}" "${more[@]}"
}

dualvd() { # NAME UPDATES FLAGS...
    train "$1" "$2" --arch dualvd_glcap --pretrained "$ENCODER" --hidden-dim 384 --dropout 0.1 \
        --criterion dualvd_ranking --in-batch-negatives --max-src-sent 3 --batch-size 64 --lr 2e-4 \
        --disable-validation "${@:3}"
}

classifier() {
    train classifier 1032 --user-dir "$here/option_terms" --arch answer_classifier --criterion answer_class \
        --pretrained "$ENCODER" --dropout 0 --batch-size 32 --lr 1.5e-4 --disable-validation
}

rank() { # SPLIT DUALVD
    once "$1.log" mmdial rank "$work/data" --split "$1" --path "$work/generator/checkpoint_best.pt" \
        --backward-model "$work/backward/checkpoint_best.pt" --dualvd "$work/$2/checkpoint_last.pt" \
        --user-dir "$here/option_terms" --nbest-out "$work/$1.jsonl" --out "$work/$1.equal-weights.json" \
        --mi-terms length,verbosity,echo,marks,reuse,caption,repeat,stranger,popular,popular_forward,popular_dualvd,classifier
}

both() { # runs two command lines at once, and fails if either does
    eval "$1" &
    local first=$!
    eval "$2" &
    local second=$! status=0
    wait $first || status=$?
    wait $second && return $status
}

small="--size small --batch-size 64 --lr 2e-3 --dropout 0.2"
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((($(getconf _NPROCESSORS_ONLN) + 1) / 2))}
export CLASSIFIER=$work/classifier/checkpoint_last.pt
once prepare.log prepare
both "dualvd dualvd 516; classifier" \
    "train generator 1560 --arch no_visual --max-src-sent 3 $small; train backward 1560 --arch backward_text $small
     dualvd whole 580 --train-subset all --seed 2"
both "rank held dualvd" "rank valid whole"
mmdial tune "$work/held.jsonl" --metric mrr --test "$work/valid.jsonl"
python3 "$here/rate_by_rule.py" "$work/held.jsonl" "$work/held.rated.jsonl"
mmdial tune "$work/held.rated.jsonl" --metric ndcg --test "$work/valid.jsonl"
