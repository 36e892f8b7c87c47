"""Slime Volleyball (David Ha, 2015), by the rules of slimevolleygym."""

import math
from typing import Any

import numpy as np

from evospike.backends import Actions
from evospike.backends.kernel.world import on_vectors
from evospike.model import ops
from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, number, one_of, read_only, whole
from evospike.support.defaults import notes_defaults
from evospike.tasks.compiled import CompiledTask, Starts
from evospike.tasks.task import Phase

TIME_STEP, GRAVITY = 1 / 30, -9.8 * 2 * 1.5
WALL, GROUND, NET_HEIGHT, NET_RADIUS = 24.0, 1.5, 3.5, 0.5
SLIME_RADIUS, RUN_SPEED, JUMP_SPEED = 1.5, 17.5, 13.5
BALL_RADIUS, TOP_SPEED, SERVE_HEIGHT = 0.5, 22.5, 12.0
PUSH_OUT = 0.1  # The ball leaves what it has hit in steps of this length.
CLEARANCE = PUSH_OUT * TIME_STEP
PAUSE_STEPS, WINNING_POINTS = 30, 5
SHAPED_POSSESSION, SHAPED_MISS = 0.001, 0.1  # For a step with the ball, and a unit of distance.

# The state. Each body is x, y and their speeds. A slime's x is its distance from the net, and the
# ball's is positive on the first player's side. Every serve is drawn in advance.
SLIMES, BALL, PAUSE, STEPS_LEFT, POINTS, COST, MISS, SERVES = 0, 8, 12, 13, 14, 16, 17, 18

Body = tuple[Any, Any, Any, Any]


