"""The recall tool as a plain function, which agent frameworks turn into a tool of their own."""

from collections.abc import Callable
from typing import Any

from fanfold.engine import Context, expect, read_owner
from fanfold.errors import InputError
from fanfold.recall import tool
from fanfold.recall.pages import RecallPage
from fanfold.upstream import LOCAL_OWNER


def recall_function(
    context: Context,
    *,
    owner: str = LOCAL_OWNER,
    present: Callable[[RecallPage], Any] | None = None,
) -> Callable[..., Any]:
    """Makes `recall(handle, query, ref, page)`, with a docstring for the model.

    It reads this owner's folds, and returns text, also for a mistake of the model's. Where a page
    has images or documents, it returns what `present` makes of that page.
    """
    expect("context", context, Context, "a Context")
    owner = read_owner(owner)

    def recall(handle: str, query: str = "", ref: str = "", page: int = 1) -> Any:
        arguments = {"query": query, "ref": ref, "page": page}
        try:
            found = context.recall_page(handle, arguments, owner=owner)
        except InputError as error:
            return f"Error: {error}"
        return present(found) if present and found.attachments else found.text

    properties = tool.schema(handle=True)["properties"]
    described = (f"    {name}: {about['description']}" for name, about in properties.items())
    recall.__doc__ = "\n".join([tool.DESCRIPTION, "", "Args:", *described])
    return recall
