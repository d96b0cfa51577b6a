"""A run's folder: its recipe, checkpoint, loss curves and results."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import yaml
from torch.utils.tensorboard import SummaryWriter

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.storage import UNFINISHED, write_whole
from rgbd_detector_training.engine.checkpoint import Checkpoint
from rgbd_detector_training.evaluation.scores import Scores
from rgbd_detector_training.recipes.recipe import Recipe

MODEL, RECIPE, CHECKPOINT = "model.safetensors", "recipe.yaml", "checkpoint.safetensors"
_DIGEST = "inputs.sha256"


def predates_review_states(folder: Path) -> bool:
    """Whether the folder holds a run of the first release. A stored recipe lists every key."""
    stored = folder / RECIPE
    if not (stored.exists() and (folder / _DIGEST).exists()):
        return False
    return "use_proposals" not in Recipe.load(str(stored)).user_keys


class Run(ExitStack):
    """Locks the folder, and starts a run in it or checks that its run is this one.

    `digest` is `Trainer.digest()`, which covers all inputs but the recipe.
    """

    def __init__(self, folder: Path, recipe: Recipe, digest: str, resume: bool) -> None:
        super().__init__()
        self.folder = folder
        self._checkpoint = folder / CHECKPOINT
        self._tensorboard: SummaryWriter | None = None
        self._logged_steps: dict[str, int] = {}
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as on_failure, blame(folder):
            on_failure.callback(self.close)
            self._lock()
            self._start_or_resume(recipe, digest, resume)
            on_failure.pop_all()

    def stored_checkpoint(self) -> bytes:
        path = self._checkpoint
        return path.read_bytes() if path.exists() else Checkpoint().as_bytes()

    def save(self, checkpoint: Checkpoint) -> None:
        write_whole(self._checkpoint, checkpoint.as_bytes())
        write_whole(self.folder / "losses.json", json.dumps(checkpoint.losses).encode())
        try:
            self._log_to_tensorboard(checkpoint.losses)
        except OSError as error:
            raise InputError(f"{self.folder}: {error.strerror}; check its free space") from error

    def save_scores(self, scores: Scores) -> None:
        text = json.dumps(scores.as_json(), indent=2)
        write_whole(self.folder / "validation.json", text.encode())

    def _log_to_tensorboard(self, history: dict[str, list[float]]) -> None:
        if self._tensorboard is None:
            # A resumed run logs every step again, so that the curves have no gap and no overlap.
            shutil.rmtree(self.folder / "tensorboard", ignore_errors=True)
            self._tensorboard = self.enter_context(SummaryWriter(self.folder / "tensorboard"))
        for phase, losses in history.items():
            for step in range(self._logged_steps.get(phase, 0), len(losses)):
                self._tensorboard.add_scalar(f"loss/{phase}", losses[step], step + 1)
            self._logged_steps[phase] = len(losses)
        self._tensorboard.flush()

    def _lock(self) -> None:
        handle = os.open(self.folder, os.O_RDONLY)
        self.callback(os.close, handle)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError("a training is running in it; choose another folder") from error

    def _start_or_resume(self, recipe: Recipe, digest: str, resume: bool) -> None:
        recipe_file, digest_file = self.folder / RECIPE, self.folder / _DIGEST
        drafts = [*self.folder.glob(f"{UNFINISHED}*")]
        if digest_file.exists() and not resume:
            raise InputError("holds a run; add --resume to continue it, or choose a new folder")
        if not digest_file.exists() and len([*self.folder.iterdir()]) > len(drafts):
            raise InputError("not empty; choose a new folder, so that nothing is overwritten")
        if digest_file.exists() and recipe_file.exists():
            stored = Recipe.load(str(recipe_file))
            if changed := [key for key, value in recipe if getattr(stored, key) != value]:
                raise InputError(
                    f"was started with another recipe, which differs in {', '.join(changed)}; "
                    f"give {recipe_file} as the recipe, or choose a new folder"
                )
            if digest_file.read_text() != digest:
                raise InputError(
                    "was started with other data or weights, or another number of processes; "
                    "restore them, or choose a new folder"
                )
        else:
            write_whole(digest_file, digest.encode())
            text = yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False)
            write_whole(recipe_file, text.encode())
        for draft in filter(Path.is_file, drafts):
            draft.unlink()