class SlimeVolley(CompiledTask):
    """Two slimes play volleyball, first to 5. A point wins 1 and costs the other player 1.

    A player sees its own position and velocity, the ball's and the rival's, as if from the right
    of the net. Its three switches are forward, backward and jump. The first seat is on the right.

    Args:
        training_steps: Where a training game is cut off; others last up to 3,000 steps. Many short
            games teach more than a few long ones.
        drills: The share of training games that begin in mid-rally, with the players anywhere and
            the ball on any course. Rivals that always play alike would never show them such balls.
        possession_cost: What a player pays its rival for each step with the ball in play on its
            side, in every phase.
        shaping: In training only, a point costs more the farther the loser is from the ball, which
            leads beginners to it; and possession costs a little, since juggling the ball would be a
            perfect defence that never wins. It is on unless `possession_cost` is given.
        **settings: `episodes` (by default 8), `validation_episodes` (64), `ticks` and
            `start_seeds`, which `Control` describes.

    Raises:
        ValueError: If a setting is out of range.
    """

    players, rivals = 2, True
    actions = Actions.binary(3)
    max_steps = 3000
    episodes, validation_episodes = 8, 64
    _as_in_format_1 = (("shaping", False),)

    @notes_defaults
    def __init__(
        self,
        *,
        training_steps: int = 150,
        drills: float = 0.75,
        possession_cost: float | None = None,
        shaping: bool | None = None,
        **settings: int,
    ) -> None:
        super().__init__(**settings)
        self.training_steps = whole(training_steps, "training_steps")
        self.drills = number(drills, "drills", 0, 1)
        cost = 0 if possession_cost is None else possession_cost
        self.possession_cost = number(cost, "possession_cost", 0, 1)
        one_of(shaping, "shaping", (None, False, True))
        self.shaping = possession_cost is None if shaping is None else bool(shaping)

    def network(self) -> Network:
        return self.adapt(Network(self.inputs, 16, self.outputs))

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        """Advises as for any game, except that a fresh search ignores the rival's inputs.

        A brain that only meets its like takes the rival's place as a hint about the ball, and is
        lost against anyone who moves otherwise.
        """
        found = super().guidance(network, founder, rng)
        if found and founder is None and network.window == 1:
            for genes in (found.start, found.scale):
                network.links[0].segment.of(genes)[-4:] = 0
        return found

    def scaling(self) -> tuple[Array, Array]:
        """Gives a scaling of about two units for each deviation of what is seen in a rally."""
        slime_centre, slime_scale = (1.2, 0.3, 0, 0), (3, 16, 1.5, 2.5)
        return (
            np.hstack([slime_centre, (0, 1.1, 0, 0), slime_centre]),
            np.hstack([slime_scale, (2, 5, 2, 1.5), slime_scale]),
        )

    def cases(self, phase: Phase, rng: np.random.Generator) -> Starts:
        starts = super().cases(phase, rng)
        if phase != "training":
            return starts
        states, observations = (part.copy() for part in starts)
        states[:, STEPS_LEFT] = self.training_steps
        if self.shaping:
            states[:, [COST, MISS]] = self.possession_cost or SHAPED_POSSESSION, SHAPED_MISS
        rng = np.random.default_rng(self.start_seeds) if self.start_seeds else rng
        for game in range(int(self.drills * len(states))):
            _begin_drill(states[game], rng)
            observations[game] = _seen(states[game].tolist())
        return Starts(read_only(states), read_only(observations))

    def reset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        state = np.zeros(SERVES + 4 * WINNING_POINTS)
        state[SLIMES:BALL] = (WALL / 2, GROUND, 0, 0) * 2
        state[STEPS_LEFT], state[COST] = self.max_steps, self.possession_cost
        state[SERVES:] = rng.uniform((-20, 10), (20, 25), (2 * WINNING_POINTS, 2)).ravel()
        _put(state, BALL, (0.0, SERVE_HEIGHT, state[SERVES], state[SERVES + 1]))
        state[PAUSE] = PAUSE_STEPS
        return state, np.array(_seen(state.tolist()))

    def _length_ratio(self) -> float:
        return self.max_steps / self.training_steps

    @staticmethod
    @on_vectors
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        right = _move_slime(_body(state, SLIMES), action[0] - action[1], action[2])
        left = _move_slime(_body(state, SLIMES + 4), action[3] - action[4], action[5])
        _put(state, SLIMES, right)
        _put(state, SLIMES + 4, left)
        state[STEPS_LEFT] -= 1
        before, is_paused = _body(state, BALL), state[PAUSE] > 0
        ball = _either(is_paused, before, _fly(before))
        cost = ops.where(is_paused, 0, ops.where(ball[0] < 0, -state[COST], state[COST]))
        ball = _bounce(ball, _mirrored(left), SLIME_RADIUS)
        ball = _bounce(ball, right, SLIME_RADIUS)
        ball = _bounce(ball, (0.0, NET_HEIGHT, 0.0, 0.0), NET_RADIUS)
        has_landed, point = ball[1] <= GROUND + BALL_RADIUS, ops.where(ball[0] > 0, -1.0, 1.0)
        miss = abs(abs(ball[0]) - ops.where(ball[0] > 0, right[0], left[0]))
        reward[0] = ops.where(has_landed, point * (1 + state[MISS] * miss), -cost)
        reward[1] = -reward[0]
        state[POINTS] += has_landed & (point > 0)
        state[POINTS + 1] += has_landed & (point < 0)
        state[PAUSE] = ops.where(has_landed, PAUSE_STEPS, state[PAUSE] - is_paused)
        _put(state, BALL, _either(has_landed, _next_serve(state), _rebound(ball, before[0])))
        # As in slimevolleygym, the players do not see the new serve until the next step.
        for index, seen in enumerate(_seen(state)):
            observation[index] = ops.where(has_landed, observation[index], seen)
        is_won = ops.maximum(state[POINTS], state[POINTS + 1]) == WINNING_POINTS
        return is_won | (state[STEPS_LEFT] == 0)


def _begin_drill(state: Array, rng: np.random.Generator) -> None:
    """The ball starts above the players' reach, and too low ever to reach the ceiling."""
    state[[SLIMES, SLIMES + 4]] = rng.uniform(NET_RADIUS + SLIME_RADIUS, WALL - SLIME_RADIUS, 2)
    course, speed, x, y = rng.uniform((0, 5, 2 - WALL, 8), (math.tau, TOP_SPEED, WALL - 2, 16))
    _put(state, BALL, (x, y, speed * math.cos(course), speed * math.sin(course)))
    state[PAUSE] = 0


