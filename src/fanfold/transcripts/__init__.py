"""Conversations that were recorded in files: reading, importing and replaying them."""

from fanfold.transcripts.reading import read_transcripts
from fanfold.transcripts.transcript import Call, Compaction, Parent, Transcript

__all__ = ["Call", "Compaction", "Parent", "Transcript", "read_transcripts"]
