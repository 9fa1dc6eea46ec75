import stat
from pathlib import Path

import pytest

from capi_dashboard.cli import COMMANDS
from capi_dashboard.config import build, environment
from capi_dashboard.config.environment import SettingsError
from capi_dashboard.config.names import COMMAND_VARIABLES
from capi_dashboard.config.options import TABLE, markdown_table


def load(**given):
    return environment.load({f"CAPI_DASHBOARD_{name}": str(value) for name, value in given.items()})


def test_the_manual_holds_the_current_table():
    manual = Path(__file__).parents[3] / "docs/configuration.md"
    assert markdown_table() in manual.read_text(), "Paste in `python -m capi_dashboard.config.options`."


def test_every_flag_in_the_table_belongs_to_a_command():
    taken = {name for _, names in COMMANDS.values() for name in names.split()}
    assert {option.name for option in TABLE if option.flag} == taken | {"DATA_DIR"}


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("READ_ONLY", "ture", "true or false"),
        ("PORT", "70000", "from 0 to 65535"),
        ("PORT", "²", "whole number"),
        ("PUBLIC_URL", "ops.example.com", "https://"),
        ("PUBLIC_URL", "https://ops.example.com/a?b", "plain path"),
        ("PUBLIC_URL", "https://ops.example.com:port", "valid host and port"),
        ("NAMESPACES", "team-a,Team B", "namespace names"),
        ("WORKLOADS", "prod/shop=shop", "MANAGEMENT/NAMESPACE/CLUSTER=CONTEXT"),
        ("THRESHOLDS", "nonsense=5", "NAME is one of"),
        ("PROFILES", "/no/such/file", "exists"),
        ("OIDC_GROUP_ROLES", "sre=boss", "viewer, requester, on-call, operator, admin"),
        ("DATABASE_URL", "mysql://db/name", "postgres://"),
        ("SECRET_KEY", "short", "50 characters"),
        ("OIDC_ISSUER", "https://id.example.com", "OIDC_CLIENT_ID"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, text, advice):
    with pytest.raises(SettingsError) as refusal:
        load(**{name: text})
    assert f"CAPI_DASHBOARD_{name}" in str(refusal.value)
    assert advice in str(refusal.value)


def test_all_faults_are_reported_together_and_secrets_are_not_quoted():
    with pytest.raises(SettingsError) as refusal:
        load(PORT="eighty", REDIS_URL="tcp://:hunter2@cache")
    first, second = sorted(str(refusal.value).splitlines())
    assert "'eighty'" in first
    assert "REDIS_URL" in second and "hunter2" not in second


def test_a_value_can_come_from_a_file_as_an_editor_saved_it(tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    assert load(OIDC_CLIENT_SECRET_FILE=tmp_path / "secret")["OIDC_CLIENT_SECRET"] == "s3cret"


def test_a_missing_empty_or_contradicted_file_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="cannot be read"):
        load(SECRET_KEY_FILE=tmp_path / "key")
    (tmp_path / "key").touch()
    with pytest.raises(SettingsError, match="is empty"):
        load(SECRET_KEY_FILE=tmp_path / "key")
    with pytest.raises(SettingsError, match="both set"):
        load(SECRET_KEY_FILE=tmp_path / "key", SECRET_KEY="k" * 50)


def test_the_prefixed_url_wins_over_the_platforms():
    assert environment.load({"REDIS_URL": "redis://a"})["REDIS_URL"] == "redis://a"
    both = {"REDIS_URL": "redis://a", "CAPI_DASHBOARD_REDIS_URL": "redis://b"}
    assert environment.load(both)["REDIS_URL"] == "redis://b"


def test_group_names_may_hold_commas():
    roles = load(OIDC_GROUP_ROLES="sre=operator, staff=viewer; cn=admin,dc=example=admin@prod")
    assert roles["OIDC_GROUP_ROLES"] == ["sre=operator", "staff=viewer", "cn=admin,dc=example=admin@prod"]


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("CAPI_DASHBOARD_READONLY", "READ_ONLY"),
        ("CAPI_DASHBOARD_RAED_ONLY", "READ_ONLY"),
        ("CAPI_DASHBOARD__READ_ONLY", "READ_ONLY"),
        ("CAPI_DASHBOARD_ENABLE_READ_ONLY_MODE", "READ_ONLY"),
        ("CAPI_DASHBOARD_CAPI_DASHBOARD_LABELS", "LABELS"),
        ("CAPI-DASHBOARD-READ-ONLY", "READ_ONLY"),
        ("capi_dashboard_readonyl", "READ_ONLY"),
        ("CAPI_DASHBORD_READ_ONLY", "READ_ONLY"),
        ("CAPI_DASHBAORD_READONLY", "READ_ONLY"),
        ("CAPI_DASHBOARDS_NAMESPACES", "NAMESPACES"),
        ("CAPIDASHBOARD_PORT", "PORT"),
        ("CAPI_READ_ONLY", "READ_ONLY"),
        ("CAPI_DASHBOARD_NAMESPACE", "NAMESPACES"),
        ("CAPI_DASHBOARD_IMPERSONATION", "IMPERSONATE"),
        ("CAPI_DASHBOARD_SECRETKEY_FILE", "SECRET_KEY_FILE"),
        ("CAPI_DASHBOARD_SECRET_KY_FILE", "SECRET_KEY_FILE"),
        ("CAPI_DASHBOARD_SCOPES", "SCOPE"),
        ("CAPI_DASHBOARD_DATABASE_URI", "DATABASE_URL"),
    ],
)
def test_a_near_miss_of_a_name_is_refused(variable, meant):
    with pytest.raises(SettingsError, match=f"^{variable} is not a setting. Write CAPI_DASHBOARD_{meant},"):
        environment.load({variable: "true", "CAPI_DASHBOARD_READ_ONLY": "false"})


