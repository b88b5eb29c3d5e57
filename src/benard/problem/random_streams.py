"""The independent streams of random numbers that follow from one seed."""


class RandomStream:
    """Each use of chance has its own generator, `default_rng([seed, stream])`, so that it cannot disturb another.

    Uses that never meet in one run may share a number. Changing a number changes the result of every seeded run.
    """

    HELD_OUT = 1
    TRACERS = 1
    FIRST_WEIGHTS = 2
    BATCHES = 3
    FIXED_POINTS = 4
    PARAMETER_SETS = 5
    IMPORTANCE = 6
    RESIDUAL_POOL = 7
    BOOTSTRAP = 8
    MEMBER_START = 9
    POSTERIOR = 10
