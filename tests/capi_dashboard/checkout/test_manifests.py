"""Plain manifests: what is edited, and that nothing else is."""

import codecs
import json
import os
import stat

import pytest
import yaml

from capi_dashboard.checkout.refusals import Cause, Refusal
from tests.support.checkouts import (
    CORE,
    POOL,
    TEMPLATE,
    apply,
    change,
    contents,
    edit,
    field,
    new_image,
    scale,
    write,
)

SCALED = POOL.replace("replicas: 3", "replicas: 5")
COPY = TEMPLATE.replace("web-1", "web-0a1b2c3d").replace("ami-old", "ami-new")
MINIMUM = ["metadata", "annotations", "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"]
CLUSTER = f"""\
apiVersion: {CORE}
kind: Cluster
metadata:
  name: web
spec:
  topology:
    version: v1.33.1
    variables:
    - name: region
      value: eu-west-1
    # Do not lower this.
    - name: disk
      value:
        size: 100  # GiB
    workers:
      machineDeployments:
      - name: small
        replicas: 1
      - name: large
        replicas: 2
"""
LARGE = "spec.topology.workers.machineDeployments.[large]"


def edited(folder, text, listed, name="web.yaml"):
    """The file afterwards. A second run must change nothing."""
    write(folder, {f"prod/{name}": text})
    assert apply(folder, listed) == [f"prod/{name}"]
    once = contents(folder)
    assert apply(folder, listed) == []
    assert contents(folder) == once
    return once[f"prod/{name}"] if isinstance(text, bytes) else once[f"prod/{name}"].decode()


def test_only_the_value_changes(tmp_path):
    others = POOL.replace("name: web\n", "name: api\n"), POOL.replace("shop", "blog")
    text = "# Pools\n---\n{}--- # ours\n{}\n---\n{}---\n"
    after = edited(tmp_path, text.format(others[0], POOL, others[1]), scale())
    assert after == text.format(others[0], SCALED, others[1])


def test_a_new_template_follows_its_original_which_stays(tmp_path):
    after = edited(tmp_path, f"# The first template\n{TEMPLATE}---\n{POOL}", new_image())
    assert after == f"# The first template\n{TEMPLATE}---\n{COPY}---\n{POOL.replace('web-1', 'web-0a1b2c3d')}"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("  # enough", "\t# enough").replace("name: ", "name:\t").encode(),
        lambda text: text.replace("\n", "\r\n").rstrip().encode(),
        lambda text: text.replace("  ", "    ").replace("Fridays", "Fréitag 🎉").encode(),
    ],
)
def test_the_file_keeps_the_form_in_which_it_was_saved(tmp_path, saved):
    after = edited(tmp_path, saved(f"{POOL}---\n{TEMPLATE}"), new_image())
    assert after == saved(f"{POOL.replace('web-1', 'web-0a1b2c3d')}---\n{TEMPLATE}---\n{COPY}")


def test_the_file_keeps_its_mode(tmp_path):
    write(tmp_path, {"prod/web.yaml": POOL})
    (tmp_path / "prod/web.yaml").chmod(0o440)
    apply(tmp_path, scale())
    assert stat.S_IMODE((tmp_path / "prod/web.yaml").stat().st_mode) == 0o440


def test_text_that_looks_like_a_number_is_quoted(tmp_path):
    listed = change(edit(field(MINIMUM, None, "2"), field("spec.template.spec.version", "v1.33.1", "1.30")))
    annotated = POOL.replace("shop\n", f'shop\n  annotations:\n    {MINIMUM[-1]}: "2"\n')
    assert edited(tmp_path, POOL, listed) == annotated.replace("v1.33.1", '"1.30"')


def test_a_field_that_the_manifest_leaves_to_its_default_is_added(tmp_path):
    without = POOL.replace("  replicas: 3  # enough for Fridays\n", "")
    assert edited(tmp_path, without, scale(None, 5)) == f"{without}  replicas: 5\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "old", "new"),
    [
        (f"{LARGE}.replicas", 2, 4, "replicas: 2", "replicas: 4"),
        (f"{LARGE}.replicas", 2, None, "        replicas: 2\n", ""),
        (
            "spec.topology.variables.[region]",
            {"name": "region", "value": "eu-west-1"},
            None,
            "    - name: region\n      value: eu-west-1\n",
            "",
        ),
        ("spec.topology.variables.[disk].value", {"size": 100, "type": "gp3"}, {"size": 200}, "100", "200"),
        (
            "spec.topology.variables.[spot].value",
            None,
            "no",
            "GiB\n",
            'GiB\n    - name: spot\n      value: "no"\n',
        ),
        (
            f"{LARGE}.variables.overrides.[spot].value",
            None,
            True,
            "replicas: 2\n",
            "replicas: 2\n        variables:\n"
            "          overrides:\n          - name: spot\n            value: true\n",
        ),
    ],
)
def test_a_topology_s_entries_and_variables(tmp_path, path, before, after, old, new):
    listed = change(edit(field(path, before, after), kind="Cluster"))
    assert edited(tmp_path, CLUSTER, listed) == CLUSTER.replace(old, new)


