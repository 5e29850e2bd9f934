"""Gets originals back: the tool that a model calls, its searches and its pages.

A handle reads the history up to its fold, and so nothing from a sibling, a rewound turn or another
owner. Under `recall.scope = "all"`, other conversations' refs look like `3f9c2a71b0de:m42` and
their credentials are masked. Their attachments are only named, since those can't be masked.
"""
