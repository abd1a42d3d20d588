#!/usr/bin/env bash
# More varied replies from the same models: rerank more varied candidates than five beams.
#
#   examples/openvidial/diverse.sh DATA GENERATOR.pt BACKWARD.pt WORK [more flags for reranking]
#
# For each source of candidates, `mmdial tune` maximises BLEU-2 on valid among the weights that give
# TIMES (2) times plain beam search's Dist-2. The best source then meets plain beam search on test.
# SOURCES chooses among those below. To rerank with images too, add --discriminator D.pt.
set -euo pipefail
data=${1:?usage: $0 DATA GENERATOR.pt BACKWARD.pt WORK} generator=${2:?} backward=${3:?} work=${4:?}
scorers=(--backward-model "$backward" "${@:5}")
mkdir -p "$work"

search_flags() {
    case $1 in
    beam5) echo --beam 5 ;;
    beam20) echo --beam 20 ;;
    diverse10) echo --beam 10 --diverse-beam-groups 5 --diverse-beam-strength 1 ;;
    sample10) echo --beam 10 --nbest 10 --sampling --sampling-topk 10 ;;
    *) echo "SOURCES has '$1'. Choose among: beam5 beam20 diverse10 sample10" >&2 && return 1 ;;
    esac
}

generate() { # SPLIT SOURCE NAME [FLAGS...] writes WORK/NAME.jsonl
    search=$(search_flags "$2")
    fairseq-generate "$data" --user-dir mmdial_fairseq --task openvidial --path "$generator" \
        --gen-subset "$1" $search --max-len-b 40 --quiet --no-progress-bar \
        --nbest-out "$work/$3.jsonl" "${@:4}" >"$work/$3.log"
}

field() { python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"; }

generate valid beam5 valid.plain
floor=$(mmdial score "$work/valid.plain.jsonl" --json | field dist2 | awk -v k="${TIMES:-2}" '{ print k * $1 }')

echo "On valid, with a Dist-2 of $floor or more: source, BLEU-2, Dist-2, weights"
: >"$work/tuned.txt"
for source in ${SOURCES:-beam5 beam20 diverse10 sample10}; do
    generate valid "$source" "valid.$source" "${scorers[@]}"
    tuned=$(mmdial tune "$work/valid.$source.jsonl" --min-dist2 "$floor" --json) || continue
    echo "$source" $(for key in bleu2 dist2 mi_weights; do field $key <<<"$tuned"; done) |
        tee -a "$work/tuned.txt"
done

read -r source _ _ weights < <(LC_ALL=C sort -s -k2,2gr "$work/tuned.txt") ||
    { echo "No source reached that Dist-2." >&2 && exit 1; }
echo "Chosen: $(search_flags "$source") --mi-weights $weights"
generate test beam5 plain
generate test "$source" "MI-$source" "${scorers[@]}" --mi-weights "$weights"
mmdial score "$work/plain.jsonl" "$work/MI-$source.jsonl"
