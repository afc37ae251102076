"""Run the manual's examples, and write what they print below each: python tools/record_manual.py

An example is a fenced block of bash or Python. Its output is the `text` block right after it.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "book/howto.md", "book/states.md", "book/fork.md"]
EXAMPLE = re.compile(r"```(bash|python)\n(.*?)```\n(?:```text\n(.*?)```\n)?", re.DOTALL)


def rerun(page: str, folder: Path, programs: Path) -> str:
    """The page with fresh outputs. Examples run in `folder`, with the relin in `programs`."""
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    variables: dict[str, Any] = {}

    def bash(code: str) -> str:
        command = ["bash", "-e", "-c", code]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{code}\n{done.stderr[-3000:]}")
        return done.stdout

    def python(code: str) -> str:
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, variables)
        return printed.getvalue()

    def replace(example: re.Match[str]) -> str:
        language, code, recorded = example.groups()
        if code.startswith(("make ", "pip ")):
            return example[0]
        printed = re.sub(r" +\n", "\n", bash(code) if language == "bash" else python(code))
        return (
            example[0] if recorded is None else f"```{language}\n{code}```\n```text\n{printed}```\n"
        )

    bash("relin init .")
    return EXAMPLE.sub(replace, (ROOT / page).read_text(encoding="utf-8"))


def main() -> None:
    for page in sys.argv[1:] or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            text = rerun(page, Path(folder), Path(sys.executable).parent)
        (ROOT / page).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
