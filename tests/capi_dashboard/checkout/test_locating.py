"""Which checkout and which folder a change belongs in, and that nothing outside the folder is written."""

import pytest
import yaml

from capi_dashboard.checkout.refusals import Cause, Elsewhere, Refusal
from capi_dashboard.checkout.repository import address_of
from tests.support.checkouts import (
    POOL,
    REPOSITORY,
    TEMPLATE,
    apply,
    contents,
    flux_kustomization,
    new_image,
    scale,
    write,
)

TWINS = {"prod/web.yaml": POOL, "lab/web.yaml": POOL}
UNKNOWN = {"path": "", "repository": "", "revision": ""}
ARGO = {"tool": "Argo CD", "kind": "Application", "name": "prod"}


def application(**source):
    spec = {"source": {"repoURL": REPOSITORY, "path": "prod"} | source, "destination": {"namespace": "shop"}}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "prod"},
        "spec": spec,
    }


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (REPOSITORY, "git@git.example.com:acme/fleet"),
        (REPOSITORY, "ssh://git@Git.Example.com:2222/Acme/fleet.git/"),
        (REPOSITORY, "https://[redacted]@git.example.com/acme/fleet"),
        (REPOSITORY, "https://gitlab-ci-token:a/b@c?d@git.example.com/acme/fleet.git"),
        (REPOSITORY, "https://git.example.com/acme/fleet.git?private_token=secret"),
        (REPOSITORY, "https://git.example.com/scm/acme/fleet.git"),
        ("https://acme@dev.azure.com/acme/ops/_git/fleet", "git@ssh.dev.azure.com:v3/acme/ops/fleet"),
    ],
)
def test_addresses_of_one_repository(one, other):
    assert address_of(one) == address_of(other)


@pytest.mark.parametrize("path", ["./prod", "prod/", "/prod"])
def test_the_path_tells_namesakes_apart(tmp_path, path):
    write(tmp_path, TWINS)
    assert apply(tmp_path, scale(path=path)) == ["prod/web.yaml"]


@pytest.mark.parametrize("remote", [REPOSITORY, None])
@pytest.mark.parametrize("folder", ["prod", "lab"])
def test_a_folder_of_the_repository(tmp_path, remote, folder):
    write(tmp_path, TWINS, remote=remote)
    assert apply(tmp_path / folder, scale(path=folder), managements=["local"]) == ["web.yaml"]
    with pytest.raises(Elsewhere):
        apply(tmp_path / folder, scale(path="lab" if folder == "prod" else "prod"), managements=["local"])


def test_a_worktree_has_its_repository_s_remotes(tmp_path):
    own = tmp_path / ".git/worktrees/w"
    write(tmp_path, {own / "commondir": "../..\n", "w/.git": f"gitdir: {own}\n", "w/prod/web.yaml": POOL})
    assert apply(tmp_path / "w", scale()) == ["prod/web.yaml"]


@pytest.mark.parametrize(
    "other",
    [{"repository": "https://git.example.com/acme/lab"}, {"revision": "staging"}, {"management": "eu"}],
)
def test_a_namesake_from_elsewhere_is_skipped(tmp_path, other):
    write(tmp_path, TWINS)
    with pytest.raises(Elsewhere):
        apply(tmp_path, scale(**other), managements=["local"])
    assert (tmp_path / "prod/web.yaml").read_text() == POOL


@pytest.mark.parametrize(("remote", "source"), [(None, {}), (REPOSITORY, UNKNOWN)])
def test_with_no_repository_to_compare_the_management_cluster_must_be_named(tmp_path, remote, source):
    write(tmp_path, {"prod/web.yaml": POOL}, remote=remote)
    with pytest.raises(Refusal, match="give --management local"):
        apply(tmp_path, scale(**source))
    with pytest.raises(Elsewhere):
        apply(tmp_path, scale(name="api", **source))
    assert apply(tmp_path, scale(**source), managements=["local"]) == ["prod/web.yaml"]


def test_with_no_path_the_checkout_s_own_flux_kustomization_gives_it(tmp_path):
    write(tmp_path, TWINS)
    with pytest.raises(Refusal, match="2 manifests"):
        apply(tmp_path, scale(**UNKNOWN), managements=["local"])
    write(tmp_path, {"flux/prod.yaml": flux_kustomization()})
    assert apply(tmp_path, scale(**UNKNOWN), managements=["local"]) == ["prod/web.yaml"]