@pytest.mark.parametrize("suffix", ["", "_REDIS", "_WEB", "_POSTGRESQL", "_PROBE", "_READ_ONLY", "S"])
def test_the_variables_that_kubernetes_makes_for_a_service_change_nothing(suffix):
    links = {
        "SERVICE_HOST": "10.0.0.7",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
        "PORT": "tcp://10.0.0.7:80",
        "PORT_80_TCP": "tcp://10.0.0.7:80",
        "PORT_80_TCP_PROTO": "tcp",
        "PORT_80_TCP_PORT": "80",
        "PORT_80_TCP_ADDR": "10.0.0.7",
    }
    given = {f"CAPI_DASHBOARD{suffix}_{name}": value for name, value in links.items()}
    assert environment.load(given) == environment.load({})


def test_other_commands_and_other_programs_variables_are_no_near_misses():
    ours = "URL URL_FILE TOKEN TOKEN_FILE ROLE SCOPE DAYS VERSION IMAGE HOME LOG_FILE"
    others = "CAPI_VERSION CAPI_KUBECONFIG CAPI_NAMESPACE DASHBOARD_PORT APP_DASHBOARD_HOST READ_ONLY"
    names = [*(f"CAPI_DASHBOARD_{name}" for name in ours.split()), *others.split()]
    assert environment.load(dict.fromkeys(names, "1")) == environment.load({})


def test_a_databases_own_keys_in_the_secret_and_saved_tokens_are_no_near_misses():
    names = "DATABASE_USER DATABASE_PORT DATABASE_CA_FILE DATABASE_PASSWORD CI_TOKEN READONLY_TOKEN"
    assert environment.load({f"CAPI_DASHBOARD_{name}": "1" for name in names.split()}) == environment.load({})


def test_the_chart_knows_every_name():
    names = Path(__file__).parents[3] / "deploy/helm/capi-dashboard/files/settings.txt"
    assert names.read_text().split() == sorted([*(option.name for option in TABLE), *COMMAND_VARIABLES])


def test_the_data_folder_is_private_and_keeps_its_own_key(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir(mode=0o755)
    key = build.django_settings(load(DATA_DIR=folder))["SECRET_KEY"]
    assert key == build.django_settings(load(DATA_DIR=folder))["SECRET_KEY"]
    assert key != build.django_settings(load(DATA_DIR=tmp_path / "other"))["SECRET_KEY"]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]}
    assert modes == {"data": 0o700, "secret-key": 0o600, "dashboard.sqlite3": 0o600}


def test_a_data_folder_that_cannot_be_made_says_so(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match="--data-dir"):
        build.django_settings(load(DATA_DIR=tmp_path / "file"))


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        ("https://Ops.example.com/capi/", "ops.example.com"),
        ("ops.example.com:8443", "ops.example.com"),
        ("other ops.example.com.", "ops.example.com"),
        ("*.example.com", "ops.example.com:8000"),
        ("2001:db8::7", "[2001:db8::7]:8000"),
        ("http://[2001:db8::7]:8000", "[2001:db8::7]:8000"),
    ],
)
def test_an_allowed_host_is_understood_however_it_is_pasted(typed, host, rf, settings, tmp_path):
    built = build.django_settings(load(ALLOWED_HOSTS=typed, DATA_DIR=tmp_path))
    settings.ALLOWED_HOSTS = built["ALLOWED_HOSTS"]
    assert rf.get("/", headers={"Host": host}).get_host() == host


@pytest.mark.parametrize("typed", ["ops:port", '["ops"]', "https://", "ops.*.com"])
def test_an_allowed_host_that_could_never_match_is_refused(typed):
    with pytest.raises(SettingsError, match="must list host names"):
        load(ALLOWED_HOSTS=typed)


@pytest.mark.parametrize(
    "variable", ["capi_dashboard_read_only", "CAPI_DASHBOARD_read_only", "CAPI_DASHBOARD_readOnly"]
)
def test_a_name_in_the_wrong_case_is_refused(variable):
    with pytest.raises(SettingsError, match=f"{variable} .* Write CAPI_DASHBOARD_READ_ONLY"):
        environment.load({variable: "true"})


@pytest.mark.parametrize(
    "url",
    [
        "sentinel://:planted@a",
        "redis+sentinel://:planted@a",
        "redis+sentinel://:planted@a:b/c",
        "redis+sentinel://a/b?planted=1",
    ],
)
def test_a_broken_sentinel_address_is_refused_without_quoting_it(url):
    with pytest.raises(SettingsError, match=r"redis\+sentinel") as raised:
        load(REDIS_URL=url)
    assert "planted" not in str(raised.value)


def test_a_servers_settings_mean_the_same_to_a_command_in_another_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, text in {"KUBECONFIG": "one:/etc/two", "LINKS": "links.yaml", "CONTEXTS": "prod"}.items():
        monkeypatch.setenv(f"CAPI_DASHBOARD_{name}", text)
    texts = environment.texts()
    assert (texts["KUBECONFIG"], texts["LINKS"]) == (f"{tmp_path}/one:/etc/two", f"{tmp_path}/links.yaml")
    assert texts["CONTEXTS"] == "prod"
