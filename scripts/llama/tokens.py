"""The tokens that llama.cpp gives."""

import json
import subprocess
from pathlib import Path

TEXTS = [
    "The tensors aren't on 2 devices; they're on 1,024!",
    "Café naïve À l'été, São Paulo, e\u0301",
    "東京の天気は晴れです。안녕하세요",
    "🙂 👩\u200d🚀 ok🚀🚀",
    " one  two   three     five" + " " * 21 + "many   ",
    "\tif x:\n        y = 1234567\r\n\n\n  ",
    "HTTPServer I'LL 3.14159 </s><s>a <|im_end|> b<|im_start|>",
    "",
]


def llama_tokens(model: Path, text: str) -> list[int]:
    command = ["llama-tokenize", "--model", str(model), "--ids", "--stdin", "--no-escape"]
    done = subprocess.run([*command, "--log-disable"], input=text.encode(), capture_output=True)
    done.check_returncode()
    return list(json.loads(done.stdout))
