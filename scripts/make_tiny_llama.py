#!/usr/bin/env python3
"""Writes models/tests/tiny-llama: a seeded model of each architecture of the Llama family, with the
answers that transformers gives for it. Most are also written as GGUF in Q8_0."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import torch
from llama.convert import TYPES, write_gguf
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

FOLDER = Path(__file__).parent.parent / "models" / "tests" / "tiny-llama"

SIZES = {
    "vocab_size": 40,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-3,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = {"original_max_position_embeddings": 16}
CONFIGS: dict[str, dict[str, Any]] = {
    "llama": {"rope_theta": 30.0, "rope_scaling": LLAMA3 | ORIGINAL, "tie_word_embeddings": True},
    "llama-biased": {
        "num_key_value_heads": 4,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_scaling": {"type": "linear", "factor": 3.0},
    },
    "mistral": {"sliding_window": 5},
    "qwen2": {"rope_theta": 30.0, "rope_scaling": {"type": "yarn", "factor": 4.0} | ORIGINAL},
    "qwen2-sliding": {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "qwen3": {"head_dim": 16, "rope_parameters": {"rope_type": "default", "rope_theta": 50.0}},
    "smollm3": {"num_hidden_layers": 4},
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role[0] + m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>a{% endif %}"
)


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n", "utf-8")


def make(name: str, settings: dict[str, Any]) -> Any:
    """Its matrices are exact in f16, bf16 and Q8_0, and large enough to make attention sharp."""
    folder, config = FOLDER / name, {"model_type": name.split("-")[0]} | SIZES | settings
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "config.json", config)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder)).eval()
    for key, parameter in model.named_parameters():
        steps = torch.randint(-127, 128, parameter.shape)
        if parameter.ndim == 2:
            blocks = steps.view(-1, 32)
            blocks[range(len(blocks)), torch.randint(32, (len(blocks),))] = 127
        parameter.copy_(steps / 256 if "norm" not in key else (steps // 4) / 64 + 1)
        if parameter.ndim == 2:
            again = gguf.dequantize(gguf.quantize(parameter.numpy(), TYPES.Q8_0), TYPES.Q8_0)
            assert (again == parameter.numpy()).all()
    parameters = {key: parameter.bfloat16() for key, parameter in model.named_parameters()}
    save_file(parameters, folder / "model.safetensors", {"format": "pt"})
    return model


def write_answers(name: str, model: Any) -> None:
    tokens = torch.randint(model.config.vocab_size, (2, 12))
    answers = {"tokens": tokens.int(), "logits": model.double()(tokens).logits.float()}
    save_file(answers, FOLDER / name / "answers.safetensors")


def write_chat() -> None:
    """A model whose tokens are the printable characters of ASCII, with its greedy conversation."""
    letters = ["<|im_start|>", "<|im_end|>", "Ġ", *map(chr, range(33, 127))]
    inner = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    special = {"bos_token": letters[0], "eos_token": letters[1]}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, chat_template=TEMPLATE, **special)
    settings = {"model_type": "llama", "vocab_size": len(letters), "max_position_embeddings": 160}
    model, folder = make("chat", settings), FOLDER / "chat"
    write_json(folder / "tokenizer.json", json.loads(tokenizer.backend_tokenizer.to_str()))
    write_json(folder / "tokenizer_config.json", special | {"chat_template": TEMPLATE})
    write_gguf(folder / "model.gguf", model, TYPES.Q8_0, tokenizer)

    def reply(messages: list[dict[str, str]]) -> tuple[str, bool]:
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        text = model.generate(torch.tensor([prompt]), max_new_tokens=12, eos_token_id=1)
        new = text[0, len(prompt) :].tolist()
        return tokenizer.decode(new, skip_special_tokens=True), 1 in new

    def asked(before: list[dict[str, str]], fits: Callable[[str, bool], bool]) -> Any:
        turns = ([*before, {"role": "user", "content": f"Say {number}"}] for number in range(999))
        return next(turn for turn in turns if fits(*reply(turn)))

    # The first reply is all plain text, and the model soon ends the second.
    messages = asked([{"role": "system", "content": "Be brief."}], lambda text, _: len(text) == 12)
    messages.append({"role": "assistant", "content": reply(messages)[0]})
    messages = asked(messages, lambda text, is_ended: is_ended and len(text) > 3)
    contents = [message["content"] for message in messages]
    write_json(folder / "conversation.json", [*contents, reply(messages)[0]])


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for name, settings in CONFIGS.items():
        model = make(name, settings)
        if "sliding_window" not in settings:
            write_gguf(FOLDER / name / "model.gguf", model, TYPES.Q8_0)
        write_answers(name, model)
    write_chat()


if __name__ == "__main__":
    main()
