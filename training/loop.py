"""The optimisation loop that every phase shares."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import torch
from torch.optim.lr_scheduler import LambdaLR
from tqdm import tqdm

from rgbd_detector_ros.errors import InputError
from rgbd_detector_training.batches import Batches
from rgbd_detector_training.optimiser import create_optimisers
from rgbd_detector_training.phases import Phase
from rgbd_detector_training.recipe import Schedule

_WARM_UP_SHARE = 0.05
_MAX_GRADIENT_NORM = 5.0


def run_phase(name: str, phase: Phase, schedule: Schedule, batches: Batches) -> Iterator[float]:
    """Train, yielding the mean loss after each epoch."""
    torch.manual_seed(phase.recipe.seed)
    trained = phase.trained.to(batches.device)
    optimisers = create_optimisers(trained, schedule)
    rate = partial(relative_rate, schedule, len(batches))
    schedulers = [LambdaLR(each, rate) for each in optimisers]

    with tqdm(desc=name, total=schedule.epochs * len(batches), unit="step") as progress:
        for epoch in range(schedule.epochs):
            trained.train()
            losses = []
            for batch in batches:
                loss = phase.loss(batch)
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


def relative_rate(schedule: Schedule, steps_per_epoch: int, step: int) -> float:
    if schedule.decay_every:
        return 0.1 ** (step // (schedule.decay_every * steps_per_epoch))
    steps = schedule.epochs * steps_per_epoch
    warm_up = min(1.0, (step + 1) / (_WARM_UP_SHARE * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2
