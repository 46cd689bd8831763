import subprocess
import sys
from pathlib import Path

import pytest

# The command runs as usual until it opens, or renames something to, the named file.
PROGRAM = """
import os, sys
event, name, *arguments = sys.argv[1:]
waiting = [True]
def stop(happening, details):
    if waiting and happening == event and os.path.basename(str(details[event != "open"])) == name:
        waiting.clear()
        print("paused", flush=True)
        sys.stdin.readline()
sys.addaudithook(stop)
from crbtrack.cli.main import main
main(arguments)
"""


class Command(subprocess.Popen):
    def finish(self):
        """Let it go on. Returns its status and its standard error."""
        errors = self.communicate("\n", timeout=120)[1]
        return self.returncode, errors


@pytest.fixture
def start():
    """Start `crbtrack` in another process, and return once it has paused before `opening` or `replacing`."""
    started = []

    def run(*arguments, opening=None, replacing=None):
        point = ["os.rename", Path(replacing).name] if replacing else ["open", Path(opening or "never").name]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = Command([sys.executable, "-c", PROGRAM, *point, *map(str, arguments)], text=True, **pipes)
        started.append(command)
        if opening or replacing:
            assert command.stdout.readline() == "paused\n", command.finish()
        return command

    yield run
    for command in started:
        with command:
            command.kill()
