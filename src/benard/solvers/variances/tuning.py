"""The tuning constants of the estimation of variances."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VarianceTuning:
    """Each constant with its reason. They limit how the estimates move, and how stiff the loss may become."""

    # Noise

    first_noise: float = 0.1
    """The noise before any misfit is known, against the field's size. It is about what a first round leaves."""

    least_noise: float = 3e-6
    """Single precision cannot follow data more closely than this."""

    pooled_values: int = 10
    """A source's noise is drawn toward that of its whole field, as if by so many held-out values."""

    # Model error

    largest_change: float = 10.0
    """The most by which a round changes a variance. Its estimate rests on a solution for the old ones."""

    rise_exponent: float = 1.7
    """A weight that is too low hides most of its own shortfall, so its factor is raised to this power."""

    settled_residual: float = 0.5
    """A mean square residual that a round has cut below this share is unfinished work, and no sign of model error."""

    least_share: float = 3e-3
    """Each equation is granted this share of all degrees of freedom, so that one far from the data is not dropped."""

    momentum_share: float = 0.15
    """Momentum is granted more. Data seldom test it directly, yet the pressure and any hidden buoyancy rest on it."""

    heaviest_equation: float = 2.0
    """The largest weight of an equation against the data's. Beyond it, convergence suffers and nothing is gained."""

    lightest_equation: float = 0.5
    """The least weight of any equation but momentum, against the heaviest one's, if both count from their first."""

    heaviest_untested: float = 3.0
    """The largest weight of a hidden scalar's equation against momentum's, if both count from their first."""

    exact_continuity: float = 150.0
    """The weight that stands for exact continuity, against the heaviest other equation's."""

    exact_wall: float = 30.0
    """The same for a wall's condition, against the equations of its field."""

    map_contrast: float = 3.0
    """Where an equation is met best, its variance is lower than the mean by about this factor."""

    map_peak: float = 10.0
    """The most by which it exceeds the mean. An equation that is switched off in a place could never recover there."""

    map_blur: float = 1.5
    """The cells of the validation grid over which squared residuals are averaged, to give a local variance."""

    # The prior

    mode_order: int = 3
    """The derivative whose mean square orders the modes. It leaves a field's slope and curvature free at the ends."""

    exponents: tuple[int, ...] = (0, 1, 2, 3, 4, 6)
    """The powers of the squared frequency and wavenumber in a precision. Their sum is at most the last one."""

    first_prior: float = 1e-3
    """What the first prior weighs against the data, at the middle wavenumber. It only keeps a round from ringing."""

    steepest_prior: float = 300.0
    """The largest precision, against the other terms' typical stiffness. More removes nothing more, and stalls."""

    open_share_factor: float = 2.0
    """An open face leaves the value and the slope of each line of modes free, which makes two degrees of freedom."""

    least_open_share: float = 2e-3
    """Even a steady, closed cell needs some prior, for the shortest waves that its collocation points miss."""

    spectrum_bins: int = 16
    """The bins of frequency and of wavenumber over which the data's share in the modes is averaged."""

    spectrum_iterations: int = 100
    """The fit of a spectrum changes by less than its sampling error after these."""

    recurrence_window: float = 0.6
    """The share of the record over which the correlation in time is measured. The rest gives the samples."""

    recurrence_floor: float = 1e-9
    """A pattern in time that the fields do not show at all is granted this share of the strongest one's variance."""

    fewest_recurrence_snapshots: int = 5
    """Fewer show no more than a trend."""

    waves: int = 8000
    """The waves that sample the traces. Their error is then a few percent."""


TUNING = VarianceTuning()
