#!/usr/bin/env python3
"""Writes models/tests/tiny-llama/adapter: PEFT's adapter for a tiny Llama, and what it gives."""

from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

MODELS = Path(__file__).parent.parent / "models" / "tests" / "tiny-llama"

if __name__ == "__main__":
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(MODELS / "llama", dtype=torch.float32)
    base.name_or_path = base.config.name_or_path = "tiny"
    targets = ["q_proj", "v_proj", "down_proj"]
    # Without the usual start, `lora_B` is random too.
    config = LoraConfig(r=2, lora_alpha=3, target_modules=targets, use_rslora=True)
    config.init_lora_weights = False
    model = get_peft_model(base, config).eval()
    folder = MODELS / "adapter"
    model.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink()

    tokens = torch.tensor([[3, 1, 4, 1, 5]])
    with torch.no_grad():
        outputs = model(tokens, output_hidden_states=True)
    states = torch.stack(outputs.hidden_states)
    answers = {"tokens": tokens.int(), "logits": outputs.logits, "states": states}
    save_file(answers, folder / "answers.safetensors")
