"""Looking back at a run, and into its champions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import NETWORK, evolve

import evospike as es
from evospike.runs import past

X = np.random.default_rng(0).normal(1, 2, size=(12, 3, 4))


def test_the_past_holds_the_champion_of_every_check(tmp_path):
    seen = {}
    run = evolve(callbacks=lambda run: seen.update({run.generations: run.best}), folder=tmp_path)
    assert run.past == es.load(tmp_path).past == {n: seen[n] for n in (3, 6, 9, 10)}
    assert [g.fitness.values for g in run.past.values()] == [
        seen[n].fitness.values for n in run.past
    ]


@given(st.integers(1, 400), st.integers(0, 80))
def test_it_is_thinned_evenly_within_its_size(checks, room):
    team, kept = NETWORK.population(2, 0), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(past, "MOST_BYTES", room * team.genes.nbytes)
        for generation in range(checks):
            kept = past.with_check(kept, generation, team, [0.0])
    generations, room = [n for n, *_ in past.champions_of(kept, team)], min(room, past.MOST_CHECKS)
    if room < 2:
        assert not generations
    else:
        assert min(checks, room // 2) <= len(generations) <= room
        assert (generations[0], generations[-1]) == (0, checks - 1)
        assert len(set(np.diff(generations[:-1]))) <= 1


@given(st.sets(st.integers(0, 5)), st.sampled_from([{}, {"recurrent": True}, {"weight_bits": 3}]))
def test_ablated_neurons_are_silent_and_the_rest_is_as_if_it_never_heard_them(neurons, options):
    genome = es.Network(4, 6, 2, **options).population(1, 0)[0]
    before, deaf, ablated = genome.copy(), genome.copy(), genome.ablated(neurons)
    for name in {"output.weight", "hidden1.recurrent"} & genome.network.segments.keys():
        deaf[name, list(neurons)] = 0
    assert genome == before
    assert np.array_equal(ablated.forward(X), deaf.forward(X))
    assert not es.DefaultEvaluator(X).rollout(ablated).spikes[..., list(neurons)].any()


def test_neurons_count_through_the_layers_or_within_one():
    genome = es.Network(4, (3, 5), 2).population(1, 0)[0]
    assert genome.ablated(4) == genome.ablated(np.array([1]), "hidden2") != genome.ablated(1)
    assert not genome.ablated(4)["output.weight", 1].any()
    for cause, arguments in {
        "8 hidden neurons, so none is 8": (8,),
        "hidden1 has 3": (3, "hidden1"),
        "at least 0": (-1,),
        "layer must be one of": (0, "output"),
    }.items():
        with pytest.raises(ValueError, match=cause):
            genome.ablated(*arguments)


def test_a_neuron_that_would_learn_its_way_back_is_refused():
    learning = es.Layer(3, plasticity="hebbian")
    assert es.Network(4, learning, 2).population(1, 0)[0].ablated(0).live_neurons == 2
    with pytest.raises(ValueError, match="synapses that learn"):
        es.Network(4, (learning, learning), 2).population(1, 0)[0].ablated(0)
