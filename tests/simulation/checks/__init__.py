"""The product's promises, checked against the truth once the story is over."""

from tests.simulation.checks import consent, departures, grouping, health, omissions, past
from tests.simulation.checks.expected import Expected
from tests.simulation.checks.listener import Listener
from tests.simulation.routes import ROUTES


def broken_promises(stage, people):
    """Earliest first. Every fault of the story has ended by now, and every wait has passed."""
    expected = Expected(stage)
    quiet = consent.Quiet(expected, people.consents)
    dashboard = stage.dashboard
    recorded = [*dashboard.open_problems(), *dashboard.closed_problems()]
    failures = [
        *health.check(expected, dashboard),
        *departures.check(expected, dashboard.read_departures()),
        *consent.check(quiet, people.present),
        *grouping.check(expected, recorded, people.past, dashboard.messages),
        *past.check(expected, recorded, people.past, dashboard),
    ]
    for route in ROUTES:
        listener = Listener(expected, quiet, route, dashboard.messages)
        failures += [*listener.failures, *omissions.check(expected, quiet, listener)]
    return sorted(failures)
