"""Conversations that were recorded in files: reading, importing and replaying them."""

from fanfold.transcripts.reading import read_transcripts
from fanfold.transcripts.transcript import ClientCompaction, Parent, RecordedCall, Transcript

__all__ = ["ClientCompaction", "Parent", "RecordedCall", "Transcript", "read_transcripts"]
