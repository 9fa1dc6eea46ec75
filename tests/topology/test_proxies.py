"""Which proxy the environment names. tests/test_proxy_use.py shows that every client follows it."""

import pytest

from topology.proxies import proxy_for


@pytest.mark.parametrize(
    ("exempt", "host", "direct"),
    [
        ("", "api.corp.example", False),
        ("*.corp.example", "api.corp.example", True),
        ("*.corp.example", "corp.example", False),
        (".corp.example", "corp.example", False),
        ("other, CORP.example", "corp.example", True),
        ("corp.example", "api.corp.example:6443", True),
        ("corp.example", "notcorp.example", False),
        ("corp.example:6443", "api.corp.example:6443", True),
        ("corp.example:6443", "api.corp.example", False),
        ("a,*", "api.corp.example", True),
        ("192.0.2.0/24", "192.0.2.7:6443", True),
        ("192.0.2.70,2.7", "192.0.2.7", False),
        ("2001:db8::/32", "[2001:db8::1]:6443", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("", "localhost", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(exempt, host, direct):
    chosen = proxy_for(f"https://{host}", {"HTTPS_PROXY": "proxy:3128", "no_proxy": exempt})
    assert chosen == ("" if direct else "proxy:3128")


def test_only_the_variable_for_the_servers_scheme_counts_and_upper_case_wins():
    assert proxy_for("https://api.example", {"ALL_PROXY": "socks5://a", "HTTP_PROXY": "b"}) == ""
    assert proxy_for("https://api.example", {"https_proxy": "a", "HTTPS_PROXY": "b"}) == "b"
