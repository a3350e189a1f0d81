"""Text encoders, with the pooling, length and normalisation that sentence-transformers saved."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from lightning_rdiv.data.embedding.base import Source
from lightning_rdiv.data.embedding.hub import Pretrained
from lightning_rdiv.errors import InputError
from lightning_rdiv.schema.roles import Role

CPU_TOKENS, GPU_TOKENS = 512, 32_768  # in one pass
DEFAULT_LENGTH = 512
CHARACTERS_A_TOKEN = 64  # No more of a text can fit, so no more is tokenised.

Step = tuple[str, str, dict[str, Any]]
"""A module's kind, its folder and its settings."""


def _weighted_mean(hidden: Tensor, weights: Tensor) -> Tensor:
    return (hidden * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)


def _root_mean(hidden: Tensor, mask: Tensor) -> Tensor:
    return _weighted_mean(hidden, mask) * mask.sum(1, keepdim=True).sqrt()


# By the name of each mode, in the order in which they are joined: its older key, and its function.
POOLING: dict[str, tuple[str, Callable[[Tensor, Tensor], Tensor]]] = {
    "cls": ("cls_token", lambda hidden, _: hidden[:, 0]),
    "max": ("max_tokens", lambda h, mask: h.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)),
    "mean": ("mean_tokens", _weighted_mean),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", _root_mean),
    "weightedmean": ("weightedmean_tokens", lambda h, m: _weighted_mean(h, m * m.cumsum(1))),
    "lasttoken": ("lasttoken", lambda h, mask: h[torch.arange(len(h)), mask.sum(1) - 1]),
}


class SentenceModel(Pretrained):
    """A model that names no pooling gets the mean of its tokens."""

    roles, batch_size = (Role.TEXT,), 512

    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint() + json.dumps([self.steps, self.options, self.prompt])

    @cached_property
    def steps(self) -> list[Step]:
        """What follows the transformer."""
        steps = []
        for module in list(self.checkpoint.optional_settings("modules.json"))[1:]:
            kind, folder = module["type"].rpartition(".")[2], module["path"]
            if kind not in ("Pooling", "Dense", "Normalize"):
                raise self._unknown(f"a {kind} module")
            own = {} if kind == "Normalize" else self.checkpoint.settings(f"{folder}/config.json")
            steps.append((kind, folder, own))
        return steps

    @cached_property
    def options(self) -> dict[str, Any]:
        return self.checkpoint.optional_settings("sentence_bert_config.json") if self.steps else {}

    @cached_property
    def prompt(self) -> str:
        file = "config_sentence_transformers.json"
        settings = self.checkpoint.optional_settings(file) if self.steps else {}
        return settings.get("prompts", {}).get(settings.get("default_prompt_name")) or ""

    @cached_property
    def tokenizer(self) -> Any:
        return self.load("AutoTokenizer")

    @cached_property
    def poolings(self) -> list[Callable[[Tensor, Tensor], Tensor]]:
        own = next((own for kind, _, own in self.steps if kind == "Pooling"), {})
        if self.prompt and not own.get("include_prompt", True):
            raise self._unknown("a pooling that skips its prompt")
        older = [mode for mode, (key, _) in POOLING.items() if own.get(f"pooling_mode_{key}")]
        modes = own.get("pooling_mode") or older or "mean"
        return [POOLING[mode][1] for mode in ([modes] if isinstance(modes, str) else modes)]

    @cached_property
    def head(self) -> list[Callable[[Tensor], Tensor]]:
        return [
            self._dense(folder, own) if kind == "Dense" else F.normalize
            for kind, folder, own in self.steps
            if kind != "Pooling"
        ]

    def __call__(self, source: Source, rows: Sequence[int]) -> Tensor:
        with self.explained():
            tokens = self._tokens(source.texts(rows))
            order = np.argsort([-len(ids) for ids in tokens], kind="stable")
            passes = self._passes([tokens[place] for place in order])
            return torch.cat([self._embed(batch) for batch in passes])[order.argsort()]

    def _tokens(self, texts: list[str]) -> list[Tensor]:
        positions = getattr(self.model.config, "max_position_embeddings", None) or DEFAULT_LENGTH
        length = self.options.get("max_seq_length") or min(
            self.tokenizer.model_max_length, positions
        )
        heads = (self.prompt + text[: length * CHARACTERS_A_TOKEN] for text in texts)
        texts = [head.encode(errors="replace").decode() for head in heads]
        if self.options.get("do_lower_case"):
            texts = [text.lower() for text in texts]
        ids = self.tokenizer(texts, truncation=True, max_length=length)["input_ids"]
        return [torch.tensor(each or [0]) for each in ids]

    def _passes(self, tokens: list[Tensor]) -> Iterator[list[Tensor]]:
        """From the longest text down, so that little of a pass is padding."""
        budget = CPU_TOKENS if self.engine.device.type == "cpu" else GPU_TOKENS
        while tokens:
            count = max(1, budget // len(tokens[0]))
            yield tokens[:count]
            tokens = tokens[count:]

    def _embed(self, tokens: list[Tensor]) -> Tensor:
        device, padding = self.engine.device, self.tokenizer.pad_token_id or 0
        ids = pad_sequence(tokens, batch_first=True, padding_value=padding).to(device)
        mask = pad_sequence([torch.ones_like(each) for each in tokens], batch_first=True).to(device)
        hidden = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        vectors = torch.cat([pool(hidden, mask) for pool in self.poolings], 1)
        for layer in self.head:
            vectors = layer(vectors)
        return vectors

    def _dense(self, folder: str, own: dict[str, Any]) -> Callable[[Tensor], Tensor]:
        path = own.get("activation_function", "torch.nn.Tanh")
        if not path.startswith("torch.nn."):
            raise self._unknown(f"the activation {path}")
        activation = getattr(nn, path.rpartition(".")[2])()
        stored = load_file(self.checkpoint.require(f"{folder}/model.safetensors"))
        weights = {name: value.float().to(self.engine.device) for name, value in stored.items()}
        return lambda x: activation(
            F.linear(x, weights["linear.weight"], weights.get("linear.bias"))
        )

    def _unknown(self, part: str) -> InputError:
        return InputError(
            f"The model {self.name!r} has {part}, which features= cannot load by name. "
            "From Python, pass the SentenceTransformer itself."
        )
