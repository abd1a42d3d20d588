"""A small random corpus in which nothing has the same size twice, and models built on it."""

import json

import h5py
import numpy as np
import torch
from fairseq.tasks import TASK_REGISTRY
from omegaconf import OmegaConf

from mmdial_fairseq.prepare.visdial.sources import Request
from mmdial_fairseq.prepare.visdial.split import prepare_split
from mmdial_fairseq.tasks.visdial import VisDialConfig

ABLATIONS = ["objrep", "relrep", "visnorel", "vismod", "glcap", "locap", "semmod", "no_elmo"]
ARCHITECTURES = ["dualvd", *(f"dualvd_{name}" for name in ABLATIONS)]
WORDS = ["a", "big", "cat", "dog", "is", "near", "no", "red", "the", "yes"]
REGIONS = 5
TINY = (
    "--task visdial --criterion dualvd_ranking --hidden-dim 8 --embed-dim 4 --optimizer adam "
    "--lr 0.01 --precision fp32 --num-workers 0 --log-format json --no-epoch-checkpoints"
)


def make_dialogs(count=7, seed=0):
    """Dialogs as plain text and arrays. Among them: no region, no dense caption, one round."""
    random = np.random.default_rng(seed)

    def sentence():
        return " ".join(random.choice(WORDS, random.choice([1, 1, 2, 3, 5, 23])))

    def turn():
        options = list(dict.fromkeys(sentence() for _ in range(random.integers(4, 14))))
        return {"question": sentence(), "answer": str(random.choice(options)), "options": options}

    dialogs = []
    for number in range(count):
        regions = (number + 3) % (REGIONS + 1)
        corners = random.uniform(0, 100, (regions, 2))
        dialogs.append(
            {
                "image_id": 1000 - 7 * number,
                "caption": sentence(),
                "captions": list(dict.fromkeys(sentence() for _ in range((9 + 3 * number) % 12))),
                "rounds": [turn() for _ in range(1 + (number + 2) % 4)],
                "objects": random.normal(size=(regions, 6)).astype(np.float32),
                "relations": random.normal(size=(regions, regions, 5)).astype(np.float32),
                "boxes": np.hstack([corners, corners + random.uniform(5, 50, (regions, 2))]).astype(
                    np.float32
                ),
            }
        )
    for dialog in dialogs[::2]:
        annotated = dialog["rounds"][-1]
        annotated["relevance"] = [
            1.0,
            *random.choice([0, 0, 0.2, 0.6], len(annotated["options"]) - 1),
        ]
    return dialogs


def document(dialogs):
    """The dialogs in VisDial's layout."""
    questions, answers = {}, {}

    def turn(given):
        record = {"question": questions.setdefault(given["question"], len(questions))}
        if given["options"]:
            record["answer_options"] = [
                answers.setdefault(o, len(answers)) for o in given["options"]
            ]
        if given["answer"] is not None:
            record["answer"] = answers.setdefault(given["answer"], len(answers))
            if given["options"]:
                record["gt_index"] = given["options"].index(given["answer"])
        return record

    listed = [
        {
            "image_id": d["image_id"],
            "caption": d["caption"],
            "dialog": [turn(t) for t in d["rounds"]],
        }
        for d in dialogs
    ]
    data = {"questions": list(questions), "answers": list(answers), "dialogs": listed}
    return {"version": "1.0", "split": "generated", "data": data}


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def write_files(folder, dialogs, datasets=("boxes", "relations")):
    """The dialogs' files, by the names of prepare's flags."""
    folder.mkdir(parents=True, exist_ok=True)
    with h5py.File(folder / "regions.h5", "w") as file:
        stored = dialogs[::-1]  # rows are found by id
        file["image_id"] = [dialog["image_id"] for dialog in stored]
        for name in ("objects", *datasets):
            padding = [
                [(0, REGIONS - size) for size in d[name].shape[:-1]] + [(0, 0)] for d in stored
            ]
            file[name.replace("objects", "features")] = [
                np.pad(dialog[name], pad) for dialog, pad in zip(stored, padding, strict=True)
            ]
    captions = [{"image_id": d["image_id"], "captions": d["captions"]} for d in dialogs]
    dense = [
        {"image_id": dialog["image_id"], "round_id": number, "gt_relevance": turn["relevance"]}
        for dialog in dialogs
        for number, turn in enumerate(dialog["rounds"], 1)
        if "relevance" in turn
    ]
    elmo = {
        word: np.random.default_rng(i).normal(size=3).tolist() for i, word in enumerate(WORDS[1:])
    }
    return {
        "dialogs": write_json(folder / "dialogs.json", document(dialogs)),
        "features": folder / "regions.h5",
        "captions": write_json(folder / "captions.json", {"data": captions}),
        "dense": write_json(folder / "dense.json", dense) if dense else None,
        "elmo": write_json(folder / "elmo.json", elmo),
    }


def prepare(folder, dialogs, split="train", datasets=("boxes", "relations"), **changes):
    """Add a split to folder/data, and return that directory."""
    files = write_files(folder / split, dialogs, datasets)
    prepare_split(
        Request(**{**files, "min_count": 1, **changes}, data=folder / "data", split=split)
    )
    return folder / "data"


def build(data, arch="dualvd", **flags):
    """A task, and an untrained model whose weights are large enough for every input to matter."""
    torch.manual_seed(0)
    config = VisDialConfig(data=str(data), seed=1, **{"precision": "fp32", **flags})
    task = TASK_REGISTRY["visdial"].setup_task(config)
    model = task.build_model(OmegaConf.create({"_name": arch, "hidden_dim": 8, "embed_dim": 4}))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.6)
    return task, model.eval()


def whole_batch(task, split="train"):
    task.load_dataset(split)
    dataset = task.dataset(split)
    return dataset.collater([dataset[index] for index in range(len(dataset))])


def scores_of(model, batch):
    return model(batch["net_input"], batch["answers"], batch["options"])


def textbook_metrics(dialogs, submission):
    """VisDial's metrics by their definitions, from a submission in the dialogs' order."""
    true_ranks, ndcgs = [], []
    turns = [turn for dialog in dialogs for turn in dialog["rounds"]]
    for turn, entry in zip(turns, submission, strict=True):
        true_ranks.append(entry["ranks"][turn["options"].index(turn["answer"])])
        if k := sum(value > 0 for value in turn.get("relevance", [])):
            ranked = [turn["relevance"][entry["ranks"].index(rank)] for rank in range(1, k + 1)]
            ideal = sorted(turn["relevance"], reverse=True)[:k]
            found, best = (
                sum(g / np.log2(i + 2) for i, g in enumerate(gains)) for gains in (ranked, ideal)
            )
            ndcgs.append(found / best)
    return {
        "mrr": np.mean([1 / rank for rank in true_ranks]),
        **{f"r{k}": np.mean([rank <= k for rank in true_ranks]) for k in (1, 5, 10)},
        "mean_rank": np.mean(true_ranks),
        "ndcg": np.mean(ndcgs),
    }
