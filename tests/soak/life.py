"""One life, which goes on until it is killed: python -m tests.soak.life SEED OPTIONS."""

import json
import random
import sys

from chatwin import paths, saved_chats
from tests.soak import moves
from tests.soak.user import User
from tests.talk import Talk

seed, options = sys.argv[1], json.loads(sys.argv[2])
chance, weights = random.Random(seed), moves.WEIGHTS
if "mmproj" in options:  # a tiny model, which both sees and calls tools
    options["tools"] = [moves.look]
else:
    del weights[moves.shows], weights[moves.calls_tools]
paths.config_file().write_text(moves.PRESETS)

longest = max(saved_chats(), key=lambda chat: chat.length, default=None)
usual = {"ctx": 1024, "max_tokens": 4, "save": True, "recall": True}
user = User(Talk(resume=longest and longest.id, **usual | options), chance)
user.talk.add("Hello.", "Hello.")

# Every move once, so that the shortest life covers them all.
for move in chance.sample(list(weights), len(weights)):
    move(user)
while True:
    chance.choices(list(weights), list(weights.values()))[0](user)
