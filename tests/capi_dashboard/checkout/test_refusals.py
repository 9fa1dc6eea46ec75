"""Where the source is ambiguous, the cause and the files are named, and nothing is written."""

import pytest
import yaml

from capi_dashboard.checkout.refusals import Cause, Refusal
from tests.support.checkouts import (
    POOL,
    REPOSITORY,
    TEMPLATE,
    apply,
    change,
    contents,
    edit,
    field,
    flux_kustomization,
    new_image,
    scale,
    write,
)

WEB, LISTING, BASE = "prod/web.yaml", "prod/kustomization.yaml", "base/web.yaml"
HELM = {"tool": "Flux", "kind": "HelmRelease", "name": "shop/web"}
RELEASE = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"}}
SET = {
    "apiVersion": "argoproj.io/v1alpha1",
    "kind": "ApplicationSet",
    "spec": {"template": {"spec": {"source": {"repoURL": REPOSITORY, "path": "prod"}}}},
}
SUBNET = [{"targets": [{"select": {"name": "web-1"}, "fieldPaths": ["spec.template.spec.subnet.id"]}]}]
ANY_TEMPLATE = [{"source": {"kind": "AWSMachineTemplate", "fieldPath": "spec.template.spec.instanceType"}}]
SOPS = "sops:\n  mac: ENC[AES256_GCM,data:AAAA,type:str]\n"
API = POOL.replace("name: web\n", "name: api\n")
OVERLAY = {
    BASE: POOL,
    "base/kustomization.yaml": {"resources": ["web.yaml"]},
    LISTING: {"resources": ["../base"]},
}
SIZE = "- {op: replace, path: /spec/replicas, value: 3}"
IMAGE = "- {op: replace, path: /spec/template/spec/ami/id, value: ami-old}"


def kustomized(text=POOL, **more):
    return {WEB: text, LISTING: {"resources": ["web.yaml"]} | more}


def replacement(source, target):
    pool = {"kind": "MachineDeployment"}
    return [{"source": pool | {"fieldPath": source}, "targets": [{"select": pool, "fieldPaths": [target]}]}]


def patch(text, **target):
    return [{"patch": text, "target": target or {"kind": "MachineDeployment"}}]


