"""The tuning constants of the MLP solver."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class MLPTuning:
    """Each constant with its reason."""

    widths: tuple[int, int, int] = (48, 96, 144)
    """For up to two inputs, for three, and for more. In a few minutes on two cores, wider ones do not converge."""

    depth: int = 4
    """Hidden layers. More gain nothing in equal time."""

    batches: tuple[int, int] = (256, 512)
    """The equations' points in a step, for up to two inputs and for more. Many small steps beat few large ones."""

    wall_batch_divisor: int = 8
    """A wall has one dimension less than the interior, so it needs fewer points."""

    first_layer_frequency: float = 0.55
    """The first layer's frequency over the data's typical wavenumber. Deeper layers supply the harmonics."""

    rates: Mapping[str, float] = field(default_factory=lambda: {"adam": 2e-3, "soap": 8e-3, "lbfgs": 0.0})
    """The peak learning rate of each optimiser: about the largest that is stable. L-BFGS finds its own steps."""

    warm_up_steps: int = 100
    """The rate rises over these, while the optimiser's moments are still poor estimates."""

    lbfgs_memory: int = 20
    """A network's loss is far from quadratic, so it gains from many pairs."""

    lbfgs_batches: int = 8
    """L-BFGS needs one fixed loss, so it gets one batch, this many times larger."""

    rounds: int = 16
    """The number of rounds in a limited budget. Each is validated, which shows the trend at little cost."""

    round_steps: tuple[int, int] = (25, 2000)
    """The fewest and the most steps of such a round."""

    unlimited_round_steps: int = 250
    """The fewest steps of a round with no budget. Later rounds take a twelfth of the steps so far."""

    stall_factor: float = 0.9
    """With no budget, the rate begins to fall once the validation loss no longer falls to this share."""

    equation_weight_factor: float = 5.5
    """A network's residuals are smoother than a spline's, so they deserve more weight."""

    stiffness_exponent: float = 2 / 3
    """An equation's own weight is divided by this power of itself, since a stiff term slows a network down."""

    least_equation_factor: float = 1e-3
    """The most by which model error lightens an equation. None gets heavier, since a stiff term slows a network."""

    steps_before_model_error: int = 400
    """Until then, even a right equation is far off."""

    model_error: float = 0.1
    """A residual above this share of its equation's terms is more than training leaves, and counts as model error."""

    misfit_per_equation_loss: float = 5.0
    """A mean square misfit below this multiple of the equations' loss is the network's own, and no sign of noise."""

    least_data_weight: float = 0.15
    """The least weight of a noisy field, and of a source against its field's. Lighter ones are met too slowly."""

    spectrum_cells: float = 0.7
    """The splines that measure a network's spectrum, for each node of the validation grid. More would ring."""

    importance_candidates: int = 4
    """Importance sampling picks a batch from this many times as many points."""

    importance_points: int = 20_000
    """The observations from which it maps the misfit, at about ten for each cell of the map."""

    disturbance: float = 0.7
    """On the last layer of an ensemble's member that starts from another run. It moves each field by half its size."""

    weight_copies: Mapping[str, int] = field(default_factory=lambda: {"adam": 12, "soap": 36, "lbfgs": 88})
    """The measured memory of each optimiser, with its steps and checkpoints, in units of the network's own."""

    compiler_bytes: float = 300e6
    """The measured memory of compiling a step."""


TUNING = MLPTuning()
