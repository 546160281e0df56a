"""Newton's method for many L2 logistic regressions; `learn.newton` has the algebra.

`signed` is a sample's weight times C, negative for controls. `zero` sets the precision.
"""

from numpy import float32, float64, int64

from oncokit.kernels.intrinsics import Array, Scalar, across, exp, fabs, lane, sqrt, sync, total
from oncokit.kernels.launch import device_function, team_kernel

# float32 constants leave float32 arithmetic alone, and widen when they meet float64.
ZERO, TENTH, HALF, ONE, FOUR = map(float32, (0, 0.1, 0.5, 1, 4))
MAX_MARGIN = float32(60)
MIN_CURVATURE = float32(1e-7)  # of the typical curvature; keeps 1 / curvature finite

# A slot is the workspace of one fit in progress. Its rows of `vectors`:
STEP, CHANGE, RESIDUAL, JACOBI, CURVATURE, RESISTANCE, SCRATCH, VECTORS = range(8)
# of `scalars`:
SHIFT, ENERGY, TARGET, FORCING, SCALARS = range(5)
# and of `counters`, where INNER is -1 before a fit begins:
FIT, INNER, SPENT, COUNTERS = range(4)


@device_function
def _dot(a: Array, b: Array, zero: Scalar) -> Scalar:
    result = zero
    for i in across(len(a)):
        result += a[i] * b[i]
    return total(result)


@device_function
def _loss(signed: Scalar, margin: Scalar) -> tuple[Scalar, Scalar]:
    """Minus the first derivative of one sample's loss, and its second derivative."""
    toward = margin if signed > ZERO else -margin
    limit = MAX_MARGIN + ZERO * toward
    toward = limit if toward > limit else toward
    odds = exp(-limit if toward < -limit else toward)
    wrong = ONE / (ONE + odds)
    return signed * wrong, fabs(signed) * wrong * (odds * wrong)


@device_function
def _slope(
    signed: Array, margins: Array, change: Array, length: Scalar, zero: Scalar
) -> tuple[Scalar, Scalar]:
    """First and second derivatives of the loss, `length` along `change`."""
    first = zero
    second = zero
    for i in across(len(signed)):
        pull, curvature = _loss(signed[i], margins[i] + length * change[i])
        first -= pull * change[i]
        second += curvature * change[i] * change[i]
    return total(first), total(second)


@device_function
def _search(
    signed: Array, margins: Array, change: Array, linear: Scalar, square: Scalar, zero: Scalar
) -> Scalar:
    """Move `margins` to near the minimum along `change`, and return how far that was.

    The penalty's slope is linear + square * length. Only slopes are compared, since near the
    optimum the objective itself changes by less than its rounding.
    """
    first, second = _slope(signed, margins, change, zero, zero)
    flat = -TENTH * (first + linear)
    if not flat > ZERO:
        return zero
    low = zero
    high = zero
    length = zero + ONE
    for _ in range(40):
        first, second = _slope(signed, margins, change, length, zero)
        first += linear + square * length
        if fabs(first) <= flat:
            low = length
            break
        if first < ZERO:
            low = length
        else:
            high = length
        length -= first / (second + square)
        if high == ZERO:
            length = length if length < FOUR * low else FOUR * low
        elif not (length > low + TENTH * (high - low) and length < high):
            length = HALF * (low + high)
    for i in across(len(margins)):
        margins[i] += low * change[i]
    return low


@team_kernel
def linearise(
    start: int, stop: int, step: int, signed: Array, margins: Array, pull: Array, curvature: Array
) -> None:
    """The loss's derivatives; all arrays are (fits, samples). A team takes a fit."""
    for fit in range(start, stop, step):
        weight, margin, first, second = signed[fit], margins[fit], pull[fit], curvature[fit]
        for i in across(len(weight)):
            first[i], second[i] = _loss(weight[i], margin[i])


@team_kernel
def line_search(
    start: int, stop: int, step: int,
    signed: Array, margins: Array, change: Array,
    linear: Array, square: Array, zero: Scalar, lengths: Array,
) -> None:  # fmt: skip
    """`_search` for each row of (fits, samples) arrays. A team takes a fit."""
    for fit in range(start, stop, step):
        lengths[fit] = _search(
            signed[fit], margins[fit], change[fit], linear[fit], square[fit], zero
        )


@team_kernel
def dual_gradient(
    start: int, stop: int, step: int,
    signed: Array, dual: Array, intercept: Array, margins: Array, gradient: Array, sums: Array,
) -> None:  # fmt: skip
    """The gradient with the intercept at its best, in float64. A team takes a fit.

    `margins` comes as Gram @ dual and leaves with the intercept added. A row of `sums` gets the
    intercept's Newton step and the squared norm of the coefficients.
    """
    for fit in range(start, stop, step):
        weight, alpha, margin, out = signed[fit], dual[fit], margins[fit], gradient[fit]
        offset = intercept[fit]
        norm = _dot(alpha, margin, float64(0))
        net = float64(0)
        stiffness = float64(0)
        for i in across(len(alpha)):
            margin[i] += offset
            pull, curvature = _loss(weight[i], margin[i])
            out[i] = curvature
            net += pull
            stiffness += curvature
        shift = total(net) / total(stiffness)
        for i in across(len(alpha)):
            pull, curvature = _loss(weight[i], margin[i])
            out[i] = alpha[i] - pull + curvature * shift
        sums[fit, 0] = shift
        sums[fit, 1] = norm