CASES = {
    "a chart": (
        {"prod/Chart.yaml": "name: web", "prod/templates/web.yaml": POOL},
        Cause.HELM,
        "prod/Chart.yaml",
    ),
    "a template": ({WEB: POOL.replace("3", "{{ .Values.size }}", 1)}, Cause.HELM, WEB),
    "a chart in a kustomization": ({LISTING: {"helmCharts": [{"name": "web"}]}}, Cause.HELM, LISTING),
    "a variable": ({WEB: POOL.replace("3", "${SIZE:=3}", 1)}, Cause.SUBSTITUTION, WEB),
    "a variable name": ({WEB: POOL.replace("web\n", "${POOL}\n")}, Cause.SUBSTITUTION, WEB),
    "a variable namespace": ({WEB: POOL.replace("shop", "${TEAM}")}, Cause.SUBSTITUTION, WEB),
    "a replacement of it": (
        kustomized(replacements=replacement("spec.a", "spec.replicas")),
        Cause.SUBSTITUTION,
        LISTING,
    ),
    "a replacement from it": (
        kustomized(replacements=replacement("spec.replicas", "spec.a")),
        Cause.SUBSTITUTION,
        LISTING,
    ),
    "a replaced name": (
        kustomized(API, replacements=replacement("spec.a", "metadata.name")),
        Cause.SUBSTITUTION,
        LISTING,
    ),
    "two manifests": (
        {WEB: POOL, "prod/old/web.yaml": POOL.replace("  namespace: shop\n", "")},
        Cause.SEVERAL,
        f"{WEB} prod/old/web.yaml",
    ),
    "a shared base": (
        OVERLAY | {"lab/kustomization.yaml": {"bases": ["../base/"]}},
        Cause.SHARED,
        f"{BASE} lab/kustomization.yaml",
    ),
    "a broken sharer": (
        OVERLAY | {"lab/kustomization.yaml": "resources: [../base"},
        Cause.SHARED,
        f"{BASE} lab/kustomization.yaml",
    ),
    "a base that Flux applies too": (
        OVERLAY | {"lab.yaml": flux_kustomization("lab", "./base")},
        Cause.SHARED,
        f"{BASE} lab.yaml",
    ),
    "a path that two apply": (
        {WEB: POOL, "a.yaml": flux_kustomization(), "b.yaml": flux_kustomization()},
        Cause.SHARED,
        f"{WEB} b.yaml",
    ),
    "a root that is a base": (
        kustomized() | {"lab/kustomization.yaml": {"resources": ["../prod"]}},
        Cause.SHARED,
        f"{WEB} lab/kustomization.yaml",
    ),
    "a patch of two pools": (kustomized(f"{POOL}---\n{API}", patches=patch(SIZE)), Cause.SHARED, LISTING),
    "a patch of two kinds": (
        kustomized(f"{POOL}---\n{TEMPLATE}", patches=patch(SIZE, namespace="shop")),
        Cause.SHARED,
        LISTING,
    ),
    "a patch's file that the control plane gets too": (
        kustomized(
            f"{POOL}---\n{POOL.replace('MachineDeployment', 'KubeadmControlPlane')}",
            patches=[
                {"path": "size.yaml", "target": {"kind": each}}
                for each in ("MachineDeployment", "KubeadmControlPlane")
            ],
        )
        | {"prod/size.yaml": SIZE},
        Cause.SHARED,
        "prod/size.yaml",
    ),
    "a field that has left the manifest": ({WEB: POOL.replace("replicas", "# ")}, Cause.OTHER_VALUE, WEB),
    "a base that another overlay fetches by this repository's address": (
        OVERLAY | {"lab/kustomization.yaml": {"resources": [f"{REPOSITORY}//base?ref=main"]}},
        Cause.SHARED,
        f"{BASE} lab/kustomization.yaml",
    ),
    "a patch that a shared transformer names": (
        kustomized(transformers=["../resize.yaml"])
        | {
            "lab/kustomization.yaml": {"transformers": ["../resize.yaml"]},
            "resize.yaml": {"kind": "PatchTransformer", "path": "../size.yaml", "target": {"name": "web"}},
            "size.yaml": SIZE,
        },
        Cause.SHARED,
        "size.yaml lab/kustomization.yaml",
    ),
    "a path of an ApplicationSet": ({WEB: POOL, "set.yaml": SET}, Cause.SHARED, f"{WEB} set.yaml"),
    "a submodule": (OVERLAY | {"base/.git": "gitdir: ../.git/modules/base"}, Cause.OUTSIDE, BASE),
    "an anchor": ({WEB: POOL.replace("3", "&size 3", 1) + "  minReadySeconds: *size\n"}, Cause.SHARED, WEB),
    "SOPS": ({WEB: f"{POOL}---\nkind: Secret\n{SOPS}"}, Cause.ENCRYPTED, WEB),
    "another value": ({WEB: POOL.replace("3", "4", 1)}, Cause.OTHER_VALUE, WEB),
    "a broken twin": ({WEB: POOL, "prod/new.yaml": f"{POOL}  a: ["}, Cause.UNREADABLE, "prod/new.yaml"),
    "carriage returns": ({WEB: POOL.replace("\n", "\r")}, Cause.UNREADABLE, WEB),
    "a key given twice": ({WEB: f"{POOL}  replicas: 3\n"}, Cause.UNREADABLE, WEB),
    "a missing patch": (kustomized(patches=[{"path": "size.yaml"}]), Cause.UNREADABLE, "prod/size.yaml"),
    "a loop": ({LISTING: {"resources": ["."]}}, Cause.UNREADABLE, LISTING),
    "a remote base": ({LISTING: {"resources": ["https://git.example.com/base"]}}, Cause.OUTSIDE, LISTING),
    "a plugin": (kustomized(transformers=["kind: Resizer\n"]), Cause.UNSUPPORTED, LISTING),
    "a file that is not listed": ({WEB: POOL, LISTING: {"resources": []}}, Cause.NOT_FOUND, "prod"),
    "another namespace": ({WEB: POOL.replace("shop", "blog")}, Cause.NOT_FOUND, WEB),
}


