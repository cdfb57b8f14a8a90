"""Average effects, and what could undo them, in sentences for the first page."""

from dataclasses import replace
from typing import Any

import numpy as np

from mcf.diagnostics.comparability import Balance
from mcf.diagnostics.confounding import Sensitivity
from mcf.effects import Estimates
from mcf.plots.diagnostics import NOTABLE_IMBALANCE
from mcf.policy.values import Changes
from mcf.report.claims import Claim, claims_of, in_words, p_in_words
from mcf.validation.pooling import holm
from mcf.validation.verdicts import SIGNIFICANCE_LEVEL

# Further average effects appear in their table only.
MOST_SENTENCES = 6

INTERVALS = "A 95% interval is built to hold the true effect in 19 of 20 studies like this one."


# What was found


def average_effects(estimates: Estimates, whom: str) -> list[str]:
    """Return a sentence for each of the first few average effects."""
    claims = claims_of(estimates)
    sentences = []
    for claim in claims[:MOST_SENTENCES]:
        cause = f"compared with {claim.control}, {claim.treatment}"
        if claim.is_slope:
            cause = f"each further unit of {claim.glossary.caption(claim.row.control)}"
        opening = f"{whom}, {cause}" if whom else cause
        sentences.append(f"{opening[0].upper()}{opening[1:]} {_what_it_does(claim)}.")
    if rest := claims[MOST_SENTENCES:]:
        clear = sum(claim.is_clear for claim in rest)
        sentences.append(f"Further average effects: {len(rest)}, of which {clear} clear.")
    return sentences


def _what_it_does(claim: Claim) -> str:
    """Describe an effect, as in "raises pay by $3 on average (...)"."""
    row = claim.row
    if np.isnan(row.estimate):
        return f"has an effect on {claim.outcome} that {row.note}"
    if not claim.is_clear:
        return f"has no clear effect on {claim.outcome}: the estimate is {claim.with_interval}"
    # The verb carries the sign, so the numbers are sizes.
    verb = "raises" if row.estimate > 0 else "lowers"
    size = claim.amount(abs(row.estimate))
    interval = claim.interval(*sorted([abs(row.lower), abs(row.upper)]))
    return f"{verb} {claim.outcome} by {size} on average ({interval})"


def baseline(means: Estimates, control: Any) -> str:
    """Give the control's mean outcomes, against which the effects' sizes can be judged."""
    levels = [
        f"{claim.estimate} for {claim.outcome}"
        for claim in claims_of(means)
        if claim.row.arm == control and not np.isnan(claim.row.estimate)
    ]
    if not 0 < len(levels) <= MOST_SENTENCES:
        return ""
    arm = means.glossary.arm_in_words(control)
    return f"For scale: with {arm}, the average would be {in_words(levels)}."


