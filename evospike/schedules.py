"""The built-in schedules, and the base of your own."""

from evospike.evaluators.schedules import Competitive, Schedule, Solo, Teams, TeamVsTeam

__all__ = ["Competitive", "Schedule", "Solo", "TeamVsTeam", "Teams"]
