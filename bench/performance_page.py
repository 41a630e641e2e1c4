"""Write docs/performance.md from the figures in bench/results.

python bench/performance_page.py
"""

import json
import platform
import re
from importlib.metadata import version
from pathlib import Path

import jinja2

from oddframe.types.machine import cores

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"


def verdict(time_ratio: float) -> str:
    return f"{time_ratio:.2f}x the time of" if time_ratio >= 1 else f"{1 / time_ratio:.2f}x as fast as"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def machine() -> str:
    described = info.read_text() if (info := Path("/proc/cpuinfo")).exists() else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", described)), platform.machine())
    units = ", ".join(unit.upper() for unit in ("avx2", "avx512f", "avx512_vnni") if f" {unit} " in described)
    libraries = ", ".join(f"{library} {version(library)}" for library in ("av", "onnxruntime", "torch"))
    return f"{cores()} cores of {name} ({units}); {libraries}"


def text() -> str:
    results = {file.stem: json.loads(file.read_text()) for file in (HERE / "results").glob("*.json")}
    loader = jinja2.FileSystemLoader(HERE)
    pages = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    pages.filters |= {"verdict": verdict, "duration": duration}
    return pages.get_template("performance.md.jinja").render(results)


if __name__ == "__main__":
    PAGE.write_text(text())