def arms_compared(differences: Estimates, p_values: np.ndarray) -> str:
    """Say which arms differ in one outcome, by p-values that allow for all comparisons."""
    claims = claims_of(differences)
    outcome = claims[0].outcome
    clear = [claims[j] for j in np.argsort(p_values) if p_values[j] < SIGNIFICANCE_LEVEL]
    if not clear:
        arms = in_words(arm for claim in claims for arm in (claim.control, claim.treatment))
        return f"No clear difference in {outcome} was found between {arms}."

    gaps = []
    for claim in clear[: MOST_SENTENCES // 2]:
        arms_by_size = claim.control, claim.treatment
        lower, higher = arms_by_size if claim.row.estimate > 0 else arms_by_size[::-1]
        gaps.append(
            f"{claim.amount(abs(claim.row.estimate))} higher with {higher} than with {lower}"
        )
    sentence = f"Among the treatments, {outcome} is {'; '.join(gaps)}."
    if len(gaps) < len(claims):
        sentence += f" Pairs that clearly differ: {len(clear)} of {len(claims)}."
    return sentence


def dose_curve(curve: Estimates, dose: Any) -> str:
    """Say what the mean outcome is at the curve's two ends."""
    claims = _estimable(curve)
    if len(claims) < 2:
        return ""
    first, *_, last = claims
    return (
        f"The mean of {first.outcome} would be {first.with_interval} if "
        f"{curve.glossary.caption(dose)} were {first.row.dose:g} for everyone, and "
        f"{last.with_interval} if it were {last.row.dose:g}."
    )


def dose_turn(curve: Estimates, dose: Any) -> str:
    """Say where the curve is clearly above both its ends, or below both, which a slope hides."""
    curve = curve.select(~np.isnan(curve.estimate))
    claims = claims_of(curve)
    inner = len(claims) - 2
    if inner < 1:
        return ""
    each = np.eye(len(claims))
    for word, at in (("highest", curve.estimate.argmax()), ("lowest", curve.estimate.argmin())):
        if not 0 < at <= inner:
            continue
        against_ends = curve.combine(each[at] - each[[0, -1]]).to_frame()
        # Any inner dose could have been the turn, so Bonferroni's correction allows for all.
        if (against_ends.p_value * inner < SIGNIFICANCE_LEVEL).all():
            return (
                f"The dose matters in a way that a slope hides: the mean of {claims[at].outcome} "
                f"is {word}, at {claims[at].with_interval}, if {curve.glossary.caption(dose)} is "
                f"about {claims[at].row.dose:g}."
            )
    return ""


def has_clear_version(effects: Estimates) -> bool:
    """Say whether some version has an effect, allowing for how many there are."""
    p_values = holm(effects.to_frame().p_value.fillna(1).to_numpy())
    return bool((p_values < SIGNIFICANCE_LEVEL).any())


def versions(effects: Estimates) -> str:
    """Give the range of the versions' effects on one outcome."""
    claims = sorted(_estimable(effects), key=lambda claim: claim.row.estimate)
    if len(claims) < 2:
        return ""
    least, *_, most = claims
    return (
        f"The versions' effects on {least.outcome} run from {least.with_interval} for "
        f"{least.treatment} to {most.with_interval} for {most.treatment}."
    )


def interactions(effects: Estimates) -> str:
    """Say whether two crossed treatments add up, in one outcome."""
    claims = _estimable(effects)
    if not claims:
        return ""
    p_value = effects.joint_test().p_value
    test = p_in_words(p_value)
    verb = "depends" if p_value < SIGNIFICANCE_LEVEL else "is not shown to depend"
    return f"What one treatment does to {claims[0].outcome} {verb} on the other ({test})."


def _estimable(estimates: Estimates) -> list[Claim]:
    return [claim for claim in claims_of(estimates) if not np.isnan(claim.row.estimate)]


# For whom, and how sure it is


def first_stage(stage: Estimates) -> str:
    """Say how far the instrument moves the treatment."""
    (claim,) = claims_of(stage)
    if claim.row.outcome in claim.glossary.risks:
        take_up = {claim.row.outcome: f"the take-up of {claim.outcome}"}
        claim = replace(claim, glossary=replace(claim.glossary, measures=take_up))
    return (
        "The effects are those for compliers, whose treatment follows the instrument, and need not "
        f"hold for others. The instrument ({claim.treatment} against {claim.control}) "
        f"{_what_it_does(claim)}."
    )


def chance(averages: Estimates) -> str:
    """Say whether chance could explain the clear effects, allowing for how many were estimated."""
    claims = _estimable(averages)
    if not any(claim.is_clear for claim in claims):
        return f"Chance alone could explain the estimates of the average effects. {INTERVALS}"
    p_values = holm(np.array([claim.row.p_value for claim in claims]))
    stands = p_values < SIGNIFICANCE_LEVEL
    allowing = f", allowing for the {len(claims)} that were estimated" if len(claims) > 1 else ""
    sentences = []
    if stands.any():
        which = "this effect" if len(claims) == 1 else "the clear effects"
        test = p_in_words(p_values[stands].max())
        test += " at most" if stands.sum() > 1 and "=" in test else ""
        sentences.append(f"Chance alone is unlikely to explain {which} ({test}{allowing}).")
    doubtful = [c.effect for c, ok in zip(claims, stands, strict=True) if c.is_clear and not ok]
    if doubtful and stands.any():
        sentences.append(f"The exception is {in_words(doubtful)}, which could be chance.")
    elif doubtful:
        sentences.append(f"Chance could explain {in_words(doubtful)}{allowing}.")
    return " ".join([*sentences, INTERVALS])


def comparability(balance: Balance) -> str:
    """Say whether the arms are alike once they are weighted."""
    after = balance.differences.after.abs()
    if after.isna().all():
        return ""
    if after.max() < NOTABLE_IMBALANCE:
        return "After adjustment, the groups that are compared are alike in all that was measured."
    feature = balance.glossary.name(balance.differences.feature[after.idxmax()])
    return (
        f"After weighting, the groups that are compared still differ, most of all in {feature} "
        f"({after.max():.2f} standard deviations). The estimates rely on a model to correct that."
    )


# What would overturn it


def confounding(bounds: Sensitivity, averages: Estimates) -> str:
    """Say how strong a confounder would undo the least robust clear effect on one outcome."""
    table = bounds.to_frame()
    clear = {(c.row.outcome, c.row.treatment): c for c in claims_of(averages) if c.is_clear}
    rows: list[Any] = [row for row in table.itertuples() if (row.outcome, row.treatment) in clear]
    if not rows:
        return ""
    weakest = min(rows, key=lambda row: row.robustness)
    effect = clear[weakest.outcome, weakest.treatment].effect
    others = " The other clear effects on it need a stronger one." if len(rows) > 1 else ""
    return (
        f"A hidden factor that explained {weakest.robustness:.1%} of what is left unexplained, in "
        f"both the treatment and the outcome, could erase {effect}; one of "
        f"{weakest.robustness_limit:.1%} could make it unclear.{others}"
    )


def attrition(bounds: Estimates) -> list[str]:
    """Say between which limits each effect lies if missing outcomes are not random."""
    claims = claims_of(bounds)
    return [
        f"If the missing outcomes are not random, {low.effect} is bounded by {low.estimate} and "
        f"{high.estimate} ({low.interval(low.row.lower, high.row.upper)}), among those whose "
        "outcome would be seen either way."
        for low, high in zip(claims[::2], claims[1::2], strict=True)
    ]


# What to do


def advice(averages: Estimates, has_other_effect: bool = False) -> str:
    """Say what the effects can bear. Their worth is for the reader to judge.

    A dose or a version may have a clear effect, `has_other_effect`, where the averages have none.
    """
    if not any(claim.is_clear for claim in claims_of(averages)):
        if has_other_effect:
            return (
                "Do not go by the average: some doses or versions have a clear effect. Weigh each "
                "against its costs, which these estimates leave out."
            )
        return (
            "Do not count on an effect, but do not conclude that there is none: any value within "
            "an interval fits the data. A larger study could tell."
        )
    return (
        "Weigh the effects against the costs, which these estimates leave out. For a cautious "
        "plan, use the less favourable end of each interval."
    )


def policy_value(gains: Changes) -> str:
    """Say what a rule gains against the first and last allocations: nobody treated, and chance."""
    against_nobody, *_, against_chance = claims_of(gains)
    nobody = gains.in_words(against_nobody.row.against)
    text = (
        f"{gains.title}. Change in {gains.glossary.mean_of(gains.outcome)} per row: "
        f"{against_nobody.with_interval} against {nobody}, and "
        f"{against_chance.with_interval} against filling the same places at random."
    )
    if not against_chance.is_clear:
        text += " So it is not shown to beat chance."
    elif gains.sign * against_chance.row.estimate < 0:
        text += " So it does worse than chance."
    return text
