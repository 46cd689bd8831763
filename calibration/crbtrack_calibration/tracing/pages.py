"""Writing a page as one file, with its scripts and data inside it."""

import json
import re
import time
from collections.abc import Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from crbtrack.errors import InputError
from crbtrack.io.atomic import write_text
from crbtrack_calibration.tracing.plan_data import plan_data

SCRIPT = re.compile(r'<script src="(?:\.\./tracing/)?(\w+\.js)"></script>')


def write_page(template: Traversable, data: dict[str, Any], path: str | Path) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the page's name must end in .html.")
    page = SCRIPT.sub(
        lambda tag: f"<script>\n{files(__package__).joinpath(tag[1]).read_text('utf-8')}</script>",
        template.read_text("utf-8"),
    )
    # With no "<" in it, no id or comment can end the script that holds it.
    write_text(path, page.replace("DATA_AS_JSON", json.dumps(data).replace("<", r"\u003c")))


def write_trace_page(site: Path, pictures: Sequence[Path], path: str | Path) -> None:
    data = plan_data(site, pictures) | {"made_ms": round(1000 * time.time())}
    write_page(files(__package__) / "trace_page.html", data, path)
