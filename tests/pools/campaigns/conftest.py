from tests.support.campaigning import estate  # noqa: F401
