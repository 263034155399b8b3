#!/usr/bin/env python3
"""Writes models/tests/tiny-bert: a seeded BERT of a few thousand parameters, with its tokenizer and
the answers that transformers and sentence-transformers give for it."""

import json
from pathlib import Path
from typing import Any

import torch
from compare_embeddings import embeddings, pooled
from safetensors.torch import load_file, save_file
from sentence_transformers.models import Pooling  # type: ignore[import-not-found, unused-ignore]
from transformers import BertConfig, BertModel, BertTokenizer

FOLDER = Path(__file__).parent.parent / "models" / "tests" / "tiny-bert"

VOCABULARY = "[PAD] [UNK] [CLS] [SEP] [MASK] the a cat dog sleep bark ##s ##ing cafe 東 京 . , !"
SENTENCES = [
    "The cat sleeps.",
    "",
    "A DOG, barking!",
    " Café 東京 🙂\n",
    "the cat sleeps, a dog barks. " * 20,
]
CONFIG = {
    "model_type": "bert",
    "vocab_size": len(VOCABULARY.split()),
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 40,
    "max_position_embeddings": 16,
    "type_vocab_size": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-3,
}


def write_json(name: str, value: object) -> None:
    (FOLDER / name).write_text(json.dumps(value, ensure_ascii=False) + "\n", "utf-8")


def write_poolings() -> None:
    """The embeddings of the test case by each pooling mode, and by all at once."""
    case = load_file(FOLDER / "answers.safetensors")
    model = BertModel.from_pretrained(FOLDER, add_pooling_layer=False).double()
    states = model(case["tokens"], case["mask"]).last_hidden_state.detach()
    flags = [key for key in Pooling.config_keys if key.startswith("pooling_mode_")]
    answers = {}
    for chosen in [*([flag] for flag in flags), flags]:
        settings: dict[str, Any] = {flag: flag in chosen for flag in flags}
        features = {"token_embeddings": states.clone(), "attention_mask": case["mask"].long()}
        pooling = Pooling(states.shape[-1], **settings)
        answers["+".join(chosen)] = pooling(features)["sentence_embedding"].float()
    save_file(answers, FOLDER / "pooled.safetensors")


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = BertModel(BertConfig.from_dict(dict(CONFIG)), add_pooling_layer=False).eval()
    for name, parameter in model.named_parameters():
        # Large enough that attention is far from uniform, and exact in f16 and bf16.
        steps = torch.randint(-32, 33, parameter.shape)
        parameter.copy_(steps / 64 + name.endswith("LayerNorm.weight"))
    parameters = {name: parameter.half() for name, parameter in model.named_parameters()}
    save_file(parameters, FOLDER / "model.safetensors", {"format": "pt"})
    write_json("config.json", CONFIG)
    write_json("sentence_bert_config.json", {"max_seq_length": 12})

    tokenizer = BertTokenizer(vocab={word: id for id, word in enumerate(VOCABULARY.split())})
    # Real models' files carry such lengths, which must not be obeyed.
    tokenizer.backend_tokenizer.enable_truncation(5)
    tokenizer.backend_tokenizer.enable_padding(length=5)
    write_json("tokenizer.json", json.loads(tokenizer.backend_tokenizer.to_str()))
    vectors = [[round(x, 7) for x in row] for row in embeddings(FOLDER, SENTENCES).tolist()]
    write_json("sentences.json", list(zip(SENTENCES, vectors, strict=True)))

    tokens = torch.randint(0, model.config.vocab_size, (3, 11))
    segments = torch.randint(0, 2, tokens.shape)
    mask = torch.arange(11) < torch.tensor([[11], [1], [6]])
    model.double()
    answers = {
        "tokens": tokens.int(),
        "segments": segments.int(),
        "mask": mask,
        "states": model(tokens, mask, segments).last_hidden_state.float(),
        "embeddings": pooled(model(tokens, mask).last_hidden_state, mask).float(),
    }
    save_file(answers, FOLDER / "answers.safetensors")
    write_poolings()


if __name__ == "__main__":
    main()
