"""One chat's view of its images: the tokens that stand for each, and their embeddings.

Counting an image needs only its size. A tile is encoded when it is first prefilled, and its
embeddings are kept for as long as its image may be in the window.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from chatwin import files, memo, waiting
from chatwin.chat.messages import Image
from chatwin.engine import memory
from chatwin.engine.engine import Engine
from chatwin.engine.tuning.settings import Settings
from chatwin.llama import library
from chatwin.llama.context import Context
from chatwin.models.progress import Progress
from chatwin.prompt import runs
from chatwin.prompt.lru import SizedCache

if TYPE_CHECKING:
    from chatwin.documents.images import Size
    from chatwin.llama.projector import Embeddings, Projector, Tile

_MOST_CELLS = 1024  # of one image
_SHRINK, _LEAST_SIDE = 0.9, 64
# SmolVLM's projector first enlarges every image to 16 tiles, so scaling an image does nothing.
_ENLARGING, _FOUR_TILES = "idefics3", 256
_WINDOWS_KEPT = 3  # a prompt may be measured at twice the window, before it slides

_loaded: WeakValueDictionary[object, Projector] = WeakValueDictionary()
_loading = threading.Lock()


@dataclass
class _Run:
    image: Image
    size: Size
    piece: int  # which of the image's pieces the tile is
    tile: Tile
    embeddings: Embeddings | None = None


type _Layout = tuple[list[int], list[_Run]]


class Vision:
    def __init__(self, engine: Engine, settings: Settings, ctx: int, mmproj: str | None) -> None:
        self._engine, self._settings, self._ctx, self.mmproj = engine, settings, ctx, mmproj
        self.path: Path | None = None  # of the projector, once it is loaded
        self._projector: Projector | None = None
        self._runs = WeakValueDictionary[int, _Run]()  # by head; the layouts keep them alive
        self._in_progress: tuple[object, list[list[int] | Tile]] = None, []

    def open(self, progress: Progress) -> None:
        """Find, fetch and load the projector, unless that is done. Raises if there is none."""
        if self._projector:
            return
        from chatwin.models import projectors

        path = Path(self.mmproj) if self.mmproj else projectors.obtain(self._engine.file, progress)
        is_enlarging = projectors.checked_kind(path) == _ENLARGING
        most_cells = min(_FOUR_TILES, self._ctx // 4) if is_enlarging else None
        self._identity = files.fingerprint(path), most_cells
        projector = self._load(path, most_cells, progress.cancelled)
        cell_bytes = 4 * projector.width
        self._layouts = SizedCache[tuple[Image, int], _Layout](
            _WINDOWS_KEPT * self._ctx * cell_bytes, lambda _, layout: len(layout[0]) * cell_bytes
        )
        self._projector, self.path = projector, path

    def tokens(self, image: Image, among: int) -> list[int] | None:
        """For one of so many images in a message. None if the model cannot see."""
        if not self._projector:
            return None
        budget = min(_MOST_CELLS, self._ctx // max(4, 2 * among))
        return self._layouts.get((image, budget), lambda: self._lay_out(image, budget))[0]

    def encode(self, head: int, cancelled: Callable[[], bool]) -> None:
        from chatwin.documents import images

        assert self._projector
        if (run := self._runs[head]).embeddings is not None:
            return
        if self._in_progress[0] != (run.image, run.size):  # all its tiles are cut at once
            pieces = self._projector.split(run.size, images.pixels(run.image.data, run.size))
            self._in_progress = (run.image, run.size), pieces
        tile = self._in_progress[1][run.piece]
        assert not isinstance(tile, list)
        run.embeddings = self._projector.encode(tile, cancelled)

    def decode(
        self, context: Context, head: int, position: int, abort: Callable[[], bool] | None
    ) -> bool:
        run = self._runs[head]
        assert self._projector and run.embeddings is not None
        return self._projector.decode(context, run.tile, run.embeddings, position, abort)

    def export(self, tokens: Iterable[int]) -> dict[int, Embeddings]:
        known = ((head, self._runs.get(head)) for head in filter(runs.is_head, tokens))
        return {head: run.embeddings for head, run in known if run and run.embeddings is not None}

    def adopt(self, embeddings: Mapping[int, Embeddings]) -> None:
        for head in embeddings.keys() & self._runs.keys():
            self._runs[head].embeddings = embeddings[head]

    def _load(self, path: Path, most_cells: int | None, cancelled: Callable[[], bool]) -> Projector:
        from chatwin.llama.projector import Projector

        model, threads = self._engine.model, self._settings.threads
        on_gpu = library.HAS_GPU and self._settings.gpu_layers != 0
        with waiting.holding(_loading, cancelled):
            if not (projector := _loaded.get(key := (model.handle, self._identity, threads))):
                if not on_gpu:
                    memory.check_projector(path)
                projector = _loaded[key] = Projector(
                    path, model, threads=threads, on_gpu=on_gpu, most_cells=most_cells
                )
        return projector

    def _lay_out(self, image: Image, budget: int) -> _Layout:
        from hashlib import sha256

        assert self._projector
        size, digest = self._fitting_size(image, budget), sha256(image.data).hexdigest()
        tokens, own = list[int](), []
        for number, piece in enumerate(self._projector.split(size)):
            if isinstance(piece, list):
                tokens += piece
                continue
            key = int(memo.digest(self._identity, digest, size, number), 16)
            run = runs.run(key, piece.cells, piece.positions)
            own.append(self._runs.setdefault(run[0], _Run(image, size, number, piece)))
            tokens += run
        return tokens, own

    def _fitting_size(self, image: Image, budget: int) -> Size:
        """The largest size within the budget, or else the largest of those that come closest."""
        from chatwin.documents import images

        cells: dict[Size, int] = {}
        for size in _ever_smaller(images.size_of(image.data)):
            cells[size] = self._cells(size)
            if cells[size] <= budget:
                break
        return min(cells, key=cells.__getitem__)

    def _cells(self, size: Size) -> int:
        assert self._projector
        return sum(len(p) if isinstance(p, list) else p.cells for p in self._projector.split(size))


def _ever_smaller(size: Size) -> Iterator[Size]:
    for step in count():
        width, height = (max(1, round(side * _SHRINK**step)) for side in size)
        yield width, height
        if max(width, height) <= _LEAST_SIDE:
            return
