"""The oracle: one sample at a time, laid out as the paper prints it, through torch's own layers."""

import torch
from torch import nn

from tests.symbols import EOS


def _vector(embedding, row=0):
    return embedding.weight[row] * embedding.embedding_dim**0.5


def _project(projection, vector):
    vector = torch.as_tensor(vector)
    return projection.projection.weight @ (vector / vector.square().mean().sqrt())


def _copy_attention(theirs, ours, *projections):
    theirs.in_proj_weight.data = torch.cat([p.weight for p in projections])
    theirs.in_proj_bias.data = torch.cat([p.bias for p in projections])
    theirs.out_proj.load_state_dict(ours.output.state_dict())


def _torch_layer(kind, ours):
    expand = ours.feed_forward.expand
    layer = kind(
        expand.in_features,
        ours.attention.heads,
        expand.out_features,
        dropout=0,
        norm_first=ours.around_attention.normalize_before,
    )
    _copy_attention(layer.self_attn, ours.attention, ours.attention.query_key_value)
    layer.linear1, layer.linear2 = expand, ours.feed_forward.contract
    layer.norm1, layer.norm2 = ours.around_attention.norm, ours.around_feed_forward.norm
    if kind is nn.TransformerDecoderLayer:
        _copy_attention(layer.multihead_attn, ours.source, ours.source.query, ours.source.key_value)
        layer.norm2, layer.norm3 = ours.around_source.norm, ours.around_feed_forward.norm
    return layer


def encode(encoder, context, features=None, objects=None):
    """`features` or `objects` has an entry for each turn of the context, then one for the reply."""
    fusion, text = encoder.fusion, []
    for j, turn in enumerate(context):
        for k, token in enumerate(turn):
            word = _vector(encoder.separator) if token == EOS else _vector(encoder.words, token)
            if features is not None and token != EOS and features[j].any():
                word = word + _project(fusion.feature_projection, features[j])
            back = _vector(encoder.turn_positions, len(context) - j)
            text.append(word + encoder.token_positions.table[k] + back)
    before, after = [], []
    if features is not None:
        if features[-1].any():
            current = _project(fusion.feature_projection, features[-1])
            after.append(current + _vector(fusion.current_position))
        after.append(_vector(fusion.closing_separator))
    if objects is not None:
        for j, image in enumerate(objects):
            back = _vector(fusion.image_positions, len(context) - j)
            before += [_project(fusion.object_projection, o) + back for o in image if o.any()]
        before.append(_vector(fusion.end_of_images))
    x = torch.stack([_vector(encoder.start), *before, *text, *after])
    for layer in encoder.layers:
        x = _torch_layer(nn.TransformerEncoderLayer, layer)(x)
    return encoder.norm(x)


def log_probs(model, context, reply, **images):
    memory, decoder = encode(model.encoder, context, **images), model.decoder
    inputs = [EOS, *reply[:-1]]
    x = torch.stack(
        [_vector(decoder.words, t) + decoder.positions.table[k] for k, t in enumerate(inputs)]
    )
    causal = nn.Transformer.generate_square_subsequent_mask(len(x))
    for layer in decoder.layers:
        x = _torch_layer(nn.TransformerDecoderLayer, layer)(x, memory, causal)
    return (decoder.norm(x) @ decoder.output.weight.T).log_softmax(-1)[range(len(x)), reply]


def log_q(model, reply, image):
    """Eq. 8 for a vector, and Eq. 12 for a set of objects."""
    image = torch.as_tensor(image)
    if image.dim() == 2:
        image = image[image.any(1)].mean(0)
    image = image / image.square().mean().sqrt()
    weight = torch.cat([model.token_projection.weight, model.image_projection.projection.weight], 1)
    scores = [
        model.output(
            (weight @ torch.cat([t, image]) + model.token_projection.bias).relu()
        ).sigmoid()
        for t in encode(model.encoder, [reply])[1:]
    ]
    return torch.cat(scores).log().mean()