def test_with_no_path_every_overlay_is_built(tmp_path):
    patch = [{"path": "../patches/size.yaml"}]
    files = {
        f"{each}/kustomization.yaml": {"resources": ["../base"], "namespace": each}
        for each in ("lab", "shop")
    }
    files["shop/kustomization.yaml"]["patches"] = patch
    files |= {"base/kustomization.yaml": {"resources": ["web.yaml"]}, "base/web.yaml": POOL}
    write(tmp_path, files | {"patches/size.yaml": POOL})
    assert apply(tmp_path, scale(**UNKNOWN), managements=["local"]) == ["patches/size.yaml"]


def test_flux_s_own_patches_and_namespace_count(tmp_path):
    patches = [
        {"patch": "- {op: add, path: /spec/replicas, value: 4}", "target": {"kind": "MachineDeployment"}}
    ]
    files = {
        "prod/web.yaml": POOL,
        "flux/prod.yaml": flux_kustomization(targetNamespace="live", patches=patches),
        "flux/lab.yaml": flux_kustomization("lab"),
    }
    write(tmp_path, files)
    assert apply(tmp_path, scale(4, 5, namespace="live")) == ["flux/prod.yaml"]


def test_flux_s_root_that_takes_everything_shares_nothing(tmp_path):
    write(
        tmp_path,
        {"prod/web.yaml": POOL, "a.yaml": flux_kustomization(), "b.yaml": flux_kustomization("all", "./")},
    )
    assert apply(tmp_path, scale()) == ["prod/web.yaml"]


def test_argo_cd_s_own_settings_count(tmp_path):
    bare = POOL.replace("  namespace: shop\n", "")
    files = {
        "prod/web.yaml": bare,
        "prod/old/web.yaml": bare,
        "app.yaml": application(kustomize={"namePrefix": "eu-"}),
    }
    write(tmp_path, files)
    with pytest.raises(Refusal, match="One of that name is in shop"):
        apply(tmp_path, scale(name="eu-web", namespace="blog", applied_by=ARGO))
    assert apply(tmp_path, scale(name="eu-web", applied_by=ARGO)) == ["prod/web.yaml"]


@pytest.mark.parametrize("outside", ["other", "repository/other", "repository/.git/other"])
@pytest.mark.parametrize("way", ["path", "resource", "linked file", "linked folder"])
def test_nothing_outside_the_folder_is_written(tmp_path, outside, way):
    top, target = tmp_path / "repository", tmp_path / outside
    write(
        top,
        {
            "prod/README": "",
            target / "web.yaml": POOL,
            target / "kustomization.yaml": {"resources": ["web.yaml"]},
        },
    )
    path = f"prod/../../{outside}" if way == "path" else "prod"
    if way == "linked file":
        (top / "prod/web.yaml").symlink_to(target / "web.yaml")
    elif way == "linked folder":
        (top / "prod/base").symlink_to(target)
    if way in ("resource", "linked folder"):
        write(
            top,
            {"prod/kustomization.yaml": {"resources": [f"../../{outside}" if way == "resource" else "base"]}},
        )
    before = contents(tmp_path)
    with pytest.raises((Refusal, Elsewhere)):
        apply(top / "prod", scale(path=path))
    assert contents(tmp_path) == before


def test_a_symlink_inside_stays_one_and_a_second_link_shares_its_file(tmp_path):
    write(tmp_path, {"pools/web.yaml": POOL, "prod/README": "", "lab/README": ""})
    (tmp_path / "prod/web.yaml").symlink_to("../pools/web.yaml")
    assert apply(tmp_path, scale()) == ["pools/web.yaml"]
    assert (tmp_path / "prod/web.yaml").is_symlink()
    (tmp_path / "lab/web.yaml").symlink_to("../pools/web.yaml")
    with pytest.raises(Refusal) as refused:
        apply(tmp_path, scale(5, 6))
    assert refused.value.cause is Cause.SHARED


@pytest.mark.parametrize("managements", [[], ["local"]])
@pytest.mark.parametrize("revision", ["main", "HEAD"])
def test_a_checkout_that_is_on_no_branch_must_be_named(tmp_path, managements, revision):
    write(tmp_path, TWINS | {".git/HEAD": "0" * 40})
    with pytest.raises(Refusal, match=f"give --revision {revision}"):
        apply(tmp_path, scale(revision=revision), managements=managements)


