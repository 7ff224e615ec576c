"""How far download, conversion and upload overlap, over links of a set speed.

    python -m benchmarks.quantize_overlap [--down 30] [--up 30]

SmolLM2-360M-Instruct, in shards of 50 MB, comes from a stand-in Hub and goes to a folder. Each
link's megabytes a second are shared among its transfers. The damage report is left out.
"""

import argparse
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

from pytest import MonkeyPatch
from transformers import AutoModelForCausalLM, AutoTokenizer

from audition.checkpoints.sources import Sources
from audition.quantization.pipeline import build_artifact
from audition.storage.artifacts import ArtifactWriter
from audition.storage.folder import FolderStore
from audition.submission.profiles import Profile
from benchmarks.quantize import SMALL_MODEL
from tests.support.hub import running_hub


class Link:
    def __init__(self, megabytes_per_second):
        self._rate, self._turn = megabytes_per_second, threading.Semaphore()

    def carry(self, path):
        for _ in range(round(path.stat().st_size / 5e6)):
            with self._turn:
                sleep(5 / self._rate)
            sleep(0.001)  # lets a waiting transfer take its turn


def timed(label, work):
    started = perf_counter()
    result = work()
    print(f"{label:20}{perf_counter() - started:5.1f} s", flush=True)
    return result


def main(scratch, down, up):
    model = scratch / "model"
    AutoModelForCausalLM.from_pretrained(SMALL_MODEL).save_pretrained(model, max_shard_size="50MB")
    AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(model)
    sources, store = Sources(), FolderStore(scratch / "store")
    copy = store.upload
    store.upload = lambda path, key: (up.carry(path), copy(path, key))

    def convert(repo, name, **options):
        (folder := scratch / name).mkdir()
        checkpoint = sources.inspect(repo)
        build_artifact(sources, checkpoint, Profile.INT8, "cpu", folder, report=False, **options)
        return folder

    def upload(prefix, produce):
        with ArtifactWriter(store, prefix) as writer:
            produce(writer.add)
            writer.finish()

    with MonkeyPatch.context() as patch, running_hub(patch, scratch / "cache") as hub:
        hub.publish("first/copy", model)
        hub.publish("second/copy", model)
        hub.before_download = lambda name: down.carry(model / name)
        timed("download alone", lambda: sources.download(sources.inspect("first/copy").source))
        folder = timed("conversion alone", lambda: convert("first/copy", "alone"))
        timed("upload alone", lambda: upload("alone", lambda add: [*map(add, folder.iterdir())]))
        timed(
            "all three",
            lambda: upload("all", lambda add: convert("second/copy", "all", finished=add)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--down", type=float, default=30)
    parser.add_argument("--up", type=float, default=30)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        main(Path(name), Link(options.down), Link(options.up))
