"""Small projects for a server."""

from dpplan import Plan


def model(name, formula, line=1, steps=""):
    data = {"formula": formula, "confidential_rows": 300_000, "steps": steps}
    plan = {"kind": "regression", "focus": ["age"], "data": data, "simulation": {"runs": 200}}
    return {"name": name, "line": line, "plan": plan}


MODELS = [
    model("short", "reg y age"),
    model("long", "reg y age school i.region"),
    model("logit", "logit high age", steps="gen high = y > 2"),
]


def project(items=MODELS, server="urban-v2", **budget):
    return Plan.from_dict({"kind": "project", "server": server, "items": items, "budget": budget})
