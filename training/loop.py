"""The optimisation loop that every phase shares."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch.optim.lr_scheduler import LambdaLR
from tqdm import tqdm

from rgbd_detector_ros.errors import InputError
from rgbd_detector_training.features import FeatureCache
from rgbd_detector_training.optimiser import create_optimisers
from rgbd_detector_training.phases import Phase
from rgbd_detector_training.recipe import Schedule

_WARM_UP_SHARE = 0.05
_MAX_GRADIENT_NORM = 5.0


def run_phase(name: str, phase: Phase, schedule: Schedule, cache: FeatureCache) -> Iterator[float]:
    """Train, yielding the mean loss after each epoch. An epoch shows one view of every frame."""
    recipe = cache.recipe
    torch.manual_seed(recipe.seed)
    random = np.random.default_rng(recipe.seed)
    first_views = random.integers(recipe.views, size=len(cache))
    batches = math.ceil(len(cache) / recipe.batch)
    steps = schedule.epochs * batches

    trained = phase.trained.to(cache.device)
    optimisers = create_optimisers(trained, schedule)
    schedulers = [LambdaLR(each, lambda step: _rate(step, steps)) for each in optimisers]

    with tqdm(desc=name, total=steps, unit="step") as progress:
        for epoch in range(schedule.epochs):
            trained.train()
            losses = []
            for frames in np.array_split(random.permutation(len(cache)), batches):
                views = (first_views[frames] + epoch) % recipe.views
                loss = phase.loss(cache.batch(frames.tolist(), views.tolist()))
                trained.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(trained.parameters(), _MAX_GRADIENT_NORM)
                for scheduler in schedulers:
                    scheduler.optimizer.step()
                    scheduler.step()
                losses.append(loss.detach())
                progress.update()
            trained.eval()
            mean = float(torch.stack(losses).mean())
            if not math.isfinite(mean):
                raise InputError(f"the {name} phase diverged; lower {name}.learning_rate")
            progress.set_postfix(epoch=epoch + 1, loss=f"{mean:.3f}")
            yield mean


def _rate(step: int, steps: int) -> float:
    warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2
