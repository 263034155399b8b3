#!/usr/bin/env python3
"""Checks a real model of SmolLM's kind against transformers and llama.cpp, on each device.

`twinsor chat` must give the greedy reply of transformers in f32. The model is then written as GGUF,
and `llama-quantize` makes more files of that. Their logits must be within 1e-3 of those that
transformers finds for the dequantized weights, and their tokens those of `llama-tokenize`.

    scripts/compare_chat.py target/release/twinsor --device cpu --device opencl --device wgpu
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from llama.convert import TYPES, write_gguf
from llama.tokens import TEXTS, llama_tokens
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "Why is the sky blue? Answer in two sentences."


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", help="a release build of the twinsor command")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", action="append", help="may be repeated (default: opencl)")
    parser.add_argument("--kind", action="append", help="of llama-quantize (default: Q4_K_M)")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--keep", type=Path, help="a folder for the files that are made")
    return parser.parse_args()


def replies_agree(arguments: argparse.Namespace, model: Any, tokenizer: Any, prompt: Any) -> bool:
    text = model.generate(prompt, max_new_tokens=arguments.tokens, do_sample=False)
    expected = tokenizer.decode(text[0, prompt.shape[1] :], skip_special_tokens=True) + "\n"
    command = [arguments.binary, "chat", arguments.model, "--greedy", "--dtype", "f32"]
    command += ["--tokens", str(arguments.tokens), "--prompt", PROMPT]
    verdicts = []
    for device in arguments.device:
        reply = subprocess.check_output([*command, "--device", device], encoding="utf-8")
        verdicts.append(reply == expected)
        print(f"{device}: {'the reply of transformers' if verdicts[-1] else 'DIFFERS'}: {reply!r}")
    return all(verdicts)


def write_files(folder: Path, kinds: list[str], model: Any, tokenizer: Any, prompt: Any) -> None:
    whole = folder / "F16.gguf"
    write_gguf(whole, model, TYPES.F16, tokenizer)
    tokens = {whole.name: {text: llama_tokens(whole, text) for text in TEXTS}}
    (folder / "tokens.json").write_text(json.dumps(tokens), "utf-8")
    for kind in kinds:
        path = folder / f"{kind}.gguf"
        subprocess.run(["llama-quantize", whole, path, kind], capture_output=True, check=True)
        again = AutoModelForCausalLM.from_pretrained(folder, gguf_file=path.name, dtype="float32")
        answers = {"tokens": prompt.int(), "logits": again(prompt).logits}
        save_file(answers, path.with_suffix(".safetensors"))


def main() -> int:
    arguments = parse_arguments()
    arguments.device = arguments.device or ["opencl"]
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    messages = [{"role": "user", "content": PROMPT}]
    encoded = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    prompt = torch.tensor([encoded["input_ids"]])
    agrees = replies_agree(arguments, model, tokenizer, prompt)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        write_files(folder, arguments.kind or ["Q4_K_M"], model, tokenizer, prompt)
        devices = ",".join(arguments.device)
        variables = {"TWINSOR_REAL_MODELS": str(folder), "TWINSOR_TEST_DEVICES": devices}
        tests = "cargo test --release -p twinsor-models --test networks -- --ignored --nocapture"
        done = subprocess.run(tests.split(), env=os.environ | variables, check=False)
    return int(not agrees or done.returncode != 0)


if __name__ == "__main__":
    sys.exit(main())
