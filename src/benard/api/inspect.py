"""Describe what is understood of some data."""

from typing import Any

import pandas as pd

from benard.config.case import CaseSource, case_folder, load_case
from benard.io.files import Sources, as_list
from benard.runs.inspection import inspect_sources


def inspect(data: Sources, case: CaseSource = None, **options: Any) -> pd.DataFrame:
    """Show how some data are read, before you fit them: their variables, units, extent and gaps.

    Args:
        data: A file, a folder of numbered files, an xarray Dataset, a pandas DataFrame, or a list of these.
        case: A TOML file or a dictionary, whose [data] table says how to read the data. The data are checked against
            its walls, outside of its masks.
        **options: Keys of the case's [data] table, which take precedence over the case's own. Examples are
            `names={"u": "Speed"}`, `units={"length": "mm"}` and `frame_interval="0.1 s"`.

    Returns:
        One row for each variable of each source. `role` is "coordinate", "field" or "other". `unit` is the unit that
        the source states, and `min` and `max` are in it. `values` counts the known values, or a coordinate's distinct
        ones, and `unknown_pct` is the percentage of gaps. The list `attrs["notes"]` names any mistakes, such as a
        flipped sign, then what a fit would still need and which option supplies it, and then what the readers masked
        or assumed.

    Raises:
        InputError: A file is missing or cannot be understood, or an option is wrong.

    Example:
        >>> import pandas as pd, benard
        >>> probe = pd.DataFrame({"t [s]": [0, 1, 2, 3], "Probe [degC]": [20.0, 20.5, None, 21.0]})
        >>> description = benard.inspect(probe, names={"T": "Probe"})
        >>> description.loc[(1, "T"), ["role", "unit", "max", "unknown_pct"]].to_dict()
        {'role': 'field', 'unit': 'degC', 'max': 21.0, 'unknown_pct': 25.0}
    """
    return inspect_sources(as_list(data), load_case(case).updated("data", **options), case_folder(case))
