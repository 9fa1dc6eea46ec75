"""Overlays and patches. The real Kustomize builds each layout before and after the change."""

import copy
import json

import pytest
import yaml

from pools.actions.planning.writes import edited
from tests.support.checkouts import (
    AWS,
    CORE,
    POOL,
    REFERENCE,
    TEMPLATE,
    apply,
    change,
    contents,
    edit,
    field,
    kustomize,
    new_image,
    scale,
    write,
)
from topology.records.fields import value_at

pytestmark = pytest.mark.server

BASE = {
    "base/kustomization.yaml": {"resources": ["pool.yaml", "template.yaml"]},
    "base/pool.yaml": POOL,
    "base/template.yaml": TEMPLATE,
}
STAGING = {"staging/kustomization.yaml": {"resources": ["../base"], "namespace": "staging"}}
TARGET = {"kind": "MachineDeployment", "name": "web"}
REFERENCES = {
    "nameReference": [
        {
            "kind": "AWSMachineTemplate",
            "fieldSpecs": [
                {"kind": "MachineDeployment", "path": "spec/template/spec/infrastructureRef/name"}
            ],
        }
    ]
}


def merge(spec, kind="MachineDeployment", name="web", **metadata):
    identity = {"apiVersion": AWS if kind.startswith("AWS") else CORE, "kind": kind}
    return yaml.safe_dump(
        identity | {"metadata": {"name": name, "namespace": "shop"} | metadata, "spec": spec}
    )


def operations(path="/spec/replicas", value=4, op="replace"):
    return yaml.safe_dump([{"op": op, "path": path, "value": value}])


def inline(patch, target=""):
    lines = "".join(f"      {line}\n" for line in patch.splitlines())
    return f"  - patch: |-\n{lines}" + f"    target: {json.dumps(target)}\n" * bool(target)


def overlay(*patches, **more):
    text = yaml.safe_dump({"resources": ["../base"]} | more, sort_keys=False)
    return {"prod/kustomization.yaml": text + ("patches:\n" + "".join(patches)) * bool(patches)}


def check(folder, files, listed, changed):
    """Kustomize must build just this change into prod, and staging as before."""
    write(folder, BASE | files)
    roots = [each for each in ("prod", "staging") if (folder / each).exists()]
    expected = {each: kustomize(folder / each) for each in roots}
    for each in listed["edits"]:
        found = copy.deepcopy(
            expected["prod"][each["kind"], each["namespace"], each["copy_of"] or each["name"]]
        )
        assert all(value_at(found, one["steps"]) == one["before"] for one in each["changes"])
        values = {tuple(one["steps"]): one["after"] for one in each["changes"]}
        values["metadata", "name"] = each["name"]
        expected["prod"][each["kind"], each["namespace"], each["name"]] = edited(found, values)[0]

    assert apply(folder, listed) == changed

    assert {each: kustomize(folder / each) for each in roots} == expected
    once = contents(folder)
    assert (apply(folder, listed), contents(folder)) == ([], once)


LISTING, PATCH = "prod/kustomization.yaml", "prod/size.yaml"
SIZE = merge({"replicas": 4})


@pytest.mark.parametrize(
    ("files", "changed"),
    [
        (overlay(patches=[{"path": "size.yaml"}]) | {PATCH: SIZE}, PATCH),
        (
            overlay(patchesStrategicMerge=["size.yaml"]) | {PATCH: f"{merge({'paused': True})}---\n{SIZE}"},
            PATCH,
        ),
        (overlay(patchesStrategicMerge=[SIZE]), LISTING),
        (overlay(inline(SIZE)), LISTING),
        (overlay(inline(merge({"replicas": 4}, name="any"), {"kind": "Machine.*", "name": "w.b"})), LISTING),
        (overlay(inline(operations(), TARGET)), LISTING),
        (overlay(patches=[{"patch": json.dumps(yaml.safe_load(operations())), "target": TARGET}]), LISTING),
        (overlay(patches=[{"path": "size.yaml", "target": {"name": "web"}}]) | {PATCH: operations()}, PATCH),
        # The last to run decides, whatever the order in the file.
        (
            overlay(inline(merge({"replicas": 9})), patchesJson6902=[{"path": "size.yaml", "target": TARGET}])
            | {PATCH: operations()},
            PATCH,
        ),
        (
            overlay(inline(SIZE), patchesStrategicMerge=["size.yaml"]) | {PATCH: merge({"replicas": 9})},
            LISTING,
        ),
        (overlay(inline(SIZE), inline(operations(value=9), {"labelSelector": "size=large"})), LISTING),
        (
            overlay(components=["../large"])
            | {"large/kustomization.yaml": f"kind: Component\npatches:\n{inline(SIZE)}"},
            "large/kustomization.yaml",
        ),
    ],
)
def test_the_patch_that_decides_is_edited(tmp_path, files, changed):
    check(tmp_path, STAGING | files, scale(4, 5), [changed])


