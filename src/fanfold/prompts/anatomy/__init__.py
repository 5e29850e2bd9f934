"""What a request is made of, where its rules land, and what it wastes."""

from fanfold.prompts.anatomy.inputs import inspect_files, inspect_stored
from fanfold.prompts.anatomy.report import Anatomy

__all__ = ["Anatomy", "inspect_files", "inspect_stored"]
