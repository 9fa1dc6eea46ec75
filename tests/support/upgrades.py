"""Clusters on chosen versions."""

import json

from tests.support.objects import VERSION, Fleet


def cluster_on(name, version, team=None, replicas=3):
    fleet = Fleet(name, name)
    fleet.deployment(f"{name}-workers", replicas)
    fleet.find("Cluster", name)["metadata"]["labels"] = {"team": team} if team else {}
    return json.loads(json.dumps(fleet.objects).replace(VERSION, version))
