#!/usr/bin/env bash
# One pair of rows of the paper's Table 2: tunes the MI weights on valid, then scores test
# without and with MI, over the 5 best of a beam of 5.
#
#   examples/openvidial/mi.sh DATA GENERATOR.pt BACKWARD.pt DISCRIMINATOR.pt OUT_DIR [more flags]
#
# MI-NV and MI-CV use the coarse discriminator, and MI-FV the fine one.
set -euo pipefail
[ $# -ge 5 ] || { echo "usage: $0 DATA GENERATOR BACKWARD DISCRIMINATOR OUT_DIR [FLAGS...]" >&2; exit 2; }
data=$1 generator=$2 backward=$3 discriminator=$4 out=$5
shift 5
mkdir -p "$out"

generate=(fairseq-generate "$data" --user-dir mmdial_fairseq --task openvidial --path "$generator" --beam 5 "$@")
mi=(--backward-model "$backward" --discriminator "$discriminator" --mi-nbest 5)

"${generate[@]}" "${mi[@]}" --gen-subset valid --nbest-out "$out/valid.jsonl" >"$out/valid.out"
weights=$(mmdial tune "$out/valid.jsonl" | tail -n 1) # "--mi-weights A,B,C"
echo "$weights"

"${generate[@]}" >"$out/beam.out"
"${generate[@]}" "${mi[@]}" $weights --nbest-out "$out/MI.jsonl" >"$out/MI.out"
mmdial score "$out/beam.out" "$out/MI.out"
