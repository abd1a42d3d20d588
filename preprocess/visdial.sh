#!/usr/bin/env bash
# VisDial's official files -> DATA.
#
#   preprocess/visdial.sh DOWNLOADS DATA [1.0|0.9] [flags for every `mmdial prepare visdial`]
#
# DOWNLOADS holds the unzipped dialogs from https://visualdialog.org/data:
#   visdial_VERSION_{train,val}.json, and for 1.0 visdial_1.0_test.json
# and whichever of these you have (`mmdial extract` makes the first two from the images):
#   {train,val,test}.h5 or .tsv          regions
#   {train,val,test}.captions.json       dense captions
#   visdial_1.0_val_dense_annotations.json, visdial_1.0_train_dense_sample.json
#   glove.txt or glove.6B.300d.txt, and elmo.json   word vectors
set -euo pipefail
downloads=${1:?usage: $0 DOWNLOADS DATA [1.0|0.9]} data=${2:?name the DATA to write} version=1.0
shift 2
if [[ ${1:--} != -* ]]; then
    version=$1
    shift
fi

splits=(train val)
[[ $version == 0.9 ]] || splits+=(test)

offer() { [[ ! -f $downloads/$2 ]] || flags+=("$1" "$downloads/$2"); }

for split in "${splits[@]}"; do
    flags=(--split "$split")
    offer --features "$split.tsv"
    offer --features "$split.h5"
    offer --captions "$split.captions.json"
    offer --dense "visdial_${version}_${split}_dense_sample.json"
    offer --dense "visdial_${version}_${split}_dense_annotations.json"
    if [[ $split == train ]]; then
        offer --glove glove.6B.300d.txt
        offer --glove glove.txt
        offer --elmo elmo.json
    fi
    mmdial prepare visdial "$downloads/visdial_${version}_$split.json" "$data" "${flags[@]}" "$@"
done
