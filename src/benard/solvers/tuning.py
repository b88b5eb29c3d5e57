"""The tuning constants that all solvers share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoopTuning:
    """Each constant with its reason. Sizes of misfits are against the size of their field."""

    tie: float = 1.15
    """A later state counts as the best while its validation loss is within this factor of the lowest. That much is
    sampling error, and hidden fields go on improving after the loss has levelled off."""

    tie_with_variances: float = 4.0
    """The same where the variances are estimated. Better ones may match single held-out values less closely."""

    dispatch_steps: int = 64
    """The most steps in one call of compiled code. More would not hide the cost of a call any better."""

    dispatch_seconds: float = 2.5
    """The longest call of compiled code, so that Ctrl-C and the deadline are noticed soon."""

    failed_dispatches: int = 12
    """After so many calls in a row whose loss is not finite, shorter trial steps will not cure it."""

    validation_points: int = 80_000
    """The points of the grid on which a round is validated. They take a small part of a round's time."""

    validation_points_per_axis: int = 96
    """In one or two dimensions, more would tell nothing new."""

    outlier_factor: float = 8.0
    """A misfit is an outlier at this many times the 90th percentile: 13 standard deviations of a normal one."""

    least_outlier_threshold: float = 0.15
    """A sharp feature that is not yet resolved misses by less than this, and must not count as an outlier."""

    first_outlier_threshold: float = 2.5
    """The first threshold of a field with outliers, and also its largest. With a higher one, the first rounds would
    raise spikes that then look like the flow."""

    clean_field_threshold: float = 30.0
    """For a field that has shown no outliers. There a large misfit is the model's fault, and must count."""

    noise_values: int = 10_000
    """The fitted values of a field whose misfits help to measure its noise. They fix their median to 1%."""

    longest_step: float = 1.8
    """The longest multiple of a trial step that L-BFGS takes. Below two, its errors of interpolation die out."""

    shortest_trial: float = 3e-4
    """The shortest trial step of L-BFGS, against the norm of the parameters. Across less, the gradient's change is
    lost in single precision."""


TUNING = LoopTuning()
