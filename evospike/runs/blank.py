"""A run with the stored settings and no state yet, built without the code that made it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from evospike import schedules
from evospike.runs.run import Run


@dataclass
class StoredSchedule(schedules.Schedule):
    """Stands in for a user's own schedule in a loaded run. It holds the best team."""

    name: str = ""

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError(f"{self.name} was loaded without its code; pass an instance of your own")

    prepare = fitness = validate = _refuse


def blank_run(description: Mapping[str, Any]) -> Run:
    settings = description["settings"]["schedule"]
    name = settings["class"]
    schedule: schedules.Schedule = StoredSchedule(name)
    if name in schedules.__all__:
        kind = getattr(schedules, name)
        schedule = kind(**{f.name: settings[f.name] for f in fields(kind) if f.name in settings})
    return Run(int(description["seed"]), schedule, tuple(map(float, description["signs"])))
