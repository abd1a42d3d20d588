"""CTranslate2 on a stock checkpoint.

python -m benchmarks.ctranslate CHECKPOINT DATA SPLIT TYPE BATCH_SIZE
"""

import sys
from pathlib import Path

import ctranslate2
import torch
from fairseq.data import Dictionary, data_utils

checkpoint, data, split, compute_type, batch_size = sys.argv[1:]
converted = Path(checkpoint).with_suffix(".ct2")
if not converted.exists():
    ctranslate2.converters.FairseqConverter(checkpoint, data, "src", "tgt").convert(str(converted))
translator = ctranslate2.Translator(
    str(converted), "auto", compute_type=compute_type, intra_threads=torch.get_num_threads()
)
words = Dictionary.load(f"{data}/dict.src.txt")

print("creating new batches", flush=True)
rows = data_utils.load_indexed_dataset(f"{data}/{split}.src-tgt.src")
sources = [[words[id] for id in rows[row].tolist()[:-1]] for row in range(len(rows))]
results = translator.translate_batch(
    sources,
    max_batch_size=int(batch_size),
    beam_size=5,
    min_decoding_length=10,
    max_decoding_length=10,
)
for result in results:
    print(" ".join(result.hypotheses[0]))
print(f"Translated {len(results)} sentences", flush=True)