def _body(state: Any, at: int) -> Body:
    return state[at], state[at + 1], state[at + 2], state[at + 3]


def _put(state: Any, at: int, body: Body) -> None:
    state[at], state[at + 1], state[at + 2], state[at + 3] = body


def _mirrored(body: Body) -> Body:
    return -body[0], body[1], -body[2], body[3]


def _either(condition: Any, if_true: Body, if_false: Body) -> Body:
    x, y, vx, vy = (ops.where(condition, a, b) for a, b in zip(if_true, if_false, strict=True))
    return x, y, vx, vy


def _next_serve(state: Any) -> Body:
    played, vx, vy = state[POINTS] + state[POINTS + 1], 0.0, 0.0
    for serve in range(1, 2 * WINNING_POINTS):
        vx = ops.where(played == serve, state[SERVES + 2 * serve], vx)
        vy = ops.where(played == serve, state[SERVES + 2 * serve + 1], vy)
    return 0.0, SERVE_HEIGHT, vx, vy


def _seen(state: Any) -> list[Any]:
    right, left, ball = _body(state, SLIMES), _body(state, SLIMES + 4), _body(state, BALL)
    return [0.1 * part for part in (*right, *ball, *left, *left, *_mirrored(ball), *right)]


def _move_slime(slime: Body, forward: Any, jump: Any) -> Body:
    x, y, _, vy = slime
    vx = -RUN_SPEED * forward
    vy = ops.where(y <= GROUND + CLEARANCE, JUMP_SPEED * jump, vy + GRAVITY * TIME_STEP)
    x, y = x + vx * TIME_STEP, y + vy * TIME_STEP
    nearest, farthest = NET_RADIUS + SLIME_RADIUS, WALL - SLIME_RADIUS
    vx, vy = ops.where((x > nearest) & (x < farthest), vx, 0), ops.where(y > GROUND, vy, 0)
    return ops.clip(x, nearest, farthest), ops.maximum(y, GROUND), vx, vy


def _fly(ball: Body) -> Body:
    x, y, vx, vy = ball
    vy += GRAVITY * TIME_STEP
    brake = TOP_SPEED / ops.maximum(ops.sqrt(vx * vx + vy * vy), TOP_SPEED)
    vx, vy = vx * brake, vy * brake
    return x + vx * TIME_STEP, y + vy * TIME_STEP, vx, vy


def _bounce(ball: Body, disc: Body, radius: float) -> Body:
    """The ball after an elastic bounce off a heavy disc, if the two overlap."""
    x, y, vx, vy = ball
    dx, dy, reach = x - disc[0], y - disc[1], radius + BALL_RADIUS
    distance = ops.sqrt(dx * dx + dy * dy)
    nx, ny = dx / distance, dy / distance
    push = -PUSH_OUT * ops.floor((distance - reach) / PUSH_OUT)
    kick = 2 * ((disc[2] - vx) * nx + (disc[3] - vy) * ny)
    bounced = (x + push * nx, y + push * ny, vx + kick * nx, vy + kick * ny)
    return _either(dx * dx + dy * dy < reach * reach, bounced, ball)


def _rebound(ball: Body, came_from: Any) -> Body:
    """The ball after the walls and the net's sides. It is too slow ever to reach the ceiling."""
    x, y, vx, vy = ball
    wall, net = WALL - BALL_RADIUS, NET_RADIUS + BALL_RADIUS
    side = ops.where(came_from < 0, -1.0, 1.0)
    hits_net = (side * x <= net) & (net < side * came_from) & (y <= NET_HEIGHT)
    ball = _either(hits_net, (side * (net + CLEARANCE), y, -vx, vy), ball)
    return _either(abs(x) >= wall, (side * (wall - CLEARANCE), y, -vx, vy), ball)