@device_function
def _invert(matrix: Array) -> None:
    """Gauss-Jordan, in place, for a small positive definite matrix."""
    size = len(matrix)
    for p in range(size):
        sync()
        pivot = matrix[p]
        scale = ONE / pivot[p]
        for a in across(size):
            if a != p:
                row = matrix[a]
                factor = row[p] * scale
                for b in range(size):
                    row[b] -= factor * pivot[b]
                row[p] = -factor
        sync()
        for a in across(size):
            pivot[a] = scale if a == p else pivot[a] * scale
    sync()


@device_function
def _build_preconditioner(basis: Array, vectors: Array, core: Array, zero: Scalar) -> None:
    """Woodbury's small matrix for diagonal + basis' basis; row 0, the intercept, is unpenalised."""
    jacobi, scratch = vectors[JACOBI], vectors[SCRATCH]
    rank = len(basis)
    inverse = core[0]
    for a in range(rank):
        row = basis[a]
        for i in across(len(row)):
            scratch[i] = jacobi[i] * row[i]
        for b in range(a + 1):
            entry = _dot(scratch, basis[b], zero)
            if a == b and a > 0:
                entry += ONE
            inverse[a, b] = entry
            inverse[b, a] = entry
    _invert(inverse)


@device_function
def _precondition(basis: Array, vectors: Array, core: Array, zero: Scalar) -> Scalar:
    """SCRATCH holds JACOBI * RESIDUAL; correct it for the basis. Returns the intercept's part."""
    jacobi, scratch = vectors[JACOBI], vectors[SCRATCH]
    inverse, moments = core[0], core[1, 0]
    for a in range(len(basis)):
        moments[a] = _dot(scratch, basis[a], zero)
    sync()
    shift = zero
    for a in range(len(basis)):
        row = basis[a]
        amount = _dot(inverse[a], moments, zero)
        if a == 0:
            shift = amount
        for i in across(len(row)):
            scratch[i] -= amount * jacobi[i] * row[i]
    return shift


@device_function
def _begin_step(
    signed: Array, alpha: Array, margins: Array, offset: Scalar,
    basis: Array, diagonals: Array, vectors: Array, direction: Array, zero: Scalar,
) -> tuple[Scalar, Scalar]:  # fmt: skip
    """Linearise, and guess the step from the diagonal alone, keeping the duals' sum at zero.

    Returns an estimate of the gradient's norm, and that over the coefficients' norm.
    """
    rest = diagonals[1]
    gradient, jacobi, residual = vectors[SCRATCH], vectors[JACOBI], vectors[RESIDUAL]
    curvatures, resistance = vectors[CURVATURE], vectors[RESISTANCE]
    samples = len(signed)
    net = zero
    stiffness = zero
    norm = zero
    for i in across(samples):
        pull, curvature = _loss(signed[i], margins[i])
        gradient[i] = alpha[i]
        norm += gradient[i] * (margins[i] - offset)
        gradient[i] -= pull
        curvatures[i] = curvature
        net += pull
        stiffness += curvature
    stiffness = total(stiffness)
    shift = total(net) / stiffness
    least = stiffness / float32(samples)
    least = MIN_CURVATURE * (least if least < ONE else zero + ONE)
    excess = zero
    give = zero
    for i in across(samples):
        curvature = curvatures[i] + least
        damping = ONE / (ONE + curvature * rest[i])
        direction[i] = -gradient[i] * damping
        jacobi[i] = curvature * damping
        resistance[i] = ONE / curvature
        residual[i] = alpha[i]
        excess += residual[i] + direction[i]
        give += jacobi[i]
    balance = total(excess) / total(give)
    error = zero
    for i in across(samples):
        residual[i] = rest[i] * direction[i] + balance * jacobi[i] * resistance[i]
        direction[i] -= balance * jacobi[i]
        gradient[i] += curvatures[i] * shift
        error += rest[i] * gradient[i] * gradient[i]
    error = total(error)
    for a in range(1, len(basis)):
        along = _dot(gradient, basis[a], zero)
        error += along * along
    return sqrt(error), sqrt(error / fabs(total(norm)) + shift * shift)


