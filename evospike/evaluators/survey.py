"""Shows a search which inputs its genomes meet."""

import numpy as np

from evospike.backends import backend_named
from evospike.backends.logs import Detail, Request
from evospike.evaluators.batch import Batch
from evospike.evaluators.rollout import Rollout
from evospike.genomes.lineups import Lineups
from evospike.genomes.population import Population
from evospike.support.checks import Array
from evospike.tasks import Task


def survey(task: Task, genomes: Population, rng: np.random.Generator) -> tuple[Array, int]:
    """Plays training episodes of a task for one player, and scores nothing.

    Returns:
        The sums of the scaled inputs' powers 0, 1 and 2, as (3, inputs); and the steps taken.
    """
    cases, kernel = task.cases("training", rng), backend_named("kernel")
    batch = Batch(task, cases, kernel, Lineups([genomes]), request=Request(Detail.STEPS))
    if batch.outcome[0][0].log is None:  # A subclass plays in its own way.
        return np.zeros((3, genomes.network.inputs)), int(batch.steps.sum())
    steps, rows = [], []
    for rollout in (Rollout(batch, number, 0, set()) for number in range(len(genomes))):
        is_live = np.c_[: len(rollout.observations)] < rollout.episode_lengths
        steps.append(is_live.nonzero()[0])
        rows.append(rollout.observations[is_live])
    offset, scale = genomes.network.scaling
    in_order = np.concatenate(steps).argsort(kind="stable")
    heard = (np.concatenate(rows, dtype=np.float64)[in_order] - offset) * scale
    return np.array([(heard**power).sum(axis=0) for power in range(3)]), int(batch.steps.sum())
