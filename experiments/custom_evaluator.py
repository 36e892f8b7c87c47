"""Two ways to bring your own fitness: a function of a rollout, and a class with the two hooks."""

import numpy as np

import evospike as es

# A function: balance the pole, and pay for every spike.
task = es.tasks.CartPole()
for price in (0, 20):
    frugal = es.CustomEvaluator(lambda r, price=price: r.reward - price * r.spike_count, task)
    run = es.evolve(frugal, generations=150, seed=0, progress=False)
    rollout = frugal.rollout(run.best)
    print(
        f"At {price} a spike: {rollout.reward:.0f} steps, {rollout.spike_count:.2f} spikes a step"
    )


# A class: answer a tone with the octave above: alone, in a contest, or as a choir.
class Singing(es.BaseEvaluator):
    phase = np.linspace(0, 2 * np.pi, 40)
    tone, wave = np.sin(phase), np.sin(2 * phase)

    def evaluate_competitive(self, genome1, genome2):
        lead = self._fit(self._voice(genome1)) - self._fit(self._voice(genome2))
        return {"genome1_score": lead, "genome2_score": -lead}

    def evaluate_team(self, team):
        voices = [self._voice(genome) for genome in team]
        together = self._fit(np.mean(voices, axis=0))
        return {"team_score": together, "individual_scores": [self._fit(v) for v in voices]}

    def _voice(self, genome):
        return genome.forward(self.tone[:, None, None]).ravel()

    def _fit(self, voice):
        return -np.mean((voice - self.wave) ** 2)


network = es.Network(1, 16, 1)
es.check_evaluator(Singing(), network)
for schedule in (es.Solo(), es.Competitive(opponents=1), es.Teams(team_size=3, rounds=2)):
    run = es.evolve(
        Singing(), network, es.ES(48), schedule=schedule, generations=150, seed=0, progress=False
    )
    error = -Singing().evaluate_team(run.best_team)["team_score"]
    print(f"{type(schedule).__name__}: squared error {error:.3f}, where silence has 0.49")
