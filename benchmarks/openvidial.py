"""Training and beam search at the paper's size, through fairseq's commands, beside each peer.

python -m benchmarks.openvidial [NV] [CV] [FV] [training] [search] [variants]
"""

import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import corpus, translation
from benchmarks.harness import DEVICE, PRECISIONS, ROOT, Finished, Row, command, report
from mmdial_fairseq.data.openvidial.directory import load_turns, open_directory
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window
from mmdial_fairseq.data.openvidial.turns import TurnImages

OURS = "--user-dir mmdial_fairseq --task openvidial"
PADDED = f"--user-dir {ROOT / 'benchmarks/padded'} --task padded"
RECIPE = (
    "--optimizer adam --lr 1e-5 --dropout 0.3 --batch-size 128 --encoder-layers 3 "
    "--disable-validation --log-format json --log-interval 1 --no-epoch-checkpoints "
    "--no-save-optimizer-state --distributed-world-size 1"
)
DECODER = "--decoder-layers 3 --share-decoder-input-output-embed"
SEARCH = (  # always 10 steps
    "--beam 5 --min-len 9 --max-len-b 9 --required-batch-size-multiple 1 --no-progress-bar"
)
AS_PLAIN = round(1 / 1.3, 2)  # MI and each variant should take at most 1.3 times as long
VARIANTS = {
    "sampling": "--sampling --nbest 5",
    "top-k sampling": "--sampling --nbest 5 --sampling-topk 10",
    "a prefix": "--prefix-size 1",
    "no repeated trigram": "--no-repeat-ngram-size 3",
    "diverse beams": "--diverse-beam-groups 5",
}
PEER_BATCHES = (16, 32, 64)  # a peer gets the best of these; ours runs with its default
CTRANSLATE = {**dict.fromkeys(PRECISIONS, "float32"), "int8": "int8"}  # on a CPU it has no bfloat16
ARCHS = {"NV": "no_visual", "CV": "coarse_visual", "FV": "fine_visual"}
WORKS = ("training", "search", "variants")
VISUAL = {"CV": "features", "FV": "objects"}
GPU = DEVICE.type == "cuda"
MORE = 8 if GPU else 1  # a fast device needs more work to be timed well
TURNS = {"train": 60_000, "seen": 3000, "test": 1100, "valid": 280}
SYMBOLS = 30_000
WARM_UP = 2  # updates left out of the timing


