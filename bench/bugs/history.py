"""Records the operations of one client."""

import json


def record(kind: str, f: str, value: object) -> None:
    with open("/run/netlapse/history", "w") as file:
        print(json.dumps({"process": 1, "type": kind, "f": f, "value": value}), file=file)
