#!/usr/bin/env bash
# From the official OpenViDial download (1.0 or 2.0) to DATA.
#
#   preprocess/openvidial.sh DOWNLOADS DATA [more flags for mmdial prepare]
#
# The links are in datasets/README.md of github.com/ShannonAI/OpenViDial. Put in DOWNLOADS:
#   {train,valid,test}.origin.txt and .dialogue.jsonl
#   feature_files.tar.gz, or the *.features.mmap files    for coarse_visual (optional)
#   object_files.tar.gz                                   for fine_visual (optional)
# The archives are unpacked in DOWNLOADS, where no file is replaced. The features are read from
# there: keep them.
# The images themselves are needed only by `mmdial extract` and `mmdial report`.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 DOWNLOADS DATA [FLAGS...]" >&2; exit 2; }
downloads=$1 data=$2
shift 2

for archive in "$downloads"/{feature,object}_files.tar.gz; do
    if [ -f "$archive" ] && [ ! -f "$archive.unpacked" ]; then
        echo "Unpacking $archive ..."
        mkdir -p "$archive.partial"
        tar -xzf "$archive" -C "$archive.partial" --wildcards '*.mmap*' --transform 's|.*/||'
        for file in "$archive.partial"/*; do
            [ -e "$downloads/${file##*/}" ] || mv "$file" "$downloads"
        done
        rm -r "$archive.partial"
        touch "$archive.unpacked"
    fi
done

mmdial prepare openvidial "$downloads" "$data" "$@"
mmdial check "$data"
