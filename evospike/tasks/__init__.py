"""Things for brains to do."""

from evospike.backends import Actions, Brains
from evospike.support.compiled.trigonometry import sin_cos
from evospike.tasks.acrobot import Acrobot
from evospike.tasks.cartpole import CartPole
from evospike.tasks.compiled import CompiledTask
from evospike.tasks.control import Control, Policy
from evospike.tasks.data import encoders
from evospike.tasks.data.classification import Classification
from evospike.tasks.data.dataset import Dataset
from evospike.tasks.data.regression import Regression
from evospike.tasks.games.board_game import BoardGame
from evospike.tasks.games.petting_zoo import PettingZoo
from evospike.tasks.games.slime_volley import SlimeVolley
from evospike.tasks.games.spread import Spread
from evospike.tasks.graph.link_prediction import LinkPrediction
from evospike.tasks.gym import Gym
from evospike.tasks.mountain_car import MountainCar, MountainCarContinuous
from evospike.tasks.pendulum import Pendulum
from evospike.tasks.probe import Probe
from evospike.tasks.task import Phase, Task

__all__ = [
    "Acrobot",
    "Actions",
    "BoardGame",
    "Brains",
    "CartPole",
    "Classification",
    "CompiledTask",
    "Control",
    "Dataset",
    "Gym",
    "LinkPrediction",
    "MountainCar",
    "MountainCarContinuous",
    "Pendulum",
    "PettingZoo",
    "Phase",
    "Policy",
    "Probe",
    "Regression",
    "SlimeVolley",
    "Spread",
    "Task",
    "encoders",
    "sin_cos",
]