def test_a_base_of_one_cluster_is_edited_under_its_new_name_and_namespace(tmp_path):
    files = overlay(namePrefix="eu-", nameSuffix="-a", namespace="live")
    check(tmp_path, files, scale(name="eu-web-a", namespace="live"), ["base/pool.yaml"])


def test_an_object_that_a_patch_renames(tmp_path):
    files = overlay(
        inline(operations("/metadata/name", "api"), TARGET), inline(operations(), {"name": "api"})
    )
    check(tmp_path, STAGING | files, scale(4, 5, name="api"), [LISTING])


def test_a_new_field_goes_into_the_cluster_s_own_patch(tmp_path):
    listed = change(edit(field(["metadata", "annotations", "a.io/max"], None, "9")))
    check(tmp_path, STAGING | overlay(inline(SIZE)), listed, [LISTING])


def test_a_removal_also_removes_what_it_uncovers(tmp_path):
    files = overlay(
        inline(SIZE), inline(operations(value=6) + operations("/spec/paused", True, "add"), TARGET)
    )
    check(tmp_path, files, scale(6, None), [LISTING, "base/pool.yaml"])


def test_a_list_that_patches_replace_and_extend(tmp_path):
    def variables(*names):
        return {"topology": {"variables": [{"name": each, "value": 1} for each in names]}}

    added = operations("/spec/topology/variables/-", {"name": "c", "value": 1}, "add")
    files = overlay(inline(merge(variables("b", "a"), "Cluster")), inline(added, {"kind": "Cluster"}))
    files["base/pool.yaml"] = merge(variables("a"), "Cluster")
    changes = (field(f"spec.topology.variables.[{name}].value", 1, 2) for name in "ac")
    check(tmp_path, STAGING | files, change(edit(*changes, kind="Cluster")), [LISTING])


def test_a_copy_gets_what_patches_give_its_original_by_name(tmp_path):
    larger = {"template": {"spec": {"instanceType": "m5.xlarge", "sshKeyName": "ops"}}}
    files = overlay(inline(merge(larger, "AWSMachineTemplate", "web-1")))
    check(tmp_path, files, new_image(), ["base/template.yaml", "base/pool.yaml"])


@pytest.mark.parametrize("follows_names", [True, False])
def test_a_copy_under_a_prefix(tmp_path, follows_names):
    files = overlay(namePrefix="eu-", configurations=["names.yaml"] * follows_names)
    files["prod/names.yaml"] = REFERENCES
    files["base/pool.yaml"] = POOL if follows_names else POOL.replace("web-1", "eu-web-1")
    check(tmp_path, files, new_image("eu-web", "eu-web-1"), ["base/template.yaml", "base/pool.yaml"])


def test_a_copy_takes_the_prefix_and_suffix_that_its_name_lacks(tmp_path):
    affixes = {"namePrefix": "eu-", "nameSuffix": "-a"}
    write(
        tmp_path, BASE | overlay(configurations=["names.yaml"], **affixes) | {"prod/names.yaml": REFERENCES}
    )
    pool, made = "eu-web-a", "eu-web-0a1b2c3d-a"
    listed = new_image(pool, "eu-web-1-a", "web-0a1b2c3d")

    assert apply(tmp_path, listed) == ["base/template.yaml", "base/pool.yaml"]

    built = kustomize(tmp_path / "prod")
    assert value_at(built["MachineDeployment", "shop", pool], REFERENCE.split(".")) == made
    assert built["AWSMachineTemplate", "shop", made]["spec"]["template"]["spec"]["ami"] == {"id": "ami-new"}
    assert apply(tmp_path, listed) == []


def test_the_copy_of_a_shared_template_goes_into_the_overlay(tmp_path):
    reference = operations("/spec/template/spec/infrastructureRef/name", "eu-web-1")
    files = STAGING | overlay(inline(reference, TARGET), namePrefix="eu-")
    check(tmp_path, files, new_image("eu-web", "eu-web-1"), ["prod/eu-web-0a1b2c3d.yaml", LISTING])


def test_a_copy_that_was_written_but_not_listed_is_listed(tmp_path):
    reference = operations("/spec/template/spec/infrastructureRef/name", "web-1")
    files = STAGING | overlay(inline(reference, TARGET))
    files["prod/web-0a1b2c3d.yaml"] = TEMPLATE.replace("web-1", "web-0a1b2c3d").replace("ami-old", "ami-new")
    check(tmp_path, files, new_image(), [LISTING])


def test_a_patched_template_with_no_namespace_gives_its_copy_none(tmp_path):
    patch = merge({"template": {"spec": {"sshKeyName": "ops"}}}, "AWSMachineTemplate")
    files = overlay(inline(patch, {"name": "web-1"}))
    write(tmp_path, BASE | files | {"base/template.yaml": TEMPLATE.replace("  namespace: shop\n", "")})
    apply(tmp_path, new_image())
    assert kustomize(tmp_path / "prod")["AWSMachineTemplate", None, "web-0a1b2c3d"]["metadata"] == {
        "name": "web-0a1b2c3d"
    }
