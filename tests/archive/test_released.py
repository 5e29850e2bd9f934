"""Archives that releases wrote keep opening. These files are never written again."""

import gzip
import json
from pathlib import Path

import fanfold

RELEASED = Path(__file__).with_name("released")


def test_an_archive_of_version_1_opens_whole(tmp_path):
    path = tmp_path / "archive.db"
    path.write_bytes(gzip.decompress((RELEASED / "version-1.db.gz").read_bytes()))

    with fanfold.Context(archive=path) as context:
        fork, main = context.conversations()
        assert (fork.parent_id, fork.length, main.length) == (main.id, 6, 103)
        originals = [json.loads(bytes(entry)) for entry in context.history(main.id).entries]
        assert len(originals) == 104
        assert originals[-1] == {"role": "user", "content": "Yes: health, reading and hobbies."}
        branch = [json.loads(bytes(entry)) for entry in context.history(fork.id).entries]
        assert branch == [*originals[:6], {"role": "user", "content": "Try another way."}]

        folds = context.folds(main.id)
        assert [fold.number for fold in folds] == [1, 2, 3, 4, 5, 6]
        assert all(originals[1]["content"] in fold.text for fold in folds)
        assert len(context.events(main.id)) == 6
        assert context.usage().total.calls == 52
        assert "Decimal" in context.search("Decimal")[0].text
        assert "Amounts are in euros." in context.preview(main.id).fold.text
