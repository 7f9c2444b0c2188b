"""The program that does the searching for the `grep` tool.

It is a separate process because a slow regular expression cannot be stopped in a thread. It reads
its task as JSON on stdin and prints its matches as JSON. It imports nothing from Rabbet, so that it
starts quickly.
"""

import json
import re
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

MAX_FILE_BYTES = 32 * 2**20
_LINE_WIDTH = 500


def main() -> None:
    task = json.load(sys.stdin.buffer)
    pattern = re.compile(task["pattern"], re.IGNORECASE if task["ignore_case"] else 0)
    too_large: list[str] = []
    lines: list[str] = []
    size = 0
    for line in _search(task["files"], pattern, task["context"], too_large):
        lines.append(line)
        size += len(line)
        if len(lines) > task["limit"] or size > task["size"]:
            break
    json.dump({"lines": lines, "too_large": too_large[:10]}, sys.stdout)


def _search(
    files: list[str], pattern: re.Pattern[str], context: int, too_large: list[str]
) -> Iterator[str]:
    for name in files:
        try:
            if Path(name).stat().st_size > MAX_FILE_BYTES:
                too_large.append(name)
                continue
            data = Path(name).read_bytes()
        except OSError:
            continue
        if b"\0" not in data:
            yield from _findings(name, data.decode("utf-8-sig", "replace"), pattern, context)


def _findings(name: str, text: str, pattern: re.Pattern[str], context: int) -> Iterator[str]:
    before: deque[tuple[int, str]] = deque(maxlen=context)
    lines_after = 0
    for number, line in enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n"), 1):
        if match := pattern.search(line):
            yield from (f"{name}-{at}- {_excerpt(earlier)}" for at, earlier in before)
            yield f"{name}:{number}: {_excerpt(line, match.start())}"
            before.clear()
            lines_after = context
        elif lines_after:
            yield f"{name}-{number}- {_excerpt(line)}"
            lines_after -= 1
        else:
            before.append((number, line))


def _excerpt(line: str, at: int = 0) -> str:
    start = max(0, min(at - _LINE_WIDTH // 5, len(line) - _LINE_WIDTH))
    end = start + _LINE_WIDTH
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


if __name__ == "__main__":
    main()
