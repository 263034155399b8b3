#!/usr/bin/env python3
"""Writes models/tests/tiny-tokenizers: GGUF files that hold only a small tokenizer, and the tokens
that `llama-tokenize`, which must be on the path, gives for some texts."""

import io
import json
from pathlib import Path
from typing import Any

import gguf
import sentencepiece
from llama.convert import add_byte_level, finish
from llama.tokens import TEXTS, llama_tokens
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

FOLDER = Path(__file__).parent.parent / "models" / "tests" / "tiny-tokenizers"


def add_sentencepiece(writer: Any) -> None:
    """It has seen no CJK and no emoji. As in Llama 2, runs of spaces share the worst score."""
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXTS[0], TEXTS[1], "one two three five many if x y"] * 9),
        model_writer=trained,
        model_type="bpe",
        vocab_size=350,
        byte_fallback=True,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    kinds, numbers = gguf.TokenType, range(model.vocab_size())
    runs = ["▁" * length for length in range(2, 17)]
    types = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256
    writer.add_tokenizer_model("llama")
    writer.add_token_list([model.id_to_piece(number) for number in numbers] + runs)
    writer.add_token_scores([model.get_score(number) for number in numbers] + [-1e9] * len(runs))
    writer.add_token_types(types + [kinds.NORMAL] * (len(numbers) + len(runs) - len(types)))
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def byte_level() -> Any:
    """Its merges cross every boundary of a word, so each way of splitting gives other tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=430,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=5,
        show_progress=False,
    )
    tokenizer.train_from_iterator([text.partition("</s>")[0] for text in TEXTS], trainer)
    return tokenizer


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    answers = {}
    for kind in ("sentencepiece", "gpt-2", "llama-bpe", "qwen2", "smollm", "tekken"):
        path = FOLDER / f"{kind}.gguf"
        writer = gguf.GGUFWriter(path, "llama")
        if kind == "sentencepiece":
            add_sentencepiece(writer)
        else:
            add_byte_level(writer, byte_level(), kind)
            writer.add_bos_token_id(0)
            writer.add_eos_token_id(1)
        finish(writer)
        answers[path.name] = {text: llama_tokens(path, text) for text in TEXTS}
    (FOLDER / "tokens.json").write_text(json.dumps(answers, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
