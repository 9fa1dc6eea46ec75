from tests.support.acting import any_scene, scene  # noqa: F401
