"""Schedules say who meets whom, and who gets the credit."""

from evospike.evaluators.schedules.competitive import Competitive
from evospike.evaluators.schedules.schedule import Schedule
from evospike.evaluators.schedules.solo import Solo
from evospike.evaluators.schedules.team_vs_team import TeamVsTeam
from evospike.evaluators.schedules.teams import Teams

__all__ = ["Competitive", "Schedule", "Solo", "TeamVsTeam", "Teams"]
