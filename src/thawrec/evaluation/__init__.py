"""Testing models on held-out interactions, and searching for their settings."""

from thawrec.evaluation.comparison import evaluate
from thawrec.evaluation.result import Evaluation
from thawrec.evaluation.tuning import Tuning, tune

__all__ = ["Evaluation", "Tuning", "evaluate", "tune"]
