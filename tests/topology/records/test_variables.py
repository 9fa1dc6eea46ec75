"""Only the variables that the setting lists reach a record."""

import msgspec
import pytest

from topology.records import read
from topology.records.variables import VariableSchema


def cluster(*variables):
    entry = {"name": "web", "class": "general", "variables": {"overrides": list(variables)}}
    topology = {"class": "c", "variables": list(variables), "workers": {"machineDeployments": [entry]}}
    metadata = {"name": "one", "namespace": "n"}
    spec = {"topology": topology}
    return read(
        {"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": metadata, "spec": spec}
    )


def test_no_value_is_kept_by_default():
    assert b"m5.large" not in msgspec.json.encode(cluster({"name": "size", "value": "m5.large"}))


def test_only_listed_values_are_kept(settings):
    settings.CLUSTER_VARIABLES = ["size"]
    record = cluster({"name": "size", "value": "m5.large"}, {"name": "key", "value": "hidden-text"})
    assert record.topology.values == record.topology.entries[1].values == {"size": "m5.large"}
    assert b"hidden-text" not in msgspec.json.encode(record)


@pytest.mark.parametrize("value", ["https://me:password@example.com/a", "x" * 2000, {"a": [2**70]}])
def test_a_listed_value_that_cannot_be_shown_or_stored_is_left_out(settings, value):
    settings.CLUSTER_VARIABLES = ["size"]
    topology = cluster({"name": "size", "value": value}).topology
    assert (topology.values, list(topology.variables)) == ({}, ["size"])


def test_a_class_gives_the_schemas_of_listed_variables_wherever_they_are_defined(settings):
    settings.CLUSTER_VARIABLES = ["size", "disk"]

    def schema(**given):
        return {"schema": {"openAPIV3Schema": given}}

    inline = [
        {"name": "size", **schema(type="string", enum=["s", "l"])},
        {"name": "key", **schema(enum=["k"])},
    ]
    raw = {
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "kind": "ClusterClass",
        "metadata": {"name": "c"},
        "spec": {"variables": inline},
        "status": {"variables": [{"name": "disk", "definitions": [schema(type="integer")]}]},
    }
    assert read(raw).schemas == {
        "size": VariableSchema("string", ("s", "l")),
        "disk": VariableSchema("integer"),
    }
