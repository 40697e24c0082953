"""Pretrained encoders beside PyTorch: how well they agree, and tokens per second.

PYTHON is that of another environment, which has torch, transformers and sentence-transformers.
It runs this same file, so each side imports its libraries where it uses them.

python experiments/pretrained_speed.py PYTHON [agreement | short | long | base ...]
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA = "FacebookAI/roberta-base"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"
PAGE = "pretrained"
LARGEST_DIFFERENCE = 1e-4
AWKWARD = ["", " Größe  naïve\tcafé ", "今日はいい天気ですね。", "Спасибо! 🙂", "so long " * 400]

BATCH_SIZE = 32
CASES = {"short": (MINILM, 960, 1), "long": (MINILM, 96, 10), "base": (ROBERTA, 128, 1)}
"""A model, a number of texts, and how many of GoEmotions' comments are joined in each."""


def comments(n: int, joined: int = 1) -> tuple[list[str], list[list[float]]]:
    from _report import turn_to

    data = turn_to("goemotions")
    texts = np.asarray(data.X)[: n * joined].reshape(n, joined)
    return [" ".join(row) for row in texts], data.Y[:n].tolist()


def in_pytorch(python: str, work: Callable[..., Any], *arguments: Any) -> Any:
    command, job = [python, __file__, "--peer", work.__name__], json.dumps(arguments)
    return json.loads(subprocess.check_output(command, input=job, text=True))


def their_embeddings(name: str, texts: list[str]) -> list[list[float]]:
    """In one padded batch. A plain model gets the mean of its tokens here too."""
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, device="cpu").encode(texts, batch_size=len(texts)).tolist()


def agreement(python: str, name: str) -> list[str]:
    """The largest difference in any number, by `embed` and in one padded batch."""
    import equinox as eqx

    from jmlcc.pretrained import embed, load

    encoder, tokenizer = load(name)
    texts = comments(11)[0] + AWKWARD
    tokens = tokenizer(texts)
    theirs = np.array(in_pytorch(python, their_embeddings, name, texts))
    ours = embed(encoder, tokens), eqx.filter_jit(encoder)(tokens)
    differences = [np.abs(each - theirs).max() for each in ours]
    if not np.max(differences) < LARGEST_DIFFERENCE:
        raise SystemExit(f"{name} differs from PyTorch by {differences}.")
    return [name, *(f"{difference:.1e}" for difference in differences)]


def second_of_two(work: Callable[[], Any]) -> float:
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def their_seconds(name: str, texts: list[str], Y: list[list[float]], limit: int) -> list[float]:
    """A pass of training under sigmoids, and one of embedding. Batches have the least padding."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    model.embeddings.word_embeddings.requires_grad_(False)
    model.pooler, head = None, torch.nn.Linear(model.config.hidden_size, len(Y[0]))
    weights = [each for each in (*model.parameters(), *head.parameters()) if each.requires_grad]
    adam, labels = torch.optim.Adam(weights, 1e-5, fused=True), torch.tensor(Y)
    options = {"truncation": True, "max_length": limit, "padding": True, "return_tensors": "pt"}
    order = tokenizer(texts, **options).attention_mask.sum(1).argsort()
    batches = [
        (tokenizer([texts[row] for row in rows], **options), labels[rows])
        for rows in order.split(BATCH_SIZE)
    ]

    def pooled(tokens: Any) -> Any:
        mask = tokens.attention_mask[..., None]
        return (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)

    def train() -> None:
        model.train()
        for tokens, truth in batches:
            adam.zero_grad()
            torch.nn.BCEWithLogitsLoss()(head(pooled(tokens)), truth).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1)
            adam.step()

    def embed() -> None:
        model.eval()
        with torch.inference_mode():
            for tokens, _ in batches:
                pooled(tokens)

    return [second_of_two(train), second_of_two(embed)]


def our_seconds(name: str, texts: list[str], Y: list[list[float]]) -> dict[str, Any]:
    """The same under a chain, on batches of the same lengths. The first epoch compiles."""
    import jax

    import jmlcc
    from jmlcc.fine_tuning import fine_tune

    encoder, tokenizer = jmlcc.pretrained.load(name)
    tokens = tokenizer(texts)
    key = jax.random.key(0)
    head = jmlcc.heads.chain(encoder.words.shape[1], len(Y[0]), key=key)
    times = []
    fine_tune(
        encoder,
        head,
        tokenizer([*texts, ""]),
        np.array([*Y, Y[0]]),
        held_out=np.arange(len(Y) + 1) == len(Y),
        key=key,
        epochs=2,
        progress=lambda done, total: times.append(time.perf_counter()),
    )
    first, second = np.diff(times[:: len(Y) // BATCH_SIZE])
    return {
        "seconds": [second, second_of_two(lambda: jmlcc.pretrained.embed(encoder, tokens))],
        "compiling": first - second,
        "tokens": int(tokens.mask.sum()),
        "limit": tokenizer.max_length,
    }


def speed(python: str, case: str) -> list[str]:
    """Tokens per second, not counting padding."""
    from functools import partial

    from _timing import in_a_fresh_process

    name, n, joined = CASES[case]
    texts, Y = comments(n, joined)
    ours = in_a_fresh_process(partial(our_seconds, name, texts, Y))
    theirs = in_pytorch(python, their_seconds, name, texts, Y, ours["limit"])
    speeds = ours["tokens"] / np.array([ours["seconds"], theirs]).T.ravel()
    row = [name.split("/")[1], f"{ours['tokens'] / n:.0f}", *(f"{x:,.0f}" for x in speeds)]
    return [*row, f"{ours['compiling']:.0f}", f"{ours['memory']:.1f}"]


def main(python: str, *parts: str) -> None:
    from _report import publish

    parts = parts or ("agreement", *CASES)
    if "agreement" in parts:
        names = MINILM, MULTILINGUAL, ROBERTA, DISTILBERT, MPNET
        rows = [agreement(python, name) for name in names]
        publish(PAGE, "agreement", ["largest difference", "`embed`", "one padded batch"], rows)
    if rows := [speed(python, case) for case in parts if case != "agreement"]:
        speeds = ["training", "PyTorch", "embedding", "PyTorch"]
        header = ["tokens per second", "tokens per text", *speeds, "compiling, s", "GiB"]
        publish(PAGE, "tokens", header, rows)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    if sys.argv[1] == "--peer":
        print(json.dumps(globals()[sys.argv[2]](*json.load(sys.stdin))))
    else:
        main(*sys.argv[1:])
