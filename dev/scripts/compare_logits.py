"""Compare logits with transformers: python -m dev.scripts.compare_logits [OWNER/REPO]

Needs torch and transformers beside chatwin, which is why it is no part of the tests.
"""

import sys

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from chatwin.llama.context import MAX_OUTPUTS, Context
from chatwin.llama.model import Model
from chatwin.models import catalog, names
from dev.harness.logits import divergence

TEXTS = [
    "The lighthouse keeper rowed ashore at dawn, carrying 12 letters and a broken lamp.",
    "def mean(values):\n    return sum(values) / len(values)\n\nprint(mean([1, 2, 3]))",
    "¿Dónde está la estación? Está a dos calles de aquí, junto al mercado.",
]

repository = sys.argv[1] if len(sys.argv) > 1 else names.STARTER
tokenizer = AutoTokenizer.from_pretrained(repository)
reference = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
for quant in ("F32", "Q8_0", "Q4_0"):
    model = Model(catalog.obtain(f"{repository}:{quant}").path)
    context = Context(model, size=256, threads=2, batch=MAX_OUTPUTS, flash=False)
    ours, theirs = [], []
    for text in TEXTS:
        tokens = tokenizer(text).input_ids[:MAX_OUTPUTS]
        context.clear()
        context.decode(tokens, all_logits=True)
        ours += map(context.logits, range(len(tokens)))
        with torch.no_grad():
            theirs += list(reference(torch.tensor([tokens])).logits[0].numpy())
    print(
        f"{quant}: {len(ours)} positions, "
        f"largest logit difference {np.abs(np.subtract(ours, theirs)).max():.3f}, "
        f"mean KL {np.mean(list(map(divergence, theirs, ours))):.6f}, "
        f"same top token {np.mean(np.argmax(ours, 1) == np.argmax(theirs, 1)):.0%}"
    )
