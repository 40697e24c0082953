"""A tiny random model in the files that transformers writes, and its forward pass in NumPy."""

import json
import math

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["red", "green", "blue", "cat", "dog", "bird", "the", "and", "é"]
VOCABULARY = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "##s", *WORDS]
WIDTH, HEADS, POSITIONS = 12, 3, 22


RENAMED = {
    "distilbert": {
        "encoder.": "transformer.",
        "self.query": "q_lin",
        "self.key": "k_lin",
        "self.value": "v_lin",
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
    },
    "mpnet": {
        "self.query": "attn.q",
        "self.key": "attn.k",
        "self.value": "attn.v",
        "attention.output.dense": "attention.attn.o",
        "attention.output.LayerNorm": "attention.LayerNorm",
    },
}
"""What two architectures have in place of parts of BERT's names."""


def renamed(name, replacements):
    for old, new in replacements.items():
        name = name.replace(old, new)
    return name


def bucket(offset):
    """MPNet's bucket for a key that is this far after its query."""
    distance = abs(offset)
    if distance >= 8:
        distance = min(8 + int(2 * math.log2(distance / 8)), 15)
    return distance + 16 * (offset > 0)


def write_json(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents))


def change_json(path, **changes):
    write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def write_model(folder, kind="bert", n_layers=2, scale=0.5):
    random, arrays = np.random.default_rng(0), {}

    def add(name, *shape, mean=0.0):
        arrays[name] = random.normal(mean, scale, shape).astype(np.float32)

    def add_dense(name, outputs, inputs):
        add(f"{name}.weight", outputs, inputs)
        add(f"{name}.bias", outputs)

    def add_norm(name):
        add(f"{name}.LayerNorm.weight", WIDTH, mean=1.0)
        add(f"{name}.LayerNorm.bias", WIDTH)

    for name, rows in ("word", len(VOCABULARY)), ("position", POSITIONS), ("token_type", 2):
        add(f"embeddings.{name}_embeddings.weight", rows, WIDTH)
    add_norm("embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(n_layers)):
        for name in "self.query", "self.key", "self.value", "output.dense":
            add_dense(f"{layer}.attention.{name}", WIDTH, WIDTH)
        add_dense(f"{layer}.intermediate.dense", 20, WIDTH)
        add_dense(f"{layer}.output.dense", WIDTH, 20)
        add_norm(f"{layer}.attention.output")
        add_norm(f"{layer}.output")
    config = {
        "model_type": kind,
        "num_hidden_layers": n_layers,
        "num_attention_heads": HEADS,
        "max_position_embeddings": POSITIONS,
        "layer_norm_eps": 0.01,
        "pad_token_id": 1,
    }
    if kind in RENAMED:
        del arrays["embeddings.token_type_embeddings.weight"]
        arrays = {renamed(name, RENAMED[kind]): array for name, array in arrays.items()}
    if kind == "mpnet":
        add("encoder.relative_attention_bias.weight", 32, HEADS)
    if kind == "distilbert":
        config["n_layers"] = config.pop("num_hidden_layers")
        config["n_heads"] = config.pop("num_attention_heads")
        del config["layer_norm_eps"]
    write_json(folder / "config.json", config)
    save_file(arrays, folder / "model.safetensors")

    ids = {token: number for number, token in enumerate(VOCABULARY)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    # Published files hold such leftovers, which transformers overrides.
    tokenizer.enable_padding(pad_id=1, length=5)
    tokenizer.enable_truncation(5)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def add_modules(folder, pooling, *later):
    """Make it a model of sentence-transformers."""
    names = "Transformer", "Pooling", *later
    paths = ["", *(f"{place}_{name}" for place, name in enumerate(names) if place)]
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{name}"}
        for path, name in zip(paths, names, strict=True)
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling" / "config.json", pooling)


def last_layer(folder, text):
    """The last layer's output for each token of one text, in float64 and with no padding."""
    config = json.loads((folder / "config.json").read_text())
    arrays = {name: x.astype(float) for name, x in load_file(folder / "model.safetensors").items()}

    kind = config["model_type"]

    def array(name):
        return arrays[renamed(name, RENAMED.get(kind, {}))]

    def dense(name, x):
        return x @ array(f"{name}.weight").T + array(f"{name}.bias")

    def norm(name, x):
        epsilon = config.get("layer_norm_eps", 1e-12)
        z = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + epsilon)
        return z * array(f"{name}.LayerNorm.weight") + array(f"{name}.LayerNorm.bias")

    ids = [VOCABULARY.index(token) for token in ["[CLS]", *text.split(), "[SEP]"]]
    order = np.arange(len(ids))
    places = {"word": ids, "position": order + (0 if kind in ("bert", "distilbert") else 2)}
    if kind not in RENAMED:
        places["token_type"] = 0
    biases = np.zeros(HEADS)
    if kind == "mpnet":
        buckets = [[bucket(key - query) for key in order] for query in order]
        biases = [each[buckets] for each in array("encoder.relative_attention_bias.weight").T]
    x = sum(array(f"embeddings.{name}_embeddings.weight")[at] for name, at in places.items())
    x = norm("embeddings", x)
    for number in range(config.get("n_layers") or config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        by_head = [
            np.split(dense(f"{layer}.attention.self.{name}", x), HEADS, axis=1)
            for name in ("query", "key", "value")
        ]
        attended = np.hstack(
            [
                softmax(query @ key.T / math.sqrt(WIDTH / HEADS) + bias, axis=1) @ value
                for query, key, value, bias in zip(*by_head, biases, strict=True)
            ]
        )
        x = x + dense(f"{layer}.attention.output.dense", attended)
        x = norm(f"{layer}.attention.output", x)
        hidden = dense(f"{layer}.intermediate.dense", x)
        x = x + dense(f"{layer}.output.dense", hidden * (1 + erf(hidden / math.sqrt(2))) / 2)
        x = norm(f"{layer}.output", x)
    return x


def sentences(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, length)) for length in lengths]
