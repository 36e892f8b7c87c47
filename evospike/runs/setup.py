"""Checks the arguments of `evolve`, and fills in what was left out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evospike.evaluators import BaseEvaluator, CooperativeEvaluator, TaskEvaluator
from evospike.evaluators.base import task_of
from evospike.evaluators.schedules import Competitive, Schedule, Solo, Teams
from evospike.genomes.genome import Genome, checked_genomes
from evospike.genomes.population import Population, difference, gather
from evospike.model.network import Network
from evospike.model.structure import CONVERTIBLE
from evospike.search import ES, GA, NSGA2, Algorithm
from evospike.search.stopping import EarlyStop, StopRule
from evospike.support.randomness import derive_seed, stream
from evospike.tasks.task import Role

Start = Genome | Iterable[Genome] | Sequence[Iterable[Genome]]


def chosen_schedule(evaluator: BaseEvaluator, schedule: Schedule | None) -> Schedule:
    """A copy of `schedule` without state, or the default."""
    task = task_of(evaluator)
    scores_rewards = type(evaluator) in (TaskEvaluator, CooperativeEvaluator)
    if isinstance(schedule, Teams) and task.rivals and scores_rewards:
        raise ValueError(
            f"the players of {task!r} are rivals and not a team; use Competitive"
            + (" or TeamVsTeam" if task.players > 2 else "")
        )
    if schedule is not None:
        return _copy(schedule, Schedule, "schedule", "Competitive()")
    if task.players == 1:
        return Teams() if isinstance(evaluator, CooperativeEvaluator) else Solo()
    alike = all(role is task.roles[0] for role in task.roles)
    if task.rivals:
        return Competitive(opponents="pairs", hall_of_fame=0, populations=1 if alike else 2)
    return Teams(members="clones") if alike else Teams(members="roles", rounds=1)


def chosen_stops(
    stop: StopRule | Iterable[StopRule] | None, generations: int | None
) -> list[StopRule]:
    """Copies of the rules without state, and one more if the run might otherwise never end."""
    given = [] if stop is None else list(stop) if isinstance(stop, Iterable) else [stop]
    rules = [
        _copy(rule, StopRule, "stop", "Target(500), TimeLimit(60) or EarlyStop()") for rule in given
    ]
    if any(isinstance(rule, EarlyStop) and not rule.higher_is_better for rule in rules):
        raise ValueError("evolve maximises, so it refuses higher_is_better=False; negate the score")
    if generations is None and not any(rule.is_sure for rule in rules):
        rules.append(EarlyStop())
    return sorted(rules, key=lambda rule: rule.is_sure)  # A target that is met is the best reason.


def started_algorithms(
    evaluator: BaseEvaluator,
    network: Network | Sequence[Network] | None,
    algorithm: Algorithm | Sequence[Algorithm | None] | None,
    schedule: Schedule,
    start: Start | None,
    seed: int,
    stored: Sequence[Network] = (),
) -> list[Algorithm]:
    """A started copy of the algorithm for each population of the schedule.

    The `stored` networks of a run to resume take the place of the task's suggestions.
    """
    task = task_of(evaluator)
    objectives = len(evaluator.directions or [0])
    chosen = _algorithms(algorithm, schedule, task.players, objectives)
    count, rooms = len(chosen), [(each or ES()).population_size for each in chosen]
    roles = [task] * count if task.players == 1 else task.roles
    if count < len(roles) and any(role is not roles[0] for role in roles):
        raise ValueError(
            f"the players of {task!r} differ, so each needs its own population: use "
            'Competitive(populations=2) or Teams(members="roles")'
        )
    starts = []
    for seat, (given, founders) in enumerate(
        zip(_networks(network, count), _founders(start, count), strict=True)
    ):
        if founders is None and given is None and seat < len(stored):
            roles[seat].check(stored[seat])
            fitted = replace(stored[seat], interface=roles[seat].interface())
        elif founders is None:
            fitted = roles[seat].network() if given is None else roles[seat].adapt(given)
        else:
            founders = _adopted(founders, given, roles[seat], rooms[seat])
            fitted = founders.network
        if founders is None and seat < len(stored):
            fitted = _with_interface_of(stored[seat], fitted)
        starts.append((fitted, founders))
    size = ES.population_size
    if count == 1 or task.players > 1:
        crowd = max(len(founders or ()) for _, founders in starts)
        size = max(roles[0].default_population_size(starts[0][0]), crowd)
    algorithms = []
    for seat, (fitted, founders) in enumerate(starts):
        own_seed = derive_seed(seed, "population", seat)
        default = NSGA2() if objectives > 1 else GA() if fitted.sparse else ES(size)
        algorithms.append(replace(chosen[seat] or default).start(fitted, own_seed, founders))
        if not stored:  # A run that resumes has its own.
            best, rng = founders[0].genes if founders else None, stream(own_seed, "guidance")
            algorithms[-1].follow(partial(roles[seat].guidance, fitted, best, rng))
    return algorithms


def _algorithms(
    given: Any, schedule: Schedule, players: int, objectives: int
) -> list[Algorithm | None]:
    """A checked copy for each population, or `None` where it has the default."""
    is_listed = isinstance(given, list | tuple)
    listed = [
        None if each is None else _copy(each, Algorithm, "algorithm", "GA()")
        for each in (given if is_listed else [given])
    ]
    for algorithm in filter(None, listed):
        algorithm.check_objectives(objectives)
        if not isinstance(schedule, Solo):
            algorithm.check_without_review("only the Solo schedule restarts a search")
    for size in {(each or ES()).population_size for each in listed or [None]}:
        count = schedule.prepare(players, size)
    if is_listed and len(listed) != count:
        raise ValueError(
            f"{schedule!r} evolves {count} population{'s' * (count > 1)}, so algorithm must be one "
            f"for all or a list of {count}, not of {len(listed)}"
        )
    return listed if is_listed else listed * count


def _with_interface_of(earlier: Network, network: Network) -> Network:
    """Genomes keep their ticks, whatever a task would choose today, and their actions or none."""
    kept = {
        name: value for name, value in earlier.interface.items() if name in ("ticks", "actions")
    }
    present = {k: v for k, v in network.interface.items() if k != "actions" or not kept}
    return replace(network, interface=present | kept)


def _copy(value: Any, kind: Any, name: str, example: str) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be an instance such as {example}, not {value!r}")
    return replace(value)


def _networks(network: Any, count: int) -> Sequence[Network | None]:
    networks = network if isinstance(network, list | tuple) else [network] * count
    if len(networks) != count or not all(isinstance(n, Network | None) for n in networks):
        raise TypeError(
            f"network must be a Network, or a list of {count}, one a population, not {network!r}"
            + "; pass that as algorithm=" * isinstance(network, Algorithm)
        )
    return networks


def _founders(start: Any, count: int) -> Sequence[Iterable[Genome] | None]:
    if start is None:
        return [None] * count
    if not isinstance(start, Iterable) or isinstance(start, str):
        raise TypeError(f"start must be a genome or a population, not {start!r}")
    if isinstance(start, Genome):
        return [[start]] * count
    items = list(start)
    if count == 1 or isinstance(start, Population):
        return [items] * count
    if len(items) != count:
        raise ValueError(
            f"start needs a genome or a population for each of {count} roles, not {len(items)}"
        )
    return [[item] if isinstance(item, Genome) else item for item in items]


def _adopted(
    founders: Iterable[Genome], given: Network | None, role: Role, room: int
) -> Population:
    """The founders under the task's interface. They keep their scaling, and so their behaviour."""
    genomes = checked_genomes(founders)
    options = {name: getattr(given, name) for name in CONVERTIBLE if given}
    is_alike = all(getattr(genomes[0].network, name) == value for name, value in options.items())
    own, genes, rows = gather(genomes if is_alike else [g.converted(**options) for g in genomes])
    role.check(own)
    if given not in (None, own) and own != _with_interface_of(own, role.adapt(given)):
        raise ValueError(f"start has another network; leave network out: {difference(own, given)}")
    interface = dict(own.interface or role.interface())
    if "actions" in interface and hasattr(role, "actions"):  # This task may have other bounds.
        interface |= role.actions.as_interface()
    network = replace(own, interface=interface)
    if all(genome.fitness.valid for genome in genomes):  # The fittest that fit, best first.
        order = sorted(range(len(rows)), key=lambda i: genomes[i].fitness, reverse=True)
        rows = rows[order[:room]]
    return Population.over(network, genes.take(rows, axis=0))
