"""The base of the tests that learn from some rows, whose sides they see, and test on others."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from lightning_rdiv.methods.base import Method, Outcome, Question
from lightning_rdiv.methods.splitting import training_rows


@dataclass
class TrainableMethod(Method):
    """Write `learn` and `test_with`. This class keeps their rows apart, so the test stays exact.

    It learns from a `train_share` of each sample, or from further rows if a study's budget is
    `extra`. Declare `train_share` as a field to make it a config key.
    """

    scales_rows: ClassVar[bool] = False  # If so, a study's `extra` rows come as they were drawn.
    train_share = 0.5
    _learnt = None

    def learn(self, training: Question) -> Any:
        """Whatever `test_with` needs, such as a fitted classifier."""
        raise NotImplementedError

    def test_with(self, learnt: Any, question: Question) -> Outcome:
        """The test, on rows that `learn` has not seen."""
        raise NotImplementedError

    def learn_each(self, trainings: Sequence[Question]) -> list[Any]:
        """`learn` for each repeat of a study. Override it to train them together."""
        return [self._learn_seeded(training) for training in trainings]

    def _learn_seeded(self, training: Question) -> Any:
        with self.own_randomness(training):
            return self.learn(training)

    def trained_on(self, question: Question) -> Self:
        """A copy that has learnt from these rows, and will test on all that it is given."""
        return self.trained_on_each([question])[0]

    def trained_on_each(self, questions: Sequence[Question]) -> list[Self]:
        copies = [copy(self) for _ in questions]
        for trained, learnt in zip(copies, self.learn_each(questions), strict=True):
            trained._learnt = (learnt,)  # type: ignore[assignment]
        return copies

    def test(self, question: Question) -> Outcome:
        if self._learnt is not None:
            return self.test_with(*self._learnt, question)
        training = training_rows(question, self.train_share)
        learnt = self.learn(question.about_rows(training))
        outcome = self.test_with(learnt, question.about_rows(~training))
        outcome.losses = outcome.typicality = None  # They would cover only some of the rows.
        return outcome
