"""The page that shows what was discovered. It stands alone: no script, and nothing to fetch."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

from PIL import Image, ImageOps
from torch import Tensor

from facesmith.xploregan.clusters import Cluster
from facesmith.xploregan.sources import Faces

_SHOWN, _SIZE = 10, 112
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Discovered attributes</title><style>
:root { color-scheme: light dark } body { font-family: system-ui, sans-serif; max-width: 72rem; margin: 2rem auto }
h2 { font-size: 1.1rem; margin: 1.5rem 0 .4rem } small { font-weight: normal; opacity: .7 } img { margin-right: 2px }
</style><h1>Discovered attributes</h1>"""


def write_report(path: Path, clusters: Sequence[Cluster], faces: Faces, assignments: Tensor, offsets: Tensor) -> None:
    """offsets: (faces, dim), from each face's own cluster centre."""
    order = offsets.norm(dim=1).argsort()
    page = [_HEAD, f"<p>{len(faces)} faces in {len(clusters)} clusters, each shown by those nearest its centre.</p>"]
    for cluster in clusters:
        nearest = order[assignments[order] == cluster.id][:_SHOWN].tolist()
        about = f"{cluster.size} faces; a translation moves: {', '.join(cluster.traits)}"
        page.append(f"<h2>{cluster.id}. {escape(cluster.name)} <small>{about}</small></h2>")
        page += [_img(image, faces.names[row]) for row, image in zip(nearest, faces.images(nearest), strict=True)]
    if faces.skipped:
        page += ["<h2>Skipped</h2><ul>", *(f"<li>{escape(reason)}</li>" for reason in faces.skipped), "</ul>"]
    path.write_text("".join(page), "utf-8", errors="replace")


def _img(image: Image.Image, name: str) -> str:
    ImageOps.fit(image.convert("RGB"), (_SIZE, _SIZE)).save(buffer := io.BytesIO(), "JPEG", quality=85)
    source = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img src="{source}" alt="{escape(name)}" title="{escape(name)}">'
