"""L1 logistic regression along a path of penalties: Newton steps by coordinate descent."""

from numpy import float32, int64, uint32

from oncokit.kernels.intrinsics import Array, Scalar, across, exp, fabs, least, sync, total
from oncokit.kernels.launch import device_function, team_kernel

VECTORS = 4  # of scratch, each as long as the samples
MOST_STEPS = 100
MOST_SWEEPS = 200
ROUNDING = 1e-6  # of a float32 slope, relative to the curvature, for features of unit scale
LONGEST_STEP = 4.0  # in log odds, beyond which the quadratic model is not trusted


@device_function
def dot(a: Array, b: Array) -> Scalar:
    found = float32(0)
    for i in across(len(a)):
        found += a[i] * b[i]
    return total(found)


@device_function
def linearise(signed: Array, margins: Array, pull: Array, curvature: Array) -> Scalar:
    """Fill in the loss's downhill slope and its curvature, and return the latter's sum."""
    stiffness = float32(0)
    for i in across(len(signed)):
        odds = exp(min(max(margins[i] * signed[i], float32(-30)), float32(30)))
        wrong = float32(1) / (float32(1) + odds)
        pull[i] = signed[i] * wrong
        curvature[i] = fabs(signed[i]) * max(wrong * wrong * odds, float32(1e-5))
        stiffness += curvature[i]
    return total(stiffness)


@device_function
def descend(
    xt: Array, active: Array, count: Scalar, notes: Array, pull: Array, curvature: Array,
    stiffness: Scalar, penalty: Scalar, goal: Scalar,
) -> None:  # fmt: skip
    """Minimise the quadratic model over the active features, each centred under the curvature.

    The rows of `notes` are each one's coefficient, centre and curvature.
    """
    for k in range(count):
        row = xt[active[k]]
        centre = dot(row, curvature) / stiffness
        square = float32(0)
        for i in across(len(row)):
            square += curvature[i] * (row[i] - centre) * (row[i] - centre)
        notes[2, k] = total(square) + float32(1e-20)
        notes[1, k] = centre
    for _sweep in range(MOST_SWEEPS):
        worst = float32(0)
        for k in range(count):
            row, old, centre = xt[active[k]], notes[0, k], notes[1, k]
            target = dot(row, pull) + old * notes[2, k]
            new = (target - min(max(target, -penalty), penalty)) / notes[2, k]
            if new != old:
                notes[0, k] = new
                worst = max(worst, fabs(new - old) * notes[2, k])
                for i in across(len(row)):
                    pull[i] -= (new - old) * curvature[i] * (row[i] - centre)
        if worst <= goal:
            break


@team_kernel
def path(
    start: int, stop: int, step: int,
    stack: Array, all_signed: Array, penalties: Array, tolerances: Array,
    coefs: Array, intercepts: Array, out: Array, missed: Array,
    vectors: Array, actives: Array, all_notes: Array,
) -> None:  # fmt: skip
    """Minimise penalty * |coef| + log loss for each penalty in turn. A team takes a fit.

    stack: (problems, features, samples); all_signed: (fits, samples), 1, -1 or 0 to leave out;
    penalties: (problems, steps). A step ends when no optimality condition is off by its tolerance
    times the penalty. `out` gets every sample's margin at each step; `coefs` come as zeros, and
    end at the last step, as `intercepts` do. The arrays after `missed` are scratch.
    """
    each = len(all_signed) // len(stack)
    for fit in range(start, stop, step):
        xt, signed, coef = stack[fit // each], all_signed[fit], coefs[fit]
        margins, change = vectors[fit, 0], vectors[fit, 1]
        pull, curvature = vectors[fit, 2], vectors[fit, 3]
        active, notes = actives[fit], all_notes[fit]
        intercept = intercepts[fit]
        unsettled = int64(0)
        for i in across(len(signed)):
            margins[i] = intercept
        for stage in range(penalties.shape[1]):
            penalty = penalties[fit // each, stage]
            for attempt in range(MOST_STEPS):
                stiffness = linearise(signed, margins, pull, curvature)
                goal = max(tolerances[stage] * penalty, float32(ROUNDING) * stiffness)
                shift = float32(0)
                for i in across(len(signed)):
                    shift += pull[i]
                shift = total(shift) / stiffness
                for i in across(len(signed)):
                    pull[i] -= shift * curvature[i]
                worst = fabs(shift) * min(penalty, stiffness)
                count = int64(0)
                for j in range(len(xt)):
                    slope = dot(xt[j], pull)
                    if coef[j] != 0 or fabs(slope) > penalty:
                        active[count] = uint32(j)
                        notes[0, count] = coef[j]
                        count += 1
                        upward = coef[j] > 0 if coef[j] != 0 else slope > 0
                        worst = max(worst, fabs(slope - penalty if upward else slope + penalty))
                if worst <= goal:
                    break
                unsettled += int64(attempt == MOST_STEPS - 1)
                descend(
                    xt, active, count, notes, pull, curvature, stiffness, penalty,
                    max(goal * float32(0.3), worst * float32(0.03)),
                )  # fmt: skip
                for i in across(len(signed)):
                    change[i] = shift
                for k in range(count):
                    row, move, centre = xt[active[k]], notes[0, k] - coef[active[k]], notes[1, k]
                    shift -= move * centre
                    for i in across(len(signed)):
                        change[i] += move * (row[i] - centre)
                length = float32(1)
                for i in across(len(signed)):
                    # Only a move towards the wrong class can meet more curvature than was assumed.
                    backward = -change[i] * signed[i] - max(margins[i] * signed[i], float32(0))
                    length = min(length, float32(LONGEST_STEP) / max(backward, float32(1)))
                length = least(length)
                for i in across(len(signed)):
                    margins[i] += length * change[i]
                for k in across(count):
                    coef[active[k]] += length * (notes[0, k] - coef[active[k]])
                intercept += length * shift
                sync()
            for i in across(len(signed)):
                out[fit, stage, i] = margins[i]
        sync()
        intercepts[fit] = intercept
        missed[fit] = unsettled
