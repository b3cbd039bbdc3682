"""Drives netlapse, a network testbed in virtual time.

with netlapse.Simulation("ping.yaml") as sim:
    sim.partition("client", "server")
    assert not sim["client"].run("ping -c 1 server").ok
"""

from netlapse._errors import (
    EngineError,
    Error,
    ProcessFailed,
    Refused,
    RunOver,
    ScenarioError,
    Timeout,
)
from netlapse._explore import Exploration, Finding, explore
from netlapse._process import Host, Line, Process, Result
from netlapse._program import find_program
from netlapse._scenario import Scenario
from netlapse._simulation import Checkpoint, Simulation
from netlapse._units import Duration

__all__ = [
    "Checkpoint",
    "Duration",
    "EngineError",
    "Error",
    "Exploration",
    "Finding",
    "Host",
    "Line",
    "Process",
    "ProcessFailed",
    "Refused",
    "Result",
    "RunOver",
    "Scenario",
    "ScenarioError",
    "Simulation",
    "Timeout",
    "explore",
    "find_program",
]