@device_function
def _iterate(
    first: bool, basis: Array, diagonal: Array, direction: Array, product: Array,
    vectors: Array, core: Array, scalars: Array, zero: Scalar,
) -> Scalar:  # fmt: skip
    """One conjugate gradient iteration. Returns the gradient's norm were the step taken now."""
    moves, change, residual = vectors[STEP], vectors[CHANGE], vectors[RESIDUAL]
    jacobi, scratch = vectors[JACOBI], vectors[SCRATCH]
    curvatures, resistance = vectors[CURVATURE], vectors[RESISTANCE]
    samples = len(direction)
    energy, moved = scalars[ENERGY], scalars[SHIFT]
    if first:
        for i in across(samples):
            moves[i] = direction[i]
            change[i] = product[i]
            residual[i] -= product[i]
            scratch[i] = jacobi[i] * residual[i]
        moved = zero
    else:
        bend = zero
        for i in across(samples):
            scratch[i] = product[i] + direction[i] * resistance[i]
            bend += direction[i] * scratch[i]
        length = energy / total(bend)
        for i in across(samples):
            moves[i] += length * direction[i]
            change[i] += length * product[i]
        for i in across(samples):
            residual[i] -= length * scratch[i]
            scratch[i] = jacobi[i] * residual[i]
    shift = _precondition(basis, vectors, core, zero)
    renewed = zero
    error = zero
    for i in across(samples):
        residual[i] -= shift
        renewed += residual[i] * scratch[i]
        left = curvatures[i] * residual[i]
        error += diagonal[i] * left * left
    renewed = total(renewed)
    carry = zero if first else renewed / energy
    for i in across(samples):
        direction[i] = scratch[i] + carry * direction[i]
    scalars[ENERGY] = renewed
    scalars[SHIFT] = moved + shift
    return sqrt(total(error))


@device_function
def _take_step(
    signed: Array, alpha: Array, margins: Array, shift: Scalar, vectors: Array, zero: Scalar
) -> Scalar:
    moves, change, scratch = vectors[STEP], vectors[CHANGE], vectors[SCRATCH]
    linear = zero
    square = zero
    for i in across(len(moves)):
        scratch[i] = alpha[i]
        linear += scratch[i] * change[i]
        square += moves[i] * change[i]
        change[i] += shift
    length = _search(signed, margins, change, total(linear), total(square), zero)
    if length > ZERO:
        for i in across(len(moves)):
            alpha[i] += length * moves[i]
    return length


@team_kernel
def advance_dual(
    start: int, stop: int, step: int,
    signed: Array, dual: Array, intercept: Array, margins: Array, bases: Array, diagonals: Array,
    directions: Array, products: Array, vectors: Array, cores: Array, scalars: Array,
    counters: Array, goal: Scalar, budget: int,
) -> None:  # fmt: skip
    """Use each slot's product = Gram @ direction, and leave its next direction.

    A team takes a slot. Slot s of a problem solves its fits s, s + slots, ... one after another,
    each at its own pace, so no fit waits for a slower one between matrix products. A fit ends
    when its relative gradient is under `goal`, or after `budget` products.

    signed, dual, margins: (problems, fits, samples); intercept: (problems, fits);
    bases: (problems, rank, samples); diagonals: (problems, 2, samples), the Gram matrix's own and
    what the basis leaves of it; the workspaces have problems * slots rows.
    """
    zero = goal * ZERO
    fits = signed.shape[1]
    slots = len(counters) // len(signed)
    for slot in range(start, stop, step):
        counts, state, work = counters[slot], scalars[slot], vectors[slot]
        fit, inner, spent = counts[FIT], counts[INNER], counts[SPENT]
        if fit >= fits:
            continue
        problem = slot // slots
        basis, direction = bases[problem], directions[slot]
        offset, forcing, target = intercept[problem, fit], state[FORCING], state[TARGET]
        sync()
        if inner >= 0:
            error = _iterate(
                inner == 0, basis, diagonals[problem, 0], direction, products[slot],
                work, cores[slot], state, zero,
            )  # fmt: skip
            inner += 1
            spent += 1
            if error > target and spent < budget and inner < 2 * len(direction):
                counts[INNER] = inner
                counts[SPENT] = spent
                continue
            sync()
            length = _take_step(
                signed[problem, fit], dual[problem, fit], margins[problem, fit],
                state[SHIFT], work, zero,
            )  # fmt: skip
            if length > ZERO:
                offset += length * state[SHIFT]
                intercept[problem, fit] = offset
            if length < TENTH:  # a poor direction: solve for the next one more exactly
                forcing *= TENTH
                spent += budget // 16
        while fit < fits:
            if inner < 0:
                offset = intercept[problem, fit]
                forcing = zero + TENTH
                spent = int64(0)
            state[SHIFT] = offset  # narrows it to the working precision
            error, relative = _begin_step(
                signed[problem, fit], dual[problem, fit], margins[problem, fit], state[SHIFT],
                basis, diagonals[problem], work, direction, zero,
            )  # fmt: skip
            if relative > goal and spent < budget:
                enough = HALF * goal / relative
                target = error * (forcing if forcing > enough else enough)
                _build_preconditioner(basis, work, cores[slot], zero)
                inner = int64(0)
                break
            fit += slots
            inner = int64(-1)
        if lane() == 0:
            state[FORCING] = forcing
            state[TARGET] = target
            counts[FIT] = fit
            counts[INNER] = inner
            counts[SPENT] = spent
