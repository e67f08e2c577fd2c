"""Starts one life after another, kills each in the middle of a line, and reads what was saved."""

import json
import os
import random
import signal
import subprocess
import sys
import time

from chatwin import paths
from dev.harness import ROOT
from tests.soak.user import digest
from tests.talk import saved_chat


def soak(options, turns, lives, seed=0):
    """The report of each turn. The last life has half of the turns, to show any growth."""
    chance, reports, sure = random.Random(seed), [], {}
    paths.data().mkdir(parents=True, exist_ok=True)
    given = json.dumps(options, default=str)
    for life in range(lives):
        goal = turns if life == lives - 1 else turns * (life + 1) // (2 * lives - 2)
        command = [sys.executable, "-m", "tests.soak.life", f"{seed}.{life}", given]
        lines = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, **_place()) as child:
            for report in (json.loads(line) for line in child.stdout if line.endswith(b"\n")):
                if "sure" in report:
                    sure[report["chat"]] = report
                    lines.append(report["line"])
                elif report["is_turn"]:
                    reports.append(report)
                    if len(reports) >= goal:
                        time.sleep(chance.uniform(0, report["seconds"]))
                        child.kill()
        assert child.returncode == -signal.SIGKILL, f"life {life} crashed after {lines[-12:]}"
        for chat_id, promised in sure.items():
            stored = saved_chat(chat_id).exchanges[: promised["sure"]] if promised["sure"] else ()
            assert digest(stored) == promised["digest"], "a finished exchange was lost"
        print(f"life {life + 1} of {lives} was killed after turn {len(reports)}", flush=True)
    return reports


def _place():
    """The user's own files lie beside chatwin's folder, which is searched for secrets."""
    return {"cwd": paths.data().parent, "env": {**os.environ, "PYTHONPATH": str(ROOT)}}
