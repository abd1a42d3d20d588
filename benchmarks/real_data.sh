#!/usr/bin/env bash
# Small models on real dialogs: the quality figures in docs/results.md.
#   benchmarks/real_data.sh CORPORA WORK [subtitles|stock|meld|precision ...]
# CORPORA holds the RAW folders `subtitles` and `meld`.
set -euo pipefail
corpora=$1 work=$2
shift 2
mkdir -p "$work"

ours="--user-dir mmdial_fairseq --task openvidial"
encoder="--encoder-embed-dim 128 --encoder-ffn-embed-dim 512 --encoder-layers 2 --encoder-attention-heads 4"
decoder="--decoder-layers 2 --decoder-attention-heads 4 --share-decoder-input-output-embed"
optimizer="--optimizer adam --lr 2e-3 --lr-scheduler inverse_sqrt --warmup-updates 200 --dropout 0.1"
optimizer+=" --num-workers 0 --no-epoch-checkpoints --no-progress-bar"
long="--batch-size 128 --max-update 1500"
short="--batch-size 64 --max-epoch 6"

train() { # NAME DATA FLAGS...
    fairseq-train "$work/$2" $optimizer $encoder --save-dir "$work/$1" "${@:3}" >"$work/$1.log"
    echo "$1: $(grep '| valid |' "$work/$1.log" | tail -1)"
}

generate() { # NAME DATA SPLIT MODEL FLAGS...
    fairseq-generate "$work/$2" $ours --gen-subset "$3" --path "$work/$4/checkpoint_best.pt" \
        --beam 5 --max-len-b 40 --num-workers 0 --no-progress-bar "${@:5}" >"$work/$1.out"
}

with_and_without_mi() { # DATA MODEL TOKENIZE SCORERS...
    generate "$2-valid" "$1" valid "$2" "${@:4}" --nbest-out "$work/$2-valid.jsonl"
    weights=$(mmdial tune "$work/$2-valid.jsonl" --tokenize "$3" | tail -1)
    echo "$2, reranked: $weights"
    generate "$2" "$1" test "$2" ${search:-}
    generate "$2-reranked" "$1" test "$2" "${@:4}" $weights
}

for part in "${@:-subtitles stock meld precision}"; do for step in $part; do case $step in
subtitles)
    mmdial prepare openvidial "$corpora/subtitles" "$work/subtitles" --pretokenized --vocab-size 4096
    train NV subtitles $ours $decoder $long --arch no_visual
    train backward subtitles $ours $decoder $long --arch backward_text
    with_and_without_mi subtitles NV none --backward-model "$work/backward/checkpoint_best.pt"
    generate NV-first subtitles test NV --beam-stop first
    mmdial score "$work"/{NV,NV-first,NV-reranked}.out --tokenize none --format markdown
    ;;
stock)
    python -m benchmarks.translation "$work/subtitles" "$work/translation"
    train stock translation $decoder $long --task translation --arch transformer \
        --required-batch-size-multiple 1 # or the last batch of valid is dropped
    ;;
meld)
    mmdial prepare openvidial "$corpora/meld" "$work/meld" --vocab-size 2048
    train meld-NV meld $ours $decoder $short --arch no_visual
    train CV meld $ours $decoder $short --arch coarse_visual
    train meld-backward meld $ours $decoder $short --arch backward_text
    train discriminator meld $ours $short --arch coarse_discriminator --criterion negative_sampling
    search="--no-repeat-ngram-size 3" # chosen on valid, since these models run on without it
    generate looping meld test meld-NV
    generate first meld test meld-NV --beam-stop first
    generate meld-NV meld test meld-NV $search
    with_and_without_mi meld CV moses $search --backward-model "$work/meld-backward/checkpoint_best.pt" \
        --discriminator "$work/discriminator/checkpoint_best.pt"
    mmdial score "$work"/{meld-NV,looping,first,CV,CV-reranked}.out --format markdown
    search=
    ;;
precision)
    for precision in fp32 bf16 int8; do
        generate "$precision" subtitles test NV --precision $precision
        generate "$precision-references" subtitles test NV --precision $precision --score-reference
        awk -F'\t' -v name=$precision '/^P-/ { n = split($2, p, " "); for (i = 1; i <= n; i++) sum += p[i]; all += n }
            END { printf "%s: test perplexity %.3f\n", name, 2 ^ (-sum / all) }' "$work/$precision-references.out"
    done
    mmdial score "$work/fp32.out" "$work/bf16.out" "$work/int8.out" --tokenize none --format markdown
    ;;
esac done done
