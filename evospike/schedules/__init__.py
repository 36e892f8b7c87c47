"""Schedules say who meets whom, and who gets the credit."""

from evospike.schedules.competitive import Competitive
from evospike.schedules.schedule import Schedule
from evospike.schedules.solo import Solo
from evospike.schedules.teams import Teams

__all__ = ["Competitive", "Schedule", "Solo", "Teams"]
