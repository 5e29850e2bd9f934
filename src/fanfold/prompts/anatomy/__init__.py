"""What a request is made of, where its rules land, and what it wastes.

Sizes are o200k tokens. A project's rule or a stressed one (MUST, NEVER) is buried past token 1,000.
A transcript or a stored conversation doesn't keep each request, so there a break of the cache is
found from the reported usage, and its text can't be shown.
"""

from fanfold.prompts.anatomy.inputs import inspect_files, inspect_stored
from fanfold.prompts.anatomy.report import Anatomy

__all__ = ["Anatomy", "inspect_files", "inspect_stored"]