def test_the_last_override_takes_its_empty_sections_with_it(tmp_path):
    text = f"{CLUSTER}        variables:\n          overrides:\n          - {{name: spot, value: true}}\n"
    removal = field(f"{LARGE}.variables.overrides.[spot]", {"name": "spot", "value": True}, None)
    assert edited(tmp_path, text, change(edit(removal, kind="Cluster"))) == CLUSTER


def test_an_entry_that_is_missing_is_not_made_up(tmp_path):
    write(tmp_path, {"prod/web.yaml": CLUSTER.replace("large", "huge")})
    with pytest.raises(Refusal, match=r"has no spec.topology.workers.machineDeployments\[large\]"):
        apply(tmp_path, change(edit(field(f"{LARGE}.replicas", None, 4), kind="Cluster")))


def test_objects_in_a_list(tmp_path):
    listed = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [yaml.safe_load(each) for each in (TEMPLATE, POOL)],
    }
    found, copy = yaml.safe_load_all(edited(tmp_path, yaml.safe_dump(listed), new_image()))
    assert found["items"] == [
        yaml.safe_load(each) for each in (TEMPLATE, POOL.replace("web-1", "web-0a1b2c3d"))
    ]
    assert copy == yaml.safe_load(COPY)


def test_json_stays_json(tmp_path):
    listed = change(
        edit(field(MINIMUM, None, "2"), field("spec.template.spec.version", "v1.33.1", "v1.34.0"))
    )
    after = json.loads(edited(tmp_path, json.dumps(yaml.safe_load(POOL), indent=2), listed, "web.json"))
    assert after["metadata"]["annotations"] == {MINIMUM[-1]: "2"}
    assert after["spec"]["template"]["spec"]["version"] == "v1.34.0"


def test_a_change_that_is_half_made_is_finished(tmp_path):
    write(tmp_path, {"prod/web.yaml": POOL, "prod/templates/web.yml": f"{TEMPLATE}---\n{COPY}"})
    assert apply(tmp_path, new_image()) == ["prod/web.yaml"]


def test_broken_files_that_cannot_hold_the_object_do_not_matter(tmp_path):
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
    files = {
        "prod/notes.yaml": "a: [unclosed",
        "prod/binary.yaml": b"\xff\x00\x80",
        "prod/api.yaml": POOL.replace("web", "api") + "\t oops: [",
        "prod/laughs.yaml": f"kind: MachineDeployment\n{laughs}",
        "prod/deep.yaml": "kind: MachineDeployment\na: " + "[" * 300 + "]" * 300,
        "elsewhere/web.yaml": f"{POOL}  oops: [",
        "elsewhere/kustomization.yaml": "resources: [",
    }
    write(tmp_path, files | {"prod/web.yaml": POOL})
    os.mkfifo(tmp_path / "prod/pipe.yaml")
    assert apply(tmp_path, scale()) == ["prod/web.yaml"]


def test_a_write_that_fails_takes_back_the_earlier_ones(tmp_path, monkeypatch):
    write(tmp_path, {"prod/web.yaml": POOL, "prod/template.yaml": TEMPLATE})
    before, replace = contents(tmp_path), os.replace

    def full(source, target):
        if target.name == "web.yaml":
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(Refusal, match="No space left") as refused:
        apply(tmp_path, new_image())
    assert refused.value.cause is Cause.UNWRITABLE
    assert contents(tmp_path) == before


def test_a_second_run_finds_a_removal_made_though_its_section_has_gone(tmp_path):
    removal = change(edit(field("spec.rollout.after", "2027-01-02T00:00:00Z", None)))
    assert edited(tmp_path, f"{POOL}  rollout:\n    after: 2027-01-02T00:00:00Z\n", removal) == POOL


def test_braces_that_reach_the_cluster_are_no_substitution(tmp_path):
    listed = change(
        edit(field("spec.topology.variables.[region].value", "{{ .x }}", "eu-west-1"), kind="Cluster")
    )
    assert edited(tmp_path, CLUSTER.replace("eu-west-1", "'{{ .x }}'"), listed).count("'eu-west-1'") == 1
