"""Outputs of made-up systems, written as fairseq-generate writes them."""

import json
import random

EPISODES = [
    ["Where is the café?", "It is over there.", "Thank you, sir.", "You're welcome."],
    ["Run!"],
    ["Did you see that?", "I saw nothing at all.", "Look again, and look well."],
    ["Who's there?", "It is only me."],
]


def records(episodes=EPISODES, hypotheses=None):
    """N-best records. `hypotheses(id, reference)` gives (text, forward, backward, visual) rows."""
    hypotheses = hypotheses or (lambda id, reference: [(reference, -1.0, None, None)])
    rows, first_turn = [], 0
    for episode, turns in enumerate(episodes):
        for n, reference in enumerate(turns[1:], 1):
            listed = [
                {"text": text, "score": -1.0 - rank, "forward": f, "backward": b, "visual": v}
                for rank, (text, f, b, v) in enumerate(hypotheses(len(rows), reference))
            ]
            rows.append(
                {
                    "id": len(rows),
                    "episode": episode,
                    "turn": first_turn + n,
                    "context": turns[:n],
                    "context_turns": list(range(first_turn, first_turn + n)),
                    "reference": reference,
                    "pretokenized": False,
                    "hypotheses": listed,
                }
            )
        first_turn += len(turns)
    return rows


def saying(reply, episodes=EPISODES):
    """The records of a system whose only hypothesis is `reply(id, reference)`."""
    return records(episodes, lambda id, reference: [(reply(id, reference), -1.0, None, None)])


def write_nbest(path, rows):
    lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in _in_batch_order(rows)]
    path.write_text("".join(lines), encoding="utf-8")
    return path


def write_generated(path, rows, log=""):
    prefix = "2027-01-04 10:00:00 | INFO | fairseq_cli.generate |"
    lines = [f"{prefix} loading model(s) from a.pt", f"{prefix} {log}"]
    for row in _in_batch_order(rows):
        id = row["id"]
        lines += [f"S-{id}\t{' [SEP] '.join(row['context'])}", f"T-{id}\t{row['reference']}"]
        for h in row["hypotheses"]:
            lines += [f"H-{id}\t-1.5\t▁pieces", f"D-{id}\t-1.5\t{h['text']}", f"P-{id}\t-1.0 -2.0"]
    lines.append(f"{prefix} Translated {len(rows)} sentences")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def _in_batch_order(rows):
    return random.Random(0).sample(rows, len(rows))
