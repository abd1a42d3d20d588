"""Training and beam search at the paper's size, through fairseq's commands, beside each peer.

python -m benchmarks.openvidial [NV] [CV] [FV]
"""

import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import corpus, translation
from benchmarks.harness import DEVICE, ROOT, Finished, Row, command, report
from mmdial_fairseq.data.openvidial.dataset import Sight
from mmdial_fairseq.data.openvidial.directory import load_turns, open_directory
from mmdial_fairseq.data.openvidial.replies import ReplyDataset, Window

OURS = f"--user-dir {ROOT / 'mmdial_fairseq'} --task openvidial"
PADDED = f"--user-dir {ROOT / 'benchmarks/padded'} --task padded"
RECIPE = (
    "--optimizer adam --lr 1e-5 --dropout 0.3 --batch-size 128 --encoder-layers 3 "
    "--disable-validation --log-format json --log-interval 1 --no-epoch-checkpoints "
    "--no-save-optimizer-state"
)
DECODER = "--decoder-layers 3 --share-decoder-input-output-embed"
SEARCH = (  # always 10 steps
    "--beam 5 --min-len 9 --max-len-b 9 --batch-size 32 --required-batch-size-multiple 1 "
    "--no-progress-bar"
)
ARCHS = {"NV": "no_visual", "CV": "coarse_visual", "FV": "fine_visual"}
VISUAL = {"CV": "features", "FV": "objects"}
GPU = DEVICE.type == "cuda"
MORE = 8 if GPU else 1  # a fast device needs more work to be timed well
WARM_UP = 2  # updates left out of the timing


class Bench:
    def __init__(self, work: Path) -> None:
        self.work, self.data = work, work / "data"
        for split, turns in {"train": 60_000, "seen": 3000, "test": 1380, "valid": 280}.items():
            corpus.write_text(work / "raw", split, turns * (MORE if split != "train" else 1))
            if split != "train":
                corpus.write_features(work / "raw", split, turns * MORE)
        command(f"mmdial prepare openvidial {work}/raw {self.data} --vocab-size 30000")
        translation.export(self.data, work / "stock")
        manifest = open_directory(self.data)
        turns = load_turns(manifest, "train")
        positions = np.flatnonzero(np.arange(len(turns)) > turns.opening)
        replies = ReplyDataset(turns, positions, Window(5, 1024), Sight({}, 0))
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

    def train(self, name: str, flags: str, updates: int) -> tuple[float, Finished]:
        """Replies a second. It leaves a checkpoint under `name`."""
        last = WARM_UP + updates * MORE
        done = command(
            f"fairseq-train {flags} {RECIPE} --max-update {last} --save-dir {self.work / name}"
        )
        replies = sum(float(row["bsz"]) for row in done.records("update")[WARM_UP:])
        seconds = done.between(f'"num_updates": "{WARM_UP}"', f'"num_updates": "{last}"')
        return replies / seconds, done

    def generate(self, name: str, flags: str, split: str) -> tuple[float, Finished]:
        path = self.work / name / "checkpoint_last.pt"
        return _rate(
            command(f"fairseq-generate {flags} {SEARCH} --path {path} --gen-subset {split}")
        )

    def compare(self, model: str) -> list[Row]:
        if model == "NV":
            peer, source = "stock fairseq", f"{self.work}/stock --task translation"
            peer_arch, subset = "--arch transformer", ""
        else:
            peer, source = "padded", f"{self.data} {PADDED} --visual {VISUAL[model]}"
            peer_arch, subset = "--arch padded", "--train-subset seen"
        flags = f"{source} {peer_arch} {DECODER} {subset}"
        updates = {"NV": 16, "CV": 4, "FV": 2}[model]
        trained = dict.fromkeys(("bf16", "fp32"), self.train(f"peer-{model}", flags, updates)[0])
        searched = dict.fromkeys(trained, self.generate(f"peer-{model}", source, "valid")[0])
        if GPU:  # at equal precision
            trained["bf16"] = self.train(f"peer-{model}-half", f"{flags} --fp16", updates)[0]
            searched["bf16"] = self.generate(f"peer-{model}", f"{source} --fp16", "valid")[0]

        rows = []
        for precision in trained:
            ours = f"{self.data} {OURS} --precision {precision}"
            flags = f"{ours} --arch {ARCHS[model]} {DECODER} {subset}"
            rate, done = self.train(f"{model}-{precision}", flags, 8 if model == "FV" else 16)
            target = 2 if GPU else 1.5 if precision == "fp32" else 3 if model == "NV" else 4
            flops = 3 * self.flops(model, self.reply)
            rows.append(
                _row(
                    f"{model} training",
                    precision,
                    rate,
                    peer,
                    trained[precision],
                    target,
                    done,
                    flops,
                )
            )
        for precision in (*trained, *(["int8"] if model == "NV" and not GPU else [])):
            ours = f"{self.data} {OURS} --precision {precision}"
            rate, done = self.generate(f"{model}-bf16", ours, "test")
            targets = {"bf16": 4} if model == "NV" else {"bf16": 5, "fp32": 2}
            peers = [(peer, searched.get(precision), 2 if GPU else targets.get(precision))]
            if model == "NV" and precision != "fp32":
                kind = "int8" if precision == "int8" else "float32"
                peers.append((f"CTranslate2 {kind}", self.ctranslate(kind), 2))
            flops = self.flops(model, 1 + 9 * 5)
            rows += [
                _row(f"{model} beam 5", precision, rate, name, baseline, target, done, flops)
                for name, baseline, target in peers
                if baseline
            ]
        return rows + ([self.rerank(searched["bf16"])] if model == "FV" else [])

    def ctranslate(self, kind: str) -> float:
        path = self.work / "peer-NV/checkpoint_last.pt"
        return _rate(
            command(f"python -m benchmarks.ctranslate {path} {self.work}/stock test {kind}")
        )[0]

    def rerank(self, padded: float) -> Row:
        ours, flags = f"{self.data} {OURS}", "--mi-weights 0.5,0.2,0.3"
        for flag, arch in {
            "--backward-model": f"backward_text {DECODER}",
            "--discriminator": "fine_discriminator --criterion negative_sampling",
        }.items():
            self.train(flag[2:], f"{ours} --arch {arch} --train-subset seen", 1)
            flags += f" {flag} {self.work / flag[2:]}/checkpoint_last.pt"
        rate, done = self.generate("FV-bf16", f"{ours} {flags} --precision bf16", "test")
        return _row("MI-FV, whole", "bf16", rate, "padded beam search", padded, 2.5, done, None)


def _rate(done: Finished) -> tuple[float, Finished]:
    """From the batching of the split to the last line printed."""
    replies = int(re.findall(r"Translated ([\d,]+) sentences", done.output)[0].replace(",", ""))
    return replies / done.between("creating new batches", "Translated "), done


def _row(work, precision, rate, peer, baseline, target, done, flops) -> Row:
    return Row(work, precision, rate, "replies/s", peer, baseline, target, done.peak_gb, flops)


def rows(models: Sequence[str] = tuple(ARCHS)) -> list[Row]:
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(Path(work))
        return [row for model in models for row in bench.compare(model)]


if __name__ == "__main__":
    report(rows(sys.argv[1:] or tuple(ARCHS)))
