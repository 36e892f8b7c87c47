"""evospike with its defaults. Arguments: "full" or "no-velocities", a seed and a deadline."""

import sys
import time

import evospike as es

task = es.tasks.CartPole(velocities=sys.argv[1] == "full", validation_episodes=100)
stop = [es.Target(475), es.TimeLimit(float(sys.argv[3]) - time.time())]
run = es.evolve(es.TaskEvaluator(task), stop=stop, seed=int(sys.argv[2]), progress=False)
if run.stop_reason == "target":
    print(time.time())
