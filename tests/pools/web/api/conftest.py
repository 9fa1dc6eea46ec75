from tests.support.acting import scene  # noqa: F401
