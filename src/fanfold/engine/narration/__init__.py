"""Has a model write the narrative of a fold, without making anyone wait for it."""

from fanfold.engine.narration.narrator import Narrator
from fanfold.engine.narration.status import current_status

__all__ = ["Narrator", "current_status"]
