"""DualVD exactly as the paper prints it: every round and every option on its own, padded.

It is the oracle of the tests and the baseline of the benchmark. It borrows a model's parameters and
none of its code. P is the number of rounds.
"""

import math

import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

# The biases inside the softmaxes. The model has none, and is right if their values do not matter.
B_R, B_G, B_S, B_Z2 = 0.3, -1.1, 0.7, 0.2


def literal_rounds(dialogs, encode):
    """One record a round, from dialogs as text. `encode` turns a sentence into its tokens."""
    for dialog in dialogs:
        history = caption = encode(dialog["caption"])[:20]
        for turn in dialog["rounds"]:
            question = encode(turn["question"] + " ?")[:20]
            yield {
                **dialog,
                "caption": caption,
                "captions": [encode(text)[:20] for text in dialog["captions"][:6]],
                "history": history,
                "question": question,
                "options": [encode(text)[:20] for text in turn["options"]],
                "truth": turn["options"].index(turn["answer"]),
            }
            history = history + question + encode(turn["answer"])[:20]


def softmax(logits, mask):
    return (
        logits.masked_fill(~mask, -1e30 if logits.element_size() > 2 else -6e4).softmax(-1) * mask
    )


class LiteralDualVD:
    def __init__(self, model, arch, dropout=0.0):
        self.weights = {**dict(model.named_buffers()), **dict(model.named_parameters())}
        self.like = self.weights["embed.trained.weight"]
        self.arch, self.dropout = arch.removeprefix("dualvd").lstrip("_"), dropout

    def __call__(self, rounds):
        """The scores, (P, options), and the attention weights by the model's names for them."""
        self.attention = {}
        Q = self.lstm("encoder.question_lstm", [r["question"] for r in rounds])
        H = self.lstm("encoder.history_lstm", [r["history"] for r in rounds])
        first, second = "encoder.views.0", "encoder.views.1"
        if self.arch not in ("objrep", "glcap"):
            gate_q = self.gate("encoder.guide.gate", H, Q)  # Eq. 1
            Qg = self.linear("encoder.guide.project", gate_q * torch.cat([H, Q], -1))  # Eq. 2

        if self.arch == "objrep":
            h, real = self.objects(rounds)
            S = self.linear(
                f"{first}.project", (self.gamma(first, Q, h, real)[..., None] * h).sum(1)
            )
        elif self.arch == "relrep":
            h, real = self.objects(rounds)
            h_tilde = self.convolve(self.beta(first, rounds, Qg, h, real), h)
            mean = (h_tilde * real[..., None]).sum(1) / real.sum(1, keepdim=True).clamp(min=1)
            S = self.linear(f"{first}.project", mean)
        elif self.arch in ("visnorel", "vismod"):
            S = self.visual(first, rounds, Q, Qg)
        elif self.arch == "glcap":
            S = self.lstm(f"{first}.global_lstm", [r["caption"] for r in rounds])
        elif self.arch == "locap":
            Z, real = self.grouped(f"{first}.local_lstm", [r["captions"] for r in rounds])
            self.attention["captions"] = delta = self.delta(first, Qg, Z, real)
            S = (delta[..., None] * Z).sum(1)
        elif self.arch == "semmod":
            S = self.semantic(first, rounds, Qg)
        else:
            image, text = self.visual(first, rounds, Q, Qg), self.semantic(second, rounds, Qg)
            self.attention["gate"] = gate_s = self.gate(
                "encoder.select.gate", image, text
            )  # Eq. 16
            S = gate_s * torch.cat([image, text], -1)  # Eq. 17

        joint = self.linear(
            "encoder.fuse", F.dropout(torch.cat([S, Q, H], -1), self.dropout)
        ).tanh()
        options, real = self.grouped("answer_lstm", [r["options"] for r in rounds])
        return (options * joint[:, None]).sum(-1).masked_fill(~real, -math.inf), self.attention

    def visual(self, view, rounds, Q, Qg):
        h, real = self.objects(rounds)
        h_tilde = self.convolve(self.beta(view, rounds, Qg, h, real), h)
        gate_v = self.gate(f"{view}.gate", h, h_tilde)  # Eq. 7
        h_g = self.linear(f"{view}.project", gate_v * torch.cat([h, h_tilde], -1))  # Eq. 8
        image = (self.gamma(view, Q, h, real)[..., None] * h_g).sum(1)  # Eq. 10
        return torch.where(real.any(1, keepdim=True), image, self.weights[f"{view}.project.bias"])

    def beta(self, view, rounds, Qg, h, real):
        at, real = f"{view}.neighbours", real[:, None]
        if self.arch == "visnorel":
            subjects = self.linear(f"{at}.channels", Qg).sigmoid()[:, None] * self.linear(
                f"{at}.subject", h
            )
            products = subjects[:, :, None] * self.linear(f"{at}.neighbour", h)[:, None]
            return softmax(products.sum(-1) / math.sqrt(products.shape[-1]), real)
        r = self.relations(at, rounds, h.shape[1])
        guide = self.linear(f"{at}.project_guide", Qg)[:, None, None]
        alpha = softmax(self.score(f"{at}.relation_attention", guide, r) + B_R, real)  # Eq. 3
        r_tilde = alpha[..., None] * r  # Eq. 4
        h_j = h[:, None].expand(-1, h.shape[1], -1, -1)
        keys = torch.cat([h_j, r_tilde], -1)
        self.attention["relations"] = alpha
        return softmax(
            self.score(f"{at}.neighbour_attention", Qg[:, None, None], keys) + B_G, real
        )  # Eq. 5

    def convolve(self, beta, h):
        self.attention["neighbours"] = beta
        return beta @ h  # Eq. 6

    def gamma(self, view, Q, h, real):
        gamma = softmax(self.score(f"{view}.object_attention", Q[:, None], h) + B_S, real)  # Eq. 9
        self.attention["objects"] = gamma
        return gamma

    def semantic(self, view, rounds, Qg):
        C = self.lstm(f"{view}.global_lstm", [r["caption"] for r in rounds])
        Z, real = self.grouped(f"{view}.local_lstm", [r["captions"] for r in rounds])
        delta = self.delta(view, Qg, torch.cat([C[:, None], Z], 1), F.pad(real, (1, 0), value=True))
        self.attention.update(caption=delta[:, 0], captions=delta[:, 1:])
        Cq = delta[:, :1] * C  # Eq. 12
        Zq = (delta[:, 1:, None] * Z).sum(1)  # Eq. 13
        gate_c = self.gate(f"{view}.gate", Cq, Zq)  # Eq. 14
        return self.linear(f"{view}.project", gate_c * torch.cat([Cq, Zq], -1))  # Eq. 15

    def delta(self, view, Qg, m, real):
        query = self.linear(f"{view}.caption_attention.project_guide", Qg)
        keys = self.linear(f"{view}.caption_attention.project_caption", m) + B_Z2
        return softmax((query[:, None] * keys).sum(-1) / keys.shape[-1], real)  # Eq. 11

    def objects(self, rounds):
        h = self.padded([r["objects"] for r in rounds])
        return h / h.norm(dim=-1, keepdim=True).clamp(min=1e-4), h.any(-1)

    def relations(self, at, rounds, count):
        if f"{at}.relations.embed.weight" not in self.weights:
            rows = [torch.as_tensor(r["relations"]) for r in rounds]
            return self.padded([F.pad(row, (0, 0, 0, count - len(row))) for row in rows])
        x1, y1, x2, y2 = self.padded([r["boxes"] for r in rounds]).unbind(-1)
        offsets, scales = [], []
        for low, high in ((x1, x2), (y1, y2)):
            centre, size = (low + high) / 2, (high - low).clamp(min=1e-3)
            offsets.append(
                torch.asinh((centre[:, None, :] - centre[:, :, None]) / size[:, :, None])
            )
            scales.append(torch.log(size[:, None, :] / size[:, :, None]))
        return self.linear(f"{at}.relations.embed", torch.stack(offsets + scales, -1)).relu()

    def padded(self, arrays):
        return pad_sequence([torch.as_tensor(array) for array in arrays], batch_first=True).to(
            self.like
        )

    def score(self, at, query, keys):
        """w . (query * W keys)"""
        return (query * (keys @ self.weights[f"{at}.to_keys.weight"])) @ self.weights[
            f"{at}.scorer"
        ]

    def gate(self, at, a, b):
        W = torch.cat([self.weights[f"{at}.from_{half}.weight"] for half in ("first", "second")], 1)
        return F.linear(torch.cat([a, b], -1), W, self.weights[f"{at}.from_first.bias"]).sigmoid()

    def linear(self, at, inputs):
        return F.linear(inputs, self.weights[f"{at}.weight"], self.weights.get(f"{at}.bias"))

    def grouped(self, at, groups):
        """Sentences in groups of any size -> (P, size, H), and which are there."""
        size = max(1, *map(len, groups))
        filled = [sentence for group in groups for sentence in group + [[0]] * (size - len(group))]
        real = torch.tensor([[i < len(group) for i in range(size)] for group in groups])
        return self.lstm(at, filled).unflatten(0, real.shape), real.to(self.like.device)

    def lstm(self, at, sentences):
        longest = max(map(len, sentences))
        tokens = torch.tensor(
            [s + [0] * (longest - len(s)) for s in sentences], device=self.like.device
        )
        words = self.weights["embed.trained.weight"][tokens]
        if "embed.project_elmo.weight" in self.weights:
            elmo = self.linear("embed.project_elmo", self.weights["embed.elmo"][tokens])
            words = torch.cat([words, elmo], -1)
        # Layer by layer: the two weights, then the two biases.
        parameters = [weight for name, weight in self.weights.items() if name.startswith(at)]
        layers = len(parameters) // 4
        start = words.new_zeros(layers, len(sentences), parameters[1].shape[1])
        training = torch.is_grad_enabled()
        states, *_ = torch.lstm(
            words, (start, start), parameters, True, layers, self.dropout, training, False, True
        )
        return states[range(len(sentences)), [len(sentence) - 1 for sentence in sentences]]
