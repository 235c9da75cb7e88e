"""Eight clients use the app at once, on loopback. Each checks that every picture it gets back is of its own photo.

python benchmarks/load.py [SECONDS]
"""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import psutil
from gradio_client import Client, handle_file
from PIL import Image

from facesmith import ManiCLIPEditor
from facesmith.ui.app import MAX_QUEUE

CLIENTS = 8
TEXTS = ["blond hair and a big smile", "eyeglasses", "lipstick", "older"]


class Tab:
    """A browser tab's requests. Unlike the named endpoints, they keep the photo on the server."""

    def __init__(self, url: str) -> None:
        self.http, self.session = httpx.Client(base_url=url, timeout=300), uuid.uuid4().hex
        events = self.http.get("/config").json()["dependencies"]
        self.edit_event = next(event["id"] for event in events if event["api_name"] == "edit_1")

    def upload(self, photo: Path) -> dict[str, Any]:
        (path,) = self.http.post("/gradio_api/upload", files={"files": (photo.name, photo.read_bytes())}).json()
        return {"path": path, "meta": {"_type": "gradio.FileData"}}

    def ask(self, upload: dict[str, Any], text: str) -> httpx.Response:
        request = {"data": [None, upload, text], "fn_index": self.edit_event, "session_hash": self.session}
        return self.http.post("/gradio_api/queue/join", json=request)

    def edit(self, photo: Path, text: str) -> Image.Image:
        self.ask(self.upload(photo), text).raise_for_status()
        lines = self.http.get("/gradio_api/queue/data", params={"session_hash": self.session}).text.splitlines()
        done = json.loads(next(line for line in lines if "process_completed" in line).removeprefix("data:"))
        with self.http.stream("GET", done["output"]["data"][2]["value"]["url"]) as download:
            photo.with_suffix(".result").write_bytes(download.read())
        return Image.open(photo.with_suffix(".result"))


def visitor(url: str, folder: Path, index: int, portrait: Image.Image, end: float) -> list[float]:
    """Each photo has a wall of a colour of its own. Even visitors open a new tab each time; odd ones use the API."""
    api, photo = Client(url, verbose=False, analytics_enabled=False), folder / f"{index}.png"
    waits: list[float] = []
    while time.monotonic() < end:
        wall, text = (30 * index, len(waits) % 256, 128), TEXTS[len(waits) % len(TEXTS)]
        picture = Image.new("RGB", (1350, 1350), wall)
        picture.paste(portrait, (163, 163))
        picture.save(photo, compress_level=1)
        start = time.monotonic()
        if index % 2:
            result: Image.Image = Image.open(api.predict(handle_file(photo), text, api_name="/edit")[0])
        else:
            result = Tab(url).edit(photo, text)
        waits.append(time.monotonic() - start)
        if result.getpixel((0, 0)) != wall or result.tobytes() == picture.tobytes():
            raise RuntimeError(f"Visitor {index} got a picture that is not their photo, edited.")
    return waits


def main(duration: float, folder: Path) -> None:
    editor = ManiCLIPEditor.from_pretrained()
    portraits = [editor.sample(seed).image for seed in range(20, 20 + CLIENTS)]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    command = [sys.executable, "-u", str(Path(sys.executable).with_name("facesmith")), "app", "--port", str(port)]
    server = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        next(line for line in server.stdout if "Running on" in line)
        end, memory = time.monotonic() + duration, []
        with ThreadPoolExecutor(CLIENTS) as pool:
            visits = [pool.submit(visitor, url, folder, index, face, end) for index, face in enumerate(portraits)]
            while time.monotonic() < end:
                time.sleep(duration / 10)
                memory.append(f"{server.memory_info().rss / 1e9:.2f}")
            waits = [wait for visit in visits for wait in visit.result()]
        tab = Tab(url)
        upload = tab.upload(folder / "0.png")
        refused = sum(tab.ask(upload, TEXTS[0]).status_code == 503 for _ in range(2 * MAX_QUEUE))
    finally:
        server.terminate()
    print(f"{len(waits)} edits, each of its own photo.")
    print(f"The median wait was {statistics.median(waits):.1f} s, and the longest {max(waits):.1f} s.")
    print(f"The server's memory in GB, at each tenth of the run: {', '.join(memory)}.")
    print(f"Of a burst of {2 * MAX_QUEUE} requests, the full queue refused {refused}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(float(sys.argv[1]) if sys.argv[1:] else 300, Path(scratch))