class Bench:
    def __init__(self, work: Path) -> None:
        self.work, self.data = work, work / "data"
        for split, turns in TURNS.items():
            corpus.write_text(work / "raw", split, turns * (MORE if split != "train" else 1))
            if split != "train":
                corpus.write_features(work / "raw", split, turns * MORE)
        command(f"mmdial prepare openvidial {work}/raw {self.data} --vocab-size {SYMBOLS}")
        translation.export(self.data, work / "stock")
        manifest = open_directory(self.data)
        turns = load_turns(manifest, "train")
        positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
        replies = ReplyDataset(turns, positions, Window(5, 1024), TurnImages({}, 0))
        self.symbols, self.reply = len(manifest.vocabulary), replies.sizes.mean()
        self.context, self.images = (
            replies.context_sizes.mean(),
            1 + (positions - replies.first).mean(),
        )
        print(
            f"{self.symbols:,} symbols; replies of {self.reply:.1f}, contexts of {self.context:.1f}"
        )

    def flops(self, model: str, decoded: float) -> float:
        """In the layers' and the output's products, for one reply's forward pass."""
        square, feed_forward = 512 * 512, 2 * 512 * 2048
        source = self.context + (20 * self.images if model == "FV" else 0)
        encoder = 3 * (6 * square + feed_forward)  # with the decoder's keys and values
        decoder = 3 * (6 * square + feed_forward) + 512 * self.symbols
        return 2 * (source * encoder + decoded * decoder)

    def train(self, flags: str, updates: int) -> tuple[float, Finished]:
        """Replies a second."""
        last = WARM_UP + updates * MORE
        ending = f"--max-update {last} --no-save --save-dir {self.work}/unused"
        done = command(f"fairseq-train {flags} {RECIPE} {ending}")
        replies = sum(float(row["bsz"]) for row in done.records("update")[WARM_UP:])
        seconds = done.between(f'"num_updates": "{WARM_UP}"', f'"num_updates": "{last}"')
        return replies / seconds, done

    def checkpoint(self, name: str, flags: str) -> Path:
        """All but untrained: the number of steps in a search is fixed anyway."""
        ending = f"--batch-size 8 --max-update 1 --save-dir {self.work / name}"
        if not (path := self.work / name / "checkpoint_last.pt").exists():
            command(f"fairseq-train {flags} {RECIPE} {ending}")
        return path

    def generate(self, path: Path, flags: str, split: str) -> tuple[float, Finished]:
        line = f"fairseq-generate {flags} {SEARCH} --path {path} --gen-subset {split}"
        return search_rate(command(line))

    def generate_as_peer(self, path: Path, flags: str) -> float:
        return max(
            self.generate(path, f"{flags} --batch-size {n}", "valid")[0] for n in PEER_BATCHES
        )

    def peer(self, model: str) -> tuple[str, str, str]:
        """Its name, its DATA and task, and its architecture."""
        if model == "NV":
            stock = f"{self.work}/stock --task translation"
            return "stock fairseq", stock, f"--arch transformer {DECODER}"
        padded = f"{self.data} {PADDED} --visual {VISUAL[model]}"
        return "padded", padded, f"--arch padded {DECODER} --train-subset seen"

    def ours(self, model: str) -> str:
        subset = "train" if model == "NV" else "seen"
        return f"{self.data} {OURS} --arch {ARCHS[model]} {DECODER} --train-subset {subset}"

    def training(self, model: str) -> list[Row]:
        peer, source, arch = self.peer(model)
        updates = {"NV": 8, "CV": 4, "FV": 2}[model]
        rates = dict.fromkeys(PRECISIONS, self.train(f"{source} {arch}", updates)[0])
        if GPU:  # at equal precision
            rates["bf16"] = self.train(f"{source} {arch} --fp16", updates)[0]
        rows, flops = [], 3 * self.flops(model, self.reply)
        for precision, baseline in rates.items():
            flags = f"{self.ours(model)} --precision {precision}"
            rate, done = self.train(flags, 6 if model == "FV" else 12)
            target = 2 if GPU else 1.5 if precision == "fp32" else 3 if model == "NV" else 4
            work = f"{model} training"
            rows.append(_row(work, precision, rate, peer, baseline, target, done, flops))
        return rows

    def search(self, model: str) -> list[Row]:
        peer, source, arch = self.peer(model)
        theirs = self.checkpoint(f"peer-{model}", f"{source} {arch}")
        ours = self.checkpoint(model, self.ours(model))
        rates = dict.fromkeys(PRECISIONS, self.generate_as_peer(theirs, source))
        if GPU:
            rates["bf16"] = self.generate_as_peer(theirs, f"{source} --fp16")
        rows, flops = [], self.flops(model, 1 + 9 * 5)
        targets = {"bf16": 4} if model == "NV" else {"bf16": 5, "fp32": 2}
        for precision in (*rates, *(["int8"] if model == "NV" and not GPU else [])):
            rate, done = self.generate(ours, f"{self.data} {OURS} --precision {precision}", "test")
            peers = [(peer, rates.get(precision), 2 if GPU else targets.get(precision))]
            if model == "NV" and (kind := CTRANSLATE.get(precision)):
                best = max(self.ctranslate(theirs, kind, "test", size) for size in PEER_BATCHES)
                peers.append((f"CTranslate2 {kind}", best, 2))
            rows += [
                _row(f"{model} beam 5", precision, rate, name, baseline, target, done, flops)
                for name, baseline, target in peers
                if baseline
            ]
        if model == "NV" and not GPU:
            rows += [self.one_by_one(ours, theirs, precision) for precision in CTRANSLATE]
        return rows + ([self.rerank(ours, rows[0].ours)] if model == "FV" else [])

    def variants(self, model: str) -> list[Row]:
        if model != "NV":
            return []
        path, flags = self.checkpoint(model, self.ours(model)), f"{self.data} {OURS}"
        plain, rows = self.generate(path, flags, "valid")[0], []
        for name, more in VARIANTS.items():
            rate, done = self.generate(path, f"{flags} {more}", "valid")
            against = "plain search", plain, AS_PLAIN
            rows.append(_row(f"NV, {name}", PRECISIONS[0], rate, *against, done, None))
        return rows

    def ctranslate(self, path: Path, kind: str, split: str, batch_size: int) -> float:
        arguments = f"{path} {self.work}/stock {split} {kind} {batch_size}"
        return search_rate(command(f"python -m benchmarks.ctranslate {arguments}"))[0]

    def one_by_one(self, ours: Path, theirs: Path, precision: str) -> Row:
        arguments, kind = (
            f"{ours} {self.work}/raw/valid.origin.txt {precision}",
            CTRANSLATE[precision],
        )
        rate, done = search_rate(command(f"python -m benchmarks.api {arguments}"))
        peer, baseline = f"CTranslate2 {kind}", self.ctranslate(theirs, kind, "valid", 1)
        return _row(
            "NV beam 5, the API, one by one", precision, rate, peer, baseline, 2, done, None
        )

    def rerank(self, generator: Path, plain: float) -> Row:
        ours, flags = f"{self.data} {OURS}", f"--mi-weights 0.5,0.2,0.3 --precision {PRECISIONS[0]}"
        for flag, arch in {
            "backward-model": f"backward_text {DECODER}",
            "discriminator": "fine_discriminator --criterion negative_sampling",
        }.items():
            path = self.checkpoint(flag, f"{ours} --arch {arch} --train-subset seen")
            flags += f" --{flag} {path}"
        rate, done = self.generate(generator, f"{ours} {flags}", "test")
        return _row("MI-FV", PRECISIONS[0], rate, "plain search", plain, AS_PLAIN, done, None)


def search_rate(done: Finished) -> tuple[float, Finished]:
    """From the batching of the split to the last line printed."""
    replies = int(re.findall(r"Translated ([\d,]+) sentences", done.output)[0].replace(",", ""))
    return replies / done.between("creating new batches", "Translated "), done


def _row(work, precision, rate, peer, baseline, target, done, flops) -> Row:
    return Row(work, precision, rate, "replies/s", peer, baseline, target, done.peak_gb, flops)


def rows(only: Sequence[str] = ()) -> list[Row]:
    models = [model for model in ARCHS if model in only] or ARCHS
    works = [work for work in WORKS if work in only] or WORKS
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        return [row for work in works for model in models for row in getattr(bench, work)(model)]


if __name__ == "__main__":
    report(rows(sys.argv[1:]))
