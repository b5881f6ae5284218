"""Loads the embedding model on first use. Importing this module does not need the extra `semantic`."""

import logging
import os
import threading
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import Unavailable

if TYPE_CHECKING:
    from pipeline.search.meaning.model import EmbeddingModel

log = logging.getLogger(__name__)

# The libraries read these on import.
_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
_PACKAGES = ("faiss", "huggingface_hub", "ml_dtypes", "onnx", "onnxruntime", "safetensors", "tokenizers")


class ModelLoader:
    """Safe to share between threads."""

    def __init__(self, name: str, home: Path) -> None:
        """`name` is a model's id on Hugging Face, or a folder. A relative path starts at `home`."""
        self.name = name
        self._home = home
        self._model: EmbeddingModel | None = None
        self._lock = threading.Lock()

    def load(self, *, download: bool = False, announce: Callable[[str], None] = log.info) -> "EmbeddingModel":
        """Raises `Unavailable` with the cause. The network is used only with `download`, and only for missing files.

        `announce` gets a message when a download starts, and when it has ended.
        """
        if self._model is None:
            if not all(map(find_spec, _PACKAGES)):
                raise Unavailable("POSTROOM_SEMANTIC needs the extra `semantic`. Install Postroom again with it.")
            os.environ.update(_NO_TELEMETRY)
            from pipeline.search.meaning.model import EmbeddingModel
            from pipeline.search.meaning.model_files import find_model

            # This is outside the lock, so that no search waits for a download.
            files = find_model(self.name, self._home, download, announce)
            with self._lock:
                self._model = self._model or EmbeddingModel(files)
        return self._model
