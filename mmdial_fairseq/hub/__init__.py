"""The Python API. See docs/python-api.md."""

from mmdial_fairseq.hub.loading import load
from mmdial_fairseq.hub.messages import Answer, Conversation, Question, Reply, Turn
from mmdial_fairseq.scoring.hypothesis import Hypothesis

__all__ = ["Answer", "Conversation", "Hypothesis", "Question", "Reply", "Turn", "load"]
