"""Which model takes the next call: the lead at first and after failures, else the worker."""

from fanfold.agent.events import Role
from fanfold.settings import Settings

FAILURES = 2  # in a row, that bring the lead back
LEAD_CALLS_AFTER_FAILURES = 2  # calls that it then takes


class ModelRoles:
    """Chooses the role and the model for each call."""

    def __init__(self, settings: Settings, calls_so_far: int = 0) -> None:
        self._settings = settings
        self._lead_left = max(0, settings.lead_turns - calls_so_far)
        self._failures = 0

    def peek(self, main: str, planning: bool) -> tuple[Role, str]:
        """Returns the role and model of the next call, without counting it."""
        settings = self._settings
        if planning:
            return "planner", settings.planner_model or settings.lead_model or main
        if settings.lead_model and self._lead_left:
            return "lead", settings.lead_model
        if settings.lead_model or settings.worker_model:
            return "worker", settings.worker_model or main
        return "main", main

    def models(self, main: str) -> set[str]:
        """All that may take a later call."""
        usual = self._settings.worker_model or main
        return {usual, self._settings.lead_model or usual, self.peek(main, planning=True)[1]}

    def take(self, main: str, planning: bool) -> tuple[Role, str]:
        """Returns the role and model of the next call, and counts it."""
        role, model = self.peek(main, planning)
        self._lead_left -= role == "lead"
        return role, model

    def record(self, role: Role, failed: bool) -> None:
        """Records a call's outcome. Repeated failures of the worker bring the lead back."""
        if role == "worker":
            self._failures = self._failures + 1 if failed else 0
            if self._failures >= FAILURES:
                self._lead_left, self._failures = LEAD_CALLS_AFTER_FAILURES, 0
