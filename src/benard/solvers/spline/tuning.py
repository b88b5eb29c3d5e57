"""The tuning constants of the spline solver."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SplineTuning:
    """Each constant with its reason. A cost is the time of one step, in seconds on two ordinary cores."""

    # Points of the loss

    oversampling: float = 1.1
    """Collocation points for each spline along an axis. With fewer, modes could hide between the points."""

    slab_points: int = 150_000
    """The points of one slab of the equations' grid: about what the processor's cache holds."""

    surface_points: int = 50_000
    """The points on a solid's surface, kept within 3 to 16 points for each spline that the surface cuts."""

    # Knots

    most_cells: int = 400
    """The most cells along one axis. Beyond it, the dense products along that axis outweigh everything else."""

    knot_stretch: float = 3.0
    """The most by which the density of knots departs from its mean. More would starve the smooth regions."""

    roughness_order: int = 2
    """The derivative whose mean square is the roughness. On too few knots, errors fall at about this order."""

    layer_knot_exponent: float = 0.75
    """Near a wall, cells shrink at least as this power of the features' size, even before a model shows the layer."""

    wall_layer_decay: float = 6.0
    """The first level's extra knots fade from a wall over a twelfth of the axis, about a boundary layer's reach."""

    shared_knot_exponent: float = 0.15
    """A knot that n fields share costs more, so its density is lowered by n to this power."""

    least_knot_share: float = 0.8
    """A field's least share of the roughest one's knots. Too coarse a field looks smooth, and would stay coarse."""

    most_first_level_factor: float = 10.0
    """The largest multiple of the knots that the data's wavenumbers ask for. More would slow the first level down."""

    cells_per_frequency: float = 2.5
    """The first level has a cell in time for every two snapshots, or so many for each unit of the data's frequency."""

    least_first_level_size: int = 1600
    """The splines of a field on the first level if there are solids, which the knots have to resolve."""

    # Cost and memory, as measured

    cost_per_output: float = 3.5e-9
    """The cost of one value or derivative at one point of a grid."""

    scattered_output_factor: float = 40.0
    """An output on a solid's surface costs so many times more than one on a grid."""

    cost_per_variable: float = 45e-9
    """The optimiser's own work for one coefficient."""

    least_cost_share: float = 0.8
    dense_axis_length: float = 190.0
    """Those two costs are multiplied by this share, plus the mean number of splines along an axis over this length."""

    cost_per_gridded_value: float = 5e-9
    cost_per_scattered_value: float = 30e-9
    cost_per_window_coefficient: float = 0.7e-9
    """A scattered value also reads each coefficient of its window."""

    most_camera_frames: int = 200
    """With fewer distinct times, scattered values are evaluated frame by frame, in windows that have no time axis."""

    runtime_bytes: float = 1.0e9
    """What Python, JAX and the compiler hold."""

    bytes_per_gridded_value: int = 32
    bytes_per_scattered_value: int = 220
    bytes_per_variable: int = 175
    """The memory for each node of an observed grid, each place that a scattered value reads, and each variable."""

    # Levels and rounds

    first_level_cost: float = 0.025
    """The cost of a step on the first level, apart from the data. It lets that level settle in a few seconds."""

    level_growth: float = 5.0
    """The ratio of cost between two levels. Smaller steps spend too much time on compiling."""

    least_growth: float = 1.4
    """A level that is finer by less does not repay its setup."""

    level_rounds: tuple[int, int] = (4, 7)
    """The rounds that a level needs for its weights to adapt, and the most on the first level, which is coarse."""

    useful_equation_weight: float = 0.1
    """Once all equations weigh this much against the data, the data's noise outweighs the discretisation's error."""

    last_level_steps: tuple[int, int] = (220, 1000)
    """The last level is sized to get as many steps as the one before it took, within these limits."""

    setup_seconds: float = 5.0
    """What compiling and preconditioning a level takes."""

    most_steps: int = 20_000
    """The most steps on the last level of a fit that has no budget."""

    round_steps: tuple[int, int, int] = (12, 20, 1000)
    """The fewest steps of a round on the first level and on later ones, and the most on any."""

    round_cost: float = 0.1
    """About what it takes to validate a small model, estimate its variances, and renew the preconditioner."""

    fewest_rounds: int = 12
    """A budget of steps is split into at least so many rounds, since each improves the variances."""

    round_growth: float = 0.55
    """A round takes this share of its level's steps so far. Each new one loses the search directions of the last."""

    level_time_shares: tuple[float, float] = (0.12, 0.3)
    """The shares of the time that is left, for the first level and for each later one but the last."""

    level_step_share: float = 0.4
    """The share of the steps that are left, for each level but the last."""

    settled_movement: float = 0.4
    """A level has settled when a round moves the fields by less than this share of the root of the loss."""

    least_movement: float = 3e-4
    """A round that moves the fields by less shows only rounding."""

    least_gain: float = 0.85
    """A refinement or a round has helped if it cut the validation loss to this share."""

    least_residual_gain: float = 0.3
    """Noise hides a gain from the validation loss, so cutting the residuals to this share counts too."""

    exact_loss: float = 1e-9
    """Below this validation loss, single precision leaves nothing for finer knots to gain."""

    member_disturbance: float = 0.5
    """The random start of an ensemble's member, against each field's size. It is far above any trusted error."""

    recurrence_steps: int = 50
    """After so many steps, the fields are near enough to the data for the prior to learn their patterns in time."""

    # Preconditioner

    least_diagonal: float = 1e-14
    """The diagonal's floor, relative to its mean. It lies far below any mode that matters, since the prior is steep."""

    cross_derivative_factor: float = 0.1
    """What a term counts in one axis' stiffness for each derivative along another. Smooth modes need the most help."""

    profile_factor: float = 8.0
    """The stiffest mode sets a step's length. A profile or an unknown number is softer, and can go further."""

    profile_coarsening: int = 3
    """A profile's cells, in those of the pressure. On its other knots, the scalar could not balance a finer one."""

    coarsenings: tuple[int, ...] = (2, 4, 8, 16)
    """The widths, in cells, of the knots' intervals for the local parts. The modes serve any wider change."""

    overlap_factor: float = 0.7
    """B-splines overlap, so their changes add up. For each axis, this factor makes up for that."""

    # Posterior

    samples: int = 3
    """Each has many degrees of freedom, so a few give a field's variance, once that is averaged over nearby nodes."""

    posterior_share: float = 0.13
    """The steps of all samples, against those of the last level. Three times as many calibrate no better."""

    sample_steps: tuple[int, int] = (10, 200)
    """The fewest steps of a sample that need no correction, and the most."""

    sample_factor: float = 1.45
    sample_growth: float = 0.6
    """What makes up for the modes that a sample does not reach, and the power of its steps by which it first grows."""

    remaining_factor: float = 1.9
    """The error of convergence, against the change over the last two rounds."""

    settling_steps: int = 100
    """The steps on a level from which that factor holds in full."""


TUNING = SplineTuning()