def refused(folder, files, listed):
    write(folder, files)
    before = contents(folder)
    with pytest.raises(Refusal) as raised:
        apply(folder, listed)
    assert contents(folder) == before
    return raised.value.cause, {str(each.relative_to(folder)) for each in raised.value.files}


@pytest.mark.parametrize("case", CASES)
def test_a_scale(tmp_path, case):
    files, cause, named = CASES[case]
    assert refused(tmp_path, files, scale()) == (cause, set(named.split()))


def test_a_helm_release(tmp_path):
    files = {"prod/release.yaml": RELEASE, WEB: POOL}
    assert refused(tmp_path, files, scale(applied_by=HELM)) == (Cause.HELM, {"prod/release.yaml"})


def test_an_alias_of_another_object_in_a_list(tmp_path):
    pool, other = yaml.safe_load(POOL), yaml.safe_load(API)
    listed = {"kind": "List", "items": [other, pool | {"spec": other["spec"]}]}
    assert refused(tmp_path, {WEB: listed}, scale()) == (Cause.SHARED, {WEB})


def test_another_api_version_is_refused_only_where_the_path_differs(tmp_path):
    rollout = change(edit(field("spec.rollout.after", None, "2027-01-02T00:00:00Z")))
    assert refused(tmp_path, {WEB: POOL.replace("v1beta2", "v1beta1")}, rollout) == (Cause.API_VERSION, {WEB})
    assert apply(tmp_path, scale()) == [WEB]


@pytest.mark.parametrize(
    ("files", "listed", "cause"),
    [
        (
            kustomized(f"{TEMPLATE}---\n{POOL}", patches=patch(IMAGE, kind="AWSMachineTemplate")),
            new_image(),
            Cause.SHARED,
        ),
        (kustomized(f"{TEMPLATE}---\n{POOL}", replacements=ANY_TEMPLATE), new_image(), Cause.SUBSTITUTION),
        (
            {WEB: f"{TEMPLATE}---\n{POOL}---\n{TEMPLATE.replace('web-1', 'web-0a1b2c3d')}"},
            new_image(),
            Cause.OTHER_VALUE,
        ),
        (kustomized(f"{TEMPLATE}---\n{POOL}", replacements=SUBNET), new_image(), Cause.SUBSTITUTION),
        ({WEB: f"{TEMPLATE.replace('id:', '- id:')}---\n{POOL}"}, new_image(), Cause.OTHER_VALUE),
        ({WEB: TEMPLATE}, new_image(), Cause.NOT_FOUND),
    ],
)
def test_a_new_template(tmp_path, files, listed, cause):
    assert refused(tmp_path, files, listed)[0] is cause


def test_a_new_value_that_flux_would_fill_in_is_not_written(tmp_path):
    listed = change(edit(field("spec.template.spec.version", "v1.33.1", "${PASSWORD}")))
    assert refused(tmp_path, {WEB: POOL}, listed)[0] is Cause.SUBSTITUTION


def test_a_variable_or_replacement_of_another_field_is_no_obstacle(tmp_path):
    text = POOL.replace("v1.33.1", "${VERSION}")
    write(tmp_path, kustomized(text, replacements=replacement("metadata.name", "spec.clusterName")))
    assert apply(tmp_path, scale()) == [WEB]
