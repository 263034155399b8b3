#!/usr/bin/env python3
"""Runs the browser demo with the real models, in headless Chromium.

    scripts/compare_browser.py target/release/twinsor

SmolLM2 in Q8_0 must give that native build's greedy reply, and MiniLM the embeddings of
transformers within 1e-4. It downloads both.
Run `scripts/test-browser` first, which builds the page.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from compare_embeddings import SENTENCES, embeddings
from huggingface_hub import hf_hub_download

LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
PROMPT = "Why is the sky blue?"
LIMIT = 40


def download(repository: str, names: list[str]) -> Path:
    """The folder that has these files."""
    paths = [Path(hf_hub_download(repository, name)) for name in names]
    return paths[0].parent


def reply(binary: str, model: Path) -> str:
    """What `twinsor chat` says to the prompt, on the built-in CPU."""
    command = [binary, "chat", str(model), "--device", "cpu", "--greedy", "--tokens", str(LIMIT)]
    command += ["--quantize", "q8_0", "--dtype", "f32", "--prompt", PROMPT]
    return subprocess.check_output(command, text=True).removesuffix("\n")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", help="a native build of the twinsor command")
    binary = parser.parse_args().binary

    llama, bert = download(LLAMA, FILES), download(BERT, [*FILES, "sentence_bert_config.json"])
    answers = {
        "llama": str(llama),
        "limit": LIMIT,
        "prompt": PROMPT,
        "reply": reply(binary, llama),
        "bert": str(bert),
        "sentences": SENTENCES,
        "embeddings": embeddings(bert, SENTENCES).tolist(),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "answers.json")
        path.write_text(json.dumps(answers), "utf-8")
        test = Path(__file__).parent.parent / "web/tests/real-models.js"
        return subprocess.call(["node", "--test-reporter=spec", test, path])


if __name__ == "__main__":
    sys.exit(main())