@pytest.mark.parametrize("revision", ["HEAD", ""])
@pytest.mark.parametrize(("default", "other"), [("main", "staging"), ("develop", "main")])
def test_a_change_for_the_default_branch_is_made_on_no_other(tmp_path, revision, default, other):
    if default != "main":
        write(tmp_path, {".git/refs/remotes/origin/HEAD": f"ref: refs/remotes/origin/{default}\n"})
    write(tmp_path, TWINS | {".git/HEAD": f"ref: refs/heads/{other}\n"})
    with pytest.raises(Elsewhere, match="give --revision HEAD"):
        apply(tmp_path, scale(revision=revision))
    write(tmp_path, {".git/HEAD": f"ref: refs/heads/{default}\n"})
    assert apply(tmp_path, scale(revision=revision)) == ["prod/web.yaml"]


def test_a_fork_is_not_its_upstream(tmp_path):
    fork = "https://git.example.com/acme/lab"
    config = f'[remote "upstream"]\n\turl = {REPOSITORY}\n[remote "origin"]\n\turl = {fork}\n'
    write(tmp_path, TWINS | {".git/config": config})
    with pytest.raises(Elsewhere):
        apply(tmp_path, scale())
    assert apply(tmp_path, scale(repository=fork)) == ["prod/web.yaml"]


@pytest.mark.parametrize("applier", [flux_kustomization(), application()])
def test_an_applier_counts_once_for_each_overlay_that_leaves_it_the_path(tmp_path, applier):
    is_flux = applier["kind"] == "Kustomization"
    listed = scale() if is_flux else scale(applied_by=ARGO)
    overlay = {"resources": ["../base"]}
    files = {"base/pools.yaml": applier, "base/kustomization.yaml": {"resources": ["pools.yaml"]}}
    write(tmp_path, TWINS | files | {"eu/kustomization.yaml": overlay, "us/kustomization.yaml": overlay})
    with pytest.raises(Refusal, match="other clusters share") as refused:
        apply(tmp_path, listed)
    assert tmp_path / "us/kustomization.yaml" in refused.value.files

    patch = f"- {{op: replace, path: /spec/{'path' if is_flux else 'source/path'}, value: lab}}"
    patches = [{"patch": patch, "target": {"name": "prod"}}]
    write(tmp_path, {"us/kustomization.yaml": overlay | {"patches": patches}})
    assert apply(tmp_path, listed) == ["prod/web.yaml"]


def test_an_applier_with_a_like_name_is_another_s(tmp_path):
    listed = scale(applied_by={"tool": "Flux", "kind": "Kustomization", "name": "flux-system/prod-eu"})
    write(tmp_path, TWINS | {"flux/prod.yaml": flux_kustomization()})
    with pytest.raises(Refusal, match="other clusters share"):
        apply(tmp_path, listed)
    write(tmp_path, {"flux/kustomization.yaml": {"resources": ["prod.yaml"], "nameSuffix": "-eu"}})
    assert apply(tmp_path, listed) == ["prod/web.yaml"]


def test_a_folder_that_only_gathers_shares_nothing_until_an_overlay_includes_it(tmp_path):
    files = {"all/kustomization.yaml": {"resources": ["prod"]}, "all/prod/web.yaml": POOL}
    write(tmp_path, files | {"all/prod/kustomization.yaml": {"resources": ["web.yaml"]}})
    assert apply(tmp_path, scale(path="all/prod")) == ["all/prod/web.yaml"]
    write(tmp_path, {"spare/kustomization.yaml": {"resources": ["../all"], "namespace": "spare"}})
    with pytest.raises(Refusal, match="other clusters share"):
        apply(tmp_path, scale(5, 6, path="all/prod"))


def test_a_flux_kustomization_that_follows_the_template_in_its_file_is_still_the_pool_s_own(tmp_path):
    write(
        tmp_path,
        {"prod/web.yaml": POOL, "prod/all.yaml": f"{TEMPLATE}---\n{yaml.safe_dump(flux_kustomization())}"},
    )
    assert apply(tmp_path, new_image()) == ["prod/all.yaml", "prod/web.yaml"]
