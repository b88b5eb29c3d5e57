"""Helmholtz's equation for every wavenumber from 1 to 10 in one model, as equations of your own.

A wave of height one enters at x = 0, and meets a wall at x = 1 that reflects a third of it. The complex amplitude is
written as two fields, re and im.
"""

import sys

import benard

CASE = {
    "equation": {"name": "custom"},
    "parameters": {"omega": {"range": [1.0, 10.0]}},
    "domain": {"x": [0.0, 1.0]},
    "boundary": {
        "x_min": {"re": 1.0, "im": 0.0},
        "x_max": {"dre_dn": "-0.5 * omega * im", "dim_dn": "0.5 * omega * re"},
    },
}


@benard.equation
def real(f):
    return f.lap("re") + f["omega"] ** 2 * f["re"]


@benard.equation
def imaginary(f):
    return f.lap("im") + f["omega"] ** 2 * f["im"]


def solve(out, **budget):
    return benard.fit(None, CASE, out=out, equations=[real, imaginary], **budget)


if __name__ == "__main__":
    run = solve(sys.argv[1] if len(sys.argv) > 1 else "waves-run", time=30)
    print(benard.predict(run, {"x": 1.0, "omega": [2.0, 5.0, 9.0]}, derivatives=True).to_dataframe())
    print(benard.report(run))
