#!/usr/bin/env python3
"""Writes PEFT's adapters for the tiny Llama and GPT-2 in models/tests, and what they give."""

from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

MODELS = Path(__file__).parent.parent / "models" / "tests"


def write(source: Path, folder: Path, config: LoraConfig) -> None:
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    base.name_or_path = base.config.name_or_path = "tiny"
    # Without the usual start, `lora_B` is random too.
    config.init_lora_weights = False
    model = get_peft_model(base, config).eval()
    model.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink()

    tokens = torch.tensor([[3, 1, 4, 1, 5]])
    with torch.no_grad():
        outputs = model(tokens, output_hidden_states=True)
    states = torch.stack(outputs.hidden_states)
    answers = {"tokens": tokens.int(), "logits": outputs.logits, "states": states}
    save_file(answers, folder / "answers.safetensors")


if __name__ == "__main__":
    llama, gpt2 = MODELS / "tiny-llama", MODELS / "tiny-gpt2"
    targets = ["q_proj", "v_proj", "down_proj"]
    config = LoraConfig(r=2, lora_alpha=3, target_modules=targets, use_rslora=True)
    write(llama / "llama", llama / "adapter", config)
    config = LoraConfig(r=2, lora_alpha=3, target_modules=["c_attn", "c_proj"], fan_in_fan_out=True)
    write(gpt2, gpt2 / "adapter", config)
