"""What labels plainly mean in English: yes or no, and no treatment."""

import re
from collections.abc import Sequence
from typing import Any

ANSWERS = (("no", "yes"), ("n", "y"), ("false", "true"))

# Whole labels, written without spaces. "Pest control" and "active control" are not among them.
NO_TREATMENT = frozenset(
    {"0", "no", "none", "nothing", "never", "false", "off", "baseline", "holdout", "comparison"}
    | {"control", "controls", "ctrl", "ctl", "placebo", "sham", "waitlist", "waitinglist"}
    | {"waitlistcontrol", "placebocontrol", "usualcare", "standardcare", "standardofcare"}
    | {"careasusual", "treatmentasusual", "businessasusual", "statusquo"}
    | {"untreated", "nontreated", "nottreated", "unexposed", "unvaccinated", "uninsured"}
    | {"untrained", "unassigned", "ineligible", "declined", "refused"}
)
FILLERS = frozenset({"group", "arm", "condition"})  # "Control group" says what "control" does.
NEGATIONS = ("no", "not", "non", "never", "without", "didnot")


def plain_answers(labels: Sequence[Any]) -> list[bool] | None:
    """Return whether each label says yes, or None unless all are from one pair of answers."""
    texts = [str(label).strip().casefold() for label in labels]
    for no, yes in ANSWERS:
        if set(texts) <= {no, yes}:
            return [text == yes for text in texts]
    return None


def untreated_labels(labels: Sequence[Any]) -> list[Any]:
    """Return those of the arms' labels that plainly mean no treatment."""
    answers = plain_answers(labels)
    if answers is not None:
        return [label for label, is_yes in zip(labels, answers, strict=True) if not is_yes]
    return [label for label in labels if _means_no_treatment(label, labels)]


def _means_no_treatment(label: Any, labels: Sequence[Any]) -> bool:
    words = _words(label)
    text = "".join(words)
    if text in NO_TREATMENT:
        return True
    # "No coupon" and "not offered" are plain; "no-interest loan" and "No. 2" are not.
    if len(words) == 2 and words[0] in ("no", "not") and words[1].isalpha():
        return True

    # It may also deny what another arm has: "nonsmoker" beside "smoker".
    others = [_words(other) for other in labels if other != label]
    endings = {"".join(other[start:]) for other in others for start in range(len(other))}
    return any(text == negation + ending for negation in NEGATIONS for ending in endings)


def _words(label: Any) -> list[str]:
    """Return the words in lower case: "NoCoupon_group" has "no" and "coupon"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label))
    words = re.findall(r"[^\W_]+", spaced.casefold().replace("e-mail", "email"))
    return [word for word in words if word not in FILLERS]
